"""Drives the twin and highway-env side by side, and measures how far apart they get."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
import typer

from marl_pipeline.core.seeding import SceneStream, action_noise
from marl_pipeline.tasks.merge.batch import MergeBatch
from marl_pipeline.tasks.merge.presets import DENSITIES
from marl_pipeline.tasks.merge.settings import MergeTask

TOLERANCE = 1e-6
CRAWL = 1.0  # m/s; a little below this, highway-env's steering blows up the last bit of rounding
MEASURED = ("x", "y", "heading", "speed", "target_speed")
EXACT = ("lane", "target_lane", "speed_index")


def numpy_rounds_like_the_twin() -> bool:
    """False where NumPy brings its own maths (on AVX-512) or fuses multiplication and addition (on Arm)."""
    pairs = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    functions = (
        (np.sin, math.sin),
        (np.cos, math.cos),
        (np.tan, math.tan),
        (np.arcsin, math.asin),
        (np.arctan, math.atan),
    )
    return all(
        all(theirs(a) == ours(a) for theirs, ours in functions)
        and np.power(a, 4.0) == math.pow(a, 4.0)
        and np.dot([a, b], [b, b]) == a * b + b * b
        for a, b in pairs
    )


@dataclass
class Agreement:
    decisions: int = 0
    crashes: int = 0
    largest_gap: float = 0.0  # in any field of any vehicle, before its episode's first contact
    disagreements: int = 0  # episodes that differ in a lane, in an action taken, or in who crashed and when


def compare_backends(task: MergeTask, driver_name: str, scenes: np.ndarray) -> Agreement:
    """Both get the same proposed actions, and each runs on from its own state.

    Where the two cannot round alike, an episode is compared only until one of its vehicles slows to a crawl.
    """
    stream, driver, result = SceneStream("validation"), task.driver(driver_name), Agreement()
    twin, reference = (
        MergeBatch(task.changed({"backend": b}), len(scenes), stream) for b in ("compiled", "highway_env")
    )
    reference.reset(np.arange(len(scenes)), scenes)
    observation = twin.reset(np.arange(len(scenes)), scenes)
    touched, differs = np.zeros(len(scenes), bool), np.zeros(len(scenes), bool)
    crawled, crawl = np.zeros(len(scenes), bool), -np.inf if numpy_rounds_like_the_twin() else CRAWL
    is_vehicle = np.arange(twin.cars.shape[1]) < twin.scenes["vehicles"][:, None]
    for decision in range(task.decisions):
        result.decisions += int(twin.scenes["running"].sum())
        noise = torch.from_numpy(action_noise(stream.keys(scenes), decision, twin.agents, task.spaces().action_shape))
        actions = driver.decide(observation, noise, False)
        observation, _, _, terminated, _ = twin.step(actions)
        reference.step(actions)
        result.crashes += int(terminated.sum())

        ours, theirs = twin.cars, reference.cars
        crawled |= ((theirs["speed"] < crawl) & is_vehicle).any(axis=1)
        touched |= crawled
        differs |= ~crawled & ((ours["crashed"] != theirs["crashed"]) & is_vehicle).any(axis=1)
        differs |= ~touched & (twin.executed != reference.executed).reshape(len(scenes), -1).any(axis=1)
        touched |= (theirs["crashed"] & is_vehicle).any(axis=1)
        compared = is_vehicle & ~touched[:, None]
        for name in MEASURED:
            result.largest_gap = float(np.abs(ours[name] - theirs[name])[compared].max(initial=result.largest_gap))
        for name in EXACT:
            differs |= ((ours[name] != theirs[name]) & compared).any(axis=1)
    result.disagreements = int(differs.sum())
    return result


def main(episodes: int = 1000) -> None:
    """Spread the episodes over the densities, the drivers, and the plain road and its variants."""
    roads = {
        "plain": {},
        "two lanes": {"through_lanes": 2},
        "varied HDVs": {"varied_hdvs": True},
        "continuous": {"control": "continuous"},
    }
    cases = list(product(roads, DENSITIES, ("random", "random", "idle", "merge_now", "brake")))
    results: dict[str, list[tuple[int, Agreement]]] = {road: [] for road in roads}
    for (road, density, driver), scenes in zip(cases, np.array_split(np.arange(episodes), len(cases)), strict=True):
        if len(scenes):
            task = MergeTask().changed({"density": density, **roads[road]})  # type: ignore[dict-item]
            name = driver if driver in task.driver_names() else "random"
            results[road].append((len(scenes), compare_backends(task, name, scenes)))
    if not numpy_rounds_like_the_twin():
        print(f"NumPy rounds differently here, so episodes were compared until a vehicle fell below {CRAWL} m/s.")
    print(f"{'road':12} {'episodes':>8} {'decisions':>9} {'crashes':>7} {'largest gap':>11} {'disagreements':>13}")
    for road, parts in results.items():
        print(
            f"{road:12} {sum(n for n, _ in parts):8} {sum(a.decisions for _, a in parts):9} "
            f"{sum(a.crashes for _, a in parts):7} {max((a.largest_gap for _, a in parts), default=0):11.1e} "
            f"{sum(a.disagreements for _, a in parts):13}"
        )
    if any(a.disagreements or not a.largest_gap <= TOLERANCE for parts in results.values() for _, a in parts):
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
