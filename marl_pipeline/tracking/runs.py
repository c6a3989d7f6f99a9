"""One MLflow run for each training run, under a parent run for its variant."""

import subprocess
from pathlib import Path

import pandas as pd

from marl_pipeline.study import RunFolder
from marl_pipeline.tables import read_table
from marl_pipeline.tracking.keyed_run import KeyedRun
from marl_pipeline.tracking.store import Store
from marl_pipeline.training.settings import TrainingPlan

CURVE_POINTS = 100  # MLflow gets means over this many stretches of training; the files keep every row
_EPISODE_FIGURES = ["return", "length", "mean_speed", "crashed"]
_CURVE_FIGURES = ["return_mean", "return_std", "length_mean", "collision_rate", "mean_speed", "merged_share"]


class TrackedRun(KeyedRun):
    def __init__(self, store: Store, experiment: str, variant: str, key: str, plan: TrainingPlan) -> None:
        self.variant, self.plan = variant, plan
        curriculum = [phase.plain() for phase in plan.phases[:-1]]
        train = {name: value for name, value in plan.plain().items() if name not in ("seed", "learner", "phases")}
        train |= {"episodes": plan.episodes, "curriculum": curriculum}
        params = {"variant": variant, "task": plan.task.plain(), "learner": plan.learner.plain(), "train": train}
        self.parent = KeyedRun(store, experiment, params, variant, params, {"role": "variant", "variant": variant})
        self.parent.set_status("FINISHED")  # it only groups the seeds, and later holds their mean
        tags = {"role": "training", "variant": variant, "mlflow.parentRunId": self.parent.id, **_git_tags(store)}
        name = f"{variant} seed {plan.seed}"
        super().__init__(store, experiment, [key, variant], name, params | {"seed": plan.seed}, tags)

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
