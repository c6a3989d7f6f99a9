"""The folder in which a run is kept between pipelines, under the key of its settings and code."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock

from marl_pipeline.errors import PipelineError
from marl_pipeline.files import read_json, replacing
from marl_pipeline.stages.inputs import PlannedRun
from marl_pipeline.study import RunFolder, Study
from marl_pipeline.training.integrity import damage_since_finishing


@dataclass(frozen=True)
class WorkFolder:
    path: Path

    @classmethod
    def of(cls, study: Study, key: str) -> "WorkFolder":
        return cls(study.saved_runs / key)

    @property
    def output(self) -> RunFolder:
        return RunFolder(self.path / "output")

    @property
    def about(self) -> Path:
        return self.path / "about.json"

    @property
    def progress(self) -> Path:
        return self.path / "progress.json"

    @property
    def notes(self) -> Path:
        return self.path / "notes.txt"

    @property
    def error(self) -> Path:
        return self.path / "error.txt"

    @property
    def finished(self) -> bool:
        return self.output.summary.is_file()

    @property
    def lock_file(self) -> Path:
        return self.path / "lock"

    def lock(self) -> BaseFileLock:
        """Held by whoever trains the run, which may be another study of this repository."""
        return FileLock(self.lock_file)

    def read_progress(self) -> dict[str, Any] | None:
        try:
            return dict(read_json(self.progress))
        except PipelineError:
            return None


def adopt_results(study: Study, runs: list[PlannedRun]) -> None:
    """Take runs that only results/ has, as after a clone and `dvc pull`, so that they are not trained again."""
    try:
        places = read_json(study.run_keys)
    except PipelineError:
        return
    for run in runs:
        work = WorkFolder.of(study, run.key)
        if run.key in places and not work.path.exists():
            folder = study.run(*places[run.key])
            if damage_since_finishing(folder) is None:
                with replacing(work.path) as draft:
                    shutil.copytree(folder.path, WorkFolder(draft).output.path, copy_function=shutil.copyfile)
