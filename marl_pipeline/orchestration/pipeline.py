"""Each task runs one DVC stage, so a flow run and `dvc repro` give the same files and dvc.lock."""

import subprocess
import sys
import warnings
from collections import deque
from typing import Any

from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from marl_pipeline.config.experiment import write_overrides
from marl_pipeline.errors import PipelineError
from marl_pipeline.orchestration.deployments import check_is_meant
from marl_pipeline.processes import activated_environment, supervised
from marl_pipeline.report.formats import as_markdown
from marl_pipeline.report.tables import conditions_table
from marl_pipeline.stages import STAGES
from marl_pipeline.study import PARAMS_FILE, Study
from marl_pipeline.tables import read_table
from marl_pipeline.usage_reporting import SWITCHED_OFF


@task(cache_policy=NO_CACHE)  # DVC decides what is stale
def run_stage(stage: str) -> None:
    command = [sys.executable, "-m", "dvc", "repro", "--single-item", stage]
    environment = activated_environment() | SWITCHED_OFF | {"PYTHONUNBUFFERED": "1"}
    last_lines: deque[str] = deque(maxlen=8)
    with supervised(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        for line in filter(None, map(str.rstrip, process.stdout or [])):
            get_run_logger().info("%s", line)
            last_lines.append(line)
        if process.wait():
            raise PipelineError("\n".join([f"The stage {stage} failed:", *last_lines]))


def run_study(overrides: dict[str, Any] | None = None, study: str | None = None) -> None:
    """The body of the flow `train-eval`."""
    check_is_meant(Study.here(), study)
    with warnings.catch_warnings(record=True) as told:
        if overrides:
            write_overrides(PARAMS_FILE, overrides)
    for warning in told:
        get_run_logger().warning("%s", warning.message)
    for stage in STAGES:
        run_stage.with_options(name=stage, task_run_name=stage)(stage)
        if stage == "test":
            table = conditions_table(read_table(Study.here().output("test") / "conditions.csv"))
            create_markdown_artifact(as_markdown(table), key="test-results", description="The test table.")
