"""Scores saved policies and scripted drivers in worker processes, for the three stages that evaluate."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from rich.progress import Progress

from marl_pipeline.console import console
from marl_pipeline.errors import PipelineError
from marl_pipeline.evaluation.drivers import driver_from
from marl_pipeline.evaluation.settings import Condition
from marl_pipeline.evaluation.summary import with_events
from marl_pipeline.settings import Settings
from marl_pipeline.stages.inputs import Context, ScoredVariant
from marl_pipeline.stages.job import Job
from marl_pipeline.stages.workers import describe_failure, run_jobs
from marl_pipeline.study import RunFolder, Study

_IMPORTS = ["marl_pipeline.evaluation.rollout", "marl_pipeline.policies.saved", "numba"]


class Entry(NamedTuple):
    labels: dict[str, Any]  # the first columns of its rows
    job: Job


class TrainedRun(NamedTuple):
    variant: str
    seed: int
    folder: RunFolder
    settings: ScoredVariant

    def entry(self, checkpoint: int, condition: Condition | None = None) -> Entry:
        """One of its saved policies, by default under the variant's first condition."""
        call = _ScorePolicy(_as_json(condition or self.settings.conditions[0]), self.settings.encoder)
        labels = {"variant": self.variant, "run_seed": self.seed, "checkpoint": checkpoint}
        return Entry(labels, Job(call, self.folder.policy(checkpoint)))


def trained_runs(study: Study, variants: dict[str, ScoredVariant]) -> dict[tuple[str, int], TrainedRun]:
    """By variant and seed, apart from those that `train.allow_failed` let fail."""
    return {
        (name, seed): TrainedRun(name, seed, study.run(name, seed), variant)
        for name, variant in variants.items()
        for seed in variant.seeds
        if not study.run(name, seed).failure.is_file()
    }


def driver_entries(name: str, variant: ScoredVariant) -> list[Entry]:
    """The task's scripted drivers and the variant's plug-ins, under its first condition."""
    condition = variant.conditions[0]
    scripted = dict.fromkeys(condition.task.driver_names() if variant.baselines else ())
    drivers = scripted | {driver: _as_json(plug_in) for driver, plug_in in variant.drivers.items()}
    return [
        Entry({"variant": name, "driver": driver}, Job(_ScoreDriver(_as_json(condition), driver, plug_in)))
        for driver, plug_in in drivers.items()
    ]


def score(study: Study, entries: Sequence[Entry]) -> list[pd.DataFrame]:
    """The episode rows of each entry. Entries that differ only in their labels are run once."""
    jobs = {entry.job: entry.job for entry in entries}
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("  scoring", total=len(jobs))
        futures = run_jobs(jobs, Context.read(study), lambda ended: bar.update(task, completed=len(ended)), _IMPORTS)
    tables = []
    for labels, job in entries:
        if error := futures[job].exception():
            raise PipelineError(f"Could not score {job.folder or labels['driver']}: {describe_failure(error)}")
        rows = futures[job].result()
        tables.append(rows.assign(**labels)[[*labels, *rows]])
    for variant in {labels["variant"] for labels, _ in entries}:
        places = [place for place, entry in enumerate(entries) if entry.labels["variant"] == variant]
        for place, rows in zip(places, with_events([tables[place] for place in places]), strict=True):
            tables[place] = rows
    return tables


def _as_json(settings: Settings) -> str:
    """Settings travel to workers as text, since a class from a plug-in file cannot be pickled."""
    return json.dumps(settings.plain())


# These two import inside the call, so that the parent process starts without torch.
@dataclass(frozen=True)
class _ScorePolicy:
    condition: str
    encoder: str  # the one that params.yaml names

    def __call__(self, folder: Path) -> pd.DataFrame:
        from marl_pipeline.evaluation.rollout import evaluate
        from marl_pipeline.policies.saved import load_policy

        return evaluate(load_policy(folder, self.encoder), Condition.model_validate_json(self.condition))


@dataclass(frozen=True)
class _ScoreDriver:
    condition: str
    name: str
    plug_in: str | None

    def __call__(self, _: Path | None) -> pd.DataFrame:
        from marl_pipeline.evaluation.rollout import evaluate

        condition = Condition.model_validate_json(self.condition)
        if self.plug_in:
            return evaluate(driver_from(json.loads(self.plug_in)).build(condition.task.spaces()), condition)
        return evaluate(condition.task.driver(self.name), condition)
