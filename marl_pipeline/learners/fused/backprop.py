"""The dense encoders and the built-in critics in NumPy, with their gradients derived by hand.

On layers this small, autograd's bookkeeping costs more than the arithmetic. Activations are [units + 1, agents]:
the last row is all ones, which makes a bias one more column of its layer's weights.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor, nn

from marl_pipeline.core.interfaces import ROW_WIDTH
from marl_pipeline.learners.critics import CentralCritic, LocalCritic
from marl_pipeline.policies.encoders import StateSplit
from marl_pipeline.policies.memory import EachFrame


class Teams:
    """Orders the agents of some scenes so that a sum over each scene is a few sums of slices.

    Scenes go from the fullest to the emptiest. First come all their first agents, then all second ones, and so on.
    """

    def __init__(self, first_rows: np.ndarray, sizes: np.ndarray) -> None:
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        first_rows, self.sizes = first_rows[order], sizes[order]
        self._counts = np.bincount(self.sizes, minlength=2)[:0:-1].cumsum()[::-1].tolist()
        self.rows = np.concatenate([first_rows[:count] + rank for rank, count in enumerate(self._counts)])

    def _blocks(self, per_agent: np.ndarray) -> Iterator[np.ndarray]:
        start = 0
        for count in self._counts:
            yield per_agent[:, start : start + count]
            start += count

    def add_up(self, per_agent: np.ndarray, per_scene: np.ndarray) -> np.ndarray:
        for block in self._blocks(per_agent):
            per_scene[:, : block.shape[1]] += block
        return per_scene

    def hand_out(self, per_scene: np.ndarray, per_agent: np.ndarray) -> None:
        for block in self._blocks(per_agent):
            block += per_scene[:, : block.shape[1]]


class Dense:
    """Reads a torch layer's weights, and writes its gradients."""

    def __init__(self, layer: nn.Linear | tuple[Tensor, Tensor], rectified: bool = False) -> None:
        weight, bias = self._parameters = layer if isinstance(layer, tuple) else (layer.weight, layer.bias)
        self._views = weight.detach().numpy(), bias.detach().numpy()[:, None]  # updates are in place
        self._rectified = rectified

    def weights(self) -> np.ndarray:
        return np.concatenate(self._views, 1)

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        self._inputs = inputs
        self._weights = self.weights()
        if not self._rectified:
            return self._weights @ inputs
        self._outputs = np.empty((len(self._weights) + 1, inputs.shape[1]), inputs.dtype)
        np.matmul(self._weights, inputs, out=self._outputs[:-1])
        self._outputs[-1] = 1
        return rectify(self._outputs)

    def learn(self, gradient: np.ndarray) -> None:
        """Takes the loss's gradient at the outputs, and may overwrite it."""
        if self._rectified:
            gradient *= self._outputs[:-1] > 0
        self.keep(gradient @ self._inputs.T)

    def keep(self, whole: np.ndarray) -> None:
        """Takes the gradient of `weights()`."""
        for parameter, part in zip(self._parameters, (whole[:, :-1], whole[:, -1]), strict=True):
            assert parameter.grad is not None
            parameter.grad.numpy()[:] = part

    def backward(self, gradient: np.ndarray) -> np.ndarray:
        """The same, and returns the gradient at the inputs."""
        self.learn(gradient)
        weights = self._weights[:, :-1].T
        return weights * gradient if len(gradient) == 1 else weights @ gradient


def rectify(values: np.ndarray) -> np.ndarray:
    # Against a scalar, NumPy's maximum takes a slower loop than against a row.
    return np.maximum(values, np.zeros(values.shape[1], values.dtype), out=values)


def rectified_layers(network: nn.Module) -> list[Dense]:
    return [Dense(part, True) for part in network.modules() if isinstance(part, nn.Linear)]


class FlatEncoder:
    def __init__(self, encoder: nn.Module) -> None:
        self._first, self._second = rectified_layers(encoder)

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        return self._second.forward(self._first.forward(inputs))

    def learn(self, gradient: np.ndarray) -> None:
        self._first.learn(self._second.backward(gradient))

    def backward(self, gradient: np.ndarray) -> np.ndarray:
        return self._first.backward(self._second.backward(gradient))


class StateSplitEncoder:
    def __init__(self, encoder: StateSplit) -> None:
        *self._branches, self._join = rectified_layers(encoder)
        table = np.arange(encoder.rows * ROW_WIDTH).reshape(encoder.rows, ROW_WIDTH)
        self._reads, self._table_size = [np.append(part, -1) for part in np.split(table, [1, 3], 1)], table.size

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        parts = [branch.forward(inputs[reads])[:-1] for branch, reads in zip(self._branches, self._reads, strict=True)]
        self._ends = np.cumsum([len(part) for part in parts])
        return self._join.forward(np.concatenate([*parts, inputs[self._table_size :]]))

    def learn(self, gradient: np.ndarray) -> None:
        *at_branches, _ = np.split(self._join.backward(gradient), self._ends)
        for branch, part in zip(self._branches, at_branches, strict=True):
            branch.learn(part)


class EachFrameEncoder:
    def __init__(self, encoder: EachFrame, current: Any) -> None:
        """`current` mirrors the encoder of one frame, which reads all frames side by side."""
        self._current, self._frames, (self._join,) = current, encoder.frames, rectified_layers(encoder.join)

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        frames = np.concatenate(np.split(inputs[:-1], self._frames), 1)
        encoded = self._current.forward(np.concatenate([frames, np.tile(inputs[-1:], self._frames)]))
        return self._join.forward(np.concatenate([*np.split(encoded[:-1], self._frames, 1), inputs[-1:]]))

    def learn(self, gradient: np.ndarray) -> None:
        self._current.learn(np.concatenate(np.split(self._join.backward(gradient), self._frames), 1))


class LocalValues:
    def __init__(self, critic: LocalCritic) -> None:
        self._value = Dense(critic.value)

    def forward(self, encoded: np.ndarray, teams: Teams | None = None) -> np.ndarray:
        return self._value.forward(encoded)[0]

    def backward(self, gradient: np.ndarray) -> np.ndarray:
        return self._value.backward(gradient[None])


class CentralValues:
    def __init__(self, critic: CentralCritic) -> None:
        self._own, self._team, self._value = Dense(critic.own), Dense(critic.team), Dense(critic.value)

    def forward(self, encoded: np.ndarray, teams: Teams) -> np.ndarray:
        self._teams, self._share = teams, (1 / teams.sizes).astype(encoded.dtype)
        team = np.zeros((len(encoded) + 1, len(teams.sizes)), encoded.dtype)
        teams.add_up(encoded[:-1], team[:-2])
        team[:-2] *= self._share
        team[-2], team[-1] = self._share, 1
        hidden = self._own.forward(encoded)
        teams.hand_out(self._team.forward(team), hidden)
        self._hidden = rectify(hidden)
        return self._value.forward(np.vstack([hidden, encoded[-1:]]))[0]

    def backward(self, gradient: np.ndarray) -> np.ndarray:
        hidden = self._value.backward(gradient[None])
        hidden *= self._hidden > 0
        team = self._teams.add_up(hidden, np.zeros((len(hidden), len(self._share)), hidden.dtype))
        encoded = self._own.backward(hidden)
        self._teams.hand_out(self._team.backward(team)[:-1] * self._share, encoded)
        return encoded
