"""Figures over the course of training."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from marl_pipeline.core.files import slug
from marl_pipeline.core.metrics import CRASHED, RETURN, REWARD_TERM, Metric
from marl_pipeline.evaluation.stretches import STRETCHES, episode_means, update_means
from marl_pipeline.evaluation.summary import metric_named, metrics_in
from marl_pipeline.report.charts import (
    PAGE_WIDTH,
    Figure,
    Marks,
    by_metric,
    by_scenario,
    colour,
    marks_for,
    metric_axis,
    panels,
    scenario_title,
    training_axis,
    wrapped,
)
from marl_pipeline.report.results import Results


def _banded(results: Results, data: pd.DataFrame, title: str, metric: Metric, key: str, unit: str = "") -> Any:
    """`data` has mean, low and high for each variant and checkpoint. `key` says in the figure what the band is."""
    data = results.along(data, unit := unit or results.unit)
    data[["low", "high"]] = data[["low", "high"]].clip(*metric.limits)

    def y(field: str) -> alt.Y:
        return metric_axis(field, metric, title)

    def draw(base: alt.Chart, marks: Marks) -> Any:
        base = base.encode(x=training_axis(unit), color=marks.color())
        form = ".1%" if metric.is_rate else ".4~g"
        tips = [alt.Tooltip(f"{name}:Q", format=form) for name in ("mean", "std", "min", "max")]
        return alt.layer(
            base.mark_area(opacity=0.2 if len(marks.names) < 7 else 0.1, clip=True).encode(
                y=y("low"), y2=alt.Y2("high:Q")
            ),
            base.mark_line(strokeWidth=2, clip=True).encode(y=y("mean"), strokeDash=marks.dash()),
            base.mark_circle(opacity=0, size=120, clip=True).encode(
                y=y("mean"), tooltip=[*map(alt.Tooltip, ("variant:N", "checkpoint:Q")), *tips]
            ),
        )

    return by_scenario(results, data, draw, key=key)


def _with_band(data: pd.DataFrame) -> pd.DataFrame:
    return data.assign(low=data["mean"] - data["std"], high=data["mean"] + data["std"])


def _across_seeds(
    results: Results, curves: pd.DataFrame, column: str, title: str, metric: Metric, unit: str = ""
) -> Any:
    data = curves.groupby(["variant", "checkpoint"])[column].agg(["mean", "std", "min", "max"]).fillna({"std": 0})
    key = f"Mean of {results.seeds_text}; band: ±1 SD" if data["std"].any() else results.seeds_text
    return _banded(results, _with_band(data.reset_index()), title, metric, key, unit)


def learning_curves(results: Results) -> list[Figure]:
    curves, other = results.curves, "steps" if results.unit == "episodes" else "episodes"
    caption = (
        f"{results.curve_text} The line is the mean of the seeds, and the band one standard deviation between them."
    )
    charts = {
        name: _across_seeds(results, curves, RETURN.key, "Validation return", RETURN, unit)
        for name, unit in (("learning_curves", results.unit), (f"learning_curves_by_{other}", other))
    }
    for metric in metrics_in(curves.columns, results.metrics):
        if not (metric.per or metric.group):  # a share of counts is in the tables
            name = "collision_curves" if metric.name == CRASHED.name else f"curves_{slug(metric.key)}"
            charts[name] = _across_seeds(results, curves, metric.key, f"Validation: {metric.heading}", metric)
    grouped = {metric.key: metric for metric in metrics_in(curves.columns, results.metrics) if metric.group}
    charts |= _small_panels(results, curves, grouped, "curves_further")
    return [Figure.of(name, chart, caption) for name, chart in charts.items()]


def _small_panels(results: Results, curves: pd.DataFrame, columns: dict[str, Metric], name: str) -> dict[str, Any]:
    """A figure for each scenario, with a panel for each of these columns."""
    if not columns:
        return {}
    parts = []
    for column, metric in columns.items():
        data = _with_band(curves.groupby(["variant", "checkpoint"])[column].agg(["mean", "std"]).fillna({"std": 0}))
        parts.append(data.drop(columns="std").dropna().clip(*metric.limits).reset_index().assign(metric=metric.name))
    data, charts = results.along(pd.concat(parts, ignore_index=True), results.unit), {}

    def draw(base: alt.Chart, marks: Marks, metric: Metric) -> Any:
        base = base.encode(
            x=training_axis(results.unit).scale(domain=[0, data["checkpoint"].max()]), color=marks.color()
        )
        return alt.layer(
            base.mark_area(opacity=0.2).encode(y=metric_axis("low", metric), y2=alt.Y2("high:Q")),
            base.mark_line(tooltip=True).encode(y=metric_axis("mean", metric), strokeDash=marks.dash()),
        )

    for place, (scenario, names) in enumerate(results.scenarios.items()):
        rows, marks = data[data["variant"].isin(names)], marks_for(results, list(map(results.label, names)))
        if chart := by_metric(
            rows.assign(variant=rows["variant"].map(results.label)), [*columns.values()], marks, draw
        ):
            title = wrapped(scenario_title(scenario), PAGE_WIDTH)
            charts[name + (f"_{place + 1}" if place else "")] = chart.properties(title=title)
    return charts


def episode_spread(results: Results) -> list[Figure]:
    curves = results.curves.assign(square=results.curves["return_std"] ** 2 + results.curves["return_mean"] ** 2)
    figures = {
        "mean": ("return_mean", "mean"),
        "square": ("square", "mean"),
        "min": ("return_min", "min"),
        "max": ("return_max", "max"),
    }
    data = curves.groupby(["variant", "checkpoint"]).agg(**figures).reset_index()
    data["std"] = np.sqrt((data.pop("square") - data["mean"] ** 2).clip(lower=0))
    bands = {
        "episode_spread": (_with_band(data), "±1 SD of single episodes"),
        "episode_range": (data.assign(low=data["min"], high=data["max"]), "the worst to the best episode"),
    }
    return [
        Figure.of(
            name,
            _banded(results, rows, "Validation return of an episode", RETURN, f"Mean; band: {band}"),
            f"{results.curve_text} The line is the mean return, and the band {band}.",
        )
        for name, (rows, band) in bands.items()
    ]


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
        f"over {STRETCHES} stretches of its episodes. The band is one standard deviation between the seeds. "
        "Exploration lowers these scores: quote the test instead."
    )
    titles = {"return": "Training return", "length": "Training episode length"}
    titles |= {
        metric.name: f"Training: {metric.heading}" for metric in results.metrics if not (metric.is_rate or metric.group)
    }
    charts = {
        f"training_{slug(name)}": _across_seeds(results, means, name, title, metric_named(name, results.metrics))
        for name, title in titles.items()
        if name in means
    }
    terms = (name for name in means if name.startswith(REWARD_TERM) and name not in titles)
    labelled = {name: Metric(name, f"Reward: {name.removeprefix(REWARD_TERM)}") for name in terms}
    charts |= _small_panels(results, means, labelled, "training_reward_terms")
    return [Figure.of(name, chart, caption) for name, chart in charts.items()]


def diagnostics(results: Results, variant: str) -> Figure | None:
    means = _stretch_means(results, variant, "updates")
    if means.empty:
        return None
    means["seed"] = "seed " + means.pop("run_seed").astype(str)
    seeds, charts = list(means["seed"].unique()), {}
    x = training_axis(results.training(variant).unit)
    for name in means.columns.drop(["checkpoint", "variant", "seed"]):
        data = means[["checkpoint", "seed"]].assign(value=means[name]).round(6)
        color = colour("seed", seeds, columns=3)
        charts[name] = (
            alt.Chart(data)
            .mark_line(strokeWidth=1.3, tooltip=True)
            .encode(x=x, y=alt.Y("value:Q", title=None, scale=alt.Scale(zero=False)), color=color)
        )
    caption = (
        f"Training split, the learner's updates, so no checkpoint; a line for each of n = {len(seeds)} seeds, averaged "
        f"over {STRETCHES} stretches, with no band. docs/learners.md explains each metric."
    )
    chart = panels(charts, height=130).resolve_scale(color="shared")
    return Figure.of(f"diagnostics_{slug(variant)}", chart, caption)
