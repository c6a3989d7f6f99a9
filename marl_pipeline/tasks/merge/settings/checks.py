"""What `check` says of the merge task: keys that would do nothing, what may mislead, and how long it takes."""

from collections.abc import Iterator
from typing import Any

from marl_pipeline.core.errors import PipelineError
from marl_pipeline.tasks.extras import Checks, Cost, Description, Supervision
from marl_pipeline.tasks.merge.parts import PUBLISHED
from marl_pipeline.tasks.merge.settings.presets import START_SPEEDS
from marl_pipeline.tasks.merge.settings.task import MergeTask

_NOT_IN_SUMO = "exponent", "politeness", "lane_change_gain", "imposed_braking"


class MergeChecks(Checks[MergeTask]):
    def idle_keys(self) -> dict[str, str]:
        return _idle_keys(self.task)

    def notes(self, tested: list[Any]) -> list[str]:
        switched_off = Supervision.of(tested[0]).switched_off()
        tasks = [tested[0], *(task for task in tested[1:] if task != switched_off)]
        return [note for task in tasks for note in _notes(task)]

    def why_refused(self) -> str | None:
        return self.task.supervisor.why_unfit(self.task) if self.task.supervisor_horizon else None

    def why_unscorable(self) -> str | None:
        try:
            self.task.humans.drivers()
            if self.task.observation.name != PUBLISHED:
                Description.of(self.task).feature_names()
        except PipelineError as error:
            return str(error)
        return None

    def why_untrainable(self) -> str | None:
        inflow = self.task.inflow
        return "inflow.cav_share is 0, so no CAV would learn." if inflow and not inflow.cav_share[1] else None


class MergeCost(Cost[MergeTask]):
    def seconds_per_episode(self) -> float:
        """Roughly what `python -m benchmarks` finds. To measure it here would mean compiling the twin."""
        on_the_twin = 3e-5 if self.task.supervisor_horizon else 6e-6
        return self.task.decisions * {"highway_env": 4e-3, "sumo": 2e-4}.get(self.task.backend, on_the_twin)

    def scenes_per_job(self) -> int:
        return {"compiled": 512 if self.task.inflow else 4096, "sumo": 512}.get(self.task.backend, 128)


def _idle_keys(task: MergeTask) -> dict[str, str]:
    reward, is_joint = task.reward, task.supervisor_horizon and task.supervisor.name == "joint"
    is_published = reward.name == PUBLISHED  # a plug-in may read any weight
    rules = [
        (not is_joint, "the supervisor is not joint, or is off", ["supervisor_extension"]),
        (task.backend != "sumo", "nothing runs on the sumo backend", ["sumo"]),
        (task.backend == "sumo", "SUMO's drivers have their own models", [f"humans.{key}" for key in _NOT_IN_SUMO]),
        (task.humans.is_motorway, "motorway humans change lanes by LMRS", ["humans.lane_change_gain"]),
        (task.humans.is_motorway, "motorway humans see across segments", ["neighbour_vehicles_connected_lanes"]),
        (task.lane_change_duration, "task.lane_change_duration is set", ["sumo.lane_change_duration"]),
        (not (task.trucks or task.humans.is_motorway), "all vehicles are 5 m long", ["observe_length"]),
        (not task.continuous, "control is discrete", ["max_steering", "waypoints"]),
        (task.continuous, "control is continuous", ["jerk_limit", "emergency_braking"]),
        (not task.supervisor_horizon or task.supervisor.predicts, "no supervisor takes it", ["emergency_braking"]),
        (task.sensing.perfect, "the sensors are perfect", ["messages.detections"]),
        (task.inflow, "inflow decides the traffic", ["density"]),
        (task.cavs and task.hdvs, "cavs and hdvs decide the traffic", ["density"]),
        (is_published and reward.kind != "mixed", f"reward.kind is {reward.kind}", ["reward.global_share"]),
        (is_published and not reward.headway, "reward.headway is 0", ["reward.headway_time"]),
        (is_published and not reward.speed, "reward.speed is 0", ["reward.speed_floor"]),
        (is_published and task.through_lanes == 1, "there is one through lane", ["reward.lane_change"]),
        (is_published and not task.supervisor_horizon, "no supervisor is on in training", ["reward.override"]),
    ]
    return {key: reason for holds, reason, keys in rules if holds for key in keys}


def _notes(task: MergeTask) -> Iterator[str]:
    humans, road = task.humans, task.road
    if task.scenario == "motorway" and task.through_lanes == 1:  # as an earlier release's params.yaml has it
        yield "this motorway has one through lane, since task.through_lanes says so. Leave that key empty for two."
    if task.has_paced_vehicles and not humans.is_motorway and task.backend != "sumo":
        yield "these humans often crash among trucks or slow lane changes. Those of `humans: motorway` do not."
    if task.supervisor_horizon:
        yield from task.supervisor.notes(task)
    elif not task.supervisor.predicts:
        yield f"the supervisor {task.supervisor.name} is off, since task.supervisor_horizon is 0."
    has_onboard_supervisor = task.supervisor_horizon and not task.supervisor.predicts
    if task.messages and task.messages.detections and not (task.tracker or has_onboard_supervisor):
        yield "only idm reads the messages' detections. Set task.tracker, so that the policy does too."
    usual_speed = START_SPEEDS[1] if humans.is_motorway and not humans.speed else task.start_speed
    crossing, fastest = (
        (road.ending_length + road.exit) / usual_speed,
        max(task.target_speeds[-1], START_SPEEDS[1]),
    )
    if task.inflow and task.duration < 2 * crossing:
        yield (
            f"the road takes about {crossing:.0f} s, so in {task.duration:g} s few arrivals reach its end, and "
            "travel_time says little. Score with a longer duration."
        )
    if not task.inflow and road.curve + road.merge > task.duration * fastest:
        yield f"no CAV can reach the lane's end in {task.duration:g} s. Raise task.duration."
    if task.backend == "sumo" and (unused := [key for key in _NOT_IN_SUMO if getattr(humans, key)]):
        yield f"SUMO's drivers have their own models, and ignore task.humans.{unused[0]}."
