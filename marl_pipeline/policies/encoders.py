"""Encoders: normalised observations [..., observation_size] to features [..., width]."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from marl_pipeline.core.interfaces import ROW_WIDTH, Spaces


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


NETWORKS: dict[str, Callable[[Spaces, int], nn.Module]] = {
    "flat": flat,
    "state_split": StateSplit,
    "per_vehicle": PerVehicle,
    "pointnet": PointNet,
}
