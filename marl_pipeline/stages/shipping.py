"""The far end of a job on a cluster, and the files that travel each way."""

import os
import shutil
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from marl_pipeline.errors import PipelineError
from marl_pipeline.files import DRAFT, replacing
from marl_pipeline.stages.code_hash import installation
from marl_pipeline.stages.job import Job, prepare_worker
from marl_pipeline.stages.work_folder import WorkFolder
from marl_pipeline.stages.workers import describe_failure
from marl_pipeline.training.record_book import RECORD

SEND_SECONDS = 1.0
_WORK = WorkFolder(Path())  # for its files' names
_SUMMARY = _WORK.output.summary.name
_LAST = _WORK.progress.name, RECORD, _SUMMARY  # these vouch for other files, so they are written after them


class StudyFiles(NamedTuple):
    installation: dict[str, str]
    files: dict[str, bytes]  # plug-ins and what they read, by their paths from the study


class Changes(NamedTuple):
    written: dict[str, bytes]
    removed: set[str]


class Ending(NamedTuple):
    """An error travels as text, since a plug-in's exception class may not exist at the other end."""

    result: Any = None
    failure: str | None = None
    traceback: str = ""

    def unwrap(self) -> Any:
        if self.failure is None:
            return self.result
        error = PipelineError(self.failure)
        error.traceback = self.traceback  # type: ignore[attr-defined]
        raise error


def _versions(folder: Path) -> dict[str, tuple[int, int, int]]:
    found = {}
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names if name != _WORK.lock_file.name):
            with suppress(FileNotFoundError):
                if DRAFT not in (name := path.relative_to(folder).as_posix()):
                    found[name] = (status := path.stat()).st_ino, status.st_size, status.st_mtime_ns
    return found


def read_folder(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in _versions(folder)}


def apply(changes: Changes, folder: Path) -> None:
    for name in sorted(changes.written, key=lambda name: Path(name).name in _LAST):
        with replacing(folder / name) as draft:
            draft.write_bytes(changes.written[name])
    for name in changes.removed:
        (folder / name).unlink(missing_ok=True)
        if (parent := (folder / name).parent) != folder and parent.is_dir() and not any(parent.iterdir()):
            shutil.rmtree(parent)


def run_on_node(job: Job, files: dict[str, bytes], study: StudyFiles) -> Iterator[Changes | Ending]:
    if differences := [name for name, version in installation().items() if study.installation.get(name) != version]:
        yield Ending(failure=f"A Ray node has another version of {', '.join(differences)}. Install the same on all.")
        return
    prepare_worker()
    with TemporaryDirectory(prefix="marl-pipeline-") as scratch, ThreadPoolExecutor(1) as thread:
        depth = max((Path(name).parts.count("..") for name in study.files), default=0)
        home, folder = Path(scratch, *["study"] * (depth + 1)), Path(scratch, "job")
        home.mkdir(parents=True)
        apply(Changes(study.files, set()), home)
        apply(Changes(files, set()), folder)
        sent = _versions(folder)
        with chdir(home):
            work, ended = thread.submit(job.call, folder), False
            while not ended:
                ended = bool(wait([work], SEND_SECONDS).done)
                if job.writes:
                    yield _changes(folder, sent, ended)
    if error := work.exception():
        yield Ending(failure=describe_failure(error), traceback="".join(traceback.format_exception(error)))
    else:
        yield Ending(work.result())


def _changes(folder: Path, sent: dict[str, tuple[int, int, int]], ended: bool) -> Changes:
    """What differs from `sent`, which is brought up to date."""
    now = {name: version for name, version in _versions(folder).items() if ended or Path(name).name != _SUMMARY}
    changes = Changes({}, set(sent) - set(now))
    for name in now:
        if sent.get(name) != now[name]:
            with suppress(FileNotFoundError):  # replaced since it was listed
                changes.written[name], sent[name] = (folder / name).read_bytes(), now[name]
    for name in changes.removed:
        del sent[name]
    return changes
