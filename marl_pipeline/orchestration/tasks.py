"""Each job as a Prefect task. The task only waits and reports: the job runs in our own executor, which is quicker."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from pathlib import Path
from typing import Any

from prefect import Task, get_run_logger
from prefect.artifacts import create_link_artifact, create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, State
from prefect.transactions import Transaction
from prefect.utilities.annotations import quote

from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.wording import plural
from marl_pipeline.jobs.executors import Executor, Outcome
from marl_pipeline.jobs.job import Failure, Job, read_manifest, read_notes
from marl_pipeline.jobs.training import read_progress

REPORT_SECONDS = 5


class JobFailed(PipelineError):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class AsTasks(Executor):
    """Prefect's own retries take the place of the runner's."""

    def __init__(self, inner: Executor, link: Callable[[Job], str | None]) -> None:
        self._inner, self._link, self._stopped = inner, link, threading.Event()
        self._threads = ThreadPoolExecutor(1024)  # made as they are needed
        self._task = Task(
            self._attempt, cache_policy=NO_CACHE, retries=inner.attempts - 1, retry_condition_fn=self._lost_its_worker
        )

    def prepare(self, jobs: list[Job]) -> None:
        self._inner.prepare(jobs)
        self.capacity, self.queue = self._inner.capacity, min(self._inner.queue, 2) * (jobs[0].stage != "train")

    def submit(self, job: Job, folder: Path) -> Outcome:
        return self._threads.submit(copy_context().run, self._as_task, job, folder, False)

    def skip(self, job: Job, folder: Path) -> None:
        copy_context().run(self._as_task, job, folder, True)

    def close(self) -> None:
        self._stopped.set()
        self._inner.close()
        self._threads.shutdown(cancel_futures=True)

    def _as_task(self, job: Job, folder: Path, cached: bool) -> Failure | None:
        # Inside its stage's transaction, one failed attempt would mark the stage and its other jobs as rolled back.
        Transaction.__var__.set(None)  # type: ignore[arg-type]
        named = self._task.with_options(
            name=f"{job.stage} job", task_run_name=_literally(f"{job.stage}: {job.name}"), tags=[job.stage]
        )
        try:
            named(quote((job, folder)), cached)  # type: ignore[arg-type]
        except JobFailed as error:
            return error.failure
        return None

    def _lost_its_worker(self, _task: object, _run: object, state: State[object]) -> bool:
        error = state.result(raise_on_failure=False)
        return isinstance(error, JobFailed) and error.failure.cause == "died" and not self._stopped.is_set()

    def _attempt(self, work: tuple[Job, Path], cached: bool) -> State[object] | None:
        (job, folder), log = work, get_run_logger()
        outcome = None if cached else self._inner.submit(job, folder)
        if link := self._link(job):
            log.info("MLflow run: %s", link)
            if job.stage == "train":
                create_link_artifact(link, "The MLflow run", description=f"{job.name} in MLflow")
        if outcome is None:
            return Completed(name="Cached", message=f"It is in the store as {job.key}.")
        self._follow(job, folder, outcome)
        if failure := outcome.result():
            log.error("%s", failure.traceback or failure.message)
            raise JobFailed(failure)
        if summary := (read_manifest(folder) or {}).get("summary"):
            log.info("%s, mean return %.4g", plural(job.size, "scene"), summary["return_mean"])
        return None

    def _follow(self, job: Job, folder: Path, outcome: Outcome) -> None:
        log, told, reported = get_run_logger(), 0, time.monotonic()
        bar: Any = create_progress_artifact(0, description=job.name) if job.stage == "train" else None
        while True:
            ended = bool(wait([outcome], 0.5).done)
            if self._stopped.is_set():
                raise JobFailed(Failure("The flow run was stopped."))
            for note in (notes := read_notes(folder))[told:]:
                log.info("%s", note)
            told = len(notes)
            if bar and (ended or time.monotonic() - reported > REPORT_SECONDS) and (progress := read_progress(folder)):
                done, reported = job.size if ended and not outcome.result() else progress["spent"], time.monotonic()
                update_progress_artifact(bar, 100 * done / job.size)
                log.info("%s", f"{done:,} of {job.size:,} {job.unit}")
            if ended:
                return


def _literally(name: str) -> str:
    """Prefect fills braces in a task run's name from its parameters."""
    return name.replace("{", "{{").replace("}", "}}")
