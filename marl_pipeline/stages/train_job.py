"""One training run in a worker process."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import Timeout

from marl_pipeline.errors import PipelineError
from marl_pipeline.interfaces import EVENTS
from marl_pipeline.stages.code_hash import training_code
from marl_pipeline.stages.train_reporter import FileReporter
from marl_pipeline.stages.work_folder import WorkFolder
from marl_pipeline.training.settings import TrainingPlan

if TYPE_CHECKING:
    from marl_pipeline.training.loop import Monitor


def train_job(plan_values: dict[str, Any], folder: Path, code: str | None = None, device: str | None = None) -> None:
    """`code` is the hash under which the folder keeps the run."""
    # Imported here, so that the parent process, which only watches, starts without torch.
    from marl_pipeline.training.loop import train
    from marl_pipeline.training.resume import Snapshots

    plan, work = TrainingPlan.model_validate(plan_values), WorkFolder(folder)
    if code and code != training_code(plan):
        raise PipelineError("Its code has changed since `resolve` ran. Run the whole pipeline again.")
    check_device(device := device or plan.device)
    reporter, lock = FileReporter(work), work.lock()
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        reporter.note("waiting for another process, which is training the same run")
        held = lock.acquire()
    with held:
        if not work.finished:
            train(plan, work.output, Snapshots(work.path / "snapshots"), _monitor(plan), reporter, device)


def check_device(device: str) -> None:
    if device != "cpu":
        import torch

        if (torch.device(device).index or 0) >= (count := torch.cuda.device_count()):
            found = f"only {count}" if count else "no GPU"
            raise PipelineError(
                f"compute.device is {device}, but torch {torch.__version__} finds {found}. Set it to cpu."
            )


def _monitor(plan: TrainingPlan) -> "Monitor | None":
    import copy

    from marl_pipeline.evaluation.rollout import evaluate
    from marl_pipeline.evaluation.settings import MAIN, Condition
    from marl_pipeline.evaluation.summary import summarize

    if not plan.monitor_episodes:
        return None
    condition = Condition(name=MAIN, task=plan.task, split="validation", episodes=plan.monitor_episodes)
    late = set(EVENTS) - set(plan.task.metric_names())  # the log cannot gain a column halfway
    return lambda policy: summarize(
        evaluate(copy.deepcopy(policy).cpu().eval(), condition).drop(columns=late, errors="ignore")
    )
