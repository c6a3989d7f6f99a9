"""Counter-based randomness: every draw is a pure function of a key, so nothing shares a generator."""

import math
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from marl_pipeline.core.interfaces import Split

_DOMAINS = {
    "train": 1,
    "validation": 2,
    "test": 3,
    "actions": 4,
    "learner": 5,
    "reward": 6,
    "observation": 7,
    "global": 8,
    "metric": 9,
    "supervisor": 10,
    "frozen": 11,
    "message": 12,
}


def mix(key: Any, counter: Any) -> Any:
    """SplitMix64's output number `counter` from state `key`. Takes uint64 arrays, or scalars when compiled."""
    z = key + (counter + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def unit(bits: Any) -> Any:
    """Random bits as a float in [0, 1)."""
    return (bits >> np.uint64(11)) * 2.0**-53


@lru_cache(4096)
def _root(domain: str, counter: int) -> np.ndarray:
    root = mix(np.array([_DOMAINS[domain]], np.uint64), np.zeros(1, np.uint64))
    return mix(root, np.array([counter], np.uint64))


def _keys(domain: str, first: int, *counters: np.ndarray) -> np.ndarray:
    keys = _root(domain, first)
    for counter in counters:
        keys = mix(keys, np.atleast_1d(counter).astype(np.uint64))
    return keys


@dataclass(frozen=True)
class SceneStream:
    """The scenes of one split. Each training run has its own; validation and test are the same for all."""

    split: Split
    run_seed: int = 0

    def keys(self, scenes: np.ndarray) -> np.ndarray:
        """One 64-bit key per scene index."""
        return _keys(self.split, self.run_seed if self.split == "train" else 0, scenes)


def action_noise(scene_keys: np.ndarray, step: int, agents: int, action_shape: tuple[int, ...] = ()) -> np.ndarray:
    """Uniform draws [scenes, agents, *action_shape] that depend only on the scene, the step and the agent."""
    keys = _keys("actions", step, scene_keys[:, None], np.arange(agents))
    return unit(mix(keys[..., None], np.arange(action_shape[0], dtype=np.uint64)) if action_shape else keys)


def learner_seed(run_seed: int) -> int:
    return int(_keys("learner", run_seed)[0] >> np.uint64(1))


class KeyedRandom:
    """A generator for plug-ins. Each row of a draw depends on that row's key alone, not on the rest of the batch."""

    def __init__(self, keys: np.ndarray) -> None:
        self._keys, self._drawn = keys, 0

    @classmethod
    def of_scenes(cls, purpose: str, scene_keys: np.ndarray, steps: np.ndarray) -> "KeyedRandom":
        return cls(_keys(purpose, 0, scene_keys, steps))

    def uniform(self, *shape: int) -> np.ndarray:
        """[rows, *shape], in [0, 1)."""
        self._drawn += 1
        keys = mix(self._keys, np.array([self._drawn], np.uint64))
        return unit(mix(keys[:, None], np.arange(math.prod(shape), dtype=np.uint64))).reshape(len(keys), *shape)

    def normal(self, *shape: int) -> np.ndarray:
        """[rows, *shape], with mean 0 and standard deviation 1."""
        return np.sqrt(-2 * np.log1p(-self.uniform(*shape))) * np.cos(2 * np.pi * self.uniform(*shape))


def seed_global_generators(seed: int) -> None:
    """Python's, NumPy's and torch's own. torch is not loaded for this."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_available():
            torch.cuda.manual_seed_all(seed)  # which waits until a GPU is first used


@contextmanager
def generators_kept() -> Iterator[None]:
    """Put those generators back after the block."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
            stack.enter_context(torch.random.fork_rng(gpus))
        stack.callback(random.setstate, states[0])
        stack.callback(np.random.set_state, states[1])
        yield


@contextmanager
def global_generators(first: int, second: int) -> Iterator[None]:
    """Seed those generators for a block, since a plug-in or its dropout may use them."""
    import torch  # noqa: F401 - a plug-in may be the first to use it

    with generators_kept():
        seed_global_generators(int(_keys("global", first, np.array([second]))[0] >> np.uint64(32)))
        yield
