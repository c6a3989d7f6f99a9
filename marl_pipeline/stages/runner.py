"""Runs stages in a study, one pipeline at a time."""

import importlib
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from marl_pipeline.console import say
from marl_pipeline.errors import PipelineError, is_disk_full
from marl_pipeline.files import digest_of
from marl_pipeline.stages import STAGES, freshness
from marl_pipeline.study import Study


def run_stages(study: Study, stages: Sequence[str], params: Path | None, overrides: dict[str, Any]) -> None:
    if unknown := [stage for stage in stages if stage not in STAGES]:
        raise PipelineError(f"The stage {unknown[0]!r} is not one of {', '.join(STAGES)}.")
    try:
        with _sole_pipeline(study):
            for stage in stages:
                freshness.check_inputs(study, stage)
                # Imported only now: `resolve` must not wait for what the others need.
                module = importlib.import_module(f"marl_pipeline.stages.{stage.replace('-', '_')}")
                module.run(*((study, params, overrides) if stage == "resolve" else (study,)))
                freshness.stamp_output(study, stage)
    except KeyboardInterrupt:
        say("Stopped. Run the same command again to go on from the last checkpoints.", style="yellow")
        raise
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise PipelineError(
            f"The disk of {study.root} is full. Finished runs and checkpoints are kept. Free some space "
            "(`marl-pipeline clean` shows what old runs hold), and run the same command again."
        ) from None


@contextmanager
def _sole_pipeline(study: Study) -> Iterator[None]:
    lock = study.work / "locks" / f"pipeline-{digest_of(str(study.folder))}.lock"
    with _holding(lock, study.folder):
        lock.with_suffix(".pid").write_text(str(os.getpid()))
        yield


@contextmanager
def no_pipeline(study: Study) -> Iterator[None]:
    """Hold off the pipelines of all studies that share this one's saved runs."""
    with ExitStack() as locks:
        for holder in (study.work / "locks").glob("pipeline-*.pid"):
            locks.enter_context(_holding(holder.with_suffix(".lock"), study.root))
        yield


def _holding(lock: Path, where: Path) -> AbstractContextManager[object]:
    try:
        return FileLock(lock).acquire(timeout=0)
    except Timeout:
        holder = lock.with_suffix(".pid")
        who = f", as process {pid}" if holder.is_file() and (pid := holder.read_text()) else ""
        raise PipelineError(f"Another pipeline is running in {where}{who}. Wait for it, or stop it.") from None
