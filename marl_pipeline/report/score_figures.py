"""Figures of the test scores."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from marl_pipeline.evaluation.summary import summarize_by
from marl_pipeline.report.charts import Figure, Marks, by_scenario
from marl_pipeline.report.results import Results

_SYMLOG = alt.Scale(type="symlog", constant=0.002, domain=[0, 1], padding=10)
_RATE_AXIS = alt.Axis(values=[0, 0.003, 0.01, 0.03, 0.1, 0.3, 1], format="~%")
_DARK = "#4a4a4a"
_SHAPES = ["square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-left", "triangle-right", "wedge"]


def return_against_collisions(results: Results) -> Figure | None:
    if "collision_rate" not in results.headline_policies:
        return None
    policies = results.headline_policies.assign(scripted=False, label="")
    if len(results.baselines):
        drivers = summarize_by(results.baselines, ["variant", "driver", "supervisor_horizon"], results.metrics)
        policies = pd.concat([policies, drivers.assign(scripted=True, label=drivers["driver"].map(results.label))])
    data = policies[
        ["variant", "run_seed", "label", "scripted", "return_mean", "collision_rate", "collision_rate_upper"]
    ]
    data = data.assign(supervised=np.asarray(policies.get("supervisor_horizon", 0) > 0))
    # A legend, since drivers often score alike, and labels beside them would overlap.
    names = list(data.loc[data["scripted"], "label"].unique())
    legend = alt.Legend(columns=2, symbolFillColor="white")
    shape = alt.Shape("label:N", scale=alt.Scale(domain=names, range=_SHAPES), legend=legend if names else None)
    fill = alt.when("datum.supervised").then(alt.value("#c8c8c8")).otherwise(alt.value("white"))

    def draw(base: alt.Chart, marks: Marks) -> Any:
        color = marks.color(symbols=True)
        base = base.encode(
            x=alt.X("collision_rate:Q", title="Test collision rate", scale=_SYMLOG, axis=_RATE_AXIS),
            y=alt.Y("return_mean:Q", title="Test return", scale=alt.Scale(zero=False, padding=14)),
        )
        trained, scripted = base.transform_filter("!datum.scripted"), base.transform_filter("datum.scripted")
        tips = [
            alt.Tooltip("return_mean:Q"),
            *(alt.Tooltip(f"{rate}:Q", format=".2%") for rate in ("collision_rate", "collision_rate_upper")),
        ]
        return alt.layer(
            trained.mark_rule(clip=True).encode(x2="collision_rate_upper:Q", color=color)
            + trained.mark_point(filled=True, size=60, opacity=1, clip=True).encode(
                color=color, shape=marks.shape(), tooltip=[alt.Tooltip("variant:N"), alt.Tooltip("run_seed:N"), *tips]
            ),
            scripted.mark_point(size=90, opacity=1, stroke=_DARK, strokeWidth=1.3, clip=True).encode(
                shape=shape, fill=fill, tooltip=[alt.Tooltip("label:N"), *tips]
            ),
        ).resolve_scale(shape="independent", color="independent")

    caption = (
        f"{results.test_text} A solid mark is one seed's policy, and its line reaches the exact one-sided 95% upper "
        "bound on its collision rate. Outlined shapes are other drivers, shaded under the supervisor. Up and to the "
        f"left is better.{results.caution_text}"
    )
    return Figure.of("return_against_collisions", by_scenario(results, data, draw), caption)


def distributions(results: Results) -> Figure:
    shares = np.unique(np.concatenate([np.linspace(0, 0.05, 51), np.linspace(0.05, 1, 96)]).round(4))
    data = pd.concat(
        pd.DataFrame({"variant": name, "share": shares, "return": np.quantile(returns, shares, method="inverted_cdf")})
        for name, returns in results.headline_episodes.groupby("variant")["return"]
    )

    def draw(base: alt.Chart, marks: Marks) -> Any:
        return base.mark_line(interpolate="step-before", strokeWidth=2, tooltip=True, clip=True).encode(
            x=alt.X("return:Q", title="Test return of an episode", scale=alt.Scale(zero=False)),
            y=alt.Y("share:Q", title="Share of episodes at or below", axis=alt.Axis(format="%")),
            order="share:Q",
            color=marks.color(),
            strokeDash=marks.dash(),
        )

    caption = f"{results.test_text} All seeds' episodes together, with no band. A curve further right is better."
    caption += results.caution_text
    return Figure.of("test_distributions", by_scenario(results, data, draw), caption)
