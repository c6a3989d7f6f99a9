"""Scores as jobs: one policy or driver, on one block of scenes, under one condition.

A scene's result does not depend on those beside it. So all blocks of one policy and condition lie under one key,
and a request for other scenes makes jobs only of those that no block has.
"""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from marl_pipeline.core.files import checksum, digest_of, files_in, replacing
from marl_pipeline.core.overrides import flattened
from marl_pipeline.core.ranges import as_ranges, from_ranges
from marl_pipeline.evaluation.drivers import DriverSettings, Who, driver_from
from marl_pipeline.evaluation.settings import Condition
from marl_pipeline.evaluation.summary import Summary, known, labelled, settled, summarize
from marl_pipeline.jobs.components import EVALUATOR, keyed
from marl_pipeline.jobs.dependencies import Dependencies, Reader, unchanged
from marl_pipeline.jobs.job import OUTPUT, Job
from marl_pipeline.jobs.store import JobStore
from marl_pipeline.policies.settings import EncoderSettings, encoder_from
from marl_pipeline.tasks.extras import Cost, Description

ROWS = Path(OUTPUT, "rows.json")


class Request(NamedTuple):
    name: str
    labels: dict[str, Any]  # the first columns of its rows
    condition: Condition
    actor: Who
    policy: Path | None = None
    identity: str | None = "driver"  # of the policy; unknown while it is yet to be trained or chosen
    opponent: Path | None = None  # in cross-play; `identity` then covers both


def scoring_dependencies(reader: Reader, condition: Condition, who: Who) -> Dependencies:
    played = {"task": condition.task, "train": condition.cast}
    if isinstance(who, str):
        return reader.of_job([EVALUATOR, condition.task.scripted_drivers()[who]], played)
    role = "learner.encoder" if isinstance(who, EncoderSettings) else "driver"
    return reader.of_job([EVALUATOR], played | {role: who})


def write_rows(folder: Path, columns: dict[str, list[Any]]) -> dict[str, Any]:
    """Returns what the manifest says of them."""
    content = json.dumps(columns, separators=(",", ":")).encode()
    with replacing(folder / ROWS) as draft:
        draft.write_bytes(content)
    return {"scenes": as_ranges(columns["scene"]), "checksum": checksum(content)}


@dataclass(frozen=True, kw_only=True)
class ScoringJob(Job):
    kind = "scores"

    condition: str  # but for its scenes
    actor: str
    scenes: Sequence[int] = ()
    opponent: str | None = None  # a saved policy's folder, from the study's

    def perform(self, folder: Path, source: Path | None) -> dict[str, Any]:
        from marl_pipeline.evaluation.rollout import score_block  # loads torch

        scenes = {"name": "", "seeds": list(self.scenes), "episodes": len(self.scenes)}
        condition = Condition.model_validate(json.loads(self.condition) | scenes)
        ((kind, given),) = json.loads(self.actor).items()
        who = encoder_from(given) if kind == "encoder" else driver_from(given) if kind == "plug_in" else given
        with unchanged(self.dependencies.digests, lambda reader: scoring_dependencies(reader, condition, who)):
            columns, summary = score_block(who, source, condition, self.opponent)
        return write_rows(folder, columns) | {"summary": summary}  # so that `plan` need not read the rows

    def damage(self, folder: Path, manifest: dict[str, Any]) -> str | None:
        intact = (folder / ROWS).is_file() and checksum((folder / ROWS).read_bytes()) == manifest["checksum"]
        return None if intact else "its rows are missing or damaged"


class Scores:
    """The jobs that some requests need and, once those have run, each request's rows."""

    def __init__(self, store: JobStore, stage: str, requests: Sequence[Request]) -> None:
        self._store, self._stage, self.requests, self._reader = store, stage, requests, Reader()
        self._templates: dict[tuple[int, int], ScoringJob] = {}
        self._blocks: dict[str, list[ScoringJob]] = {}
        self.types: dict[int, dict[str, str]] = {}  # of the measured columns, for each request whose rows were read
        self.needed = [list(self._jobs_for(request)) for request in requests]
        self.jobs: list[Job] = [job for jobs in self.needed for job in jobs]

    def _jobs_for(self, request: Request) -> Iterator[ScoringJob]:
        template, wanted = self._template(request), set(request.condition.scenes)
        run = (request.labels["variant"], request.labels["run_seed"]) if "run_seed" in request.labels else None
        job = replace(template, name=request.name, source=request.policy, run=run)
        if request.opponent and request.identity:  # its files travel with the job, as data do
            files = dict.fromkeys(files_in(request.opponent), 0)
            dependencies = replace(job.dependencies, data=job.dependencies.data | files)
            job = replace(job, opponent=os.path.relpath(request.opponent), dependencies=dependencies)
        group = digest_of([template.key, request.identity or request.name])
        if group not in self._blocks:
            stored = self._store.parts(job.kind, group) if request.identity else ()
            self._blocks[group] = [replace(job, key=key, scenes=from_ranges(one["scenes"])) for key, one in stored]
        for block in self._blocks[group]:
            if not wanted.isdisjoint(block.scenes):
                wanted.difference_update(block.scenes)
                yield replace(job, key=block.key, scenes=block.scenes, size=len(block.scenes))
        missing, most = sorted(wanted), Cost.of(request.condition.task).scenes_per_job()
        for scenes in (missing[start : start + most] for start in range(0, len(missing), most)):
            ranges = as_ranges(scenes)
            key = f"{group}/{digest_of(ranges)}" if request.identity else None
            self._blocks[group].append(replace(job, key=key, scenes=from_ranges(ranges), size=len(scenes)))
            yield self._blocks[group][-1]

    def _template(self, request: Request) -> ScoringJob:
        """All that the policies of one variant share under one condition."""
        condition, actor = request.condition, request.actor
        if (shared := (id(condition), id(actor))) not in self._templates:
            values = {key: getattr(condition, key) for key in ("split", "actions", "discount")}
            task = Description.of(condition.task).without_wording()
            parts = {"task": task, **({"cast": condition.cast} if condition.cast else {})}
            who = actor if isinstance(actor, str) else keyed(actor)
            identity = [values | {name: keyed(part) for name, part in parts.items()}, who]
            values |= {name: part.plain() for name, part in parts.items()}
            kind = (
                "scripted" if isinstance(actor, str) else "plug_in" if isinstance(actor, DriverSettings) else "encoder"
            )
            given = {kind: actor if isinstance(actor, str) else actor.plain()}
            dependencies = scoring_dependencies(self._reader, condition, actor)
            how = {key: values[key] for key in ("actions", "discount", "cast") if key in values}
            self._templates[shared] = ScoringJob(
                stage=self._stage,
                name="",
                key=digest_of([identity, dependencies.digest]),
                settings=flattened({"task": values["task"], "evaluation": how, "driver": given.get("plug_in", {})}),
                dependencies=dependencies,
                task=json.dumps(values["task"]),
                pace=f"scoring on {Description.of(condition.task).caption()}",
                condition=json.dumps(values),
                actor=json.dumps(given),
            )
        return self._templates[shared]

    def tables(self) -> list[pd.DataFrame]:
        """The episode rows of each request."""
        tables, by_variant = [self._rows(place) for place in range(len(self.requests))], dict[str, list[int]]()
        for place, request in enumerate(self.requests):
            by_variant.setdefault(request.labels["variant"], []).append(place)
        for places in by_variant.values():
            declared = self.requests[places[0]].condition.task.declared_metrics()
            for place, rows in zip(places, settled([tables[place] for place in places], declared), strict=True):
                tables[place] = rows
        return tables

    def summaries(self) -> Iterator[Summary | None]:
        """Of each request, if the store has all its scenes."""
        for place, (request, jobs) in enumerate(zip(self.requests, self.needed, strict=True)):
            manifests = [self._store.manifest(job) for job in jobs]
            if not all(manifests):
                yield None
            elif [job.size for job in jobs] == [len(request.condition.scenes)] and "summary" in manifests[0]:
                yield manifests[0]["summary"]
            else:
                metrics = request.condition.metrics
                yield known(summarize(settled([self._rows(place)], metrics)[0], metrics))

    def _rows(self, place: int) -> pd.DataFrame:
        request = self.requests[place]
        blocks = [pd.DataFrame(json.loads((self._store.folder(job) / ROWS).read_bytes())) for job in self.needed[place]]
        columns = pd.concat(blocks).drop_duplicates("scene").set_index("scene").loc[list(request.condition.scenes)]
        columns = columns.reset_index()
        self.types[place] = {name: kind.kind for name, kind in columns.dtypes.items()}
        rows = labelled(columns, request.condition)
        return rows.assign(**request.labels)[[*request.labels, *rows]]
