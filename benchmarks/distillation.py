"""Teaches a shipped policy what `mpc` finds over it on training scenes, and scores the pupils on validation scenes."""

import copy
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import torch
import typer
from torch import Tensor
from torch.nn import functional

from marl_pipeline import pretrained
from marl_pipeline.core.interfaces import Observation
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.evaluation.settings import MAIN, Condition
from marl_pipeline.policies.card import read_card
from marl_pipeline.policies.policy import Policy
from marl_pipeline.policies.saved import load_policy
from marl_pipeline.tasks.merge.drivers.mpc import FOLLOW, Lookahead
from marl_pipeline.tasks.merge.drivers.settings import MpcSettings
from marl_pipeline.tasks.merge.settings.task import MergeTask

BATCH, LEARNING_RATE = 1024, 3e-4


class Lessons(NamedTuple):
    """A row for each CAV at each search."""

    features: Tensor
    legal: Tensor
    chosen: Tensor
    advantages: Tensor  # of each action over the base's, as the search found them


class Teacher(Lookahead):
    def __init__(self, base: Policy) -> None:
        super().__init__(MpcSettings(name="mpc"), lambda: base)
        self.lessons: list[Lessons] = []

    def _search(self, due: np.ndarray, observation: Observation, usual: np.ndarray) -> None:
        self._followed, self._advantages = np.zeros(len(due)), np.zeros(observation.legal.shape, np.float32)
        super()._search(due, observation, usual)
        chosen = torch.from_numpy(np.where(self._departures == FOLLOW, usual, self._departures))
        found = observation.features, observation.legal, chosen, torch.from_numpy(self._advantages)
        acting = observation.alive & torch.from_numpy(due)[:, None]
        self.lessons.append(Lessons(*(one[acting] for one in found)))

    def _value(self, slots: np.ndarray, plans: np.ndarray) -> np.ndarray:
        values, follows = super()._value(slots, plans), (plans == FOLLOW).all(axis=1)
        self._followed[slots[follows]] = values[follows]  # these plans come first
        rows, seats = (plans != FOLLOW).nonzero()
        self._advantages[slots[rows], seats, plans[rows, seats]] = values[rows] - self._followed[slots[rows]]
        return values


def cloning(logits: Tensor, _: Tensor, lessons: Lessons) -> Tensor:
    return functional.cross_entropy(logits, lessons.chosen)


def improving(logits: Tensor, before: Tensor, lessons: Lessons, kl_weight: float) -> Tensor:
    """Linear in the advantages, so that what the search owes to hindsight averages out."""
    now = logits.log_softmax(-1)
    return (now.exp() * (kl_weight * (now - before.log_softmax(-1)) - lessons.advantages)).sum(-1).mean()


Loss = Callable[[Tensor, Tensor, Lessons], Tensor]
LOSSES: dict[str, Loss] = {"its actions": cloning} | {
    f"its advantages, KL weight {weight}": partial(improving, kl_weight=weight) for weight in (0.3, 3)
}


def taught(base: Policy, lessons: Lessons, loss: Loss, epochs: int) -> Policy:
    pupil, order = copy.deepcopy(base).requires_grad_(), torch.Generator().manual_seed(0)
    batches = [
        rows for _ in range(epochs) for rows in torch.randperm(len(lessons.chosen), generator=order).split(BATCH)
    ]
    optimizer = torch.optim.Adam(pupil.parameters(), LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for rows in batches:
        batch = Lessons(*(one[rows] for one in lessons))
        optimizer.zero_grad()
        loss(pupil(batch.features, batch.legal), base(batch.features, batch.legal), batch).backward()
        optimizer.step()
        schedule.step()
    return pupil.requires_grad_(False)


def main(policy: str = "best-hard", lessons: int = 1024, epochs: int = 8, scenes: int = 3000) -> None:
    """`lessons` and `scenes` count training and validation scenes. No supervisor takes part."""
    torch.set_num_threads(1)
    folder = pretrained.locate(policy)
    task = MergeTask.model_validate(read_card(folder).origin["task"] | {"supervisor_horizon": 0})
    teacher = Teacher(base := cast(Policy, load_policy(folder)))
    searched = evaluate(teacher, Condition(name=MAIN, task=task, split="train", episodes=lessons))
    learnt = Lessons(*map(torch.cat, zip(*teacher.lessons, strict=True)))
    print(f"mpc returns {searched['return'].mean():.1f} on its training scenes, and gives {len(learnt.chosen):,} rows")
    validation = Condition(name=MAIN, task=task, split="validation", episodes=scenes)
    before = evaluate(base, validation)
    print(f"{policy}: return {before['return'].mean():.1f}, {before['crashed'].mean():.2%} collisions")
    for name, loss in LOSSES.items():
        after = evaluate(taught(base, learnt, loss, epochs), validation)
        gain = after["return"] - before["return"]
        print(f"after {name}: {gain.mean():+.1f} ± {1.96 * gain.sem():.1f}, {after['crashed'].mean():.2%} collisions")


if __name__ == "__main__":
    typer.run(main)
