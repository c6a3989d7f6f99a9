"""Test scenes: a seed gives the scene that it gives in the published code."""

from functools import lru_cache

import numpy as np

from marl_pipeline.tasks.merge.presets import PUBLISHED_CURVE_SEEDS, START_SLOTS, share_of_lane, slot_x
from marl_pipeline.tasks.merge.road import road_layout
from marl_pipeline.tasks.merge.settings import MergeTask
from marl_pipeline.tasks.merge.state import Cars, Scene


def place_published(task: MergeTask, seed: int, cars: Cars, scene: Scene) -> None:
    fewest, most = task.cav_range
    forced = None
    if task.published_curve_counts and seed in PUBLISHED_CURVE_SEEDS:
        forced = (fewest, (fewest + most) // 2, most)[PUBLISHED_CURVE_SEEDS.index(seed)]
    cavs, starts = _draw(seed, task.cav_range, task.hdv_range, task.through_lanes, forced)
    placed = cars[: starts.shape[1]]
    scene["cavs"], scene["vehicles"] = cavs, len(placed)
    placed["x"], placed["y"], placed["speed"] = starts


@lru_cache(2**15)  # every policy meets the same scenes, and drawing them is slow
def _draw(
    seed: int, cav_range: tuple[int, int], hdv_range: tuple[int, int], through_lanes: int, forced_cavs: int | None
) -> tuple[int, np.ndarray]:
    """The number of CAVs, and x, y and speed [3, vehicles]. The order of the draws is the published one."""
    random, start_y = np.random.RandomState(seed), road_layout(through_lanes).start_y
    cavs = forced_cavs or random.choice(np.arange(cav_range[0], cav_range[1] + 1), 1)[0]
    hdvs = random.choice(np.arange(hdv_range[0], hdv_range[1] + 1), 1)[0]

    free = [list(range(START_SLOTS)) for _ in start_y]
    places = []
    for count in (cavs, hdvs):
        for lane, y in enumerate(start_y):
            # Choosing none still advances the generator, as it does in the published code.
            taken = random.choice(free[lane], share_of_lane(count, lane, len(start_y)), replace=False).tolist()
            free[lane] = [slot for slot in free[lane] if slot not in taken]
            places += [(slot_x(lane, slot), y) for slot in taken]

    x, y = np.transpose(places)
    speed = 25 + 2 * random.rand(len(places))
    return int(cavs), np.stack([x + (3 * random.rand(len(places)) - 1.5), y, speed])
