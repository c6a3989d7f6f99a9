"""Tables of single test episodes, each with the command that replays it."""

import shlex
from dataclasses import replace
from functools import cache, partial

import pandas as pd

from marl_pipeline.core.overrides import as_flags, differences
from marl_pipeline.report.drawing import Drawing
from marl_pipeline.report.results import Results
from marl_pipeline.report.tables import RUN
from marl_pipeline.report.text_table import Column, TextTable, count, number, tabulate, text
from marl_pipeline.tasks.extras import Supervision
from marl_pipeline.tasks.settings import task_from

MOST_CRASHES = 200  # that are listed


def worst_table(results: Results, each: int) -> TextTable:
    episodes = results.headline_episodes
    worst = pd.concat(rows.nsmallest(each, "return") for _, rows in episodes.groupby("variant", sort=False))
    return _episodes_table(results, worst, f"{results.test_text} The {each} lowest returns of each variant.")


def crashes_table(results: Results) -> TextTable:
    caption = f"{results.test_text} Those of other conditions are in results/test/episodes.csv."
    table = _episodes_table(results, results.crashes, caption)
    more = f" These are the first {MOST_CRASHES}, and the CSV file has all." if len(table.rows) > MOST_CRASHES else ""
    return replace(table, rows=table.rows[:MOST_CRASHES], caption=table.caption + more)


def crash_kinds_table(results: Results) -> TextTable:
    """Under every condition, with the first crash of each kind to replay."""
    crashes = [
        rows[rows["crashed"] == 1].assign(driver="" if name == host else name)
        for (name, host, _), rows in results.episode_groups.items()
        if "crash" in rows and (name == host or results.driver(host, name))
    ]
    if not sum(map(len, crashes)):
        return tabulate(pd.DataFrame(), [], "")
    data = pd.concat(crashes)
    kind = [key for key in ("variant", "driver", "condition", "crash", "crash_lane", "at_fault") if key in data]
    data = data.assign(
        count=data.groupby(kind)["scene"].transform("size"), order=data.groupby(kind[:3], sort=False).ngroup()
    )
    first = data.drop_duplicates(kind).sort_values(["order", "count"], ascending=[True, False], kind="stable")
    first = first[[*kind, "count", "run_seed", "checkpoint", "scene"]].reset_index(drop=True)
    first = first.astype({"checkpoint": "Int64"}).replace({"driver": {"": None}})
    learnt = first[first["driver"].isna()]
    columns = [
        text("Variant", "variant"),
        text("Driver", "driver"),
        text("Condition", "condition"),
        text("Crash", "crash"),
        text("Lane", "crash_lane"),
        Column("Fault", "at_fault", lambda row: "CAV" if row["at_fault"] else "other", numeric=False),
        count("Count", "count"),
        Column("First scene", "scene"),
        text("Replay", "command"),
    ]
    caption = (
        "Selected checkpoints, all seeds together. The vehicle further back is said to have hit the other. A CAV is at "
        "fault if it ran into something or was changing lanes. Run the commands in the study's folder; for a driver, "
        "`marl-pipeline replay DRIVER --condition NAME --seed SCENE`."
    )
    return tabulate(first.assign(command=pd.Series(_commands(results, learnt), learnt.index, object)), columns, caption)


def _episodes_table(results: Results, episodes: pd.DataFrame, caption: str) -> TextTable:
    commands = _commands(results, episodes)
    columns = [*RUN, Column("Scene", "scene"), number("Return", "return"), Column("Length", "length")]
    columns += [text(metric.heading, metric.name) for metric in results.metrics if metric.over_episodes == "none"]
    columns.append(text("Replay", "command"))
    hint = " Run the commands in the study's folder." if any(commands) else ""
    return tabulate(episodes.assign(command=commands), columns, caption + hint)


def _commands(results: Results, episodes: pd.DataFrame) -> list[str | None]:
    options, commands = cache(partial(_replay_options, results)), list[str | None]()
    for row in episodes.itertuples():
        folder = results.study.run(row.variant, row.run_seed).policy(row.checkpoint).relative_to(results.study.folder)
        own = options(row.variant, row.condition)
        command = ["marl-pipeline", "replay", folder.as_posix(), "--seed", str(row.scene)]
        commands.append(None if own is None else shlex.join([*command, *own]))
    return commands


def _replay_options(results: Results, variant: str, name: str) -> list[str] | None:
    """Spell out how the variant was scored, so that the command does not depend on today's params.yaml."""
    known = results.headline_conditions[variant], *results.further.get(variant, ())
    condition = next((one for one in known if one.name == name), None)
    if not (condition and Drawing.of(condition.task).can_replay):
        return None
    trained, task = task_from(results.recipes[variant]["task"]).for_scoring().plain(), condition.task.plain()
    own = differences(trained, task) | differences(known[0].task.plain(), task)
    own = {key: value for key, value in own.items() if not key.startswith("supervisor")}
    own |= Supervision.of(condition.task).keys() or {"supervisor_horizon": 0}
    values = {f"task.{key}": value for key, value in sorted(own.items())} | {"evaluation.actions": condition.actions}
    return (["--split", condition.split] if condition.split != "test" else []) + as_flags(values)
