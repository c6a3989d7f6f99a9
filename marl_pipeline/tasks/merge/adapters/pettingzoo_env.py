"""The merge task as a PettingZoo parallel environment."""

from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

from marl_pipeline.core.interfaces import Observation
from marl_pipeline.tasks.merge.adapters.episodes import Episodes

PerAgent = dict[str, Any]


class MergeParallelEnv(ParallelEnv):
    """Each agent's info has its `action_mask` (with discrete actions) and, after a step, the `score`.

    The scores' sum is the episode's return.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "merge_v0", "render_modes": []}
    render_mode = None

    def __init__(self, split: str = "train", **task: Any) -> None:
        self._episodes = Episodes(1, split, task)
        self._batch, sizes = self._episodes.batch, self._episodes.spaces
        self.possible_agents = [f"cav_{index}" for index in range(self._batch.agents)]
        self.agents: list[str] = []
        self.observation_spaces = {agent: self._episodes.observation_space() for agent in self.possible_agents}
        self.action_spaces: PerAgent = {
            agent: spaces.Box(-1, 1, sizes.action_shape) if sizes.bounds else spaces.Discrete(sizes.actions)
            for agent in self.possible_agents
        }

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: PerAgent | None = None) -> tuple[PerAgent, PerAgent]:
        observation = self._episodes.start(np.array([0]), seed)
        self.agents = self.possible_agents[: int(observation.alive.sum())]
        return self._per_agent(observation.features[0].numpy().copy()), self._infos(observation)

    def step(self, actions: PerAgent) -> tuple[PerAgent, PerAgent, PerAgent, PerAgent, PerAgent]:
        if not self.agents:
            raise RuntimeError("No episode is running. Call reset().")
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise ValueError(f"No action was given for {', '.join(missing)}.")
        given = [actions[agent if agent in self.agents else self.agents[0]] for agent in self.possible_agents]
        step = self._batch.step(torch.from_numpy(np.array([given])))
        terminated, truncated = bool(step.terminated), bool(step.truncated)
        result = (
            self._per_agent(step.observation.features[0].numpy().copy()),
            self._per_agent(step.reward[0].tolist()),
            dict.fromkeys(self.agents, terminated),
            dict.fromkeys(self.agents, truncated),
            self._infos(step.observation, score=float(step.score)),
        )
        if terminated or truncated:
            self.agents = []
        return result

    def _per_agent(self, rows: Any) -> PerAgent:
        return dict(zip(self.agents, rows, strict=False))

    def _infos(self, observation: Observation, **shared: float) -> PerAgent:
        if self._episodes.spaces.bounds:
            return {agent: dict(shared) for agent in self.agents}
        return self._per_agent({"action_mask": mask, **shared} for mask in observation.legal[0].numpy().astype(np.int8))
