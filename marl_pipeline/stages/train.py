"""Trains every variant and seed. Finished runs are reused, and stopped ones go on from their last checkpoint."""

import shutil
from contextlib import closing
from functools import partial

from marl_pipeline.console import plural, say
from marl_pipeline.errors import PipelineError
from marl_pipeline.files import replacing_folder, write_json
from marl_pipeline.stages.inputs import Context, PlannedRun, TrainInput
from marl_pipeline.stages.train_display import TrainingDisplay
from marl_pipeline.stages.train_job import RECENT_RECORDS, WorkFolder, train_job
from marl_pipeline.stages.workers import describe_failure, run_jobs
from marl_pipeline.study import RunFolder, Study
from marl_pipeline.tables import read_table
from marl_pipeline.tracking.live import LiveView
from marl_pipeline.training.integrity import damage_since_finishing
from marl_pipeline.training.record_book import read_records


def run(study: Study) -> None:
    runs, context = TrainInput.read(study).runs, Context.read(study)
    work = {run.key: WorkFolder(study.work / "runs" / run.key) for run in runs}
    for run in runs:
        if work[run.key].finished and (problem := damage_since_finishing(work[run.key].output)):
            say(f"{run.label} is trained again: in {work[run.key].path}, {problem}.", style="yellow")
            work[run.key].output.summary.unlink()
    to_train = [run for run in runs if not work[run.key].finished]
    reused = f", {len(runs) - len(to_train)} already finished" if len(to_train) < len(runs) else ""
    say(f"train: {plural(len(runs), 'run')}{reused}", style="bold")
    for run in to_train:
        work[run.key].progress.unlink(missing_ok=True)
        work[run.key].notes.unlink(missing_ok=True)

    jobs = {run.key: partial(train_job, run.plan.plain(), work[run.key]) for run in to_train}
    with TrainingDisplay() as display, closing(LiveView(study, context.experiment)) as live:
        futures = run_jobs(jobs, context.workers, _Watcher(to_train, work, display, live).poll)

    failures = {key: error for key, future in futures.items() if (error := future.exception())}
    for key, error in failures.items():
        work[key].path.mkdir(parents=True, exist_ok=True)
        (work[key].path / "error.txt").write_text(getattr(error, "traceback", repr(error)), encoding="utf-8")
    failed = [run for run in runs if run.key in failures]
    lines = [
        f"{run.label}: {describe_failure(failures[run.key])} See {work[run.key].path / 'error.txt'}" for run in failed
    ]
    if len(failed) == len(runs) or any(not run.allow_failed for run in failed):
        raise PipelineError("\n  ".join([f"{plural(len(failed), 'run')} failed. Finished runs are kept.", *lines]))
    for line in lines:
        say(f"Going on without {line}", style="yellow")
    if lines:
        say("To try those runs again: `dvc repro --force`, or `marl-pipeline run`.", style="yellow")

    with replacing_folder(study.output("train")) as draft:
        for run in runs:
            folder = RunFolder(draft / study.run(run.variant, run.plan.seed).path.relative_to(study.output("train")))
            if run.key in failures:
                write_json(folder.failure, {"reason": describe_failure(failures[run.key])})
            else:
                shutil.copytree(work[run.key].output.path, folder.path, ignore=shutil.ignore_patterns(".draft-*"))


class _Watcher:
    """Passes what the workers write on to the terminal and to MLflow. Nothing flows back."""

    def __init__(self, runs: list[PlannedRun], work: dict[str, WorkFolder], display: TrainingDisplay, live: LiveView):
        self._open, self._work, self._display, self._live = list(runs), work, display, live
        self._monitor: dict[str, dict[str, float]] = {run.label: {"checkpoint": -1} for run in runs}

    def poll(self, ended: set[str]) -> None:
        for run in list(self._open):
            work = self._work[run.key]
            if work.notes.is_file():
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
            rows = read_table(folder.log("monitor"))
            self._monitor[run.label] = rows[rows["checkpoint"] <= checkpoint].iloc[-1].to_dict()
            self._live.update(run.variant, run.key, run.plan, folder, checkpoint)
