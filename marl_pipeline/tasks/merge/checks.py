"""What the merge task's keys ask of each other: what cannot work is refused, and what may mislead gets a note."""

from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING

from marl_pipeline.core.metrics import CUT_SHORT, EVENTS, REWARD_TERM, TOTALS
from marl_pipeline.tasks.merge.metrics import FLOW_METRICS, METRICS, YIELDING
from marl_pipeline.tasks.merge.parts import PUBLISHED
from marl_pipeline.tasks.merge.presets import START_SPEEDS

if TYPE_CHECKING:
    from marl_pipeline.tasks.merge.settings import MergeTask

MOST_VEHICLES = 2000  # on the road at once
# Columns of the episode rows and training logs, beside the metrics and the task's keys.
_OTHER_COLUMNS = (
    "variant run_seed checkpoint driver split condition scene actions episodes seeds caution scenario scripted sweep"
    " supervisor_sees ramp_cavs episode phase trained_steps steps instance record"
)
_NOT_IN_SUMO = "exponent", "politeness", "lane_change_gain", "imposed_braking"


def check_column_names(names: Iterable[str], keys: Iterable[str]) -> None:
    built_in = (*TOTALS, *EVENTS, CUT_SHORT, *METRICS, *FLOW_METRICS)
    taken = {*_OTHER_COLUMNS.split(), *keys, *(name for one in built_in for name in (one.name, one.key))}
    for name in names:
        if not name.isidentifier() or name.startswith(REWARD_TERM) or name.endswith(("_upper", "_low", "_high")):
            raise ValueError(f"{name} cannot name a column. Use letters, digits and _, such as my_gap")
        if name in taken and name not in YIELDING:
            raise ValueError(f"{name} is the name of a built-in column or key. Choose another")


def check_consistency(task: "MergeTask") -> None:
    if task.simulation_frequency % task.policy_frequency:
        raise ValueError("simulation_frequency must be a multiple of policy_frequency")
    if task.supervisor_horizon and task.control not in task.supervisor.controls:
        raise ValueError(
            f"the supervisor {task.supervisor.name} cannot guard {task.control} control, so that needs "
            "supervisor_horizon 0, or a plug-in that can"
        )
    if task.decisions < 1:
        raise ValueError("duration is shorter than one decision")
    _check_traffic(task)
    if task.backend == "sumo":
        _check_sumo(task)


def _check_traffic(task: "MergeTask") -> None:
    lanes, slots, most = task.through_lanes + 1, task.road.start_slots, sum(task.room)
    if task.cav_range[0] < 1:
        raise ValueError("cavs must be at least 1")
    if task.inflow and (fixed := [key for key in ("cavs", "hdvs", "published_curve_counts") if getattr(task, key)]):
        raise ValueError(f"with inflow vehicles come at random, so leave {fixed[0]} empty and set inflow.cav_share")
    if task.inflow and most > MOST_VEHICLES:
        raise ValueError(f"this inflow could put {most:,} vehicles on this road, and the limit is {MOST_VEHICLES:,}")
    if not task.inflow and most > lanes * slots:
        raise ValueError(
            f"there can be {most} vehicles, but each of the {lanes} lanes has room for {slots} on an approach of "
            f"{task.road.approach:g} m. Lower density, cavs or hdvs, or add 40 m to road.approach for one more"
        )


def _check_sumo(task: "MergeTask") -> None:
    if find_spec("libsumo") is None:
        raise ValueError("the sumo backend needs the `sumo` extra: pip install libsumo")
    if 1000 % task.policy_frequency:
        raise ValueError("SUMO counts in milliseconds, so on it policy_frequency must divide 1000")


def idle_keys(task: "MergeTask") -> dict[str, str]:
    reward, is_joint = task.reward, task.supervisor_horizon and task.supervisor.name == "joint"
    is_published = reward.name == PUBLISHED  # a plug-in may read any weight
    rules = [
        (not is_joint, "the supervisor is not joint, or is off", ["supervisor_extension"]),
        (task.backend != "sumo", "nothing runs on the sumo backend", ["sumo"]),
        (task.backend == "sumo", "SUMO's drivers have their own models", [f"humans.{key}" for key in _NOT_IN_SUMO]),
        (not task.continuous, "control is discrete", ["max_steering", "waypoints"]),
        (task.inflow, "inflow decides the traffic", ["density"]),
        (task.cavs and task.hdvs, "cavs and hdvs decide the traffic", ["density"]),
        (task.humans.name not in (None, "varied"), f"humans names {task.humans.name}", ["varied_hdvs"]),
        (is_published and reward.kind != "mixed", f"reward.kind is {reward.kind}", ["reward.global_share"]),
        (is_published and not reward.headway, "reward.headway is 0", ["reward.headway_time"]),
        (is_published and task.through_lanes == 1, "there is one through lane", ["reward.lane_change"]),
        (is_published and not task.supervisor_horizon, "no supervisor is on in training", ["reward.override"]),
    ]
    return {key: reason for holds, reason, keys in rules if holds for key in keys}


def notes(task: "MergeTask") -> Iterator[str]:
    humans, road = task.humans, task.road
    if task.supervisor_horizon:
        yield from task.supervisor.notes(task)
    elif not task.supervisor.predicts:
        yield f"the supervisor {task.supervisor.name} is off, since task.supervisor_horizon is 0."
    crossing, fastest = (
        (road.ending_length + road.exit) / task.start_speed,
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
