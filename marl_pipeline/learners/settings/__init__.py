"""The lookup of a learner by name. Settings lie apart from the learners, so that reading them loads no torch."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from marl_pipeline.core import plugins
from marl_pipeline.learners.settings.common import LearnerSettings as LearnerSettings

LEARNERS = {
    "mappo": f"{__name__}.actor_critic:MappoSettings",
    "ippo": f"{__name__}.actor_critic:IppoSettings",
    "maa2c": f"{__name__}.actor_critic:Maa2cSettings",
    "maacktr": f"{__name__}.actor_critic:MaacktrSettings",
    "madqn": f"{__name__}.off_policy:MadqnSettings",
    "iql": f"{__name__}.off_policy:IqlSettings",
    "vdn": f"{__name__}.off_policy:VdnSettings",
    "qmix": f"{__name__}.off_policy:QmixSettings",
    "masac": f"{__name__}.off_policy:MasacSettings",
}


def learner_from(values: Any) -> LearnerSettings:
    return plugins.choose(values, LearnerSettings, LEARNERS)  # type: ignore[type-abstract]


AnyLearner = Annotated[SerializeAsAny[LearnerSettings], BeforeValidator(learner_from)]
