"""The state arrays as tensors, for a snapshot. Each field is stored by name, so that records can gain fields."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from marl_pipeline.tasks.merge.presets import NOMINAL
from marl_pipeline.tasks.merge.state import CAV, record

# Format version 1 has the bytes of these records.
_CAR_1 = record(
    (np.float64, "x y heading cos sin speed target_speed acceleration slip throttle wheels lane_timer push_x push_y"),
    (np.float64, "time_gap jam_distance comfort_acceleration comfort_braking"),
    (np.int64, "kind lane target_lane speed_index touched_lanes way_out"),
    (np.bool_, "crashed pushed off_road steered imagined"),
)
_SCENE_1 = record(
    (np.float64, "speed_sum"), (np.int64, "cavs vehicles ramp_cavs decisions overrides"), (np.bool_, "running")
)


def stored(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """As bytes, since torch lacks some of NumPy's types."""
    return {
        name: stored({field: array[field] for field in array.dtype.names})
        if array.dtype.names
        else torch.from_numpy(array.copy().view(np.uint8))
        for name, array in arrays.items()
    }


def restore(arrays: Mapping[str, np.ndarray], state: Mapping[str, Any]) -> None:
    for name, value in state.items():
        if isinstance(value, Mapping):
            restore({field: arrays[name][field] for field in value}, value)
        elif arrays[name].dtype.names:
            old = value.numpy().view({"cars": _CAR_1, "scenes": _SCENE_1}[name])
            arrays[name][list(old.dtype.names)] = old
        else:
            arrays[name][:] = value.numpy().view(arrays[name].dtype)
    if "cars" in state and not isinstance(state["cars"], Mapping):
        _complete_version_1(arrays["cars"], arrays["scenes"][:, None])
    if "cars" in state and "trips" not in state:  # until release 0.2.0, comfort was not judged
        arrays["cars"]["last_heading"], arrays["scenes"]["trips"] = arrays["cars"]["heading"], arrays["scenes"]["cavs"]


def _complete_version_1(cars: np.ndarray, scenes: np.ndarray) -> None:
    place = np.arange(cars.shape[1])
    for habit in ("exponent", "politeness", "lane_change_gain", "imposed_braking"):
        cars[habit] = getattr(NOMINAL, habit)
    cars["number"] = cars["seat"] = place
    cars["last_speed"], cars["last_y"] = cars["speed"], cars["y"]
    cars["from_ramp"] = (cars["kind"] == CAV) & (place >= scenes["cavs"] - scenes["ramp_cavs"])
    scenes["scored_decisions"], scenes["cav_decisions"] = scenes["decisions"], scenes["decisions"] * scenes["cavs"]
