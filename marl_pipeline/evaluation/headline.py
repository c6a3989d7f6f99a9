"""The test's figures for each variant: the headline, and every other condition beside it."""

from typing import Any

import pandas as pd

from marl_pipeline.evaluation import cautions
from marl_pipeline.evaluation.settings import MAIN
from marl_pipeline.evaluation.summary import over_seeds, summarize_by

POLICY_KEYS = [
    "variant",
    "run_seed",
    "checkpoint",
    "split",
    "condition",
    "density",
    "backend",
    "supervisor_horizon",
    "supervisor",
]


def summaries(episodes: pd.DataFrame, selection: dict[str, Any]) -> dict[str, pd.DataFrame]:
    """If a selected policy has a caution, every row of its scores says so."""
    policies, conditions = summarize_by(episodes, POLICY_KEYS), by_condition(episodes)
    runs = {(name, run["run_seed"]): run for name, record in selection.items() for run in record["runs"]}
    if cautions.counts(runs.values()):
        policies["caution"] = [
            cautions.of_runs([runs[run]]) or None for run in zip(policies["variant"], policies["run_seed"], strict=True)
        ]
        conditions["caution"] = [cautions.of_runs(selection[name]["runs"]) or None for name in conditions["variant"]]
    return {"policies": policies, "conditions": conditions}


def by_condition(episodes: pd.DataFrame) -> pd.DataFrame:
    """A row for each variant and condition, over the seeds' policies."""
    labels = [key for key in POLICY_KEYS if key in episodes and key not in ("run_seed", "checkpoint")]
    rows = []
    for _, of_variant in episodes.groupby("variant", sort=False):
        headline = of_variant[of_variant["condition"] == MAIN]
        for name, group in of_variant.groupby("condition", sort=False):
            figures = over_seeds(summarize_by(group, ["run_seed"]))
            rows.append(group.iloc[0][labels].to_dict() | figures | ({} if name == MAIN else _gap(group, headline)))
    return pd.DataFrame(rows)


def _gap(rows: pd.DataFrame, headline: pd.DataFrame) -> dict[str, float]:
    """This condition minus the headline, for the same policies on the scene numbers that both ran."""
    pairs = rows.merge(headline, on=["run_seed", "scene"], suffixes=("", "_headline"))
    columns = {"return": "return_gap", "crashed": "collision_rate_gap"}
    return {
        gap: round(float((pairs[column] - pairs[f"{column}_headline"]).mean()), 6) + 0.0  # never -0.0
        for column, gap in columns.items()
        if column in pairs and len(pairs)
    }


def metrics(conditions: pd.DataFrame, selection: dict[str, Any] | None = None) -> dict[str, dict[str, Any]]:
    """The contents of metrics.json."""
    result: dict[str, dict[str, Any]] = {}
    for row in conditions.to_dict("records"):
        if row["condition"] == MAIN:
            figures = {name: value for name, value in row.items() if not isinstance(value, str) and pd.notna(value)}
            flagged = cautions.counts(selection[row["variant"]]["runs"]) if selection else {}
            figures |= {f"seeds_{caution}": count for caution, count in flagged.items()}
            result[row["variant"]] = {"return_mean": row["return_mean"], **figures}
        elif pd.notna(row.get("return_gap")):
            result[row["variant"]].setdefault("return_gap", {})[row["condition"]] = row["return_gap"]
    return result
