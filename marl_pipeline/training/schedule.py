"""Which training scene starts next."""

from typing import Any

import numpy as np

from marl_pipeline.training.settings import Instance

POOL_STREAM = 2**32  # in place of the run's seed, so that all runs meet the same instances


class FreshScenes:
    """Every scene is new."""

    def __init__(self) -> None:
        self._started = 0

    def take(self, count: int) -> np.ndarray:
        self._started += count
        return np.arange(self._started - count, self._started)

    def state_dict(self) -> Any:
        return self._started

    def load_state_dict(self, state: Any) -> None:
        self._started = state


class PoolScenes:
    """The instance that is furthest behind its quota goes next, so that all are spread over the whole run."""

    def __init__(self, pool: list[Instance]) -> None:
        self._scenes, self._quotas = np.array([(instance.scene, instance.quota) for instance in pool]).T
        self._started = np.zeros(len(pool), np.int64)

    def take(self, count: int) -> np.ndarray:
        """Fewer than `count` once the quotas run out."""
        picks = []
        for _ in range(min(count, int((self._quotas - self._started).sum()))):
            picks.append(pick := ((self._started + 0.5) / self._quotas).argmin())
            self._started[pick] += 1
        return self._scenes[np.array(picks, np.int64)]

    def state_dict(self) -> Any:
        return self._started.tolist()

    def load_state_dict(self, state: Any) -> None:
        self._started = np.array(state)
