"""The parts of the merge task that a plug-in can give: the training reward, the observation and further metrics."""

from __future__ import annotations

import inspect
import re
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny

from marl_pipeline.core import plugins
from marl_pipeline.core.interfaces import Spaces
from marl_pipeline.core.metrics import Metric
from marl_pipeline.core.settings import NonNegative, Positive, Share

if TYPE_CHECKING:
    import numpy as np

    from marl_pipeline.tasks.merge.traffic import Traffic

PUBLISHED = "published"


class RewardSettings(plugins.PlugIn):
    """The training reward. Scores always use the published one, with the default weights."""

    hooks: ClassVar = ("rewards", "terms")
    adds_to_built_in: ClassVar = True

    name: str = PUBLISHED
    """Which reward."""
    kind: Literal["local", "regional", "global", "mixed"] = "mixed"
    """Whose reward a CAV learns from: its own, its neighbourhood's, all CAVs', or a mix of its own and all CAVs'."""
    global_share: Share = 0.5
    """The share of the global reward in `mixed`."""
    collision: NonNegative = 200
    """Weight of a crash."""
    speed: NonNegative = 1
    """Weight of speed."""
    speed_floor: Annotated[NonNegative, Field(lt=30)] = 10
    """The speed from which its reward rises, up to 30 m/s. With 0, pulling away in a jam pays too."""
    merge: NonNegative = 4
    """Weight of lingering near the ramp's end."""
    headway: NonNegative = 4
    """Weight of following too closely."""
    headway_time: Positive = 1.2
    """The time gap below which following is too close, s."""
    lane_change: NonNegative = 2
    """Cost of a lane-change action, with more than one through lane."""
    jerk: NonNegative = 0
    """Weight of the squared jerk, in m/s³."""
    override: NonNegative = 0
    """Cost of an action that the supervisor replaces, to the CAV that proposed it."""

    def terms(self, traffic: Traffic, published: np.ndarray) -> dict[str, np.ndarray]:
        """The reward in named parts, each [scenes, agents]. In place of `rewards`; each is logged."""
        return {}

    def rewards(self, traffic: Traffic, published: np.ndarray) -> np.ndarray:
        """Each CAV's reward [scenes, agents] after a decision. `published` is what the settings above give."""
        return published


class ObservationSettings(plugins.PlugIn):
    hooks: ClassVar = ("observe",)

    name: str = PUBLISHED
    """Which observation."""

    def spaces(self, published: Spaces) -> Spaces:
        """Keep `vehicle_rows` only if the observation still starts with the published table."""
        return published

    def feature_names(self, published: list[str]) -> list[str] | None:
        """One for each number of the observation, for ONNX files and traces. With None, they are only numbered."""
        return None

    def observe(self, traffic: Traffic, published: np.ndarray) -> np.ndarray:
        """Each CAV's observation [scenes, agents, observation_size]."""
        return published


class MetricSettings(plugins.PlugIn):
    """A further column of the episode rows."""

    hooks: ClassVar = ("measure",)

    name: str
    """Its class, as file.py:Class."""
    label: str = ""
    """What tables and figures call it."""
    unit: str = ""
    """Shown after the label."""
    better: Literal["highest", "lowest"] | None = None
    """Which end is best."""
    over_steps: Literal["mean", "sum", "max", "min", "last"] = "mean"
    """How all of an episode's values become one."""
    is_rate: bool = False
    """Whether it runs from 0 to 1, and is shown as a percentage."""

    @abstractmethod
    def measure(self, traffic: Traffic) -> np.ndarray:
        """After each decision: a value for each scene, each agent or each vehicle. NaN stands for none."""

    def without_wording(self) -> Self:
        """It keeps any that its own code reads, as when it converts to its unit."""
        kinds = type(self).__mro__[: type(self).__mro__.index(MetricSettings)]
        code = "".join(Path(inspect.getfile(kind)).read_text(encoding="utf-8", errors="replace") for kind in kinds)
        unread = (key for key in ("label", "unit", "better", "is_rate") if not re.search(rf"\.{key}\b", code))
        fields = type(self).model_fields
        return self.model_copy(update={key: fields[key].default for key in unread if not fields[key].is_required()})

    def declared_as(self, column: str) -> Metric:
        return Metric(column, self.label, self.unit, self.better, self.is_rate, self.over_steps)


def _metric_from(values: Any) -> MetricSettings:
    return plugins.choose(values, MetricSettings, {})  # type: ignore[type-abstract]


def _reward_from(values: Any) -> RewardSettings:
    return plugins.choose(values, RewardSettings, {PUBLISHED: f"{__name__}:RewardSettings"})


def _observation_from(values: Any) -> ObservationSettings:
    return plugins.choose(values, ObservationSettings, {PUBLISHED: f"{__name__}:ObservationSettings"})


AnyMetric = Annotated[SerializeAsAny[MetricSettings], BeforeValidator(_metric_from)]
AnyReward = Annotated[SerializeAsAny[RewardSettings], BeforeValidator(_reward_from)]
AnyObservation = Annotated[SerializeAsAny[ObservationSettings], BeforeValidator(_observation_from)]
