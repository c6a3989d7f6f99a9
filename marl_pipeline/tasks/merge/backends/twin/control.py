"""How a car turns a decision into steering and acceleration: the twin of highway-env's `MDPVehicle`."""

import math

from marl_pipeline.tasks.merge.backends.twin.geometry import (
    can_turn_to,
    clip,
    lane_heading,
    lane_offset,
    not_zero,
    wrapped,
)
from marl_pipeline.tasks.merge.backends.twin.trigonometry import SMALL, asin
from marl_pipeline.tasks.merge.compiler import compiled
from marl_pipeline.tasks.merge.state import (
    BRAKE,
    CAR_LENGTH,
    FASTER,
    LEFT,
    RIGHT,
    SLOWER,
    Car,
    Lane,
    Lanes,
)

SPEED_GAIN = 1 / 0.6  # 1/s
LATERAL_GAIN = 1 / 0.6  # 1/s
HEADING_GAIN = 1 / 0.2  # 1/s
PURSUIT_TIME = 0.1  # s
MAX_APPROACH = math.pi / 4  # rad between the heading and the lane
MAX_STEERING = math.pi / 3  # rad

# Of lane changes that take seconds.
ARRIVAL_TIME, SETTLING_TIME = 0.9, 0.3  # s, in which the last of the offset and an error of the heading fade
MOST_LATERAL_ACCELERATION, MOST_YAW_RATE, MOST_SLIP = 2.5, 0.35, 0.5  # m/s2, rad/s, rad
STEEPEST_REACH = 1.6  # m across the road from a vehicle's rear to its front, as it pulls out at a crawl


@compiled
def set_speed_index(car: Car, lane: Lane, change: int) -> None:
    """Aim for the target speed that lies `change` steps from the one nearest the current speed."""
    share = (car.speed - lane.lowest_speed) / (lane.top_speed - lane.lowest_speed)
    nearest = min(max(round(share * lane.top_index), 0), lane.top_index)
    car.speed_index = min(max(nearest + change, 0), lane.top_index)
    car.target_speed = lane.lowest_speed + lane.speed_step * car.speed_index


@compiled
def follow_road(car: Car, lanes: Lanes) -> None:
    target = lanes[car.target_lane]
    if car.x > target.end - CAR_LENGTH / 2:
        car.target_lane = target.continuation


@compiled
def apply_action(car: Car, lanes: Lanes, action: int) -> None:
    follow_road(car, lanes)
    car.emergency = action == BRAKE
    if action == FASTER:
        set_speed_index(car, lanes[car.lane], 1)
    elif action in (SLOWER, BRAKE):
        set_speed_index(car, lanes[car.lane], -1)
    elif action in (LEFT, RIGHT):
        target = lanes[car.target_lane]
        side = target.left if action == LEFT else target.right
        if can_turn_to(car, lanes, side):
            car.target_lane = side


@compiled
def gentle_slip(offset: float, course: float, heading: float, speed: float, length: float, pace: float) -> float:
    """Toward a lane's centre line at no more than `pace` across the road. `course` is that line's heading ahead."""
    if abs(offset) < 0.02 and abs(heading) < 1e-4 and not course:
        return 0.0
    speed, steepest = max(speed, 0.5), STEEPEST_REACH / max(length, CAR_LENGTH)
    approach = clip(clip(-offset / ARRIVAL_TIME, -pace, pace) / speed, -steepest, steepest)
    sharpest = MOST_YAW_RATE if course else min(MOST_YAW_RATE, MOST_LATERAL_ACCELERATION / speed)
    yaw_rate = clip((course + approach - heading) / SETTLING_TIME, -sharpest, sharpest)
    return clip(length / 2 / speed * yaw_rate, -MOST_SLIP, MOST_SLIP)


@compiled
def way_across(distance: float, speed: float, pace: float) -> float:
    """At most the metres along the road that `gentle_slip` needs to take a standard car so far across it."""
    return max(speed * (0.5 + distance / pace), 3 + 1.25 * distance * CAR_LENGTH / STEEPEST_REACH)


@compiled
def steer(car: Car, lanes: Lanes) -> None:
    lane = lanes[car.target_lane]
    offset = lane_offset(lane, car.x, car.y)
    if car.pace:
        course = lane_heading(lane, car.x - lane.start + car.speed * SETTLING_TIME, False)
        car.slip = gentle_slip(offset, course, car.heading, car.speed, car.length, car.pace)
        return
    if offset == 0 and car.heading == 0 and lane.amplitude == 0:
        car.slip = 0.0
        return
    speed, rough = not_zero(car.speed), car.imagined
    approach = clip(asin(clip(-LATERAL_GAIN * offset / speed, -1.0, 1.0), rough), -MAX_APPROACH, MAX_APPROACH)
    wanted_heading = lane_heading(lane, car.x - lane.start + car.speed * PURSUIT_TIME, rough) + approach
    turn_rate = HEADING_GAIN * wrapped(wanted_heading - car.heading)
    car.slip = asin(clip(car.length / 2 / speed * turn_rate, -1.0, 1.0), rough)
    if not (rough and abs(car.slip) < SMALL):  # short of the wheels' limit, this changes only the last bit
        wheels = clip(math.atan(2 * math.tan(car.slip)), -MAX_STEERING, MAX_STEERING)
        car.slip = math.atan(math.tan(wheels) / 2)


@compiled
def wanted_acceleration(shortfall: float, lowest: float, highest: float, jerk_limit: float) -> float:
    """For a CAV that is so many m/s below its target speed."""
    wanted = clip(SPEED_GAIN * shortfall, lowest, highest)
    if not jerk_limit:
        return wanted
    most = math.sqrt(jerk_limit * abs(shortfall))  # from which half the limit brings it to 0 at the target speed
    return clip(wanted, -most, most)


@compiled
def eased(wanted: float, before: float, speed: float, jerk_limit: float, dt: float) -> float:
    """As near to the wanted acceleration as a frame allows. It never rolls backwards."""
    return max(clip(wanted, before - jerk_limit * dt, before + jerk_limit * dt), -speed / dt)


@compiled
def hold_speed(car: Car, lane: Lane, dt: float) -> None:
    if car.emergency:
        car.acceleration, car.throttle = max(-lane.emergency_braking, -car.speed / dt), 0.0
        return
    shortfall = car.target_speed - car.speed
    car.acceleration = wanted_acceleration(
        shortfall, lane.lowest_acceleration, lane.highest_acceleration, lane.jerk_limit
    )
    if lane.jerk_limit:
        car.acceleration = car.throttle = eased(car.acceleration, car.throttle, car.speed, lane.jerk_limit, dt)
