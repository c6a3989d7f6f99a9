"""Double Q-learning from sequences of whole scenes: QMIX, VDN and, with no mixer, MADQN with a GRU."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from marl_pipeline.core.interfaces import Spaces, StateSpace
from marl_pipeline.learners.base import Rollout, mask_padding
from marl_pipeline.learners.critics import StateEncoder
from marl_pipeline.learners.madqn import Madqn
from marl_pipeline.learners.off_policy import q_diagnostics
from marl_pipeline.learners.replay import SequenceReplay, Sequences
from marl_pipeline.learners.settings.off_policy import MadqnSettings, QmixSettings, VdnSettings
from marl_pipeline.policies.encoders import layer
from marl_pipeline.policies.memory import Recurrent
from marl_pipeline.policies.policy import Policy


class Sum(nn.Module):
    """VDN (Sunehag et al. 2018)."""

    def forward(self, values: Tensor, alive: Tensor, observations: Tensor, states: Tensor | None) -> Tensor:
        return (values * alive).sum(-1)


class MonotonicMixer(nn.Module):
    """QMIX (Rashid et al. 2018): a network whose weights come from the state, and are never negative.

    An agent's weights come from the state and its own observation, not from its slot. So any number can be mixed.
    """

    def __init__(self, observation_size: int, state: StateSpace | None, width: int, mixing_width: int) -> None:
        """With no `state`, the table of the agents' observations stands for it."""
        super().__init__()
        self.state = StateEncoder(state or StateSpace((0, 1 + observation_size), is_table=True), width)
        self.own = nn.Linear(observation_size, width)
        self.first_weights, self.first_bias, self.last_weights = (nn.Linear(width, mixing_width) for _ in range(3))
        self.last_bias = nn.Sequential(layer(width, mixing_width), nn.Linear(mixing_width, 1))

    def forward(self, values: Tensor, alive: Tensor, observations: Tensor, states: Tensor | None) -> Tensor:
        if states is None:
            states = torch.cat([alive.unsqueeze(-1).to(observations.dtype), observations], -1)
        state = self.state(states)
        weights = self.first_weights((self.own(observations) + state.unsqueeze(-2)).relu()).abs()
        hidden = functional.elu(((values * alive).unsqueeze(-1) * weights).sum(-2) + self.first_bias(state))
        return (hidden * self.last_weights(state).abs()).mean(-1) + self.last_bias(state).squeeze(-1)


TRACE = 8  # steps that a target follows


def q_learner_for(settings: MadqnSettings, spaces: Spaces, seed: int, device: str) -> Madqn:
    by_scene = isinstance(settings, VdnSettings) or settings.recurrence()
    return (SceneQ if by_scene else Madqn)(settings, spaces, seed, device)


class SceneQ(Madqn):
    def __init__(self, settings: MadqnSettings, spaces: Spaces, seed: int, device: str) -> None:
        super().__init__(settings, spaces, seed, device)
        gru = settings.recurrence()
        self._lambda = settings.td_lambda if isinstance(settings, VdnSettings) else 0
        self._length, self._burn_in = (gru.sequence_length, gru.burn_in) if gru else (TRACE if self._lambda else 1, 0)
        self.sequences = SequenceReplay(settings.replay_capacity, self._burn_in + self._length)
        self.mixer: nn.Module | None = Sum() if isinstance(settings, VdnSettings) else None
        if isinstance(settings, QmixSettings):
            sizes = spaces.observation_size, spaces.state, settings.width, settings.mixing_width
            self.mixer = self.critic = self.new_network(lambda: MonotonicMixer(*sizes))
            self.optimizer.add_param_group({"params": [*self.mixer.parameters()]})
        self.target_mixer = self.mixer and copy.deepcopy(self.mixer).requires_grad_(False)

    def parts(self) -> dict[str, Any]:
        mixers = {"mixer": self.mixer, "target_mixer": self.target_mixer} if self.critic else {}
        return super().parts() | {"replay": self.sequences} | mixers

    def start_from(self, policy: Policy, critic: dict[str, Tensor] | None = None) -> None:
        super().start_from(policy, critic)
        if self.critic and self.target_mixer:
            self.target_mixer.load_state_dict(self.critic.state_dict())

    def update_normalizers(self, rollout: Rollout) -> None:
        super().update_normalizers(rollout)
        if self.critic and self.target_mixer:
            for ours, theirs in zip(self.critic.buffers(), self.target_mixer.buffers(), strict=True):
                theirs.copy_(ours)

    def abandon_episodes(self) -> None:
        self.sequences.cut()

    def _remember(self, rollout: Rollout) -> None:
        seen, after = mask_padding(rollout.observation), mask_padding(rollout.next_observation)
        kept = (
            self.spaces.observation_size if self.settings.recurrence() and after.features.is_floating_point() else None
        )
        states = rollout.states or [seen.features.new_zeros(*rollout.terminated.shape, 0)] * 2
        columns = (
            seen.features,
            seen.alive,
            torch.where(seen.alive, rollout.actions, 0),
            torch.where(seen.alive, rollout.rewards, 0.0) / self.settings.reward_scale,
            after.features[..., :kept],
            after.legal,
            after.alive & ~rollout.terminated.unsqueeze(-1),  # a time limit is no ending
            rollout.terminated | rollout.truncated,
            *states,
        )
        self.sequences.add(Sequences(*(column.transpose(0, 1).cpu() for column in columns)))

    def _replay_once(self) -> dict[str, Tensor]:
        batch = self.sequences.sample(self.settings.batch_size // self._length, self.generator)
        values, targets, real = self.values_and_targets(Sequences(*(column.to(self.device) for column in batch)))
        values, targets = values[real], targets[real]
        if not len(values):  # where agents come and go, a batch can miss them all
            return {}
        loss, parts = self.with_imitation((values - targets).square().mean(), self.settings.imitation_weight)
        gradient_norm = self.gradient_step(self.optimizer, loss)
        self.trail(self.target, self.policy)
        if self.critic and self.target_mixer:
            self.trail(self.target_mixer, self.critic)
        return q_diagnostics(values, targets) | parts | {"gradient_norm": gradient_norm}

    def values_and_targets(self, batch: Sequences) -> tuple[Tensor, Tensor, Tensor]:
        """Of each agent or, with a mixer, each team, after the burn-in. Also which of them are there."""
        unpacked, kept = (
            self.policy.normalizer.unpacked,
            self.spaces.observation_size if self.settings.recurrence() else None,
        )
        batch = batch._replace(
            features=unpacked(batch.features), next_features=unpacked(batch.next_features)[..., :kept]
        )
        warm = max(batch.alive.shape[1] - self._length, 0)
        burn_in, batch = batch.features[:, :warm], Sequences(*(column[:, warm:] for column in batch))
        encoded, next_values = _unrolled(self.policy, burn_in, batch)
        if encoded is None:
            encoded = self.policy.encoder(self.policy.normalizer(batch.features))
        values = self.policy.head(encoded).gather(-1, batch.actions.unsqueeze(-1)).squeeze(-1)
        with torch.no_grad():
            best = self.policy.masked(next_values, batch.next_action_mask).argmax(-1, keepdim=True)
            future = _unrolled(self.target, burn_in, batch)[1].gather(-1, best).squeeze(-1)
        if not (self.mixer and self.target_mixer):
            return values, batch.rewards + self.settings.discount * future * batch.next_alive, batch.alive

        now, then = (self.policy.normalizer.scaled(one) for one in (batch.features, batch.next_features))
        states, next_states = (batch.states, batch.next_states) if self.spaces.state else (None, None)
        # A plain sum could only charge a newcomer's value to those before it. QMIX foresees it from the state.
        newcomers = (future * (batch.next_alive & ~batch.alive)).sum(-1) * isinstance(self.mixer, Sum)
        future = self.target_mixer(future, batch.next_alive, then, next_states) * batch.next_alive.any(-1)
        targets = batch.rewards.sum(-1) + self.settings.discount * (future - newcomers)
        goes_on = batch.next_alive.any(-1) & ~batch.ended
        goes_on[:, :-1] &= ~(batch.next_alive[:, :-1] & ~batch.alive[:, 1:]).any(-1)  # unless an agent was truncated
        carried = self.settings.discount * self._lambda * goes_on
        for step in reversed(range(targets.shape[1] - 1)):
            targets[:, step] += carried[:, step] * (targets[:, step + 1] - future[:, step])
        return self.mixer(values, batch.alive, now, states), targets, batch.alive.any(-1)


def _unrolled(policy: Policy, burn_in: Tensor, batch: Sequences) -> tuple[Tensor | None, Tensor]:
    """A GRU's features at each step, if there is one, and the unmasked values of each successor, with no gradient."""
    encoder, normalizer, encoded, successors = policy.encoder, policy.normalizer, None, batch.next_features
    if isinstance(encoder, Recurrent):
        with torch.no_grad():  # the stored state came from older weights, and these steps bring it up to date
            first = encoder.unroll(normalizer(burn_in))[1][:, -1] if burn_in.shape[1] else None
        encoded, hidden = encoder.unroll(normalizer(batch.features), first)
        successors = torch.cat([successors, hidden.detach() * batch.alive.unsqueeze(-1)], -1)
    with torch.no_grad():
        return encoded, policy.head(encoder(normalizer(successors)))
