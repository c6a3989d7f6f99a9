"""The road, and one episode on it: speed and position over time, and the paths."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from marl_pipeline.core.seeding import SceneStream
from marl_pipeline.report.charts import GREY, PAGE_WIDTH, Figure, Marks, colour, scenario_title
from marl_pipeline.tasks.extras import Description
from marl_pipeline.tasks.merge.road import LANE_WIDTH, MERGE_END, RoadLayout, road_layout
from marl_pipeline.tasks.merge.settings.task import MergeTask
from marl_pipeline.tasks.merge.views.recording import Recording

MOST_NAMED = 16  # CAVs in a legend


def _surface(layout: RoadLayout, end: float) -> tuple[Any, alt.X, alt.Y]:
    """The lanes and the obstacle, with their axes."""
    strips = []
    for number, lane in enumerate(layout.lanes):
        share = np.linspace(0, 1, 21 if lane["amplitude"] else 2)
        x = lane["start"] + share * ((end if lane["last"] else lane["end"]) - lane["start"])
        y = lane["y"] + lane["amplitude"] * np.cos(np.pi * share)
        strips.append(pd.DataFrame({"lane": number, "x": x, "y": y - LANE_WIDTH * 0.48, "edge": y + LANE_WIDTH * 0.48}))
    along = alt.X("x:Q", title="Position along the road, m", scale=alt.Scale(domain=[layout.start, end], nice=False))
    across = alt.Y("y:Q", title="Across, m", scale=alt.Scale(reverse=True, nice=False), axis=alt.Axis(grid=False))
    lanes = (
        alt.Chart(pd.concat(strips).round(2))
        .mark_area(color="#e6e6e6")
        .encode(x=along, y=across, y2=alt.Y2("edge:Q"), detail=alt.Detail("lane:N"))
    )
    obstacle = pd.DataFrame({"x": [MERGE_END], "y": [layout.obstacle_y]})
    block = alt.Chart(obstacle).mark_square(size=90, color="black", opacity=1).encode(x=along, y=across)
    return alt.layer(lanes, block), along, across


def _size(layout: RoadLayout) -> dict[str, Any]:
    return {"width": PAGE_WIDTH - 70, "height": 70 + 25 * len(layout.start_y)}


def roads(tasks: Sequence[MergeTask]) -> Figure:
    """Each different road, with the start of validation scene 0 of the first task on it."""
    charts, first = [], dict[Any, MergeTask]()
    for given in tasks:
        first.setdefault((given.through_lanes, given.road), given)
    for task in first.values():
        with task.changed({"backend": "compiled"}).build(1, SceneStream("validation")) as env:
            env.reset(np.array([0]), np.array([0]))
            recording = Recording(task)
            recording(env, None)
        surface, along, across = _surface(layout := road_layout(task), layout.end)
        cars, marks = recording.paths().round(2), Marks("kind", ["CAV", "HDV"])
        start = alt.Chart(cars.assign(kind=cars["vehicle"].str[:3])).mark_point(filled=True, size=70, opacity=1)
        start = start.encode(x=along, y=across, color=marks.color(symbols=True), shape=marks.shape())
        title = scenario_title(Description.of(task).scenario())
        charts.append((surface + start).properties(title=title, **_size(layout)))
    return Figure.of("roads", alt.vconcat(*charts), "")


def paths(name: str, recording: Recording, caption: str) -> Figure:
    data, layout = recording.paths().drop(columns="number").round(2), road_layout(recording.task)
    names = list(data.loc[data["cav"], "vehicle"].unique())
    color = colour("vehicle", names, columns=8)
    color = color if len(names) <= MOST_NAMED else color.legend(None)

    def lines(x: alt.X, y: alt.Y) -> Any:
        # Channels as objects: Altair searches its whole schema for each one that is given as text.
        tips = list(map(alt.Tooltip, ("vehicle:N", "time:Q", "x:Q", "speed:Q")))
        placed = alt.Chart().encode(x=x, y=y, detail=alt.Detail("vehicle:N"), order=alt.Order("time:Q"), tooltip=tips)
        cross = {"shape": "cross", "angle": 45, "size": 130, "color": "black", "filled": True, "opacity": 1}
        layers = [
            (data[~data["cav"]], lambda of: of.mark_line(color=GREY, strokeWidth=1, strokeDash=[3, 2])),
            (data[data["cav"]], lambda of: of.mark_line(strokeWidth=1.7).encode(color=color)),
            (data[data["cav"] & data["crashed"]], lambda of: of.mark_point(**cross)),
        ]
        return alt.layer(*(mark(placed.properties(data=rows)) for rows, mark in layers if len(rows)))

    time = alt.X("time:Q", title="Time, s")
    surface, along, across = _surface(layout, max(data["x"].max(), layout.end))
    half = {"width": PAGE_WIDTH // 2 - 70, "height": 190}
    chart = alt.vconcat(
        alt.hconcat(
            lines(time, alt.Y("speed:Q", title="Speed, m/s", scale=alt.Scale(zero=False))).properties(**half),
            lines(time, alt.Y("x:Q", title="Position, m")).properties(**half),
        ),
        alt.layer(surface, lines(along, across)).properties(**_size(layout)),
    )
    key = "Dashed lines are human-driven vehicles, the square is the lane's end, and a cross is a CAV's crash."
    return Figure.of(name, chart, f"{caption} {key}")
