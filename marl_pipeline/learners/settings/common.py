"""The settings that every learner has."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from marl_pipeline.core import plugins
from marl_pipeline.core.interfaces import ActionKind, Spaces
from marl_pipeline.core.limits import Limits
from marl_pipeline.core.settings import Int, MetricName, Name, NonNegative, Positive, Settings, Share
from marl_pipeline.policies.settings import CNN, FLAT, Encoder, MemoryShape, Output, PolicySettings, Width

Preset = Literal["fast", "standard"]
Count = Annotated[Int, Field(ge=1, le=100_000)]


def _not_a_statistic(name: str) -> str:
    if name in ("mean", "std", "min", "max", "gap", "iqm"):
        raise ValueError(f"would give the column return_{name}, which means something else")
    return name


GroupName = Annotated[Name, AfterValidator(_not_a_statistic)]
Members = Annotated[
    list[MetricName],
    Field(min_length=1, max_length=10_000),
    BeforeValidator(lambda given: given if isinstance(given, list) else [given], list[str] | str),
]


class MemorySettings(Settings):
    """What each agent keeps of its earlier observations."""

    name: Literal["gru", "stack"]
    """A recurrent layer after the encoder, or the last few observations side by side."""
    width: Width = 32
    """Units of the GRU."""
    sequence_length: Annotated[Int, Field(ge=1, le=1000)] = 16
    """Decisions that the GRU's gradient goes back through. On-policy, `rollout_steps` bounds it too."""
    burn_in: Annotated[Int, Field(ge=0, le=1000)] = 4
    """Decisions before a replayed sequence that only bring the GRU's stored state up to date."""
    frames: Annotated[Int, Field(ge=2, le=64)] = 4
    """Observations in the stack, the present one included."""

    @model_validator(mode="before")
    @classmethod
    def _allow_a_bare_name(cls, value: Any) -> Any:
        return {"name": value.lower()} if isinstance(value, str) else value

    def shape(self) -> MemoryShape:
        return MemoryShape(name=self.name, size=self.width if self.name == "gru" else self.frames)


class LearnerSettings(plugins.PlugIn):
    model_config = ConfigDict(defer_build=True)  # `check` then pays only for the learners that are used

    # The kinds of action that the learner handles, and what its policy's outputs then mean.
    outputs: ClassVar[dict[ActionKind, Output]] = {"discrete": "logits", "continuous": "gaussian"}
    # A stack is just a wider observation. A GRU needs a learner that trains on sequences.
    memories: ClassVar[tuple[str, ...]] = ("stack",)
    mixes_agents: ClassVar[bool] = False  # whether it shares a team's reward out, so that a group of one is pointless
    fast: ClassVar[dict[str, Any]] = {}  # that preset's values. The fields' own defaults are `standard`.

    name: str
    """Which learner."""
    preset: Preset | None = None
    """Defaults for the empty keys. Empty is `fast` on the merge task with discrete control, and else `standard`."""
    encoder: Encoder = FLAT
    """How the observation is read. Empty is `cnn` if it has an image."""
    groups: Literal["shared", "by_name", "each"] | dict[GroupName, Members] | None = None
    """Who shares a policy, or each group's agents by name or role. Empty parts those with other kinds of name."""
    memory: MemorySettings | None = None
    """`gru` or `stack`; empty means none."""
    width: Width = 64
    """Units in the policy's hidden layers."""
    masking: bool = True
    """Rule out illegal actions."""
    constraints: Limits = Field(default_factory=dict)
    """A metric to the worst mean allowed in training, such as `{crashed: 0.01}`, or to `{min, max}`."""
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

    def completed(self, spaces: Sequence[Spaces], usual: Preset) -> Self:
        """With a value for each key that was left empty, for policies of these spaces.

        A plug-in's own defaults outrank the preset's.
        """
        preset, values = self.preset or usual, dict[str, Any]()
        if self.fast:
            values = (self.fast if preset == "fast" else {}) | {"preset": preset}
        if not any(one.vehicle_rows for one in spaces):
            values["encoder"] = CNN if any(one.images for one in spaces) else FLAT
        values |= self.for_size(max(one.observation_size for one in spaces))
        declared = plugins.own_keys(type(self)) - {"preset"}
        return self.with_defaults({key: value for key, value in values.items() if key not in declared})

    def for_size(self, observation_size: int) -> dict[str, Any]:
        """Other defaults, where the usual ones would not fit in memory."""
        return {}

    def of_group(self, spaces: Spaces) -> Self:
        """A group that sees no image does without the CNN that another needs."""
        return self.model_copy(update={"encoder": FLAT}) if self.encoder == CNN and not spaces.images else self

    def with_defaults(self, values: dict[str, Any]) -> Self:
        """For the keys that were left empty."""
        return self.model_validate(values | {key: getattr(self, key) for key in self.model_fields_set})

    @abstractmethod
    def build(self, spaces: Spaces, seed: int, device: str = "cpu") -> Any:
        """A `Learner`."""

    def recurrence(self) -> MemorySettings | None:
        return self.memory if self.memory and self.memory.name == "gru" else None

    def idle_keys(self, spaces: Spaces) -> dict[str, str]:
        """The dotted keys that do nothing beside its other settings or in such a task, each with the reason."""
        idle = {} if self.fast else {"preset": f"{self.name} has only one set of defaults"}
        if memory := self.memory:
            of_the_other = ["frames"] if memory.name == "gru" else ["width", "sequence_length", "burn_in"]
            idle |= {f"memory.{key}": f"the memory is a {memory.name}" for key in of_the_other}
        return idle

    def described_as(self) -> str:
        """The field's name for what runs."""
        return self.name

    def reads_team(self) -> bool:
        """If so, a group's learner that has no true state gets a table of all agents' observations as one."""
        return False

    def reads_state(self) -> bool:
        """If so, and the environment has a true state, `build` gets `spaces.state` and rollouts have `states`."""
        return False

    def policy(self, spaces: Spaces) -> PolicySettings:
        encoder, output = self.encoder.plain(), self.outputs[spaces.action_kind]
        shape = self.memory.shape() if self.memory else None
        return PolicySettings(
            spaces=spaces, encoder=encoder, width=self.width, masking=self.masking, output=output, memory=shape
        )


class ImitatingSettings(LearnerSettings):
    imitation_weight: NonNegative = 0
    """Weight of a loss toward the actions that set the records. Needs `train.pool`."""

    def build(self, spaces: Spaces, seed: int, device: str = "cpu") -> Any:
        return resolve_name(self.implementation)(self, spaces, seed, device)
