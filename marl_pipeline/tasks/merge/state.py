"""The state arrays that both backends fill, and that observations, rewards and the supervisor read."""

from typing import Any, TypeAlias

import numpy as np

LEFT, IDLE, RIGHT, FASTER, SLOWER = range(5)
ACTIONS = 5
CAV, HDV, OBSTACLE = range(3)
NONE = -1  # no such lane or vehicle

CAR_LENGTH = 5.0  # m
CAR_WIDTH = 2.0  # m
OBSTACLE_LENGTH = 2.0  # m; it is as wide as a car
LOWEST_SPEED = 10.0  # m/s, the first of a CAV's target speeds
SPEED_STEP = 5.0  # m/s between target speeds
TOP_SPEED_INDEX = 4
TOP_SPEED = LOWEST_SPEED + SPEED_STEP * TOP_SPEED_INDEX
MAX_THROTTLE = 5.0  # m/s2 either way, in continuous control

# highway-env's IDM defaults, which `task.varied_hdvs` draws around.
TIME_GAP = 1.5  # s
JAM_DISTANCE = 10.0  # m, centre to centre
COMFORT_ACCELERATION = 3.0  # m/s2
COMFORT_BRAKING = 5.0  # m/s2

# When an HDV changes lanes (MOBIL).
LANE_CHANGE_GAIN = 0.1  # m/s2 that it must gain
IMPOSED_BRAKING_LIMIT = 9.0  # m/s2 that it may force on its new follower


def _record(floats: str, integers: str, flags: str) -> np.dtype:
    kinds = ((floats, np.float64), (integers, np.int64), (flags, np.bool_))
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)


# A scene's row of cars holds its CAVs, then its HDVs, then the obstacle.
CAR = _record(
    floats="x y heading cos sin speed target_speed"  # m, rad, m/s; cos and sin are the heading's
    " acceleration slip"  # the controls of the current frame
    " throttle wheels"  # m/s2, rad; the standing command of a CAV in continuous control
    " lane_timer"  # s since an HDV last considered a lane change
    " push_x push_y"  # m; how a foreseen contact will move the car in the next frame
    " time_gap jam_distance comfort_acceleration comfort_braking",
    integers="kind lane target_lane speed_index"
    " touched_lanes"  # a bit for each lane in which HDVs see this car
    " way_out",  # the action with which the supervisor last saw this CAV stay safe
    flags="crashed pushed off_road"
    " steered"  # in continuous control
    " imagined",  # a copy in the supervisor's prediction
)

SCENE = _record(floats="speed_sum", integers="cavs vehicles ramp_cavs decisions overrides", flags="running")

LANE = _record(
    floats="start end y amplitude"  # m; the centre line is y + amplitude cos(pi (x - start) / (end - start))
    " region_start",  # m; `region_right` counts only past this x
    integers="segment"
    " left right"  # the lanes of the same segment that lie beside it
    " continuation"  # where a car steers at its end
    " before after"  # the lanes that headways and regions extend into
    " region_left region_right",  # where regional neighbours are looked for
    flags="ramp merging",  # nobody changes into a ramp lane; `merging` is its last one
)

# Compiled code reads these records by attribute, which no static type describes.
Car: TypeAlias = Any
Cars: TypeAlias = Any
Scene: TypeAlias = Any
Scenes: TypeAlias = Any
Lane: TypeAlias = Any
Lanes: TypeAlias = Any
