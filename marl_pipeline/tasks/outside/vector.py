"""Trains on an environment's own vector form, which steps all scenes in one call.

That takes one seed for all its scenes, so scoring still uses single environments, and test scene i is `reset(seed=i)`.
"""

import warnings
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv

from marl_pipeline.core.actions import forms_of, in_form
from marl_pipeline.core.interfaces import BatchedEnv, Observation, Step
from marl_pipeline.core.seeding import SceneStream
from marl_pipeline.tasks.outside.batch import reset_seeds
from marl_pipeline.tasks.outside.lookup import as_arguments
from marl_pipeline.tasks.outside.settings import OutsideTask


def training_batch(task: OutsideTask, slots: int, stream: SceneStream) -> "VectorBatch | None":
    """None unless the environment has such a form, and the task needs nothing that only a single one gives."""
    probe, spec = task.probe(), gymnasium.registry.get(task.name.rpartition(":")[2])
    needs_more = task.wrappers or task.training_wrappers or task.processes or probe.metrics or probe.spaces.masked
    if not (spec and spec.vector_entry_point and probe.max_steps) or needs_more or probe.has_ids or probe.agents[1:]:
        return None
    options: dict[str, Any] = as_arguments(task.options) | {"max_episode_steps": probe.max_steps}
    try:
        with warnings.catch_warnings(action="ignore"):
            env = gymnasium.make_vec(spec.id, slots, "vector_entry_point", **options)
    except (TypeError, gymnasium.error.Error):  # it lacks one of the single environment's options or wrappers
        return None
    sees, restarts = env.single_observation_space, env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    is_alike = isinstance(sees, gymnasium.spaces.Box) and np.prod(sees.shape) == probe.spaces.observation_size
    if is_alike and restarts == AutoresetMode.NEXT_STEP:
        return VectorBatch(env, task, stream)
    env.close()
    return None


class VectorBatch(BatchedEnv):
    """The environment takes a step to restart a scene, for which that slot's agent is away."""

    staggers_starts = False

    def __init__(self, env: VectorEnv[Any, Any, Any], task: OutsideTask, stream: SceneStream) -> None:
        self._env, self._stream, self._spaces = env, stream, task.spaces()
        self.slots, self.agents, self.max_steps = env.num_envs, 1, task.probe().max_steps or 0
        (self._form,), self._legal = forms_of(self._spaces), torch.ones(self.slots, 1, self._spaces.actions).bool()
        self._features: np.ndarray | None = None
        self._acting, self._lengths = np.ones(self.slots, bool), np.zeros(self.slots, np.int64)

    def reset(self, slots: np.ndarray, scenes: np.ndarray) -> Observation:
        if self._features is None:
            self._features = self._env.reset(seed=reset_seeds(self._stream, scenes[:1])[0])[0]
        self._lengths[slots] = 0
        return self._observation(self._acting)

    def step(self, actions: torch.Tensor) -> Step:
        chosen = in_form(actions.numpy()[:, 0], self._form, self._spaces)
        self._features, rewards, terminated, truncated, _ = self._env.step(chosen)
        terminated, score = np.array(terminated, bool), np.where(self._acting, rewards, 0).astype(float)
        truncated = np.asarray(truncated, bool) & ~terminated
        self._lengths += self._acting
        self._acting = ~(terminated | truncated)
        arrays = score.astype(np.float32)[:, None], score, terminated, truncated
        return Step(self._observation(~terminated), *map(torch.from_numpy, arrays))

    def outcomes(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        return {"length": self._lengths[slots]}

    def close(self) -> None:
        self._env.close()

    def _observation(self, alive: np.ndarray) -> Observation:
        features = np.array(self._features, np.float32, order="C").reshape(self.slots, 1, -1)
        return Observation(torch.from_numpy(features), self._legal, torch.from_numpy(alive[:, None].copy()))
