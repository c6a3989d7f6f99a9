"""Limits on a metric's mean, which training and selection keep."""

import math
from typing import Annotated, Any, NamedTuple, Self

from pydantic import TypeAdapter, WrapValidator, model_validator

from marl_pipeline.core.metrics import Metric
from marl_pipeline.core.settings import Float, Settings


class Limit(Settings):
    max: Float | None = None
    """The metric's mean may be at most this."""
    min: Float | None = None
    """And at least this."""

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.max is None and self.min is None:
            raise ValueError("needs max or min")
        if self.max is not None and self.min is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


def _limit_from(value: Any, validate: Any) -> Any:
    """Without the union's errors, which would speak of both forms."""
    return Limit.model_validate(value) if isinstance(value, dict | Limit) else TypeAdapter(Float).validate_python(value)


Limits = dict[str, Annotated[Float | Limit, WrapValidator(_limit_from)]]  # a bare number is the worst allowed


class Bound(NamedTuple):
    metric: Metric
    low: float
    high: float

    @classmethod
    def of(cls, metric: Metric, limit: float | Limit) -> "Bound":
        if not isinstance(limit, Limit):
            limit = Limit(max=limit) if metric.better == "lowest" else Limit(min=limit)
        return cls(metric, -math.inf if limit.min is None else limit.min, math.inf if limit.max is None else limit.max)

    def excess(self, value: float) -> float:
        """As a share of the limit, so that those of several metrics can be added."""
        nearest = min(max(value, self.low), self.high)
        return abs(value - nearest) / (abs(nearest) or 1)

    def __str__(self) -> str:
        ends = {"at least": self.low, "at most": self.high}
        return f"{self.metric.name} " + " and ".join(
            f"{word} {end:g}" for word, end in ends.items() if math.isfinite(end)
        )
