"""Each metric against the key that a condition sweeps, with intervals."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import altair as alt
import pandas as pd

from marl_pipeline.core.files import slug
from marl_pipeline.core.metrics import Metric
from marl_pipeline.core.overrides import flattened
from marl_pipeline.evaluation.settings import STRESS
from marl_pipeline.evaluation.summary import over_seeds, summarize_by
from marl_pipeline.report.charts import Figure, Marks, by_metric, marks_for, metric_axis
from marl_pipeline.report.condition_views import interval_bars, interval_caption, shown_metrics
from marl_pipeline.report.results import Results, span
from marl_pipeline.report.tables import metric_columns, notes
from marl_pipeline.report.text_table import Column, TextTable, number, tabulate, text
from marl_pipeline.tasks.extras import Description, Scenario

ROBUSTNESS = "crashed", "at_fault", "merged_cavs", "hdv_mean_speed"


def sweep_rows(results: Results, intervals: pd.DataFrame) -> pd.DataFrame:
    """The intervals of the swept conditions. Those of one `setting` differ only in the key."""
    points = []
    for variant, conditions in results.further.items():
        settings: dict[str, list[dict[str, Any]]] = {}
        for condition, point in ((one, one.point) for one in conditions if one.point):
            settings.setdefault(point.sweep, []).append(flattened(Scenario.of(condition.task).settings()))
        for condition, point in ((one, one.point) for one in conditions if one.point):
            first, *others = settings[point.sweep]
            fixed = {key: value for key, value in first.items() if all(one.get(key) == value for one in others)}
            names = {"variant": variant, "condition": condition.name, "sweep": point.sweep, "key": point.key}
            points.append(
                names | {"value": point.value, "setting": repr(fixed), "task": Description.of(condition.task).caption()}
            )
    return pd.DataFrame(points, dtype=object).merge(intervals) if points else pd.DataFrame()


def sweeps_table(results: Results, rows: pd.DataFrame) -> TextTable:
    metrics = shown_metrics(results)

    def end(heading: str, key: str) -> Column:
        return Column(heading, key, lambda row: metrics[row["metric"]].shown(row[key]))

    names = [text(key.capitalize(), key) for key in ("variant", "driver", "sweep")]
    metric = Column("Metric", "metric", lambda row: metrics[row["metric"]].heading, numeric=False)
    columns = [*names, Column("Value", "value"), metric, end("Mean", "mean"), end("Low", "low"), end("High", "high")]
    return tabulate(rows.drop(columns=["setting", "task"], errors="ignore"), columns, interval_caption(results))


def robustness_table(results: Results, rows: pd.DataFrame) -> TextTable:
    """The ready set of stresses."""
    stressed = rows.loc[rows["key"] == STRESS, "condition"] if len(rows) else []
    if not len(stressed):
        return tabulate(pd.DataFrame(), [], "")
    found = [
        {"variant": host, "driver": None if name == host else name, "stress": condition.partition("=")[2]}
        | over_seeds(summarize_by(episodes, ["run_seed"], results.metrics), results.metrics)
        for (name, host, condition), episodes in results.episode_groups.items()
        if condition in set(stressed)
    ]
    data = pd.DataFrame(found)
    shown = [replace(one, group="") for one in results.metrics if one.name in ROBUSTNESS]
    columns = [text(key.capitalize(), key) for key in ("variant", "driver", "stress")]
    columns += [
        number("Return", "return_mean"),
        *metric_columns(data.filter([key for one in shown for key in (one.key, f"{one.key}_upper")]), shown),
    ]
    sample = f"n = {results.seeds_text} × {span(data['episodes'])} scenes"
    caption = f"Test split, selected checkpoints; {sample}. {results.supervisor_text}"
    return tabulate(data, columns, caption + notes(data, worst_seed=True) + results.caution_text)


def sweep_figures(results: Results, rows: pd.DataFrame) -> Iterator[Figure]:
    """Two for each sweep: `plot.panels`, and the other metrics."""
    shown, is_narrow = shown_metrics(results), results.plot.style == "column"
    usual = results.compared_metrics if is_narrow else [one for one in shown.values() if not one.group]
    main = [shown[name] for name in results.plot.panels or (one.name for one in usual) if name in shown]
    counts: dict[str, int] = {}
    for (sweep, key, _), data in rows.groupby(["sweep", "key", "setting"], sort=False) if len(rows) else ():
        counts[slug(sweep)] = count = counts.get(slug(sweep), 0) + 1
        name, first = (
            ("robustness" if key == STRESS else f"sweep_{slug(sweep)}") + (f"_{count}" if count > 1 else ""),
            data.iloc[0],
        )
        data = _without_repeated_drivers(data)
        drivers = data["driver"].notna()
        who = data["variant"].map(results.label).mask(drivers, data["driver"].map(results.label))
        hosts = data.groupby("driver")["variant"].transform("nunique")
        who += (" (" + data["variant"].map(results.label) + ")").where(hosts > 1, "")
        numeric = all(isinstance(value, int | float) and not isinstance(value, bool) for value in data["value"])
        data = data.assign(variant=who, value=data["value"].astype(float if numeric else str))
        data, title = data[["variant", "value", "metric", "mean", "low", "high"]], results.plot.labels.get(sweep, key)
        caption = f"Against {key}. At {first['value']} the task is: {first['task']}. {interval_caption(results)}"
        for grouped in (False, True):
            metrics = [one for one in shown.values() if one not in main] if grouped else main
            marks = marks_for(results, list(who.unique()))
            rows_high: dict[str, Any] = {"height": alt.Step(max(8, 14 // len(marks.names))), "inset": 160}
            chart = (
                by_metric(data, metrics, marks, _lines(title, data["value"]))
                if numeric
                else by_metric(data, metrics, marks, _bars, **rows_high)
            )
            if chart:
                yield Figure.of(name + ("_further" if grouped else ""), chart, caption)


def _without_repeated_drivers(data: pd.DataFrame) -> pd.DataFrame:
    """A driver is scored in each variant's task, often with the same result."""
    lines = data.dropna(subset="driver").groupby(["driver", "variant"], sort=False)
    distinct = {(driver, rows["mean"].to_numpy().tobytes()): rows.index for (driver, _), rows in reversed(list(lines))}
    return data[data["driver"].isna() | data.index.isin([place for rows in distinct.values() for place in rows])]


def _lines(title: str, values: pd.Series) -> Any:
    def draw(base: alt.Chart, marks: Marks, metric: Metric) -> Any:
        scale = alt.Scale(domain=[values.min(), values.max()], nice=False, padding=10)
        base = base.encode(x=alt.X("value:Q", title=title, scale=scale), color=marks.color(symbols=True))
        mean = base.encode(y=metric_axis("mean", metric))
        return alt.layer(
            base.mark_area(opacity=0.2).encode(y=metric_axis("low", metric), y2=alt.Y2("high:Q")),
            mean.mark_line(strokeWidth=1.5),
            mean.mark_point(filled=True, size=50, opacity=1, tooltip=True).encode(shape=marks.shape()),
        )

    return draw


def _bars(base: alt.Chart, marks: Marks, metric: Metric) -> Any:
    return interval_bars(base.transform_calculate(condition="datum.value"), marks, metric, None)
