"""Checks the rows, one for each agent, that somebody's own loop gives a policy."""

import numpy as np
from numpy.typing import ArrayLike

from marl_pipeline.policies.settings import PolicySettings


def checked_rows(
    settings: PolicySettings, observations: ArrayLike, legal: ArrayLike | None, memory: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Copies of all three, filled in where they may be left out."""
    size, features = settings.spaces.observation_size, np.array(observations, dtype=np.float32)
    if settings.spaces.takes_turns and features.ndim > 1 and np.prod(features.shape[1:]) == size - 1:
        features = np.pad(features.reshape(len(features), -1), [(0, 0), (0, 1)])  # whoever is asked does not wait
    if features.ndim < 2 or np.prod(features.shape[1:]) != size:
        raise ValueError(f"observations must have shape (agents, {size}), not {features.shape}.")
    if not np.isfinite(features).all():
        raise ValueError("observations hold NaN or infinity.")
    agents, shape = len(features), (len(features), settings.spaces.actions)
    if legal is None and settings.needs_mask:
        raise ValueError(
            "This policy was trained with an action mask, and never learnt to avoid illegal actions without it. "
            f'Pass `legal`, of shape {shape}: each agent\'s info["action_mask"].'
        )
    allowed = np.ones(shape, bool) if legal is None else np.array(legal, dtype=bool)
    if allowed.shape != shape:
        raise ValueError(f"legal must have shape {shape}, not {allowed.shape}.")
    if not allowed.any(axis=1).all():
        raise ValueError("Every agent needs at least one legal action.")
    shape = agents, settings.memory_features
    kept = np.zeros(shape, np.float32) if memory is None else finite_array("memory", memory, shape).astype(np.float32)
    return features.reshape(agents, size), allowed, kept


def finite_array(name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(values, dtype=np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite numbers of shape {shape}; its shape is {array.shape}.")
    return array
