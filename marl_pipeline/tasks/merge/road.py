"""The road, as a table of lanes. All of them run along x."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from marl_pipeline.tasks.merge.state import LANE, NONE, Lanes

LANE_WIDTH = 4.0  # m
CURVE_START, MERGE_START, MERGE_END, ROAD_END = 220.0, 320.0, 420.0, 520.0  # m
CURVE_AMPLITUDE = 3.25  # m

LaneIndex = tuple[str, str, int]


@dataclass(frozen=True)
class RoadLayout:
    lanes: Lanes
    names: list[str]
    indices: list[LaneIndex]  # highway-env's name for each lane
    start_y: np.ndarray  # of the lanes that vehicles start in, the ramp last
    obstacle_y: float


@cache
def road_layout(through_lanes: int) -> RoadLayout:
    """Lanes come in highway-env's order, which settles ties for the closest lane."""
    main = range(through_lanes)
    merge_y = LANE_WIDTH * through_lanes
    ramp_y = merge_y + 2 * CURVE_AMPLITUDE
    rows = [
        *[("main_approach", ("a", "b", i), 0.0, MERGE_START, LANE_WIDTH * i) for i in main],
        *[("main_merge", ("b", "c", i), MERGE_START, MERGE_END, LANE_WIDTH * i) for i in main],
        ("ramp_merge", ("b", "c", through_lanes), MERGE_START, MERGE_END, merge_y),
        *[("main_exit", ("c", "d", i), MERGE_END, ROAD_END, LANE_WIDTH * i) for i in main],
        ("ramp_approach", ("j", "k", 0), 0.0, CURVE_START, ramp_y),
        ("ramp_curve", ("k", "b", 0), CURVE_START, MERGE_START, merge_y + CURVE_AMPLITUDE),
    ]
    names, indices = [row[0] for row in rows], [row[1] for row in rows]
    lanes = np.zeros(len(rows), LANE).view(np.recarray)
    for lane, (name, _, start, end, y) in zip(lanes, rows, strict=True):
        lane.start, lane.end, lane.y = start, end, y
        lane.amplitude = CURVE_AMPLITUDE if name == "ramp_curve" else 0.0
        lane.segment = names.index(name.replace("ramp_merge", "main_merge"))
        lane.ramp, lane.merging = name.startswith("ramp"), name == "ramp_merge"
    _link(lanes, indices, through_lanes)
    start_y = np.array([*(LANE_WIDTH * i for i in main), ramp_y])
    return RoadLayout(np.asarray(lanes).view(LANE), names, indices, start_y, merge_y)


def _link(lanes: Lanes, indices: list[LaneIndex], through_lanes: int) -> None:
    number = {index: position for position, index in enumerate(indices)}
    for position, (origin, destination, side) in enumerate(indices):
        lane = lanes[position]
        lane.left = lane.region_left = number.get((origin, destination, side - 1), NONE)
        lane.right = lane.region_right = number.get((origin, destination, side + 1), NONE)
        lane.before, lane.after, lane.continuation = NONE, NONE, position

    outer = through_lanes - 1
    curve, merging, outer_approach = number["k", "b", 0], number["b", "c", through_lanes], number["a", "b", outer]
    chains = [[number["a", "b", i], number["b", "c", i], number["c", "d", i]] for i in range(through_lanes)]
    for chain in [*chains, [number["j", "k", 0], curve, merging]]:
        for earlier, later in pairwise(chain):
            lanes[earlier].after = lanes[earlier].continuation = later
            lanes[later].before = earlier
    lanes[merging].continuation = number["c", "d", outer]
    lanes[curve].region_left = outer_approach
    lanes[outer_approach].region_right, lanes[outer_approach].region_start = curve, CURVE_START
