"""Between the pipeline's actions (a choice's number, or values from -1 to 1) and those that an environment takes."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from marl_pipeline.core.interfaces import ActionForm, Spaces


def plain_form(spaces: Spaces) -> ActionForm:
    if not spaces.bounds:
        return ActionForm((), (0,), (spaces.actions - 1,), "int64")
    low, high = zip(*spaces.bounds, strict=True)
    return ActionForm(spaces.action_shape, low, high, "float32")


def forms_of(spaces: Spaces) -> tuple[ActionForm, ...]:
    """One for all agents, or one for each."""
    return spaces.action_forms or (plain_form(spaces),)


def counts_of(form: ActionForm) -> list[int]:
    """How many values each part of a discrete action has."""
    return [int(high - low) + 1 for low, high in zip(form.low, form.high, strict=True)]


def is_choice(form: ActionForm) -> bool:
    return not np.issubdtype(form.dtype, np.floating)


def bounds_of(form: ActionForm) -> tuple[tuple[float, float], ...]:
    return tuple(zip(form.low, form.high, strict=True))


@lru_cache(256)
def choices_of(form: ActionForm, count: int) -> np.ndarray:
    """The action [count, *shape] for each number. One that the agent lacks, as an unmasked policy may choose, is 0."""
    combinations = np.indices(counts_of(form)).reshape(len(form.low), -1).T + form.low
    lacking = np.repeat(combinations[:1], count - len(combinations), axis=0)
    return np.vstack([combinations, lacking]).reshape(count, *form.shape).astype(form.dtype)


def in_form(actions: np.ndarray, form: ActionForm, spaces: Spaces) -> np.ndarray:
    """The pipeline's actions [rows, ...], for agents of one form.

    Beside agents with continuous actions, a choice is the place of the largest value.
    """
    if not spaces.bounds:
        return choices_of(form, spaces.actions)[actions]
    if is_choice(form):
        count = math.prod(counts_of(form))
        return choices_of(form, count)[actions[:, :count].argmax(1)]
    scaled = to_task_units(actions[:, : len(form.low)], bounds_of(form)).astype(form.dtype)
    return scaled.clip(form.low, form.high).astype(form.dtype).reshape(len(actions), *form.shape)


def to_environment(actions: np.ndarray, observations: np.ndarray, spaces: Spaces) -> Any:
    """An array with an action for each row or, if the agents' actions differ in shape, a list."""
    forms = forms_of(spaces)
    if len(forms) == 1:
        return in_form(actions, forms[0], spaces)
    agents = _agents_of(observations, spaces)
    each = [in_form(actions[[row]], forms[agent], spaces)[0] for row, agent in enumerate(agents)]
    return np.array(each) if have_one_shape(forms) else each


def from_environment(given: Any, observations: np.ndarray, spaces: Spaces) -> np.ndarray:
    """The inverse. Its errors finish the sentence "The actions must be ..."."""
    forms = forms_of(spaces)
    if len(forms) == 1:
        return out_of_form(given, len(observations), forms[0], spaces)
    if len(given) != len(observations):
        raise ValueError(f"one for each of the {len(observations)} rows, not {len(given)}")
    agents = _agents_of(observations, spaces)
    return np.array([out_of_form([one], 1, forms[agent], spaces)[0] for one, agent in zip(given, agents, strict=True)])


def out_of_form(given: Any, rows: int, form: ActionForm, spaces: Spaces) -> np.ndarray:
    values = np.asarray(given)
    if values.shape != (rows, *form.shape):
        raise ValueError(f"one for each row, in shape {(rows, *form.shape)}, not {values.shape}")
    values = values.reshape(rows, len(form.low))
    if not is_choice(form):
        return np.pad(from_task_units(values, bounds_of(form)), [(0, 0), (0, spaces.actions - len(form.low))])
    if not ((values == values.round()) & (values >= form.low) & (values <= form.high)).all():
        low, high = (np.reshape(ends, form.shape).astype(int).tolist() for ends in (form.low, form.high))
        raise ValueError(f"whole numbers from {low} to {high}")
    choices = np.asarray(np.ravel_multi_index(tuple((values - form.low).astype(np.int64).T), counts_of(form)))
    return np.eye(spaces.actions, dtype=np.float32)[choices] if spaces.bounds else choices


def have_one_shape(forms: tuple[ActionForm, ...]) -> bool:
    return len({form.shape for form in forms}) == 1


def check_agents_are_told_apart(spaces: Spaces) -> None:
    if len(spaces.action_forms) > 1 and not spaces.agent_ids:
        raise ValueError(
            "This task's agents take different actions, and with task.agent_ids false a row does not say whose it is."
        )


def _agents_of(observations: np.ndarray, spaces: Spaces) -> np.ndarray:
    check_agents_are_told_apart(spaces)
    return observations[:, -len(spaces.action_forms) :].argmax(1)


def to_task_units(actions: np.ndarray, bounds: ArrayLike) -> np.ndarray:
    low, high = np.transpose(bounds)
    scaled = ((high + low) / 2 + actions * (high - low) / 2).clip(low, high).astype(np.float32)
    # A bound such as 0.1 has no float32, and the nearest may lie outside.
    outside = (scaled < low) | (scaled > high)
    return np.where(outside, np.nextafter(scaled, ((high + low) / 2).astype(np.float32)), scaled)


def from_task_units(actions: np.ndarray, bounds: ArrayLike) -> np.ndarray:
    low, high = np.transpose(bounds)
    return ((2 * actions - high - low) / np.where(high > low, high - low, 1)).astype(np.float32)
