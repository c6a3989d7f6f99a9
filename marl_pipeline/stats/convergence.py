"""Whether a learning curve had levelled off."""

import math

import numpy as np

RULE = (
    "A run's mean validation return over the last fifth of its checkpoints is compared with that over the fifth "
    "before. A change within 1% of the curve's range means it had levelled off. A larger one means rising or "
    "falling if it also exceeds twice its standard error, taken from the scatter of those checkpoints, and is "
    "otherwise unclear. This needs 10 checkpoints."
)


def trend(returns: np.ndarray) -> tuple[float, str]:
    """The change over the last fifth of a curve, and the verdict of `RULE`."""
    fifth = len(returns) // 5
    if fifth < 2:
        return math.nan, "too few checkpoints"
    before, last = returns[-2 * fifth : -fifth], returns[-fifth:]
    change = float(last.mean() - before.mean())
    standard_error = math.sqrt((last.var(ddof=1) + before.var(ddof=1)) / fifth)
    if abs(change) <= 0.01 * np.ptp(returns):
        return change, "levelled off"
    if abs(change) <= 2 * standard_error:
        return change, "unclear"
    return change, "still rising" if change > 0 else "falling"
