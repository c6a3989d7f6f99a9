"""Settings of the three stages that score policies."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator

from marl_pipeline.core.interfaces import Split
from marl_pipeline.core.limits import Limits
from marl_pipeline.core.metrics import Metric
from marl_pipeline.core.overrides import Overrides, flattened
from marl_pipeline.core.settings import MAX_EVALUATION_EPISODES, Int, Name, SceneCount, Seeds, Settings, Share
from marl_pipeline.evaluation.cast import Cast
from marl_pipeline.evaluation.drivers import Driver
from marl_pipeline.policies.settings import PolicySettings
from marl_pipeline.tasks.extras import Description, Scenario, Supervision
from marl_pipeline.tasks.settings import Task, TaskSettings, metrics_of

MAIN = "main"  # the condition that is the task itself
UNSUPERVISED, CROSS_PLAY = "unsupervised", "cross_play"
STRESS = "stress"  # the name of a task's ready set of harder conditions
FIRST_SELECTION_SCENE = MAX_EVALUATION_EPISODES  # past any that the monitor or the interval evaluation can use
MOST_SWEPT = 100
Actions = Literal["greedy", "sampled"]
Rule = Literal["safety_first", "return", "last"]


class EvaluationSettings(Settings):
    """Shared by interval-eval, select and test."""

    actions: Actions = "greedy"
    """Take each agent's most likely action, or draw one."""
    discount: Share = 0.99
    """Of the reported discounted return."""
    task: Overrides = Field(default_factory=dict)
    """How the task that is scored differs from the one that is trained on."""


class IntervalEvalSettings(Settings):
    episodes: SceneCount = 256
    """Validation scenes on which every checkpoint is scored."""


class Pin(NamedTuple):
    """Names one checkpoint by what it is, not by where MLflow keeps it."""

    run_seed: int
    checkpoint: int
    fingerprint: str

    def __str__(self) -> str:
        return f"seed-{self.run_seed}/{self.checkpoint}@{self.fingerprint}"

    @classmethod
    def parse(cls, text: str) -> "Pin":
        if not (match := re.fullmatch(r"seed-(\d+)/(\d+)@([0-9a-f]{12})", text)):
            raise ValueError(f"{text!r} should be a model's `pin` tag in MLflow, such as seed-0/18000@3f2a9c41d07b")
        return cls(int(match[1]), int(match[2]), match[3])


class SelectSettings(Settings):
    rule: Rule = "safety_first"
    """How a checkpoint is picked."""
    metric: str = "return"
    """What the rules rank by: `return`, `length` or one of the task's own metrics."""
    goal: Literal["highest", "lowest"] = "highest"
    """Which end of that metric is best. Empty means the metric's own better end, or else the highest."""
    max_collision_rate: Share = 0.01
    """`safety_first` takes the best return within this limit, or else the fewest crashes."""
    limits: Limits = Field(default_factory=dict)
    """A metric to the worst mean allowed, such as `{rms_jerk: 6}`, or to `{min, max}`."""
    candidates: Annotated[Int, Field(ge=1, le=1000)] = 5
    """The best checkpoints of each run that are rescored. So are its last one and its best by the metric."""
    episodes: SceneCount = 2000
    """Fresh validation scenes for rescoring."""
    pin: dict[Name, str] = Field(default_factory=dict)
    """Variant name to a model's `pin` tag: a person's choice in place of the rule's."""

    @field_validator("pin")
    @classmethod
    def _check_pins(cls, pins: dict[str, str]) -> dict[str, str]:
        return {variant: str(Pin.parse(text)) for variant, text in pins.items()}


class ConditionSettings(Settings):
    task: Overrides = Field(default_factory=dict)
    """How its task differs from the headline's."""
    episodes: SceneCount | None = None
    """How many test scenes; empty means as many as the headline."""
    episodes_per_seed: SceneCount | None = None
    """Share those scenes out: each training seed takes the next so many. Empty means that each plays all."""
    seeds: Seeds | None = None
    """Use these test scenes instead."""
    split: Literal["test", "validation"] = "test"
    """Whose scenes those are."""
    actions: Actions | None = None
    """In place of `evaluation.actions`."""
    sweep: dict[str, Any] = Field(default_factory=dict)
    """A key of the task to a list of values, such as `{sensing.delay: [0, 0.2, 0.4]}`. Each becomes a condition."""

    @field_validator("sweep")
    @classmethod
    def _check_sweep(cls, given: dict[str, Any]) -> dict[str, Any]:
        sweep = {key.removeprefix("task."): values for key, values in flattened(given).items() if values is not None}
        if len(sweep) > 1:
            raise ValueError(
                "takes one key and its values, such as {sensing.delay: [0, 0.2, 0.4]}. Add a condition for each"
            )
        for key, values in sweep.items():
            if not (isinstance(values, list) and 2 <= len(values) <= MOST_SWEPT):
                raise ValueError(f"{key} needs a list of 2 to {MOST_SWEPT} values")
            if not all(isinstance(value, int | float | str) for value in values):
                raise ValueError(f"each value of {key} must be a number or a name")
            if len(set(values)) < len(values):
                raise ValueError(f"lists a value of {key} more than once")
        return sweep


class TestSettings(Settings):
    episodes: SceneCount = 3000
    """Test scenes 0, 1, 2 and so on."""
    seeds: Seeds | None = None
    """A list of test scenes, in place of `episodes`."""
    conditions: dict[Name, ConditionSettings] | None = None
    """Further conditions by name. Empty means `highway_env` and `supervisor_switched`; `[]` means none."""
    cross_play: Annotated[Int, Field(ge=0, le=MAX_EVALUATION_EPISODES)] = 100
    """With opponents: test scenes on which each run's sides meet each other run's; 0 is off."""
    baselines: bool = True
    """Also score the scripted drivers."""
    drivers: dict[Name, Driver] = Field(default_factory=dict)
    """Name to `idm`, `mpc` or a driver plug-in, which are scored beside the learners."""

    @field_validator("conditions", mode="before")
    @classmethod
    def _allow_bare_names(cls, value: Any) -> Any:
        if isinstance(value, list) and all(isinstance(name, str) for name in value):
            value = dict.fromkeys(value)
        return (
            {name: {} if keys is None else keys for name, keys in value.items()} if isinstance(value, dict) else value
        )


def caption_of(task: TaskSettings, cast: Cast | None) -> str:
    return "; ".join(filter(None, [Description.of(task).caption(), cast.caption() if cast else ""]))


def metrics_under(conditions: Sequence["Condition"]) -> tuple[Metric, ...]:
    of_roles = dict.fromkeys(metric for condition in conditions for metric in condition.role_metrics)
    return *of_roles, *metrics_of(*(condition.task for condition in conditions))


class SweepPoint(Settings):
    sweep: str  # the name under `test.conditions`
    key: str
    value: Any
    why_flat: str = ""  # if this variant's task does not follow the key

    @property
    def name(self) -> str:
        return f"{self.sweep}={self.value}"


class Condition(Settings):
    """Everything about an evaluation except who is evaluated."""

    name: str
    task: Task
    split: Split
    episodes: int
    episodes_per_seed: int | None = None
    first_scene: int = 0
    seeds: list[int] | None = None
    actions: Actions = "greedy"
    discount: float = 0.99
    point: SweepPoint | None = None
    cast: Cast | None = None

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return *self.role_metrics, *metrics_of(self.task)

    @property
    def role_metrics(self) -> tuple[Metric, ...]:
        return self.cast.metrics if self.cast else ()

    def scenario_settings(self) -> dict[str, Any]:
        """Scores can be compared where these agree."""
        return Scenario.of(self.task).settings() | (self.cast.meaning_of_return() if self.cast else {})

    def caption(self) -> str:
        return caption_of(self.task, self.cast)

    @property
    def scenes(self) -> Sequence[int]:
        return self.seeds[: self.episodes] if self.seeds else range(self.first_scene, self.first_scene + self.episodes)

    def share_of(self, place: int) -> Self:
        """What the run at this place among the seeds plays. A further seed changes no earlier one's share."""
        if not self.episodes_per_seed or self.episodes_per_seed >= len(scenes := self.scenes):
            return self
        first, count = place * self.episodes_per_seed, self.episodes_per_seed
        share = [scenes[index % len(scenes)] for index in range(first, first + count)]
        return self.model_copy(update={"seeds": share, "episodes": count, "episodes_per_seed": None})

    def with_and_without_supervisor(self) -> list[Self]:
        alone = self.model_copy(update={"name": UNSUPERVISED, "task": Supervision.of(self.task).switched_off()})
        return [self, alone] if Supervision.of(self.task).keys() else [self]

    def scored_on(self) -> dict[str, Any]:
        """What a policy's scores under this condition must be quoted with."""
        words = Description.of(self.task)
        return {
            "task": self.caption(),
            "supervisor": words.labels().get("supervisor", "off"),
            "supervision": Supervision.of(self.task).keys(),
            "settings": self.task.for_scoring().plain(),
            "actions": self.actions,
            "discount": self.discount,
            **({"frozen": self.cast.stored()} if self.cast and self.cast.frozen else {}),
        }

    def played_by(self, policy: PolicySettings) -> Self:
        """A policy of action values has nothing to draw from."""
        return self.model_copy(update={"actions": "greedy"}) if policy.output == "values" and not policy.soft else self

    def of_scene(self, scene: int) -> Self:
        return self.model_copy(update={"seeds": [scene], "episodes": 1})
