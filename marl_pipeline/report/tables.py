"""Columns that many tables share, and the two tables that the terminal and Prefect also show."""

import re
from functools import partial

import pandas as pd

from marl_pipeline.core.metrics import CUT_SHORT, Metric
from marl_pipeline.core.wording import amount
from marl_pipeline.evaluation import cautions
from marl_pipeline.evaluation.summary import Metrics, known, metrics_in
from marl_pipeline.report.text_table import Column, Row, TextTable, count, number, tabulate, text, with_interval

RUN = [text("Variant", "variant"), Column("Seed", "run_seed")]
CAUTION = text("Caution", "caution")
CUT_NOTE = "Episodes were cut short at the default limit of 1,000 steps, so returns are too. Set task.max_steps."
OVERRIDES = "override_rate"  # shown with the supervisor


def _supervisor(row: Row) -> str:
    if not row["supervisor_horizon"]:
        return "off"
    name = re.sub(r" ([\d+]+)$", r", \1 decisions ahead", row["supervisor"])
    sees = {"truth": "; sees the truth", "sensing": "; own sensors"}.get(str(row.get("supervisor_sees")), "")
    return name + sees + (f"; replaced {row[OVERRIDES]:.2%}" if pd.notna(row.get(OVERRIDES)) else "")


SUPERVISOR = Column("Supervisor", "supervisor_horizon", _supervisor, numeric=False)


def metric_columns(data: pd.DataFrame, metrics: Metrics = (), counts: bool = False) -> list[Column]:
    """One for each of the task's metrics that the data have, but for those in groups."""
    columns = []
    for metric in (one for one in metrics_in(data.columns, metrics) if one.key != OVERRIDES and not one.group):
        bounded = metric.over_episodes == "bounded"
        columns += [count(metric.count_key.capitalize(), metric.count_key)] if counts and bounded else []
        columns.append(metric_column(metric))
    return columns


def metric_column(metric: Metric) -> Column:
    bound = " (bound)" if metric.over_episodes == "bounded" else ""
    return Column(metric.heading + bound, metric.key, partial(_cell, metric))


def _cell(metric: Metric, row: Row) -> str:
    """A rare event's rate is never shown without its upper bound, since none in n scenes does not mean none ever."""
    bound = f" (≤{metric.shown(row[f'{metric.key}_upper'])})" if metric.over_episodes == "bounded" else ""
    return metric.shown(row[metric.key]) + bound


def notes(data: pd.DataFrame, worst_seed: bool = False) -> str:
    """Explains those of the columns that need it."""
    whose = ", for the worst seed" if worst_seed else ""
    found = {
        f"A bound is the exact one-sided 95% upper bound on that rate{whose}.": any(
            name.endswith("_upper") for name in data
        ),
        "A supervisor replaces unsafe actions, and “replaced” is the share of all actions that it changed.": worst_seed
        and SUPERVISOR.key in data
        and data[SUPERVISOR.key].any(),
        CUT_NOTE: CUT_SHORT.key in data,
        cautions.MEANING: "caution" in data and data["caution"].notna().any(),
    }
    return "".join(f" {note}" for note, applies in found.items() if applies)


def conditions_table(conditions: pd.DataFrame, metrics: Metrics = ()) -> TextTable:
    columns = [
        text("Variant", "variant"),
        text("Condition", "condition"),
        count("Scenes", "episodes"),
        (with_interval if "return_mean_low" in conditions else number)("Return", "return_mean"),
        number("Gap", "return_gap", 2, signed=True, like="return_mean"),
        *metric_columns(conditions, metrics),
        SUPERVISOR,
        Column("Caution", "caution", "see below", numeric=False),  # a terminal has no room for it
    ]
    gap = (
        " The gap is a condition's return minus that of the headline, main, on the same scenes."
        if "return_gap" in conditions
        else ""
    )
    caption = "The selected checkpoints drove test scenes, and each figure is the mean of the seeds."
    caption += gap + notes(conditions, worst_seed=True)
    caption += " Brackets are 95% intervals over seeds and scenes." if "return_mean_low" in conditions else ""
    validated = conditions.loc[conditions["split"] != "test", "condition"].unique() if "split" in conditions else ()
    caption += "".join(f" The scenes of {name} are validation scenes." for name in validated)
    if "shared_scenes" in conditions:
        shared = conditions.dropna(subset="shared_scenes").drop_duplicates(["condition", "shared_scenes"])
        for row in shared.to_dict("records"):
            advice = ", so read its gap" if pd.notna(row.get("return_gap")) else ""
            scenes = f"{row['shared_scenes']:,.0f} scenes"
            caption += f" In {row['condition']}, {scenes} are divided among the seeds{advice}."
    if "caution" in conditions:
        flagged = conditions.dropna(subset="caution").drop_duplicates("variant")
        caption += "".join(f" Caution for {row.variant}: {row.caution}." for row in flagged.itertuples())
    return tabulate(conditions, columns, caption)


def summary_table(summary: dict[str, float], metrics: Metrics = ()) -> TextTable:
    def spread(name: str) -> str:
        values = {statistic: summary[f"{name}_{statistic}"] for statistic in ("mean", "std", "min", "max")}
        size = max(map(abs, values.values()))
        return ", ".join(f"{statistic} {amount(value, 2, like=size)}" for statistic, value in values.items())

    rows = [("Return", spread("return")), ("Length", spread("length"))]
    rows.append(("Discounted return", f"mean {amount(summary['discounted_return_mean'], 2)}"))
    for metric in sorted(metrics_in(known(summary), metrics), key=lambda metric: bool(metric.group)):
        value = ("" if metric.is_rate else "mean ") + metric.shown(summary[metric.key])
        if metric.over_episodes == "bounded":
            value += f" ({summary[metric.count_key]} of {summary['episodes']})"
            value += f", bound {metric.shown(summary[f'{metric.key}_upper'])}"
        rows.append((metric.heading, value))
    data = pd.DataFrame(rows, columns=["metric", "value"])
    return tabulate(data, [text("Metric", "metric"), text("Value", "value")], notes(pd.DataFrame([summary])).strip())
