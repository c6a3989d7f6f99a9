"""The plug-ins of the probes. Learners are probed on a task of their own, so that the merge task cannot sway them."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium import spaces as gym_spaces

from marl_pipeline import merge, plugins
from marl_pipeline.merge import Traffic

AGENTS, ROWS, CHOICES, LONGEST = 3, 3, 4, 7


class Everything(plugins.TaskSettings):
    """Masks, absent rows, agents that come and go, junk in empty slots, both endings, and a true state."""

    continuous: bool = False
    has_state: bool = True
    shift: float = 0

    def spaces(self) -> plugins.Spaces:
        bounds = ((-2.0, 1.0), (0.0, 3.0)) if self.continuous else None
        return plugins.Spaces(5 * ROWS + 1, 2 if bounds else CHOICES, ROWS, bounds)

    def build(self, slots: int, stream: plugins.SceneStream) -> plugins.BatchedEnv:
        return _Batch(self, slots, stream)

    def declared_metrics(self) -> tuple[plugins.Metric, ...]:
        return plugins.Metric("solved", is_rate=True, over_episodes="bounded"), plugins.Metric("gain", per=("length",))


class _Batch(plugins.BatchedEnv):
    agents, max_steps, state_is_table = AGENTS, LONGEST, True

    def __init__(self, task: Everything, slots: int, stream: plugins.SceneStream) -> None:
        self.task, self.slots, self.stream = task, slots, stream
        self.keys, self.times, self.gains = np.zeros(slots, np.uint64), np.full(slots, -1), np.zeros(slots)

    def reset(self, slots: np.ndarray, scenes: np.ndarray) -> plugins.Observation:
        self.keys[slots], self.times[slots], self.gains[slots] = self.stream.keys(scenes), 0, 0
        return self._observe()

    def _random(self) -> plugins.KeyedRandom:
        return plugins.KeyedRandom(self.keys + self.times.astype(np.uint64))

    def _observe(self) -> plugins.Observation:
        random, size = self._random(), self.task.spaces().observation_size
        features = 3 * random.normal(AGENTS, size) + self.task.shift + self.gains[:, None, None] / 9
        features[..., : 5 * ROWS : 5] = (random.uniform(AGENTS, ROWS) < 0.7) | (np.arange(ROWS) == 0)
        legal = random.uniform(AGENTS, self.task.spaces().actions) < 0.6
        legal[..., 1] = True
        alive = (random.uniform(AGENTS) < 0.8) & (self.times >= 0)[:, None]
        features[~alive] = 77
        return plugins.Observation(*map(torch.from_numpy, (features.astype(np.float32), legal, alive)))

    def step(self, actions: torch.Tensor) -> plugins.Step:
        before, running = self._observe(), self.times >= 0
        chosen = actions.reshape(self.slots, AGENTS, -1).float().sum(-1)
        reward = torch.where(before.alive, (chosen - 1.5) * before.features[..., 1], 9.0)
        score = (reward * before.alive).sum(1).double()
        self.times, self.gains = self.times + running, self.gains + score.numpy()
        after = self._observe()
        terminated = running & (self._random().uniform() < 0.15)
        truncated = running & ~terminated & (self.times == LONGEST)
        self.times[terminated | truncated] = -1
        return plugins.Step(after, reward, score, torch.from_numpy(terminated), torch.from_numpy(truncated))

    def state(self) -> torch.Tensor | None:
        table = plugins.KeyedRandom(self.keys).normal(4, 3) + self.gains[:, None, None] / 9
        table[..., 0] = table[..., 0] > -0.5
        return torch.from_numpy(table).float() if self.task.has_state else None

    def outcomes(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        return {"solved": self.gains[slots] > 0, "gain": self.gains[slots]}

    def state_dict(self) -> dict[str, Any]:
        return {"keys": self.keys.tolist(), "times": self.times.tolist(), "gains": self.gains.tolist()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.keys[:], self.times[:], self.gains[:] = state["keys"], state["times"], state["gains"]


class Drawing(plugins.DriverSettings):
    def act(self, observations: np.ndarray, legal: np.ndarray, random: Any = None) -> np.ndarray:
        return (legal * (1 + random.uniform(CHOICES) + (observations[:, :CHOICES] > 0))).argmax(1)


class Dials(gymnasium.Env[Any, Any]):
    """A nested observation, an action of several parts that start below zero, and a late metric."""

    observation_space = gym_spaces.Dict({"dials": gym_spaces.Box(-9, 9, (2,)), "turn": gym_spaces.Discrete(9)})
    action_space = gym_spaces.MultiDiscrete([3, 2], start=[-1, 0])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.dials, self.turn = self.np_random.uniform(-1, 1, 2).astype(np.float32), 0
        return {"dials": self.dials.copy(), "turn": 0}, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.dials, self.turn = self.dials + np.float32(action), self.turn + 1
        miss = float(np.abs(self.dials).sum())
        info = {"miss": miss, "is_success": miss < 3} if self.turn > 2 else {}
        return {"dials": self.dials.copy(), "turn": self.turn}, -miss, miss > 5, self.turn == 6, info


def _everything(traffic: Traffic) -> np.ndarray:
    fields = [field for field in traffic if isinstance(field, np.ndarray) and field.shape == traffic.x.shape]
    return np.sum([place * np.where(traffic.present, field, 0) for place, field in enumerate(fields[:12], 1)], 0)


class Reward(merge.RewardSettings):
    def terms(self, traffic: Traffic, published: np.ndarray) -> dict[str, np.ndarray]:
        return {"published": published, "own": traffic.cavs(_everything(traffic)) * traffic.random.uniform(1)}


class Observation(merge.ObservationSettings):
    def observe(self, traffic: Traffic, published: np.ndarray) -> np.ndarray:
        return published + traffic.actions[..., None] + traffic.time[:, None, None] + traffic.random.normal(1, 1)


class Measure(merge.MetricSettings):
    def measure(self, traffic: Traffic) -> np.ndarray:
        return np.where(traffic.speed > 20, _everything(traffic), np.nan)


class Guard(merge.SupervisorSettings):
    sees: ClassVar = "truth"

    def correct(self, view: merge.View, actions: np.ndarray) -> np.ndarray:
        tracks = view.seen * (view.ahead + view.right + view.relative_speed + view.lateral_speed)
        own = view.x + view.y + view.heading + view.speed + view.target_speed + view.on_ramp
        return np.where((1e3 * (own + np.nan_to_num(tracks).sum(-1))) % 1 < 0.3, merge.IDLE, actions)


class Camera(gymnasium.Env[Any, Any]):
    """Three steps, each with a picture and a number."""

    def __init__(self, side: int = 7) -> None:
        picture = gym_spaces.Box(0, 255, (side, side, 2), np.uint8)
        self.observation_space, self.action_space = (
            gym_spaces.Dict(a=gym_spaces.Box(0, 1), b=picture),
            gym_spaces.Discrete(3),
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.steps += 1
        return self.observation_space.sample(), float(action), self.steps == 3, False, {}
