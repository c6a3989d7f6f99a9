"""Each instance's best episode so far, in memory: what the imitation loss learns from."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from marl_pipeline.learners.base import Demonstrations, Rollout
from marl_pipeline.training.collector import Finished
from marl_pipeline.training.record_book import Record
from marl_pipeline.training.settings import TrainingPlan


class Records:
    def __init__(self, plan: TrainingPlan, max_steps: int) -> None:
        self._task, self._max_steps = plan.task, max_steps
        self._names = {instance.scene: instance.name for instance in plan.pool}
        self._scores: dict[str, float] = {}
        self._decisions: dict[str, list[Tensor]] = {}  # by instance, the columns of `Demonstrations`
        self._recent: list[list[Tensor]] = []  # enough past rollouts to hold any open episode from its start

    def take_in(self, rollout: Rollout, episodes: list[Finished]) -> list[Record]:
        """Add `instance`, `solved` and `record` to the episodes' columns. Returns each instance's new record."""
        self._recent.append([tensor.cpu() for tensor in (*rollout.observation, rollout.actions)])
        new: dict[str, Record] = {}
        for finished in episodes:
            columns, names = finished.columns, [self._names[scene] for scene in finished.scenes.tolist()]
            if (solved := self._task.solved(columns)) is not None:
                flags = np.asarray(solved)  # NaN where the task cannot say
                columns["solved"] = flags.astype(np.int64) if np.isfinite(flags).all() else flags
            flags = np.zeros(len(names), np.int64)
            for row, name in enumerate(names):
                if columns["return"][row] > self._scores.get(name, -np.inf):
                    new[name], flags[row] = self._record(name, finished, row, len(rollout.actions)), 1
            columns |= {"instance": np.array(names, object), "record": flags}
        while sum(len(actions) for *_, actions in self._recent[1:]) >= self._max_steps:
            del self._recent[0]
        return list(new.values())

    def _record(self, name: str, finished: Finished, row: int, rollout_steps: int) -> Record:
        outcomes = {key: values.tolist()[row] for key, values in finished.columns.items()}
        fields = [
            torch.cat([part[:, finished.slots[row]] for part in parts]) for parts in zip(*self._recent, strict=True)
        ]
        end = len(fields[0]) - rollout_steps + finished.step + 1
        features, legal, alive, actions = (field[end - outcomes["length"] : end] for field in fields)
        actions = actions.clamp(-1, 1) if actions.is_floating_point() else actions
        self._scores[name], self._decisions[name] = outcomes["return"], [features[alive], legal[alive], actions[alive]]
        listed = [
            [action if there else None for action, there in zip(*step, strict=True)]
            for step in zip(actions.tolist(), alive.tolist(), strict=True)
        ]
        score, episode, scene = outcomes.pop("return"), outcomes.pop("episode"), int(finished.scenes[row])
        outcomes = {key: None if pd.isna(value) else value for key, value in outcomes.items() if key != "phase"}
        return Record(instance=name, scene=scene, score=score, episode=episode, outcomes=outcomes, actions=listed)

    def demonstrations(self) -> Demonstrations | None:
        columns = zip(*self._decisions.values(), strict=True)
        return Demonstrations(*map(torch.cat, columns)) if self._decisions else None

    def state_dict(self) -> dict[str, Any]:
        return {"scores": self._scores, "decisions": self._decisions, "recent": self._recent}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._scores, self._decisions, self._recent = state["scores"], state["decisions"], state["recent"]
