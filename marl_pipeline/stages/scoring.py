"""Scores saved policies and scripted drivers in worker processes, for the three stages that evaluate."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from rich.progress import Progress

from marl_pipeline.console import console
from marl_pipeline.errors import PipelineError
from marl_pipeline.evaluation.settings import Condition
from marl_pipeline.stages.inputs import Context, ScoredVariant
from marl_pipeline.stages.workers import describe_failure, run_jobs
from marl_pipeline.study import Study


class Entry(NamedTuple):
    labels: dict[str, Any]  # the first columns of its rows
    actor: Path | str  # a saved policy's folder, or a driver's name
    condition: Condition


def policy_entry(study: Study, variant: str, seed: int, checkpoint: int, condition: Condition) -> Entry:
    labels = {"variant": variant, "run_seed": seed, "checkpoint": checkpoint}
    return Entry(labels, study.run(variant, seed).policy(checkpoint), condition)


def trained_runs(study: Study, variants: dict[str, ScoredVariant]) -> Iterator[tuple[str, int]]:
    """Each variant and seed, apart from those that `train.allow_failed` let fail."""
    for name, variant in variants.items():
        yield from ((name, seed) for seed in variant.seeds if not study.run(name, seed).failure.is_file())


def score(study: Study, entries: Sequence[Entry]) -> list[pd.DataFrame]:
    """The episode rows of each entry. Entries that differ only in their labels are run once."""
    keys = [(entry.actor, entry.condition.model_dump_json(serialize_as_any=True)) for entry in entries]
    jobs = {key: partial(_score_job, *key) for key in keys}
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("  scoring", total=len(jobs))
        futures = run_jobs(jobs, Context.read(study).workers, lambda ended: bar.update(task, completed=len(ended)))
    for (actor, _), future in futures.items():
        if error := future.exception():
            raise PipelineError(f"Could not score {actor}: {describe_failure(error)}")
    tables = [futures[key].result() for key in keys]
    return [rows.assign(**entry.labels)[[*entry.labels, *rows]] for entry, rows in zip(entries, tables, strict=True)]


def _score_job(actor: Path | str, condition_json: str) -> pd.DataFrame:
    # Imported here, so that the parent process starts without torch.
    from marl_pipeline.evaluation.rollout import evaluate
    from marl_pipeline.policies.saved import load_policy

    condition = Condition.model_validate_json(condition_json)
    return evaluate(load_policy(actor) if isinstance(actor, Path) else condition.task.driver(actor), condition)
