"""Seeds that failed. A few seeds say little about how often that happens, so the count comes with its bound."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from marl_pipeline.evaluation import cautions
from marl_pipeline.evaluation.summary import upper_bound

ENOUGH = 0.75  # of the way from the untrained policies' validation score to the best seed's
MEANING = (
    "A seed has failed if its run broke off, it has a caution that it did not learn, or on validation scenes it got "
    f"under {ENOUGH:.0%} of the way from untrained to the variant's best seed."
)


@dataclass(frozen=True)
class FailedSeeds:
    count: int
    of: int

    @property
    def upper(self) -> float:
        return upper_bound(self.count, self.of)


def failed_seeds(runs: Sequence[Mapping[str, Any]], planned: int, key: str, untrained: float, sign: int) -> FailedSeeds:
    """`runs` are those of selection.json. `sign` is -1 if less of `key` is better, and `untrained` NaN if unknown."""
    gains = [sign * (run["validation"].get(key, untrained) - untrained) for run in runs]
    doubted = (not set(run.get("cautions", ())) <= set(cautions.OF_LIMITS) for run in runs)
    weak = (doubt or gain < ENOUGH * max(gains) for gain, doubt in zip(gains, doubted, strict=True))
    return FailedSeeds(planned - len(runs) + sum(weak), planned)
