"""A quick bound on where every vehicle can get to. When no two can meet, the rest of a prediction is skipped."""

import numpy as np

from marl_pipeline.tasks.merge.backends.twin.control import SPEED_GAIN
from marl_pipeline.tasks.merge.compiler import compiled, compiled_apart
from marl_pipeline.tasks.merge.humans.published import MAX_ACCELERATION
from marl_pipeline.tasks.merge.road import LANE_WIDTH, MERGE_END
from marl_pipeline.tasks.merge.settings.task import MergeTask
from marl_pipeline.tasks.merge.state import (
    CAR_LENGTH,
    CAV,
    FASTER,
    HDV,
    LEFT,
    SLOWER,
    Car,
    Cars,
    Lane,
    Lanes,
)

# Two boxes' diagonals, one frame's sweep, and the way that a lane change costs.
CLEARANCE = 11.5  # m between centres
STEADY_SPEED = 5.0  # m/s; a slower car may swerve
MAIN, RAMP = 1, 2  # bits for the sides of the road on which a vehicle may be

REACH = np.dtype(
    [(name, np.float64) for name in ("x", "nearest", "furthest", "slowest", "fastest")] + [("sides", np.int64)]
)


def suits(task: MergeTask) -> bool:
    """The margins allow for the published frame rate, speeds and curve, or gentler ones."""
    fastest = max(task.target_speeds[-1], *(task.humans.speed or [0]))
    if task.has_paced_vehicles or task.humans.file or task.jerk_limit:
        return False
    return (
        task.simulation_frequency >= 15 and fastest <= 30 and (task.road.kind == "lane_drop" or task.road.curve >= 100)
    )


@compiled
def _bound_motion(car: Car, lane: Lane, action: int, time: float, reach: Car) -> None:
    down = up = 0.0
    reach.slowest = reach.fastest = car.speed
    if car.kind == CAV:
        outside = max(lane.lowest_speed - car.speed, car.speed - lane.top_speed, lane.speed_step / 2)
        down = up = SPEED_GAIN * max(outside + lane.speed_step, abs(car.target_speed - car.speed))  # to any new target
        reach.slowest = min(car.speed, car.target_speed, lane.lowest_speed if action == SLOWER else lane.top_speed)
        reach.fastest = max(car.speed, lane.top_speed if action == FASTER else car.target_speed)
    elif car.kind == HDV:
        down, up = MAX_ACCELERATION, car.comfort_acceleration
        reach.slowest, reach.fastest = car.speed - down * time, max(car.speed, car.target_speed)
    reach.x = car.x
    reach.nearest = car.x + time * max(reach.slowest, car.speed - down * time / 2)
    reach.furthest = car.x + time * min(reach.fastest, car.speed + up * time / 2)


@compiled
def _sides(car: Car, lanes: Lanes, furthest: float, may_merge: bool, obstacle: Car) -> int:
    ramp_y, merge_start = obstacle.y, lanes[obstacle.lane].start
    if not lanes[car.target_lane].ramp:
        settled = car.y < ramp_y - LANE_WIDTH + 0.5 and car.heading < 0.05
        settled &= ramp_y == LANE_WIDTH  # with more through lanes, it may swing wide as it changes between them
        return MAIN if settled else MAIN | RAMP
    stays = furthest < (merge_start if may_merge else MERGE_END) - CAR_LENGTH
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
        _bound_motion(car, lanes[car.lane], action, time, reach)
        if index == obstacle:
            reach.sides = RAMP
        elif car.crashed or car.pushed or reach.slowest < STEADY_SPEED:
            return False
        else:
            reach.sides = _sides(car, lanes, reach.furthest, action == LEFT or contact_time > 0, cars[obstacle])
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
