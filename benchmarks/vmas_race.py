"""MAPPO on two of VMAS's scenarios: BenchMARL's with its own defaults, and ours from `init`, on one core each.

BenchMARL is in no extra, since it brings its own torchvision. Install it beside this package.
"""

import subprocess
import sys
import time
import warnings
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.jobs.executors import prepare_worker
from marl_pipeline.training.trainer import Trainer

SCENES = 200


def theirs(scenario: str, seed: int, steps: int, folder: Path) -> tuple[float, float, dict[str, Any]]:
    """The greedy return, the CPU-seconds of training, and the scenario's options."""
    from benchmarl.algorithms import MappoConfig
    from benchmarl.environments import VmasTask
    from benchmarl.experiment import Experiment, ExperimentConfig
    from benchmarl.models.mlp import MlpConfig
    from torchrl.envs.utils import ExplorationType, set_exploration_type

    config, task = ExperimentConfig.get_from_yaml(), VmasTask[scenario.upper()].get_from_yaml()
    config.loggers, config.create_json, config.evaluation, config.render = [], False, False, False
    config.max_n_frames, config.evaluation_episodes, config.save_folder = steps, SCENES, str(folder)
    networks = {"model_config": MlpConfig.get_from_yaml(), "critic_model_config": MlpConfig.get_from_yaml()}
    experiment = Experiment(task, MappoConfig.get_from_yaml(), seed=seed, config=config, **networks)
    start = time.process_time()
    experiment.run()
    seconds, env = time.process_time() - start, task.get_env_fun(SCENES, True, seed, "cpu")()
    with set_exploration_type(ExplorationType.DETERMINISTIC):
        played = env.rollout(task.config["max_steps"], experiment.policy, break_when_any_done=False)["next"]
    done = played["done"].squeeze(-1).long()
    in_first_episode = done.cumsum(1) - done == 0
    rewards = played["agents", "reward"].mean((-1, -2))
    return float((rewards * in_first_episode).sum(1).mean()), seconds, dict(task.config)


def ours(scenario: str, seed: int, options: dict[str, Any], folder: Path) -> tuple[float, float]:
    command = [sys.executable, "-m", "marl_pipeline", "init", str(folder / "study"), f"--task=vmas/{scenario}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    task = {"task.max_steps": options.pop("max_steps"), "task.options": options}
    overrides = task | {"train.seeds": [seed], "test.episodes": SCENES}
    variant = load_experiment(folder / "study/params.yaml", overrides).variants["default"]
    start = time.process_time()
    with closing(Trainer(variant.plans[0])) as trainer:
        while trainer.spent < trainer.plan.budget:
            trainer.iterate()
    seconds = time.process_time() - start
    return evaluate(trainer.learner.policy, variant.test_conditions[0])["return"].mean(), seconds


def main(
    scenarios: Annotated[list[str] | None, typer.Argument(help="With none, balance and navigation.")] = None,
    steps: Annotated[int, typer.Option(help="BenchMARL's budget.")] = 48_000,
    seeds: int = 3,
) -> None:
    prepare_worker()
    warnings.simplefilter("ignore")
    for scenario in scenarios or ("balance", "navigation"):
        for seed in range(seeds):
            with TemporaryDirectory() as scratch:
                *their, options = theirs(scenario, seed, steps, Path(scratch))
                our = ours(scenario, seed, options, Path(scratch))
            text = "{}, seed {}: BenchMARL {:.2f} in {:.0f} s; ours {:.2f} in {:.0f} s"
            print(text.format(scenario, seed, *their, *our), flush=True)


if __name__ == "__main__":
    typer.run(main)
