"""Trains one run to its end, saving a policy, the logs and a snapshot at each checkpoint."""

from collections.abc import Callable

from marl_pipeline.files import write_json
from marl_pipeline.policies.policy import Policy
from marl_pipeline.policies.saved import save_policy
from marl_pipeline.study import RunFolder
from marl_pipeline.training.resume import Snapshots
from marl_pipeline.training.run_log import RunLog
from marl_pipeline.training.settings import TrainingPlan
from marl_pipeline.training.trainer import Trainer

Monitor = Callable[[Policy], dict[str, float]]
OnProgress = Callable[[int, int, int], None]  # episodes, steps, the last checkpoint saved


def train(
    plan: TrainingPlan, folder: RunFolder, snapshots: Snapshots, monitor: Monitor | None, on_progress: OnProgress
) -> None:
    trainer = Trainer(plan)
    log, saved = _resume(trainer, folder, snapshots)
    for checkpoint in plan.checkpoints:
        if checkpoint <= saved:
            continue
        while trainer.episodes < checkpoint:
            on_progress(trainer.episodes, trainer.steps, saved)
            episodes, diagnostics = trainer.iterate()
            for columns in episodes:
                log.add("episodes", columns)
            if diagnostics:
                log.add("updates", {"episodes": trainer.episodes, "steps": trainer.steps, **diagnostics})

        # A checkpoint follows the update in which its count was reached, so the run may be a little past it.
        progress = {"checkpoint": checkpoint, "trained_episodes": trainer.episodes, "steps": trainer.steps}
        origin = {"run_seed": plan.seed, **progress, "task": plan.task.plain(), "learner": plan.learner.plain()}
        save_policy(trainer.learner.policy, folder.policy(checkpoint), origin)
        log.add("monitor", progress | (monitor(trainer.learner.policy) if monitor else {}))
        log.flush()
        snapshots.save(checkpoint, {"checkpoint": checkpoint, "logs": log.sizes, "trainer": trainer.state_dict()})
        saved = checkpoint
    write_json(folder.record, {"plan": plan.plain(), "steps": trainer.steps, "checkpoints": plan.checkpoints})
    snapshots.discard()


def _resume(trainer: Trainer, folder: RunFolder, snapshots: Snapshots) -> tuple[RunLog, int]:
    """Restore the newest snapshot whose logs are all still there. Returns the log and the last checkpoint saved."""
    for state in snapshots.intact():
        logs = {folder.log(name): size for name, size in state["logs"].items()}
        if all(path.is_file() and path.stat().st_size >= size for path, size in logs.items()):
            trainer.load_state_dict(state["trainer"])
            return RunLog(folder, state["logs"]), state["checkpoint"]
    snapshots.discard()
    return RunLog(folder), -1
