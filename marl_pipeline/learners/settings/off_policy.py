"""Settings of MADQN, VDN, QMIX and MASAC."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar

from pydantic import Field

from marl_pipeline.core.interfaces import ActionKind, Spaces
from marl_pipeline.core.settings import Float, Int, NonNegative, Positive, Share
from marl_pipeline.learners.settings.common import Count, ImitatingSettings
from marl_pipeline.policies.settings import Output, PolicySettings, Width

REPLAYED_NUMBERS = 1_000_000_000  # at most, by default


class ReplaySettings(ImitatingSettings):
    learning_rate: Positive = 1e-3
    reward_scale: Positive = 20
    gradient_clip: Positive = 5
    rollout_steps: Count = 4
    parallel_scenes: Count = 64
    replay_capacity: Annotated[Int, Field(ge=1, le=10_000_000)] = 200_000
    """Transitions of single agents. For large observations, empty means as many as hold 10⁹ numbers."""
    batch_size: Count = 512
    """Transitions in a gradient step."""
    gradient_steps: Count = 2
    """After each rollout."""
    target_rate: Annotated[Share, Field(gt=0)] = 0.01
    """How far the target network moves toward the learning one at each gradient step."""

    def for_size(self, observation_size: int) -> dict[str, Any]:
        frames = self.memory.frames if self.memory and self.memory.name == "stack" else 1
        fitting = REPLAYED_NUMBERS // (2 * frames * observation_size)
        return {"replay_capacity": fitting} if fitting < self.replay_capacity else {}


class MadqnSettings(ReplaySettings):
    outputs: ClassVar[dict[ActionKind, Output]] = {"discrete": "values"}
    implementation: ClassVar = "marl_pipeline.learners.qmix:q_learner_for"
    memories: ClassVar = ("gru", "stack")
    fast: ClassVar = {"learning_rate": 3e-3, "discount": 0.94, "gradient_steps": 3, "target_rate": 0.04}

    name: str = "madqn"
    epsilon_start: Share = 1.0
    """The first chance of a random action."""
    epsilon_end: Share = 0.01
    """The last."""
    epsilon_decay_share: Annotated[Share, Field(gt=0)] = 0.3
    """The share of training over which epsilon falls."""
    boltzmann: NonNegative = 0
    """Temperature of the other actions, as a share of the best action's mean lead in value. With 0 they are greedy."""

    def policy(self, spaces: Spaces) -> PolicySettings:
        return super().policy(spaces).model_copy(update={"soft": True if self.boltzmann else None})


class IqlSettings(MadqnSettings):
    """Independent Q-learning, which is what MADQN is."""

    name: str = "iql"


class VdnSettings(MadqnSettings):
    mixes_agents: ClassVar = True
    fast: ClassVar = MadqnSettings.fast | {"td_lambda": 0.8}

    name: str = "vdn"
    batch_size: Count = 1024
    td_lambda: Share = 0
    """Above 0, targets follow the replayed episode for up to 8 decisions, or a GRU's sequence: Peng's Q(lambda)."""


class QmixSettings(VdnSettings):
    name: str = "qmix"
    mixing_width: Width = 32
    """Units in the mixer's hidden layer."""
    use_state: bool = True
    """Mix by the environment's true state if it has one, and not by the agents' observations."""

    def reads_state(self) -> bool:
        return self.use_state


class MasacSettings(ReplaySettings):
    outputs: ClassVar[dict[ActionKind, Output]] = {"continuous": "squashed_gaussian"}
    implementation: ClassVar = "marl_pipeline.learners.masac:Masac"

    name: str = "masac"
    learning_rate: Positive = 2e-3
    reward_scale: Positive = 10
    parallel_scenes: Count = 32
    rollout_steps: Count = 1
    normalizer_share: Annotated[Share, Field(gt=0)] = 0.5  # the first episodes are short, and show little of the task
    batch_size: Count = 256
    gradient_steps: Count = 1
    critic_width: Width | None = None
    """Of a separate critic; empty means `width`."""
    critic_learning_rate: Positive | None = None
    """Of a separate critic; empty means `learning_rate`."""
    temperature: Positive = 0.02
    """The entropy's first weight. It is then learnt."""
    target_entropy: Annotated[Float, Field(lt=0.69)] = -1
    """Per action dimension; the temperature steers the policy toward it. A uniform policy has 0.69."""
