"""A task plug-in: any Gymnasium or PettingZoo class will do. Here a car has to stop at a line."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

STEP = 0.5  # s


class StopAtTheLine(gymnasium.Env[np.ndarray, np.ndarray]):
    observation_space = spaces.Box(-np.inf, np.inf, (2,))  # distance left, speed
    action_space = spaces.Box(-6, 2, (1,))  # acceleration, m/s2

    def __init__(self, furthest: float = 60) -> None:
        self.furthest = furthest

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.left, self.speed = self.np_random.uniform([30, 5], [self.furthest, 15])
        return np.array([self.left, self.speed], np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.speed = max(self.speed + float(action[0]) * STEP, 0)
        self.left -= self.speed * STEP
        ended, miss = bool(self.speed == 0 or self.left < -30), abs(self.left)
        info = {"miss": miss, "is_success": miss < 2} if ended else {}
        return np.array([self.left, self.speed], np.float32), -miss if ended else -0.1, ended, False, info
