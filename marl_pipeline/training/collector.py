"""Runs a learner in a batch of training scenes, and gathers rollouts and finished episodes."""

from typing import Any

import numpy as np
import torch

from marl_pipeline.interfaces import BatchedEnv, Observation
from marl_pipeline.learners.base import Learner, Rollout

Columns = dict[str, np.ndarray]


def _stacked(observations: tuple[Observation, ...], device: torch.device) -> Observation:
    return Observation(*(torch.stack(field).to(device) for field in zip(*observations, strict=True)))


class Collector:
    def __init__(self, env: BatchedEnv, first_scene: int) -> None:
        self.env, self.next_scene, self.steps_taken = env, first_scene, 0
        # Slots start one after another. If they started together and nobody crashed, every rollout would show
        # all scenes at the same stretch of road.
        self._start_step = np.arange(env.slots) * env.max_steps // env.slots
        self._returns, self._lengths = np.zeros(env.slots), np.zeros(env.slots, np.int64)
        self._observation = self._start(np.flatnonzero(self._start_step == 0))

    def collect(self, learner: Learner, steps: int, most_episodes: int) -> tuple[Rollout, list[Columns]]:
        """Take `steps` decisions in every scene, or fewer if `most_episodes` finish before that."""
        history: list[tuple[Any, ...]] = []
        episodes = []
        while len(history) < steps and most_episodes > 0:
            seen = self._observation
            actions = learner.explore(Observation(*(tensor.to(learner.device) for tensor in seen))).cpu()
            step = self.env.step(actions)
            history.append((seen, step.observation, actions, step.reward, step.terminated, step.truncated))
            self.steps_taken += 1
            self._returns += step.score.numpy()
            self._lengths += 1

            ended = np.flatnonzero(step.terminated.numpy() | step.truncated.numpy())
            if len(counted := ended[:most_episodes]):
                totals = {"return": self._returns[counted], "length": self._lengths[counted]}
                episodes.append(totals | self.env.outcomes(counted))
                most_episodes -= len(counted)
            if self.steps_taken < self.env.max_steps:
                ended = np.concatenate([ended, np.flatnonzero(self._start_step == self.steps_taken)])
            self._observation = self._start(ended) if len(ended) else step.observation

        seen_before, seen_after, *others = zip(*history, strict=True)
        actions, rewards, terminated, truncated = (torch.stack(field).to(learner.device) for field in others)
        before, after = _stacked(seen_before, learner.device), _stacked(seen_after, learner.device)
        return Rollout(before, actions, rewards, after, terminated, truncated), episodes

    def _start(self, slots: np.ndarray) -> Observation:
        scenes = self.next_scene + np.arange(len(slots))
        self.next_scene += len(slots)
        self._returns[slots] = self._lengths[slots] = 0
        return self.env.reset(slots, scenes)

    def state_dict(self) -> dict[str, Any]:
        return {
            "env": self.env.state_dict(),
            "observation": list(self._observation),
            "counters": [self.next_scene, self.steps_taken],
            "totals": [torch.from_numpy(self._returns), torch.from_numpy(self._lengths)],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.env.load_state_dict(state["env"])
        self._observation = Observation(*state["observation"])
        self.next_scene, self.steps_taken = state["counters"]
        self._returns, self._lengths = (tensor.numpy().copy() for tensor in state["totals"])
