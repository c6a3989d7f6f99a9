"""A task's scenes in the order that Gymnasium's and PettingZoo's `reset(seed)` asks for."""

import secrets
from numbers import Integral
from typing import Any, cast, get_args

import numpy as np
from gymnasium import spaces

from marl_pipeline.core.interfaces import Observation, Split
from marl_pipeline.core.overrides import as_plain
from marl_pipeline.core.seeding import SceneStream
from marl_pipeline.tasks.settings import TaskSettings


class _Reseedable(SceneStream):
    """A batch keeps the stream that it was built with, so a new seed must change that one."""

    def reseed(self, seed: int) -> None:
        object.__setattr__(self, "run_seed", seed)


class Episodes:
    """A seed picks a stream of training scenes or, in the other splits, the first scene. Then they follow in turn."""

    def __init__(self, task: TaskSettings, slots: int, split: str) -> None:
        if split not in get_args(Split):
            raise ValueError(f"split must be one of {', '.join(get_args(Split))}, not {split!r}.")
        self.spaces, self._next_scene = task.spaces(), 0
        # Until it is given a seed, each copy of an environment trains on scenes of its own.
        self.stream = _Reseedable(cast(Split, split), secrets.randbits(63))
        self.batch: Any = task.build(slots, self.stream)

    def start(self, slots: np.ndarray, seed: int | None = None) -> Observation:
        if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
            raise ValueError(f"seed must be one whole number for all scenes, from 0 up, not {seed!r}.")
        seed = as_plain(seed)
        if seed is not None and self.stream.split == "train":
            self.stream.reseed(seed)
            self._next_scene = 0
        elif seed is not None:
            self._next_scene = seed
        self._next_scene += len(slots)
        return self.batch.reset(slots, np.arange(self._next_scene - len(slots), self._next_scene))

    def observation_space(self, *leading: int) -> spaces.Box:
        return unbounded(*leading, self.spaces.observation_size)


def unbounded(*shape: int) -> spaces.Box:
    largest = np.finfo(np.float32).max  # nothing is clipped, but some tools want finite bounds
    return spaces.Box(-largest, largest, shape, np.float32)
