"""Outside environments as a batched one. Their state cannot be saved, so a resumed run restarts its open episodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from marl_pipeline.interfaces import EVENTS, BatchedEnv, Observation, Step
from marl_pipeline.seeding import SceneStream
from marl_pipeline.tasks.blame import Blame
from marl_pipeline.tasks.outside.game import Moment
from marl_pipeline.tasks.outside.settings import OutsideTask
from marl_pipeline.tasks.outside.shards import RemoteShard, Shard, SlotFailure

# Each split has its own range of seeds, all within the 32 bits that older environments take.
FIRST_VALIDATION_SEED, FIRST_TRAINING_SEED, SEEDS = OutsideTask.test_scenes, 2**31 + 2**24, 2**32


def reset_seeds(stream: SceneStream, scenes: np.ndarray) -> list[int]:
    if stream.split == "train":
        return [FIRST_TRAINING_SEED + key % (SEEDS - FIRST_TRAINING_SEED) for key in stream.keys(scenes).tolist()]
    return [scene + (FIRST_VALIDATION_SEED if stream.split == "validation" else 0) for scene in scenes.tolist()]


class OutsideBatch(BatchedEnv):
    def __init__(self, task: OutsideTask, slots: int, stream: SceneStream) -> None:
        self._probe, self._stream = task.probe(), stream
        self.slots, self.agents, self.max_steps = slots, self._probe.agents, self._probe.max_steps
        self._shards: list[Shard | RemoteShard] = [RemoteShard(task) for _ in range(min(task.processes, slots))]
        self._shards = self._shards or [Shard(task)]
        self._blame, self._scenes, self._steps = (
            Blame(task.name, stream),
            np.zeros(slots, np.int64),
            np.zeros(slots, np.int64),
        )
        self._running: dict[int, Moment] = {}
        self._outcomes: dict[int, dict[str, float]] = {}

    def reset(self, slots: np.ndarray, scenes: np.ndarray) -> Observation:
        seeds = reset_seeds(self._stream, np.asarray(scenes))
        self._scenes[slots], self._steps[slots] = scenes, 0
        self._running |= self._ask("reset", dict(zip(np.asarray(slots).tolist(), seeds, strict=True)))
        return self._observation(self._running)

    def step(self, actions: torch.Tensor) -> Step:
        chosen = actions.numpy()
        self._steps += 1
        moments = self._ask("step", {slot: chosen[slot] for slot in self._running})
        self._running = {slot: now for slot, now in moments.items() if not (now.terminated or now.truncated)}
        self._outcomes |= {slot: now.outcomes for slot, now in moments.items() if slot not in self._running}
        return Step(
            self._observation(moments),
            self._field(moments, "reward", np.float32, self.agents),
            self._field(moments, "score", np.float64),
            self._field(moments, "terminated", bool),
            self._field(moments, "truncated", bool),
        )

    def outcomes(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        """A training log needs the same columns throughout. Elsewhere, an event has one if it was ever told of."""
        ended = [self._outcomes[slot] for slot in slots]
        told = [name for name in EVENTS if self._stream.split != "train" and any(name in one for one in ended)]
        return {name: np.array([one.get(name, 0.0) for one in ended]) for name in (*self._probe.metrics, *told)}

    def close(self) -> None:
        for shard in self._shards:
            shard.close()

    def _ask(self, method: str, arguments: Mapping[int, Any]) -> dict[int, Moment]:
        shares: dict[int, dict[int, Any]] = {}
        for slot, argument in arguments.items():
            shares.setdefault(slot % len(self._shards), {})[slot] = argument
        answers = [self._shards[index].ask(method, share) for index, share in shares.items()]
        try:
            return {slot: moment for answer in answers for slot, moment in answer().items()}
        except SlotFailure as failure:
            slot, cause = failure.args
            (seed,) = reset_seeds(self._stream, self._scenes[[slot]])
            raise self._blame.error(
                "failed", self._scenes[slot], self._steps[slot], f" (seed {seed}): {cause}"
            ) from failure

    def _observation(self, moments: Mapping[int, Moment]) -> Observation:
        spaces = self._probe.spaces
        return Observation(
            self._field(moments, "features", np.float32, self.agents, spaces.observation_size),
            self._field(moments, "legal", bool, self.agents, spaces.actions),
            self._field(moments, "alive", bool, self.agents),
        )

    def _field(self, moments: Mapping[int, Moment], name: str, kind: Any, *shape: int) -> torch.Tensor:
        array = np.zeros((self.slots, *shape), kind)
        for slot, moment in moments.items():
            array[slot] = getattr(moment, name)
        return torch.from_numpy(array)
