"""The test's metrics for each variant: the headline, and every other condition beside it."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from marl_pipeline.core.metrics import CRASHED
from marl_pipeline.evaluation import cautions
from marl_pipeline.evaluation.settings import MAIN
from marl_pipeline.evaluation.summary import Metrics, label_names, over_seeds, summarize_by

Apart = Collection[tuple[str, str]]  # a variant and a condition whose episodes are not as long as its headline's


def summaries(
    episodes: pd.DataFrame, selection: dict[str, Any], metrics: Metrics = (), apart: Apart = ()
) -> dict[str, pd.DataFrame]:
    """If a selected policy has a caution, every row of its scores says so."""
    keys = ["variant", "run_seed", "checkpoint", "split", "condition", *label_names(episodes)]
    policies, conditions = summarize_by(episodes, keys, metrics), by_condition(episodes, metrics, apart)
    runs = {(name, run["run_seed"]): run for name, record in selection.items() for run in record["runs"]}
    if cautions.counts(runs.values()):
        of_rows = zip(policies["variant"], policies["run_seed"], strict=True)
        policies["caution"] = [cautions.of_runs([runs[run]]) or None for run in of_rows]
        conditions["caution"] = [cautions.of_runs(selection[name]["runs"]) or None for name in conditions["variant"]]
    return {"policies": policies, "conditions": conditions}


def by_condition(episodes: pd.DataFrame, metrics: Metrics = (), apart: Apart = ()) -> pd.DataFrame:
    """A row for each variant and condition, over the seeds' policies."""
    labels = [key for key in ("variant", "split", "condition", *label_names(episodes)) if key in episodes]
    rows = []
    for variant, of_variant in episodes.groupby("variant", sort=False):
        headline = of_variant[of_variant["condition"] == MAIN]
        for name, group in of_variant.groupby("condition", sort=False):
            summary = over_seeds(summarize_by(group, ["run_seed"], metrics), metrics)
            if (scenes := group["scene"].nunique()) > summary["episodes"]:
                summary["shared_scenes"] = scenes
            gap = {} if name == MAIN or (variant, name) in apart else _gap(group, headline)
            rows.append(group.iloc[0][labels].to_dict() | summary | gap)
    return pd.DataFrame(rows)


def _gap(rows: pd.DataFrame, headline: pd.DataFrame) -> dict[str, float]:
    """This condition minus the headline, for the same policies on the scene numbers that both ran."""
    pairs = rows.merge(
        headline, on=[key for key in ("run_seed", "scene", "split") if key in rows], suffixes=("", "_headline")
    )
    return {
        gap: round(float((pairs[column] - pairs[f"{column}_headline"]).mean()), 6) + 0.0  # never -0.0
        for column, gap in (("return", "return_gap"), (CRASHED.name, f"{CRASHED.key}_gap"))
        if column in pairs and len(pairs)
    }


def metrics(conditions: pd.DataFrame, selection: dict[str, Any] | None = None) -> dict[str, dict[str, Any]]:
    """The contents of metrics.json."""
    result: dict[str, dict[str, Any]] = {}
    for row in conditions.to_dict("records"):
        if row["condition"] == MAIN:
            numbers = {name: value for name, value in row.items() if not isinstance(value, str) and pd.notna(value)}
            flagged = cautions.counts(selection[row["variant"]]["runs"]) if selection else {}
            numbers |= {f"seeds_{caution}": count for caution, count in flagged.items()}
            result[row["variant"]] = {"return_mean": row["return_mean"], **numbers}
        elif pd.notna(row.get("return_gap")):
            result[row["variant"]].setdefault("return_gap", {})[row["condition"]] = row["return_gap"]
    return result
