"""`clean`: shows the disk that saved runs hold, and frees it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd
from filelock import Timeout
from rich.filesize import decimal

from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.console import say, show_table
from marl_pipeline.errors import PipelineError
from marl_pipeline.files import read_json
from marl_pipeline.report.text_table import Column, tabulate, text
from marl_pipeline.stages.resolve import planned_runs
from marl_pipeline.stages.runner import no_pipeline
from marl_pipeline.stages.work_folder import WorkFolder
from marl_pipeline.study import Study
from marl_pipeline.wording import plural

CURRENT, ELSEWHERE, OLD = "current", "another study", "old"


def clean(study: Study, params: Path | None, old: bool, current: bool) -> None:
    planned = [run.key for named in load_experiment(params).variants.items() for run in planned_runs(*named)]
    uses = {key: ELSEWHERE for other in _studies(study.root) for key in _last_keys(other)}
    uses |= dict.fromkeys([*_last_keys(study), *planned], CURRENT)
    folders = [WorkFolder(path) for path in sorted(study.saved_runs.glob("[!.]*/"))]
    runs = pd.DataFrame(
        [_describe(work, uses.get(work.path.name, OLD)) for work in folders],
        columns=["key", "use", "experiment", "run", "state", "bytes"],
    ).sort_values(["use", "experiment", "run"])
    if not (old or current):
        _show(study, runs)
        return
    doomed = runs[runs["use"].isin([OLD] * old + [CURRENT] * current)]
    with no_pipeline(study):
        if current:
            study.run_keys.unlink(missing_ok=True)  # or the runs would be taken back from results/
        freed = doomed.loc[[_delete(WorkFolder.of(study, key)) for key in doomed["key"]]]
    say(f"Deleted {plural(len(freed), 'saved run')}, {decimal(freed['bytes'].sum())}.", style="bold")
    if current:
        say("To train afresh: `dvc repro --force`, or `marl-pipeline run`.")


def _studies(root: Path) -> Iterator[Study]:
    for parent, folders, _ in os.walk(root):
        if "results" in folders:
            yield Study(Path(parent), root)
        folders[:] = [name for name in folders if not name.startswith(".") and name not in ("results", "mlruns")]


def _last_keys(study: Study) -> list[str]:
    """Of the runs that the study last ran, or began to."""
    try:
        return [run["key"] for run in read_json(study.settings("train"))["runs"]]
    except PipelineError:
        return []


def _describe(work: WorkFolder, use: str) -> tuple[str, str, str, str, str, int]:
    about, size = read_json(work.about) if work.about.is_file() else {}, 0
    for path in work.path.rglob("*"):
        with suppress(FileNotFoundError):  # it may be training now
            size += path.stat().st_size
    state = "finished" if work.finished else "failed" if work.error.exists() else "unfinished"
    return work.path.name, use, about.get("experiment", ""), about.get("run", ""), state, size


def _show(study: Study, runs: pd.DataFrame) -> None:
    if len(runs):
        columns = [text(name.capitalize(), name) for name in ("use", "experiment", "run", "state", "key")]
        size = Column("Size", "bytes", lambda row: decimal(row["bytes"]))
        caption = "`clean --old` deletes the old runs. `clean --current` deletes this study's, to train them afresh."
        show_table(tabulate(runs, [*columns, size], caption))
    total, spare = decimal(runs["bytes"].sum()), decimal(runs.loc[runs["use"] == OLD, "bytes"].sum())
    say(f"{plural(len(runs), 'saved run')} in {study.saved_runs}: {total}, of which {spare} is old.", style="bold")


def _delete(work: WorkFolder) -> bool:
    try:
        with work.lock().acquire(timeout=0):
            work.output.summary.unlink(missing_ok=True)  # first, so that half a run never passes for a finished one
        shutil.rmtree(work.path)  # with the lock's file closed, as Windows wants
    except Timeout:
        say(f"Kept {work.path.name}, which is training now.")
        return False
    return True
