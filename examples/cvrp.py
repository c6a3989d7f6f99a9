"""Capacitated vehicle routing as a batched task with named instances. It needs `pip install vrplib`.

A tour is built one stop at a time: action k goes to the k-th nearest customer that still fits in the truck, and the
last action returns to the depot. Training runs on the .vrp files in `folder`. Validation and test scenes are random
instances, so selection never sees a problem that has a record.
"""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import vrplib
from pydantic import DirectoryPath

from marl_pipeline.interfaces import BatchedEnv, Observation, Spaces, Step
from marl_pipeline.seeding import SceneStream
from marl_pipeline.tasks.settings import TaskSettings


class Problem(NamedTuple):
    places: np.ndarray  # [nodes, 2]; node 0 is the depot
    demands: np.ndarray
    capacity: float
    distances: np.ndarray  # rounded to integers, as CVRPLIB's optima are
    optimum: float


def problem(places: np.ndarray, demands: np.ndarray, capacity: float, optimum: float = np.nan) -> Problem:
    return Problem(places, demands, capacity, np.linalg.norm(places[:, None] - places, axis=-1).round(), optimum)


@cache
def read_problem(file: Path) -> Problem:
    given = vrplib.read_instance(file)
    if given.get("edge_weight_type") != "EUC_2D" or list(given["depot"]) != [0]:
        raise ValueError(f"{file} needs EUC_2D distances and its first node as the depot.")
    if given["demand"].max() > given["capacity"]:
        raise ValueError(f"{file} has a customer whose demand is more than a truck holds.")
    optimum = re.search(r"(?:Optimal|Best) value: *(\d+)", str(given.get("comment")))
    return problem(given["node_coord"], given["demand"], given["capacity"], float(optimum[1]) if optimum else np.nan)


class Tour:
    def __init__(self, given: Problem, choices: int) -> None:
        self.problem, self._choices, self.stops, self.length = given, choices, [0], 0.0
        self._room, self._waiting = given.capacity, np.arange(len(given.demands)) > 0
        self._scale = given.distances.mean()

    @property
    def done(self) -> bool:
        return self.stops[-1] == 0 and not self._waiting.any()

    def candidates(self) -> np.ndarray:
        fitting = np.flatnonzero(self._waiting & (self.problem.demands <= self._room))
        return fitting[self.problem.distances[self.stops[-1], fitting].argsort(kind="stable")[: self._choices]]

    def go(self, node: int) -> float:
        """Returns the distance, as a share of a typical one."""
        self.length += (distance := self.problem.distances[self.stops[-1], node])
        self._room = self._room - self.problem.demands[node] if node else self.problem.capacity
        self._waiting[node] = False
        self.stops.append(node)
        return float(distance / self._scale)

    def observe(self, features: np.ndarray, legal: np.ndarray) -> None:
        given, here, near = self.problem, self.stops[-1], self.candidates()
        offsets, distances = (given.places - given.places[0]) / self._scale, given.distances / self._scale
        features[:5] = *offsets[here], distances[here, 0], self._room / given.capacity, self._waiting.mean()
        rows = [distances[here, near], distances[0, near], given.demands[near] / given.capacity, *offsets[near].T]
        features[5 : 5 + 5 * len(near)] = np.transpose(rows).ravel()
        legal[: len(near)], legal[-1] = True, here != 0 or self.done


class Routing(TaskSettings):
    folder: DirectoryPath
    choices: int = 6
    random_customers: int = 30

    def spaces(self) -> Spaces:
        return Spaces(observation_size=5 + 5 * self.choices, actions=self.choices + 1)

    def scenario(self) -> str:
        return f"random instances of {self.random_customers} customers"

    def instance_names(self) -> list[str]:
        return sorted(file.stem for file in self.folder.glob("*.vrp"))

    def build(self, slots: int, stream: SceneStream) -> BatchedEnv:
        return RoutingBatch(self, slots, stream)


class RoutingBatch(BatchedEnv):
    agents = 1

    def __init__(self, task: Routing, slots: int, stream: SceneStream) -> None:
        self.task, self.slots, self.stream = task, slots, stream
        self.pool = [read_problem(task.folder / f"{name}.vrp") for name in task.instance_names()]
        self.max_steps = 2 * max(task.random_customers, *(len(given.demands) for given in self.pool))
        self.tours: dict[int, Tour] = {}

    def reset(self, slots: np.ndarray, scenes: np.ndarray) -> Observation:
        for slot, scene, key in zip(slots, scenes, self.stream.keys(scenes), strict=True):
            random, nodes = np.random.default_rng(key), self.task.random_customers + 1
            if self.stream.split == "train":
                given = self.pool[scene % len(self.pool)]
            else:
                given = problem(random.integers(0, 100, (nodes, 2)), random.integers(1, 25, nodes), 100)
            self.tours[slot] = Tour(given, self.task.choices)
        return self._observe(self._open())

    def step(self, actions: torch.Tensor) -> Step:
        reward, score, ended = np.zeros((self.slots, 1), np.float32), np.zeros(self.slots), np.zeros(self.slots, bool)
        for slot, tour in (running := self._open()).items():
            near, action, before = tour.candidates(), int(actions[slot, 0]), tour.length
            # An unmasked policy may make an illegal choice: that goes home, or from home to the nearest customer.
            reward[slot] = -tour.go(int(near[action] if action < len(near) else 0 if tour.stops[-1] else near[0]))
            score[slot], ended[slot] = before - tour.length, tour.done
        return Step(self._observe(running), *map(torch.from_numpy, (reward, score, ended, np.zeros_like(ended))))

    def outcomes(self, slots: np.ndarray) -> dict[str, Any]:
        if self.stream.split != "train":
            return {}
        tours = [self.tours[slot] for slot in slots]
        gaps = np.array([100 * (tour.length / tour.problem.optimum - 1) for tour in tours])
        stops = np.array([" ".join(map(str, tour.stops)) for tour in tours], object)
        return {"gap_percent": gaps, "solved": gaps <= 0, "tour": stops}

    def _open(self) -> dict[int, Tour]:
        return {slot: tour for slot, tour in self.tours.items() if not tour.done}

    def _observe(self, tours: dict[int, Tour]) -> Observation:
        spaces, alive = self.task.spaces(), np.zeros((self.slots, 1), bool)
        features = np.zeros((self.slots, 1, spaces.observation_size), np.float32)
        legal = np.zeros((self.slots, 1, spaces.actions), bool)
        for slot, tour in tours.items():
            tour.observe(features[slot, 0], legal[slot, 0])
            alive[slot] = True
        return Observation(*map(torch.from_numpy, (features, legal, alive)))
