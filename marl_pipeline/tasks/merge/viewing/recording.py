"""Keeps every state of one episode, for paths and videos."""

import numpy as np
import pandas as pd
from torch import Tensor

from marl_pipeline.core.interfaces import BatchedEnv
from marl_pipeline.tasks.merge.batch import MergeBatch
from marl_pipeline.tasks.merge.settings import MergeTask
from marl_pipeline.tasks.merge.state import Cars, Scene


class Recording:
    """A watcher for the evaluator. It records the scene in the first slot."""

    def __init__(self, task: MergeTask) -> None:
        self.task = task
        self.cars: list[Cars] = []  # before the first decision, and after each
        self.scenes: list[Scene] = []
        self.proposed: list[np.ndarray] = []
        self.executed: list[np.ndarray] = []

    def __call__(self, env: BatchedEnv, actions: Tensor | None) -> None:
        assert isinstance(env, MergeBatch)
        scene = env.scenes[0].copy()
        self.scenes.append(scene)
        self.cars.append(env.cars[0, : scene["vehicles"]].copy())
        if actions is not None:
            self.proposed.append(actions[0, : scene["cavs"]].numpy().copy())
            self.executed.append(env.executed[0, : scene["cavs"]].copy())

    @property
    def cavs(self) -> int:
        return int(self.scenes[0]["cavs"])

    def field(self, name: str) -> np.ndarray:
        """One field of the state, as [decisions + 1, vehicles]."""
        return np.stack([cars[name] for cars in self.cars])

    def paths(self) -> pd.DataFrame:
        """A row for each moment and vehicle."""
        moments, vehicles = self.field("x").shape
        names = [f"CAV {i + 1}" if i < self.cavs else f"HDV {i + 1 - self.cavs}" for i in range(vehicles)]
        times = np.arange(moments) / self.task.policy_frequency
        fields = {name: self.field(name).ravel() for name in ("x", "y", "speed", "crashed")}
        return pd.DataFrame({"time": times.repeat(vehicles), "vehicle": names * moments, **fields})
