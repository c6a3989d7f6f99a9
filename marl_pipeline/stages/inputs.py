"""The files that `resolve` writes and each stage reads. A stage is stale exactly when its file changes."""

from typing import Any, ClassVar, Self

from pydantic import Field

from marl_pipeline.evaluation.drivers import Driver
from marl_pipeline.evaluation.settings import Condition, SelectSettings
from marl_pipeline.files import read_json
from marl_pipeline.report.settings import PlotSettings
from marl_pipeline.settings import Settings
from marl_pipeline.study import Study
from marl_pipeline.training.settings import TrainingPlan


class StageInput(Settings):
    stage: ClassVar[str]
    code: str = ""
    """A hash of the stage's source files, plug-ins and libraries' versions."""

    @classmethod
    def read(cls, study: Study) -> Self:
        return cls.model_validate(read_json(study.settings(cls.stage)))


class PlannedRun(Settings):
    variant: str
    key: str
    """A hash of the plan and the code. Runs with the same key have the same files."""
    code: str
    """The code's share of the key."""
    allow_failed: bool
    plan: TrainingPlan

    @property
    def label(self) -> str:
        return f"{self.variant} seed {self.plan.seed}"


class TrainInput(StageInput):
    stage = "train"
    runs: list[PlannedRun]


class ScoredVariant(Settings):
    seeds: list[int]
    encoder: str
    conditions: list[Condition]
    select: SelectSettings | None = None
    baselines: bool = False
    drivers: dict[str, Driver] = Field(default_factory=dict)


class IntervalEvalInput(StageInput):
    stage = "interval-eval"
    variants: dict[str, ScoredVariant]


class SelectInput(IntervalEvalInput):
    stage = "select"


class TestInput(IntervalEvalInput):
    stage = "test"


class PlotInput(StageInput):
    stage = "plot"
    experiment: str
    plot: PlotSettings
    recipes: dict[str, dict[str, Any]]
    headline_conditions: dict[str, Condition]
    versions: dict[str, str]


class Context(StageInput):
    """What no result depends on, and so no stage depends on either."""

    stage = "context"
    experiment: str
    workers: int | None = None
    ray: str | None = None
    files: list[str] = Field(default_factory=list)
    """What a cluster's nodes need from the study."""

    def device_for(self, plan: TrainingPlan) -> str:
        """Ray picks a job's GPU, and shows it that one alone, as number 0."""
        return plan.device.partition(":")[0] if self.ray else plan.device
