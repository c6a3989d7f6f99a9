"""Runs a stage's jobs in parallel, in local processes or on Ray. A job that fails or dies takes no other with it."""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from pebble import CONSTS, ProcessExpired, ProcessPool

from marl_pipeline.errors import OUT_OF_MEMORY, PipelineError, is_out_of_memory
from marl_pipeline.stages.inputs import Context
from marl_pipeline.stages.job import Job, Submit, prepare_worker

K = TypeVar("K")
POLL_SECONDS = 0.5


def worker_count(asked: int | None, jobs: int) -> int:
    """By default one per core, but three jobs share two cores: that beats leaving a core idle for the last."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(jobs, asked or (jobs if jobs <= 1.5 * cores else cores))


def run_jobs(
    jobs: Mapping[K, Job], context: Context, on_poll: Callable[[set[K]], None], imports: list[str]
) -> dict[K, "Future[Any]"]:
    """Returns when all have ended. `on_poll` is told regularly which have. `imports` are the jobs' slow ones."""
    if not jobs:
        return {}
    if context.ray:
        from marl_pipeline.stages.cluster import cluster  # Ray is optional

        workers = cluster(context, len(jobs))
    else:
        workers = _local_processes(worker_count(context.workers, len(jobs)), imports)
    with workers as submit:
        futures = {key: submit(job) for key, job in jobs.items()}
        pending = set(futures.values())
        while pending:
            pending = wait(pending, timeout=POLL_SECONDS, return_when=FIRST_COMPLETED).not_done
            on_poll({key for key, future in futures.items() if future not in pending})
        return futures


@contextmanager
def _local_processes(count: int, imports: list[str]) -> Iterator[Submit]:
    # The server imports torch once, for the workers of all stages. Elsewhere than on Linux, forking it is not safe.
    multiprocessing.set_forkserver_preload(imports)
    starter = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    pool = ProcessPool(count, initializer=prepare_worker, context=starter)
    try:
        yield lambda job: pool.schedule(partial(job.call, job.folder))
    finally:
        pool.stop()
        time.sleep(2 * CONSTS.sleep_unit)  # until the pool no longer replaces workers that die
        for worker in multiprocessing.active_children():  # `join` would first free the locks that a new one is loading
            worker.terminate()
        pool.join()


def describe_failure(error: BaseException) -> str:
    if isinstance(error, ProcessExpired):
        hint = f" It was killed, most likely because the system {OUT_OF_MEMORY}" if error.exitcode == -9 else ""
        return f"Its process died with exit code {error.exitcode}.{hint}"
    if is_out_of_memory(error):
        return f"It {OUT_OF_MEMORY}"
    return str(error) if isinstance(error, PipelineError) else f"{type(error).__name__}: {error}"
