"""Turns each agent's own spaces into those of one shared policy, and its actions back."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from marl_pipeline.core.actions import bounds_of, forms_of, in_form, plain_form
from marl_pipeline.core.interfaces import ActionForm, Image, Spaces

MAX_FEATURES = 250_000
MAX_CHOICES = 10_000
LARGEST_BOUND = 1e12  # beyond this, a bound stands for infinity
SMALLEST_GRID, SMALLEST_PLAIN_IMAGE = 5, 16  # pixels on a side: with channels, and with none
MASK = "action_mask"


class ObservationCodec:
    def __init__(self, space: spaces.Space[Any]) -> None:
        parts = space.spaces if isinstance(space, spaces.Dict) else {}
        self._holds_mask, self.unread = MASK in parts, [key for key, part in parts.items() if _is_free_text(part)]
        if self._holds_mask or self.unread:
            space = spaces.Dict({key: part for key, part in parts.items() if key not in (MASK, *self.unread)})
        if not _has_fixed_size(space):
            raise ValueError(f"its observation space {space} has no fixed size")
        self._space, self.size, self.images = space, spaces.flatdim(space), tuple(_images_in(space, 0))
        self._flatten = spaces.flatten.dispatch(type(space))  # looked up once, and not at every step
        if self.size > MAX_FEATURES:
            raise ValueError(
                f"it observes {self.size:,} numbers, over the limit of {MAX_FEATURES:,}; shrink its images in "
                "task.wrappers"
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


def _is_free_text(space: spaces.Space[Any]) -> bool:
    """Such as MiniGrid's mission."""
    return not _has_fixed_size(space) and space.dtype is not None and space.dtype.kind == "U"


def _images_in(space: spaces.Space[Any], start: int) -> Iterator[Image]:
    """A box's height and width are its two largest neighbouring axes, and any others are channels."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces:
            yield from _images_in(part, start)
            start += spaces.flatdim(part)
    elif isinstance(space, spaces.Box) and len(shape := space.shape) > 1:
        axis = max(range(len(shape) - 1), key=lambda first: min(shape[first : first + 2]))
        (height, width), is_bytes = shape[axis : axis + 2], space.dtype == np.uint8
        least = SMALLEST_GRID if len(shape) > 2 else SMALLEST_PLAIN_IMAGE if is_bytes else math.inf
        if min(height, width) >= least:
            yield Image(start, (math.prod(shape[:axis]), height, width, math.prod(shape[axis + 2 :])), is_bytes)


class Choices:
    """Discrete actions. Several discrete parts become one choice among all their combinations."""

    def __init__(self, space: spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary) -> None:
        counts = space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", np.full(space.shape, 2))
        self._space, self._counts = space, tuple(np.ravel(counts).tolist())
        self.size = math.prod(self._counts)
        if self.size > MAX_CHOICES:
            raise ValueError(f"its action space {space} has more than {MAX_CHOICES:,} combinations")
        first = np.ravel(getattr(space, "start", np.zeros(len(self._counts), int)))
        self.form, self.bounds = _form(space, first, first + np.array(self._counts) - 1), None

    def action(self, chosen: Any, legal: np.ndarray, shared: Spaces) -> Any:
        choice = np.where(legal, chosen, -np.inf) if shared.bounds else int(chosen)
        action = in_form(np.array([choice]), self.form, shared)[0]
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

    def action(self, chosen: Any, legal: np.ndarray, shared: Spaces) -> Any:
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


def own_spaces(sees: ObservationCodec, does: Choices | Controls, takes_turns: bool) -> Spaces:
    own = Spaces(sees.size + takes_turns, does.size, bounds=does.bounds, images=sees.images, takes_turns=takes_turns)
    return own if does.form == plain_form(own) else replace(own, action_forms=(does.form,))


def shared_spaces(own: Sequence[Spaces], agent_ids: bool) -> Spaces:
    """Room for the largest of these agents' observations and actions, and then for a flag for each."""
    size, ranges, images = max(one.actions for one in own), {one.bounds for one in own}, {one.images for one in own}
    shared = Spaces(
        max(one.observation_size for one in own) + (len(own) if agent_ids else 0),
        size,
        bounds=ranges.pop() if len(ranges) == 1 else ((-1.0, 1.0),) * size,
        images=images.pop() if len(images) == 1 else (),
        takes_turns=own[0].takes_turns and not agent_ids,
    )
    forms, plain = tuple(forms_of(one)[0] for one in own), plain_form(shared)
    if len(set(forms)) == 1:
        return shared if forms[0] == plain else replace(shared, action_forms=forms[:1])
    if not agent_ids and all((form.shape, form.low) == ((), plain.low) for form in forms) and not shared.bounds:
        return shared  # the mask alone keeps each agent to its own choices
    return replace(shared, action_forms=forms, agent_ids=agent_ids)
