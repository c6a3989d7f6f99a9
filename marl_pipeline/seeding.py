"""Counter-based randomness: every draw is a pure function of a key, so nothing shares a generator."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from marl_pipeline.interfaces import Split

_DOMAINS = {"train": 1, "validation": 2, "test": 3, "actions": 4, "learner": 5}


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
