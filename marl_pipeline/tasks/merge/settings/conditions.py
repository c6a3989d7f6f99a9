"""What the merge task is scored under: its ready test conditions, and which settings make a scenario."""

from collections.abc import Mapping
from typing import Any

from marl_pipeline.core.overrides import Overrides, merged
from marl_pipeline.tasks.extras import Conditions, Scenario
from marl_pipeline.tasks.merge.settings.presets import DENSITIES, PUBLISHED_CURVE_SEEDS, START_SPEEDS
from marl_pipeline.tasks.merge.settings.sections import HumanSettings, SensingSettings
from marl_pipeline.tasks.merge.settings.task import MergeTask
from marl_pipeline.tasks.merge.supervision import PACED_HORIZON, USUAL_HORIZON

CONDITIONS: dict[str, Overrides] = {
    "highway_env": {"task": {"backend": "highway_env"}, "episodes": 30},
    "sumo": {"task": {"backend": "sumo"}, "episodes": 300},
    "motorway": {"task": {"scenario": "motorway"}, "episodes": 300},
    "two_lanes": {"task": {"through_lanes": 2}},
    "varied_hdvs": {"task": {"humans": HumanSettings(name="varied").plain()}},
}
WITHOUT_INFLOW: dict[str, Overrides] = {
    "published_curve": {"task": {"published_curve_counts": True}, "seeds": PUBLISHED_CURVE_SEEDS, "actions": "sampled"},
    **{density: {"task": {"density": density}} for density in DENSITIES},
}

_NOISE, _FAULTS = {"position_noise": 2, "speed_noise": 1}, {"dropout": 0.1, "delay": 0.4}
# Each starts from perfect sensing, and from nominal humans or else the motorway's own.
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


_ON_A_MOTORWAY = {
    "varied": {"time_gap": [0.6, 2.2], "acceleration": [0.7, 2], "politeness": [0, 1]},
    "aggressive": {"time_gap": [0.6, 0.9], "acceleration": [1.6, 2.4], "politeness": 0, "imposed_braking": 4},
}
# What the named humans span, with a little more for the keys that they leave alone.
SEARCHED_HABITS = {
    "time_gap": (0.8, 2.0),
    "jam_distance": (6.7, 13.3),
    "acceleration": (0.8, 4.0),
    "braking": (1.0, 6.7),
    "politeness": (0.0, 1.0),
    "imposed_braking": (2.0, 12.0),
    "speed": (20.0, 32.0),
}
_OF_THE_AGENT = (
    "reward",
    "observation",
    "observed_vehicles",
    "observe_acceleration",
    "observe_length",
    "tracker",
    "messages",
    "waypoints",
)
_OF_THE_VEHICLE = "target_speeds", "acceleration_limits", "jerk_limit", "emergency_braking", "control", "max_steering"
_OF_THE_MEASURING = "backend", "sumo", "supervisor", "supervisor_horizon", "supervisor_extension", "metrics"


class MergeScenario(Scenario[MergeTask]):
    def settings(self) -> dict[str, Any]:
        task = self.task
        values = task.plain() | {"humans": task.humans.plain() | {"name": task.humans.kind}}
        del values["scenario"]  # it only filled in the others
        if task.inflow:
            values["density"] = None
        if not task.continuous:
            del values["max_steering"]
        return {key: value for key, value in values.items() if key not in (*_OF_THE_AGENT, *_OF_THE_MEASURING)}

    def effective_settings(self) -> dict[str, Any]:
        task = self.task
        unused = {"sumo": task.backend != "sumo", "density": bool(task.inflow or (task.cavs and task.hdvs))}
        unused |= dict.fromkeys(("supervisor", "supervisor_extension"), not task.supervisor_horizon)
        return {key: value for key, value in super().effective_settings().items() if not unused.get(key)}

    def horizon(self) -> object:
        return self.task.duration, self.task.decisions

    def most_return(self) -> float:
        return self.task.decisions  # the published reward is at most 1

    def stands_still(self, summary: Mapping[str, float]) -> bool:
        """In an episode that is too short to reach the lane's end, only those that also crawl have failed."""
        has_time = bool(self.task.inflow) or self.task.road.ending_length < self.task.duration * START_SPEEDS[0]
        return summary.get("merged_share", 1) < 0.5 and (has_time or summary.get("mean_speed", 20) < 20)


class MergeConditions(Conditions[MergeTask]):
    def ready(self) -> dict[str, Overrides]:
        task = self.task
        # A supervisor that cannot guard this task stays off, so the condition equals the headline and is left out.
        can_guard = task.control in task.supervisor.controls and not task.supervisor.why_unfit(task)
        horizon = PACED_HORIZON if task.lane_change_duration else USUAL_HORIZON
        switched = horizon if can_guard and not task.supervisor_horizon else 0
        switch = {"supervisor_switched": {"task": {"supervisor_horizon": switched}}}
        varied = {"varied_hdvs": {"task": {"humans": _ON_A_MOTORWAY["varied"]}}} if task.humans.is_motorway else {}
        return switch | CONDITIONS | varied | ({} if task.inflow else WITHOUT_INFLOW)

    def stresses(self) -> dict[str, Overrides]:
        return {name: _fitted(stress, self.task) for name, stress in STRESSES.items()}

    def defaults(self) -> list[str]:
        return ["highway_env", "supervisor_switched"]

    def searchable_habits(self) -> dict[str, tuple[float, float]]:
        return SEARCHED_HABITS

    def keys_of_the_world(self) -> list[str]:
        keys = "scenario", *MergeScenario(self.task).settings(), "backend", "sumo"
        return [key for key in keys if key not in _OF_THE_VEHICLE]


def _fitted(stress: Overrides, task: MergeTask) -> Overrides:
    """Counts of CAVs and HDVs are for the published road, and become shares of other traffic."""
    humans = task.humans.plain() if task.humans.is_motorway else "nominal"
    if task.humans.is_motorway and "humans" in stress:  # which would be the published model's
        stress = stress | {"humans": _ON_A_MOTORWAY[stress["humans"]]}
    overrides = merged({"humans": humans, "sensing": SensingSettings().plain()}, stress)
    if "cavs" not in stress:
        return overrides
    count = overrides.pop("cavs") + overrides.pop("hdvs")
    if task.inflow:
        return overrides | {"inflow.cav_share": round(stress["cavs"] / count, 1)}
    total = min(count, sum(task.room)) if task.through_lanes == 1 else sum(task.room)
    cavs = max(round(total * stress["cavs"] / count), 1)
    return overrides | {"cavs": cavs, "hdvs": total - cavs}
