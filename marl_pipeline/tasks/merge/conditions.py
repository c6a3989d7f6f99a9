"""The merge task's ready test conditions."""

from typing import TYPE_CHECKING

from marl_pipeline.core.overrides import Overrides, merged
from marl_pipeline.tasks.merge.presets import DENSITIES, PUBLISHED_CURVE_SEEDS
from marl_pipeline.tasks.merge.sections import SensingSettings
from marl_pipeline.tasks.merge.supervision import USUAL_HORIZON

if TYPE_CHECKING:
    from marl_pipeline.tasks.merge.settings import MergeTask

CONDITIONS: dict[str, Overrides] = {
    "highway_env": {"task": {"backend": "highway_env"}, "episodes": 30},
    "sumo": {"task": {"backend": "sumo"}, "episodes": 300},
    "two_lanes": {"task": {"through_lanes": 2}},
    "varied_hdvs": {"task": {"varied_hdvs": True, "humans": None}},
}
WITHOUT_INFLOW: dict[str, Overrides] = {
    "published_curve": {"task": {"published_curve_counts": True}, "seeds": PUBLISHED_CURVE_SEEDS, "actions": "sampled"},
    **{density: {"task": {"density": density}} for density in DENSITIES},
}

_NOISE, _FAULTS = {"position_noise": 2, "speed_noise": 1}, {"dropout": 0.1, "delay": 0.4}
# Each starts from nominal humans and perfect sensing.
STRESSES: dict[str, Overrides] = {
    "nominal": {},
    "varied_humans": {"humans": "varied"},
    "aggressive_humans": {"humans": "aggressive"},
    "noise_1m": {"sensing": {"position_noise": 1, "speed_noise": 0.5}},
    "noise_2m": {"sensing": _NOISE},
    "dropout_10": {"sensing": {"dropout": 0.1}},
    "delay_200ms": {"sensing": {"delay": 0.2}},
    "delay_400ms": {"sensing": {"delay": 0.4}},
    "few_cavs": {"cavs": 2, "hdvs": 8},
    "many_cavs": {"cavs": 10, "hdvs": 1},
    "mild_mix": {
        "humans": "aggressive",
        "sensing": {"position_noise": 1, "speed_noise": 0.5, "dropout": 0.1, "delay": 0.2},
    },
    "harsh_mix": {"humans": "varied", "sensing": _NOISE | _FAULTS},
}


def ready(task: "MergeTask") -> dict[str, Overrides]:
    # A supervisor that cannot guard this task stays off, so the condition equals the headline and is left out.
    can_guard = task.control in task.supervisor.controls and not task.supervisor.why_unfit(task)
    switched = USUAL_HORIZON if can_guard and not task.supervisor_horizon else 0
    switch = {"supervisor_switched": {"task": {"supervisor_horizon": switched}}}
    return switch | CONDITIONS | ({} if task.inflow else WITHOUT_INFLOW)


def fitted(stress: Overrides, task: "MergeTask") -> Overrides:
    """Counts of CAVs and HDVs are for the published road, and become shares of other traffic."""
    overrides = merged({"varied_hdvs": False, "humans": "nominal", "sensing": SensingSettings().plain()}, stress)
    if "cavs" not in stress:
        return overrides
    count = overrides.pop("cavs") + overrides.pop("hdvs")
    if task.inflow:
        return overrides | {"inflow.cav_share": round(stress["cavs"] / count, 1)}
    total = min(count, sum(task.room)) if task.through_lanes == 1 else sum(task.room)
    cavs = max(round(total * stress["cavs"] / count), 1)
    return overrides | {"cavs": cavs, "hdvs": total - cavs}
