"""The two parts of the merge task that a plug-in can replace: the training reward and the observation."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, SerializeAsAny

from marl_pipeline.core import plugins
from marl_pipeline.core.interfaces import Spaces
from marl_pipeline.core.settings import NonNegative, Positive, Share

if TYPE_CHECKING:
    import numpy as np

    from marl_pipeline.tasks.merge.traffic import Traffic

PUBLISHED = "published"


class RewardSettings(plugins.PlugIn):
    """The training reward. Scores always use the published one, with the default weights."""

    hooks: ClassVar = ("rewards",)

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
    merge: NonNegative = 4
    """Weight of lingering near the ramp's end."""
    headway: NonNegative = 4
    """Weight of following too closely."""
    headway_time: Positive = 1.2
    """The time gap below which following is too close, s."""
    lane_change: NonNegative = 2
    """Cost of a lane-change action, with two through lanes."""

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

    def observe(self, traffic: Traffic, published: np.ndarray) -> np.ndarray:
        """Each CAV's observation [scenes, agents, observation_size]."""
        return published


def _reward_from(values: Any) -> RewardSettings:
    return plugins.choose(values, RewardSettings, {PUBLISHED: f"{__name__}:RewardSettings"})


def _observation_from(values: Any) -> ObservationSettings:
    return plugins.choose(values, ObservationSettings, {PUBLISHED: f"{__name__}:ObservationSettings"})


AnyReward = Annotated[SerializeAsAny[RewardSettings], BeforeValidator(_reward_from)]
AnyObservation = Annotated[SerializeAsAny[ObservationSettings], BeforeValidator(_observation_from)]
