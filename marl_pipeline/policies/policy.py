"""The policy that all agents share."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from marl_pipeline.core.interfaces import Observation
from marl_pipeline.core.units import to_task_units
from marl_pipeline.policies.heads import ActionValues, Categorical, Distribution, Gaussian, SquashedGaussian
from marl_pipeline.policies.normalizer import Normalizer
from marl_pipeline.policies.scoring import Scoring
from marl_pipeline.policies.settings import ENCODERS, PolicySettings, encoder_from

ILLEGAL = -1e9  # finite, so that a zero probability times its logarithm is zero
FIRST_LOG_STD = -0.7

FEW_AGENTS, AGENTS_AT_ONCE = 18, 8


class Policy(nn.Module):
    def __init__(self, settings: PolicySettings) -> None:
        super().__init__()
        self.settings, actions = settings, settings.spaces.actions
        self.scoring = Scoring()
        self.normalizer = Normalizer(settings.spaces)
        self.encoder = encoder_from(settings.encoder).build(settings.spaces, settings.width)
        self.head = nn.Linear(settings.width, 2 * actions if settings.output == "squashed_gaussian" else actions)
        if settings.output == "gaussian":
            self.log_std = nn.Parameter(torch.full((actions,), FIRST_LOG_STD))

    def forward(self, features: Tensor, legal: Tensor) -> Tensor:
        """The head's outputs, such as logits or action values, for raw observations [..., observation_size]."""
        return self.masked(self.head(self.encoder(self.normalizer(features))), legal)

    def masked(self, scores: Tensor, legal: Tensor) -> Tensor:
        applies = self.settings.masking and not self.settings.spaces.bounds
        return torch.where(legal, scores, ILLEGAL) if applies else scores

    def distribution(self, outputs: Tensor) -> Distribution:
        """What the outputs of `forward` stand for."""
        match self.settings.output:
            case "gaussian":
                return Gaussian(outputs, self.log_std)
            case "squashed_gaussian":
                return SquashedGaussian(outputs)
            case "values":
                return ActionValues(outputs)
        return Categorical(outputs)

    @torch.no_grad()
    def decide(self, observation: Observation, noise: Tensor, sampled: bool) -> Tensor:
        if observation.alive.shape[-1] <= FEW_AGENTS:
            return self._decide(observation.features, observation.legal, noise, sampled)
        # Where agents come and go, most slots are empty. Pieces of one size keep the rounding the same.
        actions = torch.zeros_like(noise, dtype=torch.float32 if self.settings.spaces.bounds else torch.int64)
        axis = observation.alive.dim() - 1
        pieces = (tensor.split(AGENTS_AT_ONCE, axis) for tensor in (*observation, noise, actions))
        for features, legal, alive, its_noise, its_actions in zip(*pieces, strict=True):
            if alive.any():
                its_actions.copy_(self._decide(features, legal, its_noise, sampled))
        return actions

    def _decide(self, features: Tensor, legal: Tensor, noise: Tensor, sampled: bool) -> Tensor:
        distribution = self.distribution(self(features, legal))
        return distribution.sample(noise) if sampled else distribution.mode()

    def is_deterministic(self, sampled: bool) -> bool:
        """A plug-in's encoder might draw from a global generator."""
        return not sampled and self.settings.encoder in tuple(ENCODERS) and type(self) is Policy

    @torch.no_grad()
    def act(self, observations: ArrayLike, legal: ArrayLike | None = None) -> np.ndarray:
        """The greedy action of each agent, from a row of `observations` and a row of `legal` flags for each.

        Continuous actions come in the task's own units.
        """
        spaces = self.settings.spaces
        features = np.array(observations, dtype=np.float32)
        if features.ndim < 2 or np.prod(features.shape[1:]) != spaces.observation_size:
            raise ValueError(f"observations must have shape (agents, {spaces.observation_size}), not {features.shape}.")
        if not np.isfinite(features).all():
            raise ValueError("observations hold NaN or infinity.")
        shape = len(features), spaces.actions
        allowed = np.ones(shape, bool) if legal is None else np.array(legal, dtype=bool)
        if allowed.shape != shape:
            raise ValueError(f"legal must have shape {shape}, not {allowed.shape}.")
        if not allowed.any(axis=1).all():
            raise ValueError("Every agent needs at least one legal action.")
        rows = torch.from_numpy(features.reshape(len(features), spaces.observation_size))
        actions = self.distribution(self(rows, torch.from_numpy(allowed))).mode().numpy()
        return to_task_units(actions, spaces.bounds) if spaces.bounds else actions
