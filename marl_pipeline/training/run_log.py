"""A run's CSV logs. They are appended to at each checkpoint, and cut back to the last one on resuming."""

import os
import zlib
from typing import Any

import numpy as np
import pandas as pd

from marl_pipeline.core.files import replacing
from marl_pipeline.core.study import RunFolder
from marl_pipeline.core.tables import csv_text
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
                table = self._table(name, chunks)
                size, crc = self.marks[name]
                with self._folder.log(name).open("ab") as file:
                    file.write(text := csv_text(table, header=not size).encode())
                self.marks[name] = [size + len(text), zlib.crc32(text, crc)]
                chunks.clear()

    def _table(self, name: str, chunks: list[dict[str, Any]]) -> pd.DataFrame:
        """With the columns that the file began with. A row may leave some out."""
        keys = list(dict.fromkeys(key for chunk in chunks for key in chunk))
        if self.marks[name][0]:
            header = list(pd.read_csv(self._folder.log(name), nrows=0))
            late = [key for key in keys if key not in header]
            if late:
                self._widen(name, late)
            keys = header + late
        gaps = [np.full(np.size(next(iter(chunk.values()))), np.nan) for chunk in chunks]
        return pd.DataFrame(
            {key: np.hstack([chunk.get(key, gap) for chunk, gap in zip(chunks, gaps, strict=True)]) for key in keys}
        )

    def _widen(self, name: str, columns: list[str]) -> None:
        """A later phase of a curriculum can have further metrics, and so can a group that is seldom there."""
        earlier = pd.read_csv(self._folder.log(name), dtype=str, keep_default_na=False)
        text = earlier.assign(**dict.fromkeys(columns, "")).to_csv(index=False, lineterminator="\n").encode()
        with replacing(self._folder.log(name)) as draft:
            draft.write_bytes(text)
        self.marks[name] = [len(text), zlib.crc32(text)]
