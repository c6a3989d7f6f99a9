"""`python -m benchmarks gpu`: every learner trains on a card, resumes exactly, and opens where there is none."""

import os
import subprocess
import sys
import time
import traceback
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import torch

from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.study import RunFolder
from marl_pipeline.jobs.executors import prepare_worker
from marl_pipeline.jobs.training import check_device
from marl_pipeline.learners.settings import LEARNERS
from marl_pipeline.policies.card import read_card
from marl_pipeline.policies.policy import Policy
from marl_pipeline.policies.saved import load_policy
from marl_pipeline.training.loop import train
from marl_pipeline.training.resume import Snapshots
from marl_pipeline.training.settings import TrainingPlan
from marl_pipeline.training.trainer import Trainer

CONTINUOUS = {"task.control": "continuous"}
CASES: dict[str, dict[str, Any]] = {
    **{name: {"learner.name": name, **(CONTINUOUS if name == "masac" else {})} for name in LEARNERS},
    "mappo, continuous": CONTINUOUS,
    "mappo, gru, attention": {"learner": {"memory": "gru", "encoder": "attention", "critic": "state"}},
    "qmix, gru": {"learner": {"name": "qmix", "memory": "gru"}},
    "mappo, width 512": {"learner.width": 512},
}
SHORT = {"train.episodes": 96, "train.checkpoint_every": 32, "learner.parallel_scenes": 16, "task.duration": 4}
TOLERANCE = 1e-4
OPEN = """import sys, marl_pipeline
policy = marl_pipeline.load_policy(sys.argv[1], supervised=True)
policy.act_with_memory([[0] * int(sys.argv[2])], [[1] * policy.settings.spaces.actions])"""


class Failed(Exception):
    pass


class Notes(list[str]):
    """A run's reporter."""

    note = list.append

    def progress(self, *_: Any) -> None:
        pass


def plan_of(overrides: dict[str, Any], device: str) -> TrainingPlan:
    return load_experiment(None, overrides | {"compute.device": device}).variants["default"].plans[0]


def check_run(plan: TrainingPlan, scratch: Path) -> None:
    whole, broken, notes = RunFolder(scratch / "whole"), RunFolder(scratch / "broken"), Notes()
    first, middle, last = plan.checkpoints[0], plan.checkpoints[-2], plan.checkpoints[-1]
    snapshots = Snapshots(scratch / "snapshots")

    def stop(checkpoint: int) -> None:
        if checkpoint == last:
            raise InterruptedError

    train(plan, whole, snapshots, None, notes)
    with suppress(InterruptedError):
        train(plan, broken, snapshots, stop, notes)
    train(plan, broken, snapshots, None, notes)
    policy, untrained = (cast(Policy, load_policy(whole.policy(at))) for at in (last, first))
    size = plan.task.spaces().observation_size
    if torch.equal(policy.head.weight, untrained.head.weight):
        raise Failed("training left the weights as they were")
    if notes != [f"going on from checkpoint {middle}"]:
        raise Failed(f"it did not resume at checkpoint {middle}: {notes}")
    if read_card(whole.policy(last)).weights_sha256 != read_card(broken.policy(last)).weights_sha256:
        raise Failed("the resumed run ended with other weights than the unbroken one")

    without_a_card = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", OPEN, whole.policy(last), str(size)], env=without_a_card, check=True)
    seen = (
        torch.randn(256, size + policy.memory_features, generator=torch.Generator().manual_seed(0)),
        torch.tensor(True),
    )
    on_cpu, on_card = policy(*seen), policy.to(plan.device)(*(tensor.to(plan.device) for tensor in seen)).cpu()
    torch.testing.assert_close(on_card, on_cpu, rtol=TOLERANCE, atol=TOLERANCE)


def steps_per_second(plan: TrainingPlan, seconds: float) -> float:
    with closing(Trainer(plan)) as trainer:
        if (found := next(trainer.learner.policy.parameters()).device.type) != torch.device(plan.device).type:
            raise Failed(f"the policy is on {found}")
        while not trainer.iterate().diagnostics:
            pass  # until the first update is over
        before, start = trainer.steps, time.perf_counter()
        while time.perf_counter() - start < seconds:
            trainer.iterate()  # which waits for the card, since it reads the diagnostics
        return (trainer.steps - before) / (time.perf_counter() - start)


def check_all(device: str, cases: dict[str, dict[str, Any]] = CASES, seconds: float = 3) -> bool:
    """Prints a line for each case, and returns whether all passed."""
    try:
        check_device(plan_of({}, device).device)
    except PipelineError as error:
        print(f"Nothing was checked. {error}", file=sys.stderr)
        return False
    prepare_worker()
    print(f"torch {torch.__version__} on {device if device == 'cpu' else torch.cuda.get_device_name(device)}")
    print(f"{'Training on hard, steps/s':26} {device:>9} {'one core':>9}  learns, resumes exactly, opens on a CPU")
    passed = True
    for name, overrides in cases.items():
        try:
            with TemporaryDirectory() as scratch:
                check_run(plan_of(overrides | SHORT, device), Path(scratch))
            there, here = (steps_per_second(plan_of(overrides, one), seconds) for one in (device, "cpu"))
            print(f"{name:26} {there:9,.0f} {here:9,.0f}  yes", flush=True)
        except Exception as error:  # the other learners are still worth checking
            traceback.print_exc()
            print(f"{name:26} {'':19}  NO: {error}", flush=True)
            passed = False
    return passed
