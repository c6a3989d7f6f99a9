"""Each metric against the key that a condition sweeps, with intervals."""

from collections.abc import Iterator
from typing import Any

import altair as alt
import pandas as pd

from marl_pipeline.core.files import slug
from marl_pipeline.core.metrics import Metric
from marl_pipeline.core.overrides import flattened
from marl_pipeline.report.charts import Figure, Marks, by_metric, marks_for, metric_axis
from marl_pipeline.report.condition_views import interval_caption, shown_metrics
from marl_pipeline.report.results import Results
from marl_pipeline.report.text_table import Column, TextTable, tabulate, text


def sweep_rows(results: Results, intervals: pd.DataFrame) -> pd.DataFrame:
    """The intervals of the swept conditions. Those of one `setting` differ only in the key."""
    points = []
    for variant, conditions in results.swept.items():
        settings: dict[str, list[dict[str, Any]]] = {}
        for condition, point in ((one, one.point) for one in conditions if one.point):
            settings.setdefault(point.sweep, []).append(flattened(condition.task.scenario_settings()))
        for condition, point in ((one, one.point) for one in conditions if one.point):
            first, *others = settings[point.sweep]
            fixed = {key: value for key, value in first.items() if all(one.get(key) == value for one in others)}
            names = {"variant": variant, "condition": condition.name, "sweep": point.sweep, "key": point.key}
            points.append(names | {"value": point.value, "setting": repr(fixed), "task": condition.task.describe()})
    return pd.DataFrame(points, dtype=object).merge(intervals) if points else pd.DataFrame()


def sweeps_table(results: Results, rows: pd.DataFrame) -> TextTable:
    metrics = shown_metrics(results)

    def end(heading: str, key: str) -> Column:
        return Column(heading, key, lambda row: metrics[row["metric"]].shown(row[key]))

    names = [text(key.capitalize(), key) for key in ("variant", "driver", "sweep")]
    metric = Column("Metric", "metric", lambda row: metrics[row["metric"]].heading, numeric=False)
    columns = [*names, Column("Value", "value"), metric, end("Mean", "mean"), end("Low", "low"), end("High", "high")]
    return tabulate(rows.drop(columns=["setting", "task"], errors="ignore"), columns, interval_caption(results))


def sweep_figures(results: Results, rows: pd.DataFrame) -> Iterator[Figure]:
    """Two for each sweep: the main metrics, and those in groups."""
    counts: dict[str, int] = {}
    for (sweep, key, _), data in rows.groupby(["sweep", "key", "setting"], sort=False) if len(rows) else ():
        counts[slug(sweep)] = count = counts.get(slug(sweep), 0) + 1
        name, first = f"sweep_{slug(sweep)}" + f"_{count}" * (count > 1), data.iloc[0]
        drivers = data["driver"].notna()
        who = data["variant"].map(results.label).mask(drivers, data["driver"].map(results.label))
        if data.loc[drivers, "variant"].nunique() > 1:
            who += (" in " + data["variant"].map(results.label)).where(drivers, "")
        numeric = all(isinstance(value, int | float) and not isinstance(value, bool) for value in data["value"])
        data = data.assign(variant=who, value=data["value"].astype(float if numeric else str))
        data, title = data[["variant", "value", "metric", "mean", "low", "high"]], results.plot.labels.get(sweep, key)
        caption = f"Against {key}; at {first['value']} the task is: {first['task']}. {interval_caption(results)}"
        for grouped in (False, True):
            metrics = [one for one in shown_metrics(results).values() if bool(one.group) == grouped]
            if chart := by_metric(
                data, metrics, marks_for(results, list(who.unique())), _drawer(title, data["value"], numeric)
            ):
                yield Figure.of(name + "_further" * grouped, chart, caption)


def _drawer(title: str, values: pd.Series, numeric: bool) -> Any:
    def draw(base: alt.Chart, marks: Marks, metric: Metric) -> Any:
        x = (
            alt.X("value:Q", title=title, scale=alt.Scale(domain=[values.min(), values.max()], nice=False, padding=10))
            if numeric
            else alt.X(
                "value:N", title=title, scale=alt.Scale(domain=list(values.unique())), axis=alt.Axis(labelAngle=0)
            )
        )
        base = base.encode(x=x, color=marks.color(symbols=True))
        if not numeric:
            base = base.encode(xOffset=alt.XOffset("variant:N", sort=marks.names))
        ends = {"y": metric_axis("low", metric), "y2": alt.Y2("high:Q")}
        mean = base.encode(y=metric_axis("mean", metric))
        points = mean.mark_point(filled=True, size=50, opacity=1, tooltip=True).encode(shape=marks.shape())
        if not numeric:
            return alt.layer(base.mark_rule(strokeWidth=2).encode(**ends), points)
        return alt.layer(base.mark_area(opacity=0.2).encode(**ends), mean.mark_line(strokeWidth=1.5), points)

    return draw
