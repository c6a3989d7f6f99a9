"""What a decision adds to each metric, by which `learner.constraints` charges the right CAV."""

from collections.abc import Callable, Sequence

import numpy as np

from marl_pipeline.tasks.merge.backends.twin.order import seat_of
from marl_pipeline.tasks.merge.compiler import kernel
from marl_pipeline.tasks.merge.simulation.outcomes import HARD_BRAKING
from marl_pipeline.tasks.merge.simulation.own_columns import OwnColumns
from marl_pipeline.tasks.merge.state import Cars, Lanes, Scenes

CRASH, SPEED, SQUARED_JERK, BRAKING, COMFORT, WAITING, MERGING = range(7)
PART_OF = {
    "crashed": CRASH,
    "at_fault": CRASH,
    "mean_speed": SPEED,
    "rms_jerk": SQUARED_JERK,
    "max_jerk": SQUARED_JERK,
    "hard_braking": BRAKING,
    "comfortable": COMFORT,
    "time_to_merge": WAITING,
    "merged_cavs": MERGING,
}


class Contributions:
    def __init__(self, cars: Cars, scenes: Scenes, lanes: Lanes, own: OwnColumns) -> None:
        self._state, self._own = (cars, scenes, lanes), own
        self.latest: dict[str, np.ndarray] = {}
        self._so_far: dict[str, np.ndarray] = {}  # the metrics that are nobody's own, if the episodes ended now

    def take_own_parts(self, overridden: np.ndarray) -> None:
        """While those who leave with this decision are still there."""
        parts = np.zeros((MERGING + 1, *overridden.shape), np.float32)
        _fill_parts(*self._state, parts)
        self.latest = {name: parts[part] for name, part in PART_OF.items()} | {"overrides": overridden}
        self.latest |= {name: self._own.contributions(name, overridden.shape[1]) for name in self._own.latest}

    def take_changes(self, constrained: Sequence[str], outcomes: Callable[[], dict[str, np.ndarray]]) -> None:
        """Of the other metrics, since `start`."""
        for name, now in self._shared(constrained, outcomes).items():
            self.latest[name], self._so_far[name] = (now - self._so_far[name])[:, None], now

    def start(self, constrained: Sequence[str], outcomes: Callable[[], dict[str, np.ndarray]]) -> None:
        """After scenes have been reset or restored."""
        self._so_far = self._shared(constrained, outcomes)

    def _shared(
        self, constrained: Sequence[str], outcomes: Callable[[], dict[str, np.ndarray]]
    ) -> dict[str, np.ndarray]:
        told = {*PART_OF, "overrides", "return", "length"} - self._own.totals.keys() | self._own.additive
        shared = [name for name in constrained if name not in told]
        columns = outcomes() if shared else {}
        return {name: columns[name].astype(float) for name in shared if name in columns}


@kernel
def _fill_parts(batch: Cars, scenes: Scenes, lanes: Lanes, parts: np.ndarray) -> None:
    for slot in range(len(scenes)):
        for cav in range(scenes[slot].cavs * scenes[slot].running):
            car, own = batch[slot, cav], parts[:, slot, seat_of(scenes[slot], batch[slot], cav)]
            own[CRASH], own[SPEED], own[SQUARED_JERK] = car.crashed, car.speed, car.jerk * car.jerk
            own[BRAKING], own[COMFORT] = (
                car.last_acceleration < -HARD_BRAKING,
                -1.0 * (car.uncomfortable or car.crashed),
            )
            # The whole ramp counts, or it would pay to wait before the merging lane.
            own[WAITING] = lanes[car.target_lane].ramp
            own[MERGING] = -own[WAITING]
