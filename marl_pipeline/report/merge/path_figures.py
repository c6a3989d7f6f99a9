"""One episode: speed and position over time, and the paths over the road."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from marl_pipeline.report.charts import GREY, PAGE_WIDTH, Figure, colour
from marl_pipeline.tasks.merge.road import LANE_WIDTH, MERGE_END, ROAD_END, road_layout
from marl_pipeline.tasks.merge.viewing.recording import Recording


def _road(through_lanes: int, end: float) -> pd.DataFrame:
    """The edges of each lane's surface."""
    strips = []
    for number, lane in enumerate(road_layout(through_lanes).lanes):
        share = np.linspace(0, 1, 21 if lane["amplitude"] else 2)
        x = lane["start"] + share * ((end if lane["end"] == ROAD_END else lane["end"]) - lane["start"])
        y = lane["y"] + lane["amplitude"] * np.cos(np.pi * share)
        strips.append(pd.DataFrame({"lane": number, "x": x, "y": y - LANE_WIDTH * 0.48, "edge": y + LANE_WIDTH * 0.48}))
    return pd.concat(strips).round(2)


def paths(name: str, recording: Recording, caption: str) -> Figure:
    data, lanes = recording.paths().round(2), recording.task.through_lanes
    data["cav"] = data["vehicle"].str.startswith("CAV")
    end = max(data["x"].max(), ROAD_END)
    color = colour("vehicle", list(data.loc[data["cav"], "vehicle"].unique()), columns=8)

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
    along = alt.X("x:Q", title="Position along the road, m", scale=alt.Scale(domain=[0, end], nice=False))
    across = alt.Y("y:Q", title="Across, m", scale=alt.Scale(reverse=True, nice=False), axis=alt.Axis(grid=False))
    surface = (
        alt.Chart(_road(lanes, end))
        .mark_area(color="#e6e6e6")
        .encode(x=along, y=across, y2=alt.Y2("edge:Q"), detail=alt.Detail("lane:N"))
    )
    obstacle = pd.DataFrame({"x": [MERGE_END], "y": [road_layout(lanes).obstacle_y]})
    block = alt.Chart(obstacle).mark_square(size=90, color="black", opacity=1).encode(x=along, y=across)
    half = {"width": PAGE_WIDTH // 2 - 70, "height": 190}
    chart = alt.vconcat(
        alt.hconcat(
            lines(time, alt.Y("speed:Q", title="Speed, m/s", scale=alt.Scale(zero=False))).properties(**half),
            lines(time, alt.Y("x:Q", title="Position, m")).properties(**half),
        ),
        alt.layer(surface, block, lines(along, across)).properties(width=PAGE_WIDTH - 70, height=120),
    )
    key = "Dashed lines are human-driven vehicles, the square is the ramp's end, and a cross is a CAV's crash."
    return Figure.of(name, chart, f"{caption} {key}")
