"""The tracker and a sensing-only supervisor away from the simulator, as an MLflow model carries them.

They are given what a car knows: a row about itself, and a row for each detection. `sensed` reads both from a batch.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from marl_pipeline.core.interfaces import ROW_WIDTH, Guard
from marl_pipeline.tasks.merge.backends.twin.order import seat_of
from marl_pipeline.tasks.merge.compiler import kernel
from marl_pipeline.tasks.merge.road import road_layout
from marl_pipeline.tasks.merge.safety import plug_in
from marl_pipeline.tasks.merge.safety.envelope import Envelope
from marl_pipeline.tasks.merge.sensing.faults import step_key
from marl_pipeline.tasks.merge.sensing.observation import SENSING_RANGE, next_nearest
from marl_pipeline.tasks.merge.sensing.tracker import (
    MOST_TRACKS,
    TRACK,
    age_tracks,
    carry_forward,
    detected,
    is_hidden,
    observe_tracks,
    take_in,
)
from marl_pipeline.tasks.merge.settings.task import MergeTask
from marl_pipeline.tasks.merge.simulation.vehicles import CHANGED_WIDTH
from marl_pipeline.tasks.merge.state import CAR, CAR_LENGTH, NONE, SCENE, Cars, Scenes

if TYPE_CHECKING:
    from marl_pipeline.tasks.merge.simulation.batch import MergeBatch

STATE = "x", "y", "heading", "speed", "target_speed", "speed_index", "lane", "target_lane"
SENSORS = "position_noise", "speed_noise", "lateral_noise", "dropout", "delay"
VEHICLE = *STATE, *SENSORS
DETECTION = "present", "number", "ahead", "x", "y", "vx", "vy", "drift", "length", "width"
PRESENT, NUMBER, AHEAD, X, Y, VX, VY, DRIFT, LENGTH, WIDTH = range(len(DETECTION))
_STORED = TRACK.names or ()


def sensed(env: "MergeBatch") -> dict[str, np.ndarray]:
    """`vehicle` [scenes, agents, VEHICLE] and `detections` [scenes, agents, rows, DETECTION]."""
    cavs, fit_in_range = env.cavs_by_seat(), int(2 * SENSING_RANGE / CAR_LENGTH) * (env.task.through_lanes + 1)
    sensors = (np.broadcast_to(env.scenes[name][:, None], cavs.shape) for name in SENSORS)
    vehicle = np.stack([*(cavs[name] for name in STATE), *sensors], -1)
    detections = np.zeros((*cavs.shape, min(env.cars.shape[1] - 1, fit_in_range), len(DETECTION)))
    then = env.faults.then if env.faults else np.zeros((env.slots, 0, 0))
    _detect(env.cars, env.scenes, env.keys, then, detections)
    return {"vehicle": vehicle, "detections": detections}


class MergeOnboard:
    """Each agent is a scene of its own to the kernels. Its memory is the number of its tracks, and then those."""

    memory_features = 1 + MOST_TRACKS * len(_STORED)

    def __init__(self, task: MergeTask, tracks: bool, supervises: bool) -> None:
        self._task, self._lanes, self.supervises = task, road_layout(task).lanes, supervises
        self._rows = task.observed_vehicles if tracks else 0
        self.parts = ["the tracker", *([f"the supervisor {task.supervisor.label(task)}"] if supervises else [])]

    def example(self) -> dict[str, np.ndarray]:
        speeds, index = self._task.target_speeds, len(self._task.target_speeds) - 1
        own = {
            "x": self._lanes["start"][0],
            "speed": speeds[index],
            "target_speed": speeds[index],
            "speed_index": index,
        }
        vehicle = np.array([[own.get(name, 0.0) for name in VEHICLE]])
        return {"vehicle": vehicle, "detections": np.zeros((1, 1, len(DETECTION)))}

    def sense(self, inputs: Mapping[str, Any], observations: np.ndarray, memory: np.ndarray) -> Guard:
        agents = len(observations)
        cars, scenes = self._vehicles(_table("vehicle", inputs, agents, VEHICLE, 2))
        detections = _table("detections", inputs, agents, DETECTION, 3)
        numbers = np.sort(np.where(detections[..., PRESENT] != 0, detections[..., NUMBER], np.nan))
        if (numbers[:, 1:] == numbers[:, :-1]).any():
            raise ValueError("Each of an agent's detections needs the number of a different vehicle.")
        if not np.isin(memory[:, 0], range(MOST_TRACKS + 1)).all():
            raise ValueError("memory must be zeros for a new agent, and after that what the model last returned.")
        counts, tracks = memory[:, :1].astype(np.int64), np.zeros((agents, 1, MOST_TRACKS), TRACK)
        stored = memory[:, 1:].reshape(*tracks.shape, len(_STORED))
        for column, name in enumerate(_STORED):
            tracks[name] = stored[..., column]
        _track(cars, scenes, detections, 1 / self._task.policy_frequency, tracks, counts, self._rows, observations)
        memory[:, :1] = counts
        memory[:, 1:] = np.stack([tracks[name] for name in _STORED], -1).reshape(agents, -1)

        def guard(legal: np.ndarray, actions: np.ndarray) -> None:
            if self.supervises and self._task.supervisor.implementation:
                self._envelope.correct(cars, scenes, tracks, counts, actions.reshape(agents, 1))
            elif self.supervises:  # a plug-in sees the agents of a call as those of one scene
                known = cars.T, tracks.swapaxes(0, 1), counts.T
                view = plug_in.view_of(*known, self._lanes, legal[None], np.ones((1, agents), bool))
                plug_in.correct(self._task.supervisor, view, actions[None])

        return guard

    @cached_property
    def _envelope(self) -> Envelope:
        return Envelope(self._task.supervisor, self._task)

    def _vehicles(self, rows: np.ndarray) -> tuple[Cars, Scenes]:
        """Compiled code checks no bounds, so they are checked here."""
        columns, speeds = dict(zip(VEHICLE, rows.T, strict=True)), np.array(self._task.target_speeds)
        if not np.isin([columns["lane"], columns["target_lane"]], range(len(self._lanes))).all():
            raise ValueError(
                f"This model's road has the lanes 0 to {len(self._lanes) - 1}, and a vehicle is in another."
            )
        index = columns["speed_index"].astype(int).clip(0, len(speeds) - 1)
        if ((index != columns["speed_index"]) | (abs(speeds[index] - columns["target_speed"]) > 1e-3)).any():
            raise ValueError(
                f"This model's actions choose among the target speeds {speeds.tolist()}, and a vehicle's target_speed "
                "and speed_index are of others. Give the task those target_speeds, as the model's env() does."
            )
        cars, scenes = np.zeros((len(rows), 1), CAR), np.zeros(len(rows), SCENE)
        for name in STATE:
            cars[name][:, 0] = columns[name]
        cars["cos"], cars["sin"] = np.cos(cars["heading"]), np.sin(cars["heading"])
        for name in SENSORS:
            scenes[name] = columns[name]
        cars["pace"] = CHANGED_WIDTH / (self._task.lane_change_duration or np.inf)
        scenes["cavs"], scenes["running"], scenes["shows_length"] = 1, True, self._task.observe_length
        return cars, scenes


def _table(name: str, inputs: Mapping[str, Any], agents: int, columns: tuple[str, ...], dimensions: int) -> np.ndarray:
    array = np.array(inputs[name], np.float64, order="C")
    fits = array.ndim == dimensions and (len(array), array.shape[-1]) == (agents, len(columns))
    if not fits or not np.isfinite(array).all():
        shape = f"({agents}, {'any number, ' if dimensions == 3 else ''}{len(columns)})"
        raise ValueError(f"{name} must be finite numbers of shape {shape}: {', '.join(columns)}. It has {array.shape}.")
    return array


@kernel
def _detect(batch: Cars, scenes: Scenes, keys: np.ndarray, then: np.ndarray, detections: np.ndarray) -> None:
    """In the order in which the simulator's own tracker takes them. `then` is empty if sensing is perfect."""
    for slot in range(len(scenes)):
        scene = scenes[slot]
        cars, key = batch[slot, : scene.vehicles + 1], step_key(keys[slot], scene)
        for cav in range(scene.cavs):
            car, rows = cars[cav], detections[slot, seat_of(scene, cars, cav)]
            count, in_line, behind, ahead = 0, 0, car.rank - 1, car.rank + 1
            while count < len(rows):
                index, behind, ahead = next_nearest(cars, car.x, behind, ahead, 2 * SENSING_RANGE)
                if index == NONE:
                    break
                other, drift = cars[index], 0.0
                hidden, in_line = is_hidden(scene, car, other, in_line)
                if hidden:
                    continue
                if then.shape[1]:
                    found, dx, x, y, vx, vy = detected(cars, cav, index, scene, key, then[slot])
                else:
                    dx, x, y, drift = other.x - car.x, other.x, other.y, other.drift
                    vx, vy = other.speed * other.cos, other.speed * other.sin
                    found = index != len(cars) - 1 and dx**2 + (y - car.y) ** 2 < SENSING_RANGE**2
                if found:
                    row, count = rows[count], count + 1
                    row[PRESENT], row[NUMBER], row[AHEAD], row[DRIFT] = 1.0, other.number, dx, drift
                    row[X], row[Y], row[VX], row[VY] = x, y, vx, vy
                    row[LENGTH], row[WIDTH] = other.length, other.width


@kernel
def _track(
    cars: Cars,
    scenes: Scenes,
    detections: np.ndarray,
    dt: float,
    tracks: Cars,
    counts: np.ndarray,
    rows: int,
    observations: np.ndarray,
) -> None:
    """Perfect detections are the tracks. With any fault, the tracker's estimates replace the observed vehicles."""
    for agent in range(len(scenes)):
        car, scene, own = cars[agent, 0], scenes[agent], tracks[agent, 0]
        faulty = scene.position_noise + scene.speed_noise + scene.lateral_noise + scene.dropout + scene.delay > 0
        count = age_tracks(own, counts[agent, 0], car, scene, dt) if faulty else 0
        for place in range(detections.shape[1]):
            row = detections[agent, place]
            if row[PRESENT]:
                number, size, known = int(row[NUMBER]), (row[LENGTH], row[WIDTH]), count
                count = take_in(own, count, car, scene, number, size, row[AHEAD], row[X], row[Y], row[VX], row[VY])
                if count > known and not faulty:
                    own[known].drift = row[DRIFT]
        carry_forward(own, count)
        counts[agent, 0] = count
        if faulty and rows:
            observations[agent, ROW_WIDTH : rows * ROW_WIDTH] = 0
            observe_tracks(car, scene, own, count, rows, observations[agent])
