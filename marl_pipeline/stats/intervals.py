"""95% intervals for a score that varies both with the training seed and with the test scenes.

Seeds and scenes are resampled separately, and each part of the variance gets Student's t at its own degrees of
freedom. With few seeds a plain percentile bootstrap is far too narrow; benchmarks/coverage.py compares them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 1000
_VALUES_AT_ONCE = 2_000_000  # bounds the memory of resampling

Statistic = Callable[[np.ndarray], np.ndarray]  # [..., seeds, scenes] to [...]


def mean(scores: np.ndarray) -> np.ndarray:
    return scores.mean(axis=(-2, -1))


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """The mean of the middle half of all episodes."""
    return stats.trim_mean(scores.reshape(*scores.shape[:-2], -1), 0.25, axis=-1)


class Variance(NamedTuple):
    value: float
    freedom: int


@dataclass(frozen=True)
class Estimate:
    value: float
    variances: tuple[Variance, ...]

    def half_width(self) -> float:
        """Banerjee's bound, which keeps its level however the variance is split between the parts."""
        return math.sqrt(sum(stats.t.isf(0.025, part.freedom) ** 2 * part.value for part in self.variances))

    @property
    def interval(self) -> tuple[float, float]:
        """NaN when there was nothing to resample."""
        half_width = self.half_width() if self.variances else math.nan
        return self.value - half_width, self.value + half_width

    def columns(self, name: str) -> dict[str, float]:
        low, high = self.interval
        return {name: self.value, f"{name}_low": low, f"{name}_high": high}


def estimate(scores: np.ndarray, statistic: Statistic = mean, resamples: int = RESAMPLES) -> Estimate:
    """`scores` is [seeds, scenes]. With one seed, the interval is for that one policy."""
    parts = (*_variance(scores, statistic, 0, resamples), *_variance(scores, statistic, 1, resamples))
    return Estimate(float(statistic(scores)), parts)


def _variance(scores: np.ndarray, statistic: Statistic, axis: int, resamples: int) -> tuple[Variance, ...]:
    count = scores.shape[axis]
    if count < 2:
        return ()

    def of_picks(picks: np.ndarray) -> np.ndarray:
        return statistic(scores[picks] if axis == 0 else np.moveaxis(scores[:, picks], 0, -2))

    result = stats.bootstrap(
        (np.arange(count),),
        lambda picks, axis: of_picks(picks),
        n_resamples=resamples,
        batch=max(_VALUES_AT_ONCE // scores.size, 1),
        method="percentile",
        rng=np.random.default_rng(0),
    )
    # Resampling n things understates their variance by (n - 1) / n.
    return (Variance(result.standard_error**2 * count / (count - 1), count - 1),)
