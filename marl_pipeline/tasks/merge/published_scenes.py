"""Test scenes: a seed gives the scene that it gives in the published code.

That draws from NumPy's legacy generator. Compiled code has a copy of its own, which gives the same numbers.
"""

# ruff: noqa: NPY002

import numpy as np

from marl_pipeline.tasks.merge.compiler import compiled, kernel
from marl_pipeline.tasks.merge.presets import PUBLISHED_CURVE_SEEDS, START_SLOTS, share_of_lane, slot_x
from marl_pipeline.tasks.merge.road import road_layout
from marl_pipeline.tasks.merge.settings import MergeTask
from marl_pipeline.tasks.merge.state import Cars, Scenes


def place_published(task: MergeTask, seeds: np.ndarray, batch: Cars, scenes: Scenes, slots: np.ndarray) -> None:
    if (wrong := (seeds < 0) | (seeds >= 2**32)).any():
        raise ValueError(f"A test scene is a number from 0 to {2**32 - 1}, not {seeds[wrong][0]}.")
    (fewest, most), forced = task.cav_range, np.zeros(len(seeds), np.int64)
    if task.published_curve_counts:
        for seed, cavs in zip(PUBLISHED_CURVE_SEEDS, (fewest, (fewest + most) // 2, most), strict=True):
            forced[seeds == seed] = cavs
    start_y, free = road_layout(task.through_lanes).start_y, np.zeros(START_SLOTS, np.int64)
    _draw(batch, scenes, slots, seeds.astype(np.int64), forced, task.cav_range, task.hdv_range, start_y, free)


@compiled
def _shuffle_free_slots(taken: int, free: np.ndarray) -> None:
    """As `choice` without replacement does, even when it then takes none."""
    count = 0
    for slot in range(START_SLOTS):
        free[count] = slot
        count += 1 - (taken >> slot & 1)
    for last in range(count - 1, 0, -1):
        other = np.random.randint(0, last + 1)
        free[last], free[other] = free[other], free[last]


@kernel
def _draw(
    batch: Cars,
    scenes: Scenes,
    slots: np.ndarray,
    seeds: np.ndarray,
    forced_cavs: np.ndarray,
    cav_range: tuple[int, int],
    hdv_range: tuple[int, int],
    start_y: np.ndarray,
    free: np.ndarray,
) -> None:
    """The order of the draws is the published one. `free` is scratch space."""
    for position in range(len(slots)):
        cars, scene = batch[slots[position]], scenes[slots[position]]
        np.random.seed(seeds[position])
        cavs = forced_cavs[position] or np.random.randint(cav_range[0], cav_range[1] + 1)
        hdvs = np.random.randint(hdv_range[0], hdv_range[1] + 1)
        scene.cavs, scene.vehicles = cavs, cavs + hdvs
        index, taken = 0, 0  # `taken` has START_SLOTS bits for each lane
        for count in (cavs, hdvs):
            for lane in range(len(start_y)):
                _shuffle_free_slots(taken >> lane * START_SLOTS, free)
                for rank in range(share_of_lane(count, lane, len(start_y))):
                    taken |= 1 << lane * START_SLOTS + free[rank]
                    cars[index].x, cars[index].y = slot_x(lane, free[rank]), start_y[lane]
                    index += 1
        for index in range(scene.vehicles):
            cars[index].speed = 25 + 2 * np.random.random()
        for index in range(scene.vehicles):
            cars[index].x += 3 * np.random.random() - 1.5
