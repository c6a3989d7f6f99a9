"""MADQN: double Q-learning of one shared network, from replay."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from marl_pipeline.core.interfaces import Observation, Spaces
from marl_pipeline.learners.base import Rollout
from marl_pipeline.learners.off_policy import OffPolicy, q_diagnostics
from marl_pipeline.learners.replay import Transitions
from marl_pipeline.learners.settings.off_policy import MadqnSettings
from marl_pipeline.policies.policy import ILLEGAL, Policy

TEMPERATURE_RATE = 0.02  # at each decision; a saved policy keeps it, so one batch must not set it


class Madqn(OffPolicy[MadqnSettings]):
    def __init__(self, settings: MadqnSettings, spaces: Spaces, seed: int, device: str) -> None:
        super().__init__(settings, spaces, seed, device)
        self.target = copy.deepcopy(self.policy).requires_grad_(False)
        self.optimizer = torch.optim.Adam(self.policy.parameters(), settings.learning_rate, fused=True)

    def parts(self) -> dict[str, Any]:
        return {"target": self.target, "replay": self.replay, "optimizer": self.optimizer}

    def start_from(self, policy: Policy, critic: dict[str, Tensor] | None = None) -> None:
        super().start_from(policy, critic)
        self.target.load_state_dict(policy.state_dict())

    @property
    def epsilon(self) -> float:
        fallen = min(self.progress / self.settings.epsilon_decay_share, 1.0)
        return self.settings.epsilon_start + fallen * (self.settings.epsilon_end - self.settings.epsilon_start)

    @torch.no_grad()
    def explore(self, observation: Observation) -> Tensor:
        values = self.policy(observation.features, observation.legal)
        chosen = self._drawn(values, observation.alive) if self.settings.boltzmann else values.argmax(-1)
        random = self.policy.masked(self.uniform(*observation.legal.shape), observation.legal).argmax(-1)
        return torch.where(self.uniform(*chosen.shape) < self.epsilon, random, chosen)

    def _drawn(self, values: Tensor, alive: Tensor) -> Tensor:
        """Boltzmann exploration, which is random wherever no action stands out."""
        if alive.any():
            legal = values[alive] > ILLEGAL / 2
            lead = values[alive].amax(-1) - (values[alive] * legal).sum(-1) / legal.sum(-1)
            wanted = (self.settings.boltzmann * self.decay * lead.mean()).clamp(min=1e-6)
            self.policy.temperature.lerp_(wanted, TEMPERATURE_RATE)
        return self.policy.distribution(values).sample(self.uniform(*alive.shape))

    def update(self, rollout: Rollout) -> dict[str, float]:
        self.target.normalizer.load_state_dict(self.policy.normalizer.state_dict())
        diagnostics = super().update(rollout)
        return diagnostics and diagnostics | {"epsilon": self.epsilon}

    @torch.no_grad()
    def targets(self, batch: Transitions) -> Tensor:
        """The policy picks the best legal next action, and the target network values it."""
        best = self.policy(batch.next_features, batch.next_action_mask).argmax(-1, keepdim=True)
        future = self.target(batch.next_features, batch.next_action_mask).gather(-1, best).squeeze(-1)
        return batch.rewards + self.settings.discount * torch.where(batch.terminated, 0.0, future)

    def learn(self, batch: Transitions) -> dict[str, Tensor]:
        if self.settings.recurrence():
            raise TypeError("Madqn replays single decisions, and SceneQ the sequences that a GRU needs.")
        every_action = torch.ones_like(batch.next_action_mask)
        values = self.policy(batch.features, every_action).gather(-1, batch.actions.unsqueeze(-1)).squeeze(-1)
        targets = self.targets(batch)
        # A squared loss, since Huber's would play down the rare, large penalty of a crash.
        loss, parts = self.with_imitation(functional.mse_loss(values, targets), self.settings.imitation_weight)
        gradient_norm = self.gradient_step(self.optimizer, loss)
        self.trail(self.target, self.policy)
        return q_diagnostics(values, targets) | parts | {"gradient_norm": gradient_norm}
