"""One policy's episode rows, as a handful of figures."""

import pandas as pd
from scipy.special import betaincinv

Summary = dict[str, float]


def collision_upper_bound(crashes: int, episodes: int) -> float:
    """The exact (Clopper-Pearson) one-sided 95% upper bound on the collision rate."""
    return 1.0 if crashes == episodes else float(betaincinv(crashes + 1, episodes - crashes, 0.95))


def summarize(rows: pd.DataFrame) -> Summary:
    """The figures of driving appear when the task reports what they need."""
    summary: Summary = {"episodes": len(rows)}
    for name in ("return", "length"):
        values = rows[name].to_numpy()
        figures = {"mean": values.mean(), "std": values.std(), "min": values.min(), "max": values.max()}
        summary |= {f"{name}_{figure}": float(value) for figure, value in figures.items()}
    summary["discounted_return_mean"] = float(rows["discounted_return"].mean())
    if "crashed" in rows:
        summary["crashes"] = crashes = int(rows["crashed"].sum())
        summary["collision_rate"] = crashes / len(rows)
        summary["collision_rate_upper"] = collision_upper_bound(crashes, len(rows))
    if "mean_speed" in rows:
        summary["mean_speed"] = float(rows["mean_speed"].mean())
    if "merged_cavs" in rows:
        summary["merged_share"] = float(rows["merged_cavs"].sum() / rows["ramp_cavs"].sum())
    if "overrides" in rows:
        summary["override_rate"] = float(rows["overrides"].sum() / (rows["cavs"] * rows["length"]).sum())
    return {name: round(value, 6) for name, value in summary.items()}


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
