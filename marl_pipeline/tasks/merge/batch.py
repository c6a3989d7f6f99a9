"""The merge task as a batched environment, on either backend."""

from typing import Any, Protocol

import numpy as np
import torch

from marl_pipeline.core.interfaces import ROW_WIDTH, BatchedEnv, Observation, Step
from marl_pipeline.core.seeding import KeyedRandom, SceneStream
from marl_pipeline.tasks.merge import outcomes, rewards, sensing
from marl_pipeline.tasks.merge.parts import PUBLISHED
from marl_pipeline.tasks.merge.road import road_layout
from marl_pipeline.tasks.merge.scenes import start_scenes
from marl_pipeline.tasks.merge.settings import MergeTask
from marl_pipeline.tasks.merge.state import ACTIONS, CAR, IDLE, SCENE, Cars, Scenes
from marl_pipeline.tasks.merge.supervisor import Supervisor
from marl_pipeline.tasks.merge.traffic import Traffic, checked, traffic_of
from marl_pipeline.tasks.merge.twin import steering
from marl_pipeline.tasks.merge.twin.dynamics import CompiledBackend


class Backend(Protocol):
    def load(self, slots: np.ndarray) -> None: ...
    def advance(self, actions: np.ndarray) -> None: ...


def _backend(task: MergeTask, cars: Cars, scenes: Scenes) -> Backend:
    if task.backend == "compiled":
        return CompiledBackend(task, cars, scenes)
    from marl_pipeline.tasks.merge.highway import HighwayBackend  # slow to import

    return HighwayBackend(task, cars, scenes)


class MergeBatch(BatchedEnv):
    def __init__(self, task: MergeTask, slots: int, stream: SceneStream) -> None:
        self.task, self.stream = task, stream
        self.slots, self.agents, self.max_steps = slots, task.cav_range[1], task.decisions
        self.layout, self._spaces = road_layout(task.through_lanes), task.published_spaces()
        self.cars = np.zeros((slots, self.agents + task.hdv_range[1] + 1), CAR)
        self.scenes = np.zeros(slots, SCENE)
        self.keys = np.zeros(slots, np.uint64)
        self._idle = np.full((slots, self.agents), IDLE)
        self._at_rest = np.zeros((slots, self.agents, 2)) if task.continuous else self._idle
        self.executed = self._at_rest.copy()  # the last actions, after the supervisor
        self._backend = _backend(task, self.cars, self.scenes)
        self._supervisor = Supervisor(task, self.cars, self.scenes) if task.supervisor_horizon else None
        self._weights = rewards.reward_weights(task)
        self._scratch = np.zeros(self.cars.shape[1])
        self.observe()

    def reset(self, slots: np.ndarray, scenes: np.ndarray) -> Observation:
        slots = np.array(slots, dtype=np.int64)
        self.keys[slots] = start_scenes(self.task, self.stream, self.cars, self.scenes, slots, np.asarray(scenes))
        self._backend.load(slots)
        self.executed[slots] = self._at_rest[slots]
        # The other running scenes look as they did; only the new ones need observing.
        stale = ~self.scenes["running"]
        stale[slots] = True
        arrays, stale = [array.copy() for array in self._seen], stale.nonzero()[0]
        for array in arrays:
            array[stale] = 0
        return self._observe_into(slots, *arrays)

    def step(self, actions: torch.Tensor) -> Step:
        self.executed = self._checked(actions)
        if self._supervisor:
            self._supervisor.correct(self.executed)
        self._backend.advance(self.executed)
        self.scenes["decisions"] += self.scenes["running"]
        observation = self.observe()
        reward, score = self.reward(self._idle if self.task.continuous else self.executed)
        terminated, truncated = np.zeros(self.slots, bool), np.zeros(self.slots, bool)
        outcomes.close_decision(self.cars, self.scenes, self.max_steps, terminated, truncated)
        return Step(observation, *map(torch.from_numpy, (reward, score, terminated, truncated)))

    def observe(self) -> Observation:
        shape = self.slots, self.agents
        features = np.zeros((*shape, self._spaces.observation_size), np.float32)
        legal, alive = np.zeros((*shape, self._spaces.actions), bool), np.zeros(shape, bool)
        return self._observe_into(self.scenes["running"].nonzero()[0], features, legal, alive)

    def reward(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Training rewards [scenes, agents] and scores [scenes] for having reached this state by these actions."""
        reward, score = np.zeros((self.slots, self.agents), np.float32), np.zeros(self.slots)
        lanes, part = self.layout.lanes, self.task.reward
        rewards.reward_decision(self.cars, self.scenes, lanes, actions, self._weights, self._scratch, reward, score)
        if part.name != PUBLISHED:
            reward = checked(part.rewards(self._traffic("reward"), reward), reward.shape, self._seen[2], part.name)
        return reward, score

    def outcomes(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        return outcomes.outcomes(self.cars, self.scenes, slots, self.layout)

    def state_dict(self) -> dict[str, Any]:
        names = "cars", "scenes", "executed", "keys"
        return {name: torch.from_numpy(getattr(self, name).view(np.uint8).copy()) for name in names}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, stored in state.items():
            getattr(self, name).view(np.uint8)[:] = stored.numpy()
        self._backend.load(np.flatnonzero(self.scenes["running"]))
        self.observe()

    def _observe_into(
        self, slots: np.ndarray, features: np.ndarray, legal: np.ndarray, alive: np.ndarray
    ) -> Observation:
        state, rows = (self.cars, self.scenes, self.layout.lanes, slots), self.task.observed_vehicles
        sensing.observe(*state, rows, self._scratch, features, legal, alive)
        if self.task.continuous:
            steering.observe_lanes(*state, rows * ROW_WIDTH, features)
        self._seen, part = (features, legal, alive), self.task.observation
        if part.name != PUBLISHED:
            shape = self.slots, self.agents, self.task.spaces().observation_size
            features = checked(part.observe(self._traffic("observation"), features.copy()), shape, alive, part.name)
        return Observation(torch.from_numpy(features), torch.from_numpy(legal), torch.from_numpy(alive))

    def _traffic(self, purpose: str) -> Traffic:
        time = self.scenes["decisions"] / self.task.policy_frequency
        random = KeyedRandom.of_scenes(purpose, self.keys, self.scenes["decisions"])
        return traffic_of(self.cars, self.scenes, self.layout.lanes, time, self.executed, random)

    def _checked(self, actions: torch.Tensor) -> np.ndarray:
        """A copy of the actions. Compiled code checks no bounds, so they are checked here."""
        if (given := actions.numpy()).shape != self._at_rest.shape:
            raise ValueError(f"Actions must have shape {self._at_rest.shape}, not {given.shape}.")
        if given.dtype == self._at_rest.dtype == np.int64 and given.view(np.uint64).max() < ACTIONS:
            return given.copy()
        with np.errstate(invalid="ignore"):
            array = given.astype(self._at_rest.dtype, order="C")
        if self.task.continuous:
            if np.isnan(array[self._seen[2]]).any():
                raise ValueError("Actions hold NaN.")
            return array.clip(-1, 1)
        if (wrong := ((array < 0) | (array >= ACTIONS) | (array != given)) & self._seen[2]).any():
            raise ValueError(f"Actions must be whole numbers from 0 to {ACTIONS - 1}, not {given[wrong][0]:g}.")
        return array
