"""A task for each stage runs its jobs, and then DVC's stage, which finds them done, assembles and writes the lock."""

import importlib
import json
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from prefect import Task, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from marl_pipeline.commands.run import new_runner, sole_pipeline
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.processes import SWITCHED_OFF, activated_environment, supervised
from marl_pipeline.core.study import RUN_PARAMS, Study
from marl_pipeline.core.tables import read_table
from marl_pipeline.jobs.job import Job
from marl_pipeline.jobs.runner import KNOWN_FAILURES
from marl_pipeline.orchestration.tasks import AsTasks
from marl_pipeline.pipeline.inputs import Context, PlannedRun, TestInput, TrainInput, module_of
from marl_pipeline.pipeline.outputs import CHAIN, check_earlier_stages, is_current
from marl_pipeline.report.formats import as_markdown
from marl_pipeline.report.tables import conditions_table
from marl_pipeline.tracking.live import LiveView


class Stages:
    def __init__(self, study: Study, params: Path) -> None:
        self._study, self._params, self._links = study, params, dict[tuple[str, int], str | None]()
        self._runner = new_runner(study, wrap=lambda inner: AsTasks(inner, self._link))

    def close(self) -> None:
        self._runner.close()

    def run(self, stages: Sequence[str]) -> None:
        for stage in stages:
            Task(self._run, name=stage, task_run_name=stage, cache_policy=NO_CACHE)(stage)
            if stage == "test":
                conditions = read_table(self._study.output("test") / "conditions.csv")
                table = conditions_table(conditions, TestInput.read(self._study).metrics)
                create_markdown_artifact(as_markdown(table), key="test-results", description="The test table.")

    def _run(self, stage: str) -> None:
        if stage in CHAIN:
            # If results/ has what the store lacks, as after `dvc pull`, DVC will need no job.
            self._runner.only_report = is_current(self._study, stage)
            # DVC's stage meets the same failure, and words it.
            with sole_pipeline(self._study), suppress(PipelineError, OSError):
                check_earlier_stages(self._study, stage)
                compute = importlib.import_module(module_of(stage)).compute
                compute(self._study, self._runner, *[self._live] * (stage == "train"))
        if stage == CHAIN[-1]:
            self._runner.close()
        self._reproduce(stage)

    def _reproduce(self, stage: str) -> None:
        command = [sys.executable, "-m", "dvc", "repro", "--single-item", stage]
        last_lines: deque[str] = deque(maxlen=8)
        with TemporaryDirectory() as scratch:
            (failures := Path(scratch, "failures.json")).write_text(json.dumps(self._runner.failures), encoding="utf-8")
            own = {"PYTHONUNBUFFERED": "1", KNOWN_FAILURES: str(failures), RUN_PARAMS: str(self._params)}
            environment = activated_environment() | SWITCHED_OFF | own
            with supervised(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
                for line in filter(None, map(str.rstrip, process.stdout or [])):
                    get_run_logger().info("%s", line)
                    last_lines.append(line)
                if process.wait():
                    raise PipelineError("\n".join([f"The stage {stage} failed:", *last_lines]))

    @cached_property
    def _live(self) -> LiveView:
        return LiveView(self._study, Context.read(self._study).experiment)

    @cached_property
    def _runs(self) -> dict[tuple[str, int], PlannedRun]:
        return {(run.variant, run.plan.seed): run for run in TrainInput.read(self._study).runs}

    def _link(self, job: Job) -> str | None:
        if job.run and job.run not in self._links:
            run, finished = self._runs[job.run], job.stage != "train" or bool(self._runner.store.manifest(job))
            self._links[job.run] = self._live.link(run.variant, run.key, run.plan, finished)
        return self._links[job.run] if job.run else None
