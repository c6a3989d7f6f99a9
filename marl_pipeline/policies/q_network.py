"""The critic of continuous actions. It lies here because the report reads it from checkpoints."""

import torch
from torch import Tensor, nn

from marl_pipeline.core.interfaces import Spaces
from marl_pipeline.policies.encoders import Cnn, layer


class TwinQ(nn.Module):
    """Two separate estimates of Q, from an agent's own normalised observation, or stack of them, and action."""

    def __init__(self, spaces: Spaces, width: int, frames: int = 1, reads_images: bool = False) -> None:
        super().__init__()
        self.encoder = Cnn(spaces, width, frames) if reads_images else nn.Identity()
        inputs = (width if reads_images else frames * spaces.observation_size) + spaces.actions
        self.twins = nn.ModuleList(
            nn.Sequential(layer(inputs, width), layer(width, width), nn.Linear(width, 1)) for _ in range(2)
        )

    def forward(self, inputs: Tensor, actions: Tensor) -> Tensor:
        """[2, ...]"""
        joined = torch.cat([self.encoder(inputs), actions], -1)
        return torch.stack([twin(joined).squeeze(-1) for twin in self.twins])
