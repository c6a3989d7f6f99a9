"""The records of runs that trained on a pool of instances."""

import altair as alt
import pandas as pd

from marl_pipeline.core.files import slug
from marl_pipeline.evaluation.stretches import INSTANCE_STRETCHES, instance_curves
from marl_pipeline.report.charts import Figure, colour, panels, training_axis
from marl_pipeline.report.results import Results
from marl_pipeline.report.text_table import Column, TextTable, count, number, tabulate, text
from marl_pipeline.training.record_book import read_records

DRAWN_INSTANCES = 20
_WARNING = "These are the problems that were trained on, under the exploring policy: they choose no checkpoint."


def records_table(results: Results) -> TextTable:
    rows, own = [], dict[str, None]()
    counts = [name for metric in results.metrics if metric.per for name in metric.columns]
    for variant, seed in results.runs:
        if not (records := read_records(results.study.run(variant, seed).records)):
            continue
        episodes = results.log(variant, seed, "episodes").groupby("instance")
        for record in sorted(records, key=lambda record: record.scene):
            of_instance = episodes.get_group(record.instance)
            latest = of_instance.tail(max(len(of_instance) // 10, 1))
            numbers = {name: value for name, value in record.outcomes.items() if not isinstance(value, str)}
            own |= dict.fromkeys(name for name in numbers if name not in (*counts, "solved", "length"))
            figures = {"episodes": len(of_instance), "score": latest["return"].mean(), "best_score": record.score}
            if "solved" in latest:  # NaN, and so blank, if the task cannot say
                figures["solved_share"] = latest["solved"].mean()
            labels = {"variant": variant, "run_seed": seed, "instance": record.instance}
            rows.append(labels | figures | {"set_at": record.episode} | numbers)
    columns = [
        text("Variant", "variant"),
        Column("Seed", "run_seed"),
        text("Instance", "instance"),
        count("Episodes", "episodes"),
        number("Score", "score"),
        Column("Solved", "solved_share", "{:.0%}"),
        number("Best score", "best_score"),
        count("Set at", "set_at"),
        *(Column(name, name, "{:.4g}") for name in own),
    ]
    caption = (
        "Training split. Score and solved share are over the last tenth of an instance's episodes; the other columns "
        f"are of its record episode. {_WARNING}"
    )
    return tabulate(pd.DataFrame(rows), columns, caption)


def record_curves(results: Results, variant: str) -> list[Figure]:
    seed = results.selection[variant]["best"]["run_seed"]
    if "instance" not in (episodes := results.log(variant, seed, "episodes")):
        return []
    names = sorted(episodes["instance"].unique(), key=lambda name: (len(name), name))[:DRAWN_INSTANCES]
    curves = instance_curves(episodes[episodes["instance"].isin(names)], results.budget(variant)).round(6)
    titles = {"score": "Score", "best_score": "Best score", "solved_share": "Solved share"}
    charts = {}
    for name in curves:
        y = alt.Y(f"{name}:Q", title=None, scale=alt.Scale(zero=False))
        y = y.axis(format="%").scale(domain=[0, 1]) if name == "solved_share" else y
        chart = alt.Chart(curves[[name]].reset_index()).mark_line(strokeWidth=1.4, tooltip=True)
        charts[titles[name]] = chart.encode(
            x=training_axis("episodes"), y=y, color=colour("instance", names, columns=7)
        )
    caption = (
        f"Training split, {variant}, seed {seed}, so no checkpoint; a line for each of n = {len(names)} of "
        f"{episodes['instance'].nunique():,} instances, over {INSTANCE_STRETCHES} stretches, with no band. {_WARNING}"
    )
    return [Figure.of(f"records_{slug(variant)}", panels(charts).resolve_scale(color="shared"), caption)]
