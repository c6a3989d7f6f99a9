"""Ranking checkpoints by their validation figures, and saying why one came first."""

import math
from collections.abc import Mapping
from typing import TypeVar

from marl_pipeline.evaluation.settings import SelectSettings
from marl_pipeline.evaluation.summary import Summary, figure_of, known

K = TypeVar("K")


def _excess_risk(summary: Summary, settings: SelectSettings) -> float:
    if settings.rule != "safety_first":
        return 0.0
    return max(summary.get("collision_rate", 0.0) - settings.max_collision_rate, 0.0)


def _merit(summary: Summary, settings: SelectSettings) -> float:
    value = known(summary).get(figure_of(settings.metric))
    return -math.inf if value is None else value * (1 if settings.goal == "highest" else -1)


def ranked(scores: Mapping[K, Summary], settings: SelectSettings) -> list[K]:
    """Best first. Of equals, the one listed later wins, which among checkpoints is the one trained longer."""
    return sorted(scores, key=lambda key: (-_excess_risk(scores[key], settings), _merit(scores[key], settings)))[::-1]


def _boldest(scores: Mapping[K, Summary], settings: SelectSettings) -> K:
    """The best by the metric alone."""
    return ranked(scores, settings.model_copy(update={"rule": "return"}))[0]


def shortlist(curve: Mapping[int, Summary], settings: SelectSettings) -> list[int]:
    """The checkpoints of a run that are worth rescoring.

    The best by the metric alone is always among them, since one crash more on the curve's few scenes may be bad luck.
    """
    if settings.rule == "last":
        return [max(curve)]
    return sorted({*ranked(curve, settings)[: settings.candidates], _boldest(curve, settings), max(curve)})


def pick(scores: Mapping[K, Summary], settings: SelectSettings, noun: str) -> tuple[K, str]:
    """The best of the rescored candidates, and the reason in words."""
    best = ranked(scores, settings)[0]
    field = f"{len(scores)} {noun}{'s' if len(scores) > 1 else ''}"
    if _merit(scores[best], settings) == -math.inf:
        return best, f"The last of {field}, since no validation episode gave {settings.metric}."
    extreme = f"{settings.goal.capitalize()} validation {settings.metric}"
    if settings.rule != "safety_first" or "collision_rate" not in scores[best]:
        return best, f"{extreme} of {field}."
    limit = f"{100 * settings.max_collision_rate:g}%"
    safe = sum(not _excess_risk(summary, settings) for summary in scores.values())
    if safe == len(scores):
        reason = f"{extreme} of {field}, none with a collision rate over {limit}."
    elif safe:
        reason = f"{extreme} among the {safe} of {field} with a collision rate of at most {limit}."
    else:
        reason = f"Lowest validation collision rate of {field}; none was within the limit of {limit}."
    boldest = scores[_boldest(scores, settings)]
    if (price := boldest["return_mean"] - scores[best]["return_mean"]) >= 0.05:
        reason += f" One with a collision rate of {boldest['collision_rate']:.2%} returns {price:.1f} more."
    return best, reason
