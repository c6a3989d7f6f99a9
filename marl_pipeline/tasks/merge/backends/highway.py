"""The reference backend: unmodified highway-env roads and vehicles, copied into the state arrays after each step."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from highway_env.road.lane import LineType, SineLane, StraightLane
from highway_env.road.road import Road, RoadNetwork
from highway_env.vehicle.behavior import IDMVehicle
from highway_env.vehicle.controller import ControlledVehicle, MDPVehicle
from highway_env.vehicle.kinematics import Vehicle
from highway_env.vehicle.objects import Obstacle

from marl_pipeline.tasks.merge import state
from marl_pipeline.tasks.merge.backends.base import Backend
from marl_pipeline.tasks.merge.backends.twin.control import SETTLING_TIME, eased, gentle_slip, wanted_acceleration
from marl_pipeline.tasks.merge.humans.motorway import drive_all
from marl_pipeline.tasks.merge.road import MERGE_END, RoadLayout, road_layout
from marl_pipeline.tasks.merge.settings.task import MergeTask
from marl_pipeline.tasks.merge.state import Car, Cars, Lane, Scene, Scenes

ACTION_NAMES = ("LANE_LEFT", "IDLE", "LANE_RIGHT", "FASTER", "SLOWER", "SLOWER")  # an emergency also lowers the target


class _Paced(ControlledVehicle):
    pace = 0.0  # as in the state arrays

    def steering_control(self, target_lane_index: Any) -> float:
        if not self.pace:
            return float(super().steering_control(target_lane_index))
        lane = self.road.network.get_lane(target_lane_index)
        along, offset = lane.local_coordinates(self.position)
        course = lane.heading_at(along + self.speed * SETTLING_TIME)
        return math.atan(2 * math.tan(gentle_slip(offset, course, self.heading, self.speed, self.LENGTH, self.pace)))


class LimitedVehicle(_Paced, MDPVehicle):
    """A CAV in discrete control."""

    limits: tuple[float, float]  # of its acceleration
    jerk_limit = throttle = emergency_braking = dt = 0.0  # the last two are set at each decision

    def speed_control(self, target_speed: float) -> float:
        if self.emergency_braking:
            return max(-self.emergency_braking, -self.speed / self.dt)
        if self.jerk_limit:
            wanted = wanted_acceleration(target_speed - self.speed, *self.limits, self.jerk_limit)
            return eased(wanted, self.throttle, self.speed, self.jerk_limit, self.dt)
        return min(max(super().speed_control(target_speed), self.limits[0]), self.limits[1])

    def step(self, dt: float) -> None:
        self.throttle = self.action["acceleration"] if self.jerk_limit and not self.emergency_braking else 0.0
        super().step(dt)

    def act(self, action: Any = None) -> None:
        """One whose lane changes take seconds crosses one line at a time."""
        side = {"LANE_LEFT": -1, "LANE_RIGHT": 1}.get(action, 0)
        if self.pace and side * (self._track(self.target_lane_index) - self._track(self.lane_index)) > 0:
            action = "IDLE"
        super().act(action)

    def _track(self, index: Any) -> int:
        return int(self.road.tracks[index])


class Human(_Paced, IDMVehicle):
    """highway-env measures gaps between centres, as if all were standard cars."""

    def mobil(self, lane_index: Any) -> bool:
        """Trucks do not overtake."""
        here, there = self.road.tracks[self.lane_index], self.road.tracks[lane_index]
        overtakes = there < here < max(self.road.tracks.values())
        return not (overtakes and state.TRUCK_LENGTHS[0] <= self.LENGTH) and bool(super().mobil(lane_index))

    def desired_gap(self, ego_vehicle: Vehicle, front_vehicle: Vehicle, projected: bool = True) -> float:
        overhangs = [
            (one.LENGTH - state.CAR_LENGTH) / 2 * isinstance(one, Vehicle) for one in (ego_vehicle, front_vehicle)
        ]
        return float(super().desired_gap(ego_vehicle, front_vehicle, projected) + overhangs[0] + overhangs[1])


class MotorwayHuman(Human):
    """Only its body is highway-env's. `_let_humans_decide` sets its target lane and its acceleration."""

    wanted_acceleration = 0.0

    def act(self, action: Any = None) -> None:
        if not self.crashed:
            steering = self.steering_control(self.target_lane_index)
            Vehicle.act(self, {"steering": steering, "acceleration": self.wanted_acceleration})


class SteeredVehicle(Vehicle):
    """A CAV in continuous control."""

    crashed: bool
    limits: tuple[float, float]
    top_speed: float
    off_road = False

    @property
    def target_lane_index(self) -> Any:
        return self.lane_index

    def command(self, throttle: float, wheels: float, dt: float) -> None:
        held = np.clip(throttle, -self.speed / dt, (self.top_speed - self.speed) / dt)
        self.act({"acceleration": np.clip(held, *self.limits), "steering": wheels})

    def check_on_road(self) -> None:
        """highway-env's own `on_road` is false for everyone past the road's end."""

        def is_under(lane: Any) -> bool:
            along, sideways = lane.local_coordinates(self.position)
            return bool(
                along >= 0 and (along <= lane.length or lane.end[0] > MERGE_END) and abs(sideways) <= lane.width / 2
            )

        self.off_road = not (self.crashed or any(map(is_under, self.road.network.lanes_list())))
        self.crashed = self.off_road or bool(self.crashed)


def build_network(layout: RoadLayout) -> RoadNetwork:
    network = RoadNetwork()
    for lane, (origin, destination, _) in zip(layout.lanes, layout.indices, strict=True):
        ends = [lane["start"], lane["y"]], [lane["end"], lane["y"]]
        lines = [
            LineType.CONTINUOUS_LINE if lane["left"] == state.NONE else LineType.STRIPED,
            LineType.CONTINUOUS_LINE if lane["right"] == state.NONE else LineType.NONE,
        ]
        options = {"forbidden": bool(lane["ramp"]), "speed_limit": None}
        if lane["amplitude"]:
            wave = lane["amplitude"], math.pi / (lane["end"] - lane["start"]), math.pi / 2
            built = SineLane(*ends, *wave, line_types=[LineType.CONTINUOUS] * 2, **options)
        else:
            built = StraightLane(*ends, line_types=lines, **options)
        network.add_lane(origin, destination, built)
    return network


def build_road(task: MergeTask, network: RoadNetwork, cars: Cars, scene: Scene) -> Road:
    """A highway-env road that holds one scene of the state arrays."""
    layout, connected = road_layout(task), task.neighbour_vehicles_connected_lanes
    random = np.random.RandomState(0)  # nothing on this road draws from it
    road = Road(network, np_random=random, neighbour_vehicles_connected_lanes=connected)
    road.tracks = dict(zip(layout.indices, layout.lanes["track"], strict=True))
    road.objects.append(Obstacle(road, [MERGE_END, layout.obstacle_y]))
    for car in cars[: scene["vehicles"]]:
        vehicle = _new_vehicle(road, car, layout.lanes[0])
        vehicle.LENGTH, vehicle.WIDTH, vehicle.pace = float(car["length"]), float(car["width"]), float(car["pace"])
        vehicle.action["acceleration"] = float(car["acceleration"])  # which motorway humans see
        vehicle.diagonal = math.sqrt(vehicle.LENGTH**2 + vehicle.WIDTH**2)
        if scene["decisions"] or car["motorway"]:  # at the start, highway-env works these out for itself
            _restore(vehicle, car, layout)
        road.vehicles.append(vehicle)
    return road


def _new_vehicle(road: Road, car: Car, lane: Lane) -> Vehicle:
    pose = [car["x"], car["y"]], car["heading"], car["speed"]
    limits = float(lane["lowest_acceleration"]), float(lane["highest_acceleration"])
    if car["steered"]:
        steered = SteeredVehicle(road, *pose)
        steered.target_speed = car["target_speed"]  # IDM reads a missing one as 0, and would never merge ahead of it
        steered.limits, steered.top_speed = limits, lane["top_speed"]
        return steered
    if car["kind"] == state.CAV:
        speeds = lane["lowest_speed"] + lane["speed_step"] * np.arange(lane["top_index"] + 1)
        cav = LimitedVehicle(road, *pose, target_speeds=speeds)
        cav.limits, cav.jerk_limit, cav.throttle = limits, float(lane["jerk_limit"]), float(car["throttle"])
        return cav
    vehicle = (MotorwayHuman if car["motorway"] else Human)(road, *pose, target_speed=car["target_speed"])
    vehicle.DELTA, vehicle.POLITENESS = car["exponent"], car["politeness"]
    vehicle.LANE_CHANGE_MIN_ACC_GAIN = car["lane_change_gain"]
    vehicle.LANE_CHANGE_MAX_BRAKING_IMPOSED = car["imposed_braking"]
    vehicle.TIME_WANTED, vehicle.DISTANCE_WANTED = car["time_gap"], car["jam_distance"]
    vehicle.COMFORT_ACC_MAX, vehicle.COMFORT_ACC_MIN = car["comfort_acceleration"], -car["comfort_braking"]
    return vehicle


def _restore(vehicle: Vehicle, car: Car, layout: RoadLayout) -> None:
    vehicle.crashed = bool(car["crashed"])
    vehicle.impact = np.array([car["push_x"], car["push_y"]]) if car["pushed"] else None
    if isinstance(vehicle, SteeredVehicle):
        return
    vehicle.target_lane_index, vehicle.target_speed = layout.indices[car["target_lane"]], car["target_speed"]
    if isinstance(vehicle, MDPVehicle):
        vehicle.speed_index = int(car["speed_index"])
    else:
        vehicle.timer = car["lane_timer"]


def _record(vehicle: Vehicle, car: Car, layout: RoadLayout) -> None:
    car["x"], car["y"] = vehicle.position
    car["heading"], car["speed"], car["target_speed"] = vehicle.heading, vehicle.speed, vehicle.target_speed
    car["cos"], car["sin"] = math.cos(vehicle.heading), math.sin(vehicle.heading)
    car["acceleration"] = vehicle.action["acceleration"]
    car["lane"] = layout.indices.index(vehicle.lane_index)
    car["target_lane"] = layout.indices.index(vehicle.target_lane_index)
    car["crashed"], car["pushed"] = vehicle.crashed, vehicle.impact is not None
    if vehicle.impact is not None:
        car["push_x"], car["push_y"] = vehicle.impact
    if isinstance(vehicle, LimitedVehicle):
        car["speed_index"], car["throttle"] = vehicle.speed_index, vehicle.throttle
    elif isinstance(vehicle, SteeredVehicle):
        car["off_road"] = vehicle.off_road
    else:
        car["lane_timer"] = vehicle.timer


def _let_humans_decide(road: Road, cars: Cars, layout: RoadLayout, dt: float) -> None:
    """By the same code as in the twin, from where highway-env has put the bodies."""
    for vehicle, car in zip(road.vehicles, cars, strict=False):
        _record(vehicle, car, layout)
    drive_all(cars, layout.lanes, dt)
    for vehicle, car in zip(road.vehicles, cars, strict=False):
        if isinstance(vehicle, MotorwayHuman):
            vehicle.target_lane_index, vehicle.pace = layout.indices[car["target_lane"]], car["pace"]
            vehicle.wanted_acceleration, vehicle.timer = car["acceleration"], car["lane_timer"]


def play_decision(task: MergeTask, road: Road, actions: np.ndarray, cars: Cars = None) -> Iterator[None]:
    """Carry out one decision, pausing after each physics frame. It ends at the frame in which a CAV crashes.

    Motorway humans keep their minds in `cars`, the scene's row of the state arrays up to its obstacle.
    """
    cavs = [vehicle for vehicle in road.vehicles if not isinstance(vehicle, IDMVehicle)]
    dt = 1 / task.simulation_frequency
    steered = cavs if task.continuous else []
    for cav, action in zip([] if steered else cavs, actions, strict=False):
        cav.dt, cav.emergency_braking = dt, task.emergency_braking if action == state.BRAKE else 0.0
        cav.act(ACTION_NAMES[action])
    for _ in range(task.frames_per_decision):
        for cav, (throttle, wheels) in zip(steered, actions, strict=False):
            cav.command(throttle * state.MAX_THROTTLE, wheels * task.max_steering, dt)
        if task.humans.is_motorway:
            for cav in [] if steered else cavs:
                cav.act()  # so that the humans see its brake lights in the same frame, as in the twin
            _let_humans_decide(road, cars, road_layout(task), dt)
        road.act()
        road.step(dt)
        for cav in steered:
            cav.check_on_road()
        yield
        if any(cav.crashed for cav in cavs):
            return


class HighwayBackend(Backend):
    def __init__(self, task: MergeTask, cars: Cars, scenes: Scenes) -> None:
        super().__init__(task, cars, scenes)
        self._network = build_network(self._layout)
        self._roads: dict[int, Road] = {}

    def load(self, slots: np.ndarray) -> None:
        for slot in slots:
            self._roads[slot] = build_road(self._task, self._network, self._cars[slot], self._scenes[slot])

    def advance(self, actions: np.ndarray) -> None:
        for slot in np.flatnonzero(self._scenes["running"]).tolist():
            road = self._roads[slot]
            cars = self._cars[slot, : len(road.vehicles) + 1]
            for _ in play_decision(self._task, road, actions[slot], cars):
                pass
            for vehicle, car in zip(road.vehicles, self._cars[slot], strict=False):
                _record(vehicle, car, self._layout)
                if self._task.supervisor_horizon:  # only its prediction needs these, and they take time
                    touched = (lane.on_lane(vehicle.position, margin=1) for lane in self._network.lanes_list())
                    car["touched_lanes"] = sum(int(is_touched) << index for index, is_touched in enumerate(touched))
