"""A task declares each of its metrics once. Summaries, selection, tables, figures and MLflow read that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Reduction = Literal["last", "mean", "sum", "max", "min"]
REWARD_TERM = "reward_"  # starts the name of a training log's column for one term of the reward


@dataclass(frozen=True)
class Metric:
    name: str  # its column in the episode rows
    label: str = ""
    unit: str = ""
    better: Literal["highest", "lowest"] | None = None
    is_rate: bool = False  # from 0 to 1, and shown as a percentage
    over_steps: Reduction = "last"  # how an episode's values become one
    # How episodes become one value: their mean; a count with an exact bound on its rate; or not at all, as for text.
    over_episodes: Literal["mean", "bounded", "none"] = "mean"
    per: tuple[str, ...] = ()  # instead of a mean, its sum over the sum of these columns' product
    summarised_as: str = ""  # if not <name>_mean
    counted_as: str = ""  # the name of a bounded one's count
    decimals: int | None = None  # or else four digits
    least: float = -math.inf  # that it can be
    most: float = math.inf
    optional: bool = False  # an event that the environment may never tell of; then it has no column
    group: str = ""  # those with one have a table and a figure of their own, which keeps the main tables narrow

    @property
    def key(self) -> str:
        """Its name in a summary."""
        return self.summarised_as or f"{self.name}_mean"

    @property
    def count_key(self) -> str:
        return self.counted_as or f"{self.name}_count"

    @property
    def heading(self) -> str:
        return ", ".join(filter(None, [self.label or self.name, self.unit]))

    @property
    def noun(self) -> str:
        """Inside a sentence."""
        return " ".join(word if word.isupper() else word.lower() for word in self.label.split()) or self.name

    @property
    def columns(self) -> tuple[str, ...]:
        return self.name, *self.per

    @property
    def limits(self) -> tuple[float, float]:
        return (0, 1) if self.is_rate else (self.least, self.most)

    def shown(self, value: float) -> str:
        if self.is_rate:
            return f"{value:.{1 if self.decimals is None else self.decimals}%}"
        return f"{value:.4g}" if self.decimals is None else f"{value:.{self.decimals}f}"


Metrics = Sequence[Metric]
RETURN = Metric("return", "Return", better="highest")
# The columns that every task has.
TOTALS = RETURN, Metric("discounted_return", "Discounted return", better="highest"), Metric("length", "Length", least=1)
CRASHED = Metric(
    "crashed",
    "Collisions",
    better="lowest",
    is_rate=True,
    over_steps="max",
    over_episodes="bounded",
    summarised_as="collision_rate",
    counted_as="crashes",
    decimals=2,
)
# What environments commonly tell in `info`.
EVENTS = (
    CRASHED,
    Metric("is_success", "Solved (is_success)", better="highest", is_rate=True),
    Metric("solved", "Solved", better="highest", is_rate=True),
)
CUT_SHORT = Metric("cut_short", "Cut short", better="lowest", is_rate=True)  # by a step limit that nobody chose


def among(metrics: Metrics, name: str) -> Metric:
    """Its declaration, or a plain one."""
    return next((metric for metric in (*metrics, *TOTALS) if metric.name == name), Metric(name))


def standard_or_plain(name: str) -> Metric:
    return among((*EVENTS, CUT_SHORT), name)
