"""Passes what the training workers write on to the terminal and to MLflow. Nothing flows back."""

from contextlib import suppress

from marl_pipeline.errors import PipelineError
from marl_pipeline.stages.inputs import PlannedRun
from marl_pipeline.stages.train_display import TrainingDisplay
from marl_pipeline.stages.train_reporter import RECENT_RECORDS
from marl_pipeline.stages.work_folder import WorkFolder
from marl_pipeline.tables import read_table
from marl_pipeline.tracking.live import LiveView
from marl_pipeline.training.record_book import read_records


class Watcher:
    def __init__(self, runs: list[PlannedRun], work: dict[str, WorkFolder], display: TrainingDisplay, live: LiveView):
        self._open, self._work, self._display, self._live = list(runs), work, display, live
        self._monitor: dict[str, dict[str, float]] = {run.label: {"checkpoint": -1} for run in runs}

    def poll(self, ended: set[str]) -> None:
        for run in list(self._open):
            work = self._work[run.key]
            with suppress(FileNotFoundError):
                self._display.tell(run, work.notes.read_text(encoding="utf-8").split("\n")[:-1])
            if run.key in ended:
                self._open.remove(run)
                if work.finished:
                    self._catch_up(run, run.plan.episodes)
                self._live.end(run.variant, run.key, work.finished)
                records = read_records(work.output.records)[-RECENT_RECORDS:] if work.finished else []
                self._display.end(run, work.finished, self._monitor[run.label], [*map(str, records)])
            elif progress := work.read_progress():
                self._catch_up(run, progress["checkpoint"])
                self._display.show(run, progress, self._monitor[run.label])

    def _catch_up(self, run: PlannedRun, checkpoint: int) -> None:
        if checkpoint > self._monitor[run.label]["checkpoint"]:
            folder = self._work[run.key].output
            with suppress(PipelineError, KeyError, IndexError):  # a restarted worker is rewriting the log
                rows = read_table(folder.log("monitor"))
                self._monitor[run.label] = rows.set_index("checkpoint", drop=False).loc[checkpoint].to_dict()
                self._live.update(run.variant, run.key, run.plan, folder, checkpoint)
