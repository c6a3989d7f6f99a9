"""A share of a batch's environments, stepped in this process or in one of its own."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

from marl_pipeline.core.errors import is_out_of_memory
from marl_pipeline.core.seeding import seed_global_generators
from marl_pipeline.tasks.outside.elsewhere import Elsewhere, ProcessLost
from marl_pipeline.tasks.outside.game import Game
from marl_pipeline.tasks.outside.settings import OutsideTask

Answer = Callable[[], dict[int, Any]]  # waits for the result


class SlotFailure(Exception):
    """Its arguments are the slot, and what went wrong there."""


class Shard:
    def __init__(self, task: OutsideTask) -> None:
        self._task, self._metrics, self._games = task, task.probe().metrics, dict[int, Game]()

    def ask(self, method: str, arguments: Mapping[int, Any]) -> Answer:
        """Call a method of these slots' games, each with its own argument."""
        return lambda: {slot: self._call(slot, method, argument) for slot, argument in arguments.items()}

    def _call(self, slot: int, method: str, argument: Any) -> Any:
        try:
            return getattr(self._game(slot), method)(argument)
        except Exception as error:  # the environment is someone else's code, and may raise anything
            if is_out_of_memory(error):
                raise
            raise SlotFailure(slot, f"{type(error).__name__}: {str(error).rstrip('.')}") from error

    def _game(self, slot: int) -> Game:
        if slot not in self._games:  # made when first needed, since a short evaluation leaves most slots empty
            with warnings.catch_warnings(action="ignore" if self._games else None):
                self._games[slot] = Game(self._task, self._metrics)
        return self._games[slot]

    def close(self) -> None:
        for game in self._games.values():
            game.close()


class _ServedShard(Shard):
    def answer(self, method: str, arguments: Mapping[int, Any]) -> dict[int, Any]:
        if method == "reset":  # no job has seeded them in this process
            seed_global_generators(next(iter(arguments.values())))
        return self.ask(method, arguments)()


class RemoteShard:
    def __init__(self, task: OutsideTask) -> None:
        self._process = Elsewhere(_ServedShard, task)

    def ask(self, method: str, arguments: Mapping[int, Any]) -> Answer:
        def answer() -> dict[int, Any]:
            try:
                return dict(self._process.receive())
            except ProcessLost as error:
                raise SlotFailure(next(iter(arguments)), str(error)) from None

        self._process.send("answer", method, arguments)
        return answer

    def close(self) -> None:
        self._process.close()
