"""What MAPPO, MAA2C and MAACKTR share: the networks, the advantages, and the value and entropy losses."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from marl_pipeline.core.interfaces import Observation, Spaces
from marl_pipeline.learners.base import Learner, Rollout, mask_padding, rows_of_living
from marl_pipeline.learners.critics import CentralCritic, LocalCritic, StateEncoder
from marl_pipeline.learners.returns import estimate_advantages
from marl_pipeline.learners.settings.actor_critic import ActorCriticSettings
from marl_pipeline.policies.heads import Categorical, Distribution
from marl_pipeline.policies.memory import Recurrent, build_encoder
from marl_pipeline.policies.policy import ILLEGAL

S = TypeVar("S", bound=ActorCriticSettings)
BARRIER_SHARE = 0.5  # of training, in which the log-barrier fades
ROWS_AT_ONCE = 512  # scene-steps in a forward pass without gradients: more would fall out of the CPU's cache


class Reading(NamedTuple):
    """What the networks make of some scene-steps. Every tensor starts with [n, agents]."""

    inputs: Tensor  # normalised observations
    legal: Tensor
    alive: Tensor
    outputs: Tensor
    values: Tensor


class Batch(NamedTuple):
    """Scene-steps to learn from. Tensors start with [n, agents] or, for a GRU, with [sequences, steps, agents]."""

    inputs: Tensor  # normalised observations
    legal: Tensor
    alive: Tensor
    actions: Tensor
    log_probs: Tensor  # of the actions, when they were taken
    advantages: Tensor
    returns: Tensor
    states: Tensor = torch.empty(0)  # one for each scene-step, if the critic reads them

    def each(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch._make(change(tensor) if len(tensor) else tensor for tensor in self)

    def rows(self, indices: Tensor) -> "Batch":
        return self.each(lambda tensor: tensor.index_select(0, indices))

    def in_sequences(self, steps: int, length: int) -> "Batch":
        """Cut a rollout of so many steps into sequences. Empty slots fill up the last."""

        def cut(tensor: Tensor) -> Tensor:
            by_step = tensor.unflatten(0, (steps, len(tensor) // steps))
            filled = torch.cat([by_step, by_step.new_zeros(-steps % length, *by_step.shape[1:])])
            return filled.transpose(0, 1).unflatten(1, (len(filled) // length, length)).flatten(0, 1)

        return self.each(cut)

    def one_agent_each(self) -> "Batch":
        """[agents that are there, 1], which spares the arithmetic of the empty slots."""
        if self.alive.dim() == 2:
            return Batch(*(rows.unsqueeze(1) for rows in rows_of_living(self.alive, *self[:-1])))
        sequences, agents = self.alive.any(1).nonzero().T
        return self.each(lambda tensor: tensor[sequences, :, agents].unsqueeze(2))

    def mean(self, per_agent: Tensor) -> Tensor:
        """The mean over the agents that are there."""
        return (per_agent * self.alive).sum() / self.alive.sum().clamp(min=1)


class ActorCritic(Learner[S]):
    critic: nn.ModuleDict

    def __init__(self, settings: S, spaces: Spaces, seed: int, device: str) -> None:
        super().__init__(settings, spaces, seed, device)
        self.critic = self.new_network(self._build_critic)

    def _build_critic(self) -> nn.ModuleDict:
        width = self.settings.critic_width or self.settings.width
        critic = nn.ModuleDict({"head": (LocalCritic if self.settings.critic == "local" else CentralCritic)(width)})
        if not self.settings.shared_network:
            critic["encoder"] = build_encoder(self.settings.encoder, self.policy.settings.memory, self.spaces, width)
        if self.spaces.state:
            critic["state"] = StateEncoder(self.spaces.state, width)
        return critic

    @property
    def barrier_weight(self) -> float:
        """Entropy's pull on a choice vanishes with its probability. The barrier's does not, so it must end."""
        return 0.0 if self.spaces.bounds else self.settings.barrier_weight * max(1 - self.progress / BARRIER_SHARE, 0)

    def parameter_groups(self) -> list[dict[str, Any]]:
        actor, critic, rate = [*self.policy.parameters()], [*self.critic.parameters()], self.settings.learning_rate
        if self.settings.shared_network:
            return [{"params": actor + critic, "lr": rate}]
        return [{"params": actor, "lr": rate}, {"params": critic, "lr": self.settings.critic_learning_rate or rate}]

    def forward(self, inputs: Tensor, legal: Tensor, alive: Tensor, *states: Tensor) -> tuple[Tensor, Tensor]:
        """The policy's outputs [n, agents, ...] and the critic's values [n, agents], or the same for sequences."""
        encoder, inputs = self.policy.encoder, inputs if inputs.is_floating_point() else self.policy.normalizer(inputs)
        encoded = encoder.unroll(inputs)[0] if isinstance(encoder, Recurrent) and alive.dim() == 3 else encoder(inputs)
        outputs = self.policy.masked(self.policy.head(encoded), legal)
        if not self.settings.shared_network:
            encoded = self.critic["encoder"](inputs)  # a GRU of its own takes one step from the policy's stored state
        for state in states:
            encoded = encoded + self.critic["state"](state).unsqueeze(-2)
        return outputs, self.critic["head"](encoded, alive)

    def predict(self, inputs: Tensor, legal: Tensor, alive: Tensor, *states: Tensor) -> tuple[Tensor, Tensor]:
        """The same, where no gradient is needed."""
        return self.forward(inputs, legal, alive, *states)

    def evaluate_actions(self, batch: Batch) -> tuple[Distribution, Tensor]:
        states = (batch.states,) if self.spaces.state else ()
        outputs, values = self.forward(batch.inputs, batch.legal, batch.alive, *states)
        return self.policy.distribution(outputs), values

    def _inputs(self, features: Tensor) -> Tensor:
        """Images stay bytes until `forward` takes a minibatch of them."""
        return self.policy.normalizer(features) if features.is_floating_point() else features

    def read(self, rollout: Rollout) -> Reading:
        features, legal, alive = (tensor.flatten(0, 1) for tensor in mask_padding(rollout.observation))
        inputs = self._inputs(features)
        states = [rollout.states[0].flatten(0, 1)] if rollout.states else []
        pieces = zip(*(tensor.split(ROWS_AT_ONCE) for tensor in (inputs, legal, alive, *states)), strict=True)
        outputs, values = map(torch.cat, zip(*(self.predict(*piece) for piece in pieces), strict=True))
        return Reading(inputs, legal, alive, outputs, values)

    @torch.no_grad()
    def prepare(self, rollout: Rollout) -> tuple[Batch, dict[str, float]]:
        """Work out advantages and returns. The policy has not changed since it collected the rollout."""
        shape, settings = rollout.rewards.shape, self.settings
        inputs, legal, alive, outputs, values = self.read(rollout)
        values = (values * alive).view(shape)
        rewards = torch.where(alive.view(shape), rollout.rewards, 0.0) / settings.reward_scale
        endings = rollout.terminated.unsqueeze(-1) | ~rollout.next_observation.alive, rollout.cut_off()
        successors = self._successor_values(rollout, values)
        advantages = estimate_advantages(rewards, values, successors, *endings, settings.discount, settings.gae_lambda)
        advantages, returns = advantages.flatten(0, 1), (advantages + values).flatten(0, 1)

        actions = torch.where(alive.unsqueeze(-1) if self.spaces.bounds else alive, rollout.actions.flatten(0, 1), 0)
        log_probs = self.policy.distribution(outputs).log_prob(actions)
        states = rollout.states[0].flatten(0, 1) if rollout.states else inputs[..., :0]
        batch = Batch(inputs, legal, alive, actions, log_probs, advantages, returns, states)
        if gru := settings.recurrence():
            batch = batch.in_sequences(shape[0], min(gru.sequence_length, shape[0]))
        if settings.critic == "local":
            batch = batch.one_agent_each()
        centred = batch.advantages - batch.mean(batch.advantages)
        variance = batch.mean(centred.square())
        explained = 1 - variance / batch.mean((batch.returns - batch.mean(batch.returns)).square()).clamp(min=1e-12)
        if settings.normalize_advantages:
            batch = batch._replace(advantages=centred / (variance.sqrt() + 1e-8))
        return batch, {"explained_variance": explained.item()}

    def _successor_values(self, rollout: Rollout, values: Tensor) -> Tensor:
        """A successor is the next step's observation, except at a time limit and at the rollout's end."""
        unseen = rollout.cut_off().any(-1)
        unseen[-1] = True
        features, legal, alive = mask_padding(Observation(*(tensor[unseen] for tensor in rollout.next_observation)))
        successors = values.roll(-1, 0)
        states = [rollout.states[1][unseen]] if rollout.states else []
        successors[unseen] = self.predict(self._inputs(features), legal, alive, *states)[1]
        return successors

    def total_loss(
        self, batch: Batch, policy_loss: Tensor, distribution: Distribution, values: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Add the critic's loss and the entropy bonus to the policy's loss. Also returns the parts."""
        distance = functional.huber_loss if self.settings.value_loss == "huber" else functional.mse_loss
        value_loss = batch.mean(distance(values, batch.returns, reduction="none"))
        entropy = batch.mean(distribution.entropy())
        bonus = self.settings.entropy_weight * self.decay * entropy
        if self.barrier_weight and isinstance(distribution, Categorical):
            legal = distribution.scores > ILLEGAL / 2
            bonus = bonus + self.barrier_weight * batch.mean(distribution.mean_log_prob(legal))
        loss, imitation = self.with_imitation(
            policy_loss + self.settings.value_weight * value_loss - bonus, self.settings.imitation_weight
        )
        return loss, {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy, **imitation}
