"""Trains every variant and seed. Finished runs are reused, and stopped ones go on from their last checkpoint."""

import shutil
from contextlib import closing
from functools import partial

from marl_pipeline.console import say
from marl_pipeline.errors import PipelineError, is_disk_full
from marl_pipeline.files import DRAFT, replacing_folder, write_json
from marl_pipeline.stages.inputs import Context, PlannedRun, TrainInput
from marl_pipeline.stages.job import Job
from marl_pipeline.stages.train_display import TrainingDisplay
from marl_pipeline.stages.train_job import check_device, train_job
from marl_pipeline.stages.train_watcher import Watcher
from marl_pipeline.stages.work_folder import WorkFolder
from marl_pipeline.stages.workers import describe_failure, run_jobs
from marl_pipeline.study import RunFolder, Study
from marl_pipeline.tracking.live import LiveView
from marl_pipeline.training.integrity import damage_since_finishing
from marl_pipeline.wording import plural

_IMPORTS = ["marl_pipeline.training.loop", "torch._dynamo", "numba"]  # torch's optimisers load the second


def run(study: Study) -> None:
    runs, context = TrainInput.read(study).runs, Context.read(study)
    work = {run.key: WorkFolder.of(study, run.key) for run in runs}
    to_train = [run for run in runs if _needs_training(run, work[run.key])]
    reused = f", {len(runs) - len(to_train)} already finished" if len(to_train) < len(runs) else ""
    say(f"train: {plural(len(runs), 'run')}{reused}", style="bold")
    if to_train and not context.ray:
        check_device(to_train[0].plan.device)
    for run in runs:
        write_json(work[run.key].about, {"experiment": context.experiment, "run": run.label})

    jobs = {
        run.key: Job(
            partial(train_job, run.plan.plain(), code=run.code, device=context.device_for(run.plan)),
            work[run.key].path,
            writes=True,
            gpu=run.plan.device != "cpu",
        )
        for run in to_train
    }
    with TrainingDisplay() as display, closing(LiveView(study, context.experiment)) as live:
        futures = run_jobs(jobs, context, Watcher(to_train, work, display, live).poll, _IMPORTS)
    failures = {key: error for key, future in futures.items() if (error := future.exception())}
    _account_for(runs, failures, work)

    with replacing_folder(output := study.output("train")) as draft:
        for run in runs:
            folder = RunFolder(draft / study.run(run.variant, run.plan.seed).path.relative_to(output))
            if run.key in failures:
                write_json(folder.failure, {"reason": describe_failure(failures[run.key])})
            else:
                shutil.copytree(work[run.key].output.path, folder.path, ignore=shutil.ignore_patterns(f"{DRAFT}*"))
        places = {run.key: [run.variant, run.plan.seed] for run in runs if run.key not in failures}
        write_json(draft / study.run_keys.name, places)


def _needs_training(run: PlannedRun, work: WorkFolder) -> bool:
    if work.finished and (problem := damage_since_finishing(work.output)):
        say(f"{run.label} is trained again: in {work.path}, {problem}.", style="yellow")
        work.output.summary.unlink()
    for leftover in (work.progress, work.notes, work.error):
        leftover.unlink(missing_ok=True)
    return not work.finished


def _account_for(runs: list[PlannedRun], failures: dict[str, BaseException], work: dict[str, WorkFolder]) -> None:
    """Fail the stage, unless `train.allow_failed` excuses every failure."""
    for error in filter(is_disk_full, failures.values()):
        raise error  # no fault of the run's, so never excused
    for key, error in failures.items():
        work[key].error.write_text(getattr(error, "traceback", repr(error)), encoding="utf-8")
    failed = [run for run in runs if run.key in failures]
    lines = [f"{run.label}: {describe_failure(failures[run.key])} See {work[run.key].error}" for run in failed]
    if len(failed) == len(runs) or any(not run.allow_failed for run in failed):
        raise PipelineError("\n  ".join([f"{plural(len(failed), 'run')} failed. Finished runs are kept.", *lines]))
    for line in lines:
        say(f"Going on without {line}", style="yellow")
    if lines:
        say("To try those runs again: `dvc repro --force`, or `marl-pipeline run`.", style="yellow")
