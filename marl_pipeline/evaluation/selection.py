"""Ranking checkpoints by their validation figures, and saying why one came first."""

import math
from collections.abc import Callable, Mapping
from typing import TypeVar

from marl_pipeline.evaluation import cautions
from marl_pipeline.evaluation.settings import SelectSettings
from marl_pipeline.evaluation.summary import Summary, figure_of, known
from marl_pipeline.wording import amount

K = TypeVar("K")
LEARNT_SHARE = 0.1  # of the way from the untrained checkpoint to the run's best


def _excess_risk(summary: Summary, settings: SelectSettings) -> float:
    if settings.rule != "safety_first":
        return 0.0
    return max(summary.get("collision_rate", 0.0) - settings.max_collision_rate, 0.0)


def _merit(summary: Summary, settings: SelectSettings) -> float:
    value = known(summary).get(figure_of(settings.metric))
    return -math.inf if value is None else value * (1 if settings.goal == "highest" else -1)


def doubts(
    curve: Mapping[int, Summary], settings: SelectSettings, stands_still: Callable[[Summary], bool], warm_start: bool
) -> dict[int, str]:
    """The checkpoints of a run that may be safe for the wrong reason, each with its caution."""
    found = {checkpoint: cautions.STANDS_STILL for checkpoint, summary in curve.items() if stands_still(summary)}
    if warm_start:  # its first checkpoint has been trained elsewhere
        return found
    merits = {checkpoint: _merit(summary, settings) for checkpoint, summary in curve.items()}
    enough = merits[0] + LEARNT_SHARE * (max(merits.values()) - merits[0])  # NaN if the first lacks the metric
    unlearnt = {checkpoint: cautions.NOT_LEARNT for checkpoint, merit in merits.items() if merit <= enough}
    return found | unlearnt | {0: cautions.UNTRAINED}


def cautions_of(summary: Summary, doubt: str | None, settings: SelectSettings) -> list[str]:
    return [cautions.OVER_LIMIT] * bool(_excess_risk(summary, settings)) + ([doubt] if doubt else [])


def ranked(scores: Mapping[K, Summary], settings: SelectSettings, doubted: Mapping[K, str] | None = None) -> list[K]:
    """Best first. Of equals, the one listed later wins, which among checkpoints is the one trained longer."""

    def standing(key: K) -> tuple[bool, bool, float, float]:
        doubt = (doubted or {}).get(key) if _puts_safety_first(scores[key], settings) else None
        safety, merit = -_excess_risk(scores[key], settings), _merit(scores[key], settings)
        return doubt != cautions.UNTRAINED, doubt is None, safety, merit

    return sorted(scores, key=standing)[::-1]


def _puts_safety_first(summary: Summary, settings: SelectSettings) -> bool:
    return settings.rule == "safety_first" and "collision_rate" in summary


def _boldest(scores: Mapping[K, Summary], settings: SelectSettings) -> K:
    """The best by the metric alone."""
    return ranked(scores, settings.model_copy(update={"rule": "return"}))[0]


def shortlist(
    curve: Mapping[int, Summary], settings: SelectSettings, doubted: Mapping[int, str] | None = None
) -> list[int]:
    """The checkpoints of a run that are worth rescoring.

    The best by the metric alone is always among them, since one crash more on the curve's few scenes may be bad luck.
    """
    if settings.rule == "last":
        return [max(curve)]
    return sorted({*ranked(curve, settings, doubted)[: settings.candidates], _boldest(curve, settings), max(curve)})


def pick(
    scores: Mapping[K, Summary], settings: SelectSettings, noun: str, doubted: Mapping[K, str] | None = None
) -> tuple[K, str]:
    """The best of the rescored candidates, and the reason in words."""
    best, doubted = ranked(scores, settings, doubted)[0], doubted or {}
    aside = []
    if _puts_safety_first(scores[best], settings):
        aside = [
            key for key in scores if key in doubted and (best not in doubted or doubted[key] == cautions.UNTRAINED)
        ]
    reason = _reason({key: scores[key] for key in scores if key == best or key not in aside}, best, settings, noun)
    if why := dict.fromkeys(cautions.WORDS[doubted[key]] for key in aside if key != best):
        reason += f" Passed over: {len(aside)} more ({', '.join(why)})."
    return best, reason


def _reason(scores: Mapping[K, Summary], best: K, settings: SelectSettings, noun: str) -> str:
    field = f"{len(scores)} {noun}{'s' if len(scores) > 1 else ''}"
    if _merit(scores[best], settings) == -math.inf:
        return f"The last of {field}, since no validation episode gave {settings.metric}."
    extreme = f"{settings.goal.capitalize()} validation {settings.metric}"
    if not _puts_safety_first(scores[best], settings):
        return f"{extreme} of {field}."

    limit = f"{100 * settings.max_collision_rate:g}%"
    safe = sum(not _excess_risk(summary, settings) for summary in scores.values())
    if safe == len(scores):
        reason = f"{extreme} of {field}, none with a collision rate over {limit}."
    elif safe:
        reason = f"{extreme} among the {safe} of {field} with a collision rate of at most {limit}."
    else:
        reason = f"Lowest validation collision rate of {field}; none was within the limit of {limit}."
    boldest = scores[_boldest(scores, settings)]
    price = amount(boldest["return_mean"] - scores[best]["return_mean"], like=boldest["return_mean"])
    if float(price) > 0:
        reason += f" One with a collision rate of {boldest['collision_rate']:.2%} returns {price} more."
    return reason
