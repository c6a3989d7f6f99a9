"""Scores saved policies and scripted drivers in worker processes, for the three stages that evaluate."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from rich.progress import Progress

from marl_pipeline.console import console
from marl_pipeline.errors import PipelineError
from marl_pipeline.evaluation.drivers import DriverSettings, driver_from
from marl_pipeline.evaluation.settings import Condition
from marl_pipeline.stages.inputs import Context, ScoredVariant
from marl_pipeline.stages.job import Job
from marl_pipeline.stages.workers import describe_failure, run_jobs
from marl_pipeline.study import Study

_IMPORTS = ["marl_pipeline.evaluation.rollout", "marl_pipeline.policies.saved", "numba"]


class Entry(NamedTuple):
    labels: dict[str, Any]  # the first columns of its rows
    actor: Path | str | DriverSettings  # a saved policy's folder, a scripted driver's name, or a plug-in
    condition: Condition
    encoder: str | None = None  # the one that params.yaml names


def policy_entry(study: Study, variant: str, seed: int, checkpoint: int, condition: Condition, encoder: str) -> Entry:
    labels = {"variant": variant, "run_seed": seed, "checkpoint": checkpoint}
    return Entry(labels, study.run(variant, seed).policy(checkpoint), condition, encoder)


def trained_runs(study: Study, variants: dict[str, ScoredVariant]) -> Iterator[tuple[str, int]]:
    """Each variant and seed, apart from those that `train.allow_failed` let fail."""
    for name, variant in variants.items():
        yield from ((name, seed) for seed in variant.seeds if not study.run(name, seed).failure.is_file())


def score(study: Study, entries: Sequence[Entry]) -> list[pd.DataFrame]:
    """The episode rows of each entry. Entries that differ only in their labels are run once."""
    keys = [_Request.of(entry) for entry in entries]
    jobs = {key: Job(key.run, key.policy) for key in keys}
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("  scoring", total=len(jobs))
        futures = run_jobs(jobs, Context.read(study), lambda ended: bar.update(task, completed=len(ended)), _IMPORTS)
    for request, future in futures.items():
        if error := future.exception():
            raise PipelineError(f"Could not score {request.policy or request.driver}: {describe_failure(error)}")
    tables = [futures[key].result() for key in keys]
    return [rows.assign(**entry.labels)[[*entry.labels, *rows]] for entry, rows in zip(entries, tables, strict=True)]


class _Request(NamedTuple):
    """Settings travel as JSON, since a class from a plug-in file cannot be pickled."""

    policy: Path | None
    encoder: str | None
    driver: str | None
    condition: str

    @classmethod
    def of(cls, entry: Entry) -> "_Request":
        actor, condition = entry.actor, json.dumps(entry.condition.plain())
        if isinstance(actor, Path):
            return cls(actor, entry.encoder, None, condition)
        return cls(None, None, json.dumps(actor if isinstance(actor, str) else actor.plain()), condition)

    def run(self, policy: Path) -> pd.DataFrame:
        # Imported here, so that the parent process starts without torch.
        from marl_pipeline.evaluation.rollout import evaluate
        from marl_pipeline.policies.saved import load_policy

        condition = Condition.model_validate_json(self.condition)
        if self.policy:
            return evaluate(load_policy(policy, self.encoder), condition)
        driver, task = json.loads(str(self.driver)), condition.task
        return evaluate(
            task.driver(driver) if isinstance(driver, str) else driver_from(driver).build(task.spaces()), condition
        )
