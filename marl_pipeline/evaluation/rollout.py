"""Runs an actor once on each of a list of scenes, and keeps one row per episode."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import torch

from marl_pipeline.interfaces import Actor, BatchedEnv
from marl_pipeline.seeding import SceneStream, Split, action_noise
from marl_pipeline.tasks.settings import TaskSettings

# torch's rounding depends on the batch size. With one size, a scene scores the same whatever is run beside it.
BATCH_SIZE = 128

# Called with the environment before the first decision (with no actions) and after each (with the proposed ones).
Watcher = Callable[[BatchedEnv, torch.Tensor | None], None]


def evaluate(
    actor: Actor,
    task: TaskSettings,
    split: Split,
    scenes: Sequence[int],
    sampled: bool = False,
    discount: float = 0.99,
    watcher: Watcher | None = None,
) -> pd.DataFrame:
    stream = SceneStream(split)
    env = task.build(BATCH_SIZE, stream)
    batches = [np.array(scenes[start : start + BATCH_SIZE]) for start in range(0, len(scenes), BATCH_SIZE)]
    results = [_run_batch(actor, env, stream, batch, sampled, discount, watcher) for batch in batches]
    columns = {name: np.concatenate([result[name] for result in results]) for name in results[0]}
    labels = {"split": split, "scene": list(scenes), **task.labels(), "actions": "sampled" if sampled else "greedy"}
    return pd.DataFrame(labels | columns).round(6)  # as they are stored, so every summary is of the same numbers


def _run_batch(
    actor: Actor,
    env: BatchedEnv,
    stream: SceneStream,
    scenes: np.ndarray,
    sampled: bool,
    discount: float,
    watcher: Watcher | None,
) -> dict[str, np.ndarray]:
    slots = np.arange(len(scenes))
    keys = stream.keys(np.resize(scenes, env.slots))
    returns, discounted, lengths = np.zeros(env.slots), np.zeros(env.slots), np.zeros(env.slots, np.int64)
    running = np.arange(env.slots) < len(scenes)
    observation = env.reset(slots, scenes)
    if watcher:
        watcher(env, None)
    for decision in range(env.max_steps):
        actions = actor.decide(observation, torch.from_numpy(action_noise(keys, decision, env.agents)), sampled)
        observation, _, score, terminated, truncated = env.step(actions)
        if watcher:
            watcher(env, actions)
        returns += score.numpy()
        discounted += discount**decision * score.numpy()
        lengths += running
        running &= ~(terminated.numpy() | truncated.numpy())
        if not running.any():
            break
    totals = {"return": returns[slots], "discounted_return": discounted[slots], "length": lengths[slots]}
    return totals | env.outcomes(slots)
