"""What has met the test scenes, and what had been declared by then. A comparison that came later is exploratory."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.files import digest_of, replacing
from marl_pipeline.core.ranges import as_ranges, covers, overlap
from marl_pipeline.core.study import LEDGER, Study
from marl_pipeline.evaluation.contrasts import CompareSettings, Entrant, declared
from marl_pipeline.evaluation.settings import Condition
from marl_pipeline.tasks.extras import Description

Row = tuple[str, str, str, str]  # of the verdicts: the variant, against what, the condition and the metric
Entry = dict[str, Any]
_MERGE_MARKS = "<<<<<<<", "|||||||", "=======", ">>>>>>>"  # both sides of a conflict count


class _Line(BaseModel, extra="allow"):
    time: str
    scenario: str
    scenes: list[tuple[int, int]]
    policies: list[str]
    declared: list[str]


@dataclass(frozen=True)
class Declaration:
    compare: CompareSettings
    entrants: Mapping[str, Entrant]
    identities: Mapping[str, str]
    seeds: Mapping[str, list[int]]

    def rows(self) -> Iterator[tuple[Row, Condition, str]]:
        """Each with its condition, and a digest of all that could have been chosen to sway its verdict."""
        compare, looks = self.compare, self.compare.looks({name: len(own) for name, own in self.seeds.items()})

        @cache
        def side(name: str, host: str, condition: str) -> str:
            tested = self.entrants[host].conditions[condition]
            how = [Description.of(tested.task).caption(), tested.actions, as_ranges(tested.scenes)]
            seeds = self.seeds[host][: looks[0] if looks else None]  # `decide` adds the later ones by rule
            return digest_of([how, [self.identities.get(name), seeds] if name == host else name])

        for one in declared(compare, self.entrants):
            sides = sorted(side(name, host, one.condition) for name, host in zip(one[:2], one.hosts, strict=True))
            tested = self.entrants[one.hosts[0]].conditions[one.condition]
            for metric in compare.metrics_for(tested):
                direction = metric in compare.lower_is_better, metric in compare.higher_is_better
                asked = metric, compare.margins.get(metric), direction, looks
                yield (*one[:3], metric), tested, digest_of([sides, asked])


@dataclass(frozen=True)
class Standing:
    exploratory: frozenset[Row] = frozenset()
    declared: frozenset[Row] = frozenset()  # a row is in neither if the ledger lacks its test
    policies: int = 0  # different ones that have met the headline's scenes

    def of_variant(self, name: str) -> str:
        """Its comparisons, in a word."""
        kinds = ("exploratory", self.exploratory), ("declared", self.declared)
        return next((word for word, rows in kinds if any(name in row[:2] for row in rows)), "none")


class Ledger:
    """It only grows. A copy in .work keeps what a checkout of an older commit or experiment would take away."""

    def __init__(self, study: Study) -> None:
        copy = study.work / "studies" / f"{digest_of(study.place.as_posix())}.jsonl"
        self._files, self._lock = (study.root / study.place / LEDGER, copy), study.work / "locks" / "ledger.lock"

    def enter(self, policies: Iterable[tuple[Condition, str]], declaration: Declaration | None = None) -> None:
        """Each policy's identity, beside a condition that it is about to meet. Only a test declares anything."""
        new: dict[str, Entry] = {}
        rows = list(declaration.rows()) if declaration else []
        asked: Entry = {"declared": sorted({digest for *_, digest in rows})}
        asked |= {"compare": declaration.compare.model_dump(exclude_defaults=True)} if declaration else {}
        for condition, identity in (pair for pair in policies if pair[0].split == "test"):
            scenes = {"scenario": Description.of(condition.task).scenario(), "scenes": as_ranges(condition.scenes)}
            new.setdefault(repr(scenes), scenes | {"policies": []} | asked)["policies"].append(identity[:16])
        with FileLock(self._lock):
            entries = self._entries()
            for entry in new.values():
                alike = [one for one in entries if one["scenario"] == entry["scenario"]]
                alike = [one for one in alike if covers(one["scenes"], entry["scenes"])]
                known = (one["policies"] for one in alike)
                entry["policies"] = sorted(set(entry["policies"]).difference(*known))
                if entry["policies"]:
                    entries.append({"time": datetime.now(UTC).isoformat(timespec="milliseconds")} | entry)
            text = "".join(f"{json.dumps(entry, ensure_ascii=False)}\n" for entry in entries).encode()
            for file in (file for file in self._files if text and not (file.is_file() and file.read_bytes() == text)):
                with replacing(file) as draft:
                    draft.write_bytes(text)

    def standing(self, declaration: Declaration, headlines: Iterable[Condition]) -> Standing:
        entries, rows = self._entries(), list(declaration.rows())
        first: dict[int, set[str] | None] = {}  # by the id of a condition, since a large study has thousands of rows
        later, in_time = set[Row](), set[Row]()
        for row, condition, digest in rows:
            if id(condition) not in first:
                tests = (one["declared"] for one in _of(entries, condition))
                first[id(condition)] = next(map(set, tests), None)
            if (then := first[id(condition)]) is not None:
                # To drop others eases the correction, which is a choice too.
                (in_time if digest in then and len(rows) >= len(then) else later).add(row)
        met = {policy for condition in headlines for one in _of(entries, condition) for policy in one["policies"]}
        return Standing(frozenset(later), frozenset(in_time), len(met))

    def _entries(self) -> list[Entry]:
        found = {}
        for file in (file for file in self._files if file.is_file()):
            for number, line in enumerate(file.read_text(encoding="utf-8-sig", errors="replace").split("\n"), 1):
                if line.strip() and not line.startswith(_MERGE_MARKS):
                    try:
                        entry = _Line.model_validate_json(line).model_dump(mode="json")
                    except ValidationError:
                        raise PipelineError(f"{file}:{number} is damaged. Restore it from git, or mend it.") from None
                    found[digest_of(entry)] = entry
        return sorted(found.values(), key=lambda entry: str(entry["time"]))


def _of(entries: list[Entry], condition: Condition) -> list[Entry]:
    scenario, scenes = Description.of(condition.task).scenario(), as_ranges(condition.scenes)
    return [entry for entry in entries if entry["scenario"] == scenario and overlap(entry["scenes"], scenes)]
