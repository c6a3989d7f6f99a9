"""Settings of the learners, and the lookup of a learner by name."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, SerializeAsAny, model_validator

from marl_pipeline import plugins
from marl_pipeline.interfaces import ActionKind, Spaces
from marl_pipeline.policies.settings import FLAT, STATE_SPLIT, Encoder, Output, PolicySettings, Width
from marl_pipeline.settings import Float, Int, NonNegative, Positive, Share

if TYPE_CHECKING:
    from marl_pipeline.learners.base import Learner

LEARNERS = {
    "mappo": f"{__name__}:MappoSettings",
    "maa2c": f"{__name__}:Maa2cSettings",
    "maacktr": f"{__name__}:MaacktrSettings",
    "madqn": f"{__name__}:MadqnSettings",
    "masac": f"{__name__}:MasacSettings",
}
Count = Annotated[Int, Field(ge=1, le=100_000)]


class LearnerSettings(plugins.PlugIn):
    model_config = ConfigDict(defer_build=True)  # `check` then pays only for the learners that are used

    # The kinds of action that the learner handles, and what its policy's outputs then mean.
    outputs: ClassVar[dict[ActionKind, Output]] = {"discrete": "logits", "continuous": "gaussian"}

    name: str
    """Which learner."""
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
    def build(self, spaces: Spaces, seed: int, device: str = "cpu") -> Learner: ...

    def policy(self, spaces: Spaces) -> PolicySettings:
        encoder, output = self.encoder.plain(), self.outputs[spaces.action_kind]
        return PolicySettings(spaces=spaces, encoder=encoder, width=self.width, masking=self.masking, output=output)


class ImitatingSettings(LearnerSettings):
    imitation_weight: NonNegative = 0
    """Weight of a loss toward the actions that set the records. Needs `train.pool`."""


class ActorCriticSettings(ImitatingSettings):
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
    encoder: Encoder = STATE_SPLIT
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
    outputs: ClassVar[dict[ActionKind, Output]] = {"discrete": "logits"}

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


class ReplaySettings(ImitatingSettings):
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
    """How far the target network moves toward the learning one at each gradient step."""


class MadqnSettings(ReplaySettings):
    outputs: ClassVar[dict[ActionKind, Output]] = {"discrete": "values"}

    name: str = "madqn"
    epsilon_start: Share = 1.0
    """The first chance of a random action."""
    epsilon_end: Share = 0.01
    """The last."""
    epsilon_decay_share: Annotated[Share, Field(gt=0)] = 0.3
    """The share of training over which epsilon falls."""

    def build(self, spaces: Spaces, seed: int, device: str = "cpu") -> Learner:
        from marl_pipeline.learners.madqn import Madqn

        return Madqn(self, spaces, seed, device)


class MasacSettings(ReplaySettings):
    outputs: ClassVar[dict[ActionKind, Output]] = {"continuous": "squashed_gaussian"}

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

    def build(self, spaces: Spaces, seed: int, device: str = "cpu") -> Learner:
        from marl_pipeline.learners.masac import Masac

        return Masac(self, spaces, seed, device)


def learner_from(values: Any) -> LearnerSettings:
    return plugins.choose(values, LearnerSettings, LEARNERS)  # type: ignore[type-abstract]


AnyLearner = Annotated[SerializeAsAny[LearnerSettings], BeforeValidator(learner_from)]
