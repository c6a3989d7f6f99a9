"""Settings of the learners, and the lookup of a learner by name."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from marl_pipeline import plugins
from marl_pipeline.interfaces import Spaces
from marl_pipeline.policies.settings import EncoderName, PolicySettings, Width
from marl_pipeline.settings import Int, NonNegative, Positive, Settings, Share

if TYPE_CHECKING:
    from marl_pipeline.learners.base import Learner

LEARNERS = {
    "mappo": f"{__name__}:MappoSettings",
    "maa2c": f"{__name__}:Maa2cSettings",
    "maacktr": f"{__name__}:MaacktrSettings",
    "madqn": f"{__name__}:MadqnSettings",
}
Count = Annotated[Int, Field(ge=1, le=100_000)]


class LearnerSettings(Settings):
    name: str
    """Which learner."""
    encoder: EncoderName = "flat"
    """How nearby vehicles are read."""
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
    def build(self, spaces: Spaces, seed: int, device: str = "cpu") -> Learner: ...

    def policy(self, spaces: Spaces) -> PolicySettings:
        return PolicySettings(
            spaces=spaces, encoder=self.encoder, width=self.width, masking=self.masking, output="logits"
        )


class ActorCriticSettings(LearnerSettings):
    critic: Literal["central", "local"] = "central"
    """Whether the critic sees all agents or only its own."""
    shared_network: bool = True
    """The actor and the critic use one encoder."""
    critic_width: Width | None = None
    """Of a separate critic; empty means `width`."""
    critic_learning_rate: Positive | None = None
    """Of a separate critic; empty means `learning_rate`."""
    value_loss: Literal["mse", "huber"] = "mse"
    """The critic's loss."""
    value_weight: Positive = 0.5
    """Weight of the critic's loss."""
    entropy_weight: NonNegative = 0.01
    """Weight of the entropy bonus."""
    gae_lambda: Share = 0.8
    """1 gives plain n-step returns."""
    normalize_advantages: bool = True
    """To mean 0 and standard deviation 1 in each rollout."""

    @model_validator(mode="after")
    def _check_critic(self) -> Self:
        if self.shared_network and (self.critic_width or self.critic_learning_rate):
            raise ValueError("critic_width and critic_learning_rate need `shared_network: false`")
        return self


class MappoSettings(ActorCriticSettings):
    name: str = "mappo"
    clip: Positive = 0.2
    """How far an action's probability ratio may move."""
    epochs: Count = 2
    """Passes over each rollout."""
    minibatches: Count = 8
    """In each pass."""

    def build(self, spaces: Spaces, seed: int, device: str = "cpu") -> Learner:
        from marl_pipeline.learners.mappo import Mappo

        return Mappo(self, spaces, seed, device)


class Maa2cSettings(ActorCriticSettings):
    """The defaults are the paper's where it gives them, except the entropy weight: see docs/learners.md."""

    name: str = "maa2c"
    encoder: EncoderName = "state_split"
    width: Width = 128
    critic: Literal["central", "local"] = "local"
    learning_rate: Positive = 5e-4
    final_rate_share: Share = 1.0
    discount: Share = 0.99
    reward_scale: Positive = 20
    gae_lambda: Share = 0.9
    entropy_weight: NonNegative = 0.2
    gradient_clip: Positive = 5
    parallel_scenes: Count = 32
    rollout_steps: Count = 8
    optimizer: Literal["rmsprop", "adam"] = "rmsprop"
    """The optimiser."""
    rmsprop_alpha: Share = 0.99
    """RMSprop's smoothing."""
    optimizer_epsilon: Positive = 1e-5
    """Added to the optimiser's denominator."""

    def build(self, spaces: Spaces, seed: int, device: str = "cpu") -> Learner:
        from marl_pipeline.learners.maa2c import Maa2c

        return Maa2c(self, spaces, seed, device)


class MaacktrSettings(ActorCriticSettings):
    name: str = "maacktr"
    critic: Literal["central", "local"] = "local"
    learning_rate: Positive = 0.25
    gradient_clip: Positive = 5
    parallel_scenes: Count = 64
    rollout_steps: Count = 16
    trust_region: Positive = 2e-3
    """Bound on a step's squared length in the Fisher metric."""
    damping: Positive = 1e-2
    """Added to the Fisher matrix's diagonal."""
    fisher_decay: Share = 0.95
    """Smoothing of the Kronecker factors."""
    inverse_every: Count = 10
    """Updates between inversions of the factors."""
    momentum: Annotated[Share, Field(lt=1)] = 0.9
    """Smoothing of the steps."""

    def build(self, spaces: Spaces, seed: int, device: str = "cpu") -> Learner:
        from marl_pipeline.learners.maacktr import Maacktr

        return Maacktr(self, spaces, seed, device)


class MadqnSettings(LearnerSettings):
    name: str = "madqn"
    learning_rate: Positive = 1e-3
    reward_scale: Positive = 20
    gradient_clip: Positive = 5
    rollout_steps: Count = 4
    parallel_scenes: Count = 64
    replay_capacity: Annotated[Int, Field(ge=1, le=10_000_000)] = 200_000
    """Transitions of single agents."""
    batch_size: Count = 512
    """Transitions in a gradient step."""
    gradient_steps: Count = 2
    """After each rollout."""
    target_rate: Annotated[Share, Field(gt=0)] = 0.01
    """How far the target network moves toward the policy at each gradient step."""
    epsilon_start: Share = 1.0
    """The first chance of a random action."""
    epsilon_end: Share = 0.01
    """The last."""
    epsilon_decay_share: Annotated[Share, Field(gt=0)] = 0.3
    """The share of training over which epsilon falls."""

    def policy(self, spaces: Spaces) -> PolicySettings:
        return super().policy(spaces).model_copy(update={"output": "values"})

    def build(self, spaces: Spaces, seed: int, device: str = "cpu") -> Learner:
        from marl_pipeline.learners.madqn import Madqn

        return Madqn(self, spaces, seed, device)


def learner_from(values: Any) -> LearnerSettings:
    return plugins.choose(values, LearnerSettings, LEARNERS)  # type: ignore[type-abstract]


AnyLearner = Annotated[SerializeAsAny[LearnerSettings], BeforeValidator(learner_from)]
