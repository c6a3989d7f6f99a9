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

    The scores' sum is the episode's return. With inflow, agents are named in the order in which they come, and one that
    leaves the road is terminated. Decisions with no CAV on the road pass by themselves, so `agents` is empty only
    when the episode is over.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "merge_v0", "render_modes": []}
    render_mode = None

    def __init__(self, split: str = "train", **task: Any) -> None:
        self._episodes = Episodes(1, split, task)
        self._batch, sizes = self._episodes.batch, self._episodes.spaces
        one = self._batch.task
        most = (
            one.inflow.most_in_episode(one.road, one.through_lanes, one.duration, one.start_speed)
            if one.inflow
            else one.room
        )
        self.possible_agents = [f"cav_{index}" for index in range(most[0])]
        self.agents: list[str] = []
        self._seats: dict[str, int] = {}  # of those agents
        self.state_space = self._episodes.state_space()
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
        self._seats, self._unused = {}, iter(self.possible_agents)
        observation = self._until_somebody_is_there(self._episodes.start(np.array([0]), seed))
        self._welcome(observation)
        return self._of_each(observation.features[0].numpy().copy()), self._infos(observation)

    def step(self, actions: PerAgent) -> tuple[PerAgent, PerAgent, PerAgent, PerAgent, PerAgent]:
        if not self.agents:
            raise RuntimeError("No episode is running. Call reset().")
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise ValueError(f"No action was given for {', '.join(missing)}.")
        given = [actions[self.agents[0]]] * self._batch.agents
        for agent, seat in self._seats.items():
            given[seat] = actions[agent]
        step = self._batch.step(torch.from_numpy(np.array([given])))
        score, there = float(step.score), self._of_each(step.observation.alive[0].tolist())
        observations = self._of_each(step.observation.features[0].numpy().copy())
        rewards, infos = self._of_each(step.reward[0].tolist()), self._infos(step.observation, score=score)
        terminated = {agent: bool(step.terminated) or not there[agent] for agent in there}
        truncated = {agent: bool(step.truncated) and there[agent] for agent in there}

        self._seats = {agent: seat for agent, seat in self._seats.items() if there[agent]}
        observation = self._until_somebody_is_there(step.observation)
        for agent in self._welcome(observation):
            observations[agent] = observation.features[0, self._seats[agent]].numpy().copy()
            rewards[agent], terminated[agent], truncated[agent] = 0.0, False, False
            infos[agent] = self._infos(observation, score=score)[agent]
        return observations, rewards, terminated, truncated, infos

    def state(self) -> np.ndarray:
        """The true state: a row for each vehicle, with the columns of `STATE_COLUMNS`."""
        return self._batch.state()[0].numpy()

    def close(self) -> None:
        self._batch.close()

    @property
    def _running(self) -> bool:
        return bool(self._batch.scenes["running"][0])

    def _until_somebody_is_there(self, observation: Observation) -> Observation:
        while self._running and not observation.alive.any():
            observation = self._batch.step(torch.zeros(self._batch.executed.shape)).observation
        return observation

    def _welcome(self, observation: Observation) -> list[str]:
        """Name the CAVs that have come, and return those names."""
        seats = [seat for seat in np.flatnonzero(observation.alive[0]).tolist() if seat not in self._seats.values()]
        new = {next(self._unused): seat for seat in seats} if self._running else {}
        self._seats = self._seats | new if self._running else {}
        self.agents = list(self._seats)
        return list(new)

    def _of_each(self, by_seat: Any) -> PerAgent:
        return {agent: by_seat[seat] for agent, seat in self._seats.items()}

    def _infos(self, observation: Observation, **shared: float) -> PerAgent:
        if self._episodes.spaces.bounds:
            return {agent: dict(shared) for agent in self._seats}
        masks = self._of_each(observation.legal[0].numpy().astype(np.int8))
        return {agent: {"action_mask": mask, **shared} for agent, mask in masks.items()}
