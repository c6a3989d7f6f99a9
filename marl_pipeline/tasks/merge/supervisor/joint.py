"""Our supervisor: actions stand if all CAVs together still have a way out after them.

A plan gives each CAV an action for now and a way out, which it repeats for the rest of the horizon. The search
changes one CAV's part at a time, keeps the change that puts the scene's first crash off longest, and rechecks.
"""

import numpy as np

from marl_pipeline.tasks.merge.compiler import compiled, compiled_apart, kernel
from marl_pipeline.tasks.merge.control import apply_action
from marl_pipeline.tasks.merge.dynamics import run_frame
from marl_pipeline.tasks.merge.sensing import is_legal
from marl_pipeline.tasks.merge.state import FASTER, IDLE, LEFT, NONE, RIGHT, SLOWER, Car, Cars, Lanes, Scenes
from marl_pipeline.tasks.merge.supervisor.prediction import Outlook, imagine

NOW, WAY_OUT = range(2)  # the rows of a plan
CHOICES = (IDLE, LEFT, SLOWER, FASTER, RIGHT)  # in the order they are tried
HELPER_RANGE = 60.0  # m from a predicted crash within which other CAVs are asked to help
MAX_CHANGES = 6


@compiled
def _or_idle(car: Car, lanes: Lanes, action: int) -> int:
    return action if is_legal(car, lanes, action) else IDLE


@compiled_apart
def _survival(cars: Cars, lanes: Lanes, outlook: Outlook, copy: Cars, plan: np.ndarray) -> int:
    """Frames until any CAV crashes under the plan. `copy` is left as the scene then is."""
    imagine(cars, lanes, copy)
    for decision in range(outlook.decisions):
        for cav in range(plan.shape[1]):
            action = _or_idle(copy[cav], lanes, plan[WAY_OUT, cav]) if decision else plan[NOW, cav]
            apply_action(copy[cav], lanes, action)
        for frame in range(outlook.frames):
            if run_frame(copy, lanes, outlook.dt):
                return decision * outlook.frames + frame
    return outlook.decisions * outlook.frames


@compiled
def _involved(wreckage: Cars, cavs: int, reach: float) -> int:
    """A bit for each CAV within reach of a crashed one."""
    bits = 0
    for wreck in range(cavs):
        for cav in range(cavs):
            if wreckage[wreck].crashed and abs(wreckage[cav].x - wreckage[wreck].x) <= reach:
                bits |= 1 << cav
    return bits


@compiled_apart
def _improve(cars: Cars, lanes: Lanes, outlook: Outlook, copy: Cars, plan: np.ndarray, survival: int) -> bool:
    """Make the best change to one CAV's part of the plan, if any helps. `copy` holds the predicted crash."""
    cavs, safe = plan.shape[1], outlook.decisions * outlook.frames
    crashed = _involved(copy, cavs, 0.0)
    helpers = _involved(copy, cavs, HELPER_RANGE) & ~crashed
    best = NONE, IDLE, IDLE
    # Another way out costs nothing, so all of those are tried before any action is overridden.
    for overriding in (False, True):
        for group in (crashed, helpers):
            for cav in range(cavs):
                if not group >> cav & 1:
                    continue
                kept_now, kept_way_out = plan[NOW, cav], plan[WAY_OUT, cav]
                for now in CHOICES:
                    if (now != kept_now) != overriding or (overriding and not is_legal(cars[cav], lanes, now)):
                        continue
                    for way_out in CHOICES:
                        if way_out == RIGHT and lanes[cars[cav].lane].ramp:
                            continue
                        plan[NOW, cav], plan[WAY_OUT, cav] = now, way_out
                        frames = _survival(cars, lanes, outlook, copy, plan)
                        if frames == safe:
                            return True
                        if frames > survival:
                            best, survival = (cav, now, way_out), frames
                plan[NOW, cav], plan[WAY_OUT, cav] = kept_now, kept_way_out
    if best[0] != NONE:
        plan[NOW, best[0]], plan[WAY_OUT, best[0]] = best[1], best[2]
    return best[0] != NONE


@compiled_apart
def _repair(cars: Cars, lanes: Lanes, outlook: Outlook, copy: Cars, plan: np.ndarray) -> int:
    """Change the plan until it is safe or nothing helps. Returns the frames that it then survives."""
    survival = _survival(cars, lanes, outlook, copy, plan)
    for _ in range(MAX_CHANGES):
        if survival == outlook.decisions * outlook.frames or not _improve(cars, lanes, outlook, copy, plan, survival):
            break
        survival = _survival(cars, lanes, outlook, copy, plan)
    return survival


@kernel
def correct(
    batch: Cars, scenes: Scenes, lanes: Lanes, outlook: Outlook, imagined: Cars, notes: np.ndarray, actions: np.ndarray
) -> None:
    for slot in range(len(scenes)):
        scene = scenes[slot]
        if not scene.running:
            continue
        cars, copy = batch[slot, : scene.vehicles + 1], imagined[: scene.vehicles + 1]
        plan, retreat = notes[:2, : scene.cavs], notes[2:, : scene.cavs]
        for cav in range(scene.cavs):
            plan[NOW, cav], retreat[NOW, cav] = actions[slot, cav], _or_idle(cars[cav], lanes, cars[cav].way_out)
            plan[WAY_OUT, cav] = retreat[WAY_OUT, cav] = cars[cav].way_out
        survival = _repair(cars, lanes, outlook, copy, plan)
        # If the proposal cannot be saved, start from the last decision's ways out, which were safe until now.
        if survival < outlook.decisions * outlook.frames and _repair(cars, lanes, outlook, copy, retreat) > survival:
            plan = retreat
        for cav in range(scene.cavs):
            actions[slot, cav], cars[cav].way_out = plan[NOW, cav], plan[WAY_OUT, cav]
