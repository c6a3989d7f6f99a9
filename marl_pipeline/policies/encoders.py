"""Encoders: normalised observations [..., observation_size] to features [..., width]."""

import math

import torch
from torch import Tensor, nn

from marl_pipeline.core.interfaces import ROW_WIDTH, Image, Spaces


class Rectifier(nn.Module):
    """ReLU, in place while acting. K-FAC needs a layer's own output while learning."""

    def forward(self, outputs: Tensor) -> Tensor:
        return outputs.relu() if outputs.requires_grad else outputs.relu_()


def layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), Rectifier())


def flat(spaces: Spaces, width: int) -> nn.Module:
    """Two layers over the whole observation."""
    return nn.Sequential(layer(spaces.observation_size, width), layer(width, width))


class TableEncoder(nn.Module):
    """The base of encoders that read the observation as rows of (present, x, y, vx, vy), and what follows."""

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        if spaces.vehicle_rows is None:
            raise ValueError("This encoder needs an observation with a row per vehicle.")
        self.rows, self.extras = spaces.vehicle_rows, spaces.observation_size - spaces.vehicle_rows * ROW_WIDTH

    def split(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        table, extras = observations.split([self.rows * ROW_WIDTH, self.extras], -1)
        return table.unflatten(-1, (self.rows, ROW_WIDTH)), extras


class StateSplit(TableEncoder):
    """The paper's: presence, positions and velocities each get a layer. At width 128 they have 32, 64 and 64 units."""

    def __init__(self, spaces: Spaces, width: int) -> None:
        super().__init__(spaces)
        self.presence = layer(self.rows, width // 4)
        self.positions = layer(2 * self.rows, width // 2)
        self.velocities = layer(2 * self.rows, width // 2)
        self.join = layer(width // 4 + 2 * (width // 2) + self.extras, width)

    def forward(self, observations: Tensor) -> Tensor:
        table, extras = self.split(observations)
        presence = self.presence(table[..., 0].contiguous())
        positions, velocities = self.positions(table[..., 1:3].flatten(-2)), self.velocities(table[..., 3:].flatten(-2))
        return self.join(torch.cat([presence, positions, velocities, extras], -1))


class PerVehicle(TableEncoder):
    """One network reads each other vehicle beside the agent's own row. Its outputs keep their order."""

    def __init__(self, spaces: Spaces, width: int) -> None:
        super().__init__(spaces)
        self.own = layer(ROW_WIDTH + self.extras, width // 2)
        self.pair = nn.Sequential(layer(2 * ROW_WIDTH, width // 2), layer(width // 2, width // 2))
        self.join = layer((1 + self.outputs_kept()) * (width // 2), width)

    def outputs_kept(self) -> int:
        return self.rows - 1

    def combine(self, others: Tensor) -> Tensor:
        return others.flatten(-2)

    def forward(self, observations: Tensor) -> Tensor:
        table, extras = self.split(observations)
        own, others = table[..., :1, :], table[..., 1:, :]
        encoded = self.pair(torch.cat([own.expand_as(others), others], -1)) * (others[..., :1] > 0)
        return self.join(torch.cat([self.own(torch.cat([own.squeeze(-2), extras], -1)), self.combine(encoded)], -1))


class PointNet(PerVehicle):
    """The same, max-pooled: blind to order. Outputs are never negative, so an absent row's zeros change nothing."""

    def outputs_kept(self) -> int:
        return 1

    def combine(self, others: Tensor) -> Tensor:
        return others.amax(-2)


class Attention(TableEncoder):
    """Ego-attention (after Leurent and Mercat 2019): the agent's own row asks, and each vehicle that is there answers.

    The agent can attend to itself, which is all that it can do on an empty road.
    """

    HEADS = 4
    heads: Tensor

    def __init__(self, spaces: Spaces, width: int) -> None:
        super().__init__(spaces)
        units = self.HEADS * max(width // (2 * self.HEADS), 1)
        self.own = layer(ROW_WIDTH + self.extras, units)
        self.pair = nn.Sequential(layer(2 * ROW_WIDTH, units), layer(units, units))
        self.query = nn.Linear(units, units)  # a row's encoding is both its key and its value
        self.join = nn.Sequential(layer(2 * units, width), layer(width, width))
        # Products with this sum and spread each head's units: on a CPU, quicker than a batch of tiny matrices.
        self.register_buffer("heads", torch.eye(self.HEADS).repeat_interleave(units // self.HEADS, 0), persistent=False)

    def attend(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's encoding [rows, ..., units], and each head's weight on it [rows, ..., heads]."""
        table, extras = self.split(observations)
        first, others = table[..., 0, :], table[..., 1:, :].movedim(-2, 0)
        own = self.own(torch.cat([first, extras], -1))
        rows = torch.cat([own[None], self.pair(torch.cat([first.expand_as(others), others], -1))])
        scores = (rows * self.query(own)) @ (self.heads * (own.shape[-1] / self.HEADS) ** -0.5)
        absent = torch.cat([torch.zeros_like(first[None, ..., :1]), (others[..., :1] <= 0) * -1e9])
        return rows, (scores + absent).softmax(0)

    def forward(self, observations: Tensor) -> Tensor:
        rows, weights = self.attend(observations)
        return self.join(torch.cat([rows[0], (weights @ self.heads.T * rows).sum(0)], -1))


class Cnn(nn.Module):
    """Convolutions over each image, and two layers over what they find and the rest of the observation."""

    SMALL, LARGE = 12, 48  # pixels on a side: an image is halved down to the first, and quartered from the second
    others: Tensor

    def __init__(self, spaces: Spaces, width: int, frames: int = 1) -> None:
        """Stacked frames are further channels."""
        super().__init__()
        self._images, self._shape = spaces.images, (frames, spaces.observation_size)
        is_other = torch.ones(spaces.observation_size, dtype=torch.bool)
        for image in spaces.images:
            is_other[image.start : image.stop] = False
        self.register_buffer("others", is_other.nonzero().squeeze(1), persistent=False)
        towers, sizes = zip(*(self._tower(image, frames) for image in spaces.images), strict=True)
        self.towers = nn.ModuleList(towers)
        self.join = nn.Sequential(layer(sum(sizes) + frames * len(self.others), width), layer(width, width))

    def _tower(self, image: Image, frames: int) -> tuple[nn.Module, int]:
        first, *sides, last = image.shape
        layers, channels = list[nn.Module](), frames * first * last
        while len(layers) < 4 or max(sides) > self.SMALL:
            stride = 4 if min(sides) >= self.LARGE else 2 if max(sides) > self.SMALL else 1
            size, padding = (2 * stride, stride // 2) if stride == 4 else (3, 1 if min(sides) < 5 or stride > 1 else 0)
            outputs = 32 if layers else 16
            layers += nn.Conv2d(channels, outputs, size, stride, padding), Rectifier()
            channels, sides = outputs, [(side + 2 * padding - size) // stride + 1 for side in sides]
        return nn.Sequential(*layers, nn.Flatten()), channels * math.prod(sides)

    def forward(self, observations: Tensor) -> Tensor:
        rows = observations.reshape(-1, *self._shape)
        found = [
            tower(rows[..., image.start : image.stop].unflatten(-1, image.shape).movedim(-1, 2).flatten(1, 3))
            for image, tower in zip(self._images, self.towers, strict=True)
        ]
        features = self.join(torch.cat([*found, rows[..., self.others].flatten(1)], -1))
        return features.reshape(*observations.shape[:-1], features.shape[-1])
