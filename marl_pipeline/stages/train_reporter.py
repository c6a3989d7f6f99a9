"""How a training run tells the parent process of its progress: through the work folder."""

import time
from contextlib import suppress

from marl_pipeline.files import write_json
from marl_pipeline.stages.work_folder import WorkFolder
from marl_pipeline.training.record_book import RecordBook

PROGRESS_SECONDS = 0.5
RECENT_RECORDS = 3


class FileReporter:
    def __init__(self, work: WorkFolder) -> None:
        self._work, self._written = work, -PROGRESS_SECONDS
        self._start: tuple[float, int, int] | None = None

    def progress(self, episodes: int, steps: int, checkpoint: int, book: RecordBook) -> None:
        now = time.monotonic()
        then, first_episodes, first_steps = self._start = self._start or (now, episodes, steps)
        if now - self._written >= PROGRESS_SECONDS:
            self._written, seconds = now, max(now - then, 1e-9)
            rates = {
                "steps_per_second": (steps - first_steps) / seconds,
                "episodes_per_second": (episodes - first_episodes) / seconds,
            }
            records = [str(record) for record in [*book.records.values()][-RECENT_RECORDS:]]
            with suppress(PermissionError):  # Windows replaces no file that the parent is just reading
                write_json(
                    self._work.progress, {"episodes": episodes, "checkpoint": checkpoint, "records": records, **rates}
                )

    def note(self, text: str) -> None:
        with self._work.notes.open("a", encoding="utf-8") as notes:
            notes.write(f"{text}\n")
