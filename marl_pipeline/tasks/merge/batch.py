"""The merge task as a batched environment, on either backend."""

from typing import Any, Protocol

import numpy as np
import torch

from marl_pipeline.interfaces import BatchedEnv, Observation, Step
from marl_pipeline.seeding import SceneStream
from marl_pipeline.tasks.merge import outcomes, rewards, sensing
from marl_pipeline.tasks.merge.dynamics import CompiledBackend
from marl_pipeline.tasks.merge.road import road_layout
from marl_pipeline.tasks.merge.scenes import start_scenes
from marl_pipeline.tasks.merge.settings import MergeTask
from marl_pipeline.tasks.merge.state import ACTIONS, CAR, SCENE, Cars, Scenes
from marl_pipeline.tasks.merge.supervisor import Supervisor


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
        self.layout = road_layout(task.through_lanes)
        self.cars = np.zeros((slots, self.agents + task.hdv_range[1] + 1), CAR)
        self.scenes = np.zeros(slots, SCENE)
        self.executed = np.zeros((slots, self.agents), np.int64)  # the last actions, after the supervisor
        self._backend = _backend(task, self.cars, self.scenes)
        self._supervisor = Supervisor(task, self.cars, self.scenes) if task.supervisor_horizon else None
        self._weights = rewards.reward_weights(task)
        self._scratch = np.zeros(self.cars.shape[1])
        self._seen = self.observe()

    def reset(self, slots: np.ndarray, scenes: np.ndarray) -> Observation:
        slots = np.array(slots, dtype=np.int64)
        start_scenes(self.task, self.stream, self.cars, self.scenes, slots, np.asarray(scenes))
        self._backend.load(slots)
        # The other running scenes look as they did; only the new ones need observing.
        stale = ~self.scenes["running"]
        stale[slots] = True
        arrays = [tensor.numpy().copy() for tensor in self._seen]
        for array in arrays:
            array[stale] = 0
        return self._observe_into(slots, *arrays)

    def step(self, actions: torch.Tensor) -> Step:
        self.executed = self._checked(actions)
        if self._supervisor:
            self._supervisor.correct(self.executed)
        self._backend.advance(self.executed)
        observation = self.observe()
        reward, score = self.reward(self.executed)
        terminated, truncated = np.zeros(self.slots, bool), np.zeros(self.slots, bool)
        outcomes.close_decision(self.cars, self.scenes, self.max_steps, terminated, truncated)
        return Step(observation, *map(torch.from_numpy, (reward, score, terminated, truncated)))

    def observe(self) -> Observation:
        shape = self.slots, self.agents
        features = np.zeros((*shape, self.task.observed_vehicles * sensing.ROW_WIDTH), np.float32)
        legal, alive = np.zeros((*shape, ACTIONS), bool), np.zeros(shape, bool)
        return self._observe_into(np.flatnonzero(self.scenes["running"]), features, legal, alive)

    def reward(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Training rewards [scenes, agents] and scores [scenes] for having reached this state by these actions."""
        reward, score = np.zeros((self.slots, self.agents), np.float32), np.zeros(self.slots)
        lanes = self.layout.lanes
        rewards.reward_decision(self.cars, self.scenes, lanes, actions, self._weights, self._scratch, reward, score)
        return reward, score

    def outcomes(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        return outcomes.outcomes(self.cars, self.scenes, slots, self.layout)

    def state_dict(self) -> dict[str, Any]:
        return {name: torch.from_numpy(getattr(self, name).view(np.uint8).copy()) for name in ("cars", "scenes")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, stored in state.items():
            getattr(self, name).view(np.uint8)[:] = stored.numpy()
        self._backend.load(np.flatnonzero(self.scenes["running"]))
        self.observe()

    def _observe_into(self, slots: np.ndarray, *arrays: np.ndarray) -> Observation:
        sensing.observe(self.cars, self.scenes, self.layout.lanes, slots, self._scratch, *arrays)
        self._seen = Observation(*map(torch.from_numpy, arrays))
        return self._seen

    def _checked(self, actions: torch.Tensor) -> np.ndarray:
        """A copy of the actions. Compiled code checks no bounds, so they are checked here."""
        array = actions.numpy().astype(np.int64)
        if array.shape != (self.slots, self.agents):
            raise ValueError(f"Actions must have shape {(self.slots, self.agents)}, not {array.shape}.")
        wrong = ((array < 0) | (array >= ACTIONS)) & self._seen.alive.numpy()
        if wrong.any():
            raise ValueError(f"Actions must be 0 to {ACTIONS - 1}, not {array[wrong][0]}.")
        return array
