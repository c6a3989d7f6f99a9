"""Which of the paths in an environment's options it writes to. Those are no data, so they stay out of a job's key."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from marl_pipeline.core.files import files_in, names_a_path

_reads: list[set[Path]] = []


class FileUse:
    """Made before the environment, and asked after it is closed."""

    def __init__(self, options: Any) -> None:
        self._texts, self._read = list(_texts_in(options)), set[Path]()
        self._before = self._stamps()

    def names_any(self) -> bool:
        return bool(self._stamps())

    @contextmanager
    def watching(self) -> Iterator[None]:
        if self._before:
            _listen()
        _reads.append(self._read)
        try:
            yield
        finally:
            _reads.pop()

    def written_and_read(self) -> tuple[list[str], list[Path]]:
        """The paths that it wrote to, and the files in those that may be data all the same."""
        after, written, data = self._stamps(), list[str](), list[Path]()
        for text, stamps in after.items():
            if stamps != (before := self._before.get(text)):
                written.append(text)
                kinds = {file.suffix for file, _ in stamps.items() ^ (before or {}).items()}
                kept = [file for file, _ in stamps.items() & (before or {}).items()]
                read = {_unnumbered(file) for file in kept if file.absolute() in self._read}
                data += [file for file in kept if file.suffix not in kinds or _unnumbered(file) in read]
        return written, sorted(data)

    def _stamps(self) -> dict[str, dict[Path, int]]:
        named = filter(names_a_path, self._texts)
        return {text: {file: file.stat().st_mtime_ns for file in files_in(Path(text))} for text in named}


def _unnumbered(file: Path) -> str:
    """Another episode may read day2.csv, where this one read day1.csv."""
    return re.sub(r"\d+", "", file.as_posix())


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(inner)


@cache  # a hook cannot be taken back
def _listen() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if _reads and event == "open" and isinstance(arguments[0], str | os.PathLike):
            _reads[-1].add(Path(arguments[0]).absolute())

    sys.addaudithook(note)
