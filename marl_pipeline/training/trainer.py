"""One run's state in memory: the learner, the scenes of the current phase, and how far they have come."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.interfaces import StateSpace
from marl_pipeline.core.seeding import SceneStream, global_generators, learner_seed
from marl_pipeline.evaluation.cast import members_of
from marl_pipeline.evaluation.cast_batch import CastBatch
from marl_pipeline.learners.groups import GroupLearner
from marl_pipeline.policies.saved import load_critic_weights, load_policy
from marl_pipeline.tasks.blame import Blame
from marl_pipeline.tasks.settings import TaskSettings, environment_name, metrics_of
from marl_pipeline.training.collector import AnyLearner, Collector, Columns, Finished
from marl_pipeline.training.constraints import Constraints
from marl_pipeline.training.record_book import Record
from marl_pipeline.training.records import Records
from marl_pipeline.training.schedule import POOL_STREAM, FreshScenes, PoolScenes
from marl_pipeline.training.settings import TrainingPlan


class Iteration(NamedTuple):
    episodes: list[Columns]  # those that finished
    diagnostics: dict[str, float]  # empty before training starts


def _state_space(task: TaskSettings) -> StateSpace | None:
    with global_generators(0, 0), task.build(1, SceneStream("train")) as env:
        env.reset(np.arange(1), np.arange(1))
        state = env.state()
        return None if state is None else StateSpace(tuple(state.shape[1:]), env.state_is_table)


class Trainer:
    def __init__(self, plan: TrainingPlan, device: str | None = None) -> None:
        self.plan, self.episodes, self.steps, self.phase = plan, 0, 0, 0
        spaces = plan.task.spaces()
        spaces = replace(spaces, state=_state_space(plan.task)) if plan.learner.reads_state() else spaces
        given = spaces, learner_seed(plan.seed), device or plan.device
        self.learner: AnyLearner = (
            GroupLearner(plan.learner, plan.policy, *given) if plan.groups else plan.learner.build(*given)
        )
        if plan.start_from:
            start = Path(plan.start_from)
            saved: Any = load_policy(start, plan.learner.encoder.name)
            self.learner.start_from(saved, load_critic_weights(start))
        self._schedule = PoolScenes(plan.pool) if plan.pool else FreshScenes()
        self._constraints = Constraints(plan.learner.constraints, metrics_of(plan.task))
        self.collector = self._new_collector()
        self._records = Records(plan, self.collector.env.max_steps) if plan.pool else None

    @property
    def spent(self) -> int:
        """Of the budget."""
        return self.steps if self.plan.unit == "steps" else self.episodes

    def iterate(self, on_record: Callable[[Record], None] = lambda record: None) -> Iteration:
        """Collect one rollout and learn from it. `on_record` is called while the policy is the one that set it."""
        with global_generators(self.plan.seed, self.steps):
            return self._iterate(on_record)

    def _iterate(self, on_record: Callable[[Record], None]) -> Iteration:
        while self.spent >= self.plan.phases[self.phase].until:
            self._enter_phase(self.phase + 1)
        settings, learner, before = self.plan.learner, self.learner, self.spent
        learner.progress = before / self.plan.budget
        left, warming_up = self.plan.phases[self.phase].until - before, self.episodes < settings.warmup_episodes
        limits = (sys.maxsize, left) if self.plan.unit == "steps" else (left, math.inf)
        rollout, finished = self.collector.collect(settings.rollout_steps, *limits)
        alive = rollout.observation.alive
        steps = (self.steps + alive.any(-1).sum(-1).cumsum(0)).tolist()
        finished = [self._numbered(episodes, steps[episodes.step]) for episodes in finished]
        self.steps = steps[-1]
        if self._records and (records := self._records.take_in(rollout, finished)):
            for record in sorted(records, key=lambda record: record.episode):
                on_record(record)
            learner.imitate(self._records.demonstrations())

        if not alive.any():  # where agents come and go, a short rollout can miss them all
            return Iteration([episodes.columns for episodes in finished], {})
        if not learner.policy.settings.spaces.masked and not rollout.observation.legal[alive].all():
            learner.note_mask()
        stretch = learner.progress, self.spent / self.plan.budget
        rollout = self._constraints.charge(rollout, self.collector.contributions, finished, stretch, learner.decay)
        diagnostics = {}
        if warming_up:
            learner.warm_up(rollout)
        else:
            diagnostics = learner.update(rollout)
        for name, value in diagnostics.items():
            if not math.isfinite(value):
                raise PipelineError(f"Training diverged after {self.episodes} episodes: {name} is {value}.")
        # After the update, so that the learner saw the rollout as the policy that collected it did.
        phase_start = self.plan.phases[self.phase - 1].until if self.phase else 0
        if (before - phase_start) / self.plan.budget < settings.normalizer_share:
            learner.update_normalizers(rollout)
        diagnostics = diagnostics and diagnostics | self._constraints.diagnostics()
        return Iteration([episodes.columns for episodes in finished], diagnostics)

    def close(self) -> None:
        self.collector.env.close()

    def _numbered(self, finished: Finished, steps: int) -> Finished:
        count = len(finished.slots)
        self.episodes += count
        numbers = np.arange(self.episodes - count, self.episodes) + 1
        counts = {"episode": numbers} | ({"trained_steps": np.full(count, steps)} if self.plan.unit == "steps" else {})
        return finished._replace(columns={**counts, "phase": np.full(count, self.phase), **finished.columns})

    def _enter_phase(self, phase: int) -> None:
        self.close()
        self.learner.abandon_episodes()
        self.phase = phase
        self.collector = self._new_collector()

    def _new_collector(self) -> Collector:
        stream = SceneStream("train", POOL_STREAM if self.plan.pool else self.plan.seed)
        task = self.plan.phases[self.phase].task
        with global_generators(self.plan.seed, 0):
            env = (task.build if self.plan.pool else task.build_for_training)(self.plan.learner.parallel_scenes, stream)
            env.constrained = tuple(self.plan.learner.constraints)
            if self.plan.cast:
                env = CastBatch(env, task, self.plan.cast, stream, self.learner.policy)
            if isinstance(self.learner, GroupLearner):
                members = members_of(self.plan.groups, task.listed_agents()).values()
                self.learner.seats = [sorted({agent.seat for agent in agents}) for agents in members]
            return Collector(env, self._schedule, Blame(environment_name(task), stream), self.learner)

    def state_dict(self) -> dict[str, Any]:
        return {
            "counters": [self.phase, self.episodes, self.steps],
            "learner": self.learner.state_dict(),
            "masked": self.learner.policy.settings.spaces.masked,
            "constraints": self._constraints.state_dict(),
            "schedule": self._schedule.state_dict(),
            "collector": self.collector.state_dict(),
            "records": self._records.state_dict() if self._records else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> int:
        """Returns how many open episodes had to restart."""
        phase, self.episodes, self.steps = state["counters"]
        self._enter_phase(phase)
        self.learner.load_state_dict(state["learner"])
        if state.get("masked") and not self.learner.policy.settings.spaces.masked:
            self.learner.note_mask()
        self._constraints.load_state_dict(state.get("constraints", {}))
        self._schedule.load_state_dict(state["schedule"])
        if self._records:
            self._records.load_state_dict(state["records"])
            self.learner.imitate(self._records.demonstrations())
        if restarted := self.collector.load_state_dict(state["collector"]):
            self.learner.abandon_episodes()
        return restarted
