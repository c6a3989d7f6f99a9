"""The GRU: backpropagation through time in NumPy, laid out as in `backprop`."""

from typing import Any

import numpy as np

from marl_pipeline.learners.fused.backprop import Dense
from marl_pipeline.policies.memory import Recurrent


class RecurrentEncoder:
    """As `Recurrent.unroll`. Its columns are the agents of the first step, then those of the second, and so on."""

    def __init__(self, network: Recurrent, current: Any) -> None:
        """`current` mirrors the encoder before the GRU."""
        cell, self._units = network.cell, network.cell.hidden_size
        self._current, self._output = current, Dense(network.output)
        self._from_input = Dense((cell.weight_ih, cell.bias_ih))
        self._from_hidden = Dense((cell.weight_hh, cell.bias_hh))

    def forward(self, inputs: np.ndarray, steps: int = 1, shown: np.ndarray | None = None) -> np.ndarray:
        """It gives the columns that are `shown`, in that order, or else all."""
        self._shown = shown
        units, stored = self._units, inputs[-1 - self._units : -1]
        encoded = self._current.forward(np.concatenate([inputs[: -1 - units].T, inputs[-1:].T], 1).T)
        # These become the reset gate, the update gate and the news.
        gates = _by_step(self._from_input.forward(encoded), steps)
        goes_on = stored.any(0).astype(inputs.dtype).reshape(steps, -1)
        before, after = np.ones((2, steps, units + 1, gates.shape[2]), inputs.dtype)
        recalled, weights, hidden = np.empty_like(gates), self._from_hidden.weights(), stored[:, : gates.shape[2]]
        for step in range(steps):
            old, both, news = before[step, :-1], gates[step, : 2 * units], gates[step, 2 * units :]
            np.multiply(hidden, goes_on[step], out=old)
            np.matmul(weights, before[step], out=recalled[step])
            both += recalled[step, : 2 * units]
            both *= 0.5  # the logistic function, by way of tanh, which cannot overflow
            np.tanh(both, out=both)
            both *= 0.5
            both += 0.5
            news += both[:units] * recalled[step, 2 * units :]
            np.tanh(news, out=news)
            hidden = np.add(news, both[units:] * (old - news), out=after[step, :-1])
        self._kept, self.hidden = (gates, recalled, before, goes_on, weights), _side_by_side(after)
        features = encoded.copy()
        features[:-1] += self._output.forward(self.hidden)
        return features if shown is None else features.take(shown, 1)

    def learn(self, gradient: np.ndarray) -> None:
        (gates, recalled, before, goes_on, weights), units = self._kept, self._units
        if self._shown is not None:
            at_shown, gradient = gradient, np.zeros((len(gradient), self.hidden.shape[1]), gradient.dtype)
            gradient[:, self._shown] = at_shown
        at_hidden = _by_step(self._output.backward(gradient), len(gates))
        at_gates, at_recalled = np.empty_like(gates), np.empty_like(gates)
        for step in reversed(range(len(gates))):
            (reset, update, news), here = gates[step].reshape(3, units, -1), at_hidden[step]
            at_reset, at_update, at_news = at_gates[step].reshape(3, units, -1)
            carried = here * update
            here -= carried
            np.multiply(here, 1 - news * news, out=at_news)
            np.multiply(here * update, before[step, :-1] - news, out=at_update)
            through_reset = np.multiply(at_news, reset, out=at_recalled[step, 2 * units :])
            np.multiply(through_reset * recalled[step, 2 * units :], 1 - reset, out=at_reset)
            at_recalled[step, : 2 * units] = at_gates[step, : 2 * units]
            if step:
                carried += weights[:, :-1].T @ at_recalled[step]
                at_hidden[step - 1] += carried * goes_on[step]
        self._from_hidden.keep((at_recalled @ before.transpose(0, 2, 1)).sum(0))
        gradient += self._from_input.backward(_side_by_side(at_gates))
        self._current.learn(gradient)


def _by_step(columns: np.ndarray, steps: int) -> np.ndarray:
    return np.ascontiguousarray(columns.reshape(len(columns), steps, -1).transpose(1, 0, 2))


def _side_by_side(by_step: np.ndarray) -> np.ndarray:
    return by_step.transpose(1, 0, 2).reshape(by_step.shape[1], -1)
