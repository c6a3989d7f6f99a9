"""Runs stages in a study, one pipeline at a time."""

import importlib
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock, Timeout

from marl_pipeline.config.problems import one_of
from marl_pipeline.console import say
from marl_pipeline.errors import PipelineError
from marl_pipeline.files import digest_of
from marl_pipeline.settings import Overrides
from marl_pipeline.stages import STAGES, freshness
from marl_pipeline.study import Study


def run_stages(study: Study, stages: Iterable[str], params: Path | None, overrides: Overrides) -> None:
    lock = FileLock(study.work / "locks" / f"{digest_of(str(study.folder))}.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise PipelineError(f"Another pipeline is running in {study.folder}. Wait for it, or stop it.") from None
    try:
        for stage in stages:
            if stage not in STAGES:
                raise PipelineError(f"The stage {one_of(stage, STAGES)}")
            freshness.check_inputs(study, stage)
            # Imported only now: `resolve` must not wait for what the others need.
            module = importlib.import_module(f"marl_pipeline.stages.{stage.replace('-', '_')}")
            module.run(*((study, params, overrides) if stage == "resolve" else (study,)))
            freshness.stamp_output(study, stage)
    except KeyboardInterrupt:
        say("Stopped. Run the same command again to go on from the last checkpoints.", style="yellow")
        raise
    finally:
        lock.release()
