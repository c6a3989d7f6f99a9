"""Each CAV's own part in the metrics after a decision, by which `learner.constraints` charges the right one."""

import numpy as np

from marl_pipeline.tasks.merge.backends.twin.order import seat_of
from marl_pipeline.tasks.merge.compiler import kernel
from marl_pipeline.tasks.merge.simulation.outcomes import HARD_BRAKING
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


def own_parts(cars: Cars, scenes: Scenes, lanes: Lanes, agents: int) -> dict[str, np.ndarray]:
    parts = np.zeros((MERGING + 1, len(scenes), agents), np.float32)
    _fill_parts(cars, scenes, lanes, parts)
    return {name: parts[part] for name, part in PART_OF.items()}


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
