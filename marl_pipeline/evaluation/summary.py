"""One policy's episode rows, as a handful of figures."""

import math
from collections.abc import Iterable, Sequence

import pandas as pd
from scipy.special import betaincinv

from marl_pipeline.interfaces import EVENTS

Summary = dict[str, float]
COUNTS = ("cavs", "ramp_cavs", "merged_cavs", "overrides")  # columns of driving tasks that are summed up as shares
_FIGURE_NAMES = {"crashed": "collision_rate", "mean_speed": "mean_speed"}


def figure_of(metric: str) -> str:
    """The name in a summary of a column's mean."""
    return _FIGURE_NAMES.get(metric, f"{metric}_mean")


def own_figures(names: Iterable[str]) -> list[str]:
    """Those of a summary's names that are means of a task's own metrics."""
    usual = "return_mean", "length_mean", "discounted_return_mean"
    return [name for name in names if name.endswith("_mean") and name not in usual]


def with_events(tables: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """An outside environment may tell of an event only when it happens. Where it never did, it did not happen."""
    told = [event for event in EVENTS if any(event in table for table in tables)]
    return [table.assign(**{event: 0.0 for event in told if event not in table}) for table in tables]


def joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(with_events(tables), ignore_index=True)


def collision_upper_bound(crashes: int, episodes: int) -> float:
    """The exact (Clopper-Pearson) one-sided 95% upper bound on the collision rate."""
    return 1.0 if crashes == episodes else float(betaincinv(crashes + 1, episodes - crashes, 0.95))


def summarize(rows: pd.DataFrame) -> Summary:
    """The figures of driving appear when the task reports what they need. Its other numeric columns are averaged."""
    summary: Summary = {"episodes": len(rows)}
    for name in ("return", "length"):
        values = rows[name].to_numpy()
        figures = {"mean": values.mean(), "std": values.std(), "min": values.min(), "max": values.max()}
        summary |= {f"{name}_{figure}": float(value) for figure, value in figures.items()}
    summary["discounted_return_mean"] = float(rows["discounted_return"].mean())
    if "crashed" in rows and rows["crashed"].notna().any():
        summary["crashes"] = crashes = int((rows["crashed"] > 0).sum())
        summary["collision_rate"] = crashes / len(rows)
        summary["collision_rate_upper"] = collision_upper_bound(crashes, len(rows))
    counts = COUNTS if set(COUNTS) <= set(rows) else ()
    numbers = rows.loc[:, "length":].select_dtypes(["number", "bool"]).columns
    for name in numbers.drop(["length", "crashed", "crash", "crash_lane", *counts], errors="ignore"):
        summary[figure_of(name)] = float(rows[name].mean())  # NaN if no episode has it
    if counts:
        summary["merged_share"] = float(rows["merged_cavs"].sum() / rows["ramp_cavs"].sum())
        summary["override_rate"] = float(rows["overrides"].sum() / (rows["cavs"] * rows["length"]).sum())
    return {name: round(value, 6) for name, value in summary.items()}


def known(summary: Summary) -> Summary:
    """Without the missing figures, which JSON cannot hold."""
    return {name: value for name, value in summary.items() if math.isfinite(value)}


def summarize_by(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """A row of figures for each group of episodes, in the order in which the groups first appear."""
    groups = rows.groupby([key for key in keys if key in rows], sort=False)
    return pd.DataFrame([dict(zip(groups.keys, names, strict=True)) | summarize(group) for names, group in groups])


def over_seeds(summaries: pd.DataFrame) -> Summary:
    """Combine the figures of one variant's policies.

    Seeds share scenes, so their episodes cannot be pooled for a bound: it is the largest of the policies' own.
    """
    figures = summaries.loc[:, "episodes":]
    combined = figures.mean().astype(object)
    for name in figures:
        if name.endswith(("_upper", "_max")):
            combined[name] = figures[name].max()
        elif name.endswith("_min"):
            combined[name] = figures[name].min()
    rounded = {name: round(float(value), 6) for name, value in combined.drop("crashes", errors="ignore").items()}
    return {"seeds": len(summaries), **rounded, "episodes": int(combined["episodes"])}
