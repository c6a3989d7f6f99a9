"""Tables of how each run went: its curve, its selection, and its worst episodes."""

import json
import shlex

import pandas as pd

from marl_pipeline.evaluation import convergence
from marl_pipeline.overrides import flattened
from marl_pipeline.report.replays import can_record
from marl_pipeline.report.results import Results, span
from marl_pipeline.report.tables import notes, own_columns
from marl_pipeline.report.text_table import Column, TextTable, collisions, count, tabulate, text

_RUN = [text("Variant", "variant"), Column("Seed", "run_seed")]


def failures_table(results: Results) -> TextTable:
    caption = "These runs are in no figure. If hard seeds fail more often, the others flatter their variant."
    return tabulate(results.failures, [*_RUN, text("Cause", "reason")], caption)


def convergence_table(results: Results) -> TextTable:
    curves = results.curves.groupby(["variant", "run_seed"], sort=False)["return_mean"]
    rows = [(*run, *convergence.trend(returns.to_numpy())) for run, returns in curves]
    data = pd.DataFrame(rows, columns=["variant", "run_seed", "change", "trend"])
    caption = f"{results.curve_text} {convergence.RULE} A learning rate that falls to zero also levels a curve off."
    return tabulate(data, [*_RUN, Column("Change", "change", "{:+.2f}"), text("Curve", "trend")], caption)


def selection_table(results: Results) -> TextTable:
    rows = []
    for (name, seed), run in results.runs.items():
        best = results.selection[name]["best"]
        reason = (
            f"{run['reason']} Also the variant's best run. {best['reason']}"
            if best["run_seed"] == seed
            else run["reason"]
        )
        rows.append(
            {"variant": name, "run_seed": seed, "checkpoint": run["checkpoint"], **run["validation"], "reason": reason}
        )
    data = pd.DataFrame(rows)
    columns = [
        *_RUN,
        count("Checkpoint", "checkpoint"),
        Column("Return", "return_mean", "{:.1f}"),
        collisions(),
        *own_columns(data),
    ]
    caption = f"Validation split, selected checkpoints; n = {span(data['episodes'])} fresh scenes.{notes(data)}"
    caption += f" {results.supervisor_text}"
    return tabulate(data, [*columns, text("Reason", "reason")], caption)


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
    returns = [Column("Return on the curve", "curve_return", "{:.1f}"), Column("Rescored", "return_mean", "{:.1f}")]
    columns = [
        *_RUN,
        count("Checkpoint", "checkpoint"),
        *returns,
        collisions(),
        *own_columns(data),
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
        Column("Peak of the curve", "curve_peak", "{:.2f}"),
        Column("Validation", "validation", "{:.2f}"),
        Column("Test", "test", "{:.2f}"),
        Column("Test of last checkpoint", "test_of_last", "{:.2f}"),
        Column("Peak − test", "peak_minus_test", "{:+.2f}"),
        Column("Validation − test", "validation_minus_test", "{:+.2f}"),
        Column("Selected − last", "selected_minus_last", "{:+z.2f}"),
    ]
    scenes = span(run["validation"]["episodes"] for run in results.runs.values())
    on_curve, in_test = span(results.curves["episodes"]), span(results.headline_policies["episodes"])
    caption = (
        f"Mean return over {results.seeds_text}. The peak is each run's best checkpoint on {on_curve} validation "
        f"scenes. Validation ({scenes} other scenes) and test ({in_test} scenes) are of the selected checkpoints. "
        "The first two were used to choose, so they tend to be too high; each difference also holds the luck of "
        f"its scenes. {results.supervisor_text}"
    )
    return tabulate(data.groupby("variant", sort=False).mean().reset_index(), columns, caption)


def worst_table(results: Results, each: int) -> TextTable:
    episodes = results.headline_episodes
    worst = pd.concat(rows.nsmallest(each, "return") for _, rows in episodes.groupby("variant", sort=False))
    return _episodes_table(results, worst, f"{results.test_text} The {each} lowest returns of each variant.")


def crashes_table(results: Results) -> TextTable:
    caption = f"{results.test_text} Those of other conditions are in results/test/episodes.csv."
    return _episodes_table(results, _crashes(results), caption)


def crash_kinds_table(results: Results) -> TextTable:
    crashes = _crashes(results)
    counts = pd.crosstab(crashes["variant"], crashes["crash"]) if "crash" in crashes else pd.DataFrame()
    columns = [text("Variant", "variant"), *(count(kind, kind) for kind in counts)]
    caption = f"{results.test_text} Crashes by who hit what: the vehicle further back is said to have hit the other."
    return tabulate(counts.reset_index(), columns, caption)


def _crashes(results: Results) -> pd.DataFrame:
    episodes = results.headline_episodes
    return episodes[episodes["crashed"] == 1] if "crashed" in episodes else episodes[:0]


def _episodes_table(results: Results, episodes: pd.DataFrame, caption: str) -> TextTable:
    options = {name: _replay_options(results, name) for name in results.selection}
    commands = []
    for row in episodes.itertuples():
        folder = results.study.run(row.variant, row.run_seed).policy(row.checkpoint).relative_to(results.study.folder)
        command = ["marl-pipeline", "replay", folder.as_posix(), "--seed", str(row.scene), *options[row.variant]]
        commands.append(shlex.join(command) if can_record(results.headline_conditions[row.variant]) else None)
    columns = [*_RUN, Column("Scene", "scene"), Column("Return", "return", "{:.1f}"), Column("Length", "length")]
    columns += [text("Crash", "crash"), text("Lane", "crash_lane"), text("Replay", "command")]
    hint = " Run the commands in the study's folder." if any(commands) else ""
    return tabulate(episodes.assign(command=commands), columns, caption + hint)


def _replay_options(results: Results, variant: str) -> list[str]:
    """Spell out how the variant was scored, so that the command does not depend on today's params.yaml."""
    condition, recipes = results.headline_conditions[variant], results.recipes.values()
    task = flattened(condition.task.plain())
    changed = {key for recipe in recipes for key in flattened(recipe["evaluation"]["task"])}
    values = {f"task.{key}": task[key] for key in sorted({"supervisor_horizon", *changed} & set(task))}
    values["evaluation.actions"] = condition.actions
    return [word for key, value in values.items() for word in ("--set", f"{key}={json.dumps(value).strip(chr(34))}")]
