"""One of `select.limits`, with both its ends spelt out."""

import math
from typing import NamedTuple

from marl_pipeline.core.metrics import Metric
from marl_pipeline.evaluation.settings import Limit
from marl_pipeline.evaluation.summary import Summary, known

NO_VALUE = 1000.0  # a miss that is worse than most, and finite, so that the other limits still rank


class Bound(NamedTuple):
    metric: Metric
    low: float
    high: float

    @classmethod
    def of(cls, metric: Metric, limit: float | Limit) -> "Bound":
        if not isinstance(limit, Limit):
            limit = Limit(max=limit) if metric.better == "lowest" else Limit(min=limit)
        return cls(metric, -math.inf if limit.min is None else limit.min, math.inf if limit.max is None else limit.max)

    def excess(self, summary: Summary) -> float:
        """As a share of the limit, so that those of several metrics can be added. No value at all misses it."""
        if (value := known(summary).get(self.metric.key)) is None:
            return NO_VALUE
        nearest = min(max(value, self.low), self.high)
        return abs(value - nearest) / (abs(nearest) or 1)

    def __str__(self) -> str:
        ends = {"at least": self.low, "at most": self.high}
        return f"{self.metric.name} " + " and ".join(
            f"{word} {end:g}" for word, end in ends.items() if math.isfinite(end)
        )
