"""A merge task in a few words, for tables and captions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from marl_pipeline.tasks.merge.parts import PUBLISHED

if TYPE_CHECKING:
    from marl_pipeline.tasks.merge.settings import MergeTask


def supervisor(task: MergeTask) -> str:
    extension = f"+{task.supervisor_extension}" if task.supervisor == "joint" and task.supervisor_extension else ""
    return f"{task.supervisor} {task.supervisor_horizon}{extension}" if task.supervisor_horizon else "off"


def scenario(task: MergeTask) -> str:
    timing = task.duration, task.simulation_frequency, task.policy_frequency
    return _listed(
        task.density,
        f"{_count(task.cavs)} CAVs" if task.cavs else "",
        f"{_count(task.hdvs)} HDVs" if task.hdvs else "",
        "continuous control" if task.continuous else "",
        "two through lanes" if task.through_lanes == 2 else "",
        "varied HDVs" if task.varied_hdvs else "",
        "forced CAV counts" if task.published_curve_counts else "",
        "{:g} s at {} and {} Hz".format(*timing) if timing != (20, 15, 5) else "",
    )


def description(task: MergeTask) -> str:
    return _listed(
        scenario(task),
        f"supervisor {supervisor(task)}" if task.supervisor_horizon else "no supervisor",
        f"{task.observed_vehicles} vehicles observed" if task.observed_vehicles != 5 else "",
        f"observation {task.observation.name}" if task.observation.name != PUBLISHED else "",
        "on highway-env" if task.backend == "highway_env" else "",
    )


def _count(counts: tuple[int, int]) -> str:
    return "-".join(map(str, dict.fromkeys(counts)))


def _listed(*parts: str) -> str:
    return ", ".join(filter(None, parts))
