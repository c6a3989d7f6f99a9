"""What tasks, policies and learners know of each other. Importing this does not import torch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor


@dataclass(frozen=True)
class Spaces:
    """What one agent sees and can do. A policy fits every task that has the same spaces."""

    observation_size: int
    actions: int
    # Set when the observation is a table of (present, x, y, vx, vy) rows, with the agent's own row first.
    vehicle_rows: int | None = None


class Observation(NamedTuple):
    features: Tensor  # [scenes, agents, observation_size], float32
    legal: Tensor  # [scenes, agents, actions], bool
    alive: Tensor  # [scenes, agents], bool; what the other slots hold means nothing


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

    @abstractmethod
    def reset(self, slots: np.ndarray, scenes: np.ndarray) -> Observation:
        """Start the scenes with these indices in these slots, and observe the whole batch."""

    @abstractmethod
    def step(self, actions: Tensor) -> Step:
        """Take one decision [scenes, agents] in every running scene. Empty slots score 0 and have nobody alive."""

    @abstractmethod
    def outcomes(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        """The task's own columns of the episode rows, for slots whose scene has just ended."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """All that is needed to go on exactly, as tensors and plain values."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class Actor(Protocol):
    """Whatever the evaluator can score: a trained policy or a scripted driver."""

    def decide(self, observation: Observation, noise: Tensor, sampled: bool) -> Tensor:
        """Actions [scenes, agents]. `noise` is uniform in [0, 1), one per agent, and the only randomness allowed."""
