"""How near a search from poor settings comes to the shipped recipe, on medium.

Each set of values is judged afresh by the pipeline, on validation scenes and seeds that no search has met.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from marl_pipeline.config.experiment import load_experiment, write_overrides
from marl_pipeline.core.files import read_json
from marl_pipeline.core.overrides import Overrides
from marl_pipeline.core.tables import read_table

POOR = Path(__file__).parents[1] / "examples/tune.yaml"
JUDGED = {"train.seeds": [100, 101, 102, 103], "train.monitor_episodes": 0}


def command(folder: Path, *arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "marl_pipeline", *arguments], cwd=folder, check=True, stdout=sys.stderr)
    return time.perf_counter() - start


def measure(name: str, overrides: Overrides, tune: bool, keep: Path | None) -> None:
    with TemporaryDirectory() as scratch:
        shutil.copyfile(POOR, params := (folder := Path(scratch)) / "params.yaml")
        write_overrides(params, JUDGED | overrides)
        search = ""
        if tune:
            seconds = command(folder, "tune")
            command(folder, "adopt")
            trials = read_table(folder / "results/tune/trials.csv")
            search = f"; {seconds:.0f} s, {(trials['state'] == 'pruned').sum()} of {len(trials)} pruned"
            if keep:
                shutil.copytree(folder / "results/tune", keep / name)
        seconds = command(folder, "run", "--until", "select")
        found = read_json(folder / "results/validation.json")["default"]
        print(
            f"{name}: return {found['val_return']:.1f}, collisions {found['val_collision_rate']:.2%}, "
            f"judged in {seconds:.0f} s{search}",
            flush=True,
        )


def main(samplers: str = "tpe,random", seeds: str = "0", references: bool = True, keep: Path | None = None) -> None:
    for seed in seeds.split(","):
        for sampler in samplers.split(","):
            measure(f"{sampler} {seed}", {"tune.sampler": sampler, "tune.sampler_seed": int(seed)}, True, keep)
    if references:
        measure("the shipped recipe", dict.fromkeys(load_experiment(POOR).params.tune.space), False, keep)
        measure("the poor start", {}, False, keep)


if __name__ == "__main__":
    typer.run(main)
