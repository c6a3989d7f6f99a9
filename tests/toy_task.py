"""A two-step task with a known answer, given to the pipeline as a plug-in.

An agent sees a cue, 0 or 1. Taking that action pays 1 a step later; action 2 pays 0.3 at once; action 3 pays 5 but
is illegal. The best legal return is therefore 1. Scenes have one or two agents, and an empty slot holds NaN.
"""

import os

import numpy as np
import torch

from marl_pipeline.core.interfaces import BatchedEnv, Observation, Spaces, Step
from marl_pipeline.tasks.settings import TaskSettings

IMMEDIATE = np.array([0, 0, 0.3, 5])


class ToyEnv(BatchedEnv):
    agents, max_steps = 2, 2

    def __init__(self, slots, stream):
        self.slots, self.stream = slots, stream
        self.cue, self.owed = np.zeros((slots, 2), np.int64), np.zeros((slots, 2))
        self.alive, self.time = np.zeros((slots, 2), bool), np.zeros(slots, np.int64)

    def reset(self, slots, scenes):
        bits = (self.stream.keys(scenes)[:, None] >> np.arange(3, dtype=np.uint64)) & np.uint64(1)
        self.cue[slots], self.owed[slots], self.time[slots] = bits[:, :2], 0, 0
        self.alive[slots, 0], self.alive[slots, 1] = True, bits[:, 2]
        return self.observe()

    def observe(self):
        features = np.zeros((self.slots, 2, 10), np.float32)
        features[..., 0] = features[..., 5] = 1
        features[..., 1], features[..., 2], features[..., 6] = self.time[:, None], self.owed, 2 * self.cue - 1
        features[~self.alive] = np.nan
        legal = self.alive[..., None] & np.array([True, True, True, False])
        return Observation(*map(torch.from_numpy, (features, legal, self.alive.copy())))

    def step(self, actions):
        actions, first = actions.numpy(), (self.time == 0)[:, None]
        reward = np.where(first, IMMEDIATE[actions], self.owed)
        self.owed = np.where(first, actions == self.cue, 0.0)
        self.time += 1
        score = (reward * self.alive).sum(1) / self.alive.sum(1).clip(min=1)
        ended, observation = self.alive[:, 0] & (self.time == 2), self.observe()
        reward = np.where(self.alive, reward, np.nan).astype(np.float32)
        self.alive[ended] = False
        return Step(observation, *map(torch.from_numpy, (reward, score, ended, np.zeros(self.slots, bool))))

    def outcomes(self, slots):
        return {}

    def state_dict(self):
        return {name: torch.tensor(getattr(self, name)) for name in ("cue", "owed", "alive", "time")}

    def load_state_dict(self, state):
        for name, value in state.items():
            setattr(self, name, value.numpy().copy())


class ToyTask(TaskSettings):
    raises_for_seed: int = -1
    dies_for_seed: int = -1

    def spaces(self):
        return Spaces(observation_size=10, actions=4, vehicle_rows=2)

    def scenario(self):
        return "toy"

    def build(self, slots, stream):
        if stream.split == "train" and stream.run_seed == self.raises_for_seed:
            raise RuntimeError("this seed is <b>cursed</b>")
        if stream.split == "train" and stream.run_seed == self.dies_for_seed:
            os._exit(9)
        return ToyEnv(slots, stream)
