"""The bodies of a study's flows. Each imports its own work, so that `serve` starts without torch or Optuna."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.core.study import PARAMS_FILE, Study
from marl_pipeline.core.wording import markdown_text
from marl_pipeline.orchestration.deployments import check_is_meant
from marl_pipeline.orchestration.pipeline import Stages
from marl_pipeline.orchestration.tasks import AsTasks
from marl_pipeline.report.formats import as_markdown
from marl_pipeline.stages import STAGES


def run_study(overrides: dict[str, Any] | None = None, study: str | None = None) -> None:
    check_is_meant(here := Study.here(), study)
    with _params_with(overrides) as params:
        _run(here, params, STAGES)


def tune_study(overrides: dict[str, Any] | None = None, study: str | None = None) -> None:
    from marl_pipeline.commands.tune import tune
    from marl_pipeline.report.tuning import best_table, outcome

    check_is_meant(here := Study.here(), study)
    views = tune(here, PARAMS_FILE, overrides or {}, lambda inner: AsTasks(inner, lambda job: None))
    parts = [f"{markdown_text(outcome(view))}\n\n{as_markdown(best_table(view))}" for view in views]
    create_markdown_artifact("\n".join(parts), key="tuning-results", description="The winners.")


def decide_study(overrides: dict[str, Any] | None = None, study: str | None = None) -> None:
    from marl_pipeline.commands.decide import decide

    check_is_meant(here := Study.here(), study)
    with _params_with(overrides) as params:
        table = decide(here, params, lambda stages: _run(here, params, stages))
    create_markdown_artifact(as_markdown(table), key="verdicts", description="The verdicts.")


@contextmanager
def _params_with(overrides: dict[str, Any] | None) -> Iterator[Path]:
    """Overrides are for one run, so they go into a copy of params.yaml."""
    if not overrides:
        yield PARAMS_FILE
        return
    experiment = load_experiment(PARAMS_FILE, overrides)
    for note in experiment.notes:
        get_run_logger().warning("%s", note)
    with TemporaryDirectory() as scratch:
        (copy := Path(scratch, PARAMS_FILE)).write_text(experiment.text, encoding="utf-8")
        yield copy


def _run(study: Study, params: Path, names: Sequence[str]) -> None:
    with closing(Stages(study, params)) as stages:
        stages.run(names)
