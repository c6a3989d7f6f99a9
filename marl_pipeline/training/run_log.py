"""A run's CSV logs. They are appended to at each checkpoint, and cut back to the last one on resuming."""

import os
import zlib
from typing import Any

import numpy as np
import pandas as pd

from marl_pipeline.study import RunFolder
from marl_pipeline.tables import csv_text
from marl_pipeline.training.integrity import Marks

LOGS = ("episodes", "updates", "monitor")


class RunLog:
    def __init__(self, folder: RunFolder, marks: Marks | None = None) -> None:
        self._folder = folder
        self.marks = marks or {name: [0, 0] for name in LOGS}
        self._pending: dict[str, list[dict[str, Any]]] = {name: [] for name in LOGS}
        folder.path.mkdir(parents=True, exist_ok=True)
        for name, (size, _) in self.marks.items():
            folder.log(name).touch()
            os.truncate(folder.log(name), size)

    def add(self, name: str, columns: dict[str, Any]) -> None:
        """Add one row of values, or several rows as arrays."""
        self._pending[name].append(columns)

    def flush(self) -> None:
        for name, chunks in self._pending.items():
            if chunks:
                table = pd.DataFrame({key: np.hstack([chunk[key] for chunk in chunks]) for key in chunks[0]})
                size, crc = self.marks[name]
                with self._folder.log(name).open("ab") as file:
                    file.write(text := csv_text(table, header=not size).encode())
                self.marks[name] = [size + len(text), zlib.crc32(text, crc)]
                chunks.clear()
