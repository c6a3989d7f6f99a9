"""Trains one run to its end, saving a policy, the logs and a snapshot at each checkpoint."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, Protocol

from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.study import RunFolder
from marl_pipeline.learners.groups import GroupLearner
from marl_pipeline.policies.saved import save_policy
from marl_pipeline.training.integrity import damage, mark_finished
from marl_pipeline.training.record_book import Record, RecordBook
from marl_pipeline.training.resume import Snapshots
from marl_pipeline.training.run_log import RunLog
from marl_pipeline.training.settings import TrainingPlan
from marl_pipeline.training.trainer import Trainer


class Reporter(Protocol):
    def progress(self, spent: int, steps: int, checkpoint: int, book: RecordBook) -> None:
        """Called before each rollout, with how much of the budget is spent, and the last checkpoint saved."""

    def note(self, text: str) -> None:
        """Something that the user should be told once."""


def train(
    plan: TrainingPlan,
    folder: RunFolder,
    snapshots: Snapshots,
    on_checkpoint: Callable[[int], None] | None,
    reporter: Reporter,
    device: str | None = None,
    until: int | None = None,
    plug_ins: dict[str, Any] | None = None,
) -> None:
    """With `until`, it pauses at that checkpoint, and a later call goes on from there.

    `plug_ins` has the fingerprints that each saved policy keeps.
    """
    with closing(Trainer(plan, device)) as trainer:
        log, saved = _resume(trainer, folder, snapshots, reporter)
        book, learner = RecordBook(folder.records), trainer.learner
        recipe = {"task": plan.task.plain(), "learner": plan.learner.plain(), "plug_ins": plug_ins or {}}
        recipe |= {"frozen": plan.cast.stored()} if plan.cast and plan.cast.frozen else {}

        def origin(progress: dict[str, int]) -> dict[str, Any]:
            return {"run_seed": plan.seed, **progress, **recipe}

        def keep(record: Record) -> None:
            book.enter(record, lambda path: save_policy(learner.policy, path, origin({"checkpoint": record.episode})))

        for checkpoint in (later for later in plan.checkpoints if later > saved):
            if until is not None and checkpoint > until:
                return
            while trainer.spent < checkpoint:
                reporter.progress(trainer.spent, trainer.steps, saved, book)
                episodes, diagnostics = trainer.iterate(keep)
                for columns in episodes:
                    log.add("episodes", columns)
                if diagnostics:
                    log.add("updates", {"episodes": trainer.episodes, "steps": trainer.steps, **diagnostics})

            if not all(weights.isfinite().all() for weights in learner.policy.state_dict().values()):
                raise PipelineError(f"Training diverged after {trainer.episodes} episodes: the weights are not finite.")
            # A checkpoint follows the update in which its count was reached, so the run may be a little past it.
            progress = {"checkpoint": checkpoint, "trained_episodes": trainer.episodes, "steps": trainer.steps}
            save_policy(learner.policy, folder.policy(checkpoint), origin(progress), learner.critic)
            log.add("monitor", progress)
            if on_checkpoint:
                on_checkpoint(checkpoint)
            log.flush()
            on_disk = {"checkpoint": checkpoint, "logs": log.marks, "records": book.scores}
            snapshots.save(checkpoint, on_disk | {"trainer": trainer.state_dict()})
            saved = checkpoint
    if trainer.episodes < plan.learner.warmup_episodes:
        raise PipelineError(
            f"Nothing was learnt: only {trainer.episodes:,} episodes ended within train.steps, and updates start after "
            f"learner.warmup_episodes, which is {plan.learner.warmup_episodes:,}."
        )
    first = next(iter(learner.learners.values())) if isinstance(learner, GroupLearner) else learner
    mark_finished(folder, plan, type(first).__name__, trainer.steps, log.marks, book.scores)
    snapshots.discard()


def _resume(trainer: Trainer, folder: RunFolder, snapshots: Snapshots, reporter: Reporter) -> tuple[RunLog, int]:
    """Restore the newest snapshot whose files are all intact. Returns the log and the last checkpoint saved."""
    for name, state in snapshots.newest_first():
        if state is None:
            reporter.note(f"the snapshot {name} is damaged, so an earlier point is used")
            continue
        saved = state["checkpoint"]
        so_far = [checkpoint for checkpoint in trainer.plan.checkpoints if checkpoint <= saved]
        if problem := damage(folder, so_far, state["logs"], state["records"]):
            reporter.note(f"{problem}, so it cannot go on from checkpoint {saved:,}")
            continue
        restarted = trainer.load_state_dict(state["trainer"])
        reporter.note(f"going on from checkpoint {saved:,}")
        if restarted:
            reporter.note(
                f"this environment cannot save its state, so {restarted} open episodes restart, "
                "and the run will differ from an unbroken one"
            )
        return RunLog(folder, state["logs"]), saved
    snapshots.discard()
    return RunLog(folder), -1
