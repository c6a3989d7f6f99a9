"""Whole jobs, timed from outside: start-up, the default run, and how time grows with the work."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from marl_pipeline.core.processes import activated_environment
from marl_pipeline.stages import STAGES

REPOSITORY = Path(__file__).parents[1]
OURS, DVC = [sys.executable, "-m", "marl_pipeline"], [sys.executable, "-m", "dvc"]
SMALL: dict[str, Any] = {
    "train": {"seeds": [0], "episodes": 1000, "checkpoint_every": 500},
    "select": {"episodes": 128, "candidates": 1},
    "test": {"episodes": 3000, "conditions": [], "baselines": False},
    "plot": {"videos": 0, "formats": []},
    "compute": {"workers": 1},
}


@contextmanager
def new_study(**changes: dict[str, Any]) -> Iterator[Path]:
    """The default study or, given any changes, the small one with them."""
    with TemporaryDirectory() as scratch:
        timed(folder := Path(scratch), *OURS, "init", ".")
        if changes:
            values = {section: keys | changes.get(section, {}) for section, keys in SMALL.items()}
            (folder / "params.yaml").write_text(json.dumps(values))
        yield folder


def timed(folder: Path, *command: str) -> tuple[float, float]:
    """Seconds, and the most memory that any one of its processes held, in MB."""
    start, most = time.perf_counter(), 0
    process = psutil.Popen(command, cwd=folder, env=activated_environment(), stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.5):
                raise RuntimeError(f"{' '.join(command)} failed in {folder}.")
            return time.perf_counter() - start, most / 1e6
        with suppress(psutil.NoSuchProcess):
            most = max(most, *(member.memory_info().rss for member in (process, *process.children(recursive=True))))


def typical(folder: Path, *command: str) -> float:
    return statistics.median(timed(folder, *command)[0] for _ in range(5))


def default_run() -> None:
    """What `make run` does, with compiled code already cached."""
    with new_study() as folder:
        seconds = {stage: timed(folder, *DVC, "repro", "--single-item", stage)[0] for stage in STAGES}
        print(f"make run: {sum(seconds.values()):.0f} s (target 240):", *(f"{k} {v:.0f}" for k, v in seconds.items()))
        print(f"no-op dvc repro: {typical(folder, *DVC, 'repro'):.1f} s (target about 3)")
        for command in ("--help", "check"):
            print(f"{command}: {typical(folder, *OURS, command):.2f} s (target under 1)", flush=True)


def workers() -> None:
    def training(count: int) -> float:
        with new_study(train={"seeds": [0, 1], "episodes": 6000}, compute={"workers": count}) as folder:
            timed(folder, *OURS, "stage", "resolve")
            return timed(folder, *OURS, "stage", "train")[0]

    def plain_loops(count: int) -> float:
        start = time.perf_counter()
        for process in [subprocess.Popen([sys.executable, "-c", "sum(range(3 * 10**8))"]) for _ in range(count)]:
            process.wait()
        return (time.perf_counter() - start) / count

    ours, cores = training(1) / training(2), plain_loops(1) / plain_loops(2)
    print(f"two workers over one: {ours:.2f} (target 1.7); two plain Python loops over one: {cores:.2f}", flush=True)


def growth() -> None:
    cases: dict[str, dict[str, Any]] = {
        "1 run, 1,000 episodes, 3,000 test scenes": {"train": {}},
        "10 times the episodes": {"train": {"episodes": 10_000}},
        "10 times the test scenes": {"test": {"episodes": 30_000}},
        "10 times the runs": {"train": {"seeds": list(range(10))}},
    }
    print(f"{'seconds, one worker':42}", *(f"{stage:>13}" for stage in STAGES[1:]), "training MB  report opens")
    for name, changes in cases.items():
        with new_study(**changes) as folder:
            _, *stages = (timed(folder, *OURS, "stage", stage) for stage in STAGES)
            opening = seconds_to_draw(folder / "results/plot/report.html")
        print(
            f"{name:42}",
            *(f"{seconds:13.1f}" for seconds, _ in stages),
            f"{stages[0][1]:11.0f} {opening:13.1f}",
            flush=True,
        )


def seconds_to_draw(page: Path) -> float:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        tab.goto(page.as_uri())
        tab.wait_for_function("!document.querySelector('main > figure.chart:not([data-state=drawn])')")
        return time.perf_counter() - start


def paper() -> None:
    with new_study() as folder:
        (folder / "params.yaml").write_bytes((REPOSITORY / "experiments/paper/params.yaml").read_bytes())
        print(f"the paper's comparison: {timed(folder, *DVC, 'repro')[0] / 60:.0f} min (target 60)")
