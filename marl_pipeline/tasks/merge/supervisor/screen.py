"""A quick bound on where every vehicle can get to. When no two can meet, the rest of a prediction is skipped."""

import numpy as np

from marl_pipeline.tasks.merge.compiler import compiled, compiled_apart
from marl_pipeline.tasks.merge.road import LANE_WIDTH, MERGE_END, MERGE_START
from marl_pipeline.tasks.merge.state import (
    CAR_LENGTH,
    CAV,
    FASTER,
    HDV,
    LEFT,
    LOWEST_SPEED,
    SLOWER,
    SPEED_STEP,
    TOP_SPEED,
    Car,
    Cars,
    Lanes,
)
from marl_pipeline.tasks.merge.twin.control import SPEED_GAIN
from marl_pipeline.tasks.merge.twin.humans import MAX_ACCELERATION

# Two boxes' diagonals, one frame's sweep, and the way that a lane change costs.
CLEARANCE = 11.5  # m between centres
STEADY_SPEED = 5.0  # m/s; a slower car may swerve
MAIN, RAMP = 1, 2  # bits for the sides of the road on which a vehicle may be
_CAV_ACCELERATION = SPEED_GAIN * 1.5 * SPEED_STEP  # m/s2; a new target is never further from the speed

REACH = np.dtype(
    [(name, np.float64) for name in ("x", "nearest", "furthest", "slowest", "fastest")] + [("sides", np.int64)]
)


@compiled
def _bound_motion(car: Car, action: int, time: float, reach: Car) -> None:
    down = up = 0.0
    reach.slowest = reach.fastest = car.speed
    if car.kind == CAV:
        down = up = max(_CAV_ACCELERATION, SPEED_GAIN * abs(car.target_speed - car.speed))
        reach.slowest = min(car.speed, car.target_speed, LOWEST_SPEED if action == SLOWER else TOP_SPEED)
        reach.fastest = max(car.speed, TOP_SPEED if action == FASTER else car.target_speed)
    elif car.kind == HDV:
        down, up = MAX_ACCELERATION, car.comfort_acceleration
        reach.slowest, reach.fastest = car.speed - down * time, max(car.speed, car.target_speed)
    reach.x = car.x
    reach.nearest = car.x + time * max(reach.slowest, car.speed - down * time / 2)
    reach.furthest = car.x + time * min(reach.fastest, car.speed + up * time / 2)


@compiled
def _sides(car: Car, lanes: Lanes, furthest: float, may_merge: bool, ramp_y: float) -> int:
    if not lanes[car.target_lane].ramp:
        settled = car.y < ramp_y - LANE_WIDTH + 0.5 and car.heading < 0.05
        settled &= ramp_y == LANE_WIDTH  # with two through lanes, it may swing wide as it changes between them
        return MAIN if settled else MAIN | RAMP
    stays = furthest < (MERGE_START if may_merge else MERGE_END) - CAR_LENGTH
    return RAMP if stays and car.y > ramp_y - 0.5 else MAIN | RAMP


@compiled_apart
def is_clear(cars: Cars, lanes: Lanes, actions: np.ndarray, time: float, contact_time: float, reaches: Cars) -> bool:
    """Whether nothing can collide within `time`, while each CAV, which has just acted, repeats one of `actions`.

    With a `contact_time`, CAVs may also leave the ramp at any moment, and must end that far in time from all ahead.
    """
    obstacle = len(cars) - 1
    for index in range(len(cars)):
        car, reach = cars[index], reaches[index]
        action = actions[index] if index < len(actions) else LEFT
        _bound_motion(car, action, time, reach)
        if index == obstacle:
            reach.sides = RAMP
        elif car.crashed or car.pushed or reach.slowest < STEADY_SPEED:
            return False
        else:
            reach.sides = _sides(car, lanes, reach.furthest, action == LEFT or contact_time > 0, cars[obstacle].y)
    for index in range(len(cars)):
        rear, margin = reaches[index], contact_time if index < len(actions) else 0.0
        unclear = False
        for other in range(len(cars)):
            front = reaches[other]
            gap = front.nearest - rear.furthest
            close = (min(gap, front.x - rear.x) < CLEARANCE) | (
                gap - CLEARANCE < margin * (rear.fastest - front.slowest)
            )
            unclear |= (other != index) & (front.x >= rear.x) & (front.sides & rear.sides != 0) & close
        if unclear:
            return False
    return True
