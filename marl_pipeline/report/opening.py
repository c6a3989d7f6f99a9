"""The sentences with which the report opens."""

from typing import Any

import pandas as pd

from marl_pipeline.evaluation.comparison import FEWEST_SEEDS
from marl_pipeline.report.results import Results

COMFORTABLE_SEEDS = 5


def sentences(results: Results, headline: pd.DataFrame) -> list[str]:
    """The result on each scenario."""
    sentences = []
    for scenario, rows in headline[~headline["scripted"]].groupby("scenario", sort=False):
        best: dict[str, Any] = rows.loc[rows["return_mean"].idxmax()].to_dict()
        how = results.headline_conditions[best["variant"]].task.describe().removeprefix(scenario).strip(", ")
        verb = f"had the highest test return of {len(rows)} variants:" if len(rows) > 1 else "reached a test return of"
        text = f"On {scenario}, “{best['variant']}”{f' ({how})' if how else ''} {verb} {best['return_mean']:.1f}"
        if pd.notna(best["return_mean_low"]):
            text += f" (95% interval {best['return_mean_low']:.1f} to {best['return_mean_high']:.1f})"
        if "collision_rate" in best:
            text += f", with a collision rate of {best['collision_rate']:.2%}"
            text += f" (95% upper bound {best['collision_rate_upper']:.2%})"
        sentences.append(f"{text}.")
    return sentences


def seeds_note(results: Results) -> str:
    fewest = min(len(record["runs"]) for record in results.selection.values())
    if fewest == 1:
        return "Too few seeds: with one, an interval covers only the scenes, and says nothing of another training run."
    if fewest < FEWEST_SEEDS:
        return f"Too few seeds: with {fewest}, the intervals are very wide, and no comparison gets a verdict."
    if fewest < COMFORTABLE_SEEDS:
        return (
            f"With only {fewest} seeds, intervals are wide and small differences stay inconclusive. Prefer 5 or more."
        )
    return ""
