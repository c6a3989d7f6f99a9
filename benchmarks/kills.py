"""Kills training with SIGKILL at random moments, and checks that every run still ends with the same bytes."""

import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import typer

from marl_pipeline.core.files import DRAFT

STAGE = [sys.executable, "-m", "marl_pipeline", "stage"]
VARIANTS: dict[str, dict[str, Any]] = {
    **{name: {"learner.name": name} for name in ("mappo", "maa2c", "maacktr", "madqn")},
    "masac": {"learner.name": "masac", "task.control": "continuous"},
    "pool": {"train.pool.instances": 5, "learner.imitation_weight": 0.1},
}


def write_study(folder: Path, episodes: int) -> None:
    folder.mkdir()
    train = {"seeds": 0, "episodes": episodes, "checkpoint_every": episodes // 20, "monitor_episodes": 2}
    variants = VARIANTS | {"pool": VARIANTS["pool"] | {"train.pool.quota": episodes // 5}}
    settings: dict[str, Any] = {
        "task": {"density": "easy", "duration": 6},
        "learner": {"parallel_scenes": 8},
        "train": train,
    }
    settings |= {section: {"episodes": 2} for section in ("interval_eval", "select")}
    settings |= {"test": {"episodes": 2, "conditions": [], "baselines": False}, "variants": variants}
    (folder / "params.yaml").write_text(json.dumps(settings))
    subprocess.run([*STAGE, "resolve"], cwd=folder, check=True)


def train_and_kill(folder: Path, chance: random.Random, longest_wait: float) -> str | None:
    """Returns when the kill came, or None if training finished first. Every third waits for a save to be under way."""
    started, runs = time.time(), folder / ".work/runs"
    with subprocess.Popen([*STAGE, "train"], cwd=folder, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        while process.poll() is None and not any(
            _changed_since(file, started) for file in runs.glob("*/progress.json")
        ):
            time.sleep(0.02)
        time.sleep(chance.uniform(0, longest_wait))
        in_a_save = chance.random() < 1 / 3
        while in_a_save and process.poll() is None and not _is_saving(runs, started):
            time.sleep(0.001)
        if process.poll() is not None:
            if process.returncode:
                raise RuntimeError(f"Training failed in {folder}.")
            return None
        os.killpg(process.pid, signal.SIGKILL)
    return "in a save" if _is_saving(runs, started) else "between saves"


def _changed_since(path: Path, moment: float) -> bool:
    try:
        return path.stat().st_mtime > moment
    except FileNotFoundError:
        return False


def _is_saving(runs: Path, started: float) -> bool:
    drafts = [*runs.glob(f"*/snapshots/{DRAFT}*"), *runs.glob(f"*/output/checkpoints/{DRAFT}*")]
    return any(_changed_since(draft, started) for draft in drafts)


def finish(folder: Path) -> None:
    """Every stage from training on, but for the report."""
    stages = "train", "interval-eval", "select", "test", "track"
    subprocess.run([*STAGE, *stages], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def differences(folder: Path, unbroken: Path) -> list[str]:
    def files(study: Path) -> dict[str, bytes]:
        root = study / "results/train"
        return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}

    def metrics(study: Path) -> list[Any]:
        with closing(sqlite3.connect(study / "mlflow.db")) as store:
            points = "select name, key, step, value from runs left join metrics using (run_uuid) order by 1, 2, 3"
            return store.execute(points).fetchall()

    ours, theirs = files(folder), files(unbroken)
    found = [name for name in sorted(ours | theirs) if ours.get(name) != theirs.get(name)]
    return found + ([] if metrics(folder) == metrics(unbroken) else ["MLflow's runs or metrics"])


def kill_repeatedly(scratch: Path, kills: int, episodes: int, longest_wait: float) -> tuple[list[str], list[str]]:
    """When each kill came, and what then differed from an unbroken study. A study that finishes is begun again."""
    write_study(unbroken := scratch / "unbroken", episodes)
    finish(unbroken)
    chance, moments, found, studies = random.Random(0), list[str](), list[str](), 0
    while len(moments) < kills:
        write_study(folder := scratch / f"killed-{(studies := studies + 1)}", episodes)
        while len(moments) < kills and (moment := train_and_kill(folder, chance, longest_wait)):
            moments.append(moment)
        finish(folder)
        found += differences(folder, unbroken)
    return moments, found


def main(kills: int = 50, episodes: int = 1000, longest_wait: float = 1.5) -> None:
    with TemporaryDirectory() as scratch:
        moments, found = kill_repeatedly(Path(scratch), kills, episodes, longest_wait)
    print(f"{len(moments)} kills, {moments.count('in a save')} of them in a save, over {', '.join(VARIANTS)}.")
    print(f"Different from an unbroken run: {', '.join(found) or 'nothing'}.")
    if found:
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
