"""The policy that all agents share."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from marl_pipeline.interfaces import Observation
from marl_pipeline.policies.encoders import ENCODERS
from marl_pipeline.policies.normalizer import Normalizer
from marl_pipeline.policies.settings import PolicySettings

ILLEGAL = -1e9  # finite, so that a zero probability times its logarithm is zero


def sample(logits: Tensor, noise: Tensor) -> Tensor:
    """Draw from softmax(logits) [..., actions] with uniform noise [...]. An action of no weight is never drawn."""
    cumulative = logits.softmax(-1).cumsum(-1).double()
    return (cumulative[..., :-1] <= noise.unsqueeze(-1) * cumulative[..., -1:]).sum(-1)


class Policy(nn.Module):
    def __init__(self, settings: PolicySettings) -> None:
        super().__init__()
        self.settings = settings
        self.normalizer = Normalizer(settings.spaces)
        self.encoder = ENCODERS[settings.encoder](settings.spaces, settings.width)
        self.head = nn.Linear(settings.width, settings.spaces.actions)

    def forward(self, features: Tensor, legal: Tensor) -> Tensor:
        """Logits or action values [..., actions] for raw observations [..., observation_size]."""
        return self.masked(self.head(self.encoder(self.normalizer(features))), legal)

    def masked(self, scores: Tensor, legal: Tensor) -> Tensor:
        return torch.where(legal, scores, ILLEGAL) if self.settings.masking else scores

    @torch.no_grad()
    def decide(self, observation: Observation, noise: Tensor, sampled: bool) -> Tensor:
        scores = self(observation.features, observation.legal)
        return sample(scores, noise) if sampled and self.settings.output == "logits" else scores.argmax(-1)

    @torch.no_grad()
    def act(self, observations: ArrayLike, legal: ArrayLike | None = None) -> np.ndarray:
        """The greedy action of each agent, from a row of `observations` and a row of `legal` flags for each."""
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
        return self(rows, torch.from_numpy(allowed)).argmax(-1).numpy()
