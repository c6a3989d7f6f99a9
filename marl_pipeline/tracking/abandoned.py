"""A killed process cannot close its MLflow runs, so each open run names its process, and the next one to look does."""

import socket

import psutil

from marl_pipeline.core.processes import is_alive
from marl_pipeline.tracking.store import Store, every

TAG = "process"


def this_process() -> str:
    return _name_of(psutil.Process())


def _name_of(process: psutil.Process) -> str:
    """With its start, as ids are reused. That counts from the boot, whose time of day moves when the clock is set."""
    return f"{socket.gethostname()} {process.pid} {process.create_time() - psutil.boot_time():.0f}"


def _has_ended(name: str) -> bool:
    host, pid, _ = name.rsplit(" ", 2)
    try:
        return host == socket.gethostname() and not (
            is_alive(one := psutil.Process(int(pid))) and _name_of(one) == name
        )
    except psutil.NoSuchProcess:
        return True


def close_abandoned_runs(store: Store) -> None:
    client = store.client
    experiments = [experiment.experiment_id for experiment in every(client.search_experiments)]
    for run in list(every(client.search_runs, experiments, "attributes.status = 'RUNNING' and tags.run_key LIKE '%'")):
        # Release 0.1.0 named no process.
        if _has_ended(run.data.tags[TAG]) if TAG in run.data.tags else store.is_local:
            client.set_terminated(run.info.run_id, "KILLED")
