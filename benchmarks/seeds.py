"""Whether the default recipe learns from every seed, on other roads and with other networks. It takes about an hour."""

import gc
import sys
from typing import Annotated, Any

import typer

from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.jobs.executors import prepare_worker
from marl_pipeline.training.trainer import Trainer

EPISODES, LEAST_RETURN = 10_000, 60
FAULTS = {"task.sensing": {"position_noise": 2, "speed_noise": 1, "dropout": 0.1, "delay": 0.4}}
SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "two lanes": {"task": {"through_lanes": 2, "humans": "varied", "target_speeds": [0, 5, 10, 15, 20, 25, 30]}},
    "lane drop": {"task.road.kind": "lane_drop"},
    "faults": FAULTS,
    "faults, gru": FAULTS | {"learner.memory": "gru"},
    "faults, stack": FAULTS | {"learner.memory": "stack"},
}


def last_checkpoint(overrides: dict[str, Any], seed: int) -> tuple[float, float, float]:
    """Its test return, collision rate and share merged."""
    budget = {"train.seeds": [seed], "train.episodes": EPISODES, "test.episodes": 1000}
    variant = load_experiment(None, overrides | budget).variants["default"]
    trainer = Trainer(variant.plans[0])
    gc.freeze()
    while trainer.episodes < EPISODES:
        trainer.iterate()
    rows = evaluate(trainer.learner.policy, variant.test_conditions[0])
    return rows["return"].mean(), rows["crashed"].mean(), rows["merged_cavs"].sum() / rows["ramp_cavs"].sum()


def main(
    first: Annotated[int, typer.Option(help="The recipe was chosen with seeds from 100 to 299.")] = 300,
    count: Annotated[int, typer.Option(help="Seeds for each setting.")] = 10,
) -> None:
    prepare_worker()
    failures = 0
    for seed in range(first, first + count):
        for name, overrides in SETTINGS.items():
            score, crashed, merged = last_checkpoint(overrides, seed)
            failures += score < LEAST_RETURN
            print(f"{name}; seed {seed}; return {score:.1f}; collisions {crashed:.1%}; merged {merged:.1%}", flush=True)
    print(f"{failures} of {count * len(SETTINGS)} runs ended under {LEAST_RETURN}.")
    sys.exit(bool(failures))


if __name__ == "__main__":
    typer.run(main)
