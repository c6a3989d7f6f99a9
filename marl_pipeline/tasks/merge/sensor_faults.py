"""Imperfect sensing of other vehicles: noise, lost detections and delay.

A detection is relative to the CAV as both were when it was made, as a sensor on board gives it.
"""

import math

import numpy as np

from marl_pipeline.tasks.merge.compiler import compiled, kernel
from marl_pipeline.tasks.merge.sensing import SENSING_RANGE, next_nearest, write_row
from marl_pipeline.tasks.merge.settings import MergeTask
from marl_pipeline.tasks.merge.state import NONE, Car, Cars, Scene, Scenes
from marl_pipeline.tasks.merge.vehicles import FAULTS, SENSING, drawn, seat_of, subkey, uniform

X, Y, VX, VY, _LOST = range(5)  # the parts of a detection, and what a draw is for
SIGMAS = 5.0  # noise moves a vehicle no further than this, as far as the search for the nearest cares


class SensorFaults:
    def __init__(self, task: MergeTask, cars: Cars, scenes: Scenes, keys: np.ndarray) -> None:
        self._state, self._rate = (cars, scenes, keys), float(task.policy_frequency)
        self._ranges = np.array([ends for _, ends in task.sensing])
        depth = math.ceil(task.sensing.delay[1] * self._rate) + 1
        self.past = np.zeros((len(cars), depth, cars.shape[1], 4))  # a ring of the last decisions, by seat
        self._scratch = np.zeros((cars.shape[1], 4)), np.zeros((task.observed_vehicles, 4))

    def observe(self, slots: np.ndarray, features: np.ndarray) -> None:
        """Fill in the other vehicles' rows of these slots."""
        _observe(*self._state, slots, self._ranges, self._rate, self.past, *self._scratch, features)


@compiled
def _noise(key: np.uint64, purpose: int, deviation: float) -> float:
    if deviation == 0:
        return 0.0
    radius = deviation * math.sqrt(-2 * math.log1p(-uniform(key, purpose, 0)))
    return radius * math.cos(2 * math.pi * uniform(key, purpose, 1))


@compiled
def _recall(car: Car, seat: int, scene: Scene, rate: float, past: np.ndarray, then: np.ndarray) -> None:
    """Note the car's state, and put in `then` that of `delay` ago. Before it came, it drove at one speed."""
    now = past[scene.decisions % len(past), seat]
    now[X], now[Y], now[VX], now[VY] = car.x, car.y, car.speed * car.cos, car.speed * car.sin
    lag = min(scene.delay * rate, car.age, len(past) - 1)
    later = past[(scene.decisions - math.floor(lag)) % len(past), seat]
    earlier = past[(scene.decisions - math.ceil(lag)) % len(past), seat]
    for part in range(4):
        then[part] = later[part] + lag % 1 * (earlier[part] - later[part])
    then[X] -= (scene.delay - lag / rate) * then[VX]


@compiled
def _detect(cars: Cars, me: int, scene: Scene, key: np.uint64, then: np.ndarray, slack: float, kept: np.ndarray) -> int:
    """Put in `kept` those that seem nearest, relative to the CAV, and return how many. Its last row is spare."""
    car, count, most = cars[me], 0, len(kept) - 1
    behind, ahead = car.rank - 1, car.rank + 1
    while True:
        reach = abs(kept[most - 1, X]) if count == most else SENSING_RANGE
        index, behind, ahead = next_nearest(cars, car.x, behind, ahead, reach + slack)
        if index == NONE:
            return count
        its_key = subkey(key, cars[index].number)
        if index == len(cars) - 1 or uniform(its_key, _LOST, 0) < scene.dropout:
            continue
        x = then[index, X] - then[me, X] + _noise(its_key, X, scene.position_noise)
        y = then[index, Y] - then[me, Y] + _noise(its_key, Y, scene.lateral_noise)
        if abs(x) < reach and x * x + y * y < SENSING_RANGE**2:
            place = count
            while place > 0 and abs(kept[place - 1, X]) > abs(x):
                for part in range(4):
                    kept[place, part] = kept[place - 1, part]
                place -= 1
            kept[place, X], kept[place, Y] = x, y
            kept[place, VX] = then[index, VX] - then[me, VX] + _noise(its_key, VX, scene.speed_noise)
            kept[place, VY] = then[index, VY] - then[me, VY]
            count = min(count + 1, most)


@kernel
def _observe(
    batch: Cars,
    scenes: Scenes,
    keys: np.ndarray,
    slots: np.ndarray,
    ranges: np.ndarray,
    rate: float,
    past: np.ndarray,
    then: np.ndarray,
    kept: np.ndarray,
    features: np.ndarray,
) -> None:
    for slot in slots:
        scene, key = scenes[slot], keys[slot]
        cars, least, most = batch[slot, : scene.vehicles + 1], math.inf, -math.inf
        scene.position_noise, scene.speed_noise = drawn(key, FAULTS, ranges, 0), drawn(key, FAULTS, ranges, 1)
        scene.dropout, scene.delay = drawn(key, FAULTS, ranges, 2), drawn(key, FAULTS, ranges, 3)
        scene.lateral_noise = drawn(key, FAULTS, ranges, 4)
        for index in range(scene.vehicles):
            _recall(cars[index], seat_of(scene, cars, index), scene, rate, past[slot], then[index])
            moved = cars[index].x - then[index, X]
            least, most = min(least, moved), max(most, moved)
        # How much nearer than it is a vehicle can seem.
        slack = most - least + SIGMAS * scene.position_noise
        step_key = subkey(subkey(key, SENSING), scene.decisions)
        for cav in range(scene.cavs):
            own = features[slot, seat_of(scene, cars, cav)]
            for row in range(_detect(cars, cav, scene, subkey(step_key, cars[cav].number), then, slack, kept)):
                write_row(own, row + 1, kept[row, X], kept[row, Y], kept[row, VX], kept[row, VY])
