"""One run's state in memory: the learner, the scenes of the current phase, and how far they have come."""

import math
from typing import Any, NamedTuple

import numpy as np

from marl_pipeline.errors import PipelineError
from marl_pipeline.policies.saved import load_policy
from marl_pipeline.seeding import SceneStream, learner_seed
from marl_pipeline.training.collector import Collector, Columns
from marl_pipeline.training.settings import TrainingPlan


class Iteration(NamedTuple):
    episodes: list[Columns]  # those that finished
    diagnostics: dict[str, float]  # empty before training starts


class Trainer:
    def __init__(self, plan: TrainingPlan) -> None:
        self.plan, self.episodes, self.steps = plan, 0, 0
        self.learner = plan.learner.build(plan.task.spaces(), learner_seed(plan.seed), plan.device)
        if plan.start_from:
            self.learner.start_from(load_policy(plan.start_from))
        self._enter_phase(0, first_scene=0)

    def iterate(self) -> Iteration:
        """Collect one rollout and learn from it."""
        if self.episodes == self.plan.phases[self.phase].until:
            self._enter_phase(self.phase + 1, self.collector.next_scene)
        settings, learner = self.plan.learner, self.learner
        learner.progress = self.episodes / self.plan.episodes
        left = self.plan.phases[self.phase].until - self.episodes
        rollout, finished = self.collector.collect(learner, settings.rollout_steps, left)

        diagnostics = learner.update(rollout) if self.episodes >= settings.warmup_episodes else {}
        for name, value in diagnostics.items():
            if not math.isfinite(value):
                raise PipelineError(f"Training diverged after {self.episodes} episodes: {name} is {value}.")
        # After the update, so that the learner saw the rollout as the policy that collected it did.
        features, _, alive = rollout.observation
        phase_start = self.plan.phases[self.phase - 1].until if self.phase else 0
        if learner.progress - phase_start / self.plan.episodes < settings.normalizer_share:
            learner.policy.normalizer.update(features.flatten(0, 2).index_select(0, alive.flatten().nonzero()[:, 0]))

        self.steps += int(alive.any(-1).sum())
        return Iteration([self._numbered(columns) for columns in finished], diagnostics)

    def _numbered(self, columns: Columns) -> Columns:
        count = len(columns["return"])
        self.episodes += count
        numbers = np.arange(self.episodes - count, self.episodes) + 1
        return {"episode": numbers, "phase": np.full(count, self.phase), **columns}

    def _enter_phase(self, phase: int, first_scene: int) -> None:
        env = self.plan.phases[phase].task.build(
            self.plan.learner.parallel_scenes, SceneStream("train", self.plan.seed)
        )
        self.phase, self.collector = phase, Collector(env, first_scene)

    def state_dict(self) -> dict[str, Any]:
        return {
            "counters": [self.phase, self.episodes, self.steps],
            "learner": self.learner.state_dict(),
            "collector": self.collector.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        phase, self.episodes, self.steps = state["counters"]
        self._enter_phase(phase, first_scene=0)
        self.learner.load_state_dict(state["learner"])
        self.collector.load_state_dict(state["collector"])
