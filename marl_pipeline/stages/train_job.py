"""One training run in a worker process, and the folder in which it is kept between pipelines."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from marl_pipeline.errors import PipelineError
from marl_pipeline.files import read_json, write_json
from marl_pipeline.study import RunFolder
from marl_pipeline.training.settings import TrainingPlan

if TYPE_CHECKING:
    from marl_pipeline.training.loop import Monitor, OnProgress

PROGRESS_SECONDS = 0.5


@dataclass(frozen=True)
class WorkFolder:
    path: Path

    @property
    def output(self) -> RunFolder:
        return RunFolder(self.path / "output")

    @property
    def progress(self) -> Path:
        return self.path / "progress.json"

    @property
    def finished(self) -> bool:
        return self.output.record.is_file()

    def read_progress(self) -> dict[str, Any] | None:
        try:
            return dict(read_json(self.progress))
        except PipelineError:
            return None


def train_job(plan_values: dict[str, Any], work: WorkFolder) -> None:
    # Imported here, so that the parent process, which only watches, starts without torch.
    import torch

    from marl_pipeline.training.loop import train
    from marl_pipeline.training.resume import Snapshots

    plan = TrainingPlan.model_validate(plan_values)
    if plan.device != "cpu" and not torch.cuda.is_available():
        raise PipelineError(f"compute.device is {plan.device}, but torch finds no GPU. Set it to cpu.")
    with FileLock(work.path / "lock"):  # another study of this repository may be training the same run
        if not work.finished:
            train(plan, work.output, Snapshots(work.path / "snapshots"), _monitor(plan), _progress_writer(work))


def _monitor(plan: TrainingPlan) -> "Monitor | None":
    import copy

    from marl_pipeline.evaluation.rollout import evaluate
    from marl_pipeline.evaluation.settings import MAIN, Condition
    from marl_pipeline.evaluation.summary import summarize

    if not plan.monitor_episodes:
        return None
    condition = Condition(name=MAIN, task=plan.task, split="validation", episodes=plan.monitor_episodes)
    return lambda policy: summarize(evaluate(copy.deepcopy(policy).cpu(), condition))


def _progress_writer(work: WorkFolder) -> "OnProgress":
    start: dict[str, float] = {}

    def write(episodes: int, steps: int, checkpoint: int) -> None:
        now = time.monotonic()
        if not start:
            start.update(time=now, written=now - PROGRESS_SECONDS, episodes=episodes, steps=steps)
        if now - start["written"] >= PROGRESS_SECONDS:
            start["written"], seconds = now, max(now - start["time"], 1e-9)
            rates = {
                "steps_per_second": (steps - start["steps"]) / seconds,
                "episodes_per_second": (episodes - start["episodes"]) / seconds,
            }
            write_json(work.progress, {"episodes": episodes, "checkpoint": checkpoint, **rates})

    return write
