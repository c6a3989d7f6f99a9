"""The settings that every learner has."""

from __future__ import annotations

from abc import abstractmethod
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field

from marl_pipeline.core import plugins
from marl_pipeline.core.interfaces import ActionKind, Spaces
from marl_pipeline.core.settings import Int, NonNegative, Positive, Share
from marl_pipeline.policies.settings import FLAT, Encoder, Output, PolicySettings, Width

Count = Annotated[Int, Field(ge=1, le=100_000)]


class LearnerSettings(plugins.PlugIn):
    model_config = ConfigDict(defer_build=True)  # `check` then pays only for the learners that are used

    # The kinds of action that the learner handles, and what its policy's outputs then mean.
    outputs: ClassVar[dict[ActionKind, Output]] = {"discrete": "logits", "continuous": "gaussian"}

    name: str
    """Which learner."""
    preset: Literal["fast"] | None = None
    """Other defaults for the keys left empty, tuned on the merge task. Only `mappo` has any: see docs/learners.md."""
    encoder: Encoder = FLAT
    """How the observation is read."""
    width: Width = 64
    """Units in the policy's hidden layers."""
    masking: bool = True
    """Rule out illegal actions."""
    learning_rate: Positive = 3e-3
    """At the start of training."""
    final_rate_share: Share = 0.0
    """The learning rate and entropy weight fall linearly to this share of their first values."""
    discount: Share = 0.95
    """Gamma."""
    reward_scale: Positive = 4
    """Rewards are divided by this."""
    gradient_clip: Positive = 0.5
    """Largest gradient norm."""
    parallel_scenes: Count = 128
    """Scenes that run at once."""
    rollout_steps: Count = 32
    """Decisions in each scene between updates."""
    warmup_episodes: Annotated[Int, Field(ge=0)] = 1
    """Episodes before the first update. The normaliser already learns from them."""
    normalizer_share: Annotated[Share, Field(gt=0)] = 0.1
    """The share of the budget for which the observation normaliser learns, at the start of each phase."""

    @abstractmethod
    def build(self, spaces: Spaces, seed: int, device: str = "cpu") -> Any:
        """A `Learner`."""

    def policy(self, spaces: Spaces) -> PolicySettings:
        encoder, output = self.encoder.plain(), self.outputs[spaces.action_kind]
        return PolicySettings(spaces=spaces, encoder=encoder, width=self.width, masking=self.masking, output=output)


class ImitatingSettings(LearnerSettings):
    imitation_weight: NonNegative = 0
    """Weight of a loss toward the actions that set the records. Needs `train.pool`."""

    def build(self, spaces: Spaces, seed: int, device: str = "cpu") -> Any:
        return resolve_name(self.implementation)(self, spaces, seed, device)
