"""The difference between two sides that met the same scenes, and how sure it is.

Its variance has a part for each side's seeds and one for the scenes. They share one Student's t, at Satterthwaite's
degrees of freedom, but no more than the seeds have. benchmarks/verdicts.py has the simulation that chose this.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from marl_pipeline.stats.intervals import Estimate, Variance

FEWEST_SEEDS = 3  # for a bounded interval: the error rates were measured from here up


class Side(NamedTuple):
    scores: np.ndarray  # [seeds, scenes], NaN where a seed did not play a scene or an episode lacks the metric
    trained: bool = True  # or else it is one fixed driver, which has no seeds to differ


@dataclass(frozen=True)
class Difference:
    value: float
    seeds: tuple[Variance, ...]  # of each trained side
    scenes: Variance
    unseen: float = 0.0  # for a rate: how far one more scene with the event would move the value
    rate: float = 0.0  # for a rate: of the event, on the side that has more of it
    sides: tuple["Difference", ...] = ()  # for a rate: the first side's, its complement, and the same of the second

    @property
    def bound(self) -> float:
        """On its size."""
        return 1.0 if self.unseen else math.inf

    @property
    def fewest_seeds(self) -> int | None:
        return min((part.freedom + 1 for part in self.seeds), default=None)

    @property
    def is_bounded(self) -> bool:
        return (self.fewest_seeds or FEWEST_SEEDS) >= FEWEST_SEEDS and self.scenes.freedom > 0

    @property
    def _spread(self) -> tuple[float, float]:
        """The variance, and its degrees of freedom."""
        parts = (*self.seeds, self.scenes)
        if not (total := sum(part.value for part in parts)):
            return 0.0, min(part.freedom for part in parts)
        satterthwaite = 1 / sum((part.value / total) ** 2 / part.freedom for part in parts)
        # A few seeds that happen to agree would otherwise borrow the certainty of thousands of scenes.
        return total, min(satterthwaite, sum(part.freedom for part in self.seeds) or math.inf)

    def interval(self, level: float) -> tuple[float, float]:
        """It misses the truth with a chance of `level`."""
        if not self.is_bounded:
            return -self.bound, self.bound
        (variance, freedom), size = self._spread, abs(self.value)
        square = (t_squared := special.stdtrit(freedom, level / 2) ** 2) * variance
        # A rate's variance grows with it. So, as in Wilson's interval, a greater size than the one seen is tested with
        # the variance that it would have. Two sides without a crash are then not known to be equal.
        if slope := special.ndtri(level / 2) ** 2 * self.unseen:
            slope += t_squared * sum(part.value for part in self.seeds) / (self.rate + slope)
        far = size + slope / 2 + math.sqrt(slope**2 / 4 + square)
        near = size - math.sqrt(square)
        if near <= 0 <= (root := slope**2 / 4 - 2 * slope * size + square):
            near = min(near, size - slope / 2 - math.sqrt(root))
        low, high = (near, far) if self.value >= 0 else (-far, -near)
        least, most = self._possible(level)
        return max(low, least) + 0.0, min(high, most) + 0.0

    def _possible(self, level: float) -> tuple[float, float]:
        """No rate can lie further below another than that one lies above zero. These bounds seldom miss."""
        if not self.sides:
            return -self.bound, self.bound
        first, not_first, second, not_second = (side.interval(level / 10)[1] for side in self.sides)
        return -min(second, not_first), min(first, not_second)

    def p_value(self, beyond: float = 0.0) -> float:
        """The level at which the interval's near end just reaches this size."""
        if not self.is_bounded or (excess := abs(self.value) - beyond) <= 0:
            return 1.0
        variance, freedom = self._spread
        return float(2 * special.stdtr(freedom, -excess / math.sqrt(variance))) if variance else 0.0

    def with_seeds(self, count: int) -> Self:
        """As it would be with at least so many seeds a side, if they differed as these do."""
        parts = (
            Variance(part.value * (part.freedom + 1) / count, count - 1) if count > part.freedom + 1 else part
            for part in self.seeds
        )
        return replace(self, seeds=tuple(parts))


def difference(first: Side, second: Side, is_rate: bool = False) -> Difference | None:
    """None if no scene has a score from both."""
    if not ((found := _difference(first, second, is_rate)) and is_rate):
        return found
    shared = np.isfinite(first.scores).any(axis=0) & np.isfinite(second.scores).any(axis=0)
    rates = (side._replace(scores=one[:, shared]) for side in (first, second) for one in (side.scores, 1 - side.scores))
    return replace(found, sides=tuple(filter(None, (_alone(rate, True) for rate in rates))))


def _alone(side: Side, is_rate: bool) -> Difference | None:
    return _difference(side, Side(np.zeros((1, side.scores.shape[1])), trained=False), is_rate)


def _difference(first: Side, second: Side, is_rate: bool) -> Difference | None:
    shared = np.isfinite(first.scores).any(axis=0) & np.isfinite(second.scores).any(axis=0)
    if not shared.any():
        return None
    tables = [table[np.isfinite(table).any(axis=1)] for table in (first.scores[:, shared], second.scores[:, shared])]
    by_scene = np.nanmean(tables[0], axis=0) - np.nanmean(tables[1], axis=0)
    by_scene[abs(by_scene) < 1e-12] = 0  # means of equal scores over unequal counts of seeds
    trained = [table for table, side in zip(tables, (first, second), strict=True) if side.trained]
    return Difference(
        float(by_scene.mean()),
        tuple(_of_mean(np.nanmean(table, axis=1)) for table in trained),
        _of_mean(by_scene),
        _unseen(by_scene) if is_rate else 0.0,
        float(max(min(mean, 1 - mean) for mean in map(np.nanmean, tables))) if is_rate else 0.0,
    )


def mean_interval(scores: np.ndarray, is_rate: bool = False) -> tuple[float, float, float] | None:
    """One side's mean and its 95% interval: that of `intervals.estimate`, in closed form, and wider for rare events."""
    if not (found := _alone(Side(scores), is_rate)):
        return None
    # The mean of the seeds' means, as in every other table, even where some episodes lack the metric.
    found = replace(found, value=float(np.nanmean(scores[np.isfinite(scores).any(axis=1)], axis=1).mean()))
    low, high = Estimate(found.value, tuple(part for part in (*found.seeds, found.scenes) if part.freedom)).interval
    slope = special.ndtri(0.025) ** 2 * found.unseen
    wider = slope / 2 + math.hypot(slope / 2, high - found.value)
    return (found.value, low, found.value + wider) if found.value < 0.5 else (found.value, found.value - wider, high)


def _of_mean(values: np.ndarray) -> Variance:
    return Variance(float(values.var(ddof=1)) / len(values) if len(values) > 1 else 0.0, len(values) - 1)


def _unseen(by_scene: np.ndarray) -> float:
    """A scene may crash one seed or all. Take the usual share, counting one more scene that crashes all."""
    return float((np.square(by_scene).sum() + 1) / (abs(by_scene).sum() + 1) / len(by_scene))
