"""The fused MAPPO, with or without a GRU."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from marl_pipeline.core.interfaces import Observation, Spaces
from marl_pipeline.learners.actor_critic import Batch
from marl_pipeline.learners.base import Rollout
from marl_pipeline.learners.fused.actor_critic import Fused, can_fuse, packed
from marl_pipeline.learners.fused.backprop import Teams
from marl_pipeline.learners.mappo import Mappo
from marl_pipeline.learners.settings.actor_critic import MappoSettings

# Finds the gradients on these rows of a batch, and gives the loss's parts.
Finder = Callable[[np.ndarray], dict[str, float]]


def mappo_for(settings: MappoSettings, spaces: Spaces, seed: int, device: str) -> Mappo:
    """The quickest that can carry these settings out."""
    kind = Mappo
    if can_fuse(settings, spaces, device):
        if not settings.recurrence():
            kind = FusedMappo
        elif settings.shared_network:
            kind = FusedGruMappo
    return kind(settings, spaces, seed, device)


class FusedMappo(Fused[MappoSettings], Mappo):
    def update(self, rollout: Rollout) -> dict[str, float]:
        batch, diagnostics = self.prepare(rollout)
        find_gradients, steps = self.gradient_finder(batch), []
        for _ in range(self.settings.epochs):
            for indices in torch.randperm(len(batch.inputs), generator=self.generator).chunk(self.settings.minibatches):
                parts = find_gradients(indices.numpy())
                steps.append({**parts, "gradient_norm": self._step()})
        return {name: float(np.mean([step[name] for step in steps])) for name in steps[0]} | diagnostics

    def gradient_finder(self, batch: Batch) -> Finder:
        return partial(self.find_gradients, *packed(batch))

    def policy_loss(
        self, log_probs: np.ndarray, old_log_probs: np.ndarray, advantages: np.ndarray
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        log_ratio = log_probs - old_log_probs
        ratio = np.exp(log_ratio)
        clipped = ratio.clip(1 - self.settings.clip, 1 + self.settings.clip)
        gain, clipped_gain = ratio * advantages, clipped * advantages
        return gain * (gain <= clipped_gain), {
            "policy_loss": -np.minimum(gain, clipped_gain),
            "approx_kl": ratio - 1 - log_ratio,
            "clip_share": ratio != clipped,
        }


class FusedGruMappo(FusedMappo):
    """For a critic that shares the policy's network."""

    def next_memory(self, observation: Observation) -> Tensor:
        """`explore` has just worked it out."""
        memory = np.zeros((observation.alive.numel(), self.memory_features), np.float32)
        memory[self._places] = self._encoder.hidden[:-1].T
        return torch.from_numpy(memory).unflatten(0, observation.alive.shape)

    def gradient_finder(self, batch: Batch) -> Finder:
        inputs, legal, alive, *targets = (tensor.numpy() for tensor in batch[:7])
        steps, appears = alive.shape[1], batch.alive.any(1).numpy()

        def find(sequences: np.ndarray) -> dict[str, float]:
            team, agents = appears[sequences].nonzero()
            seen, allowed, there, *wanted = (
                array[sequences[team], :, agents].swapaxes(0, 1).reshape(-1, *array.shape[3:])
                for array in (inputs, legal, alive, *targets)
            )
            # Steps at which an agent is absent go through the GRU too, and `explore` has kept what they held.
            seen = np.concatenate([np.where(there[:, None], seen, 0), np.ones((len(seen), 1), seen.dtype)], 1)
            sizes = np.bincount((np.arange(steps)[:, None] * len(sequences) + team).ravel()[there])
            teams = Teams(sizes.cumsum() - sizes, sizes)
            shown = np.flatnonzero(there)[teams.rows]
            encoded = self._encoder.forward(seen.T, steps, shown)
            outputs = self._logits(encoded, allowed[shown]), self._values.forward(encoded, teams)
            return self.backpropagate(*outputs, [target[shown] for target in wanted], 1 / max(len(shown), 1))

        return find
