"""What each CAV observes and may do, from the state arrays of any backend."""

import math

import numpy as np

from marl_pipeline.core.interfaces import ROW_WIDTH
from marl_pipeline.tasks.merge.backends.twin.geometry import can_enter
from marl_pipeline.tasks.merge.backends.twin.order import at_rank, seat_of, sort_along_road
from marl_pipeline.tasks.merge.compiler import compiled, kernel
from marl_pipeline.tasks.merge.state import (
    BRAKE,
    CAR_LENGTH,
    FASTER,
    IDLE,
    LEFT,
    NONE,
    RIGHT,
    Car,
    Cars,
    Lanes,
    Scene,
    Scenes,
)

SENSING_RANGE = 180.0  # m
X_SCALE, Y_SCALE, SPEED_SCALE = 150.0, 12.0, 45.0  # m, m, m/s
ACCELERATION_SCALE = 5.0  # m/s2


@compiled
def is_legal(car: Car, lanes: Lanes, action: int) -> bool:
    if action == IDLE:
        return True
    if action == BRAKE:  # only a supervisor takes it
        return False
    if action in (LEFT, RIGHT):
        side = lanes[car.lane].left if action == LEFT else lanes[car.lane].right
        return can_enter(car, lanes, side) and not (car.pace and lanes[side].track == lanes[car.target_lane].track)
    return car.speed_index < lanes[car.lane].top_index if action == FASTER else car.speed_index > 0


@compiled
def shown_size(scene: Scene, length: float) -> float:
    """The first number of another vehicle's row."""
    return length / CAR_LENGTH if scene.shows_length else 1.0


@compiled
def write_row(features: np.ndarray, row: int, size: float, x: float, y: float, vx: float, vy: float) -> None:
    at = row * ROW_WIDTH
    features[at] = size
    features[at + 1], features[at + 2] = x * (1 / X_SCALE), y * (1 / Y_SCALE)
    features[at + 3], features[at + 4] = vx * (1 / SPEED_SCALE), vy * (1 / SPEED_SCALE)


@compiled
def next_nearest(cars: Cars, x: float, behind: int, ahead: int, reach: float) -> tuple[int, int, int]:
    """Of the cars at these two ranks, the one nearer to x, if it is within reach. Also the ranks to try next."""
    rear, front = at_rank(cars, max(behind, 0)), at_rank(cars, min(ahead, len(cars) - 1))
    back = x - cars[rear].x if behind >= 0 else math.inf
    forth = cars[front].x - x if ahead < len(cars) else math.inf
    is_rear = back < forth
    nearer = rear if is_rear else front
    return nearer if min(back, forth) < reach else NONE, behind - is_rear, ahead + 1 - is_rear


@compiled
def _observe_from(cars: Cars, scene: Scene, me: int, rows: int, features: np.ndarray) -> None:
    car = cars[me]
    vx, vy = car.speed * car.cos, car.speed * car.sin
    write_row(features, 0, 1.0, car.x, car.y, vx, vy)
    row, behind, ahead = 1, car.rank - 1, car.rank + 1
    while row < rows:
        index, behind, ahead = next_nearest(cars, car.x, behind, ahead, SENSING_RANGE)
        if index == NONE:
            break
        other = cars[index]
        dx, dy = other.x - car.x, other.y - car.y
        if index != len(cars) - 1 and dx * dx + dy * dy < SENSING_RANGE**2:
            size = shown_size(scene, other.length)
            write_row(features, row, size, dx, dy, other.speed * other.cos - vx, other.speed * other.sin - vy)
            row += 1


@kernel
def observe(
    batch: Cars,
    scenes: Scenes,
    lanes: Lanes,
    slots: np.ndarray,
    rows: int,
    features: np.ndarray,
    legal: np.ndarray,
    alive: np.ndarray,
) -> None:
    """Fill these slots of the last three arrays, which must hold zeros there. It leaves their cars sorted."""
    for slot in slots:
        scene = scenes[slot]
        cars = batch[slot, : scene.vehicles + 1]
        sort_along_road(cars)
        for cav in range(scene.cavs):
            seat = seat_of(scene, cars, cav)
            _observe_from(cars, scene, cav, rows, features[slot, seat])
            for action in range(legal.shape[2]):
                legal[slot, seat, action] = cars[cav].steered or is_legal(cars[cav], lanes, action)
            alive[slot, seat] = True


@kernel
def observe_acceleration(batch: Cars, scenes: Scenes, slots: np.ndarray, column: int, features: np.ndarray) -> None:
    for slot in slots:
        for cav in range(scenes[slot].cavs):
            seat = seat_of(scenes[slot], batch[slot], cav)
            features[slot, seat, column] = batch[slot, cav].last_acceleration / ACCELERATION_SCALE
