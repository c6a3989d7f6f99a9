"""Passes what the training workers write on to the terminal and to MLflow. Nothing flows back."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.study import RunFolder
from marl_pipeline.core.tables import read_table
from marl_pipeline.jobs.job import OUTPUT, read_manifest, read_notes
from marl_pipeline.jobs.store import JobStore
from marl_pipeline.jobs.training import RECENT_RECORDS, TrainingJob, read_progress
from marl_pipeline.pipeline.inputs import PlannedRun
from marl_pipeline.pipeline.training_display import TrainingDisplay
from marl_pipeline.tracking.live import LiveView
from marl_pipeline.training.record_book import read_records


def monitor_table(job: TrainingJob, folder: Path) -> pd.DataFrame:
    """A row for each checkpoint so far: how far training had come, and the monitor's scores."""
    log = read_table(RunFolder(folder / OUTPUT).log("monitor"))[["checkpoint", "trained_episodes", "steps"]]
    scores = {checkpoint: summary for _, checkpoint, summary in job.monitor_entries(folder)}
    if manifest := read_manifest(folder):
        monitored = job.monitored(folder)
        scores = {int(checkpoint): monitored.get(identity, {}) for checkpoint, identity in manifest["policies"].items()}
    return pd.DataFrame([row | scores.get(row["checkpoint"], {}) for row in log.to_dict("records")])


class TrainingWatcher(TrainingDisplay):
    def __init__(self, runs: list[tuple[PlannedRun, TrainingJob]], store: JobStore, live: LiveView) -> None:
        super().__init__()
        self._open, self._store, self._live = {run.label: (run, job) for run, job in runs}, store, live
        self._monitor: dict[str, dict[str, float]] = {run.label: {"checkpoint": -1} for run, _ in runs}

    def poll(self, ended: set[str | None]) -> None:
        for run, job in list(self._open.values()):
            self.tell(run, read_notes(folder := self._store.folder(job)))
            if job.key in ended:
                del self._open[run.label]
                if finished := self._store.has(job):
                    self._catch_up(run, job, run.plan.budget)
                self._live.end(run.variant, run.key, finished)
                records = read_records(RunFolder(folder / OUTPUT).records)[-RECENT_RECORDS:] if finished else []
                self.end(run, finished, self._monitor[run.label], [*map(str, records)])
            elif progress := read_progress(folder):
                self._catch_up(run, job, progress["checkpoint"])
                self.show(run, progress, self._monitor[run.label])

    def _catch_up(self, run: PlannedRun, job: TrainingJob, checkpoint: int) -> None:
        if checkpoint > self._monitor[run.label]["checkpoint"]:
            with suppress(PipelineError, KeyError, IndexError):  # a restarted worker is rewriting the log
                monitor = monitor_table(job, folder := self._store.folder(job))
                self._monitor[run.label] = monitor.set_index("checkpoint", drop=False).loc[checkpoint].to_dict()
                self._live.update(run.variant, run.key, run.plan, RunFolder(folder / OUTPUT), monitor, checkpoint)
