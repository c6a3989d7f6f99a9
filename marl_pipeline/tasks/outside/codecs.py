"""Turns each agent's own spaces into those of one shared policy, and its actions back."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from marl_pipeline.core.actions import bounds_of, in_form, plain_form
from marl_pipeline.core.interfaces import ActionForm, Spaces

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
        counts = space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", np.full(space.shape, 2))
        self._space, self._counts = space, tuple(np.ravel(counts).tolist())
        self.size = math.prod(self._counts)
        if self.size > MAX_CHOICES:
            raise ValueError(f"its action space {space} has more than {MAX_CHOICES:,} combinations")
        first = np.ravel(getattr(space, "start", np.zeros(len(self._counts), int)))
        self.form = _form(space, first, first + np.array(self._counts) - 1)

    def action(self, chosen: Any, shared: Spaces) -> Any:
        action = in_form(np.array([chosen], np.int64), self.form, shared)[0]
        return action if self.form.shape else int(action)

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
        self.size, self.form = math.prod(space.shape), _form(space, space.low, space.high)
        self.bounds = bounds_of(self.form)

    def action(self, chosen: Any, shared: Spaces) -> Any:
        return np.asarray(in_form(chosen[None], self.form, shared)[0])

    def legal(self, mask: Any) -> Any:
        return True


def _form(space: spaces.Space[Any], low: np.ndarray, high: np.ndarray) -> ActionForm:
    return ActionForm(space.shape or (), tuple(low.ravel().tolist()), tuple(high.ravel().tolist()), str(space.dtype))


def action_codec(space: spaces.Space[Any]) -> Choices | Controls:
    if isinstance(space, spaces.Box):
        return Controls(space)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return Choices(space)
    hint = "; if its parts are agents, set task.team" if isinstance(space, spaces.Tuple) else ""
    raise ValueError(f"its action space {space} is not a Discrete, MultiDiscrete, MultiBinary or Box{hint}")


def shared_spaces(observation_size: int, actions: Sequence[Choices | Controls], agent_ids: bool) -> Spaces:
    """Room for the largest of the agents' actions."""
    if len({type(codec) for codec in actions}) > 1:
        raise ValueError("some of its agents have discrete actions and others continuous, but all share one policy")
    size, ranges = max(codec.size for codec in actions), {getattr(codec, "bounds", None) for codec in actions}
    shared = Spaces(observation_size, size, bounds=ranges.pop() if len(ranges) == 1 else ((-1.0, 1.0),) * size)
    forms, plain = tuple(codec.form for codec in actions), plain_form(shared)
    if len(set(forms)) == 1:
        return shared if forms[0] == plain else replace(shared, action_forms=forms[:1])
    if not agent_ids and all((form.shape, form.low) == ((), plain.low) for form in forms) and not shared.bounds:
        return shared  # the mask alone keeps each agent to its own choices
    return replace(shared, action_forms=forms, agent_ids=agent_ids)
