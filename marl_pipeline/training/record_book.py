"""A run's records on disk. Each instance has a folder, with record.json and the policy that set the record."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from marl_pipeline.core.errors import PipelineError, check_format
from marl_pipeline.core.files import read_json, slug, write_json
from marl_pipeline.policies.card import is_intact

FORMAT_VERSION = 1
RECORD = "record.json"


class Record(BaseModel):
    format_version: int = FORMAT_VERSION
    instance: str
    scene: int
    score: float
    episode: int
    outcomes: dict[str, Any]  # the rest of its episode row
    actions: list[list[Any]]  # for each step and agent; null where there is none

    @property
    def policy_folder(self) -> str:
        return f"policy-{self.episode:06d}"

    def __str__(self) -> str:
        return f"{self.instance}: {self.score:.6g} at episode {self.episode:,}"


def read_records(folder: Path) -> list[Record]:
    """Oldest first."""
    return sorted(map(_read, folder.glob(f"*/{RECORD}")), key=lambda record: record.episode)


def _read(file: Path) -> Record:
    values = read_json(file)
    check_format(file, values, FORMAT_VERSION)
    try:
        return Record.model_validate(values)
    except ValidationError as error:
        raise PipelineError(f"{file} is damaged: {error.errors()[0]['msg']}.") from None


def intact_record(folder: Path) -> Record | None:
    try:
        record = _read(folder / RECORD)
    except PipelineError:
        return None
    return record if is_intact(folder / record.policy_folder) else None


class RecordBook:
    """A record is only ever replaced by a better one, so those set since the last checkpoint outlive a restart."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        intact = sorted(filter(None, map(intact_record, folder.glob("*/"))), key=lambda record: record.episode)
        self.records = {record.instance: record for record in intact}  # oldest first
        for record in intact:
            self._drop_other_policies(record)

    @property
    def scores(self) -> dict[str, float]:
        return {name: record.score for name, record in sorted(self.records.items())}

    def enter(self, record: Record, save_policy: Callable[[Path], None]) -> None:
        if record.instance in self.records and record.score <= self.records[record.instance].score:
            return
        folder = self._folder / slug(record.instance)
        save_policy(folder / record.policy_folder)
        write_json(folder / RECORD, record.model_dump())
        self._drop_other_policies(record)
        self.records.pop(record.instance, None)
        self.records[record.instance] = record

    def _drop_other_policies(self, record: Record) -> None:
        for path in (self._folder / slug(record.instance)).glob("policy-*"):
            if path.name != record.policy_folder:
                shutil.rmtree(path)
