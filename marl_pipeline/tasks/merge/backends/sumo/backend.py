"""Keeps the state arrays in step with a SUMO process.

The CAVs' controller is the task's: it sets their speeds and asks for their lane changes. All else is SUMO's.
SUMO's vehicles keep to lanes, so a steered CAV moves by the task's own model, and stands in SUMO in its nearest lane.
"""

import math
import pickle
import subprocess
import sys
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from marl_pipeline.core.errors import PipelineError
from marl_pipeline.tasks.merge.backends.base import Backend
from marl_pipeline.tasks.merge.backends.sumo import network, server
from marl_pipeline.tasks.merge.backends.twin.control import apply_action, follow_road, hold_speed
from marl_pipeline.tasks.merge.backends.twin.dynamics import move
from marl_pipeline.tasks.merge.backends.twin.geometry import lane_heading, lane_offset, locate
from marl_pipeline.tasks.merge.backends.twin.steering import check_on_road, give_commands, obey
from marl_pipeline.tasks.merge.compiler import compiled, kernel
from marl_pipeline.tasks.merge.road import LANE_WIDTH
from marl_pipeline.tasks.merge.settings.task import MergeTask
from marl_pipeline.tasks.merge.state import (
    CAR_LENGTH,
    CAV,
    HDV,
    MAX_SPEED,
    NONE,
    TRUCK_LENGTHS,
    Car,
    Cars,
    Lanes,
    Scenes,
)

OPTIONS = {
    "step-method.ballistic": "true",
    "collision.action": "warn",  # so that wrecks stay where they are
    "collision.mingap-factor": 0,  # or else a gap under the jam distance would count
    "time-to-teleport": -1,
    "no-step-log": "true",
    "no-warnings": "true",
    "xml-validation": "never",
}


class SumoBackend(Backend):
    resumes = False

    def __init__(self, task: MergeTask, cars: Cars, scenes: Scenes) -> None:
        super().__init__(task, cars, scenes)
        milliseconds = 1000 // task.policy_frequency  # SUMO's step is a whole number of them
        self._steps = max(count for count in range(1, task.frames_per_decision + 1) if milliseconds % count == 0)
        self._edges, self._takes_habits, self._loads = network.edges_of(task), task.sumo_takes_habits, 0
        self._names: dict[int, dict[int, str]] = {}  # by slot and vehicle number, in the order of the rows
        self._obstacles: dict[int, str] = {}
        self._removed: list[str] = []
        self._added: dict[str, server.Vehicle] = {}
        self._resources = ExitStack()
        self._finish = weakref.finalize(self, self._resources.close)
        self._start(milliseconds / 1000 / self._steps)

    def _start(self, step: float) -> None:
        task, folder = self._task, Path(self._resources.enter_context(TemporaryDirectory()))
        files = {"net-file": folder / "road.net.xml", "additional-files": folder / "routes.xml"}
        network.write_network(task, len(self._scenes), files["net-file"])
        network.write_types_and_routes(task, len(self._scenes), files["additional-files"])
        # SUMO crosses at one speed, and times the whole way.
        change = task.lane_change_duration / 0.8 if task.lane_change_duration else task.sumo.lane_change_duration
        options = OPTIONS | files | {"step-length": step, "lanechange.duration": change}
        command = [sys.executable, "-P", server.__file__, *(f"--{key}={value}" for key, value in options.items())]
        self._log = folder / "errors.txt"
        with self._log.open("wb") as log:
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        # Closing the pipe flushes it again, and fails again if SUMO died before it had read a request.
        self._resources.enter_context(suppress(BrokenPipeError))
        self._process: Any = self._resources.enter_context(process)
        self._resources.callback(process.kill)

    def close(self) -> None:
        self._finish()

    def load(self, slots: np.ndarray) -> None:
        for slot in slots.tolist():
            self._clear(slot)
            self._loads += 1
            self._names[slot], self._obstacles[slot] = {}, f"{slot}.{self._loads}"
            self._add(slot, self._obstacles[slot], self._cars[slot, self._scenes["vehicles"][slot]])
        self.exchange(slots)

    def exchange(self, slots: np.ndarray) -> None:
        for slot in slots.tolist():
            cars, before = self._cars[slot, : self._scenes["vehicles"][slot]], self._names[slot]
            self._names[slot] = now = {
                number: f"{self._obstacles[slot]}.{number}" for number in cars["number"].tolist()
            }
            self._remove([name for number, name in before.items() if number not in now])
            for index, (number, name) in enumerate(now.items()):
                if number not in before:
                    self._add(slot, name, cars[index])

    def advance(self, actions: np.ndarray) -> None:
        task, scenes, lanes, running = self._task, self._scenes, self._layout.lanes, self._scenes["running"].tolist()
        for slot in [slot for slot in self._names if not running[slot]]:
            self._clear(slot)
        names = {slot: list(self._names[slot].values()) for slot in sorted(self._names)}
        cavs = [name for slot, count in enumerate(scenes["cavs"].tolist()) for name in names.get(slot, [])[:count]]
        speeds, tracks = np.zeros((task.frames_per_decision + 1, len(cavs))), np.zeros(len(cavs), np.int64)
        if task.continuous:
            give_commands(self._cars, actions, task.max_steering)
            _steer(self._cars, scenes, lanes, 1 / task.simulation_frequency, speeds, tracks)
        else:
            _control(self._cars, scenes, lanes, actions, 1 / task.simulation_frequency, speeds, tracks)
        changes = [(cavs[cav], task.through_lanes - int(tracks[cav])) for cav in np.flatnonzero(tracks != NONE)]
        moments = np.arange(1, self._steps + 1) * task.frames_per_decision / self._steps
        frames, shares = np.ceil(moments).astype(int), (np.ceil(moments) - moments)[:, None]
        at_steps = (speeds[frames] * (1 - shares) + speeds[frames - 1] * shares).clip(0)

        turns = ([], changes) if task.continuous else (changes, [])
        read, wrecks = self._ask(self._removed, list(self._added.values()), *turns, cavs, at_steps.tolist(), names)
        self._removed, self._added = [], {}
        crashed = np.array([name in wrecks for of_slot in names.values() for name in of_slot], bool)
        _take_in(self._cars, scenes, lanes, np.frombuffer(read).reshape(-1, 3), crashed, 1 / task.policy_frequency)

    def _ask(self, *request: Any) -> Any:
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            raise PipelineError(f"SUMO stopped. It said: {self._log.read_text()[-2000:].strip()}") from None

    def _add(self, slot: int, name: str, car: Any) -> None:
        kind = {CAV: "cav", HDV: "hdv"}.get(car["kind"], "obstacle")
        kind = "truck" if car["length"] >= TRUCK_LENGTHS[0] else kind
        track = int(self._layout.lanes["track"][car["lane"]])
        front = float(car["x"]) + float(car["length"]) / 2
        edge = next(edge for edge in self._edges if front < edge.end and track in edge.tracks)
        habits = car["time_gap"], car["jam_distance"] - CAR_LENGTH, car["comfort_acceleration"], car["comfort_braking"]
        self._added[name] = (
            name,
            kind,
            f"{slot}.{kind if kind == 'obstacle' else edge.name}",
            f"{slot}.{edge.name}_{self._task.through_lanes - track}",
            front - edge.start,
            float(car["speed"]),
            float(car["target_speed"]) / MAX_SPEED,
            (float(car["length"]), float(car["width"])),
            tuple(map(float, habits)) if self._takes_habits else (),
        )

    def _clear(self, slot: int) -> None:
        if slot in self._names:
            self._remove([*self._names.pop(slot).values(), self._obstacles.pop(slot)])

    def _remove(self, names: list[str]) -> None:
        self._removed += [name for name in names if not self._added.pop(name, None)]


@kernel
def _control(
    batch: Cars, scenes: Scenes, lanes: Lanes, actions: np.ndarray, dt: float, speeds: np.ndarray, tracks: np.ndarray
) -> None:
    """For each CAV in turn: its speed before and after each frame, and the track that it turns to, if it does."""
    count = 0
    for slot in range(len(scenes)):
        for cav in range(scenes[slot].cavs * scenes[slot].running):
            car = batch[slot, cav]
            before, speeds[0, count] = lanes[car.target_lane].track, car.speed
            apply_action(car, lanes, actions[slot, cav])
            tracks[count] = NONE if lanes[car.target_lane].track == before else lanes[car.target_lane].track
            for frame in range(1, len(speeds)):
                hold_speed(car, lanes[car.lane], dt)
                car.speed += car.acceleration * dt
                speeds[frame, count] = car.speed
            car.speed = speeds[0, count]
            count += 1


@kernel
def _steer(batch: Cars, scenes: Scenes, lanes: Lanes, dt: float, speeds: np.ndarray, tracks: np.ndarray) -> None:
    """The same in continuous control, with speeds along the road, and the track that it ends nearest to."""
    count = 0
    for slot in range(len(scenes)):
        for cav in range(scenes[slot].cavs * scenes[slot].running):
            car = batch[slot, cav]
            speeds[:, count] = car.speed * car.cos
            for frame in range(1, len(speeds)):
                if not car.crashed:
                    obey(car, lanes[car.lane], dt)
                    move(car, dt)
                    locate(car, lanes)
                    check_on_road(car, lanes)
                    speeds[frame, count] = car.speed * car.cos
            tracks[count] = lanes[car.lane].track
            count += 1


@compiled
def _place(car: Car, lanes: Lanes, x: float, straight_y: float, speed: float, dt: float) -> None:
    before = lanes[car.lane]
    sideways = straight_y - (LANE_WIDTH * before.track + lane_offset(before, car.x, car.y))
    track, lane = round(straight_y / LANE_WIDTH), before
    for index in range(len(lanes)):
        if lanes[index].track == track and lanes[index].start <= x < lanes[index].end:
            lane = lanes[index]
    offset, changing = straight_y - LANE_WIDTH * lane.track, abs(sideways) > 1e-6
    car.heading = math.atan2(sideways, max(x - car.x, 1.0)) if changing else lane_heading(lane, x - lane.start, False)
    car.x, car.y = x, offset - lane_offset(lane, x, 0.0)
    car.cos, car.sin = math.cos(car.heading), math.sin(car.heading)
    car.acceleration, car.speed = (speed - car.speed) / dt, speed
    locate(car, lanes)
    if car.kind == HDV:
        side = lanes[car.lane].left if sideways < 0 else lanes[car.lane].right
        car.target_lane = side if changing and sideways * offset > 0 and side != NONE else car.lane
    elif not lanes[car.target_lane].merging:
        follow_road(car, lanes)


@kernel
def _take_in(batch: Cars, scenes: Scenes, lanes: Lanes, read: np.ndarray, crashed: np.ndarray, dt: float) -> None:
    count = 0
    for slot in range(len(scenes)):
        for index in range(scenes[slot].vehicles * scenes[slot].running):
            car = batch[slot, index]
            x = read[count, 0] - car.length / 2
            if car.steered:
                car.x = x
            else:
                _place(car, lanes, x, -read[count, 1], read[count, 2], dt)
            car.crashed |= crashed[count]
            count += 1
