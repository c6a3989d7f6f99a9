"""MASAC: soft actor-critic (Haarnoja et al. 2018) with one shared policy, twin critics and a learnt temperature."""

import copy
import math
from typing import Any, cast

import torch
from torch import Tensor, nn

from marl_pipeline.core.interfaces import Spaces
from marl_pipeline.learners.off_policy import OffPolicy, q_diagnostics
from marl_pipeline.learners.replay import Transitions
from marl_pipeline.learners.settings.off_policy import MasacSettings
from marl_pipeline.policies.heads import SquashedGaussian
from marl_pipeline.policies.policy import Policy
from marl_pipeline.policies.q_network import TwinQ
from marl_pipeline.policies.settings import CNN


class Masac(OffPolicy[MasacSettings]):
    critic: TwinQ

    def __init__(self, settings: MasacSettings, spaces: Spaces, seed: int, device: str) -> None:
        super().__init__(settings, spaces, seed, device)
        width = settings.critic_width or settings.width
        self.critic = self.new_network(
            lambda: TwinQ(spaces, width, self.policy.settings.frames, settings.encoder == CNN)
        )
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.log_temperature = nn.ParameterList([torch.tensor(math.log(settings.temperature))]).to(self.device)
        actor = [{"params": [*network.parameters()]} for network in (self.policy, self.log_temperature)]
        self.actor_optimizer = torch.optim.Adam(actor, settings.learning_rate, fused=True)
        rate = settings.critic_learning_rate or settings.learning_rate
        self.critic_optimizer = torch.optim.Adam(self.critic.parameters(), rate, fused=True)

    def parts(self) -> dict[str, Any]:
        names = "critic", "target", "log_temperature", "replay", "actor_optimizer", "critic_optimizer"
        return {name: getattr(self, name) for name in names}

    def start_from(self, policy: Policy, critic: dict[str, Tensor] | None = None) -> None:
        super().start_from(policy, critic)
        self.target.load_state_dict(self.critic.state_dict())

    def _draw(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Actions and their log-probabilities, for normalised observations."""
        distribution = cast(SquashedGaussian, self.policy.distribution(self.policy.head(self.policy.encoder(inputs))))
        return distribution.sample_with_log_prob(self.uniform(*inputs.shape[:-1], self.spaces.actions))

    @torch.no_grad()
    def targets(self, batch: Transitions) -> Tensor:
        """The reward, and the lower of the two target critics' values of the next action, plus its entropy."""
        inputs = self.policy.normalizer(batch.next_features)
        actions, log_probs = self._draw(inputs)
        future = self.target(inputs, actions).amin(0) - self.log_temperature[0].exp() * log_probs
        return batch.rewards + self.settings.discount * torch.where(batch.terminated, 0.0, future)

    def learn(self, batch: Transitions) -> dict[str, Tensor]:
        inputs, targets = self.policy.normalizer(batch.features), self.targets(batch)
        values = self.critic(inputs, batch.actions)
        gradient_norm = self.gradient_step(self.critic_optimizer, (values - targets).square().mean())
        self.trail(self.target, self.critic)

        actions, log_probs = self._draw(inputs)
        temperature, entropy = self.log_temperature[0].detach().exp(), -log_probs.detach().mean()
        self.critic.requires_grad_(False)  # only the gradient with respect to the action is wanted
        policy_loss = (temperature * log_probs - self.critic(inputs, actions).amin(0)).mean()
        self.critic.requires_grad_(True)
        temperature_loss = self.log_temperature[0] * (entropy - self.settings.target_entropy * self.spaces.actions)
        loss, parts = self.with_imitation(policy_loss + temperature_loss, self.settings.imitation_weight)
        self.gradient_step(self.actor_optimizer, loss)
        metrics = {"temperature": temperature, "entropy": entropy, "policy_loss": policy_loss}
        return q_diagnostics(values, targets) | metrics | parts | {"gradient_norm": gradient_norm}
