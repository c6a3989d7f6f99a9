"""Snapshots from which a stopped run goes on exactly."""

import hashlib
import io
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from marl_pipeline.files import replacing

KEPT = 2  # so that a damaged snapshot costs one interval, not the run
_CHECKSUM_BYTES = 32


class Snapshots:
    """They lie under the key of the run's settings and code, so no other version ever reads them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def save(self, checkpoint: int, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save(state, buffer)
        with replacing(self._folder / f"{checkpoint:09d}.state") as draft:
            draft.write_bytes(hashlib.sha256(buffer.getbuffer()).digest() + buffer.getbuffer())
        for old in self._newest_first()[KEPT:]:
            old.unlink()

    def intact(self) -> Iterator[dict[str, Any]]:
        """Newest first."""
        for path in self._newest_first():
            stored = path.read_bytes()
            checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                yield torch.load(io.BytesIO(payload), map_location="cpu", weights_only=True)

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _newest_first(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]*.state"), reverse=True)
