"""What tasks, policies and learners know of each other. Importing this does not import torch."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

Split = Literal["train", "validation", "test"]
ActionKind = Literal["discrete", "continuous"]
ROW_WIDTH = 5  # present, x, y, vx, vy


@dataclass(frozen=True)
class StateSpace:
    """Of one scene's true state."""

    shape: tuple[int, ...]
    is_table: bool = False  # any number of rows in any order, each starting with 1 if it is there and 0 if not


@dataclass(frozen=True)
class ActionForm:
    """One agent's action as its environment takes it. Each value runs from its `low` to its `high`, both included."""

    shape: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    dtype: str


@dataclass(frozen=True)
class Image:
    """A stretch of the flat observation that is a picture."""

    start: int
    shape: tuple[int, int, int, int]  # channels that come first, height, width, and channels that come last
    is_bytes: bool

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.shape)


@dataclass(frozen=True)
class Spaces:
    """What one agent sees and can do. A policy fits every task that has the same spaces."""

    observation_size: int
    actions: int  # choices, or dimensions of a continuous action
    # Set when the observation starts with a table of (present, x, y, vx, vy) rows, the agent's own first.
    vehicle_rows: int | None = None
    # Set when actions are continuous: each dimension's range. Inside the pipeline every dimension runs from -1 to 1.
    bounds: tuple[tuple[float, float], ...] | None = None
    # The training loop sets this for a learner that reads the state, if the environment has one.
    state: StateSpace | None = field(default=None, compare=False, repr=False)
    # False if every action is always legal, so that a policy can act without a mask.
    masked: bool = field(default=True, compare=False, repr=False)
    # Set when the environment takes other actions than a choice's number or a flat vector: one for all agents, or one
    # for each. Rows are then told apart by `agent_ids`, a flag for each agent that ends the observation.
    action_forms: tuple[ActionForm, ...] = field(default=(), compare=False, repr=False)
    agent_ids: bool = field(default=False, compare=False, repr=False)
    images: tuple[Image, ...] = field(default=(), compare=False, repr=False)
    # Set when agents take turns. The environment's own observation is then followed by 1 while the agent waits.
    takes_turns: bool = field(default=False, compare=False, repr=False)

    def differs_only_in_rows(self, other: Spaces) -> bool:
        if not (self.vehicle_rows and other.vehicle_rows):
            return False
        size = self.observation_size + (other.vehicle_rows - self.vehicle_rows) * ROW_WIDTH
        return other == Spaces(size, self.actions, other.vehicle_rows, self.bounds)

    @property
    def action_kind(self) -> ActionKind:
        return "continuous" if self.bounds else "discrete"

    @property
    def action_shape(self) -> tuple[int, ...]:
        """Of one agent's action."""
        return (self.actions,) if self.bounds else ()


@dataclass(frozen=True)
class Agent:
    """One that a task can have. A group lists its members by name or by role."""

    name: str
    role: str
    seat: int  # its place among a scene's agent slots
    spaces: Spaces  # its own, with no padding

    def is_among(self, members: Collection[str]) -> bool:
        return self.name in members or self.role in members


def without_number(name: str) -> str:
    return re.sub(r"[\W_]*\d+$", "", name) or "agent"


class Observation(NamedTuple):
    features: Tensor  # [scenes, agents, observation_size], float32
    legal: Tensor  # [scenes, agents, actions], bool; ignored when actions are continuous
    alive: Tensor  # [scenes, agents], bool; what the other slots hold means nothing. One stays empty between agents.


class Step(NamedTuple):
    observation: Observation  # the true successor, in a scene that has just ended too
    reward: Tensor  # [scenes, agents], the training reward
    score: Tensor  # [scenes], float64; its sum over an episode is the return
    terminated: Tensor  # [scenes], bool; the episode ended and has no future
    truncated: Tensor  # [scenes], bool; the episode was cut off by the time limit


class BatchedEnv(ABC):
    """A fixed number of slots, each empty or running one scene. A scene that ends leaves its slot empty."""

    slots: int
    agents: int
    max_steps: int
    state_is_table = False  # see `StateSpace`
    constrained: tuple[str, ...] = ()  # the metrics that training limits
    staggers_starts = True  # whether training starts the slots one after another
    scores_each_agent = False  # set by a caller that will ask for `agent_scores`
    most_running: int | None = None  # slots that the evaluator fills at once, if each running scene is costly

    @abstractmethod
    def reset(self, slots: np.ndarray, scenes: np.ndarray) -> Observation:
        """Start the scenes with these indices in these slots, and observe the whole batch."""

    @abstractmethod
    def step(self, actions: Tensor) -> Step:
        """Take one decision [scenes, agents, *action_shape] in every running scene.

        Continuous actions may lie outside -1 to 1, and are clipped. Empty slots score 0 and have nobody alive.
        The caller keeps the tensors, so each call needs new ones.
        """

    def next_observation(self, step: Step) -> Observation:
        """What the last step led to, for learning. An agent that it truncated before the others is still alive here."""
        return step.observation

    def outcomes(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        """The task's own columns of the episode rows, for slots whose scene has just ended."""
        return {}

    def identities(self) -> np.ndarray:
        """[scenes, agents]: which of the task's `listed_agents` is in each slot, as last observed."""
        import numpy as np

        return np.tile(np.arange(self.agents), (self.slots, 1))

    def agent_scores(self, step: Step) -> np.ndarray:
        """[scenes, agents]: what each earned in the last step, by the measure of the score."""
        return step.reward.numpy()

    def contributions(self) -> dict[str, np.ndarray]:
        """What the last step added to those of the `constrained` metrics for which that is known.

        Each is [scenes, agents], or [scenes, 1] if it is nobody's own. The others are charged as an episode ends.
        """
        return {}

    def state(self) -> Tensor | None:
        """The true state of each slot's scene [scenes, ...], if the task can give one, even once it has ended."""
        return None

    def state_dict(self) -> dict[str, Any] | None:
        """All that is needed to go on exactly, as tensors and plain values. With None, open episodes restart."""
        return None

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise NotImplementedError(f"{type(self).__name__} has state_dict, so it needs load_state_dict too.")

    def close(self) -> None:  # noqa: B027
        """Free what the environment holds, such as processes."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Onboard(Protocol):
    """The parts of a task that belong to the driver and need only its sensors, for a model to carry."""

    parts: list[str]  # in words
    supervises: bool
    memory_features: int

    def example(self) -> dict[str, np.ndarray]:
        """The further inputs that it needs, for one agent."""

    def sense(self, inputs: Mapping[str, Any], observations: np.ndarray, memory: np.ndarray) -> Guard:
        """Take in one decision's inputs, and change the observations and its memory in place."""


Guard = Callable[["np.ndarray", "np.ndarray"], None]  # given the legal flags, it changes the actions in place


class Actor(Protocol):
    """Whatever the evaluator can score: a trained policy, a scripted driver or someone else's agent.

    It is scored faster if it has `is_deterministic(sampled)`, and that says that only the observation matters to it.
    If it has `bind(env)`, that is called with the environment before any scene starts.
    If it has `memory_features`, so many follow each agent's observation: zeros at first, and then what its
    `next_memory(observation)` gave at the decision before.
    """

    def decide(self, observation: Observation, noise: Tensor, sampled: bool) -> Tensor:
        """Actions [scenes, agents, *action_shape]. `noise` has that shape too, and is the only randomness allowed.

        It is uniform in [0, 1).
        """
