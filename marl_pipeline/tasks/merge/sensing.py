"""What each CAV observes and may do, from the state arrays of either backend."""

import math

import numpy as np

from marl_pipeline.core.interfaces import ROW_WIDTH
from marl_pipeline.tasks.merge.compiler import compiled, kernel
from marl_pipeline.tasks.merge.state import FASTER, IDLE, LEFT, NONE, RIGHT, TOP_SPEED_INDEX, Car, Cars, Lanes, Scenes
from marl_pipeline.tasks.merge.twin.geometry import can_enter

SENSING_RANGE = 180.0  # m
X_SCALE, Y_SCALE, SPEED_SCALE = 150.0, 12.0, 45.0  # m, m, m/s


@compiled
def is_legal(car: Car, lanes: Lanes, action: int) -> bool:
    if action == IDLE:
        return True
    if action in (LEFT, RIGHT):
        return can_enter(car, lanes, lanes[car.lane].left if action == LEFT else lanes[car.lane].right)
    return car.speed_index < TOP_SPEED_INDEX if action == FASTER else car.speed_index > 0


@compiled
def _write_row(features: np.ndarray, row: int, x: float, y: float, vx: float, vy: float) -> None:
    at = row * ROW_WIDTH
    features[at] = 1.0
    features[at + 1], features[at + 2] = x * (1 / X_SCALE), y * (1 / Y_SCALE)
    features[at + 3], features[at + 4] = vx * (1 / SPEED_SCALE), vy * (1 / SPEED_SCALE)


@compiled
def _observe_from(cars: Cars, me: int, rows: int, distances: np.ndarray, features: np.ndarray) -> None:
    car = cars[me]
    vx, vy = car.speed * car.cos, car.speed * car.sin
    _write_row(features, 0, car.x, car.y, vx, vy)
    for index in range(len(cars)):
        dx, dy = cars[index].x - car.x, cars[index].y - car.y
        distances[index] = abs(dx) if dx * dx + dy * dy < SENSING_RANGE**2 else math.inf
    distances[me] = math.inf
    for row in range(1, rows):
        nearest, least = NONE, math.inf
        for index in range(len(cars)):
            closer = distances[index] < least
            nearest, least = (index if closer else nearest), (distances[index] if closer else least)
        if nearest == NONE:
            break
        distances[nearest] = math.inf
        other = cars[nearest]
        relative_vx, relative_vy = other.speed * other.cos - vx, other.speed * other.sin - vy
        _write_row(features, row, other.x - car.x, other.y - car.y, relative_vx, relative_vy)


@kernel
def observe(
    batch: Cars,
    scenes: Scenes,
    lanes: Lanes,
    slots: np.ndarray,
    rows: int,
    scratch: np.ndarray,
    features: np.ndarray,
    legal: np.ndarray,
    alive: np.ndarray,
) -> None:
    """Fill these slots of the last three arrays, which must hold zeros there. `scratch` has a float per vehicle."""
    for slot in slots:
        cars = batch[slot, : scenes[slot].vehicles]
        for cav in range(scenes[slot].cavs):
            _observe_from(cars, cav, rows, scratch, features[slot, cav])
            for action in range(legal.shape[2]):
                legal[slot, cav, action] = cars[cav].steered or is_legal(cars[cav], lanes, action)
            alive[slot, cav] = True
