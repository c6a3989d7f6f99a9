"""What only playing an environment can tell: whether its copies disturb each other, and whether its episodes end."""

import random
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import islice, takewhile
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.seeding import generators_kept, seed_global_generators
from marl_pipeline.tasks.outside.elsewhere import Elsewhere, ProcessLost
from marl_pipeline.tasks.outside.game import FIRST_VALIDATION_SEED, Game, Source, TimeStep
from marl_pipeline.tasks.outside.probe import remembered

FEWEST_STEPS, MOST_STEPS, SECONDS = 4, 2000, 0.5  # of the episode that is played twice
ENDLESS = 100_000  # steps
SLOW_STEP = 1e-3  # seconds, above which another process saves more than it costs
Company = Literal["together", "a process each", "one at a time"]  # the last, if no other process can make it
T = TypeVar("T")


class _Trials:
    def __init__(self, task: Source) -> None:
        self._task, self._alone, self._gains = task, list[str](), False

    def is_there(self) -> bool:
        return True

    def play_alone(self) -> None:
        with closing(self._game()) as game:
            steps = self._episode(game)
            self._alone, start = list(islice(steps, FEWEST_STEPS - 1)), time.perf_counter()
            self._alone, deadline = [*self._alone, *islice(steps, 1)], start + SECONDS
            self._alone += takewhile(lambda _: time.perf_counter() < deadline, islice(steps, MOST_STEPS))
            is_slow = time.perf_counter() - start > SLOW_STEP * max(len(self._alone) - FEWEST_STEPS + 1, 1)
        drawn = _global_draws()
        seed_global_generators(0)
        self._gains = is_slow and drawn == _global_draws()

    def gains_from_processes(self) -> bool:
        """One that draws from a global generator would give results that depend on their number."""
        return self._gains

    def plays_the_same_in_company(self) -> bool:
        """A second copy starts after the first step, and then they take turns."""
        with suppress(Exception), closing(self._game()) as game:  # whatever goes wrong, a process each is safe
            steps = self._episode(game)
            if list(islice(steps, 2)) != self._alone[:2]:
                return False
            with generators_kept():
                other = self._game()
            with closing(other):
                turns = other.at_random(FIRST_VALIDATION_SEED + 1)
                for expected in self._alone[2:]:
                    with generators_kept():  # drawing from NumPy's own generator is no disturbance
                        next(turns)
                    if next(steps) != expected:
                        return False
                return True
        return False

    def length(self) -> int | None:
        with closing(self._game()) as game:
            steps = enumerate(islice(game.at_random(FIRST_VALIDATION_SEED), ENDLESS + 1))
            return next((count for count, now in steps if now.has_ended), None)

    def close(self) -> None:
        """Each trial closes its own environments."""

    def _game(self) -> Game:
        return Game(self._task, self._task.probe().metrics)

    def _episode(self, game: Game) -> Iterator[str]:
        seed_global_generators(0)
        try:
            for now in game.at_random(FIRST_VALIDATION_SEED):
                yield _as_text(now)
                if now.has_ended:
                    return
        except Exception as error:  # the run will say where; here it only has to happen alike
            yield type(error).__name__


def _global_draws() -> tuple[float, ...]:
    torch = sys.modules.get("torch")
    return random.random(), np.random.random(), float(torch.rand(())) if torch else 0  # noqa: NPY002


def _as_text(now: TimeStep) -> str:
    return repr([part.tobytes() if isinstance(part, np.ndarray) else part for part in now])


class _Here(NamedTuple):
    trials: _Trials

    def call(self, method: str, seconds: float | None = None) -> Any:
        with generators_kept(), warnings.catch_warnings(action="ignore"):
            return getattr(self.trials, method)()


def _tried(task: Source, trial: Callable[[Elsewhere | _Here], T]) -> T:
    """In another process if that can be, since a second copy of a simulator may hang this one or crash it."""
    with closing(Elsewhere(_Trials, task)) as process:
        try:
            process.call("is_there")
        except ProcessLost:  # such as an id that only this process has registered
            return trial(_Here(_Trials(task)))
        return trial(process)


def company(task: Source) -> Company:
    """Copies are kept apart also if an episode does not even repeat by itself, since nothing can then be told."""
    return _in_company(task)[0]


def gains_from_processes(task: Source) -> bool:
    return _in_company(task)[1]


@remembered
def _in_company(task: Source) -> tuple[Company, bool]:
    def trial(trials: Elsewhere | _Here) -> tuple[Company, bool]:
        start, is_here = time.monotonic(), isinstance(trials, _Here)
        with suppress(ProcessLost):
            trials.call("play_alone")
            if trials.call("plays_the_same_in_company", 10 + 10 * (time.monotonic() - start)):
                return "together", not is_here and trials.call("gains_from_processes")
        return "one at a time" if is_here else "a process each", False

    return _tried(task, trial)


@remembered
def natural_length(task: Source) -> int | None:
    """Of an episode at random, or None if it never seems to end."""
    try:
        return task.probe().own_limit or _tried(task, lambda trials: trials.call("length"))
    except Exception as error:  # the environment is someone else's code, and may raise anything
        raise PipelineError(
            f"The environment {task.name} failed in a trial of whether its episodes end: {error}. Set task.max_steps."
        ) from error


def has_sparse_rewards(task: Source) -> bool:
    """Whether a few episodes at random all have the same return."""
    returns, deadline = [0.0], time.perf_counter() + 10 * SECONDS
    with generators_kept(), warnings.catch_warnings(action="ignore"), closing(Game(task, {})) as game:
        for now in islice(game.at_random(FIRST_VALIDATION_SEED), MOST_STEPS):
            returns[-1] += now.score
            returns += [0.0] if now.has_ended else []
            if len(set(returns[:-1])) > 1 or time.perf_counter() > deadline:
                break
    return len(returns) > 2 and len(set(returns[:-1])) == 1
