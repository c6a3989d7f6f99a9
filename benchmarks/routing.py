"""Checks a routing run's records against the .vrp files, and sets them beside nearest-neighbour tours."""

import math
from itertools import pairwise
from pathlib import Path
from typing import Any

import typer
import vrplib

from marl_pipeline.core.study import RunFolder
from marl_pipeline.training.record_book import Record, read_records


def _length(instance: dict[str, Any], stops: list[int]) -> int:
    return sum(round(math.dist(*instance["node_coord"][[a, b]])) for a, b in pairwise(stops))


def check_record(record: Record, file: Path) -> int:
    """The tour's length. Raises unless it serves each customer once, within capacity, and has the recorded score."""
    instance, stops, load = vrplib.read_instance(file), [int(stop) for stop in record.outcomes["tour"].split()], 0
    for stop in stops:
        if (load := load + instance["demand"][stop] if stop else 0) > instance["capacity"]:
            raise ValueError(f"{record.instance}: a truck is overloaded at customer {stop}")
    if stops[0] or stops[-1] or sorted(filter(None, stops)) != list(range(1, instance["dimension"])):
        raise ValueError(f"{record.instance}: the tour does not serve each customer once, from the depot")
    if _length(instance, stops) != -record.score:
        raise ValueError(f"{record.instance}: the tour is not as long as its score says")
    return _length(instance, stops)


def nearest_neighbour(file: Path) -> int:
    instance, stops, load = vrplib.read_instance(file), [0], 0
    waiting = list(range(1, instance["dimension"]))
    while waiting:
        fitting = [node for node in waiting if load + instance["demand"][node] <= instance["capacity"]]
        stops.append(stop := min(fitting, key=lambda node: _length(instance, [stops[-1], node]), default=0))
        waiting, load = [node for node in waiting if node != stop], load + instance["demand"][stop] if stop else 0
    return _length(instance, [*stops, 0])


def main(run: Path, instances: Path) -> None:
    """RUN is a folder such as results/train/default/seed-0, and INSTANCES the one with the .vrp files."""
    print(f"{'instance':12} {'record':>7} {'gap':>6} {'nearest neighbour':>18}")
    for record in read_records(RunFolder(run).records):
        file, gap = instances / f"{record.instance}.vrp", record.outcomes["gap_percent"]
        gap_text = "" if gap is None else f"{gap:.1f}%"
        print(f"{record.instance:12} {check_record(record, file):7} {gap_text:>6} {nearest_neighbour(file):18}")


if __name__ == "__main__":
    typer.run(main)
