"""One policy for each group of agents.

In a batch, an agent's row is the task's observation, the number of its group, and then its memory. Each group's policy
gets only its own columns of that, and its actions are filled up to the task's.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from marl_pipeline.core.interfaces import Observation, Spaces
from marl_pipeline.policies.policy import BasePolicy, Policy
from marl_pipeline.policies.settings import GroupSettings, PolicySettings

Rows = Mapping[str, Any]  # by name, what has an entry for each agent


class View:
    """Between the task's tensors and one group's."""

    def __init__(self, number: int, group: GroupSettings, task: Spaces) -> None:
        self._number, self._task, self._own = number, task, group.policy.spaces
        memory = task.observation_size + 1 + torch.arange(group.policy.memory_features)
        self._columns = torch.cat([torch.tensor(group.columns()), memory])

    def holds(self, features: Tensor) -> Tensor:
        return features[..., self._task.observation_size] == self._number

    def features(self, features: Tensor) -> Tensor:
        return features.index_select(-1, self._columns.to(features.device))

    def observation(self, observation: Observation) -> Observation:
        features, legal, alive = observation
        return Observation(self.features(features), legal[..., : self._own.actions], alive & self.holds(features))

    def noise(self, noise: Tensor) -> Tensor:
        if self._own.bounds:
            return noise[..., : self._own.actions]
        return noise[..., 0] if self._task.bounds else noise

    def own_actions(self, actions: Tensor) -> Tensor:
        if self._own.bounds:
            return actions[..., : self._own.actions]
        return actions[..., : self._own.actions].argmax(-1) if self._task.bounds else actions

    def task_actions(self, actions: Tensor) -> Tensor:
        if self._own.bounds:
            return functional.pad(actions, (0, self._task.actions - self._own.actions))
        return functional.one_hot(actions, self._task.actions).float() if self._task.bounds else actions


def no_actions(alive: Tensor, spaces: Spaces) -> Tensor:
    return alive.new_zeros(*alive.shape, *spaces.action_shape, dtype=torch.float32 if spaces.bounds else torch.int64)


def of_seats(observation: Observation, seats: Any) -> Observation:
    return Observation(
        observation.features[..., seats, :], observation.legal[..., seats, :], observation.alive[..., seats]
    )


class GroupPolicy(BasePolicy):
    """`groups` has an ordinary policy for each."""

    def __init__(self, settings: PolicySettings, policies: Sequence[Policy] = ()) -> None:
        assert settings.groups
        super().__init__(settings)
        self._groups = settings.groups
        # By number, since torch does not allow every name.
        self.networks = nn.ModuleList(policies or [Policy(group.policy) for group in self._groups.values()])
        self.groups: dict[str, Policy] = dict(zip(self._groups, self.networks, strict=True))  # type: ignore[arg-type]
        self.members = {name: group.members for name, group in self._groups.items()}
        self.views = [View(number, group, settings.spaces) for number, group in enumerate(self._groups.values())]

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        for policy in getattr(self, "groups", {}).values() if name in ("scoring", "supervised") else ():
            setattr(policy, name, value)

    def decide(self, observation: Observation, noise: Tensor, sampled: bool) -> Tensor:
        actions = no_actions(observation.alive, self.settings.spaces)
        for policy, view, seat, seen in self._by_seat(observation):
            chosen = view.task_actions(policy.decide(seen, view.noise(noise[:, seat]), sampled))
            actions[:, seat][seen.alive] = chosen[seen.alive]
        return actions

    def next_memory(self, observation: Observation) -> Tensor:
        memory = torch.zeros(*observation.alive.shape, self.memory_features)
        for policy, _, seat, seen in self._by_seat(observation):
            memory[:, seat, : policy.memory_features][seen.alive] = policy.next_memory(seen)[seen.alive]
        return memory

    def preferences(self, observation: Observation) -> Tensor:
        found = torch.full(observation.legal.shape, torch.nan)
        for policy, _, seat, seen in self._by_seat(observation):
            found[:, seat, : seen.legal.shape[-1]][seen.alive] = policy.preferences(seen)[seen.alive]
        return found

    def _by_seat(self, observation: Observation) -> Iterator[tuple[Policy, View, slice, Observation]]:
        """One seat at a time, so that the rounding does not depend on who sits in the other scenes."""
        for policy, view in zip(self.groups.values(), self.views, strict=True):
            for seat in (observation.alive & view.holds(observation.features)).any(0).nonzero().flatten().tolist():
                yield policy, view, (one := slice(seat, seat + 1)), view.observation(of_seats(observation, one))

    def seed(self, seed: int) -> None:
        """Make the draws of `act` repeatable."""
        for number, policy in enumerate(self.groups.values()):
            policy.seed([seed, number])

    def act(self, observations: Any, legal: Any = None, groups: Sequence[str] | None = None) -> Any:
        """Each agent's action in its own form, from its own observation or the task's padded one.

        `groups` has each row's group. It can be left out where the task's rows end with a flag for each agent.
        """
        if self.memory_features:
            raise ValueError("This policy has memory. Use: actions, memory = policy.act_with_memory(..., memory).")
        return self.act_with_memory(observations, legal, None, groups)[0]

    def act_with_memory(
        self, observations: Any, legal: Any = None, memory: Any = None, groups: Sequence[str] | None = None
    ) -> tuple[Any, np.ndarray]:
        """As `act`, and also each agent's row of memory, for the next call. A new agent's is zeros; None is all new."""
        rows = {"observations": observations, "legal": legal, "memory": memory, "groups": groups}
        return self.in_groups(lambda policy, own: policy.act_with_memory(**own), rows)

    def in_groups(self, work: Callable[[Policy, Rows], tuple[Any, np.ndarray]], rows: Rows) -> tuple[Any, np.ndarray]:
        """Actions and memory, which `work` gives for each group's own rows."""
        given = {name: list(values) for name, values in rows.items() if values is not None}
        count = len(given["observations"])
        for name in (name for name, values in given.items() if len(values) != count):
            raise ValueError(f"{name} must have an entry for each of the {count} observations, not {len(given[name])}.")
        names = list(map(self._group_of, given.pop("groups"))) if "groups" in given else self._by_flags(given)
        actions: list[Any] = [None] * count
        memory: list[Any] = [None] * count
        for name in dict.fromkeys(names):
            policy, places = self.groups[name], [place for place, own in enumerate(names) if own == name]
            unused = self.memory_features - policy.memory_features
            own = self._own_rows(name, {key: [values[place] for place in places] for key, values in given.items()})
            for place, action, kept in zip(places, *work(policy, own), strict=True):
                actions[place], memory[place] = action, np.pad(kept, (0, unused))
        is_regular = len({(np.shape(one), np.asarray(one).dtype) for one in actions}) <= 1
        return np.array(actions) if is_regular else actions, np.array(memory)

    def _own_rows(self, name: str, rows: dict[str, list[Any]]) -> Rows:
        group, size = self._groups[name], self.settings.spaces.observation_size
        seen, spaces = map(np.ravel, rows["observations"]), group.policy.spaces
        own = rows | {"observations": [row[group.columns()] if len(row) == size else row for row in seen]}
        if "legal" in rows:
            own["legal"] = [np.ravel(flags)[: spaces.actions] for flags in rows["legal"]]
        if "memory" in rows:
            unused = self.memory_features - group.policy.memory_features
            own["memory"] = [kept[: len(kept) - unused] for kept in rows["memory"]]
        return {key: values for key, values in own.items() if key != "legal" or not spaces.bounds}

    def _group_of(self, name: str) -> str:
        if name not in self.groups:
            raise ValueError(f"groups must be among {', '.join(self.groups)}, not {name!r}.")
        return name

    def _by_flags(self, given: Rows) -> list[str]:
        spaces, seats = self.settings.spaces, self.settings.seats
        if len(self.groups) == 1:
            return [*self.groups] * len(given["observations"])
        if not seats or any(np.size(row) != spaces.observation_size for row in given["observations"]):
            raise ValueError(
                f"This policy has a network for each of {', '.join(self.groups)}. Pass `groups`, with each row's: "
                'info["group"] in policy.env(). Or use policy.groups[NAME].'
            )
        return [self._group_of(seats[np.ravel(row)[-len(seats) :].argmax()]) for row in given["observations"]]


def policy_for(settings: PolicySettings) -> Policy | GroupPolicy:
    return GroupPolicy(settings) if settings.groups else Policy(settings)
