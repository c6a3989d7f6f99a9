"""A run's CSV logs. They are appended to at each checkpoint, and cut back to the last one on resuming."""

import os
from typing import Any

import numpy as np
import pandas as pd

from marl_pipeline.study import RunFolder
from marl_pipeline.tables import csv_text

LOGS = ("episodes", "updates", "monitor")


class RunLog:
    def __init__(self, folder: RunFolder, sizes: dict[str, int] | None = None) -> None:
        self._folder = folder
        self.sizes = sizes or dict.fromkeys(LOGS, 0)
        self._pending: dict[str, list[dict[str, Any]]] = {name: [] for name in LOGS}
        folder.path.mkdir(parents=True, exist_ok=True)
        for name, size in self.sizes.items():
            folder.log(name).touch()
            os.truncate(folder.log(name), size)

    def add(self, name: str, columns: dict[str, Any]) -> None:
        """Add one row of values, or several rows as arrays."""
        self._pending[name].append(columns)

    def flush(self) -> None:
        for name, chunks in self._pending.items():
            if chunks:
                table = pd.DataFrame({key: np.hstack([chunk[key] for chunk in chunks]) for key in chunks[0]})
                with self._folder.log(name).open("ab") as file:
                    file.write(csv_text(table, header=not self.sizes[name]).encode())
                    self.sizes[name] = file.tell()
                chunks.clear()
