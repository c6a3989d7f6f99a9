"""Columns that many tables share, and the two tables that the terminal and Prefect also show."""

import pandas as pd

from marl_pipeline.evaluation import cautions
from marl_pipeline.evaluation.summary import own_figures
from marl_pipeline.report.text_table import Column, Row, TextTable, collisions, count, number, tabulate, text
from marl_pipeline.wording import amount

BOUND = "The bound is the exact one-sided 95% upper bound on the collision rate"
RUN = [text("Variant", "variant"), Column("Seed", "run_seed")]
SPEED = Column("Speed, m/s", "mean_speed", "{:.1f}")
MERGED = Column("Merged", "merged_share", "{:.1%}")
CAUTION = text("Caution", "caution")
CUT_NOTE = "Episodes were cut short at the default limit of 1,000 steps, so returns are too. Set task.max_steps."
_SHARES = {"is_success_mean": "Solved (is_success)", "solved_mean": "Solved", "cut_short_mean": "Cut short"}


def own_columns(data: pd.DataFrame) -> list[Column]:
    return [
        Column(_SHARES[name], name, "{:.1%}") if name in _SHARES else Column(name.removesuffix("_mean"), name, "{:.4g}")
        for name in own_figures(data)
    ]


def notes(data: pd.DataFrame, worst_seed: bool = False) -> str:
    """Explains those of the columns of driving that the data have."""
    bound = f" {BOUND}{', for the worst seed' if worst_seed else ''}." if "collision_rate" in data else ""
    bound += f" {SUPERVISOR_NOTE}" if "supervisor_horizon" in data and worst_seed else ""
    bound += f" {CUT_NOTE}" if "cut_short_mean" in data else ""
    return bound + (f" {cautions.MEANING}" if "caution" in data and data["caution"].notna().any() else "")


def _supervisor(row: Row) -> str:
    return f"{row['supervisor']} ({row['override_rate']:.2%})" if row["supervisor_horizon"] else "off"


SUPERVISOR = Column("Supervisor", "supervisor_horizon", _supervisor)
SUPERVISOR_NOTE = "Supervisor: its design and horizon, and the share of actions that it overrode."


def conditions_table(conditions: pd.DataFrame) -> TextTable:
    columns = [
        text("Variant", "variant"),
        text("Condition", "condition"),
        count("Scenes", "episodes"),
        number("Return", "return_mean"),
        number("Gap", "return_gap", 2, signed=True, like="return_mean"),
        collisions(),
        SPEED,
        MERGED,
        *own_columns(conditions),
        SUPERVISOR,
        Column("Caution", "caution", "see below", numeric=False),  # a terminal has no room for it
    ]
    gap = " Gap: return minus that of main on the same scene numbers." if "return_gap" in conditions else ""
    caption = f"Test split, selected checkpoints, mean of the seeds.{gap}{notes(conditions, worst_seed=True)}"
    if "caution" in conditions:
        flagged = conditions.dropna(subset="caution").drop_duplicates("variant")
        caption += "".join(f" Caution, {row.variant}: {row.caution}." for row in flagged.itertuples())
    return tabulate(conditions, columns, caption)


def summary_table(summary: dict[str, float]) -> TextTable:
    def spread(name: str) -> str:
        values = {figure: summary[f"{name}_{figure}"] for figure in ("mean", "std", "min", "max")}
        size = max(map(abs, values.values()))
        return ", ".join(f"{figure} {amount(value, 2, like=size)}" for figure, value in values.items())

    forms = {
        "discounted_return_mean": ("Discounted return", f"mean {amount(summary['discounted_return_mean'], 2)}"),
        "crashes": (
            "Collision rate",
            "{collision_rate:.2%} ({crashes} of {episodes}), at most {collision_rate_upper:.2%}",
        ),
        "mean_speed": ("Mean speed", "{mean_speed:.2f} m/s"),
        "merged_share": ("Ramp CAVs merged", "{merged_share:.1%}"),
        "override_rate": ("Actions overridden", "{override_rate:.2%}"),
    }
    rows = [("Return", spread("return")), ("Length", spread("length"))]
    rows += [(name, form.format(**summary)) for key, (name, form) in forms.items() if key in summary]
    rows += [
        (_SHARES[name], f"{summary[name]:.1%}")
        if name in _SHARES
        else (name.removesuffix("_mean"), f"mean {summary[name]:.4g}")
        for name in own_figures(summary)
    ]
    data = pd.DataFrame(rows, columns=["figure", "value"])
    caption = '"At most" is the exact one-sided 95% upper bound.' if "crashes" in summary else ""
    caption += f" {CUT_NOTE}" if "cut_short_mean" in summary else ""
    return tabulate(data, [text("Figure", "figure"), text("Value", "value")], caption)
