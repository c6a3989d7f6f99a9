"""Reads a settings file as text, as DVC does: UTF-8, with any line endings."""

from pathlib import Path

from marl_pipeline.core.errors import PipelineError

MAX_FILE_BYTES = 250_000
BOM = "\ufeff"


def read_verbatim(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise PipelineError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise PipelineError(f"{path} is larger than {MAX_FILE_BYTES // 1000} kB, the limit for a settings file.")
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise PipelineError(f"{path}:{line}: not UTF-8 text. Save the file as UTF-8.") from None


def read_text(path: Path) -> str:
    """Without a byte-order mark, and with each line ending in a line feed."""
    return read_verbatim(path).removeprefix(BOM).replace("\r\n", "\n").replace("\r", "\n")
