"""Continuous actions [..., dimensions], between the pipeline's range of -1 to 1 and the task's own."""

import numpy as np
from numpy.typing import ArrayLike


def to_task_units(actions: np.ndarray, bounds: ArrayLike) -> np.ndarray:
    low, high = np.transpose(bounds)
    scaled = ((high + low) / 2 + actions * (high - low) / 2).clip(low, high).astype(np.float32)
    # A bound such as 0.1 has no float32, and the nearest may lie outside.
    outside = (scaled < low) | (scaled > high)
    return np.where(outside, np.nextafter(scaled, ((high + low) / 2).astype(np.float32)), scaled)


def from_task_units(actions: np.ndarray, bounds: ArrayLike) -> np.ndarray:
    low, high = np.transpose(bounds)
    return ((2 * actions - high - low) / np.where(high > low, high - low, 1)).astype(np.float32)
