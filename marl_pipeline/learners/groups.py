"""A learner for each group of agents, which the training loop takes for one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from marl_pipeline.core.interfaces import Observation, Spaces, StateSpace
from marl_pipeline.learners.base import Demonstrations, Learner, Rollout
from marl_pipeline.learners.settings import LearnerSettings
from marl_pipeline.policies.groups import GroupPolicy, View, no_actions, of_seats
from marl_pipeline.policies.settings import PolicySettings


class GroupLearner:
    def __init__(
        self, settings: LearnerSettings, policy: PolicySettings, spaces: Spaces, seed: int, device: str
    ) -> None:
        assert policy.groups
        self.spaces, self.device, self.memory_features = spaces, torch.device(device), policy.memory_features
        self.progress = 0.0
        # A central critic still sees everybody. Images would be too large for that.
        has_images = any(group.policy.spaces.images for group in policy.groups.values())
        self._shows_team = settings.reads_team() and len(policy.groups) > 1 and not (spaces.state or has_images)
        team = StateSpace((0, 1 + spaces.observation_size + len(policy.groups)), is_table=True)
        own = (
            replace(one.policy.spaces, state=team if self._shows_team else spaces.state)
            for one in policy.groups.values()
        )
        self.learners: dict[str, Learner[Any]] = {
            name: settings.of_group(its).build(its, seed ^ number, device)
            for number, (name, its) in enumerate(zip(policy.groups, own, strict=True))
        }
        self.policy = GroupPolicy(policy, [learner.policy for learner in self.learners.values()])
        critics = {str(number): one.critic for number, one in enumerate(self.learners.values()) if one.critic}
        self.critic = nn.ModuleDict(critics) if critics else None
        self.seats: Sequence[list[int]] = ()  # in which each group's agents can be; the training loop sets them

    @property
    def decay(self) -> float:
        return next(self._each())[0].decay

    def _each(self) -> Iterator[tuple[Learner[Any], View, list[int]]]:
        for learner, view, seats in zip(self.learners.values(), self.policy.views, self.seats, strict=True):
            learner.progress = self.progress
            if seats:  # a curriculum's phase may have no room for it
                yield learner, view, seats

    def explore(self, observation: Observation) -> Tensor:
        actions = no_actions(observation.alive, self.spaces)
        for learner, view, seats in self._each():
            seen = view.observation(of_seats(observation, seats))
            there = seen.alive.unsqueeze(-1) if self.spaces.bounds else seen.alive
            actions[:, seats] = torch.where(there, view.task_actions(learner.explore(seen)), actions[:, seats])
        return actions

    def next_memory(self, observation: Observation) -> Tensor:
        memory = torch.zeros(*observation.alive.shape, self.memory_features)
        for learner, view, seats in self._each():
            seen = view.observation(of_seats(observation, seats))
            own = functional.pad(learner.next_memory(seen), (0, self.memory_features - learner.memory_features))
            memory[:, seats] = torch.where(seen.alive.unsqueeze(-1), own, memory[:, seats])
        return memory

    def stored(self, observation: Observation) -> Observation:
        return observation

    def warm_up(self, rollout: Rollout) -> None:
        for learner, own in self._shares(rollout):
            learner.warm_up(own)

    def update(self, rollout: Rollout) -> dict[str, float]:
        names, diagnostics = {id(learner): name for name, learner in self.learners.items()}, dict[str, float]()
        for learner, own in self._shares(rollout):
            if own.observation.alive.any():
                diagnostics |= {f"{key}_{names[id(learner)]}": value for key, value in learner.update(own).items()}
            else:
                learner.warm_up(own)
        return diagnostics

    def update_normalizers(self, rollout: Rollout) -> None:
        for learner, own in self._shares(rollout):
            learner.update_normalizers(own)

    def _shares(self, rollout: Rollout) -> Iterator[tuple[Learner[Any], Rollout]]:
        both = rollout.observation, rollout.next_observation
        states = (self._table(both[0]), self._table(both[1])) if self._shows_team else rollout.states
        for learner, view, seats in self._each():
            before, after = (learner.stored(view.observation(of_seats(one, seats))) for one in both)
            actions, rewards = view.own_actions(rollout.actions[:, :, seats]), rollout.rewards[:, :, seats]
            yield learner, Rollout(before, actions, rewards, after, rollout.terminated, rollout.truncated, states)

    def _table(self, observation: Observation) -> Tensor:
        """A row for each agent: that it is there, what it observes, and its group."""
        features, alive = observation.features, observation.alive.unsqueeze(-1)
        flags = torch.stack([view.holds(features) for view in self.policy.views], -1)
        return torch.where(alive, torch.cat([alive, features[..., : self.spaces.observation_size], flags], -1), 0.0)

    def imitate(self, demonstrations: Demonstrations | None) -> None:
        for learner, view in zip(self.learners.values(), self.policy.views, strict=True):
            own = demonstrations and Demonstrations(
                *(one[view.holds(demonstrations.features)] for one in demonstrations)
            )
            if own and len(own.actions):
                legal = own.legal[:, : learner.spaces.actions]
                learner.imitate(Demonstrations(view.features(own.features), legal, view.own_actions(own.actions)))

    def abandon_episodes(self) -> None:
        for learner in self.learners.values():
            learner.abandon_episodes()

    def note_mask(self) -> None:
        settings, groups = self.policy.settings, {}
        for (name, group), learner in zip((settings.groups or {}).items(), self.learners.values(), strict=True):
            learner.note_mask()
            groups[name] = group.model_copy(update={"policy": learner.policy.settings})
        changes = {"spaces": replace(settings.spaces, masked=True), "groups": groups}
        self.policy.settings = settings.model_copy(update=changes)

    def start_from(self, policy: Any, critic: dict[str, Tensor] | None = None) -> None:
        """Each group from its own policy or, if the saved one was shared, all from that."""
        for name, learner in self.learners.items():
            if isinstance(policy, GroupPolicy):
                prefix = f"{list(policy.groups).index(name)}."
                own = {key.removeprefix(prefix): one for key, one in (critic or {}).items() if key.startswith(prefix)}
                learner.start_from(policy.groups[name], own)
            else:
                learner.start_from(policy, critic)

    def state_dict(self) -> dict[str, Any]:
        return {name: learner.state_dict() for name, learner in self.learners.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, learner in self.learners.items():
            learner.load_state_dict(state[name])
