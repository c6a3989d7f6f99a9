"""Figures over the course of training."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from marl_pipeline.core.files import slug
from marl_pipeline.core.metrics import CRASHED
from marl_pipeline.evaluation.stretches import STRETCHES, episode_means, update_means
from marl_pipeline.evaluation.summary import metrics_in
from marl_pipeline.report.charts import EPISODES, Figure, by_scenario, colour, panels
from marl_pipeline.report.results import Results


def _banded(results: Results, data: pd.DataFrame, title: str, form: str = ".4~g") -> Any:
    """`data` has mean, std, min and max for each variant and checkpoint."""
    is_share = form.endswith("%")
    band = pd.DataFrame({"low": data["mean"] - data["std"], "high": data["mean"] + data["std"]})
    data = data.join(band.clip(0, 1) if is_share else band)

    def y(field: str) -> alt.Y:
        axis = alt.Axis(format="~%") if is_share else alt.Axis()
        return alt.Y(f"{field}:Q", title=title, scale=alt.Scale(zero=False), axis=axis)

    def draw(base: alt.Chart, color: alt.Color) -> Any:
        base = base.encode(x=EPISODES, color=color)
        tips = [alt.Tooltip(f"{name}:Q", format=form) for name in ("mean", "std", "min", "max")]
        return alt.layer(
            base.mark_area(opacity=0.16, clip=True).encode(y=y("low"), y2="high:Q"),
            *(base.mark_line(strokeDash=[4, 3], strokeWidth=0.8, clip=True).encode(y=y(end)) for end in ("min", "max")),
            base.mark_line(strokeWidth=2, clip=True).encode(y=y("mean")),
            base.mark_circle(opacity=0, size=120, clip=True).encode(
                y=y("mean"), tooltip=["variant:N", "checkpoint:Q", *tips]
            ),
        )

    return by_scenario(results.scenarios, data, draw)


def _across_seeds(curves: pd.DataFrame, key: str) -> pd.DataFrame:
    groups = curves.groupby(["variant", "checkpoint"])[key]
    return groups.agg(["mean", "std", "min", "max"]).fillna({"std": 0}).reset_index()


def learning_curves(results: Results) -> list[Figure]:
    curves = results.curves
    of_seeds = (
        "The line is the mean of the seeds, the band one standard deviation between them, and the dashes the lowest "
        "and highest."
    )
    returns = _banded(results, _across_seeds(curves, "return_mean"), "Validation return")
    figures = [Figure.of("learning_curves", returns, f"{results.curve_text} {of_seeds}")]
    for metric in metrics_in(curves.columns, results.metrics):
        if not metric.per:  # a share of counts is in the tables
            form, name = (
                ".1%" if metric.is_rate else ".4~g",
                "collision_curves" if metric.name == CRASHED.name else f"curves_{slug(metric.key)}",
            )
            chart = _banded(results, _across_seeds(curves, metric.key), f"Validation: {metric.heading}", form)
            figures.append(Figure.of(name, chart, f"{results.curve_text} {of_seeds}"))
    return figures


def episode_spread(results: Results) -> Figure:
    curves = results.curves.assign(square=results.curves["return_std"] ** 2 + results.curves["return_mean"] ** 2)
    figures = {
        "mean": ("return_mean", "mean"),
        "square": ("square", "mean"),
        "min": ("return_min", "min"),
        "max": ("return_max", "max"),
    }
    data = curves.groupby(["variant", "checkpoint"]).agg(**figures).reset_index()
    data["std"] = np.sqrt((data.pop("square") - data["mean"] ** 2).clip(lower=0))
    caption = (
        f"{results.curve_text} The line is the mean return, the band one standard deviation between single episodes, "
        "the dashes the worst and the best episode."
    )
    return Figure.of("episode_spread", _banded(results, data, "Validation return of an episode"), caption)


def _stretch_means(results: Results, variant: str, log: str) -> pd.DataFrame:
    budget, task, tables = results.budget(variant), results.headline_conditions[variant].task, []
    for seed in (seed for name, seed in results.runs if name == variant):
        if len(rows := results.log(variant, seed, log)):
            means = (
                episode_means(rows, task, budget)
                if log == "episodes"
                else update_means(rows, budget, results.training(variant).unit)
            )
            tables.append(means.reset_index().assign(variant=variant, run_seed=seed))
    return pd.concat(tables) if tables else pd.DataFrame()


def training_curves(results: Results) -> list[Figure]:
    means = pd.concat(_stretch_means(results, name, "episodes") for name in results.selection)
    caption = (
        f"Training split, the exploring policy as it learns, so no checkpoint; n = {results.seeds_text}, each averaged "
        f"over {STRETCHES} stretches of its episodes. The band is one standard deviation between the seeds, the dashes "
        "the lowest and highest. Exploration lowers these scores: quote the test instead."
    )
    titles = {"return": "Training return", "length": "Training episode length"}
    titles |= {metric.name: f"Training: {metric.heading}" for metric in results.metrics if not metric.is_rate}
    return [
        Figure.of(f"training_{slug(name)}", _banded(results, _across_seeds(means, name), title), caption)
        for name, title in titles.items()
        if name in means
    ]


def diagnostics(results: Results, variant: str) -> Figure | None:
    means = _stretch_means(results, variant, "updates")
    if means.empty:
        return None
    means["seed"] = "seed " + means.pop("run_seed").astype(str)
    seeds, charts = list(means["seed"].unique()), {}
    for name in means.columns.drop(["checkpoint", "variant", "seed"]):
        data = means[["checkpoint", "seed"]].assign(value=means[name]).round(6)
        color = colour("seed", seeds, columns=3)
        charts[name] = (
            alt.Chart(data)
            .mark_line(strokeWidth=1.3, tooltip=True)
            .encode(x=EPISODES, y=alt.Y("value:Q", title=None, scale=alt.Scale(zero=False)), color=color)
        )
    caption = (
        f"Training split, the learner's updates, so no checkpoint; a line for each of n = {len(seeds)} seeds, averaged "
        f"over {STRETCHES} stretches, with no band. docs/learners.md explains each metric."
    )
    chart = panels(charts, height=130).resolve_scale(color="shared")
    return Figure.of(f"diagnostics_{slug(variant)}", chart, caption)
