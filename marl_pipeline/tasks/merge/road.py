"""The road, as a table of lanes, from which every backend, the supervisors and the pictures work.

All lanes run along x, which is measured so that the ending lane ends at `MERGE_END` on every road. So rewards,
observations and plug-ins mean the same on all of them, and a longer road starts below zero.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from marl_pipeline.tasks.merge.settings.sections import RoadSettings
from marl_pipeline.tasks.merge.state import CAR_LENGTH, LANE, NONE, TRUCK_LENGTHS, Lanes

if TYPE_CHECKING:
    from marl_pipeline.tasks.merge.settings.task import MergeTask

LANE_WIDTH = 4.0  # m
MERGE_END = 420.0  # m
CURVE_AMPLITUDE = 3.25  # m

LaneIndex = tuple[str, str, int]
_Row = tuple[str, LaneIndex, float, float, float]  # name, index, start, end, y


@dataclass(frozen=True)
class RoadLayout:
    lanes: Lanes
    names: list[str]
    indices: list[LaneIndex]  # highway-env's name for each lane
    start_y: np.ndarray  # of each track at the road's start, the ramp last
    obstacle_y: float
    start: float
    merge_start: float  # from here the ending lane can be left
    end: float


def road_layout(task: "MergeTask") -> RoadLayout:
    limits = *(task.acceleration_limits or (-math.inf, math.inf)), task.jerk_limit or 0, task.emergency_braking or 0
    connected = task.neighbour_vehicles_connected_lanes
    longest = TRUCK_LENGTHS[1] if task.trucks else CAR_LENGTH
    return _layout(task.through_lanes, task.road, connected, tuple(task.target_speeds), limits, longest)


@lru_cache(256)
def _layout(
    through_lanes: int,
    road: RoadSettings,
    connected: bool,
    speeds: tuple[float, ...],
    limits: tuple[float, ...],
    longest: float,
) -> RoadLayout:
    rows = _rows(through_lanes, road)
    names, indices = [row[0] for row in rows], [row[1] for row in rows]
    lanes = np.zeros(len(rows), LANE).view(np.recarray)
    for lane, (name, index, start, end, y) in zip(lanes, rows, strict=True):
        lane.start, lane.end, lane.y = start, end, y
        lane.amplitude = CURVE_AMPLITUDE if name == "ramp_curve" else 0.0
        lane.segment = names.index(name.replace("ramp_merge", "main_merge"))
        lane.ramp, lane.merging, lane.last = name.startswith("ramp"), name == "ramp_merge", name == "main_exit"
        lane.track = through_lanes if lane.ramp else index[2]
    lanes["index"] = range(len(rows))
    lanes.lowest_speed, lanes.top_speed, lanes.top_index = speeds[0], speeds[-1], len(speeds) - 1
    lanes.speed_step = (speeds[-1] - speeds[0]) / (len(speeds) - 1)
    lanes.lowest_acceleration, lanes.highest_acceleration, lanes.jerk_limit, lanes.emergency_braking = limits
    lanes.longest = longest
    _link(lanes, indices, through_lanes)
    _set_sight(lanes, indices, connected)
    first, (merging,) = lanes[lanes.before == NONE], lanes[lanes.merging]
    ends = float(lanes.start.min()), float(merging.start), float(lanes.end.max())
    return RoadLayout(np.asarray(lanes).view(LANE), names, indices, np.sort(first.y), float(merging.y), *ends)


def _rows(through_lanes: int, road: RoadSettings) -> list[_Row]:
    """In highway-env's order, which settles ties for the closest lane."""
    main, merge_y, has_ramp = range(through_lanes), LANE_WIDTH * through_lanes, road.kind == "on_ramp"
    start = MERGE_END - road.ending_length
    merge_start = MERGE_END - road.merge if has_ramp else start
    curve_start = merge_start - road.curve
    shared: list[_Row] = [
        *[("main_merge", ("b", "c", i), merge_start, MERGE_END, LANE_WIDTH * i) for i in main],
        ("ramp_merge", ("b", "c", through_lanes), merge_start, MERGE_END, merge_y),
        *[("main_exit", ("c", "d", i), MERGE_END, MERGE_END + road.exit, LANE_WIDTH * i) for i in main],
    ]
    if not has_ramp:
        return shared
    return [
        *[("main_approach", ("a", "b", i), start, merge_start, LANE_WIDTH * i) for i in main],
        *shared,
        ("ramp_approach", ("j", "k", 0), start, curve_start, merge_y + 2 * CURVE_AMPLITUDE),
        ("ramp_curve", ("k", "b", 0), curve_start, merge_start, merge_y + CURVE_AMPLITUDE),
    ]


def _link(lanes: Lanes, indices: list[LaneIndex], through_lanes: int) -> None:
    number = {index: position for position, index in enumerate(indices)}
    for position, (origin, destination, side) in enumerate(indices):
        lane = lanes[position]
        lane.left = lane.region_left = number.get((origin, destination, side - 1), NONE)
        lane.right = lane.region_right = number.get((origin, destination, side + 1), NONE)
        lane.before, lane.after, lane.continuation = NONE, NONE, position
    for track in range(through_lanes + 1):
        for earlier, later in pairwise(sorted(np.flatnonzero(lanes.track == track), key=lambda one: lanes[one].start)):
            lanes[earlier].after = lanes[earlier].continuation = later
            lanes[later].before = earlier
    outer = through_lanes - 1
    lanes[number["b", "c", through_lanes]].continuation = number["c", "d", outer]
    if ("k", "b", 0) in number:
        curve, beside = number["k", "b", 0], number["a", "b", outer]
        lanes[curve].region_left = beside
        lanes[beside].region_right, lanes[beside].region_start = curve, lanes[curve].start


def _set_sight(lanes: Lanes, indices: list[LaneIndex], connected: bool) -> None:
    """highway-env connects a lane to that of the same number in each adjoining segment, or else to its first."""
    for position, (origin, destination, side) in enumerate(indices):
        adjoining = {index[:2] for index in indices if connected and (index[0] == destination or index[1] == origin)}
        seen = [position, *(indices.index((*ends, side if (*ends, side) in indices else 0)) for ends in adjoining)]
        lanes[position].sight = sum(1 << lane for lane in seen)
        lanes[position].sight_start = lanes.start[seen].min() - CAR_LENGTH
        lanes[position].sight_end = lanes.end[seen].max() + CAR_LENGTH
