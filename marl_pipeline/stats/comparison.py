"""Whether one variant is better than another, from their returns on the same test scenes."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from marl_pipeline.stats.intervals import mean_difference

ALPHA = 0.05
FEWEST_SEEDS = 3  # for a verdict: the intervals' coverage was measured from here up


def score_table(episodes: pd.DataFrame) -> pd.DataFrame:
    """Returns, with a row for each seed and a column for each scene."""
    return episodes.pivot(index="run_seed", columns="scene", values="return")


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjust p-values so that the chance of any false verdict among them all stays within their level."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def compare(scores: Mapping[str, pd.DataFrame], pairs: Iterable[tuple[str, str]]) -> pd.DataFrame:
    """A row for each pair that has scenes in common. `scores` holds each variant's `score_table`."""
    rows = []
    for variant, other in pairs:
        first, second = scores[variant].align(scores[other], join="inner", axis=1)
        if first.shape[1]:
            rows.append({"variant": variant, "other": other, **_compare_pair(first.to_numpy(), second.to_numpy())})
    table = pd.DataFrame(rows)
    if rows:
        table["p_holm"] = holm(table["p"].to_numpy())
        table["verdict"] = [_verdict(row) for row in table.to_dict("records")]
    return table


def _compare_pair(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    difference = mean_difference(first, second)
    wins = stats.mannwhitneyu(first.mean(axis=1), second.mean(axis=1), method="asymptotic").statistic
    return {
        "seeds": min(len(first), len(second)),
        "scenes": first.shape[1],
        **difference.columns("difference"),
        "probability_of_improvement": wins / (len(first) * len(second)),
        "scenes_won": (np.sign(first.mean(axis=0) - second.mean(axis=0)).mean() + 1) / 2,
        "p": difference.p_value,
    }


def _verdict(row: dict[str, Any]) -> str:
    if row["seeds"] < FEWEST_SEEDS:
        return "inconclusive: too few seeds"
    if row["p_holm"] >= ALPHA:
        return "inconclusive"
    return "better" if row["difference"] > 0 else "worse"
