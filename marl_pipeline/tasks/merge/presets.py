"""What the merge task's densities, start slots and ready test conditions stand for."""

from marl_pipeline.core.overrides import Overrides

START_SLOTS = 6  # per lane
PUBLISHED_CURVE_SEEDS = [0, 20, 40]
DENSITIES = ("easy", "medium", "hard")

# Lowest and highest counts of (CAVs, HDVs), by through lanes and density.
COUNTS = {
    1: {"easy": ((1, 3), (1, 3)), "medium": ((2, 4), (2, 4)), "hard": ((4, 6), (3, 5))},
    2: {"easy": ((2, 4), (2, 4)), "medium": ((4, 6), (4, 6)), "hard": ((6, 8), (6, 8))},
}

CONDITIONS: dict[str, Overrides] = {
    "highway_env": {"task": {"backend": "highway_env"}, "episodes": 30},
    "published_curve": {"task": {"published_curve_counts": True}, "seeds": PUBLISHED_CURVE_SEEDS, "actions": "sampled"},
    "two_lanes": {"task": {"through_lanes": 2}},
    "varied_hdvs": {"task": {"varied_hdvs": True}},
    **{density: {"task": {"density": density}} for density in DENSITIES},
}


def slot_x(lane: int, slot: int) -> float:
    return (10.0 if lane == 0 else 5.0) + 40.0 * slot


def share_of_lane(count: int, lane: int, lanes: int) -> int:
    """How many of `count` vehicles start in a lane, when they are dealt in turn from the ramp (the last) inward."""
    return (count + lane) // lanes
