"""What several test files need."""

import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
import numpy as np
import psutil
import pytest
from ruamel.yaml import YAML

from marl_pipeline.cli import main
from marl_pipeline.commands import interrupts
from marl_pipeline.config.experiment import load_experiment, write_overrides
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.overrides import merged
from marl_pipeline.core.processes import SWITCHED_OFF, is_alive
from marl_pipeline.core.seeding import SceneStream
from marl_pipeline.core.study import RunFolder, Study
from marl_pipeline.evaluation.settings import Condition
from marl_pipeline.jobs.dependencies import Reader
from marl_pipeline.jobs.job import write_manifest
from marl_pipeline.jobs.training import TrainingJob, training_dependencies
from marl_pipeline.pipeline.training_watcher import monitor_table
from marl_pipeline.tasks.merge.settings.task import MergeTask
from marl_pipeline.tasks.settings import scripted_driver
from marl_pipeline.tracking.store import Store
from marl_pipeline.training.loop import train
from marl_pipeline.training.resume import Snapshots
from marl_pipeline.training.trainer import Trainer

REPOSITORY = Path(__file__).parents[1]
TOY = f"{Path(__file__).with_name('toy_task.py')}:ToyTask"
ENVS = Path(__file__).with_name("outside_envs.py")
KNOWN = Path(__file__).with_name("known_tasks.py")
DISCRETE_LEARNERS = ("mappo", "maa2c", "maacktr", "madqn")
EXAMPLES = REPOSITORY / "examples"
AWKWARD_NAME = "=1+1 <img src=x onerror=alert(1)> 50%_é"
SQUARE = """NAME : square
COMMENT : (Optimal value: 68)
TYPE : CVRP
DIMENSION : 5
EDGE_WEIGHT_TYPE : EUC_2D
CAPACITY : 2
NODE_COORD_SECTION
1 0 0\n2 10 0\n3 0 10\n4 -10 0\n5 0 -10
DEMAND_SECTION
1 0\n2 1\n3 1\n4 1\n5 1
DEPOT_SECTION
1\n-1
EOF
"""
SMALL = {
    "compute.workers": 0,
    "task.density": "easy",
    "learner.parallel_scenes": 16,
    "train.seeds": [0, 1],
    "train.episodes": 120,
    "train.checkpoint_every": 60,
    "train.monitor_episodes": 4,
    "interval_eval.episodes": 8,
    "select.episodes": 16,
    "select.candidates": 2,
    "test.episodes": 20,
    "test.conditions": [],
    "plot.formats": [],
    "plot.videos": 0,
}


TINY = {
    "compute": {"workers": 0},
    "learner": {"parallel_scenes": 4, "rollout_steps": 5, "minibatches": 1, "width": 8},
    "train": {"seeds": [0], "episodes": 8, "checkpoint_every": 8, "monitor_episodes": 0},
    "interval_eval": {"episodes": 2},
    "select": {"episodes": 2, "candidates": 1},
    "test": {"episodes": 3, "conditions": [], "baselines": False},
    "plot": {"formats": [], "videos": 0},
}


@cache
def empty_store():
    """MLflow takes seconds to make its tables."""
    with TemporaryDirectory() as scratch:
        Store(Study(Path(scratch), Path(scratch))).client.search_experiments()
        return Path(scratch, "mlflow.db").read_bytes()


def tiny_study(folder, overrides, with_store=True):
    """The least that runs every stage, without git or DVC."""
    folder.mkdir(parents=True, exist_ok=True)
    if with_store and not (folder / "mlflow.db").exists():
        (folder / "mlflow.db").write_bytes(empty_store())
    (folder / "params.yaml").write_text(json.dumps(merged(TINY, overrides), indent=1))
    return folder


def faulty(**options):
    return {"name": f"{ENVS}:Faulty", "options": options}


def plan(**overrides):
    """The first run's plan. Write `__` for the dot in a key."""
    dotted = {key.replace("__", "."): value for key, value in overrides.items()}
    return load_experiment(None, dotted).variants["default"].plans[0]


def trained_policy(on_record=lambda record: None, **overrides):
    """A policy trained in this process, and its task."""
    trainer = Trainer(plan(**overrides))
    while trainer.episodes < trainer.plan.budget:
        trainer.iterate(on_record)
    return trainer.learner.policy, trainer.plan.task


def train_job(the_plan, folder):
    """Carry out a training job in a folder of one's own. Returns its run and its monitor's table."""
    job = TrainingJob.of("a run", "default", the_plan, training_dependencies(Reader(), the_plan), "code", on_ray=False)
    folder.mkdir(parents=True, exist_ok=True)
    write_manifest(job, folder, job.perform(folder, None))
    return RunFolder(folder / "output"), monitor_table(job, folder)


class Listener:
    def __init__(self, stop_at=None):
        self.stop_at, self.notes = stop_at, []

    def progress(self, episodes, steps, checkpoint, book):
        if checkpoint == self.stop_at:
            raise KeyboardInterrupt

    def note(self, text):
        self.notes.append(text)


def started(split, run_seed=0, count=2000, **task):
    env = MergeTask(**task).build(count, SceneStream(split, run_seed))
    env.reset(np.arange(count), np.arange(count))
    return env


def check_exact_resume(planned, tmp_path, stop):
    def run(folder, stop_at=None):
        train(planned, RunFolder(folder / "run"), Snapshots(folder / "snapshots"), None, Listener(stop_at))

    run(tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "broken", stop)
    run(tmp_path / "broken")
    assert contents(tmp_path / "whole") == contents(tmp_path / "broken")


def refusal(overrides, message):
    with pytest.raises(PipelineError, match=message):
        load_experiment(None, overrides)


def condition(task=None, episodes=32, split="validation", **others):
    return Condition(name="main", task=task or MergeTask(), split=split, episodes=episodes, **others)


def driver(name):
    return scripted_driver(MergeTask(), name)


def environment(**extra):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("MLFLOW_", "PREFECT_", "DVC_"))}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    identity = {
        f"GIT_{role}_{part}": "test@example.com" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
    }
    return inherited | SWITCHED_OFF | identity | {"PATH": path} | extra


def run(folder, *command, succeeds=True, **extra_environment):
    """Run a command in a folder, and return all that it printed."""
    options = {
        "cwd": folder,
        "env": environment(**extra_environment),
        "encoding": "utf-8",
        "errors": "replace",
        "timeout": 900,
    }
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    assert (done.returncode == 0) == succeeds, done.stdout
    return done.stdout


def cli(folder, *arguments, succeeds=True, **extra_environment):
    """The command line, in this process. Returns all that it printed."""
    output = io.StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(output), redirect_stderr(output):
        patch.chdir(folder)
        patch.setattr(interrupts, "repeating_interrupts", nullcontext)  # pytest keeps its signals
        patch.setattr(sys, "argv", ["marl-pipeline", *map(str, arguments)])
        for name, value in environment(**extra_environment).items():
            patch.setenv(name, value)
        with pytest.raises(SystemExit) as ended:
            main()
    assert (not ended.value.code) == succeeds, output.getvalue()
    assert "Traceback" not in output.getvalue(), output.getvalue()
    return output.getvalue()


def program(folder, *arguments, **options):
    """The installed command, in a process of its own."""
    output = run(folder, "marl-pipeline", *arguments, **options)
    assert "Traceback" not in output, output
    return output


def new_study(folder, overrides):
    """A new study, made small, in a git repository of their own."""
    cli(folder.parent, "init", folder)
    write_overrides(folder / "params.yaml", SMALL | overrides)
    commit(folder)
    return folder


def commit(folder):
    run(folder, "git", "add", "--all")
    run(folder, "git", "commit", "--quiet", "--message", "Save")
    return run(folder, "git", "rev-parse", "HEAD").strip()


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(check, seconds=150):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


def still_running(members):
    return list(filter(is_alive, members))


def of_each(members, call):
    """What the call gives for each process. Any of them may end at any moment, as a passing `git` does."""
    found = []
    for member in members:
        with suppress(psutil.NoSuchProcess):
            found.append(call(member))
    return found


def send(members, number):
    of_each(members, lambda member: member.send_signal(number))


def sockets_of(members):
    return [found for sockets in of_each(members, psutil.Process.net_connections) for found in sockets]


@contextmanager
def server(folder, command, port, **extra_environment):
    """Run `marl-pipeline serve` or `ui`. It must listen on loopback only, and leave nothing behind after Ctrl-C."""
    log = folder.parent / f"{command}-{port}.log"
    with log.open("w") as output:
        arguments = ["marl-pipeline", command, "--port", str(port)]
        process = psutil.Popen(
            arguments, cwd=folder, env=environment(**extra_environment), stdout=output, stderr=subprocess.STDOUT
        )
    try:
        wait_until(lambda: "is ready" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        sockets = sockets_of(process.children(recursive=True))
        assert {found.laddr.ip for found in sockets if found.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        yield process
    finally:
        children = process.children(recursive=True) if process.poll() is None else []
        if children:
            process.send_signal(signal.SIGTERM)
        process.wait(120)
    assert process.returncode == 0, log.read_text()
    assert not still_running(children)


def yaml_values(file):
    return YAML(typ="safe").load(file)


def open_store(folder):
    """A client of the study's store, which also becomes the one that `models:/` addresses refer to."""
    mlflow.set_tracking_uri(uri := f"sqlite:///{folder}/mlflow.db")
    mlflow.set_registry_uri(uri)
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):  # or the pipeline would take them for our choice
        os.environ.pop(name, None)
    return mlflow.MlflowClient()
