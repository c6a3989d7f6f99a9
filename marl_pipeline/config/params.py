"""The shape of params.yaml."""

import re
import unicodedata
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationInfo, field_validator, model_validator

from marl_pipeline import migrations
from marl_pipeline.config.tune import TuneSettings
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.overrides import Overrides
from marl_pipeline.core.settings import Int, Name, Settings
from marl_pipeline.evaluation.contrasts import CompareSettings
from marl_pipeline.evaluation.settings import EvaluationSettings, IntervalEvalSettings, SelectSettings, TestSettings
from marl_pipeline.learners.settings import AnyLearner, LearnerSettings, learner_from
from marl_pipeline.policies.card import read_card
from marl_pipeline.policies.settings import ENCODERS
from marl_pipeline.report.settings import PlotSettings
from marl_pipeline.tasks.settings import Task, task_from
from marl_pipeline.training.settings import TrainSettings


class ComputeSettings(Settings):
    workers: Annotated[Int, Field(ge=0, le=1024)] | None = None
    """Processes for the jobs. Empty suits the cores; 0 runs them in this one, to debug. Results do not depend on it."""
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")] = "cpu"
    """Where learners run: `cpu`, `cuda` or `cuda:N`."""
    ray: str | None = None
    """A Ray cluster for the runs of every stage: its head's `host:port`, or `auto`. Results do not depend on it."""

    @field_validator("ray")
    @classmethod
    def _check_installed(cls, address: str | None) -> str | None:
        if address and not re.fullmatch(r"auto|[^/@\s]+:\d+", address):
            raise ValueError("should be auto, or host:port such as 10.0.0.1:6379")
        if address and find_spec("ray") is None:
            raise ValueError("needs the `ray` extra: pip install ray")
        return address


class Recipe(Settings):
    """The sections that a variant can override."""

    task: Task = Field(default_factory=lambda: task_from({}))
    train: TrainSettings = TrainSettings()
    learner: AnyLearner = Field(default_factory=lambda: learner_from({}))
    evaluation: EvaluationSettings = EvaluationSettings()
    interval_eval: IntervalEvalSettings = IntervalEvalSettings()
    select: SelectSettings = SelectSettings()
    test: TestSettings = TestSettings()

    @field_validator("learner")
    @classmethod
    def _complete(cls, learner: LearnerSettings, info: ValidationInfo) -> LearnerSettings:
        if not {"task", "train"} <= info.data.keys():  # their own faults are reported
            return learner
        task, start = info.data["task"], info.data["train"].start_from
        own = [agent.spaces for agent in task.listed_agents() if learner.groups != "shared"]
        learner = _shaped_as_saved(learner, Path(start)) if start else learner
        return learner.completed([task.spaces(), *own], task.usual_preset())


def _shaped_as_saved(learner: LearnerSettings, folder: Path) -> LearnerSettings:
    """Empty keys follow the policy that training starts from. An unfit one is reported as the runs are planned."""
    try:
        card = read_card(folder)
    except PipelineError:
        return learner
    values = {"width": card.policy.width, "reward_scale": card.origin.get("learner", {}).get("reward_scale")}
    if card.policy.encoder in tuple(ENCODERS):  # a plug-in is loaded only if the settings name it
        values["encoder"] = card.policy.encoder
    if not card.policy.groups:
        values["groups"] = "shared"
    return learner.with_defaults(values)


class Params(Recipe):
    experiment: Name = "merge"
    """Names the report, the MLflow experiment and the registered models."""
    variants: Annotated[dict[Name, Overrides], Field(max_length=1000)] = Field(default_factory=dict)
    """Name to overrides of the sections from `task` to `test`. With none there is one, `default`."""
    compare: CompareSettings = CompareSettings()
    plot: PlotSettings = PlotSettings()
    tune: TuneSettings = TuneSettings()
    compute: ComputeSettings = ComputeSettings()

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, values: Any) -> Any:
        return migrations.baseline_under_compare(values) if isinstance(values, dict) else values

    @field_validator("variants", mode="before")
    @classmethod
    def _allow_no_overrides(cls, value: Any) -> Any:
        return (
            {name: {} if keys is None else keys for name, keys in value.items()} if isinstance(value, dict) else value
        )

    @field_validator("variants")
    @classmethod
    def _check_folders_differ(cls, variants: dict[str, Overrides]) -> dict[str, Overrides]:
        if len({unicodedata.normalize("NFC", name).casefold() for name in variants}) < len(variants):
            raise ValueError("two names differ only in case, and would share a folder on some systems")
        return variants
