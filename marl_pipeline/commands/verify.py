"""`verify`: scores the selected policies again in new processes, and compares their logged test figures."""

from pathlib import Path

import numpy as np
import pandas as pd

from marl_pipeline.console import say
from marl_pipeline.errors import PipelineError
from marl_pipeline.evaluation import headline
from marl_pipeline.files import read_json
from marl_pipeline.stages.inputs import TestInput
from marl_pipeline.stages.scoring import Entry, score, trained_runs
from marl_pipeline.study import Study
from marl_pipeline.tables import csv_text, read_table
from marl_pipeline.wording import amount, plural

TOLERANCE = 2e-6  # the files keep six decimals
_KEYS = ["variant", "run_seed", "checkpoint", "condition"]


def verify_study(study: Study) -> None:
    logged = read_table(study.output("test") / "episodes.csv")
    groups, tables, problems = dict(list(logged.groupby(_KEYS))), score(study, _selected(study)), []
    for rows in tables:
        key = tuple(rows.iloc[0][_KEYS])
        label = "{} seed {}, checkpoint {}, {}".format(*key)
        if problem := _difference(rows, groups.get(key, logged[:0])):
            problems.append(f"{label}: {problem}")
        else:
            say(f"  {label}: {plural(len(rows), 'episode')} confirmed, return {amount(rows['return'].mean(), 2)}")
    if not problems:
        problems = [
            f"{file} does not follow from those episodes." for file in _wrong_summaries(study, pd.concat(tables))
        ]
    if problems:
        hint = "Another CPU or other library versions round differently, and can change a few episodes."
        raise PipelineError("\n  ".join(["The logged scores were not confirmed:", *problems, hint]))
    say("Every logged test score of the selected policies is confirmed.", style="bold green")


def _selected(study: Study) -> list[Entry]:
    variants, entries = TestInput.read(study).variants, []
    runs = trained_runs(study, variants)
    for name, record in read_json(study.selection).items():
        for chosen in record["runs"]:
            if (run := runs.get((name, chosen["run_seed"]))) is None:
                raise PipelineError(
                    f"results/ is out of date: its settings have no {name} seed {chosen['run_seed']}. Run the pipeline."
                )
            for condition in run.settings.conditions:
                labels, job = run.entry(chosen["checkpoint"], condition)
                if run.seed == record["best"]["run_seed"]:  # check the copy that people use
                    job = job._replace(folder=study.output("select") / "best" / name)
                entries.append(Entry(labels, job))
    return entries


def _wrong_summaries(study: Study, episodes: pd.DataFrame) -> list[Path]:
    tables = headline.summaries(episodes, selection := read_json(study.selection))
    files = {study.output("test") / f"{name}.csv": csv_text(table) for name, table in tables.items()}
    wrong = [file for file, text in files.items() if file.read_text(encoding="utf-8") != text]
    return wrong + (
        [] if headline.metrics(tables["conditions"], selection) == read_json(study.metrics) else [study.metrics]
    )


def _difference(found: pd.DataFrame, logged: pd.DataFrame) -> str | None:
    if list(found["scene"]) != list(logged["scene"]):
        return f"the log has {plural(len(logged), 'scene')} that are not the {len(found):,} of the settings."
    numbers = found.select_dtypes("number").columns
    differs = ~np.isclose(found[numbers], logged[numbers], rtol=0, atol=TOLERANCE, equal_nan=True).all(axis=1)
    if not differs.any():
        return None
    return (
        f"{differs.sum():,} of {plural(len(found), 'episode')} differ, from scene {found['scene'][differs].iloc[0]}. "
        f"Mean return: {found['return'].mean():.4f}; the log has {logged['return'].mean():.4f}."
    )
