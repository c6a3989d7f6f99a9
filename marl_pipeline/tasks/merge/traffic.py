"""The true state of a batch of scenes, as plug-ins see it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from marl_pipeline.core.seeding import KeyedRandom
from marl_pipeline.tasks.merge.simulation.plug_in_state import AGENT, SCENE
from marl_pipeline.tasks.merge.state import Cars, Lanes, Scenes

STATE_COLUMNS = "present", "is_cav", "x", "y", "heading", "speed", "acceleration", "on_ramp", "crashed"


class Traffic(NamedTuple):
    """Copies, each [scenes, vehicles]. The agents' places come first, so `cavs(traffic.speed)` is [scenes, agents]."""

    present: np.ndarray  # where this is false, the other fields mean nothing
    is_cav: np.ndarray
    x: np.ndarray  # m along the road, with the lane's end at 420
    y: np.ndarray  # m to the right
    heading: np.ndarray  # rad
    speed: np.ndarray  # m/s
    acceleration: np.ndarray  # m/s2, in the last physics frame
    on_ramp: np.ndarray
    crashed: np.ndarray
    time: np.ndarray  # [scenes], s
    actions: np.ndarray  # [scenes, agents, *action_shape], as carried out; idle before the first decision
    random: KeyedRandom = None  # type: ignore[assignment]  # `random.normal(3)` is [scenes, 3], fixed by scene and step
    lane: np.ndarray = None  # type: ignore[assignment]  # 0 is the leftmost, and the last is the one that ends
    jerk: np.ndarray = None  # type: ignore[assignment]  # m/s3 of CAVs, from the decision before to the last
    number: np.ndarray = None  # type: ignore[assignment]  # names a vehicle within its episode
    length: np.ndarray = None  # type: ignore[assignment]  # m; x and y are the centre
    width: np.ndarray = None  # type: ignore[assignment]
    kept: Callable[[str, str, tuple[int, ...]], np.ndarray] = None  # type: ignore[assignment]  # see the next two

    def agent_state(self, name: str, *shape: int) -> np.ndarray:
        """This plug-in's own array [scenes, agents, *shape], to change in place. An agent's starts as zeros."""
        return self.kept(AGENT, name, shape)

    def scene_state(self, name: str, *shape: int) -> np.ndarray:
        """The same for each scene [scenes, *shape], which is zeros as an episode starts."""
        return self.kept(SCENE, name, shape)

    def cavs(self, field: np.ndarray) -> np.ndarray:
        """The agents' places. One that no CAV holds is zero or false, though a human may be in it."""
        values = np.array(field[:, : self.actions.shape[1]])
        values[~self.is_cav[:, : values.shape[1]]] = 0
        return values

    def table(self) -> np.ndarray:
        """[scenes, vehicles, STATE_COLUMNS], with zeros where nobody is."""
        columns = np.stack([getattr(self, name) for name in STATE_COLUMNS], -1)
        return np.where(self.present[..., None], columns, 0).astype(np.float32)


def traffic_of(
    cars: Cars, scenes: Scenes, lanes: Lanes, shown: np.ndarray, rate: float, actions: np.ndarray, random: KeyedRandom
) -> Traffic:
    """Only the scenes that are `shown` have anybody present. `rate` is decisions a second."""
    place = np.arange(cars.shape[1])
    present, is_cav = (shown[:, None] & (place < scenes[count][:, None]) for count in ("vehicles", "cavs"))
    names = "x", "y", "heading", "speed", "acceleration", "crashed", "jerk", "number", "length", "width"
    fields = {name: cars[name].copy() for name in names} | {"present": present, "is_cav": is_cav}
    fields |= {"on_ramp": lanes["ramp"][cars["lane"]], "lane": lanes["track"][cars["lane"]]}
    if scenes["flowing"].any():
        rows = present.nonzero()
        seats = rows[0], cars["seat"][rows]
        for name, values in fields.items():
            fields[name] = np.zeros_like(values)
            fields[name][seats] = values[rows]
    return Traffic(time=scenes["decisions"] / rate, actions=actions.copy(), random=random, **fields)


def checked(array: np.ndarray, shape: tuple[int, ...], alive: np.ndarray, source: str) -> np.ndarray:
    """A plug-in's result, with zeros in the empty slots."""
    result = np.array(array, dtype=np.float32)
    if result.shape != shape:
        raise ValueError(f"{source} must return an array of shape {shape}, not {result.shape}.")
    result[~alive] = 0
    return result


def checked_actions(
    given: np.ndarray, like: np.ndarray, alive: np.ndarray, choices: int, whose: str = "Actions"
) -> np.ndarray:
    """A copy, with the shape and type of `like`. Compiled code checks no bounds, so they are checked here."""
    if given.shape != like.shape:
        raise ValueError(f"{whose} must have shape {like.shape}, not {given.shape}.")
    if given.dtype == like.dtype == np.int64 and given.view(np.uint64).max() < choices:
        return given.copy()
    with np.errstate(invalid="ignore"):
        array = given.astype(like.dtype, order="C")
    if like.dtype.kind == "f":
        if np.isnan(array[alive]).any():
            raise ValueError(f"{whose} hold NaN.")
        return array.clip(-1, 1)
    if (wrong := ((array < 0) | (array >= choices) | (array != given)) & alive).any():
        raise ValueError(f"{whose} must be whole numbers from 0 to {choices - 1}, not {given[wrong][0]:g}.")
    return array
