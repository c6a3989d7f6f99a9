"""Runs the examples at full size, and fails unless each learns what it should."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from marl_pipeline.core.tables import read_table

EXAMPLES = Path(__file__).parents[1] / "examples"
# The least test return. With none, the lower end of its interval must pass the upper end of every scripted driver's.
GOALS = {"cartpole": 475, "pendulum": -200, "simple_spread": None, "continuous": None}


def learns(name: str, folder: Path) -> bool:
    start, command = time.perf_counter(), [sys.executable, "-m", "marl_pipeline", "run", "--params", f"{name}.yaml"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    print(
        f"{name}, {time.perf_counter() - start:.0f} s\n{(folder / 'results/plot/tables/headline.md').read_text()}",
        flush=True,
    )
    table = read_table(folder / "results/plot/tables/headline.csv")
    trained, scripted = table[~table["scripted"]], table[table["scripted"]]
    if GOALS[name] is None:
        return bool((trained["return_mean_low"] > scripted["return_mean_high"].max()).all())
    return bool((trained["return_mean"] >= GOALS[name]).all())


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(GOALS)}; all if none.")] = None,
) -> None:
    with TemporaryDirectory() as scratch:
        folder = shutil.copytree(
            EXAMPLES, Path(scratch, "examples"), ignore=shutil.ignore_patterns(".*", "ml*", "results")
        )
        if missed := [name for name in names or GOALS if not learns(name, folder)]:
            sys.exit(f"Missed the goal: {', '.join(missed)}.")


if __name__ == "__main__":
    typer.run(main)
