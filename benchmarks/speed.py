"""Steps per second of both backends in one run, on one core. A step is one decision of a whole scene."""

import time

import numpy as np
import torch
import typer

from marl_pipeline.seeding import SceneStream
from marl_pipeline.tasks.merge.settings import DENSITIES, MergeTask

SLOTS = {"compiled": 512, "highway_env": 16}


def steps_per_second(task: MergeTask, seconds: float) -> float:
    """With observations, masks, rewards and resets, under the random driver, whose own time is left out."""
    env, driver = task.build(SLOTS[task.backend], SceneStream("train")), task.driver("random")
    generator, started = torch.Generator().manual_seed(0), env.slots
    observation = env.reset(np.arange(env.slots), np.arange(env.slots))
    steps, spent, decision = 0, 0.0, 0
    while spent < seconds or decision < task.decisions:
        actions = driver.decide(observation, torch.rand(env.slots, env.agents, generator=generator), False)
        start = time.perf_counter()
        step = env.step(actions)
        ended = np.flatnonzero(step.terminated.numpy() | step.truncated.numpy())
        observation = env.reset(ended, started + np.arange(len(ended))) if len(ended) else step.observation
        if decision:  # the first loads the compiled code
            steps, spent = steps + env.slots, spent + time.perf_counter() - start
        started, decision = started + len(ended), decision + 1
    return steps / spent


def main(seconds: float = 5.0) -> None:
    torch.set_num_threads(1)
    print(f"{'density':8} {'highway-env':>11} {'twin':>9} {'ratio':>6}")
    for density in DENSITIES:
        tasks = (MergeTask().changed({"density": density, "backend": backend}) for backend in SLOTS)
        twin, reference = (steps_per_second(task, seconds) for task in tasks)
        print(f"{density:8} {reference:11,.0f} {twin:9,.0f} {twin / reference:6,.0f}")


if __name__ == "__main__":
    typer.run(main)
