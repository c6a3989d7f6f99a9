"""Gymnasium's and PettingZoo's environments behind one interface, in which agents are numbered."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import pettingzoo
from gymnasium import spaces

from marl_pipeline.tasks.outside import highway


class Report(NamedTuple):
    """What one agent gets from a reset or a step."""

    observation: Any
    info: dict[str, Any]
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    waits: bool = False  # for its turn


def as_number(reward: Any) -> float:
    if isinstance(reward, float | int):
        return float(reward)
    if np.size(reward) != 1:
        raise ValueError(f"its reward has {np.size(reward)} numbers, where one is needed")
    return float(np.asarray(reward).item())


class GymnasiumAgents:
    """One agent or, in a team, an agent for each part of the Tuples of observations and actions."""

    def __init__(self, env: gymnasium.Env[Any, Any], team: bool | None) -> None:
        self.env, sees, does = env, env.observation_space, env.action_space
        pairs: list[tuple[Any, Any]] = []
        if isinstance(sees, spaces.Tuple) and isinstance(does, spaces.Tuple) and len(sees) == len(does):
            pairs = list(zip(sees, does, strict=True))
        self._is_team = bool(pairs) and all(pair == pairs[0] for pair in pairs) if team is None else team
        if self._is_team and not pairs:
            raise ValueError("task.team needs observations and actions that are Tuples of one length")
        self.spaces = pairs if self._is_team else [(sees, does)]
        self.names = [f"agent_{agent}" for agent in range(len(self.spaces))]
        limit = "_max_episode_steps"  # of a TimeLimit, which an environment without a spec may have too
        self.step_limit = self.own_limit = env.get_wrapper_attr(limit) if env.has_wrapper_attr(limit) else None
        self._last_actions: dict[int, Any] = {}
        # Stable-Baselines3's convention.
        self._get_mask = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else lambda: None

    def reset(self, seed: int) -> dict[int, Report]:
        observation, info = self.env.reset(seed=seed)
        highway.check_all_are_driven(self.env.unwrapped)
        return self._reports(observation, info, 0.0, False, False)

    def step(self, actions: Mapping[int, Any]) -> dict[int, Report]:
        self._last_actions |= actions  # a Tuple still needs an action for an agent that has left
        joint = tuple(self._last_actions[agent] for agent in range(len(self.spaces))) if self._is_team else actions[0]
        observation, reward, terminated, truncated, info = self.env.step(joint)
        if self._is_team:  # highway-env keeps each agent's own metrics in info
            reward = info.get("agents_rewards", reward)
            terminated = np.logical_or(terminated, info.get("agents_terminated", False))
        if vehicles := getattr(self.env.unwrapped, "controlled_vehicles", None):
            # highway-env's info tells only of the first vehicle, and its multi-agent wrapper hides the common ending.
            info = info | {"crashed": any(vehicle.crashed for vehicle in vehicles)}
            terminated = np.logical_or(terminated, "agents_terminated" in info and info["crashed"])
        reports = self._reports(observation, info, reward, terminated, truncated)
        return {agent: reports[agent] for agent in actions} if self._is_team else reports

    def state(self) -> Any:
        """Many environments keep an array under this name, which is their own business."""
        method = self.env.get_wrapper_attr("state") if self.env.has_wrapper_attr("state") else None
        return method() if callable(method) else None

    def _reports(self, observation: Any, info: dict[str, Any], *metrics: Any) -> dict[int, Report]:
        mask, count = info["action_mask"] if "action_mask" in info else self._get_mask(), len(self.spaces)
        if not self._is_team:
            return {
                0: Report(observation, info | {"action_mask": mask}, as_number(metrics[0]), *map(bool, metrics[1:]))
            }
        infos = [info | {"action_mask": None if mask is None else mask[agent]} for agent in range(count)]
        rows = zip(
            observation, infos, *(np.broadcast_to(np.ravel(metric), count).tolist() for metric in metrics), strict=True
        )
        return {agent: Report(*row) for agent, row in enumerate(rows)}


class PettingZooAgents:
    step_limit = None

    def __init__(self, env: Any) -> None:
        if not getattr(env, "possible_agents", None):
            raise ValueError("it does not list its possible_agents")
        self.env, self.names = env, list(env.possible_agents)
        cycles = getattr(env.unwrapped, "max_cycles", None)  # a convention, so the environment is left to apply it
        self.own_limit = cycles if isinstance(cycles, int) else None
        self.spaces = [(env.observation_space(name), env.action_space(name)) for name in self.names]

    def reset(self, seed: int) -> dict[int, Report]:
        observations, infos = self.env.reset(seed=seed)
        present = ((agent, name) for agent, name in enumerate(self.names) if name in self.env.agents)
        return {agent: Report(observations[name], infos.get(name, {})) for agent, name in present}

    def step(self, actions: Mapping[int, Any]) -> dict[int, Report]:
        given = {self.names[agent]: action for agent, action in actions.items()}
        observations, rewards, terminations, truncations, infos = self.env.step(given)
        reports = {}
        for agent, name in enumerate(self.names):
            if name in given or name in self.env.agents:
                truncated = bool(truncations.get(name)) and name in observations
                terminated = bool(terminations.get(name)) or not (truncated or name in self.env.agents)
                reward = as_number(rewards.get(name, 0))
                reports[agent] = Report(observations.get(name), infos.get(name, {}), reward, terminated, truncated)
        return reports

    def state(self) -> Any:
        try:
            return self.env.state()
        except NotImplementedError:  # PettingZoo's way to say that there is none
            return None


class TurnTakingAgents(PettingZooAgents):
    """A step is one agent's move. The others are there too, and wait, so that a reward reaches them when it comes."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.own_limit = None  # its cycles are not steps

    def reset(self, seed: int) -> dict[int, Report]:
        self.env.reset(seed=seed)
        return self._reports({}, ())

    def step(self, actions: Mapping[int, Any]) -> dict[int, Report]:
        self.env.step(actions[self.names.index(self.env.agent_selection)])
        return self._reports(dict(self.env.rewards), actions)

    def _reports(self, rewards: Mapping[str, Any], there: Collection[int]) -> dict[int, Report]:
        env, last = self.env, {}
        while env.agents and self._has_ended(name := env.agent_selection):
            last[name] = self._report(name, rewards)
            env.step(None)  # PettingZoo's way for an agent to leave
        for name in env.agents:
            last[name] = self._report(name, rewards)
        reports = {agent: last[name] for agent, name in enumerate(self.names) if name in last}
        return {agent: one for agent, one in reports.items() if agent in there or not (one.terminated or one.truncated)}

    def _has_ended(self, name: str) -> bool:
        return bool(self.env.terminations[name] or self.env.truncations[name])

    def _report(self, name: str, rewards: Mapping[str, Any]) -> Report:
        env, reward = self.env, as_number(rewards.get(name, 0))
        terminated, truncated = bool(env.terminations[name]), bool(env.truncations[name])
        observation = None if terminated else env.observe(name)
        return Report(observation, env.infos.get(name, {}), reward, terminated, truncated, name != env.agent_selection)


def agents_of(env: Any, team: bool | None) -> GymnasiumAgents | PettingZooAgents:
    if isinstance(env, gymnasium.Env):
        return GymnasiumAgents(env, team)
    if isinstance(env, pettingzoo.AECEnv):
        return TurnTakingAgents(env)
    if isinstance(env, pettingzoo.ParallelEnv):
        return PettingZooAgents(env)
    raise ValueError(f"it is a {type(env).__name__}, not a Gymnasium or a PettingZoo environment")
