"""Runs a learner in a batch of training scenes, and gathers rollouts and finished episodes."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.interfaces import BatchedEnv, Observation
from marl_pipeline.learners.base import Learner, Rollout
from marl_pipeline.learners.groups import GroupLearner
from marl_pipeline.policies.memory import Memory
from marl_pipeline.tasks.blame import Blame
from marl_pipeline.training.schedule import FreshScenes, PoolScenes

Columns = dict[str, np.ndarray]
LONGEST_WAIT = 100  # steps before the last slot starts
AnyLearner = Learner[Any] | GroupLearner
EMPTY = -1  # the scene of a slot that has none


class Finished(NamedTuple):
    """The episodes that ended at one step of a rollout."""

    step: int
    slots: np.ndarray
    scenes: np.ndarray
    columns: Columns


def _stacked(observations: tuple[Observation, ...], device: torch.device) -> Observation:
    return Observation(*(torch.stack(field).to(device) for field in zip(*observations, strict=True)))


class Collector:
    def __init__(self, env: BatchedEnv, schedule: FreshScenes | PoolScenes, blame: Blame, learner: AnyLearner) -> None:
        self._learner, self._memory = learner, Memory(learner, env.slots, env.agents)
        self.env, self._schedule, self._blame, self._steps_taken = env, schedule, blame, 0
        # Slots start one after another. If they started together and nobody crashed, every rollout would show
        # all scenes at the same stretch of road.
        wait = min(env.max_steps, LONGEST_WAIT) if env.staggers_starts else 0
        self._start_step = np.arange(env.slots) * wait // env.slots
        self._scenes = np.full(env.slots, EMPTY)
        self._returns, self._lengths = np.zeros(env.slots), np.zeros(env.slots, np.int64)
        self._observation: Observation | None = None
        self.contributions: list[Columns] = []  # of each step of the last rollout, to the constrained metrics

    def collect(self, steps: int, most_episodes: int, most_steps: float = math.inf) -> tuple[Rollout, list[Finished]]:
        """Take `steps` decisions in every scene, or fewer if either limit is reached. Both are over all scenes."""
        history: list[tuple[Any, ...]] = []
        learner, memory, episodes, states = self._learner, self._memory, [], list[torch.Tensor]()
        on_cpu, self.contributions = learner.device.type == "cpu", []
        while len(history) < steps and most_episodes > 0 and most_steps > 0:
            seen = self._observation = self._observation or self._start(np.flatnonzero(self._start_step == 0))
            given = memory.attach(seen)
            actions = learner.explore(given if on_cpu else Observation(*(t.to(learner.device) for t in given))).cpu()
            memory.advance(given)
            states += self._state()
            step = self.env.step(actions)
            if step.observation.features.data_ptr() == seen.features.data_ptr():
                raise PipelineError(
                    "The task's step must return new tensors, since the rollout keeps the earlier ones."
                )
            self._steps_taken += 1
            self.contributions.append(self.env.contributions() if self.env.constrained else {})
            if most_steps < math.inf:
                most_steps -= int(seen.alive.any(-1).sum())
            self._returns += step.score.numpy()
            self._lengths += 1
            self._blame.check_step(seen, step, self._scenes, self._lengths)
            states += self._state()

            free = np.flatnonzero(step.terminated.numpy() | step.truncated.numpy())
            if len(counted := free[:most_episodes]):
                totals = {"return": self._returns[counted], "length": self._lengths[counted]}
                columns = totals | self.env.outcomes(counted)
                episodes.append(Finished(len(history), counted, self._scenes[counted], columns))
                most_episodes -= len(counted)
            next_observation = learner.stored(memory.attach(self.env.next_observation(step)))
            history.append(
                (learner.stored(given), next_observation, actions, step.reward, step.terminated, step.truncated)
            )
            if self._steps_taken < LONGEST_WAIT:
                free = np.concatenate([free, np.flatnonzero(self._start_step == self._steps_taken)])
            self._observation = self._start(free) if len(free) else step.observation

        seen_before, seen_after, *others = zip(*history, strict=True)
        actions, rewards, terminated, truncated = (torch.stack(field).to(learner.device) for field in others)
        before, after = _stacked(seen_before, learner.device), _stacked(seen_after, learner.device)
        rollout = Rollout(before, actions, rewards, after, terminated, truncated)
        if states:
            both = torch.stack(states).to(learner.device)
            rollout = rollout._replace(states=(both[::2], both[1::2]))
        return rollout, episodes

    def _state(self) -> list[torch.Tensor]:
        """The true state, if the learner reads it, with zeros for the slots that have no scene."""
        if not (space := self._learner.spaces.state):
            return []
        state = self.env.state()
        if state is None or (not space.is_table and state.shape[1:] != space.shape):
            raise PipelineError(f"The task's state must keep the shape {[*space.shape]}, in every phase too.")
        state = state.to(torch.float32, copy=True)
        state[self._scenes == EMPTY] = 0
        self._blame.check_state(state, self._scenes, self._lengths)
        return [state]

    def _start(self, slots: np.ndarray) -> Observation:
        scenes = self._schedule.take(len(slots))
        self._scenes[slots] = EMPTY
        return self._reset(slots[: len(scenes)], scenes)

    def _reset(self, slots: np.ndarray, scenes: np.ndarray) -> Observation:
        self._scenes[slots], self._returns[slots], self._lengths[slots] = scenes, 0, 0
        self._memory.clear(slots)
        observation = self.env.reset(slots, scenes)
        self._blame.check_observation(observation, self._scenes, self._lengths)
        return observation

    def state_dict(self) -> dict[str, Any]:
        return {
            "env": self.env.state_dict(),
            "observation": list(self._observation or ()),
            "memory": self._memory.values,
            "steps_taken": self._steps_taken,
            "slots": [torch.from_numpy(array) for array in (self._scenes, self._returns, self._lengths)],
        }

    def load_state_dict(self, state: dict[str, Any]) -> int:
        """Returns how many open episodes had to restart, because the environment cannot save its state."""
        self._steps_taken = state["steps_taken"]
        self._scenes, self._returns, self._lengths = (tensor.numpy().copy() for tensor in state["slots"])
        if not state["observation"]:
            return 0
        if state["env"] is None:
            running = np.flatnonzero(self._scenes != EMPTY)
            self._observation = self._reset(running, self._scenes[running])
            return len(running)
        self.env.load_state_dict(state["env"])
        self._observation = Observation(*state["observation"])
        self._memory.values = state.get("memory", self._memory.values)  # earlier snapshots are of policies with none
        return 0
