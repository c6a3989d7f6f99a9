"""MAA2C: advantage actor-critic, one gradient step for each rollout. This is the paper's learner."""

from typing import Any

import torch
from torch import Tensor

from marl_pipeline.core.interfaces import Spaces
from marl_pipeline.learners.actor_critic import ActorCritic, Batch
from marl_pipeline.learners.base import Rollout, averaged
from marl_pipeline.learners.settings.actor_critic import Maa2cSettings


class Maa2c(ActorCritic[Maa2cSettings]):
    def __init__(self, settings: Maa2cSettings, spaces: Spaces, seed: int, device: str) -> None:
        super().__init__(settings, spaces, seed, device)
        groups, epsilon = self.parameter_groups(), settings.optimizer_epsilon
        self.optimizer: torch.optim.Optimizer
        if settings.optimizer == "adam":
            self.optimizer = torch.optim.Adam(groups, eps=epsilon, fused=True)
        else:
            self.optimizer = torch.optim.RMSprop(groups, alpha=settings.rmsprop_alpha, eps=epsilon, foreach=True)

    def parts(self) -> dict[str, Any]:
        return {"critic": self.critic, "optimizer": self.optimizer}

    def update(self, rollout: Rollout) -> dict[str, float]:
        batch, diagnostics = self.prepare(rollout)
        loss, parts = self.loss(batch)
        return averaged([{**parts, "gradient_norm": self.gradient_step(self.optimizer, loss)}]) | diagnostics

    def loss(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        distribution, values = self.evaluate_actions(batch)
        policy_loss = -batch.mean(distribution.log_prob(batch.actions) * batch.advantages)
        return self.total_loss(batch, policy_loss, distribution, values)
