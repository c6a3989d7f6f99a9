"""Tables of single test episodes, each with the command that replays it."""

import json
import shlex

import pandas as pd

from marl_pipeline.core.overrides import flattened
from marl_pipeline.report.merge.replays import can_record
from marl_pipeline.report.results import Results
from marl_pipeline.report.tables import RUN
from marl_pipeline.report.text_table import Column, TextTable, number, tabulate, text


def worst_table(results: Results, each: int) -> TextTable:
    episodes = results.headline_episodes
    worst = pd.concat(rows.nsmallest(each, "return") for _, rows in episodes.groupby("variant", sort=False))
    return _episodes_table(results, worst, f"{results.test_text} The {each} lowest returns of each variant.")


def crashes_table(results: Results) -> TextTable:
    caption = f"{results.test_text} Those of other conditions are in results/test/episodes.csv."
    return _episodes_table(results, results.crashes, caption)


def _episodes_table(results: Results, episodes: pd.DataFrame, caption: str) -> TextTable:
    options = {name: _replay_options(results, name) for name in results.selection}
    commands = []
    for row in episodes.itertuples():
        folder = results.study.run(row.variant, row.run_seed).policy(row.checkpoint).relative_to(results.study.folder)
        command = ["marl-pipeline", "replay", folder.as_posix(), "--seed", str(row.scene), *options[row.variant]]
        commands.append(shlex.join(command) if can_record(results.headline_conditions[row.variant]) else None)
    columns = [*RUN, Column("Scene", "scene"), number("Return", "return"), Column("Length", "length")]
    columns += [text(metric.heading, metric.name) for metric in results.metrics if metric.over_episodes == "none"]
    columns.append(text("Replay", "command"))
    hint = " Run the commands in the study's folder." if any(commands) else ""
    return tabulate(episodes.assign(command=commands), columns, caption + hint)


def _replay_options(results: Results, variant: str) -> list[str]:
    """Spell out how the variant was scored, so that the command does not depend on today's params.yaml."""
    condition, recipes = results.headline_conditions[variant], results.recipes.values()
    task = flattened(condition.task.plain())
    changed = {key for recipe in recipes for key in flattened(recipe["evaluation"]["task"])}
    values = {f"task.{key}": task[key] for key in sorted({"supervisor_horizon", *changed} & set(task))}
    values["evaluation.actions"] = condition.actions
    return [
        word
        for key, value in values.items()
        for word in ("--set", f"{key}={value if isinstance(value, str) else json.dumps(value)}")
    ]
