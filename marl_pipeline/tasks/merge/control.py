"""How a car turns a decision into steering and acceleration: the twin of highway-env's `MDPVehicle`."""

import math

from marl_pipeline.tasks.merge.compiler import compiled
from marl_pipeline.tasks.merge.geometry import can_enter, centre_y, clip, lane_heading, not_zero, wrapped
from marl_pipeline.tasks.merge.state import (
    CAR_LENGTH,
    FASTER,
    LEFT,
    LOWEST_SPEED,
    RIGHT,
    SLOWER,
    SPEED_STEP,
    TOP_SPEED_INDEX,
    Car,
    Lanes,
)

SPEED_GAIN = 1 / 0.6  # 1/s
LATERAL_GAIN = 1 / 0.6  # 1/s
HEADING_GAIN = 1 / 0.2  # 1/s
PURSUIT_TIME = 0.1  # s
MAX_SIN_APPROACH = math.sin(math.pi / 4)
MAX_SIN_SLIP = math.sin(math.atan(math.tan(math.pi / 3) / 2))  # at the steering limit of pi/3


@compiled
def set_speed_index(car: Car, change: int) -> None:
    """Aim for the target speed that lies `change` steps from the one nearest the current speed."""
    nearest = min(max(round((car.speed - LOWEST_SPEED) / SPEED_STEP), 0), TOP_SPEED_INDEX)
    car.speed_index = min(max(nearest + change, 0), TOP_SPEED_INDEX)
    car.target_speed = LOWEST_SPEED + SPEED_STEP * car.speed_index


@compiled
def follow_road(car: Car, lanes: Lanes) -> None:
    target = lanes[car.target_lane]
    if car.x > target.end - CAR_LENGTH / 2:
        car.target_lane = target.continuation


@compiled
def apply_action(car: Car, lanes: Lanes, action: int) -> None:
    follow_road(car, lanes)
    if action == FASTER:
        set_speed_index(car, 1)
    elif action == SLOWER:
        set_speed_index(car, -1)
    elif action in (LEFT, RIGHT):
        target = lanes[car.target_lane]
        side = target.left if action == LEFT else target.right
        if can_enter(car, lanes, side):
            car.target_lane = side


@compiled
def steer(car: Car, lanes: Lanes) -> None:
    """highway-env turns the slip angle into a steering angle and back again; this keeps the slip's sine."""
    lane = lanes[car.target_lane]
    offset = car.y - centre_y(lane, car.x)
    if offset == 0 and car.heading == 0 and lane.amplitude == 0:
        car.sin_slip = 0.0
        return
    per_speed = 1 / not_zero(car.speed)
    approach = math.asin(clip(-LATERAL_GAIN * offset * per_speed, -MAX_SIN_APPROACH, MAX_SIN_APPROACH))
    wanted_heading = lane_heading(lane, car.x + car.speed * PURSUIT_TIME) + approach
    turn_rate = HEADING_GAIN * wrapped(wanted_heading - car.heading)
    car.sin_slip = clip(CAR_LENGTH / 2 * per_speed * turn_rate, -MAX_SIN_SLIP, MAX_SIN_SLIP)


@compiled
def hold_speed(car: Car) -> None:
    car.acceleration = SPEED_GAIN * (car.target_speed - car.speed)
