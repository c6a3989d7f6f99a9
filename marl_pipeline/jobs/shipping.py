"""The far end of a job on a cluster, and the files that travel each way."""

import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from marl_pipeline.core.files import DRAFT, replacing
from marl_pipeline.jobs.executors import prepare_worker
from marl_pipeline.jobs.job import LOCK, MANIFEST, Failure, Job, carry_out
from marl_pipeline.training.record_book import RECORD

SEND_SECONDS = 1.0
_AT_THE_END = "run.json", MANIFEST
_LAST = "progress.json", RECORD, *_AT_THE_END  # these vouch for other files, so they are written after them, in turn
Files = dict[str, bytes]  # by relative path


class Changes(NamedTuple):
    written: dict[str, bytes]
    removed: set[str]


def _versions(folder: Path) -> dict[str, tuple[int, int, int]]:
    found = {}
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names if name != LOCK):
            with suppress(FileNotFoundError):
                if DRAFT not in (name := path.relative_to(folder).as_posix()):
                    found[name] = (status := path.stat()).st_ino, status.st_size, status.st_mtime_ns
    return found


def read_folder(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in _versions(folder)}


def apply(changes: Changes, folder: Path) -> None:
    for name in sorted(
        changes.written, key=lambda name: _LAST.index(Path(name).name) if Path(name).name in _LAST else -1
    ):
        with replacing(folder / name) as draft:
            draft.write_bytes(changes.written[name])
    for name in changes.removed:
        (folder / name).unlink(missing_ok=True)
        if (parent := (folder / name).parent) != folder and parent.is_dir() and not any(parent.iterdir()):
            shutil.rmtree(parent)


def run_on_node(job: Job, files: Files, source: Files | None, study: Files) -> Iterator[Changes | Failure | None]:
    """The job itself checks that this node has the same code and libraries."""
    prepare_worker()
    with TemporaryDirectory(prefix="marl-pipeline-") as scratch, ThreadPoolExecutor(1) as thread:
        depth = max((Path(name).parts.count("..") for name in study), default=0)
        home, folder, read = Path(scratch, *["study"] * (depth + 1)), Path(scratch, "job"), Path(scratch, "source")
        for place, sent_files in ((home, study), (folder, files), (read, source or {})):
            place.mkdir(parents=True)
            apply(Changes(sent_files, set()), place)
        sent = _versions(folder)
        with chdir(home):
            work, ended = thread.submit(carry_out, job, folder, read), False
            while not ended:
                ended = bool(wait([work], SEND_SECONDS).done)
                yield _changes(folder, sent, ended)
    yield work.result()


def _changes(folder: Path, sent: dict[str, tuple[int, int, int]], ended: bool) -> Changes:
    """What differs from `sent`, which is brought up to date."""
    now = {name: version for name, version in _versions(folder).items() if ended or Path(name).name not in _AT_THE_END}
    changes = Changes({}, set(sent) - set(now))
    for name in now:
        if sent.get(name) != now[name]:
            with suppress(FileNotFoundError):  # replaced since it was listed
                changes.written[name], sent[name] = (folder / name).read_bytes(), now[name]
    for name in changes.removed:
        del sent[name]
    return changes
