"""Runs a stage's jobs in parallel processes. A job that fails or dies takes no other with it."""

import multiprocessing
import os
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import TypeVar

from pebble import ProcessExpired, ProcessPool

from marl_pipeline.errors import PipelineError
from marl_pipeline.processes import exit_with_parent

K = TypeVar("K")
R = TypeVar("R")
POLL_SECONDS = 0.5


def worker_count(asked: int | None, jobs: int) -> int:
    """By default one per core, but three jobs share two cores: that beats leaving a core idle for the last."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(jobs, asked or (jobs if jobs <= 1.5 * cores else cores))


def run_jobs(
    jobs: Mapping[K, Callable[[], R]], workers: int | None, on_poll: Callable[[set[K]], None]
) -> dict[K, "Future[R]"]:
    """Returns when all have ended. `on_poll` is told regularly which have."""
    if not jobs:
        return {}
    spawn = multiprocessing.get_context("spawn")
    pool = ProcessPool(worker_count(workers, len(jobs)), initializer=_prepare_worker, context=spawn)
    try:
        futures: dict[K, Future[R]] = {key: pool.schedule(job) for key, job in jobs.items()}
        pending = set(futures.values())
        while pending:
            pending = wait(pending, timeout=POLL_SECONDS, return_when=FIRST_COMPLETED).not_done
            on_poll({key for key, future in futures.items() if future not in pending})
        return futures
    finally:
        pool.stop()
        pool.join()


def describe_failure(error: BaseException) -> str:
    if isinstance(error, ProcessExpired):
        return f"Its process died with exit code {error.exitcode}."
    return str(error) if isinstance(error, PipelineError) else f"{type(error).__name__}: {error}"


def _prepare_worker() -> None:
    exit_with_parent()
    import torch

    torch.set_num_threads(1)  # torch's rounding depends on the thread count
