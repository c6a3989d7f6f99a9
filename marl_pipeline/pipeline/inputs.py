"""The files that `resolve` writes and each stage reads. A stage is stale exactly when its file changes."""

from functools import cached_property
from typing import Any, ClassVar, Self

from pydantic import Field

from marl_pipeline import migrations
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.files import read_json
from marl_pipeline.core.metrics import Metric
from marl_pipeline.core.settings import Settings
from marl_pipeline.core.study import Study
from marl_pipeline.evaluation.contrasts import CompareSettings, Entrant
from marl_pipeline.evaluation.drivers import Driver
from marl_pipeline.evaluation.ledger import Declaration, Ledger, Standing
from marl_pipeline.evaluation.settings import Condition, SelectSettings, metrics_under
from marl_pipeline.jobs.components import EVALUATOR
from marl_pipeline.jobs.dependencies import Dependencies, Reader
from marl_pipeline.jobs.training import TrainingJob, training_dependencies
from marl_pipeline.policies.settings import Encoder
from marl_pipeline.report.settings import TEMPLATES, PlotSettings
from marl_pipeline.tasks.extras import Scenario
from marl_pipeline.tasks.settings import TaskSettings
from marl_pipeline.training.settings import TrainingPlan

CHANGED = "A plug-in, a data file or the code has changed since `resolve` ran. Run the whole pipeline again."


def module_of(stage: str) -> str:
    return f"marl_pipeline.stages.{stage.replace('-', '_')}"


class StageInput(Settings):
    stage: ClassVar[str]

    code: str = ""
    """A digest of all that the stage depends on besides its settings: code, data files and libraries' versions."""

    @classmethod
    def read(cls, study: Study) -> Self:
        return cls.model_validate(migrations.stage_settings(cls.stage, read_json(study.settings(cls.stage))))

    def parts(self) -> object:
        """The settings in it that may name plug-ins and files."""
        return ()

    def tasks(self) -> list[TaskSettings]:
        return []

    def entries(self) -> list[str]:
        """The stage's module, and what its tasks offer for wording and drawing."""
        offers = {name: reference for task in self.tasks() for name, reference in task.offers.items()}
        return [
            module_of(self.stage),
            *(one for name, one in offers.items() if name != "Drawing" or self.stage == "plot"),
        ]

    def dependencies(self, reader: Reader) -> Dependencies:
        return reader.of_stage(self.entries(), self.parts())

    def sealed(self, reader: Reader) -> Self:
        return self.model_copy(update={"code": self.dependencies(reader).digest})

    def check_seal(self) -> None:
        """Or DVC would record the new code's results under the old code."""
        if self.sealed(Reader()) != self:
            raise PipelineError(CHANGED)


class PlannedRun(Settings):
    variant: str
    key: str
    allow_failed: bool
    plan: TrainingPlan

    @property
    def label(self) -> str:
        return f"{self.variant} seed {self.plan.seed}"


class TrainInput(StageInput):
    stage = "train"
    runs: list[PlannedRun]
    evaluator: str = ""
    """A digest of the code that monitors them."""

    def jobs(self, on_ray: bool = False) -> list[TrainingJob]:
        """One for each run. Raises if their code is no longer the one that they were planned with."""
        reader, code, jobs = Reader(), dict[str, Dependencies](), []
        for run in self.runs:
            if run.variant not in code:  # its plans differ only in their seeds
                code[run.variant] = training_dependencies(reader, run.plan)
            jobs.append(TrainingJob.of(run.label, run.variant, run.plan, code[run.variant], self.evaluator, on_ray))
            if jobs[-1].key != run.key:
                raise PipelineError(CHANGED)
        return jobs

    def sealed(self, reader: Reader) -> Self:
        return super().sealed(reader).model_copy(update={"evaluator": reader.of_job([EVALUATOR]).digest})

    def check_seal(self) -> None:
        super().check_seal()
        self.jobs()


class ScoredVariant(Settings):
    seeds: list[int]
    encoder: Encoder
    conditions: list[Condition]
    select: SelectSettings | None = None
    baselines: bool = False
    cross_play: int = 0
    drivers: dict[str, Driver] = Field(default_factory=dict)
    rivals: dict[str, Driver] = Field(default_factory=dict)
    """The task's own, which are scored under the headline condition alone."""
    compared_drivers: list[str] = Field(default_factory=list)
    """The scripted ones that `compare` names."""


class IntervalEvalInput(StageInput):
    stage = "interval-eval"
    variants: dict[str, ScoredVariant]

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:
        return metrics_under([variant.conditions[0] for variant in self.variants.values()])

    def tasks(self) -> list[TaskSettings]:
        return [variant.conditions[0].task for variant in self.variants.values()]

    def parts(self) -> object:
        return {
            name: [one.encoder, one.drivers, one.rivals, one.conditions[0].cast, *(c.task for c in one.conditions)]
            for name, one in self.variants.items()
        }


class SelectInput(IntervalEvalInput):
    stage = "select"


class TestInput(IntervalEvalInput):
    stage = "test"

    @property
    def other_horizons(self) -> set[tuple[str, str]]:
        return {
            (name, condition.name)
            for name, variant in self.variants.items()
            for condition in variant.conditions
            if Scenario.of(condition.task).horizon() != Scenario.of(variant.conditions[0].task).horizon()
        }


class PlotInput(StageInput):
    stage = "plot"
    experiment: str
    plot: PlotSettings
    recipes: dict[str, dict[str, Any]]
    headline_conditions: dict[str, Condition]
    versions: dict[str, str]
    encoders: dict[str, Encoder] = Field(default_factory=dict)
    compare: CompareSettings = CompareSettings()
    entrants: dict[str, Entrant]
    tuned: dict[str, dict[str, Any]] = Field(default_factory=dict)
    further: dict[str, list[Condition]] = Field(default_factory=dict)
    identities: dict[str, str] = Field(default_factory=dict)
    """Of each variant: a digest of all that makes its policies, but for the seeds and our own code."""
    users_code: str = ""
    """The share of `code` that must not change. A later release may draw these results."""

    def tasks(self) -> list[TaskSettings]:
        return [condition.task for condition in self.headline_conditions.values()]

    def dependencies(self, reader: Reader) -> Dependencies:
        tasks = {name: condition.task for name, condition in self.headline_conditions.items()}
        return reader.of_stage(self.entries(), [tasks, self.encoders], sorted(TEMPLATES.iterdir()))

    @property
    def declaration(self) -> Declaration:
        seeds = {name: recipe["train"]["seeds"] for name, recipe in self.recipes.items()}
        return Declaration(self.compare, self.entrants, self.identities, seeds)

    def standing(self, study: Study) -> Standing:
        return Ledger(study).standing(self.declaration, self.headline_conditions.values())

    def sealed(self, reader: Reader) -> Self:
        found = self.dependencies(reader)
        return self.model_copy(update={"code": found.digest, "users_code": found.users_digest})

    def check_seal(self) -> None:
        if self.users_code and self.sealed(Reader()).users_code != self.users_code:
            raise PipelineError(CHANGED)


class Context(StageInput):
    """What no result depends on, and so no stage depends on either."""

    stage = "context"
    experiment: str
    workers: int | None = None
    ray: str | None = None
