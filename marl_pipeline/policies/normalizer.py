"""Scales observations to about unit size."""

import torch
from torch import Tensor, nn

from marl_pipeline.core.interfaces import ROW_WIDTH, Image, Spaces
from marl_pipeline.policies.packing import Packing

LEAST_SPREAD = 0.01  # so that a feature which has hardly varied yet is not blown up
LIMIT = 10.0
NUMBERS_AT_ONCE = 20_000_000


class Normalizer(nn.Module):
    """Only `update` changes the statistics, and only training calls it, so evaluation sees them frozen.

    Rows of other vehicles share one scale and are not shifted. An absent row therefore stays zero, and the order
    of rows still means nothing to an encoder that ignores it. The pixels of each channel of `images` share theirs too.
    """

    count: Tensor
    sums: Tensor
    squares: Tensor
    shift: Tensor
    scale: Tensor

    def __init__(
        self, spaces: Spaces, stacked: bool = False, images: tuple[Image, ...] = (), packing: Packing | None = None
    ) -> None:
        super().__init__()
        self._stacked, self._images, self._packing = stacked, images, packing
        self._rows, size = spaces.vehicle_rows, spaces.observation_size
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("sums", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("squares", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def forward(self, features: Tensor) -> Tensor:
        """Of the memory that may follow the observation, a stack's frames are scaled too, and a GRU's state is not."""
        features, size = self.unpacked(features), len(self.shift)
        if features.shape[-1] == size:
            return self.scaled(features)
        memory = features[..., size:]
        if self._stacked:
            frames = memory.unflatten(-1, (-1, size + 1))
            memory = (self.scaled(frames) * frames[..., size:]).flatten(-2)
        return torch.cat([self.scaled(features), memory], -1)

    def unpacked(self, features: Tensor) -> Tensor:
        return self._packing.unpack(features) if self._packing else features

    def scaled(self, features: Tensor) -> Tensor:
        """The observation alone."""
        return (features[..., : len(self.shift)] - self.shift).mul_(self.scale).clamp_(-LIMIT, LIMIT)

    def for_rows(self, rows: int) -> dict[str, Tensor]:
        """Its state for a table of so many rows. All but the first row are scaled alike."""
        assert self._rows
        own, other = torch.arange(2 * ROW_WIDTH).chunk(2)
        columns = torch.cat([own, other.repeat(rows - 1), torch.arange(self._rows * ROW_WIDTH, len(self.shift))])
        return {name: values[columns] if values.dim() else values for name, values in self.state_dict().items()}

    def update(self, features: Tensor) -> None:
        """Take in observations [n, observation_size]."""
        if not len(features):
            return
        for piece in features.split(max(NUMBERS_AT_ONCE // features.shape[1], 1)):
            rows = self.unpacked(piece)[:, : len(self.shift)].double()  # in float32, a large mean would swamp a spread
            self.count += len(rows)
            self.sums += rows.sum(0)
            self.squares += (rows * rows).sum(0)
        mean, mean_square = self.sums / self.count, self.squares / self.count
        for image in self._images:
            for moment in (mean, mean_square):
                pixels = moment[image.start : image.stop].view(image.shape)
                pixels[:] = pixels.mean((1, 2), keepdim=True)
        variance = mean_square - mean.square()
        if self._rows:
            table = slice(ROW_WIDTH, self._rows * ROW_WIDTH)
            others = self.squares[table].view(-1, ROW_WIDTH).sum(0)
            present = others[0]
            mean[table] = 0
            variance[table].view(-1, ROW_WIDTH)[:] = others / present if present else 1
        self.shift.copy_(mean)
        self.scale.copy_(variance.clamp(min=LEAST_SPREAD**2).rsqrt())
