"""Turns each agent's own spaces into those of one shared policy, and its actions back."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from marl_pipeline.core.interfaces import Spaces
from marl_pipeline.core.units import to_task_units

MAX_FEATURES = 20_000
MAX_CHOICES = 10_000
LARGEST_BOUND = 1e12  # beyond this, a bound stands for infinity
MASK = "action_mask"


class ObservationCodec:
    def __init__(self, space: spaces.Space[Any]) -> None:
        self._holds_mask = isinstance(space, spaces.Dict) and MASK in space.spaces
        if isinstance(space, spaces.Dict) and self._holds_mask:
            space = spaces.Dict({key: part for key, part in space.spaces.items() if key != MASK})
        if not _has_fixed_size(space):
            raise ValueError(f"its observation space {space} has no fixed size")
        self._space, self.size = space, spaces.flatdim(space)
        self._flatten = spaces.flatten.dispatch(type(space))  # looked up once, and not at every step
        if self.size > MAX_FEATURES:
            raise ValueError(
                f"it observes {self.size:,} numbers, over the limit of {MAX_FEATURES:,}; images need a wrapper"
            )

    def features(self, observation: Any) -> Any:
        return self._flatten(self._space, observation)

    def mask(self, observation: Any, info: dict[str, Any]) -> Any:
        return observation[MASK] if self._holds_mask else info.get(MASK)


def _has_fixed_size(space: spaces.Space[Any]) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:
        return False


class Choices:
    """Discrete actions. Several discrete parts become one choice among all their combinations."""

    def __init__(self, space: spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary) -> None:
        self._space, self._first = space, getattr(space, "start", 0)
        counts = space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", np.full(space.shape, 2))
        self._is_single = isinstance(space, spaces.Discrete)
        self._counts = tuple(np.ravel(counts).tolist())
        self.size = math.prod(self._counts)
        if self.size > MAX_CHOICES:
            raise ValueError(f"its action space {space} has more than {MAX_CHOICES:,} combinations")

    def action(self, chosen: Any) -> Any:
        """A choice that this agent lacks, which only an unmasked policy makes, becomes its first."""
        index = int(chosen) if chosen < self.size else 0
        if self._is_single:
            return index + int(self._first)
        parts: Any = np.reshape(np.unravel_index(index, self._counts), self._space.shape or ())
        return (parts + self._first).astype(self._space.dtype)

    def legal(self, mask: Any) -> Any:
        """`mask` has a flag for each value of each part. One that allows nothing is taken to allow anything."""
        if mask is None:
            return True
        flags = np.hstack([np.ravel(part) for part in mask] if isinstance(mask, tuple) else [np.ravel(mask)]) != 0
        if len(flags) != sum(self._counts):
            raise ValueError(f"its action mask has {len(flags)} flags, but {self._space} needs {sum(self._counts)}")
        legal = np.ones(1, bool)
        for part in np.split(flags, np.cumsum(self._counts)[:-1]):
            legal = np.outer(legal, part).ravel()
        return legal if legal.any() else True


class Controls:
    """Continuous actions."""

    def __init__(self, space: spaces.Box) -> None:
        if not space.is_bounded() or not np.issubdtype(space.dtype, np.floating):
            raise ValueError(f"its action space {space} is not a box of real numbers with finite bounds")
        if (largest := max(np.abs(space.low).max(), np.abs(space.high).max()).item()) > LARGEST_BOUND:
            raise ValueError(f"its action space needs finite bounds, and {largest:.3g} is as good as infinite")
        self._space, self.size = space, math.prod(space.shape)
        self.bounds = tuple(zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True))

    def action(self, chosen: Any) -> Any:
        scaled = to_task_units(chosen[: self.size], self.bounds).reshape(self._space.shape)
        return np.asarray(scaled.astype(self._space.dtype).clip(self._space.low, self._space.high))

    def legal(self, mask: Any) -> Any:
        return True


def action_codec(space: spaces.Space[Any]) -> Choices | Controls:
    if isinstance(space, spaces.Box):
        return Controls(space)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return Choices(space)
    hint = "; if its parts are agents, set task.team" if isinstance(space, spaces.Tuple) else ""
    raise ValueError(f"its action space {space} is not a Discrete, MultiDiscrete, MultiBinary or Box{hint}")


def shared_spaces(observation_size: int, actions: Sequence[Choices | Controls]) -> Spaces:
    """Room for the largest of the agents' actions."""
    if len({type(codec) for codec in actions}) > 1:
        raise ValueError("some of its agents have discrete actions and others continuous, but all share one policy")
    size, ranges = max(codec.size for codec in actions), {getattr(codec, "bounds", None) for codec in actions}
    return Spaces(observation_size, size, bounds=ranges.pop() if len(ranges) == 1 else ((-1.0, 1.0),) * size)
