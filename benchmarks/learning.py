"""Runs `init`'s untuned recipes and some examples at full size, and fails unless each learns what it should."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, NamedTuple

import numpy as np
import pettingzoo
import typer

import marl_pipeline
from marl_pipeline.core.files import read_json
from marl_pipeline.core.study import Study
from marl_pipeline.core.tables import read_table

EXAMPLES = Path(__file__).parents[1] / "examples"
NOUGHTS = "classic/tictactoe-v3"


class Goal(NamedTuple):
    least_return: float | None = None  # with none, every verdict against the random driver must be `better`
    overrides: dict[str, Any] | None = None  # with none, it is a file in examples/


GOALS = {
    # Within 10% of the Stable-Baselines3 Zoo's tuned returns.
    "CartPole-v1": Goal(450, {}),
    "Acrobot-v1": Goal(-84.7, {}),
    "Pendulum-v1": Goal(-172.7, {}),
    "LunarLander-v3": Goal(217.8, {"train.steps": 1_000_000}),
    "MiniGrid-Empty-Random-6x6-v0": Goal(0.9, {"train.steps": 40_000}),
    "mpe2.simple_tag_v4": Goal(None, {"test.episodes": 400}),
    "mpe2.simple_speaker_listener_v4": Goal(
        None, {"train.steps": 100_000, "compare.metrics": ["return_speaker", "return_listener"]}
    ),
    NOUGHTS: Goal(None, {"test.episodes": 1000}),
    "simple_spread": Goal(),
    "continuous": Goal(),
}


def command(folder: Path, *arguments: str) -> None:
    subprocess.run(
        [sys.executable, "-m", "marl_pipeline", *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL
    )


def learns(name: str, folder: Path, workers: int | None) -> bool:
    goal, start = GOALS[name], time.perf_counter()
    if goal.overrides is None:
        shutil.copytree(EXAMPLES, folder, ignore=shutil.ignore_patterns(".*", "ml*", "results"))
        shutil.copyfile(folder / f"{name}.yaml", folder / "params.yaml")
    else:
        command(folder.parent, "init", str(folder), "--task", name)
    overrides = (goal.overrides or {}) | {"compare.baseline": "random", "compute.workers": workers}
    command(folder, "run", "--until=plot", *(f"--set={key}={json.dumps(value)}" for key, value in overrides.items()))
    tables = folder / "results/plot/tables"
    shown = (tables / f"{table}.md" for table in ("headline", "verdicts", "cross_play"))
    print(
        f"{name}, {time.perf_counter() - start:.0f} s", *(one.read_text() for one in shown if one.is_file()), sep="\n"
    )
    if name == NOUGHTS and any(lost_games(Study(folder, folder))):
        return False
    if goal.least_return is None:
        return bool((read_table(tables / "verdicts.csv")["verdict"] == "better").all())
    return bool(read_table(tables / "headline.csv")["return_mean"][0] >= goal.least_return)


def lost_games(study: Study) -> list[int]:
    """For each seed, over every sequence of moves that an opponent can make, in both seats."""
    env = pettingzoo.make("aec", NOUGHTS)

    def losses(policy: Any, seat: str, moves: list[int]) -> int:
        env.reset()
        for move in moves:
            env.step(move)
        if any(env.terminations.values()):
            return int(env.rewards[seat] < 0)
        seen = env.observe(env.agent_selection)
        is_ours, legal = env.agent_selection == seat, seen["action_mask"]
        options = policy.act([seen["observation"]], [legal]) if is_ours else np.flatnonzero(legal)
        return sum(losses(policy, seat, [*moves, int(move)]) for move in options)

    runs = read_json(study.selection)["default"]["runs"]
    policies = (
        marl_pipeline.load_policy(study.run("default", one["run_seed"]).policy(one["checkpoint"])) for one in runs
    )
    found = [sum(losses(policy, seat, []) for seat in env.possible_agents) for policy in policies]
    print(f"Games that each seed can lose: {found}")
    return found


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(GOALS)}; all if none.")] = None,
    workers: Annotated[int | None, typer.Option(help="As `compute.workers`.")] = None,
    keep: Annotated[Path | None, typer.Option(help="A folder in which to leave the studies.")] = None,
) -> None:
    with TemporaryDirectory() as scratch:
        (home := (keep or Path(scratch)).absolute()).mkdir(exist_ok=True)
        if missed := [name for name in names or GOALS if not learns(name, home / name.replace("/", "-"), workers)]:
            sys.exit(f"Missed the goal: {', '.join(missed)}.")


if __name__ == "__main__":
    typer.run(main)
