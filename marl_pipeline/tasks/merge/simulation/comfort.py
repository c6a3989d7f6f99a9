"""nuPlan's test of comfort: after Savitzky-Golay smoothing, a trip never leaves its bounds.

The filters run as the episode does, over each CAV's last few decisions. Before its trip a CAV is taken to be steady.
"""

import math

import numpy as np

from marl_pipeline.tasks.merge.compiler import compiled
from marl_pipeline.tasks.merge.state import Car, Scene

LEAST_ACCELERATION, MOST_ACCELERATION, MOST_LATERAL = -4.05, 2.40, 4.89  # m/s2
MOST_JERK_ALONG, MOST_JERK = 4.13, 8.37  # m/s3
MOST_YAW_RATE, MOST_YAW_ACCELERATION = 0.95, 1.93  # rad/s, rad/s2
ACCELERATION_WINDOW, JERK_WINDOW, YAW_WINDOW = 0.8, 1.4, 0.4  # s from the first sample to the last

ALONG, ACROSS, YAW = range(3)  # the signals
SIGNALS = 3
SMOOTH, JERK, SMOOTH_YAW, YAW_CHANGE = range(4)  # the filters


def filters(rate: float) -> np.ndarray:
    """[filter, age of a sample], for so many samples a second."""
    smooth = _savitzky_golay(ACCELERATION_WINDOW, rate)[0]
    rows = smooth, np.convolve(smooth, _savitzky_golay(JERK_WINDOW, rate)[1]), *_savitzky_golay(YAW_WINDOW, rate)[:2]
    return np.array([np.pad(row, (0, len(rows[JERK]) - len(row))) for row in rows])


def _savitzky_golay(seconds: float, rate: float) -> np.ndarray:
    """The weights that give a fitted parabola's value and slope in the window's middle, the newest sample first."""
    half = max(int(seconds * rate / 2 + 1e-9), 1)
    return np.linalg.pinv(np.vander(np.arange(half, -half - 1, -1) / rate, 3, increasing=True))


@compiled
def judge(car: Car, scene: Scene, past: np.ndarray, weights: np.ndarray, acceleration: float, rate: float) -> None:
    """`past` is this CAV's [age of a sample, signal]."""
    if car.age == 0:
        past[:] = 0.0
    yaw = ((car.heading - car.last_heading + math.pi) % math.tau - math.pi) * rate
    new_along, new_across, new_yaw = acceleration, car.speed * yaw, yaw
    along = across = jerk_along = jerk_across = yaw_rate = yaw_acceleration = 0.0
    for age in range(len(past)):
        along += weights[SMOOTH, age] * new_along
        across += weights[SMOOTH, age] * new_across
        jerk_along += weights[JERK, age] * new_along
        jerk_across += weights[JERK, age] * new_across
        yaw_rate += weights[SMOOTH_YAW, age] * new_yaw
        yaw_acceleration += weights[YAW_CHANGE, age] * new_yaw
        past[age, ALONG], new_along = new_along, past[age, ALONG]
        past[age, ACROSS], new_across = new_across, past[age, ACROSS]
        past[age, YAW], new_yaw = new_yaw, past[age, YAW]
    car.last_heading = car.heading
    scene.max_jerk = max(scene.max_jerk, abs(jerk_along))
    scene.max_lateral_acceleration = max(scene.max_lateral_acceleration, abs(across))
    car.uncomfortable = not (
        LEAST_ACCELERATION <= along <= MOST_ACCELERATION
        and abs(across) <= MOST_LATERAL
        and abs(jerk_along) <= MOST_JERK_ALONG
        and jerk_along**2 + jerk_across**2 <= MOST_JERK**2
        and abs(yaw_rate) <= MOST_YAW_RATE
        and abs(yaw_acceleration) <= MOST_YAW_ACCELERATION
    )
    if car.uncomfortable:
        spoil(car, scene)


@compiled
def spoil(car: Car, scene: Scene) -> None:
    scene.spoilt_trips += not car.spoilt
    car.spoilt = True
