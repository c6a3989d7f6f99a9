"""VMAS's scenarios: as a batch that is stepped in one call, and as one scene where that cannot be."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
import vmas
from gymnasium import spaces
from pettingzoo import ParallelEnv

from marl_pipeline.core.actions import forms_of, in_form
from marl_pipeline.core.interfaces import BatchedEnv, Observation, Step
from marl_pipeline.core.metrics import Reduction
from marl_pipeline.core.seeding import SceneStream
from marl_pipeline.tasks.outside.batch import reset_seeds
from marl_pipeline.tasks.outside.probe import remembered
from marl_pipeline.tasks.outside.settings import OutsideTask
from marl_pipeline.tasks.settings import VMAS

TRIED_STEPS = 3
_OVER_AGENTS: dict[Reduction, Any] = {"max": np.max, "min": np.min}
_OVER_STEPS: dict[Reduction, Any] = {"max": np.fmax, "min": np.fmin, "last": lambda _, new: new}


def _make(name: str, options: dict[str, Any], scenes: int) -> Any:
    if "max_steps" in options:
        raise ValueError("its step limit belongs in task.max_steps")
    options = {key: value for key, value in copy.deepcopy(options).items() if key != "render_mode"}
    return vmas.make_env(name.removeprefix(VMAS), scenes, seed=0, **options)


def _start(env: Any, slot: int, seed: int) -> None:
    env.seed(seed)
    env.reset_at(slot, return_observations=False)


def _observe(env: Any) -> list[np.ndarray]:
    return list(map(_flat, env.get_from_scenario(True, False, False, False)[0]))


def _flat(observation: Any) -> np.ndarray:
    """[scenes, size]"""
    if isinstance(observation, Mapping):
        return np.hstack(list(map(_flat, observation.values())))
    return np.asarray(observation.flatten(1), np.float32)


def _action_space(space: Any) -> spaces.Space[Any]:
    """VMAS has those of the old gym package."""
    if hasattr(space, "low"):
        return spaces.Box(space.low.astype(np.float32), space.high.astype(np.float32))
    return spaces.MultiDiscrete(space.nvec) if hasattr(space, "nvec") else spaces.Discrete(int(space.n))


@remembered
def keeps_scenes_apart(task: OutsideTask) -> bool:
    """Whether a scene in a batch follows from its own seed alone. Some draw a goal only when all scenes are reset."""

    def played(other_seed: int) -> bytes:
        env = _make(task.name, task.options, 2)
        env.reset(seed=other_seed)
        _start(env, 0, 0)
        seen = _observe(env)
        for _ in range(TRIED_STEPS):
            env.seed(0)
            actions = env.get_random_actions()
            env.seed(other_seed)
            observations, rewards, *_ = env.step(actions)
            seen += *map(_flat, observations), *(reward.numpy() for reward in rewards)
        return b"".join(one[0].round(4).tobytes() for one in seen)

    return len({played(seed) for seed in range(1, 7)}) == 1


class OneScene(ParallelEnv):
    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 30}

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self._world = _make(name, options, 1)
        self.possible_agents = [agent.name for agent in self._world.agents]
        self._sees = self._by_name([spaces.Box(-np.inf, np.inf, seen.shape[1:]) for seen in _observe(self._world)])
        self._does = self._by_name(map(_action_space, self._world.action_space))

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self._sees[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self._does[agent]

    def reset(self, seed: int = 0, options: None = None) -> tuple[dict[str, Any], dict[str, Any]]:
        self.agents = list(self.possible_agents)
        self._world.reset(seed=seed, return_observations=False)
        self._seeds = np.random.default_rng(seed)
        return self._by_name(seen[0] for seen in _observe(self._world)), {}

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        self._world.seed(int(self._seeds.integers(2**31)))  # all its simulators share one generator
        seen, rewards, done, infos = self._world.step([torch.tensor(np.array([actions[one]])) for one in self.agents])
        told = ({key: value.numpy() for key, value in info.items() if torch.is_tensor(value)} for info in infos)
        results = self._by_name(_flat(one)[0] for one in seen), self._by_name(map(float, rewards))
        self.agents = [] if done else self.agents
        return *results, dict.fromkeys(self.possible_agents, bool(done)), {}, self._by_name(told)

    def render(self) -> np.ndarray:
        return np.asarray(self._world.render(mode="rgb_array"))

    def _by_name(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))


class VmasBatch(BatchedEnv):
    """Each scene starts from its own seed. The empty slots are stepped too, and what they give is dropped."""

    def __init__(self, task: OutsideTask, slots: int, stream: SceneStream) -> None:
        self._env, self._probe, self._stream = _make(task.name, task.options, slots), task.probe(), stream
        self.slots, self.agents, self.max_steps = slots, len(self._probe.agents), task.step_limit or 0
        self._running, self._steps = np.zeros(slots, bool), np.zeros(slots, np.int64)
        self._totals = {name: np.full(slots, np.nan) for name in self._probe.metrics}
        counts = torch.tensor([agent.spaces.actions for agent in self._probe.agents])
        self._legal = (torch.arange(self._probe.spaces.actions) < counts[:, None]).repeat(slots, 1, 1)

    def reset(self, slots: np.ndarray, scenes: np.ndarray) -> Observation:
        for slot, seed in zip(np.asarray(slots).tolist(), reset_seeds(self._stream, np.asarray(scenes)), strict=True):
            _start(self._env, slot, seed)
        self._running[slots], self._steps[slots] = True, 0
        for totals in self._totals.values():
            totals[slots] = np.nan
        return self._observation(_observe(self._env), self._running)

    def step(self, actions: torch.Tensor) -> Step:
        running, chosen = self._running, actions.numpy().copy()
        chosen[~running] = 0
        own = [in_form(chosen[:, one.seat], forms_of(one.spaces)[0], self._probe.spaces) for one in self._probe.agents]
        seen, rewards, done, infos = self._env.step(list(map(torch.from_numpy, own)))
        self._steps += running
        self._note_metrics(infos)
        reward = self._reward = np.where(running[:, None], torch.stack(rewards, 1).numpy(), 0).astype(np.float32)
        terminated = running & done.numpy()
        truncated = running & ~terminated & (self._steps >= self.max_steps)
        self._running = running & ~(terminated | truncated)
        arrays = reward, reward.mean(1, dtype=float), terminated, truncated
        return Step(self._observation(list(map(_flat, seen)), running & ~terminated), *map(torch.from_numpy, arrays))

    def outcomes(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        return {
            name: self._totals[name][slots] / (self._steps[slots] if how == "mean" else 1)
            for name, how in self._probe.metrics.items()
        }

    def frame(self, slot: int) -> np.ndarray:
        return np.asarray(self._env.render(mode="rgb_array", env_index=slot))

    def last_rewards(self, slot: int) -> np.ndarray:
        return self._reward[slot]

    def _note_metrics(self, infos: list[dict[str, Any]]) -> None:
        for name, how in self._probe.metrics.items():
            if given := [info[name].numpy().reshape(self.slots) for info in infos if name in info]:
                totals, value = self._totals[name], _OVER_AGENTS.get(how, np.mean)(given, 0)
                combined = np.where(np.isnan(totals), value, _OVER_STEPS.get(how, np.add)(totals, value))
                totals[self._running] = combined[self._running]

    def _observation(self, seen: list[np.ndarray], there: np.ndarray) -> Observation:
        features = np.zeros((self.slots, self.agents, self._probe.spaces.observation_size), np.float32)
        for seat, own in enumerate(seen):
            features[:, seat, : own.shape[1]] = own
        if self._probe.has_ids:
            features[..., -self.agents :] = np.eye(self.agents)
        alive = np.repeat(there[:, None], self.agents, 1)
        return Observation(torch.from_numpy(features), self._legal, torch.from_numpy(alive))
