"""Making a vehicle, from keyed draws: at a scene's start, or when it arrives."""

import math
from typing import NamedTuple

import numpy as np

from marl_pipeline.core.seeding import mix, unit
from marl_pipeline.tasks.merge.backends.twin.control import set_speed_index
from marl_pipeline.tasks.merge.backends.twin.geometry import locate
from marl_pipeline.tasks.merge.compiler import compiled, compiled_apart
from marl_pipeline.tasks.merge.road import LANE_WIDTH
from marl_pipeline.tasks.merge.settings.presets import HABIT_NAMES
from marl_pipeline.tasks.merge.settings.task import MergeTask
from marl_pipeline.tasks.merge.state import (
    CAR_LENGTH,
    CAR_WIDTH,
    CAV,
    HDV,
    IDLE,
    MAX_SPEED,
    OBSTACLE,
    OBSTACLE_LENGTH,
    TRUCK_LENGTHS,
    TRUCK_WIDTH,
    Car,
    Lanes,
)

# What a draw is for. A start vehicle's habits have the purpose HABITS + 1 + its index, so later ones start far above.
COUNTS, SLOT, SPEED, OFFSET, HABITS = range(5)
FLOWS, ARRIVALS, FLOWING, KIND, FAULTS, SENSING, LINK, PACKETS = range(1 << 32, (1 << 32) + 8)
WANTED_SPEED = 8  # its row in `habits`
DRIVER, TRUCK, SIZE, PACE, LOOK = 20, 21, 22, 23, 25  # further draws of a human's

CHANGED_WIDTH = 0.8 * LANE_WIDTH  # a lane change is timed from a tenth of the way to nine tenths
TRUCK_SPEEDS, TRUCK_ACCELERATION = (22.5, 24.7), 0.9  # m/s, m/s2
# Of the motorway's humans.
USUAL_LANE_CHANGE, PACE_SPREAD = 5.0, 0.48  # s, and the share by which a driver's own may differ
LONGEST_LOOK = 2.8  # s in the merging lane before a driver takes a gap
LANE_SPEEDS = 5.0  # m/s that those who come in the leftmost lane want more than those in the rightmost


@compiled
def subkey(key: np.uint64, counter: int) -> np.uint64:
    return mix(key, np.uint64(counter))


@compiled
def uniform(key: np.uint64, purpose: int, counter: int) -> float:
    return unit(subkey(subkey(key, purpose), counter))


@compiled
def drawn(key: np.uint64, purpose: int, ranges: np.ndarray, row: int) -> float:
    return ranges[row, 0] + (ranges[row, 1] - ranges[row, 0]) * uniform(key, purpose, row)


class Population(NamedTuple):
    """What the kernels need to know of the vehicles that a task has."""

    habits: np.ndarray  # `HumanSettings.spreads`
    drivers: np.ndarray  # a row of habits for each driver of `humans.file`, with NaN for any that it lacks
    motorway: bool
    ranks_lanes: bool  # whether the faster drivers come in the lanes further left
    trucks: float
    pace: float  # m/s across the road in a lane change, or 0
    continuous: bool


def population_of(task: MergeTask) -> Population:
    humans, duration = task.humans, task.lane_change_duration
    drivers = np.array(humans.drivers(), float).reshape(-1, len(HABIT_NAMES))
    has_speeds = bool(humans.speed) or not np.isnan(drivers[:, WANTED_SPEED]).all()
    who = np.array(humans.spreads()), drivers, humans.is_motorway, humans.is_motorway and not has_speeds
    return Population(*who, float(task.trucks), CHANGED_WIDTH / duration if duration else 0.0, task.continuous)


@compiled
def habit(key: np.uint64, who: Population, row: int) -> float:
    if len(who.drivers):
        recorded = who.drivers[int(uniform(key, HABITS, DRIVER) * len(who.drivers)), row]
        if not math.isnan(recorded):
            return recorded
    return who.habits[row, 0] * (1 + who.habits[row, 1] * (2 * uniform(key, HABITS, row) - 1))


@compiled
def is_truck(key: np.uint64, who: Population, track: int, ending: int, main: float, ramp: float) -> bool:
    """They come in the ending lane and the one beside it, as far as those have room. `main` and `ramp` are flows."""
    trucks, on_the_right = who.trucks * (main * ending + ramp), main + ramp
    share = trucks / on_the_right if track >= ending - 1 else (trucks - on_the_right) / (main * (ending - 1))
    return uniform(key, HABITS, TRUCK) < share


@compiled
def length_of(key: np.uint64, who: Population, truck: bool) -> float:
    """Of a human's vehicle."""
    shortest, longest = TRUCK_LENGTHS if truck else (4.0, CAR_LENGTH)
    return shortest + (longest - shortest) * uniform(key, HABITS, SIZE) if truck or who.motorway else CAR_LENGTH


@compiled
def wanted_speed(key: np.uint64, who: Population, truck: bool, track: int, ending: int) -> float:
    """Of a human, or 0 if that is the speed that it starts with."""
    speed, draw = habit(key, who, WANTED_SPEED), uniform(key, HABITS, WANTED_SPEED)
    if truck:
        return min(speed or math.inf, TRUCK_SPEEDS[0] + (TRUCK_SPEEDS[1] - TRUCK_SPEEDS[0]) * draw)
    if who.ranks_lanes and track < ending and ending > 1:
        return min(speed + LANE_SPEEDS * (0.5 - track / (ending - 1)), MAX_SPEED)
    return speed


@compiled_apart
def complete(car: Car, kind: int, truck: bool, key: np.uint64, lanes: Lanes, who: Population) -> None:
    """Fill in all that follows from a blank car's position, heading and speed."""
    car.kind, car.cos, car.sin = kind, math.cos(car.heading), math.sin(car.heading)
    car.length, car.width = OBSTACLE_LENGTH if kind == OBSTACLE else CAR_LENGTH, CAR_WIDTH
    locate(car, lanes)
    car.target_lane, car.target_speed, car.last_speed = car.lane, car.speed, car.speed
    car.last_heading, car.pace = car.heading, who.pace
    car.from_ramp, car.last_y = lanes[car.lane].ramp, car.y
    if kind == CAV:
        set_speed_index(car, lanes[car.lane], 0)
        car.way_out, car.steered = IDLE, who.continuous
    elif kind == HDV:
        _give_habits(car, truck, key, who)


@compiled
def _give_habits(car: Car, truck: bool, key: np.uint64, who: Population) -> None:
    car.lane_timer = (car.x + car.y) * math.pi % 1.0  # highway-env's way to stagger lane changes
    car.time_gap, car.jam_distance = habit(key, who, 0), habit(key, who, 1)
    car.comfort_acceleration, car.comfort_braking = habit(key, who, 2), habit(key, who, 3)
    car.exponent, car.politeness = habit(key, who, 4), habit(key, who, 5)
    car.lane_change_gain, car.imposed_braking = habit(key, who, 6), habit(key, who, 7)
    car.length = length_of(key, who, truck)
    if who.motorway or truck:
        car.pace = who.pace or CHANGED_WIDTH / USUAL_LANE_CHANGE
        car.width = TRUCK_WIDTH if truck else 0.4 * car.length + 0.1 * (CAR_LENGTH - car.length)
    if truck:
        car.comfort_acceleration = min(car.comfort_acceleration, TRUCK_ACCELERATION)
    if who.motorway:
        spread = uniform(key, HABITS, PACE) + uniform(key, HABITS, PACE + 1) - 1
        car.pace = car.own_pace = car.pace / (1 + PACE_SPREAD * spread)
        car.look_time = LONGEST_LOOK * uniform(key, HABITS, LOOK) ** 2
        car.motorway, car.headway, car.lane_timer = True, car.time_gap, math.inf
        car.thoughts = int(100 * uniform(key, HABITS, LOOK + 1))
