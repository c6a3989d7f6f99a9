"""The attention encoder in NumPy, laid out as in `backprop`. In the sums, h is a head, u its unit and r a row."""

import numpy as np

from marl_pipeline.core.interfaces import ROW_WIDTH
from marl_pipeline.learners.fused.backprop import Dense, FlatEncoder, rectified_layers
from marl_pipeline.policies.encoders import Attention


class AttentionEncoder:
    def __init__(self, encoder: Attention) -> None:
        (self._own,), self._query = rectified_layers(encoder.own), Dense(encoder.query)
        self._pair, self._join = FlatEncoder(encoder.pair), FlatEncoder(encoder.join)
        self._others, self._head_shape = encoder.rows - 1, (encoder.HEADS, len(encoder.heads) // encoder.HEADS)
        self._scale = self._head_shape[1] ** -0.5

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        agents, end = inputs.shape[1], (1 + self._others) * ROW_WIDTH
        pairs = np.empty((2 * ROW_WIDTH + 1, self._others, agents), inputs.dtype)
        pairs[:ROW_WIDTH], pairs[-1] = inputs[:ROW_WIDTH, None], 1
        pairs[ROW_WIDTH:-1] = inputs[ROW_WIDTH:end].reshape(self._others, ROW_WIDTH, agents).transpose(1, 0, 2)
        encoded = self._own.forward(np.concatenate([inputs[:ROW_WIDTH], inputs[end:]]))
        own, query = self._by_head(encoded[:-1]), self._by_head(self._query.forward(encoded) * self._scale)
        others = self._pair.forward(pairs.reshape(len(pairs), -1))[:-1].reshape(*self._head_shape, self._others, agents)

        scores = _products(own, others, query)
        scores[:, 1:] += (pairs[ROW_WIDTH] <= 0) * np.float32(-1e9)
        weights = np.exp(scores - scores.max(1, keepdims=True))
        weights /= weights.sum(1, keepdims=True)
        self._kept = own, others, query, weights
        return self._join.forward(np.concatenate([encoded[:-1], _weighted_sum(own, others, weights), encoded[-1:]]))

    def learn(self, gradient: np.ndarray) -> None:
        own, others, query, weights = self._kept
        at_own, at_pooled = np.split(self._join.backward(gradient), 2)
        at_pooled = self._by_head(at_pooled)
        at_scores = _products(own, others, at_pooled) * weights
        at_scores -= weights * at_scores.sum(1, keepdims=True)
        at_own += self._query.backward(_weighted_sum(own, others, at_scores) * self._scale)
        at_own += (weights[:, :1] * at_pooled + at_scores[:, :1] * query).reshape(at_own.shape)
        self._own.learn(at_own)
        # A row is both a value and a key.
        at_others = np.einsum("khrn,khun->hurn", np.stack([weights, at_scores])[:, :, 1:], np.stack([at_pooled, query]))
        self._pair.learn(at_others.reshape(len(at_own), -1))

    def _by_head(self, columns: np.ndarray) -> np.ndarray:
        return columns.reshape(*self._head_shape, columns.shape[1])


def _products(own: np.ndarray, others: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Of each head's vector with each row, the agent's own first: [heads, rows, agents]."""
    with_own = np.einsum("hun,hun->hn", own, vectors)[:, None]
    return np.concatenate([with_own, np.einsum("hurn,hun->hrn", others, vectors)], 1)


def _weighted_sum(own: np.ndarray, others: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = np.einsum("hurn,hrn->hun", others, weights[:, 1:]) + own * weights[:, :1]
    return total.reshape(len(own) * own.shape[1], own.shape[2])
