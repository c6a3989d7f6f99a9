"""Settings of MAPPO, MAA2C and MAACKTR."""

from __future__ import annotations

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from marl_pipeline.core.interfaces import ActionKind, Spaces
from marl_pipeline.core.settings import NonNegative, Positive, Share
from marl_pipeline.learners.settings.common import Count, ImitatingSettings
from marl_pipeline.policies.settings import STATE_SPLIT, Encoder, Output, Width

Critic = Literal["central", "local", "state"]


class ActorCriticSettings(ImitatingSettings):
    critic: Critic = "central"
    """Whether the critic sees all agents, only its own, or all and the environment's true state if it has one."""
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
    barrier_weight: NonNegative = 0
    """Weight of the log-barrier, which keeps every legal choice from dying out before its use is found."""
    gae_lambda: Share = 0.8
    """1 gives plain n-step returns."""
    normalize_advantages: bool = True
    """To mean 0 and standard deviation 1 in each rollout."""

    @model_validator(mode="after")
    def _check_critic(self) -> Self:
        if self.shared_network and (self.critic_width or self.critic_learning_rate):
            raise ValueError("critic_width and critic_learning_rate need `shared_network: false`")
        return self

    def reads_state(self) -> bool:
        return self.critic == "state"

    def reads_team(self) -> bool:
        return self.critic != "local"

    def idle_keys(self, spaces: Spaces) -> dict[str, str]:
        idle = {"memory.burn_in": "an on-policy learner replays nothing"} | super().idle_keys(spaces)
        is_continuous = spaces.bounds and all(form.dtype.startswith("float") for form in spaces.action_forms)
        return idle | ({"barrier_weight": "the actions are continuous"} if is_continuous else {})


class FusableSettings(ActorCriticSettings):
    fused: bool = True
    """Where it can, use gradients derived by hand: faster than torch's, and the same but for rounding."""


class MappoSettings(FusableSettings):
    implementation: ClassVar = "marl_pipeline.learners.fused.mappo:mappo_for"
    memories: ClassVar = ("gru", "stack")
    fast: ClassVar = {
        "encoder": "attention",
        "learning_rate": 5e-3,
        "reward_scale": 8,
        "parallel_scenes": 256,
        "rollout_steps": 8,
        "entropy_weight": 0.03,
        "barrier_weight": 0.2,
        "gae_lambda": 0.9,
        "epochs": 1,
        "minibatches": 12,
    }

    name: str = "mappo"
    clip: Positive = 0.2
    """How far an action's probability ratio may move."""
    epochs: Count = 2
    """Passes over each rollout."""
    minibatches: Count = 8
    """In each pass."""

    def described_as(self) -> str:
        return "ippo" if (self.name, self.critic) == ("mappo", "local") else self.name


class IppoSettings(MappoSettings):
    """Independent PPO: each agent's critic sees only what that agent sees."""

    name: str = "ippo"
    critic: Literal["local"] = "local"


class Maa2cSettings(FusableSettings):
    """The standard defaults are the paper's where it gives them, except the entropy weight: see docs/learners.md."""

    implementation: ClassVar = "marl_pipeline.learners.fused.maa2c:maa2c_for"
    memories: ClassVar = ("gru", "stack")
    fast: ClassVar = {
        "encoder": "attention",
        "width": 64,
        "learning_rate": 3e-3,
        "final_rate_share": 0.0,
        "discount": 0.95,
        "reward_scale": 8,
        "parallel_scenes": 128,
        "rollout_steps": 4,
        "entropy_weight": 0.05,
        "barrier_weight": 0.15,
        "optimizer": "adam",
    }

    name: str = "maa2c"
    encoder: Encoder = STATE_SPLIT
    width: Width = 128
    critic: Critic = "local"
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

    def idle_keys(self, spaces: Spaces) -> dict[str, str]:
        return super().idle_keys(spaces) | (
            {"rmsprop_alpha": "the optimizer is adam, as under preset: fast"} if self.optimizer == "adam" else {}
        )


class MaacktrSettings(ActorCriticSettings):
    outputs: ClassVar[dict[ActionKind, Output]] = {"discrete": "logits"}
    implementation: ClassVar = "marl_pipeline.learners.maacktr:Maacktr"
    fast: ClassVar = {"discount": 0.94, "entropy_weight": 0.025, "barrier_weight": 0.15, "trust_region": 4.5e-3}

    name: str = "maacktr"
    critic: Critic = "local"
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
