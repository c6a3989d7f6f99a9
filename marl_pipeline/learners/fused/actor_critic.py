"""What the fused learners share: exploring, the gradients of `ActorCritic.total_loss`, and the optimiser's step."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from marl_pipeline.core.interfaces import Observation, Spaces
from marl_pipeline.learners.actor_critic import ActorCritic, Batch, Reading, S
from marl_pipeline.learners.base import Rollout
from marl_pipeline.learners.critics import CentralCritic
from marl_pipeline.learners.fused.attention import AttentionEncoder
from marl_pipeline.learners.fused.backprop import (
    CentralValues,
    Dense,
    EachFrameEncoder,
    FlatEncoder,
    LocalValues,
    StateSplitEncoder,
    Teams,
)
from marl_pipeline.learners.fused.gru import RecurrentEncoder
from marl_pipeline.learners.settings.actor_critic import FusableSettings
from marl_pipeline.policies.encoders import Attention, StateSplit
from marl_pipeline.policies.memory import EachFrame, Recurrent
from marl_pipeline.policies.policy import ILLEGAL

ENCODERS = "flat", "state_split", "attention"


class Rows(NamedTuple):
    """A row for each agent that is there, scene after scene."""

    inputs: np.ndarray  # normalised, and ending with a 1
    legal: np.ndarray
    first: np.ndarray  # each scene's first row
    sizes: np.ndarray  # and how many it has
    places: np.ndarray  # of the rows among all slots

    @classmethod
    def of(cls, inputs: Tensor, legal: Tensor, alive: Tensor) -> "Rows":
        (places,) = alive.numpy().ravel().nonzero()
        sizes, living = np.bincount(places // alive.shape[1], minlength=len(alive)), _living(inputs, places)
        padded = np.concatenate([living, np.ones((len(places), 1), living.dtype)], 1)
        return cls(padded, _living(legal, places), sizes.cumsum() - sizes, sizes, places)


def _living(tensor: Tensor, places: np.ndarray) -> np.ndarray:
    array = tensor.numpy()
    return array.reshape(-1, *array.shape[2:]).take(places, 0)


def _padded(places: np.ndarray, logits: np.ndarray, values: np.ndarray, shape: torch.Size) -> tuple[Tensor, Tensor]:
    outputs = np.zeros((len(logits) + 1, shape.numel()), logits.dtype)
    outputs[:-1, places], outputs[-1, places] = logits, values
    padded = torch.from_numpy(outputs).unflatten(1, shape)
    return padded[:-1].movedim(0, -1), padded[-1]


def can_fuse(settings: FusableSettings, spaces: Spaces, device: str) -> bool:
    if not settings.fused or device != "cpu":
        return False
    policy = settings.policy(spaces)
    return policy.encoder in ENCODERS and policy.output == "logits" and not (settings.imitation_weight or spaces.state)


def _mirror(encoder: nn.Module) -> Any:
    match encoder:
        case Recurrent():
            return RecurrentEncoder(encoder, _mirror(encoder.current))
        case EachFrame():
            return EachFrameEncoder(encoder, _mirror(encoder.current))
        case Attention():
            return AttentionEncoder(encoder)
        case StateSplit():
            return StateSplitEncoder(encoder)
    return FlatEncoder(encoder)


class Fused(ActorCritic[S]):
    """Goes before the torch learner among a class's bases. That one makes the optimiser."""

    optimizer: torch.optim.Optimizer

    def __init__(self, settings: S, spaces: Spaces, seed: int, device: str) -> None:
        super().__init__(settings, spaces, seed, device)
        self._encoder, self._head = _mirror(self.policy.encoder), Dense(self.policy.head)
        self._critic_encoder = None if settings.shared_network else _mirror(self.critic["encoder"])
        head: Any = self.critic["head"]
        self._values: Any = CentralValues(head) if isinstance(head, CentralCritic) else LocalValues(head)
        self._gradients = [_one_gradient(group["params"]) for group in self.optimizer.param_groups]
        self._explored: list[Reading] = []  # the steps of the rollout that is being collected

    @abstractmethod
    def policy_loss(
        self, log_probs: np.ndarray, old_log_probs: np.ndarray, advantages: np.ndarray
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """For each agent: how fast the loss falls as its action's log-probability rises, and the loss's parts."""

    def explore(self, observation: Observation) -> Tensor:
        features, legal, alive = observation
        inputs, noise = self.policy.normalizer(features), self.uniform(*alive.shape)
        places, logits, values = self._of_living(inputs, legal, alive)
        self._places = places
        self._explored.append(Reading(inputs, legal, alive, *_padded(places, logits, values, alive.shape)))
        weights = np.exp(logits - logits.max(0))
        for action in range(1, len(weights)):
            weights[action] += weights[action - 1]
        actions = np.zeros(alive.shape, np.int64)
        actions.put(places, (weights[:-1] <= _living(noise, places) * weights[-1].astype(float)).sum(0))
        return torch.from_numpy(actions)

    def predict(self, inputs: Tensor, legal: Tensor, alive: Tensor, *states: Tensor) -> tuple[Tensor, Tensor]:
        return _padded(*self._of_living(inputs, legal, alive), alive.shape)

    def read(self, rollout: Rollout) -> Reading:
        """`explore` has read it already, unless the rollout was collected by another."""
        explored, self._explored = self._explored, []
        if len(explored) != len(rollout.actions):
            return super().read(rollout)
        return Reading(*map(torch.cat, zip(*explored, strict=True)))

    def warm_up(self, rollout: Rollout) -> None:
        self._explored.clear()

    def find_gradients(self, rows: Rows, targets: list[np.ndarray], scenes: np.ndarray) -> dict[str, float]:
        """Of the torch learner's `loss` on these scene-steps. Returns its parts."""
        teams = Teams(rows.first[scenes], rows.sizes[scenes])
        wanted = [target.take(teams.rows) for target in targets]
        return self.backpropagate(*self._outputs(rows, teams), wanted, 1 / max(len(teams.rows), 1))

    def backpropagate(
        self, logits: np.ndarray, values: np.ndarray, targets: list[np.ndarray], share: float
    ) -> dict[str, float]:
        """From the outputs of the last forward pass. `share` is each agent's weight in the loss."""
        settings, (actions, old_log_probs, advantages, returns) = self.settings, targets
        logits -= logits.max(0)
        probs = np.exp(logits)
        total = probs.sum(0)
        probs /= total
        log_probs = logits - np.log(total)
        entropy = -(probs * log_probs).sum(0)
        taken = actions * len(actions) + np.arange(len(actions))
        pull, parts = self.policy_loss(log_probs.take(taken), old_log_probs, advantages)
        pull = pull * share
        at_logits = probs * (pull + settings.entropy_weight * self.decay * share * (log_probs + entropy))
        at_logits.ravel()[taken] -= pull
        if self.barrier_weight:
            legal = (logits > ILLEGAL / 2).astype(probs.dtype)
            at_logits += (probs - legal / legal.sum(0)) * (self.barrier_weight * share)

        error = values - returns
        slope = error.clip(-1, 1) if settings.value_loss == "huber" else 2 * error
        value_loss = slope * (error - slope / 2) if settings.value_loss == "huber" else error * error

        at_encoded = self._head.backward(at_logits)
        at_critic = self._values.backward(slope * (settings.value_weight * share))
        if self._critic_encoder:
            self._critic_encoder.learn(at_critic)
        else:
            at_encoded += at_critic
        self._encoder.learn(at_encoded)
        parts = {"policy_loss": parts.pop("policy_loss"), "value_loss": value_loss, "entropy": entropy, **parts}
        return {name: float((part * share).sum()) for name, part in parts.items()}

    def _of_living(self, inputs: Tensor, legal: Tensor, alive: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The places of the agents that are there, and their logits and values."""
        rows = Rows.of(inputs, legal, alive)
        teams = Teams(rows.first, rows.sizes)
        return rows.places[teams.rows], *self._outputs(rows, teams)

    def _outputs(self, rows: Rows, teams: Teams) -> tuple[np.ndarray, np.ndarray]:
        inputs = rows.inputs.take(teams.rows, 0).T
        encoded = self._encoder.forward(inputs)
        logits = self._logits(encoded, rows.legal.take(teams.rows, 0))
        if self._critic_encoder:
            encoded = self._critic_encoder.forward(inputs)
        return logits, self._values.forward(encoded, teams)

    def _logits(self, encoded: np.ndarray, legal: np.ndarray) -> np.ndarray:
        logits = self._head.forward(encoded)
        if self.settings.masking:
            logits += np.ascontiguousarray(~legal.T) * np.float32(ILLEGAL)
        return logits

    def _step(self) -> float:
        """As `gradient_step` does."""
        norms = [float(np.linalg.norm(gradient)) for gradient in self._gradients]
        for group, gradient, norm in zip(self.optimizer.param_groups, self._gradients, norms, strict=True):
            group["lr"] = group.setdefault("first_lr", group["lr"]) * self.decay
            gradient *= min(self.settings.gradient_clip / (norm + 1e-6), 1.0)
        self.optimizer.step()
        return float(np.linalg.norm(norms))


def packed(batch: Batch) -> tuple[Rows, list[np.ndarray]]:
    rows = Rows.of(batch.inputs, batch.legal, batch.alive)
    targets = batch.actions, batch.log_probs, batch.advantages, batch.returns
    return rows, [_living(target, rows.places) for target in targets]


def _one_gradient(parameters: list[Tensor]) -> np.ndarray:
    """Make the parameters' gradients views of one array, which is then clipped at once."""
    sizes = [parameter.numel() for parameter in parameters]
    whole = torch.zeros(sum(sizes))
    for parameter, part in zip(parameters, whole.split(sizes), strict=True):
        parameter.grad = part.view_as(parameter)
    return whole.numpy()
