"""Tables of the test scores, with their intervals and comparisons."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from marl_pipeline.core.wording import amount
from marl_pipeline.evaluation.summary import over_seeds, summarize, summarize_by
from marl_pipeline.report.results import Results
from marl_pipeline.report.tables import CAUTION, RUN, SUPERVISOR, metric_columns, notes
from marl_pipeline.report.text_table import (
    Column,
    Row,
    TextTable,
    count,
    number,
    tabulate,
    text,
    with_interval,
)
from marl_pipeline.stats import intervals
from marl_pipeline.stats.comparison import FEWEST_SEEDS, compare, score_table


def _intervals(scores: np.ndarray) -> Row:
    mean, iqm = intervals.estimate(scores), intervals.estimate(scores, intervals.interquartile_mean)
    return mean.columns("return_mean") | iqm.columns("return_iqm")


def headline_table(results: Results) -> TextTable:
    rows = []
    for scenario, names in results.scenarios.items():
        labels = {name: {"scenario": scenario, **results.headline_conditions[name].task.labels()} for name in names}
        for name in names:
            episodes = results.headline_episodes[results.headline_episodes["variant"] == name]
            summary = over_seeds(summarize_by(episodes, ["run_seed"], results.metrics), results.metrics)
            summary |= _intervals(score_table(episodes).to_numpy())
            rows.append(
                {"variant": name, "scripted": False, **labels[name], **summary, "caution": results.caution(name)}
            )
        drivers = results.baselines[results.baselines["variant"].isin(names)]
        for (name, driver), episodes in drivers.groupby(["variant", "driver"], sort=False):
            summary = summarize(episodes, results.metrics) | _intervals(episodes["return"].to_numpy()[None])
            kind = "outside" if driver in results.recipes[name]["test"]["drivers"] else "scripted"
            if kind == "outside" and drivers.loc[drivers["driver"] == driver, "variant"].nunique() > 1:
                kind += f", in the task of {name}"
            rows.append({"variant": f"{driver} ({kind})", "scripted": True, **labels[name], **summary})
    data = pd.DataFrame(rows)
    columns = [
        text("Variant", "variant"),
        text("Scenario", "scenario"),
        count("Seeds", "seeds"),
        with_interval("Mean return", "return_mean"),
        with_interval("IQM return", "return_iqm"),
        *metric_columns(data, results.metrics),
        SUPERVISOR,
        CAUTION,
    ]
    caption = (
        f"{results.test_text} Brackets are 95% intervals over seeds and scenes. IQM is the mean of the middle half of "
        f"the episodes, so it hides rare failures.{notes(data, worst_seed=True)}"
    )
    return tabulate(data, columns, caption)


def comparisons_table(results: Results, baseline: str | None) -> TextTable:
    scores = {name: score_table(rows) for name, rows in results.headline_episodes.groupby("variant")}
    pairs: list[tuple[str, str]] = []
    for names in results.scenarios.values():
        if baseline in names:
            pairs += [(name, baseline) for name in names if name != baseline]
        else:
            pairs += combinations(names, 2)
    columns = [
        text("Variant", "variant"),
        text("Against", "other"),
        count("Scenes", "scenes"),
        with_interval("Difference in return", "difference", signed=True),
        Column("P(improvement)", "probability_of_improvement", "{:.2f}"),
        Column("Scenes won", "scenes_won", "{:.0%}"),
        Column("p (Holm)", "p_holm", lambda row: "<0.001" if row["p_holm"] < 0.001 else f"{row['p_holm']:.3f}"),
        text("Verdict", "verdict"),
    ]
    caption = (
        f"{results.test_text} Differences are paired by scene; brackets are 95% intervals over seeds and scenes, for "
        "each pair alone. P(improvement) is the share of pairs of runs in which the variant's run scores higher. "
        f"A verdict needs {FEWEST_SEEDS} seeds a side, and p below 0.05 after Holm's correction over this table. "
        f"Inconclusive does not mean equal.{results.caution_text}"
    )
    return tabulate(compare(scores, pairs), columns, caption)


def policies_table(results: Results) -> TextTable:
    def spread(name: str, digits: int) -> Column:
        def form(row: Row) -> str:
            mean, std, low, high = (row[f"{name}_{statistic}"] for statistic in ("mean", "std", "min", "max"))
            shown = partial(amount, like=max(abs(low), abs(high)))
            return f"{shown(mean)}±{shown(std)} ({shown(low, digits)}..{shown(high, digits)})"

        return Column(name.capitalize(), f"{name}_mean", form)

    columns = [
        *RUN,
        count("Checkpoint", "checkpoint"),
        spread("return", 1),
        number("Discounted", "discounted_return_mean"),
        spread("length", 0),
        *metric_columns(results.headline_policies, results.metrics, counts=True),
        CAUTION,
    ]
    caption = f"{results.test_text} Mean ± standard deviation (least..greatest) over each policy's scenes."
    caption += notes(results.headline_policies)
    return tabulate(results.headline_policies, columns, caption)
