"""Shows training as it goes: live bars in a terminal, and plain lines in a log."""

import time
from datetime import timedelta
from typing import Any, Self

from rich.progress import BarColumn, Progress, TaskID, TextColumn

from marl_pipeline.core.console import console, say
from marl_pipeline.core.metrics import CRASHED
from marl_pipeline.core.wording import amount
from marl_pipeline.pipeline.inputs import PlannedRun

LINE_SECONDS = 10  # between a run's lines in a log


class TrainingDisplay:
    def __init__(self) -> None:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=12),
            TextColumn("{task.fields[text]}", markup=False),
        )
        self._bars = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._ids: dict[str, TaskID] = {}
        self._last_line: dict[str, float] = {}
        self._told: dict[str, int] = {}

    def __enter__(self) -> Self:
        if console.is_terminal:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if console.is_terminal:
            self._bars.stop()

    def show(self, run: PlannedRun, progress: dict[str, Any], monitor: dict[str, float]) -> None:
        done, total, rate = progress["spent"], run.plan.budget, progress["spent_per_second"]
        left = str(timedelta(seconds=round((total - done) / rate))).removeprefix("0:") if rate else "--:--"
        text = f"{done:>{len(str(total))}}/{total}  {progress['steps_per_second']:>6,.0f} steps/s  {left} left"
        text += _scores(monitor) + _records(progress["records"])
        if run.label not in self._ids:
            self._ids[run.label] = self._bars.add_task(run.label, total=total, text=text)
        self._bars.update(self._ids[run.label], completed=done, text=text)
        if not console.is_terminal and rate and time.monotonic() - self._last_line.get(run.label, 0) > LINE_SECONDS:
            self._last_line[run.label] = time.monotonic()
            say(f"  {run.label}  {text}")

    def tell(self, run: PlannedRun, notes: list[str]) -> None:
        for note in notes[self._told.get(run.label, 0) :]:
            say(f"  {run.label}  {note}")
        self._told[run.label] = len(notes)

    def end(self, run: PlannedRun, finished: bool, monitor: dict[str, float], records: list[str]) -> None:
        if run.label in self._ids:
            self._bars.remove_task(self._ids.pop(run.label))
        say(f"  {run.label}  finished{_scores(monitor)}{_records(records)}" if finished else f"  {run.label}  failed")


def _records(recent: list[str]) -> str:
    return "".join(f"\n    record on {record}" for record in recent)


def _scores(monitor: dict[str, float]) -> str:
    if "return_mean" not in monitor:
        return ""
    crashes = f", {monitor[CRASHED.key]:.0%} crash" if CRASHED.key in monitor else ""
    return f"  validation {amount(monitor['return_mean'])}{crashes}"
