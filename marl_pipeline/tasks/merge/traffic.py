"""The state of a batch of scenes, as reward and observation plug-ins see it."""

from typing import NamedTuple

import numpy as np

from marl_pipeline.core.seeding import KeyedRandom
from marl_pipeline.tasks.merge.state import Cars, Lanes, Scenes


class Traffic(NamedTuple):
    """Copies, each [scenes, vehicles]. A scene's CAVs come first, so `cavs(traffic.speed)` is [scenes, agents]."""

    present: np.ndarray  # where this is false, the other fields mean nothing
    is_cav: np.ndarray
    x: np.ndarray  # m along the road
    y: np.ndarray  # m to the right
    heading: np.ndarray  # rad
    speed: np.ndarray  # m/s
    acceleration: np.ndarray  # m/s2, in the last physics frame
    on_ramp: np.ndarray
    crashed: np.ndarray
    time: np.ndarray  # [scenes], s
    actions: np.ndarray  # [scenes, agents, *action_shape], as carried out; idle before the first decision
    random: KeyedRandom = None  # type: ignore[assignment]  # `random.normal(3)` is [scenes, 3], fixed by scene and step

    def cavs(self, field: np.ndarray) -> np.ndarray:
        return field[:, : self.actions.shape[1]]


def traffic_of(
    cars: Cars, scenes: Scenes, lanes: Lanes, time: np.ndarray, actions: np.ndarray, random: KeyedRandom
) -> Traffic:
    place, running = np.arange(cars.shape[1]), scenes["running"][:, None]
    present, is_cav = (running & (place < scenes[count][:, None]) for count in ("vehicles", "cavs"))
    copies = {name: cars[name].copy() for name in ("x", "y", "heading", "speed", "acceleration", "crashed")}
    return Traffic(
        present, is_cav, on_ramp=lanes["ramp"][cars["lane"]], time=time, actions=actions.copy(), random=random, **copies
    )


def checked(array: np.ndarray, shape: tuple[int, ...], alive: np.ndarray, source: str) -> np.ndarray:
    """A plug-in's result, with zeros in the empty slots."""
    result = np.array(array, dtype=np.float32)
    if result.shape != shape:
        raise ValueError(f"{source} must return an array of shape {shape}, not {result.shape}.")
    result[~alive] = 0
    return result
