"""Outside environments as a batched one. Their state cannot be saved, so a resumed run restarts its open episodes."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch

from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.interfaces import BatchedEnv, Observation, Step
from marl_pipeline.core.processes import own_cores
from marl_pipeline.core.seeding import SceneStream
from marl_pipeline.tasks.blame import Blame
from marl_pipeline.tasks.outside.game import FIRST_TRAINING_SEED, FIRST_VALIDATION_SEED, SEEDS, TimeStep
from marl_pipeline.tasks.outside.rivalry import ZeroSumWatch, sides_of
from marl_pipeline.tasks.outside.settings import OutsideTask
from marl_pipeline.tasks.outside.shards import RemoteShard, Shard, SlotFailure
from marl_pipeline.tasks.outside.trials import company, gains_from_processes, natural_length

ENDLESS_CUT = 1000  # steps, for an environment whose episodes never end
LEAST_PATIENCE = 20_000  # steps, for one whose episodes do


def reset_seeds(stream: SceneStream, scenes: np.ndarray) -> list[int]:
    if stream.split == "train":
        return [FIRST_TRAINING_SEED + key % (SEEDS - FIRST_TRAINING_SEED) for key in stream.keys(scenes).tolist()]
    return [scene + (FIRST_VALIDATION_SEED if stream.split == "validation" else 0) for scene in scenes.tolist()]


class OutsideBatch(BatchedEnv):
    def __init__(self, task: OutsideTask, slots: int, stream: SceneStream) -> None:
        self._task, self._probe, self._stream = task, task.probe(), stream
        self.slots, self.agents, self.max_steps = slots, len(self._probe.agents), self._probe.max_steps or 2**31
        is_alone = slots == 1 or stream.split != "train"
        self.most_running = {"a process each": max(task.processes or 0, 4), "one at a time": 1}.get(company(task))
        shares = company(task) == "together" or (company(task) == "one at a time" and is_alone)
        self._processes = task.processes if shares else slots
        if self._processes is None and min(slots, own_cores()) > 1 and gains_from_processes(task):
            self._processes = own_cores()
        self._shards: dict[int, Shard | RemoteShard] = {}
        self._zero_sum, self._next_steps = ZeroSumWatch(), dict[int, TimeStep]()
        self._blame, self._scenes, self._steps = (
            Blame(task.name, stream),
            np.zeros(slots, np.int64),
            np.zeros(slots, np.int64),
        )
        # A training log is written as it goes, so it cannot drop an optional event's column at the end.
        self._columns = [one.name for one in task.declared_metrics() if stream.split != "train" or not one.optional]
        self._running: dict[int, TimeStep] = {}
        self._outcomes: dict[int, dict[str, float]] = {}

    def reset(self, slots: np.ndarray, scenes: np.ndarray) -> Observation:
        seeds = reset_seeds(self._stream, np.asarray(scenes))
        self._scenes[slots], self._steps[slots] = scenes, 0
        self._running |= self._ask("reset", dict(zip(np.asarray(slots).tolist(), seeds, strict=True)))
        return self._observation(self._running)

    def step(self, actions: torch.Tensor) -> Step:
        chosen = actions.numpy()
        self._steps += 1
        if not self._probe.max_steps:
            self._watch_lengths()
        time_steps = self._next_steps = self._ask("step", {slot: chosen[slot] for slot in self._running})
        self._running = {slot: now for slot, now in time_steps.items() if not now.has_ended}
        self._outcomes |= {slot: now.outcomes for slot, now in time_steps.items() if slot not in self._running}
        rewards = self._field(time_steps, "reward", np.float32, self.agents)
        if self._zero_sum.has_seen_enough(rewards.numpy()) and not self._has_sides:
            raise PipelineError(
                f"{self._task.name} has opponents: whatever one agent gains, the others lose. Say who is on which "
                "side in task.sides, and do not set task.cooperative."
            )
        return Step(
            self._observation(time_steps),
            rewards,
            self._field(time_steps, "score", np.float64),
            self._field(time_steps, "terminated", bool),
            self._field(time_steps, "truncated", bool),
        )

    def next_observation(self, step: Step) -> Observation:
        return step.observation._replace(alive=self._field(self._next_steps, "has_future", bool, self.agents))

    def outcomes(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        return {name: np.array([self._outcomes[slot].get(name, np.nan) for slot in slots]) for name in self._columns}

    def contributions(self) -> dict[str, np.ndarray]:
        parts = {name: np.full((self.slots, 1), np.nan) for name in self.constrained if name in self._columns}
        for slot, now in self._next_steps.items():
            for name in parts.keys() & now.contributions.keys():
                parts[name][slot] = now.contributions[name]
        return parts

    def state(self) -> torch.Tensor | None:
        states = self._ask("state", dict.fromkeys([*self._running, *self._outcomes]))
        if (first := next(iter(states.values()), None)) is None:
            return None
        array = np.zeros((self.slots, len(first)), np.float32)
        array[[*states]] = [*states.values()]
        return torch.from_numpy(array)

    def frame(self, slot: int) -> np.ndarray:
        return np.asarray(self._ask("frame", {slot: None})[slot])

    def last_rewards(self, slot: int) -> np.ndarray:
        return self._next_steps[slot].reward

    def close(self) -> None:
        for shard in self._shards.values():
            shard.close()

    def _watch_lengths(self) -> None:
        """Where nobody has set a limit, an episode that would end by itself is left to do so."""
        if not (long := [slot for slot in self._running if self._steps[slot] >= ENDLESS_CUT]):
            return
        if self._length is None:
            self._ask("cut_short", dict.fromkeys(long))
        for slot in long:
            if self._steps[slot] > max(LEAST_PATIENCE, 2 * (self._length or 0)):
                advice = ". It may never end under this policy, so set task.max_steps"
                raise self._blame.error("is still running", self._scenes[slot], self._steps[slot], advice)

    @cached_property
    def _has_sides(self) -> bool:
        return bool(sides_of(self._task))

    @cached_property
    def _length(self) -> int | None:
        return natural_length(self._task)

    def _ask(self, method: str, arguments: Mapping[int, Any]) -> dict[int, Any]:
        shares: dict[int, dict[int, Any]] = {}
        for slot, argument in arguments.items():
            shares.setdefault(slot % (self._processes or 1), {})[slot] = argument
        for index in shares.keys() - self._shards.keys():
            self._shards[index] = (RemoteShard if self._processes else Shard)(self._task)
        answers = [self._shards[index].ask(method, share) for index, share in shares.items()]
        try:
            return {slot: time_step for answer in answers for slot, time_step in answer().items()}
        except SlotFailure as failure:
            slot, cause = failure.args
            (seed,) = reset_seeds(self._stream, self._scenes[[slot]])
            raise self._blame.error(
                "failed" + {"state": " in state()", "frame": " in render()"}.get(method, ""),
                self._scenes[slot],
                self._steps[slot],
                f" (seed {seed}): {cause}",
            ) from failure

    def _observation(self, time_steps: Mapping[int, TimeStep]) -> Observation:
        spaces = self._probe.spaces
        return Observation(
            self._field(time_steps, "features", np.float32, self.agents, spaces.observation_size),
            self._field(time_steps, "legal", bool, self.agents, spaces.actions),
            self._field(time_steps, "alive", bool, self.agents),
        )

    def _field(self, time_steps: Mapping[int, TimeStep], name: str, kind: Any, *shape: int) -> torch.Tensor:
        array = np.zeros((self.slots, *shape), kind)
        for slot, time_step in time_steps.items():
            array[slot] = getattr(time_step, name)
        return torch.from_numpy(array)
