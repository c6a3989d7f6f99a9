"""Running other programs. A child process never outlives the block which started it."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

GRACE_SECONDS = 10
OWN_CORES = "MARL_PIPELINE_OWN_CORES"  # an executor sets it in each worker
# These keep Prefect, MLflow, DVC, Ray and onnxruntime from reporting usage or fetching anything.
SWITCHED_OFF = {
    "DO_NOT_TRACK": "true",  # MLflow ignores "1"
    "DVC_NO_ANALYTICS": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "RAY_USAGE_STATS_ENABLED": "0",
}


@contextmanager
def supervised(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """Start a command. However the block ends, the command and all that it started are stopped."""
    options["env"] = dict(options.get("env") or os.environ) | {
        "PYTHONIOENCODING": "utf-8"
    }  # and not Windows' code page
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, encoding="utf-8", errors="replace", **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            _stop_tree(psutil.Process(process.pid))
            process.wait()


def _stop_tree(root: psutil.Process) -> None:
    tree = [root, *root.children(recursive=True)]
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for process in tree:
            with suppress(psutil.NoSuchProcess):
                stop(process)
        deadline = time.monotonic() + GRACE_SECONDS
        while (tree := [process for process in tree if is_alive(process)]) and time.monotonic() < deadline:
            time.sleep(0.05)


def is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def activated_environment() -> dict[str, str]:
    """dvc.yaml calls `python`, which must be this one even when its environment was not activated."""
    return os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def own_cores() -> int:
    """Those that the running job need not share with others."""
    return int(os.environ.get(OWN_CORES) or cores())


def exit_with_parent() -> None:
    """For worker processes, which would otherwise run on after their parent is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def git(folder: Path, *arguments: str) -> str | None:
    """What the command printed, or None if it failed."""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, encoding="utf-8", check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.strip()
