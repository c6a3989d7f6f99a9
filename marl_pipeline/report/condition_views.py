"""Every metric under every condition, with its interval."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from marl_pipeline.core.files import slug
from marl_pipeline.core.metrics import RETURN, Metric, among
from marl_pipeline.evaluation.settings import MAIN
from marl_pipeline.evaluation.summary import metrics_in
from marl_pipeline.report.charts import Figure, Marks, by_scenario
from marl_pipeline.report.results import Results
from marl_pipeline.report.tables import OVERRIDES, conditions_table
from marl_pipeline.report.text_table import Column, Row, TextTable, tabulate, text
from marl_pipeline.report.verdicts import score_table
from marl_pipeline.stats.differences import mean_interval


def interval_caption(results: Results) -> str:
    return (
        f"Test split, selected checkpoints; n = {results.seeds_text}. Intervals are 95%, over seeds and scenes, "
        f"each for itself: compare variants by the verdicts instead.{results.caution_text}"
    )


def shown_metrics(results: Results) -> dict[str, Metric]:
    """Without the share of overridden actions, if no supervisor was on."""
    conditions = results.conditions
    unused = [] if np.any(conditions.get("supervisor_horizon", 0)) else [OVERRIDES]
    every = (
        RETURN,
        *metrics_in(conditions.columns.drop(unused, errors="ignore"), results.metrics),
        *results.compared_metrics,
        *(among(results.metrics, name) for name in results.plot.panels or ()),
    )
    return {metric.name: metric for metric in every}


def interval_rows(results: Results, headline: pd.DataFrame) -> pd.DataFrame:
    """A driver has rows if it was scored under the further conditions too."""
    rows, quoted = [], headline[~headline["scripted"]].set_index("variant")
    further = {key[:2] for key in results.episode_groups if key[0] == key[1] or key[2] != MAIN}
    metrics = shown_metrics(results).values()
    for (name, host, condition), episodes in results.episode_groups.items():
        for metric in metrics if (name, host) in further else ():
            if found := mean_interval(score_table(episodes, metric).to_numpy(), metric.is_rate):
                if (name, condition, metric.name) == (host, MAIN, RETURN.name):  # one interval for one number
                    found = tuple(quoted.loc[name, ["return_mean", "return_mean_low", "return_mean_high"]])
                limits = (-np.inf, results.most_return(host, condition)) if metric == RETURN else metric.limits
                ends = pd.Series(found, ["mean", "low", "high"], dtype=float).clip(*limits).to_dict()
                labels = {"variant": host, "driver": None if name == host else name, "condition": condition}
                rows.append(labels | {"metric": metric.name} | ends)
    return pd.DataFrame(rows)


def intervals_tables(results: Results, intervals: pd.DataFrame) -> dict[str, TextTable]:
    """One for the main metrics, whose CSV file has all, and one for each group of the others."""

    def column(metric: Metric) -> Column:
        def form(row: Row) -> str:
            mean, low, high = (row[f"{metric.name}{end}"] for end in ("", "_low", "_high"))
            return metric.shown(mean) + ("" if pd.isna(low) else f" [{metric.shown(low)}, {metric.shown(high)}]")

        return Column(metric.heading, metric.name, form)

    wide: dict[tuple[Any, ...], Row] = {}
    for row in intervals.to_dict("records"):
        labels = {key: row[key] if pd.notna(row[key]) else None for key in ("variant", "driver", "condition")}
        ends = {row["metric"] + suffix: row[key] for suffix, key in (("", "mean"), ("_low", "low"), ("_high", "high"))}
        wide.setdefault(tuple(labels.values()), labels).update(ends)
    columns = [text("Variant", "variant"), text("Driver", "driver"), text("Condition", "condition")]
    caption = interval_caption(results)
    caption += " A driver is scored in the task of the variant beside it." if intervals["driver"].notna().any() else ""
    data, groups = pd.DataFrame(wide.values()), dict[str, list[Metric]]()
    for metric in shown_metrics(results).values():
        groups.setdefault(metric.group, []).append(metric)
    tables = {}
    for group, metrics in groups.items():
        own = [metric.name + end for metric in metrics for end in ("", "_low", "_high")]
        rows = data.filter(["variant", "driver", "condition", *own]) if group else data
        tables[slug(group.lower()) if group else "intervals"] = tabulate(
            rows, [*columns, *map(column, metrics)], caption
        )
    return tables


def conditions_with_intervals(results: Results, intervals: pd.DataFrame) -> TextTable:
    returns = intervals[(intervals["metric"] == RETURN.name) & intervals["driver"].isna()]
    ends = returns[["variant", "condition"]].assign(return_mean_low=returns["low"], return_mean_high=returns["high"])
    return conditions_table(results.conditions.merge(ends, how="left"), results.metrics)


def condition_figures(results: Results, intervals: pd.DataFrame) -> list[Figure]:
    swept = intervals["condition"].isin(
        [one.name for conditions in results.further.values() for one in conditions if one.point]
    )
    intervals = intervals[intervals["driver"].isna() & ~swept].drop(columns="driver")
    if intervals["condition"].nunique() < 2:
        return []
    intervals = intervals.assign(condition=intervals["condition"].map(results.label))
    caption = interval_caption(results)
    step = alt.Step(max(12, 24 // max(map(len, results.scenarios.values()))))
    return [
        Figure.of(f"conditions_{slug(metric.name)}", by_scenario(results, rows, _drawer(metric), step, 170), caption)
        for metric in results.compared_metrics
        if len(rows := intervals[intervals["metric"] == metric.name])
    ]


def _drawer(metric: Metric) -> Any:
    return lambda base, marks: interval_bars(base, marks, metric, f"{metric.heading}, 95% interval")


def interval_bars(base: alt.Chart, marks: Marks, metric: Metric, title: str | None) -> Any:
    """A row for each condition."""
    axis, scale = alt.Axis(format="~%") if metric.is_rate else alt.Axis(), alt.Scale(zero=metric.is_rate)
    base = base.encode(
        y=alt.Y("condition:N", title=None, sort=None, scale=alt.Scale(paddingInner=0.3, paddingOuter=0.15)),
        yOffset=alt.YOffset("variant:N", sort=marks.names),
        color=marks.color(symbols=True),
    )
    return alt.layer(
        base.mark_rule(strokeWidth=2).encode(x=alt.X("low:Q", title=title, scale=scale, axis=axis), x2="high:Q"),
        base.mark_point(filled=True, size=60, opacity=1, tooltip=True).encode(x="mean:Q", shape=marks.shape()),
    )
