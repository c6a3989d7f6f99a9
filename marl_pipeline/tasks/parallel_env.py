"""Any task as a PettingZoo parallel environment, with the observations that a policy of it reads."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

from marl_pipeline.core.actions import counts_of, forms_of, is_choice, out_of_form
from marl_pipeline.core.interfaces import ActionForm, BatchedEnv, Observation
from marl_pipeline.core.seeding import SceneStream
from marl_pipeline.tasks.episodes import Episodes
from marl_pipeline.tasks.settings import TaskSettings

PerAgent = dict[str, Any]


class TaskParallelEnv(ParallelEnv):
    """Each agent's info has its `action_mask` (with discrete actions) and, after a step, the `score`.

    The scores' sum is the episode's return. An agent that leaves is terminated or truncated. Decisions with
    nobody there pass by themselves, so `agents` is empty only when the episode is over.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "task_v0", "render_modes": []}
    render_mode = None

    def __init__(self, task: TaskSettings, split: str = "train") -> None:
        self.task, self._episodes = task, Episodes(task, 1, split)
        self._spaces, self._running = self._episodes.spaces, False
        self.possible_agents = self._all_names()
        self.agents: list[str] = []
        self._groups: list[str | None] = []
        self._seats: dict[str, int] = {}  # of those agents
        forms = forms_of(self._spaces)
        self._forms = {agent: forms[place % len(forms)] for place, agent in enumerate(self.possible_agents)}
        self.observation_spaces = {agent: self._episodes.observation_space() for agent in self.possible_agents}
        self.action_spaces: PerAgent = {agent: self._space_of(form) for agent, form in self._forms.items()}

    def divide(self, groups: list[str | None], wrap: Callable[[BatchedEnv, SceneStream], BatchedEnv]) -> None:
        """Tell in the infos the `group` of each of the task's listed agents. `wrap` may play some of them itself."""
        self._groups, self._episodes.batch = groups, wrap(self._batch, self._episodes.stream)

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: PerAgent | None = None) -> tuple[PerAgent, PerAgent]:
        self._seats, self._running = {}, True
        observation = self._until_somebody_is_there(self._episodes.start(np.array([0]), seed))
        self._welcome(observation)
        return self._of_each(observation.features[0].numpy().copy()), self._infos(observation)

    def step(self, actions: PerAgent) -> tuple[PerAgent, PerAgent, PerAgent, PerAgent, PerAgent]:
        if not self.agents:
            raise RuntimeError("No episode is running. Call reset().")
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise ValueError(f"No action was given for {', '.join(missing)}.")
        given = [self._taken(agent, actions[agent]) for agent in self.agents]
        joint = given[:1] * self._batch.agents
        for action, seat in zip(given, self._seats.values(), strict=True):
            joint[seat] = action
        step = self._advance(torch.from_numpy(np.array([joint])))
        score, there = float(step.score), self._of_each(step.observation.alive[0].tolist())
        observations = self._of_each(step.observation.features[0].numpy().copy())
        rewards, infos = self._of_each(step.reward[0].tolist()), self._infos(step.observation, score=score)
        has_future = self._of_each(self._batch.next_observation(step).alive[0].tolist())
        terminated = {agent: bool(step.terminated) or not has_future[agent] for agent in there}
        truncated = {agent: has_future[agent] and (bool(step.truncated) or not there[agent]) for agent in there}

        self._seats = {agent: seat for agent, seat in self._seats.items() if there[agent]}
        observation = self._until_somebody_is_there(step.observation)
        for agent in self._welcome(observation):
            observations[agent] = observation.features[0, self._seats[agent]].numpy().copy()
            rewards[agent], terminated[agent], truncated[agent] = 0.0, False, False
            infos[agent] = self._infos(observation, score=score)[agent]
        return observations, rewards, terminated, truncated, infos

    def state(self) -> np.ndarray:
        """The true state, if the task has one."""
        if (state := self._batch.state()) is None:
            raise NotImplementedError(f"{self.task.name} has no state().")
        return np.asarray(state[0])

    def close(self) -> None:
        self._batch.close()

    @property
    def _batch(self) -> Any:
        return self._episodes.batch

    def _all_names(self) -> list[str]:
        return [f"agent_{seat}" for seat in range(self._batch.agents)]

    def _name_of_newcomer(self, seat: int) -> str:
        return self.possible_agents[seat]

    def _taken(self, agent: str, action: Any) -> Any:
        try:
            return out_of_form([action], 1, self._forms[agent], self._spaces)[0]
        except ValueError:
            raise ValueError(f"The action of {agent} must lie in {self.action_spaces[agent]}, not {action}.") from None

    def _space_of(self, form: ActionForm) -> spaces.Space[Any]:
        low, high = (np.reshape(ends, form.shape).astype(form.dtype) for ends in (form.low, form.high))
        if not is_choice(form):
            return spaces.Box(low, high, dtype=low.dtype.type)
        if not form.shape:
            return spaces.Discrete(counts_of(form)[0], start=int(low))
        return spaces.MultiDiscrete(np.reshape(counts_of(form), form.shape), low.dtype.type, start=low)

    def _advance(self, actions: torch.Tensor) -> Any:
        step = self._batch.step(actions)
        self._running = not (step.terminated or step.truncated)
        return step

    def _until_somebody_is_there(self, observation: Observation) -> Observation:
        kind = torch.float32 if self._spaces.bounds else torch.int64
        while self._running and not observation.alive.any():
            nothing = torch.zeros(1, self._batch.agents, *self._spaces.action_shape, dtype=kind)
            observation = self._advance(nothing).observation
        return observation

    def _welcome(self, observation: Observation) -> list[str]:
        """Name the agents that have come, and return those names."""
        seats = [seat for seat in np.flatnonzero(observation.alive[0]).tolist() if seat not in self._seats.values()]
        new = {self._name_of_newcomer(seat): seat for seat in seats} if self._running else {}
        self._seats = self._seats | new if self._running else {}
        self.agents = list(self._seats)
        return list(new)

    def _of_each(self, by_seat: Any) -> PerAgent:
        return {agent: by_seat[seat] for agent, seat in self._seats.items()}

    def _infos(self, observation: Observation, **shared: float) -> PerAgent:
        told = self._told(observation)
        return {agent: {key: one[seat] for key, one in told.items()} | shared for agent, seat in self._seats.items()}

    def _told(self, observation: Observation) -> dict[str, np.ndarray]:
        """The keys of the infos, each with a row for every seat."""
        told = {}
        if any(map(is_choice, forms_of(self._spaces))):
            told["action_mask"] = observation.legal[0].numpy().astype(np.int8)
        if self._groups:
            told["group"] = np.array(self._groups, object)[self._batch.identities()[0]]
        return told
