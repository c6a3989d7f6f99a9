"""Speeds on hard and one core, each beside its baseline. A step is one decision of a whole scene."""

import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import gymnasium
import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.core.interfaces import Actor
from marl_pipeline.core.seeding import SceneStream
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.jobs.executors import prepare_worker
from marl_pipeline.tasks.merge.settings import MergeTask
from marl_pipeline.training.trainer import Trainer

RECIPE = Path(__file__).parents[1] / "examples" / "fast.yaml"
SLOTS = {"compiled": 256, "highway_env": 4}
ROUNDS = 7
Meter = Callable[[float], float]  # runs for about so many seconds, and gives the rate


def stepper(task: MergeTask, actor: Actor | None = None) -> Meter:
    """With observations, masks, rewards and resets. The driver's own time is left out."""
    env, driver = task.build(SLOTS[task.backend], SceneStream("train")), actor or task.driver("random")

    def durations() -> Iterator[float]:
        generator, started = torch.Generator().manual_seed(0), env.slots
        observation = env.reset(np.arange(env.slots), np.arange(env.slots))
        while True:
            actions = driver.decide(observation, torch.rand(env.slots, env.agents, generator=generator), False)
            start = time.perf_counter()
            step = env.step(actions)
            ended = np.flatnonzero(step.terminated.numpy() | step.truncated.numpy())
            observation = env.reset(ended, started + np.arange(len(ended))) if len(ended) else step.observation
            yield time.perf_counter() - start
            started += len(ended)

    def meter(seconds: float) -> float:
        """Over whole episodes' worth of decisions, since some stretches of the road cost more than others."""
        spent, steps = 0.0, 0
        while spent < seconds or not steps:
            spent, steps = (
                spent + sum(next(steps_taken) for _ in range(task.decisions)),
                steps + task.decisions * env.slots,
            )
        return steps / spent

    steps_taken = durations()
    meter(0)  # loads the compiled code
    return meter


def in_turns(meters: dict[str, Meter], seconds: float = 0.5) -> dict[str, float]:
    """Each one's median rate. Taking turns lets all of them meet the same moods of a shared machine."""
    rounds = [{name: meter(seconds) for name, meter in meters.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(rates[name] for rates in rounds) for name in meters}


def stable_baselines_rate() -> float:
    """Its PPO with its own defaults, for one rollout and its update."""
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", gymnasium.make("marl_pipeline.envs:OnRampMerge-v0", backend="highway_env"), device="cpu")
    start = time.perf_counter()
    return float(model.learn(model.n_steps).num_timesteps / (time.perf_counter() - start))


def matrix_product_peak() -> float:
    """Floating-point operations per second."""
    matrix, durations = torch.rand(1024, 1024), []
    for _ in range(30):
        start = time.perf_counter()
        matrix @ matrix
        durations.append(time.perf_counter() - start)
    return 2 * 1024**3 / min(durations)


def update_rate(trainer: Trainer) -> float:
    """Operations of matrix products per second of the learner's update."""
    learner, settings = trainer.learner, trainer.plan.learner
    rollout, _ = trainer.collector.collect(learner, settings.rollout_steps, trainer.plan.episodes)
    with FlopCounterMode(display=False) as counter:
        learner.update(rollout)
    start = time.perf_counter()
    for _ in range(20):
        learner.update(rollout)
    return 20 * counter.get_total_flops() / (time.perf_counter() - start)


def row(what: str, value: float, baseline: float, target: str = "") -> None:
    ratio = value / baseline
    print(f"{what:58} {value:9,.0f} {baseline:9,.0f} {ratio:8,.{0 if ratio > 10 else 2}f} {target:>7}", flush=True)


def main() -> None:
    prepare_worker()
    task = MergeTask()
    print(f"{'steps/s':58} {'ours':>9} {'baseline':>9} {'ratio':>8} {'target':>7}")
    reference = stepper(task.changed({"backend": "highway_env"}))
    rates = in_turns({"twin": stepper(task), "reference": reference})
    row("Twin, over the highway-env backend", rates["twin"], rates["reference"], "1,500")

    variant = load_experiment(RECIPE).variants["default"]
    trainer, spent, bare = Trainer(variant.plans[0]), 0.0, []
    for fifth in range(1, 6):
        start = time.perf_counter()
        while trainer.episodes < trainer.plan.episodes * fifth / 5:
            trainer.iterate()
        spent += time.perf_counter() - start
        bare.append(reference(0))
    row(
        f"Training ({RECIPE.name}), over that backend's stepping", trainer.steps / spent, statistics.median(bare), "250"
    )
    row("The same, over Stable-Baselines3 PPO on that backend", trainer.steps / spent, stable_baselines_rate(), "300")

    policy, designs = trainer.learner.policy, ("joint", "priority")
    tasks = {design: task.changed({"supervisor": design, "supervisor_horizon": 8}) for design in designs}
    rates = in_turns({name: stepper(one, policy) for name, one in {"off": task, **tasks}.items()})
    for design in designs:
        row(f"Twin under that policy with `{design}`, over without", rates[design], rates["off"], "0.33")

    returns = evaluate(policy, variant.select_condition)["return"]
    print(f"That run took {spent:.0f} s, and returns {returns.mean():.1f} on {len(returns):,} validation scenes.")
    default = Trainer(load_experiment(None).variants["default"].plans[0])
    fast, usual, peak = (rate / 1e9 for rate in (update_rate(trainer), update_rate(default), matrix_product_peak()))
    print(f"GFLOP/s: its update {fast:.0f}, the default recipe's {usual:.0f}, a large matrix product {peak:.0f}.")
