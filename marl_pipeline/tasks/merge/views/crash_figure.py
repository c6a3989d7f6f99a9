"""The last seconds before a crash: where the vehicles were, how fast they went, and what the CAV did."""

import altair as alt
import numpy as np
import pandas as pd

from marl_pipeline.report.charts import Figure, Marks, panels
from marl_pipeline.tasks.merge.views.recording import Recording

SECONDS, MOST_VEHICLES, NEAR = 4, 4, 40  # the last in m from the CAV that crashed


def crash_figure(name: str, recording: Recording, caption: str) -> Figure:
    trace = recording.trace()
    last = trace[trace["time"] == trace["time"].max()]
    cavs = last[last["kind"] == "cav"]
    first = cavs.iloc[int(cavs["crashed"].argmax())]
    distances = np.hypot(last["x"] - first["x"], last["y"] - first["y"]).sort_values(kind="stable")
    near = last.loc[distances[distances < NEAR].index[:MOST_VEHICLES], "number"]
    data = trace[trace["number"].isin(near) & (trace["time"] >= first["time"] - SECONDS)]
    own_x = data[data["number"] == first["number"]].set_index("time")["x"]
    data = data.assign(
        vehicle=data["kind"].str.upper() + " " + data["number"].astype(str),
        gap=data["x"] - data["time"].map(own_x),
        time=data["time"] - first["time"],
    )[["number", "vehicle", "time", "gap", "y", "speed"]].round(2)
    names = data.drop_duplicates("number").set_index("number")["vehicle"][near].tolist()
    marks, time = Marks("vehicle", names, MOST_VEHICLES), alt.X("time:Q", title="Seconds to the crash")
    lines = (
        alt.Chart(data)
        .mark_line(strokeWidth=1.8, tooltip=True)
        .encode(x=time, color=marks.color(), strokeDash=marks.dash())
    )
    charts = {
        f"Ahead of {names[0]}, m": lines.encode(y=alt.Y("gap:Q", title=None)),
        "Across the road, m": lines.encode(y=alt.Y("y:Q", title=None, scale=alt.Scale(reverse=True, zero=False))),
        "Speed, m/s": lines.encode(y=alt.Y("speed:Q", title=None, scale=alt.Scale(zero=False))),
    }
    if not recording.task.continuous:
        actions = recording.decisions().query(f"number == {first['number']} and time >= {first['time'] - SECONDS}")
        charts[f"Actions of {names[0]}"] = _actions(actions.assign(time=actions["time"] - first["time"]), time)
    chart = panels(charts, height=110, most_columns=4).resolve_scale(color="shared", strokeDash="shared")
    key = " Distances are between centres. A dot is an action that was carried out, and a ring one that was proposed."
    return Figure.of(name, chart, caption + key)


def _actions(rows: pd.DataFrame, time: alt.X) -> alt.LayerChart:
    base = alt.Chart(rows[["time", "proposed", "executed"]].round(2)).encode(x=time)
    return alt.LayerChart(
        layer=[
            base.mark_point(color="black", size=50, strokeWidth=1).encode(y=alt.Y("proposed:N", title=None)),
            base.mark_circle(color="black", size=25, opacity=1).encode(y=alt.Y("executed:N", title=None)),
        ]
    )
