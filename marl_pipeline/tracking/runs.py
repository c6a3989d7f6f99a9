"""One MLflow run for each training run. Logging the same files again adds nothing."""

import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from marl_pipeline.files import digest_of
from marl_pipeline.settings import flattened
from marl_pipeline.study import RunFolder
from marl_pipeline.tables import read_table
from marl_pipeline.tracking.store import Store
from marl_pipeline.training.settings import TrainingPlan

CURVE_POINTS = 100  # MLflow gets means over this many stretches of training; the files keep every row
_EPISODE_FIGURES = ["return", "length", "mean_speed", "crashed"]
_CURVE_FIGURES = ["return_mean", "return_std", "length_mean", "collision_rate", "mean_speed", "merged_share"]


class TrackedRun:
    def __init__(self, store: Store, experiment: str, variant: str, key: str, plan: TrainingPlan) -> None:
        self.client, self.variant, self.plan = store.client, variant, plan
        self.experiment_id = store.experiment_id(experiment)
        tags = {"run_key": digest_of([key, variant]), "variant": variant, "seed": str(plan.seed)}
        found = self.client.search_runs([self.experiment_id], f"tags.run_key = '{tags['run_key']}'", max_results=1)
        name = f"{variant} seed {plan.seed}"
        run = found[0] if found else self.client.create_run(self.experiment_id, None, tags | _git_tags(store), name)
        self.id, self.tags, self.status = run.info.run_id, dict(run.data.tags), run.info.status
        self._metrics, self._last_steps = dict(run.data.metrics), dict[str, int]()
        if not run.data.params:
            self._log_params()

    def set_status(self, status: str) -> None:
        if status != self.status:
            (self.client.update_run if status == "RUNNING" else self.client.set_terminated)(self.id, status)
            self.status = status

    def set_tags(self, tags: Mapping[str, Any]) -> None:
        from mlflow.entities import RunTag

        changed = {name: str(value) for name, value in tags.items() if self.tags.get(name) != str(value)}
        self.client.log_batch(self.id, tags=[RunTag(*tag) for tag in changed.items()])
        self.tags |= changed

    def log_training(self, folder: RunFolder, checkpoint: int) -> None:
        """Log the training curves as far as a checkpoint. Steps are episodes."""
        width, budget = max(self.plan.episodes // CURVE_POINTS, 1), self.plan.episodes
        for log, count, prefix in (("episodes", "episode", "train"), ("updates", "episodes", "learner")):
            if len(rows := read_table(folder.log(log))):
                figures = rows.filter(_EPISODE_FIGURES) if log == "episodes" else rows.drop(columns=[count, "steps"])
                stretch_ends = (-(-rows[count] // width) * width).clip(upper=budget)
                means = figures.groupby(stretch_ends).mean()
                # Until the end, more updates may yet fall in the stretch that closes at the checkpoint.
                self.log_curves(prefix, means[(means.index < checkpoint) | (checkpoint == budget)])
        monitor = read_table(folder.log("monitor"))
        self.log_checkpoint_curves("monitor", monitor[monitor["checkpoint"] <= checkpoint])

    def log_checkpoint_curves(self, prefix: str, summaries: pd.DataFrame) -> None:
        self.log_curves(prefix, summaries.set_index("checkpoint").filter(_CURVE_FIGURES))

    def log_curves(self, prefix: str, curves: pd.DataFrame) -> None:
        """Log the points, indexed by step, that lie past those which the run already has."""
        points = []
        for column, values in curves.items():
            name = f"{prefix}/{column}"
            new = values[values.index > self._last_step(name)]
            points += [(name, value, step) for step, value in new.items()]
            self._last_steps[name] = max(self._last_steps[name], *new.index, -1)
        self._log(points)

    def log_figures(self, figures: Mapping[str, float]) -> None:
        """Single values. MLflow shows the latest, so a figure that has changed is simply logged again."""
        self._log([(name, value, 0) for name, value in figures.items() if self._metrics.get(name) != value])

    def _last_step(self, name: str) -> int:
        if name not in self._last_steps:
            history = self.client.get_metric_history(self.id, name) if name in self._metrics else []
            self._last_steps[name] = max((point.step for point in history), default=-1)
        return self._last_steps[name]

    def _log(self, points: list[tuple[str, float, int]]) -> None:
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        self.client.log_batch(self.id, [Metric(name, float(value), now, int(step)) for name, value, step in points])

    def _log_params(self) -> None:
        from mlflow.entities import Param

        plan = self.plan
        train = plan.plain() | {"episodes": plan.episodes, "curriculum": [phase.plain() for phase in plan.phases[:-1]]}
        values = {"variant": self.variant, "task": plan.task.plain(), "learner": train.pop("learner"), "train": train}
        del train["phases"]
        self.client.log_batch(self.id, params=[Param(name, str(value)) for name, value in flattened(values).items()])


def _git_tags(store: Store) -> dict[str, str]:
    commit = _git(store.database.parent, "rev-parse", "--verify", "HEAD")
    if not commit:
        return {}
    changed = _git(store.database.parent, "status", "--porcelain", "--untracked-files=no")
    return {"mlflow.source.git.commit": commit, "git_uncommitted_changes": str(bool(changed)).lower()}


def _git(folder: Path, *arguments: str) -> str:
    try:
        return subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, text=True, check=True
        ).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return ""
