"""The merge task as a PettingZoo parallel environment."""

from typing import Any, ClassVar, cast, get_args

import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

from marl_pipeline.interfaces import Observation
from marl_pipeline.seeding import SceneStream, Split
from marl_pipeline.tasks.merge.batch import MergeBatch
from marl_pipeline.tasks.merge.settings import MergeTask

PerAgent = dict[str, Any]


class MergeParallelEnv(ParallelEnv):
    """Each agent's info has its `action_mask` and, after a step, the `score`, whose sum is the episode's return.

    A seed given to `reset` picks a stream of training scenes or, in the other splits, the scene itself. Without
    one, `reset` goes on to the next scene.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "merge_v0", "render_modes": []}
    render_mode = None

    def __init__(self, split: str = "train", **task: Any) -> None:
        if split not in get_args(Split):
            raise ValueError(f"split must be one of {', '.join(get_args(Split))}, not {split!r}.")
        self._batch = MergeBatch(MergeTask(**task), 1, SceneStream(cast(Split, split)))
        self._next_scene = 0
        self.possible_agents = [f"cav_{index}" for index in range(self._batch.agents)]
        self.agents: list[str] = []
        sizes = self._batch.task.spaces()
        box = -np.inf, np.inf, (sizes.observation_size,)
        self.observation_spaces = {agent: spaces.Box(*box, dtype=np.float32) for agent in self.possible_agents}
        self.action_spaces: PerAgent = {agent: spaces.Discrete(sizes.actions) for agent in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: PerAgent | None = None) -> tuple[PerAgent, PerAgent]:
        if seed is not None and self._batch.stream.split == "train":
            self._batch.stream, self._next_scene = SceneStream("train", seed), 0
        elif seed is not None:
            self._next_scene = seed
        observation = self._batch.reset(np.array([0]), np.array([self._next_scene]))
        self._next_scene += 1
        self.agents = self.possible_agents[: int(observation.alive.sum())]
        return self._per_agent(observation.features[0].numpy().copy()), self._infos(observation)

    def step(self, actions: PerAgent) -> tuple[PerAgent, PerAgent, PerAgent, PerAgent, PerAgent]:
        if not self.agents:
            raise RuntimeError("No episode is running. Call reset().")
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise ValueError(f"No action was given for {', '.join(missing)}.")
        step = self._batch.step(torch.tensor([[int(actions.get(agent, 0)) for agent in self.possible_agents]]))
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
        return self._per_agent({"action_mask": mask, **shared} for mask in observation.legal[0].numpy().astype(np.int8))
