"""One training run as a job. Only its worker imports torch."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.files import digest_of, read_json, write_json
from marl_pipeline.core.overrides import flattened
from marl_pipeline.core.study import RunFolder
from marl_pipeline.jobs.components import TRAINING, keyed
from marl_pipeline.jobs.dependencies import Dependencies, Reader, unchanged
from marl_pipeline.jobs.job import OUTPUT, Job, empty, note
from marl_pipeline.jobs.plug_in_prints import plain_prints
from marl_pipeline.policies.card import read_card
from marl_pipeline.tasks.extras import Description
from marl_pipeline.training.integrity import damage, damage_since_finishing
from marl_pipeline.training.record_book import RecordBook
from marl_pipeline.training.settings import TrainingPlan

PROGRESS = "progress.json"
PROGRESS_SECONDS = 0.5
RECENT_RECORDS = 3


def training_dependencies(reader: Reader, plan: TrainingPlan) -> Dependencies:
    earlier = {f"train.curriculum.{index}.task": phase.task for index, phase in enumerate(plan.phases[:-1])}
    start = {"train.start_from": Path(plan.start_from)} if plan.start_from else {}
    return reader.of_job(
        [TRAINING], {"task": plan.task, "learner": plan.learner, "train": plan.cast, **earlier, **start}
    )


def run_key(plan: TrainingPlan, dependencies: Dependencies) -> str:
    """Runs with the same one have the same files. The monitor only watches, so it is no part of it."""
    return digest_of([keyed(plan.model_copy(update={"monitor_episodes": 0})), dependencies.digest])


@dataclass(frozen=True, kw_only=True)
class TrainingJob(Job):
    """Trains the run and monitors each checkpoint. If the run is there already, it only does the monitoring."""

    kind = "runs"

    plan: str
    device: str
    until: int | None = None  # the checkpoint at which it pauses
    monitor: str | None  # the file of the monitor's scores, named after all that they depend on

    @classmethod
    def of(
        cls, name: str, variant: str, plan: TrainingPlan, dependencies: Dependencies, scoring_code: str, on_ray: bool
    ) -> Self:
        values = plan.plain()
        *earlier, last = values.pop("phases")
        train = {key: value for key, value in values.items() if key not in ("learner", "monitor_episodes", "device")}
        train |= {plan.unit: last["until"], "curriculum": earlier, "pool": digest_of(train["pool"])}
        return cls(
            stage="train",
            name=name,
            key=run_key(plan, dependencies),
            settings=flattened(
                {"task": last["task"], "learner": values["learner"], "train": train, "compute.device": plan.device}
            ),
            dependencies=dependencies,
            task=json.dumps(last["task"]),
            size=plan.budget,
            pace=f"training {plan.learner.name} on {Description.of(plan.task).caption()}"
            + (", by steps" if plan.unit == "steps" else ""),
            unit=plan.unit,
            run=(variant, plan.seed),
            gpu=plan.device != "cpu",
            plan=json.dumps(plan.plain()),
            device=plan.device.partition(":")[0] if on_ray else plan.device,  # Ray shows a job one GPU, as number 0
            monitor=f"monitor-{plan.monitor_episodes}-{scoring_code}.jsonl" if plan.monitor_episodes else None,
        )

    def perform(self, folder: Path, source: Path | None) -> dict[str, Any]:
        from marl_pipeline.training.loop import train
        from marl_pipeline.training.resume import Snapshots

        plan, output = TrainingPlan.model_validate_json(self.plan), RunFolder(folder / OUTPUT)
        with unchanged(self.dependencies.digests, lambda reader: training_dependencies(reader, plan)) as recheck:

            def on_checkpoint(checkpoint: int) -> None:
                if self.monitor:
                    self._monitor(plan, folder, checkpoint)
                recheck()  # before the snapshot, from which a later run would go on

            # Without its manifest, nothing has checked the run's files.
            if output.summary.is_file() and (problem := damage_since_finishing(output)):
                empty(folder)
                note(folder, f"starts again, since {problem}")
            if not output.summary.is_file():
                check_device(self.device)
                unwatched = plan.model_copy(update={"monitor_episodes": 0})
                snapshots = Snapshots(folder / "snapshots")
                prints = plain_prints(plan.task, plan.learner.encoder, plan.cast)
                train(unwatched, output, snapshots, on_checkpoint, _Reporter(folder), self.device, self.until, prints)
            reached = [checkpoint for checkpoint in plan.checkpoints if checkpoint <= (self.until or plan.budget)]
            policies, monitored = policies_of(output, reached), self.monitored(folder)
            for checkpoint in reached:
                if self.monitor and policies[str(checkpoint)] not in monitored:
                    on_checkpoint(checkpoint)
        return {"policies": policies}

    def _monitor(self, plan: TrainingPlan, folder: Path, checkpoint: int) -> None:
        from marl_pipeline.evaluation.rollout import monitor

        saved = RunFolder(folder / OUTPUT).policy(checkpoint)
        self.note_monitored(
            folder, checkpoint, monitor(plan.learner.encoder, saved, plan.task, plan.monitor_episodes, plan.cast)
        )

    def note_monitored(self, folder: Path, checkpoint: int, summary: dict[str, float]) -> None:
        identity = read_card(RunFolder(folder / OUTPUT).policy(checkpoint)).identity
        with (folder / str(self.monitor)).open("a", encoding="utf-8") as file:  # a killed one may have left half a line
            file.write(f"\n{json.dumps([identity, checkpoint, summary])}")

    def monitor_entries(self, folder: Path) -> list[tuple[str, int, dict[str, float]]]:
        """Each policy's identity, its checkpoint and its summary, oldest first."""
        entries, file = [], folder / str(self.monitor)
        for line in file.read_bytes().splitlines() if file.is_file() else ():
            with suppress(ValueError):
                entries.append(json.loads(line))
        return entries

    def monitored(self, folder: Path) -> dict[str, dict[str, float]]:
        return {identity: summary for identity, _, summary in self.monitor_entries(folder)}

    def is_complete(self, folder: Path, manifest: dict[str, Any]) -> bool:
        return not self.monitor or set(manifest["policies"].values()) <= self.monitored(folder).keys()

    def damage(self, folder: Path, manifest: dict[str, Any]) -> str | None:
        return damage_since_finishing(RunFolder(folder / OUTPUT))


@dataclass(frozen=True, kw_only=True)
class TrialJob(TrainingJob):
    """A run as far as a checkpoint. A job with the same key and a later one goes on from there."""

    kind = "trials"

    def is_complete(self, folder: Path, manifest: dict[str, Any]) -> bool:
        return str(self.until) in manifest["policies"]

    def damage(self, folder: Path, manifest: dict[str, Any]) -> str | None:
        return damage(RunFolder(folder / OUTPUT), map(int, manifest["policies"]), {}, {})


def policies_of(run: RunFolder, checkpoints: list[int]) -> dict[str, str]:
    return {str(checkpoint): read_card(run.policy(checkpoint)).identity for checkpoint in checkpoints}


def check_device(device: str) -> None:
    if device != "cpu":
        import torch

        if (torch.device(device).index or 0) >= (count := torch.cuda.device_count()):
            found = f"only {count}" if count else "no GPU"
            raise PipelineError(
                f"compute.device is {device}, but torch {torch.__version__} finds {found}. Set it to cpu."
            )


def read_progress(folder: Path) -> dict[str, Any] | None:
    with suppress(PipelineError, PermissionError):
        return dict(read_json(folder / PROGRESS))
    return None


class _Reporter:
    """Tells the parent process through the job's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._written = folder, -PROGRESS_SECONDS
        self._start: tuple[float, int, int] | None = None

    def progress(self, spent: int, steps: int, checkpoint: int, book: RecordBook) -> None:
        now = time.monotonic()
        then, first_spent, first_steps = self._start = self._start or (now, spent, steps)
        if now - self._written >= PROGRESS_SECONDS:
            self._written, seconds = now, max(now - then, 1e-9)
            rates = {
                "steps_per_second": (steps - first_steps) / seconds,
                "spent_per_second": (spent - first_spent) / seconds,
            }
            records = [str(record) for record in [*book.records.values()][-RECENT_RECORDS:]]
            with suppress(PermissionError):  # Windows replaces no file that the parent is just reading
                write_json(
                    self._folder / PROGRESS,
                    {"spent": spent, "checkpoint": checkpoint, "records": records, **rates},
                )

    def note(self, text: str) -> None:
        note(self._folder, text)
