"""The safety supervisor: replaces actions that it predicts will end in a crash."""

import numpy as np

from marl_pipeline.tasks.merge.road import road_layout
from marl_pipeline.tasks.merge.settings import MergeTask
from marl_pipeline.tasks.merge.state import CAR, Cars, Scenes
from marl_pipeline.tasks.merge.supervisor import joint, priority
from marl_pipeline.tasks.merge.supervisor.prediction import Outlook
from marl_pipeline.tasks.merge.supervisor.screen import REACH, suits


class Supervisor:
    """Reads only the state arrays, so it works on every backend."""

    def __init__(self, task: MergeTask, cars: Cars, scenes: Scenes, screened: bool = True) -> None:
        self._cars, self._scenes = cars, scenes
        self._correct = {"joint": joint.correct, "priority": priority.correct}[task.supervisor]
        self._lanes = road_layout(task).lanes
        timing = task.frames_per_decision, 1 / task.simulation_frequency
        reaches = np.zeros(cars.shape[1] if screened and suits(task) else 0, REACH)
        self._outlook = Outlook(task.supervisor_horizon, task.supervisor_extension, *timing, reaches)
        self._imagined = np.zeros(cars.shape[1], CAR)
        self._notes = np.zeros((6, cars.shape[1]), np.int64)

    def correct(self, actions: np.ndarray) -> None:
        """Change `actions` [scenes, agents] in place, and count the changes."""
        proposed = actions.copy()
        self._correct(self._cars, self._scenes, self._lanes, self._outlook, self._imagined, self._notes, actions)
        self._scenes["overrides"] += (actions != proposed).sum(axis=1)
