"""MAACKTR (after Wu et al. 2017): advantage actor-critic, with K-FAC steps inside a trust region."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from marl_pipeline.core.interfaces import Spaces
from marl_pipeline.core.plugins import is_reference
from marl_pipeline.learners.actor_critic import ActorCritic
from marl_pipeline.learners.base import Rollout, averaged
from marl_pipeline.learners.kfac import Kfac
from marl_pipeline.learners.settings.actor_critic import MaacktrSettings
from marl_pipeline.policies.heads import Distribution


class Maacktr(ActorCritic[MaacktrSettings]):
    def __init__(self, settings: MaacktrSettings, spaces: Spaces, seed: int, device: str) -> None:
        super().__init__(settings, spaces, seed, device)
        self.kfac = Kfac(
            [self.policy, self.critic],
            settings.damping,
            settings.fisher_decay,
            settings.inverse_every,
            copies=is_reference(settings.encoder.name),
        )
        groups = self.parameter_groups()
        self._rates = [group["lr"] for group in groups]
        self.optimizer = torch.optim.SGD(groups, momentum=settings.momentum, foreach=True)

    def parts(self) -> dict[str, Any]:
        return {"critic": self.critic, "optimizer": self.optimizer, "kfac": self.kfac}

    def update(self, rollout: Rollout) -> dict[str, float]:
        batch, diagnostics = self.prepare(rollout)
        with self.kfac.tracing() as trace:
            distribution, values = self.evaluate_actions(batch)
        self.kfac.update_factors(trace, self._sampled_log_likelihood(distribution, values), batch.alive)

        policy_loss = -batch.mean(distribution.log_prob(batch.actions) * batch.advantages)
        loss, parts = self.total_loss(batch, policy_loss, distribution, values)
        self.optimizer.zero_grad()
        loss.backward()
        return averaged([parts]) | self._natural_step() | diagnostics

    def _sampled_log_likelihood(self, distribution: Distribution, values: Tensor) -> Tensor:
        """The Fisher matrix is an expectation under the model: the policy, and a unit Gaussian around each value."""
        actions = distribution.sample(self.uniform(*values.shape))
        targets = values.detach() + torch.randn(values.shape, generator=self.generator).to(self.device)
        return distribution.log_prob(actions) - (values - targets).square() / 2

    def _natural_step(self) -> dict[str, float]:
        parameters = [*self.policy.parameters(), *self.critic.parameters()]
        norm = nn.utils.clip_grad_norm_(parameters, self.settings.gradient_clip, foreach=True)
        squared_length = self.kfac.precondition().item() * max(self._rates) ** 2
        shrink = min(1.0, math.sqrt(self.settings.trust_region / max(squared_length, 1e-20)))
        for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * self.decay * (1 - self.settings.momentum)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameter.grad *= shrink
        self.optimizer.step()
        return {"gradient_norm": norm.item(), "step_share": shrink}
