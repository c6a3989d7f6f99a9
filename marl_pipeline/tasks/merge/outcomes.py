"""When an episode ends, and what it came to."""

import math

import numpy as np

from marl_pipeline.tasks.merge.compiler import kernel
from marl_pipeline.tasks.merge.road import RoadLayout
from marl_pipeline.tasks.merge.state import CAV, HDV, OBSTACLE, Cars, Scene, Scenes

_KINDS = {CAV: "CAV", HDV: "HDV", OBSTACLE: "obstacle"}


@kernel
def close_decision(batch: Cars, scenes: Scenes, limit: int, terminated: np.ndarray, truncated: np.ndarray) -> None:
    for slot in range(len(scenes)):
        scene = scenes[slot]
        if scene.running:
            for cav in range(scene.cavs):
                scene.speed_sum += batch[slot, cav].speed / scene.cavs
                terminated[slot] |= batch[slot, cav].crashed
            truncated[slot] = scene.decisions >= limit and not terminated[slot]
            scene.running = not (terminated[slot] or truncated[slot])


def outcomes(batch: Cars, scenes: Scenes, slots: np.ndarray, layout: RoadLayout) -> dict[str, np.ndarray]:
    """The task's columns of the episode rows."""
    lane, wrecked = batch["lane"][slots], batch["crashed"][slots]
    cavs, ramp_cavs = scenes["cavs"][slots], scenes["ramp_cavs"][slots]
    position = np.arange(lane.shape[1])
    is_cav = position < cavs[:, None]
    started_on_ramp = is_cav & (position >= (cavs - ramp_cavs)[:, None])
    crashed = (wrecked & is_cav).any(axis=1)
    crashes = np.full((len(slots), 2), "", dtype=object)
    for row in np.flatnonzero(crashed):
        crashes[row] = _describe_crash(batch[slots[row]], scenes[slots[row]], layout)
    return {
        "crashed": crashed.astype(np.int64),
        "mean_speed": scenes["speed_sum"][slots] / scenes["decisions"][slots],
        "cavs": cavs,
        "ramp_cavs": ramp_cavs,
        "merged_cavs": (started_on_ramp & ~layout.lanes["ramp"][lane] & ~wrecked).sum(axis=1),
        "overrides": scenes["overrides"][slots],
        "crash": crashes[:, 0],
        "crash_lane": crashes[:, 1],
    }


def _describe_crash(cars: Cars, scene: Scene, layout: RoadLayout) -> tuple[str, str]:
    """Who hit what, and where: of the first crashed CAV and the nearest wreck or obstacle, the rear one hit."""
    x, y, kind, crashed = (cars[name][: scene["vehicles"] + 1].tolist() for name in ("x", "y", "kind", "crashed"))
    cav = crashed.index(True)
    if cars["off_road"][cav]:
        return "CAV left the road", layout.names[cars["lane"][cav]]
    others = [index for index in range(len(x)) if index != cav and (crashed[index] or kind[index] == OBSTACLE)]
    other = min(others, key=lambda index: math.hypot(x[index] - x[cav], y[index] - y[cav]))
    rear, front = (cav, other) if kind[other] == OBSTACLE or x[cav] <= x[other] else (other, cav)
    return f"{_KINDS[kind[rear]]} hit {_KINDS[kind[front]]}", layout.names[cars["lane"][cav]]
