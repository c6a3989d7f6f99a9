"""`verify`: scores the selected policies afresh, and compares their logged test metrics."""

from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from marl_pipeline import migrations
from marl_pipeline.core.console import say
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.files import read_json
from marl_pipeline.core.study import Study
from marl_pipeline.core.tables import csv_text, read_table
from marl_pipeline.core.wording import amount, plural
from marl_pipeline.evaluation import headline
from marl_pipeline.evaluation.summary import Metrics
from marl_pipeline.jobs.runner import Runner, executor_for
from marl_pipeline.jobs.store import JobStore
from marl_pipeline.pipeline.inputs import Context, TestInput
from marl_pipeline.pipeline.upstream import compute_scores, runs_in_results
from marl_pipeline.policies.card import read_card
from marl_pipeline.stages.test import requests_by_file

TOLERANCE = 2e-6  # the files keep six decimals
_KEYS = ["variant", "run_seed", "checkpoint", "condition"]


def verify_study(study: Study) -> None:
    logged = read_table(study.output("test") / "episodes.csv")
    given = TestInput.read(study)
    groups, tables, problems = dict(list(logged.groupby(_KEYS))), _score_afresh(study, given), []
    is_older = migrations.has_the_earlier_definitions(read_json(study.settings("plot")))
    redefined = [name for name in migrations.REDEFINED_COLUMNS if is_older and name in logged]
    apart = set() if is_older else given.other_horizons
    for rows in tables:
        key = tuple(rows.iloc[0][_KEYS])
        if len(theirs := groups.get(key, logged[:0])) == len(rows):
            rows[redefined] = theirs[redefined].to_numpy()
        label = "{} seed {}, checkpoint {}, {}".format(*key)
        if problem := _difference(rows, theirs):
            problems.append(f"{label}: {problem}")
        else:
            say(f"  {label}: {plural(len(rows), 'episode')} confirmed, return {amount(rows['return'].mean(), 2)}")
    if not problems:
        problems = [
            f"{file} does not follow from those episodes."
            for file in _wrong_summaries(study, pd.concat(tables), given.metrics, apart)
        ]
    if problems:
        hint = "Another CPU or other library versions round differently, and can change a few episodes."
        raise PipelineError("\n  ".join(["The logged scores were not confirmed:", *problems, hint]))
    say("Every logged test score of the selected policies is confirmed.", style="bold green")


def _score_afresh(study: Study, given: TestInput) -> list[pd.DataFrame]:
    best = {name: record["best"]["run_seed"] for name, record in read_json(study.selection).items()}
    requests = requests_by_file(given, runs_in_results(study, given))["episodes"]
    for place, request in enumerate(requests):
        if request.labels["run_seed"] == best[name := request.labels["variant"]]:  # check the copy that people use
            copy = study.output("select") / "best" / name
            requests[place] = request._replace(policy=copy, identity=read_card(copy).identity)
    context = Context.read(study)
    with (
        TemporaryDirectory() as empty,
        closing(Runner(JobStore(Path(empty)), partial(executor_for, context.workers, context.ray))) as runner,
    ):
        return compute_scores(runner, "verify", requests, "the selected policies, scored afresh").tables()


def _wrong_summaries(study: Study, episodes: pd.DataFrame, metrics: Metrics, apart: headline.Apart) -> list[Path]:
    tables = headline.summaries(episodes, selection := read_json(study.selection), metrics, apart)
    files = {study.output("test") / f"{name}.csv": table for name, table in tables.items()}
    wrong = [
        file
        for file, table in files.items()
        if file.read_bytes().decode() != csv_text(table.filter(list(read_table(file))))
    ]
    logged = read_json(study.metrics)
    found = headline.metrics(tables["conditions"].filter(list(read_table(list(files)[-1]))), selection)
    return wrong + ([] if found == logged else [study.metrics])


def _difference(found: pd.DataFrame, logged: pd.DataFrame) -> str | None:
    if list(found["scene"]) != list(logged["scene"]):
        return f"the log has {plural(len(logged), 'scene')} that are not the {len(found):,} of the settings."
    numbers = found.select_dtypes("number").columns.intersection(logged.columns)  # an earlier release had fewer
    differs = ~np.isclose(found[numbers], logged[numbers], rtol=0, atol=TOLERANCE, equal_nan=True).all(axis=1)
    if not differs.any():
        return None
    return (
        f"{differs.sum():,} of {plural(len(found), 'episode')} differ, from scene {found['scene'][differs].iloc[0]}. "
        f"Mean return: {found['return'].mean():.4f}; the log has {logged['return'].mean():.4f}."
    )
