"""The compiled backend: highway-env's physics, frame by frame, over a batch of scenes.

The twin does highway-env's arithmetic in highway-env's order, even where algebra would be quicker. Its steering is
unstable below about 0.7 m/s, where a difference in the last bit grows to centimetres within two seconds.
"""

import numpy as np

from marl_pipeline.tasks.merge.backends.base import Backend
from marl_pipeline.tasks.merge.backends.twin import trigonometry
from marl_pipeline.tasks.merge.backends.twin.collisions import handle_contacts
from marl_pipeline.tasks.merge.backends.twin.control import apply_action, follow_road, hold_speed, steer
from marl_pipeline.tasks.merge.backends.twin.geometry import locate
from marl_pipeline.tasks.merge.backends.twin.order import sort_along_road
from marl_pipeline.tasks.merge.backends.twin.steering import check_on_road, give_commands, obey
from marl_pipeline.tasks.merge.compiler import compiled, compiled_apart, kernel
from marl_pipeline.tasks.merge.humans import motorway
from marl_pipeline.tasks.merge.humans.published import accelerate, choose_lane
from marl_pipeline.tasks.merge.state import CAV, MAX_SPEED, Car, Cars, Lanes, Scenes


@compiled
def move(car: Car, dt: float) -> None:
    """The kinematic bicycle model. A crashed car rolls straight on and slows."""
    if car.crashed:
        car.slip, car.acceleration = 0.0, -car.speed
    if car.speed > MAX_SPEED:
        car.acceleration = min(car.acceleration, MAX_SPEED - car.speed)
    elif car.speed < -MAX_SPEED:
        car.acceleration = max(car.acceleration, -MAX_SPEED - car.speed)

    course = car.heading + car.slip
    cos, sin = trigonometry.cos_and_sin(course, car.imagined) if car.slip else (car.cos, car.sin)
    car.x += car.speed * cos * dt
    car.y += car.speed * sin * dt
    if car.pushed:
        car.x += car.push_x
        car.y += car.push_y
        car.crashed, car.pushed = True, False
    if car.slip:
        car.heading += car.speed * trigonometry.sin(car.slip, car.imagined) / (car.length / 2) * dt
        car.cos, car.sin = trigonometry.cos_and_sin(car.heading, car.imagined)
    car.speed += car.acceleration * dt
    car.lane_timer += dt


@compiled_apart
def run_frame(cars: Cars, lanes: Lanes, dt: float) -> bool:
    """One physics frame of one scene. Returns whether a CAV has crashed. `cars` end with the obstacle."""
    vehicles = len(cars) - 1
    for index in range(vehicles):
        car = cars[index]
        if car.steered:
            obey(car, lanes[car.lane], dt)
            continue
        if car.kind == CAV:
            follow_road(car, lanes)
            hold_speed(car, lanes[car.lane], dt)
        elif car.motorway:
            motorway.drive(cars, index, lanes, dt)
        elif not car.crashed:
            follow_road(car, lanes)
            choose_lane(cars, index, lanes)
            accelerate(cars, index, lanes)
        steer(car, lanes)
    for index in range(vehicles):
        move(cars[index], dt)
    for index in range(vehicles):
        locate(cars[index], lanes)
    sort_along_road(cars)
    handle_contacts(cars, lanes[0].longest, dt)
    crashed = False
    for index in range(vehicles):
        car = cars[index]
        if car.steered:
            check_on_road(car, lanes)
        crashed |= car.crashed & (car.kind == CAV)
    return crashed


@kernel
def _advance(batch: Cars, scenes: Scenes, lanes: Lanes, actions: np.ndarray, frames: int, dt: float) -> None:
    for slot in range(len(scenes)):
        scene = scenes[slot]
        if scene.running:
            cars = batch[slot, : scene.vehicles + 1]
            for cav in range(scene.cavs):
                if not cars[cav].steered:
                    apply_action(cars[cav], lanes, actions[slot, cav])
            for _ in range(frames):
                if run_frame(cars, lanes, dt):
                    break


class CompiledBackend(Backend):
    def advance(self, actions: np.ndarray) -> None:
        frames, dt = self._task.frames_per_decision, 1 / self._task.simulation_frequency
        if self._task.continuous:
            give_commands(self._cars, actions, self._task.max_steering)
            actions = np.zeros(actions.shape[:2], np.int64)
        _advance(self._cars, self._scenes, self._layout.lanes, actions, frames, dt)
