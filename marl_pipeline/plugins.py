"""All that a task, learner, encoder or driver plug-in imports. The merge task's own are in `marl_pipeline.merge`."""

from marl_pipeline.core.interfaces import Actor, Agent, BatchedEnv, Observation, Spaces, Step
from marl_pipeline.core.metrics import Metric
from marl_pipeline.core.seeding import KeyedRandom, SceneStream
from marl_pipeline.evaluation.drivers import DriverSettings
from marl_pipeline.learners.actor_critic import Batch
from marl_pipeline.learners.base import Learner, Rollout, mask_padding
from marl_pipeline.learners.maa2c import Maa2c
from marl_pipeline.learners.mappo import Mappo
from marl_pipeline.learners.settings.actor_critic import Maa2cSettings, MappoSettings
from marl_pipeline.learners.settings.common import LearnerSettings
from marl_pipeline.policies.settings import EncoderSettings
from marl_pipeline.tasks.outside.settings import OutsideTask
from marl_pipeline.tasks.settings import TaskSettings

__all__ = [
    "Actor",
    "Agent",
    "Batch",
    "BatchedEnv",
    "DriverSettings",
    "EncoderSettings",
    "KeyedRandom",
    "Learner",
    "LearnerSettings",
    "Maa2c",
    "Maa2cSettings",
    "Mappo",
    "MappoSettings",
    "Metric",
    "Observation",
    "OutsideTask",
    "Rollout",
    "SceneStream",
    "Spaces",
    "Step",
    "TaskSettings",
    "mask_padding",
]
