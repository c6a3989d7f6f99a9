"""What the merge task's keys ask of each other: what cannot work is refused."""

from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from marl_pipeline.core.metrics import CUT_SHORT, EVENTS, REWARD_TERM, TOTALS
from marl_pipeline.tasks.merge.settings.metrics import FLOW_METRICS, METRICS, YIELDING

if TYPE_CHECKING:
    from marl_pipeline.tasks.merge.settings.task import MergeTask

MOST_VEHICLES = 2000  # on the road at once
# Columns of the episode rows and training logs, beside the metrics and the task's keys.
_OTHER_COLUMNS = (
    "variant run_seed checkpoint driver split condition scene actions episodes seeds caution scenario scripted sweep"
    " supervisor_sees ramp_cavs episode phase trained_steps steps instance record"
)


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
    if task.emergency_braking and task.acceleration_limits and task.emergency_braking < -task.acceleration_limits[0]:
        raise ValueError("emergency_braking must be at least the braking that acceleration_limits allow")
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
