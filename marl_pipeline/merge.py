"""All that a reward, observation, metric, message or supervisor of the merge task imports."""

from marl_pipeline.core.interfaces import Spaces
from marl_pipeline.tasks.merge.parts import MetricSettings, ObservationSettings, RewardSettings
from marl_pipeline.tasks.merge.road import LANE_WIDTH, MERGE_END
from marl_pipeline.tasks.merge.settings.messages import MessageSettings
from marl_pipeline.tasks.merge.state import BRAKE, FASTER, IDLE, LEFT, MAX_THROTTLE, RIGHT, SLOWER
from marl_pipeline.tasks.merge.supervision import SupervisorSettings, View
from marl_pipeline.tasks.merge.traffic import Traffic

__all__ = [
    "BRAKE",
    "FASTER",
    "IDLE",
    "LANE_WIDTH",
    "LEFT",
    "MAX_THROTTLE",
    "MERGE_END",
    "RIGHT",
    "SLOWER",
    "MessageSettings",
    "MetricSettings",
    "ObservationSettings",
    "RewardSettings",
    "Spaces",
    "SupervisorSettings",
    "Traffic",
    "View",
]
