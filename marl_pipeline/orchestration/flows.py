"""The bodies of a study's flows. Each imports its own work, so that `serve` starts without torch or Optuna."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from marl_pipeline.commands.run import write_settings
from marl_pipeline.core.study import PARAMS_FILE, Study
from marl_pipeline.core.wording import markdown_text
from marl_pipeline.orchestration.deployments import check_is_meant
from marl_pipeline.orchestration.pipeline import Stages
from marl_pipeline.orchestration.tasks import AsTasks
from marl_pipeline.report.formats import as_markdown
from marl_pipeline.stages import STAGES


def run_study(overrides: dict[str, Any] | None = None, study: str | None = None) -> None:
    _run(_prepared(overrides, study), STAGES)


def tune_study(overrides: dict[str, Any] | None = None, study: str | None = None) -> None:
    from marl_pipeline.commands.tune import tune
    from marl_pipeline.report.tuning import best_table, outcome

    views = tune(_prepared(overrides, study), PARAMS_FILE, {}, lambda inner: AsTasks(inner, lambda job: None))
    parts = [f"{markdown_text(outcome(view))}\n\n{as_markdown(best_table(view))}" for view in views]
    create_markdown_artifact("\n".join(parts), key="tuning-results", description="The winners.")


def decide_study(overrides: dict[str, Any] | None = None, study: str | None = None) -> None:
    from marl_pipeline.commands.decide import decide

    here = _prepared(overrides, study)
    table = decide(here, lambda stages: _run(here, stages))
    create_markdown_artifact(as_markdown(table), key="verdicts", description="The verdicts.")


def _prepared(overrides: dict[str, Any] | None, meant: str | None) -> Study:
    check_is_meant(here := Study.here(), meant)
    write_settings(here, overrides or {}, lambda warning: get_run_logger().warning("%s", warning))
    return here


def _run(study: Study, names: Sequence[str]) -> None:
    with closing(Stages(study)) as stages:
        stages.run(names)
