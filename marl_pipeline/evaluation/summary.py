"""One policy's episode rows, summed up as its task declares."""

import math
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from marl_pipeline.core.metrics import CRASHED, TOTALS, Metric, among
from marl_pipeline.core.wording import amount, plural
from marl_pipeline.evaluation.settings import Condition
from marl_pipeline.tasks.extras import Description
from marl_pipeline.tasks.settings import metrics_of

Summary = dict[str, float]
Metrics = Sequence[Metric]  # where none are given, the standard and built-in ones


def labelled(columns: pd.DataFrame, condition: Condition) -> pd.DataFrame:
    """Episode rows, from the scene numbers and what the evaluator measured in each."""
    labels = {
        "split": condition.split,
        "condition": condition.name,
        "scene": columns["scene"],
        "actions": condition.actions,
    }
    return pd.DataFrame(labels | Description.of(condition.task).labels() | dict(columns.items()))


def label_names(rows: pd.DataFrame) -> list[str]:
    """The columns that repeat the task's settings."""
    return list(rows.loc[:, "actions":"return"].columns[1:-1]) if "actions" in rows else []


def settled(tables: Sequence[pd.DataFrame], metrics: Metrics) -> list[pd.DataFrame]:
    """An optional event has a column if any of these episodes told of it. In the others it did not happen."""
    optional = [metric.name for metric in metrics if metric.optional]
    told = [name for name in optional if any(name in table and table[name].notna().any() for table in tables)]
    return [
        table.drop(columns=[name for name in optional if name not in told], errors="ignore").fillna(
            dict.fromkeys(told, 0.0)
        )
        for table in tables
    ]


def metric_named(name: str, metrics: Metrics = ()) -> Metric:
    return among(metrics or metrics_of(), name)


def metrics_in(keys: Collection[str], metrics: Metrics = ()) -> list[Metric]:
    """The task's metrics among a summary's keys, in their order."""
    declared = {metric.key: metric for metric in metrics or metrics_of()}
    found = (
        declared.get(key) or Metric(key.removesuffix("_mean"))
        for key in keys
        if key in declared or key.endswith("_mean")
    )
    return [metric for metric in found if all(metric.name != total.name for total in TOTALS)]


def upper_bound(events: int, episodes: int) -> float:
    """The exact (Clopper-Pearson) one-sided 95% upper bound on an event's rate."""
    return 1.0 if events == episodes else float(betaincinv(events + 1, episodes - events, 0.95))


def summarize(rows: pd.DataFrame, metrics: Metrics = ()) -> Summary:
    summary: Summary = {"episodes": len(rows)}
    for name in ("return", "length"):
        values = rows[name].to_numpy()
        spread = {"mean": values.mean(), "std": values.std(), "min": values.min(), "max": values.max()}
        summary |= {f"{name}_{statistic}": float(value) for statistic, value in spread.items()}
    summary["discounted_return_mean"] = float(rows["discounted_return"].mean())

    present = [metric for metric in metrics or metrics_of() if set(metric.columns) <= set(rows)]
    for metric in (one for one in present if one.over_episodes == "bounded" and rows[one.name].notna().any()):
        summary[metric.count_key] = events = int((rows[metric.name] > 0).sum())
        summary[metric.key], summary[f"{metric.key}_upper"] = events / len(rows), upper_bound(events, len(rows))
    otherwise = {name for one in present if one.per or one.over_episodes != "mean" for name in one.columns}
    for name in rows.loc[:, "length":].select_dtypes(["number", "bool"]).columns[1:]:
        if name not in otherwise:
            summary[metric_named(name, metrics).key] = float(rows[name].mean())  # NaN if no episode has it
    for metric in (one for one in present if one.per):
        whole = np.prod([rows[name].to_numpy() for name in metric.per], axis=0).sum()
        summary[metric.key] = float(rows[metric.name].sum() / whole) if whole else math.nan
    return {name: round(value, 6) for name, value in summary.items()}


def known(summary: Summary) -> Summary:
    """Without the missing metrics, which JSON cannot hold."""
    return {name: value for name, value in summary.items() if math.isfinite(value)}


def in_words(validation: Summary) -> str:
    crashes = f" and {validation[CRASHED.key]:.2%} collisions" if CRASHED.key in validation else ""
    scenes = plural(int(validation["episodes"]), "validation scene")
    return f"a return of {amount(validation['return_mean'])}{crashes} on {scenes}"


def mean_of(summaries: Sequence[Summary]) -> Summary:
    return known(pd.DataFrame(summaries).mean().round(6).to_dict())


def summarize_by(rows: pd.DataFrame, keys: list[str], metrics: Metrics = ()) -> pd.DataFrame:
    """A summary of each group of episodes, in the order in which the groups first appear."""
    groups = rows.groupby([key for key in keys if key in rows], sort=False, dropna=False)
    return pd.DataFrame(
        [dict(zip(groups.keys, names, strict=True)) | summarize(group, metrics) for names, group in groups]
    )


def over_seeds(summaries: pd.DataFrame, metrics: Metrics = ()) -> Summary:
    """Combine the summaries of one variant's policies.

    Seeds share scenes, so their episodes cannot be pooled for a bound: it is the largest of the policies' own.
    """
    counts = [one.count_key for one in metrics or metrics_of() if one.over_episodes == "bounded"]
    values = summaries.loc[:, "episodes":].drop(columns=[*counts, "caution"], errors="ignore")
    combined = {
        name: column.max()
        if name.endswith(("_upper", "_max"))
        else column.min()
        if name.endswith("_min")
        else column.mean()
        for name, column in values.items()
    }
    rounded = {name: round(float(value), 6) for name, value in combined.items()}
    return {"seeds": len(summaries), **rounded, "episodes": int(combined["episodes"])}
