"""Sends jobs to a Ray cluster. No disk is shared: files go with a job, and what it writes streams back."""

import logging
import os
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import ray
from ray import exceptions

from marl_pipeline.console import say
from marl_pipeline.errors import OUT_OF_MEMORY, PipelineError
from marl_pipeline.stages import shipping
from marl_pipeline.stages.code_hash import installation
from marl_pipeline.stages.inputs import Context
from marl_pipeline.stages.job import Job, Submit
from marl_pipeline.stages.work_folder import WorkFolder

ATTEMPTS = 4
JOBS_AT_ONCE = 256  # unless `compute.workers` says otherwise; each takes a thread here
_LOST = exceptions.WorkerCrashedError, exceptions.NodeDiedError, exceptions.ObjectLostError, exceptions.OutOfMemoryError


@contextmanager
def cluster(context: Context, jobs: int) -> Iterator[Submit]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    _check_reachable(str(context.ray))
    try:
        ray.init(context.ray, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise PipelineError(f"compute.ray: cannot join the cluster at {context.ray}: {error}") from None
    threads = ThreadPoolExecutor(min(jobs, context.workers or JOBS_AT_ONCE))
    try:
        study = ray.put(shipping.StudyFiles(installation(), {name: Path(name).read_bytes() for name in context.files}))
        yield lambda job: threads.submit(_see_through, job, study)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        ray.shutdown()  # which ends this driver's tasks


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for many minutes."""
    host, _, port = address.rpartition(":")
    if port.isdigit():
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except OSError as error:
            raise PipelineError(f"compute.ray: no cluster answers at {address} ({error}).") from None


def _see_through(job: Job, study: Any) -> Any:
    """Run the job to its end. After a node is lost, it goes on elsewhere from the files that had come back."""
    if job.gpu and not ray.cluster_resources().get("GPU"):
        raise PipelineError("compute.device asks for a GPU, but the Ray cluster has none.")
    task = ray.remote(num_gpus=int(job.gpu), max_retries=0)(shipping.run_on_node)
    with WorkFolder(job.folder).lock() if job.writes and job.folder else nullcontext():
        for attempt in range(1, ATTEMPTS + 1):
            try:
                for reference in task.remote(job, shipping.read_folder(job.folder) if job.folder else {}, study):
                    parcel = ray.get(reference)
                    if isinstance(parcel, shipping.Ending):
                        return parcel.unwrap()
                    shipping.apply(parcel, Path(str(job.folder)))
            except _LOST as error:
                if attempt < ATTEMPTS:
                    say(f"  A job lost its Ray worker ({type(error).__name__}), and goes on elsewhere.", style="yellow")
                elif isinstance(error, exceptions.OutOfMemoryError):
                    raise PipelineError(f"Its Ray node {OUT_OF_MEMORY}") from None
    raise PipelineError(f"Its Ray worker was lost {ATTEMPTS} times.")
