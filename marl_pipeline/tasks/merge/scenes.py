"""Start scenes. Test scenes repeat the published draws; the other splits use a counter-based generator."""

import math

import numpy as np

from marl_pipeline.core.seeding import SceneStream, mix, unit
from marl_pipeline.tasks.merge import state
from marl_pipeline.tasks.merge.compiler import compiled, kernel
from marl_pipeline.tasks.merge.presets import START_SLOTS, share_of_lane, slot_x
from marl_pipeline.tasks.merge.published_scenes import place_published
from marl_pipeline.tasks.merge.road import MERGE_END, road_layout
from marl_pipeline.tasks.merge.settings import MergeTask
from marl_pipeline.tasks.merge.state import CAV, HDV, OBSTACLE, Car, Cars, Lanes, Scenes
from marl_pipeline.tasks.merge.twin.control import set_speed_index
from marl_pipeline.tasks.merge.twin.geometry import locate

STYLE_SPREAD = 1 / 3  # varied HDVs' habits lie within this share of the nominal ones
_COUNTS, _SLOT, _SPEED, _OFFSET, _STYLE = range(5)  # what a draw is for


def start_scenes(
    task: MergeTask, stream: SceneStream, batch: Cars, scenes: Scenes, slots: np.ndarray, indices: np.ndarray
) -> np.ndarray:
    """Put the scenes with these indices in these slots of the state arrays. Returns their keys."""
    layout, keys = road_layout(task.through_lanes), stream.keys(indices)
    _bytes_of(batch)[slots] = _bytes_of(scenes[:, None])[slots] = 0
    if stream.split == "test":
        place_published(task, indices, batch, scenes, slots)
    else:
        _draw_by_key(batch, scenes, slots, keys, task.cav_range, task.hdv_range, layout.start_y)
    _complete(batch, scenes, slots, keys, layout.lanes, layout.obstacle_y, STYLE_SPREAD if task.varied_hdvs else 0.0)
    if task.continuous:
        batch["steered"][slots] = batch["kind"][slots] == CAV
    return keys


def _bytes_of(records: np.ndarray) -> np.ndarray:
    return records.view(np.uint8)  # NumPy clears bytes many times faster than records


@compiled
def _uniform(key: np.uint64, purpose: int, counter: int) -> float:
    return unit(mix(mix(key, np.uint64(purpose)), np.uint64(counter)))


@compiled
def _free_slot(taken: int, uniform: float) -> int:
    """One of the slots whose bit in `taken` is clear, each as likely as the next."""
    free = 0
    for slot in range(START_SLOTS):
        free += 1 - (taken >> slot & 1)
    skip = int(uniform * free)
    for slot in range(START_SLOTS):
        skip -= 1 - (taken >> slot & 1)
        if skip < 0:
            break
    return slot


@kernel
def _draw_by_key(
    batch: Cars,
    scenes: Scenes,
    slots: np.ndarray,
    keys: np.ndarray,
    cav_range: tuple[int, int],
    hdv_range: tuple[int, int],
    start_y: np.ndarray,
) -> None:
    for position in range(len(slots)):
        key, cars, scene = keys[position], batch[slots[position]], scenes[slots[position]]
        cavs = cav_range[0] + int(_uniform(key, _COUNTS, 0) * (cav_range[1] - cav_range[0] + 1))
        hdvs = hdv_range[0] + int(_uniform(key, _COUNTS, 1) * (hdv_range[1] - hdv_range[0] + 1))
        scene.cavs, scene.vehicles = cavs, cavs + hdvs
        index, taken = 0, 0  # `taken` has START_SLOTS bits for each lane
        for count in (cavs, hdvs):
            for lane in range(len(start_y)):
                for _ in range(share_of_lane(count, lane, len(start_y))):
                    slot = _free_slot(taken >> lane * START_SLOTS, _uniform(key, _SLOT, index))
                    taken |= 1 << lane * START_SLOTS + slot
                    cars[index].x = slot_x(lane, slot) + 3 * _uniform(key, _OFFSET, index) - 1.5
                    cars[index].y = start_y[lane]
                    cars[index].speed = 25 + 2 * _uniform(key, _SPEED, index)
                    index += 1


@compiled
def set_style(car: Car, key: np.uint64, spread: float) -> None:
    """Draw an HDV's habits. With no spread they are the nominal ones."""
    car.time_gap = state.TIME_GAP * (1 + spread * (2 * _uniform(key, _STYLE, 0) - 1))
    car.jam_distance = state.JAM_DISTANCE * (1 + spread * (2 * _uniform(key, _STYLE, 1) - 1))
    car.comfort_acceleration = state.COMFORT_ACCELERATION * (1 + spread * (2 * _uniform(key, _STYLE, 2) - 1))
    car.comfort_braking = state.COMFORT_BRAKING * (1 + spread * (2 * _uniform(key, _STYLE, 3) - 1))


@kernel
def _complete(
    batch: Cars, scenes: Scenes, slots: np.ndarray, keys: np.ndarray, lanes: Lanes, obstacle_y: float, spread: float
) -> None:
    """Fill in all that follows from the vehicles' positions and speeds."""
    for position in range(len(slots)):
        cars, scene = batch[slots[position]], scenes[slots[position]]
        scene.running = True
        cars[scene.vehicles].x, cars[scene.vehicles].y = MERGE_END, obstacle_y
        for index in range(scene.vehicles + 1):
            car = cars[index]
            car.kind = CAV if index < scene.cavs else HDV if index < scene.vehicles else OBSTACLE
            car.cos = 1.0
            locate(car, lanes)
            car.target_lane, car.target_speed = car.lane, car.speed
            if car.kind == CAV:
                set_speed_index(car, 0)
                scene.ramp_cavs += lanes[car.lane].ramp
                car.way_out = state.IDLE
            elif car.kind == HDV:
                car.lane_timer = (car.x + car.y) * math.pi % 1.0  # highway-env's way to stagger lane changes
                set_style(car, mix(keys[position], np.uint64(_STYLE + 1 + index)), spread)
