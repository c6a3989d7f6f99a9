"""Steps per second on one core. A step is one decision of a whole scene.

This runs as a script under today's code and under the release's, so it imports only names that both have. Each line
of its input holds a meter's name and arguments, and it answers with one measurement.
"""

import gc
import json
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import marl_pipeline
from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.evaluation.rollout import Condition, evaluate
from marl_pipeline.tasks import settings
from marl_pipeline.training.trainer import SceneStream, Trainer

SLOTS = {"compiled": 256, "highway_env": 4, "sumo": 128}
SAME_AS_PPO: dict[str, Any] = {"critic": "local", "shared_network": False, "width": 64, "epochs": 4, "minibatches": 4}
Work = Iterator[tuple[int, float]]  # the steps and the seconds of each further piece


def timed(work: Callable[[], int]) -> Work:
    while True:
        start = time.perf_counter()
        yield work(), time.perf_counter() - start


def merge_task() -> Any:
    return load_experiment(None, {}).variants["default"].plans[0].task


def driver_of(task: Any, name: str) -> Any:
    """In the releases, the task itself made its scripted drivers."""
    if name not in ("idle", "merge_now", "brake", "random"):
        return marl_pipeline.load_policy(name)
    return task.driver(name) if hasattr(task, "driver") else settings.scripted_driver(task, name)


def stepping(driver: str, changes: dict[str, Any]) -> Work:
    """With observations, masks, rewards and resets, but without the driver's own time."""
    task = merge_task().changed(changes)
    actor = driver_of(task, driver)
    env, generator = task.build(SLOTS[task.backend], SceneStream("train")), torch.Generator().manual_seed(0)
    observation, started = env.reset(np.arange(env.slots), np.arange(env.slots)), env.slots
    while True:
        spent = 0.0
        for _ in range(task.decisions):  # since some stretches of the road cost more than others
            actions = actor.decide(observation, torch.rand(env.slots, env.agents, generator=generator), False)
            start = time.perf_counter()
            step = env.step(actions)
            ended = np.flatnonzero(step.terminated.numpy() | step.truncated.numpy())
            observation = env.reset(ended, started + np.arange(len(ended))) if len(ended) else step.observation
            spent, started = spent + time.perf_counter() - start, started + len(ended)
        yield task.decisions * env.slots, spent


def scoring(driver: str, scenes: int) -> Work:
    """Each piece has new scenes, which no cache can hold."""
    task = merge_task()
    for first in range(0, 2**31, scenes):
        condition = Condition(name="speed", task=task, split="test", episodes=scenes, first_scene=first)
        start = time.perf_counter()
        yield evaluate(driver_of(task, driver), condition)["length"].sum(), time.perf_counter() - start


def training(file: str | None, overrides: dict[str, Any], rollouts: int) -> Work:
    trainer = Trainer(load_experiment(Path(file) if file else None, overrides).variants["default"].plans[0])

    def work() -> int:
        before = trainer.steps
        for _ in range(rollouts):
            trainer.iterate()
        return trainer.steps - before

    return timed(work)


def our_ppo(name: str, scenes: int, steps: int) -> Work:
    learner = SAME_AS_PPO | {"parallel_scenes": scenes, "rollout_steps": steps, "warmup_episodes": 0}
    return training(None, {"task": {"name": name, "processes": 0}, "learner": learner, "train.episodes": 10**6}, 1)


def their_ppo(name: str, scenes: int, steps: int) -> Work:
    """Stable-Baselines3's, with the same networks, batch and number of gradient steps."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    model = PPO(
        "MlpPolicy",
        make_vec_env(name, scenes, seed=0),
        n_steps=steps,
        batch_size=scenes * steps // SAME_AS_PPO["minibatches"],
        n_epochs=SAME_AS_PPO["epochs"],
        policy_kwargs={"net_arch": [SAME_AS_PPO["width"]] * 2, "activation_fn": torch.nn.ReLU},
        device="cpu",
    )
    return timed(lambda: model.learn(1, reset_num_timesteps=False) and scenes * steps)


@cache
def begun(request: str) -> Work:
    name, *arguments = json.loads(request)
    next(work := globals()[name](*arguments))  # loads compiled code, and fills the slots
    gc.freeze()  # as a worker does
    return work


if __name__ == "__main__":
    torch.set_num_threads(1)
    threadpool_limits(1, "blas")
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        with redirect_stdout(sys.stderr):
            steps, seconds = next(begun(line))
        print(steps / seconds, flush=True)
