"""Small tasks whose answers tell learners apart, given to the pipeline as plug-ins."""

import numpy as np
import torch

from marl_pipeline.core.interfaces import BatchedEnv, Observation, Spaces, Step
from marl_pipeline.core.metrics import Metric
from marl_pipeline.tasks.settings import TaskSettings


class Timed(BatchedEnv):
    agents = 2

    def __init__(self, slots, stream):
        self.slots, self.stream = slots, stream
        self.time, self.running = np.zeros(slots, np.int64), np.zeros(slots, bool)

    def start(self, slots):
        self.time[slots], self.running[slots] = 0, True
        return self.observe()

    def finish(self, reward, score):
        self.time += self.running
        ended, score = self.running & (self.time == self.max_steps), score * self.running
        self.running &= ~ended
        arrays = reward.astype(np.float32), score.astype(float), ended, np.zeros(self.slots, bool)
        return Step(self.observe(), *map(torch.from_numpy, arrays))

    def seen(self, features, alive):
        features = np.where(alive[..., None], features, np.nan).astype(np.float32)
        return Observation(*map(torch.from_numpy, (features, np.ones((*alive.shape, 2), bool), alive)))


class RecallEnv(Timed):
    """An agent lives three decisions. It sees a cue at the first, and is paid for naming it at the third.

    Slot 0 has an agent at times 0 to 2 and another at 4 to 6, and slot 1 one at 2 to 4. The return is the share that
    are right: 1 with memory, and 0.5 without.
    """

    max_steps = 7
    AGE = np.array([[0, 1, 2, -1, 0, 1, 2, -1], [-1, -1, 0, 1, 2, -1, -1, -1]]).T

    def __init__(self, slots, stream, continuous):
        super().__init__(slots, stream)
        self.cues, self.continuous = np.zeros((slots, 3), np.int64), continuous

    def reset(self, slots, scenes):
        self.cues[slots] = (self.stream.keys(scenes)[:, None] >> np.arange(3, dtype=np.uint64)) & np.uint64(1)
        return self.start(slots)

    def now(self):
        return self.AGE[self.time], np.stack([np.where(self.time < 3, *self.cues.T[:2]), self.cues[:, 2]], 1)

    def observe(self):
        age, cue = self.now()
        return self.seen(np.dstack([(age == 0) * (2 * cue - 1), age]), (age >= 0) & self.running[:, None])

    def step(self, actions):
        (age, cue), named = self.now(), actions.numpy()
        reward = (age == 2) & ((named[..., 0] > 0 if self.continuous else named) == cue)
        return self.finish(reward, reward.sum(1) / 3)


class Recall(TaskSettings):
    continuous: bool = False

    def spaces(self):
        return Spaces(2, 2, bounds=((-1.0, 1.0),) * 2 if self.continuous else None)

    def build(self, slots, stream):
        return RecallEnv(slots, stream, self.continuous)


class TwoStepEnv(Timed):
    """The game of Rashid et al. (2018). The first agent picks a matrix: one that always pays 7, or one with an 8 that
    needs both agents. Under random play, a sum of two values rates the second's best at 6.5, and so takes the 7.
    """

    max_steps = 2
    PAYOFFS = np.array([[[0, 0], [0, 0]], [[7, 7], [7, 7]], [[0, 1], [1, 8]]])

    def __init__(self, slots, stream, has_state):
        super().__init__(slots, stream)
        self.matrix, self.has_state = np.zeros(slots, np.int64), has_state

    def reset(self, slots, scenes):
        self.matrix[slots] = 0
        return self.start(slots)

    def state(self):
        return torch.eye(3)[self.matrix] if self.has_state else None

    def observe(self):
        where, who = np.eye(3)[self.matrix][:, None].repeat(2, 1), np.tile(np.eye(2), (self.slots, 1, 1))
        return self.seen(np.dstack([where, who]), self.running[:, None].repeat(2, 1))

    def step(self, actions):
        first, second = actions.numpy().clip(0, 1).T
        paid, self.matrix = self.PAYOFFS[self.matrix, first, second], 1 + first
        return self.finish(paid[:, None].repeat(2, 1), paid)


class TwoStep(TaskSettings):
    has_state: bool = True

    def spaces(self):
        return Spaces(5, 2)

    def build(self, slots, stream):
        return TwoStepEnv(slots, stream, self.has_state)


class GambleEnv(Timed):
    """Each agent is offered a stake from 0 to 1. Taking it pays that much, and counts toward the share `taken`.

    If at most a share d may be taken, the best is to take those above 1 - d. The multiplier is then 1 - d too, and a
    decision pays d (1 - d / 2).
    """

    max_steps = 4

    def __init__(self, slots, stream, tells):
        super().__init__(slots, stream)
        self.stakes, self.taken, self.tells = np.zeros((slots, self.max_steps + 1, 2)), np.zeros(slots), tells

    def reset(self, slots, scenes):
        for slot, key in zip(slots, self.stream.keys(scenes), strict=True):
            self.stakes[slot], self.taken[slot] = np.random.default_rng(key).random(self.stakes.shape[1:]), 0
        return self.start(slots)

    def offered(self):
        return self.stakes[np.arange(self.slots), self.time]

    def observe(self):
        return self.seen(self.offered()[..., None], np.repeat(self.running[:, None], 2, 1))

    def step(self, actions):
        self.last = actions.numpy() * self.running[:, None]
        self.taken += self.last.mean(1) / self.max_steps
        reward = self.last * self.offered()
        return self.finish(reward, reward.mean(1) / self.max_steps)

    def contributions(self):
        return {"taken": self.last} if self.tells else {}

    def outcomes(self, slots):
        return {"taken": self.taken[slots], "stake": self.stakes[slots].mean((1, 2))}


class Gamble(TaskSettings):
    tells: bool = True

    def spaces(self):
        return Spaces(1, 2)

    def build(self, slots, stream):
        return GambleEnv(slots, stream, self.tells)

    def declared_metrics(self):
        return Metric("taken", better="lowest", is_rate=True, over_steps="mean"), Metric("stake", better="lowest")
