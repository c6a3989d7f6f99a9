"""Tables of how each run went: whether it finished and levelled off, and which checkpoint was picked."""

import pandas as pd

from marl_pipeline.evaluation import cautions
from marl_pipeline.report.results import Results, span
from marl_pipeline.report.tables import CAUTION, RUN, metric_columns, notes
from marl_pipeline.report.text_table import TextTable, count, number, tabulate, text
from marl_pipeline.stats import convergence


def failures_table(results: Results) -> TextTable:
    caption = "These runs are in no table or figure. If hard seeds fail more often, the others flatter their variant."
    return tabulate(results.failures, [*RUN, text("Cause", "reason")], caption)


def convergence_table(results: Results) -> TextTable:
    curves = results.curves.groupby(["variant", "run_seed"], sort=False)["return_mean"]
    rows = [(*run, *convergence.trend(returns.to_numpy()), returns.abs().max()) for run, returns in curves]
    data = pd.DataFrame(rows, columns=["variant", "run_seed", "change", "trend", "level"])
    caption = f"{results.curve_text} {convergence.RULE} A learning rate that falls to zero also levels a curve off."
    return tabulate(
        data, [*RUN, number("Change", "change", 2, signed=True, like="level"), text("Curve", "trend")], caption
    )


def selection_table(results: Results) -> TextTable:
    rows = []
    for (name, seed), run in results.runs.items():
        best = results.selection[name]["best"]
        also = f" Also the variant's best run. {best['reason']}" if best["run_seed"] == seed else ""
        labels = {"variant": name, "run_seed": seed, "checkpoint": run["checkpoint"]}
        rows.append(
            labels | run["validation"] | {"reason": run["reason"] + also, "caution": cautions.of_runs([run]) or None}
        )
    data = pd.DataFrame(rows)
    columns = [
        *RUN,
        count("Checkpoint", "checkpoint"),
        number("Return", "return_mean"),
        *metric_columns(data, results.metrics),
    ]
    caption = f"Validation split, selected checkpoints; n = {span(data['episodes'])} fresh scenes.{notes(data)}"
    caption += f" {results.supervisor_text}"
    return tabulate(data, [*columns, CAUTION, text("Reason", "reason")], caption)


def candidates_table(results: Results) -> TextTable:
    data = pd.DataFrame(
        {
            "variant": name,
            "run_seed": seed,
            "checkpoint": candidate["checkpoint"],
            "curve_return": candidate["interval_eval"]["return_mean"],
            **candidate["validation"],
            "selected": "selected" if candidate["checkpoint"] == run["checkpoint"] else "",
        }
        for (name, seed), run in results.runs.items()
        for candidate in run["candidates"]
    )
    returns = [number("Return on the curve", "curve_return"), number("Rescored", "return_mean")]
    columns = [
        *RUN,
        count("Checkpoint", "checkpoint"),
        *returns,
        *metric_columns(data, results.metrics),
        text("Choice", "selected"),
    ]
    caption = (
        f"Validation split, candidate checkpoints; rescored on n = {span(data['episodes'])} fresh scenes.{notes(data)}"
    )
    return tabulate(data, columns, caption)


def bias_table(results: Results) -> TextTable:
    keys = ["variant", "run_seed"]
    data = results.headline_policies.set_index(keys)[["return_mean"]].rename(columns={"return_mean": "test"})
    data["curve_peak"] = results.curves.groupby(keys)["return_mean"].max()
    data["validation"] = [results.runs[run]["validation"]["return_mean"] for run in data.index]
    data["test_of_last"] = results.test("last_checkpoints").groupby(keys)["return"].mean()
    data["peak_minus_test"] = data["curve_peak"] - data["test"]
    data["validation_minus_test"] = data["validation"] - data["test"]
    data["selected_minus_last"] = data["test"] - data["test_of_last"]
    columns = [
        text("Variant", "variant"),
        number("Peak of the curve", "curve_peak", 2),
        number("Validation", "validation", 2),
        number("Test", "test", 2),
        number("Test of last checkpoint", "test_of_last", 2),
        number("Peak − test", "peak_minus_test", 2, signed=True, like="test"),
        number("Validation − test", "validation_minus_test", 2, signed=True, like="test"),
        number("Selected − last", "selected_minus_last", 2, signed=True, like="test"),
    ]
    scenes = span(run["validation"]["episodes"] for run in results.runs.values())
    on_curve, in_test = span(results.curves["episodes"]), span(results.headline_policies["episodes"])
    caption = (
        f"Mean return over {results.seeds_text}. The peak is each run's best checkpoint on {on_curve} validation "
        f"scenes. Validation ({scenes} other scenes) and test ({in_test} scenes) are of the selected checkpoints. "
        "The first two were used to choose, so they tend to be too high; each difference also holds the luck of "
        f"its scenes. {results.supervisor_text}{results.caution_text}"
    )
    return tabulate(data.groupby("variant", sort=False).mean().reset_index(), columns, caption)
