"""Tells opponents from a team. A score is the mean of all agents' rewards, which says nothing about opponents."""

import time
import warnings
from contextlib import closing, suppress
from itertools import islice

import numpy as np

from marl_pipeline.core.seeding import generators_kept, seed_global_generators
from marl_pipeline.tasks.outside.game import FIRST_VALIDATION_SEED, Game, Source
from marl_pipeline.tasks.outside.probe import remembered

MOST_STEPS, SECONDS = 4000, 5
ALIKE_STEPS = 20  # in which everyone is paid the same, and not nothing, show a shared reward
LEAST_CORRELATION, LEAST_STANDARD_ERRORS = 0.1, 5
ZERO_SUM = "whatever one agent gains, the others lose"


def refusal(name: str, finding: str) -> str:
    return (
        f"{name} has opponents: {finding}. One policy plays all agents and is scored by their mean reward, which "
        "says nothing about either side. Wrap it so that it shows one side only."
    )


class ZeroSumWatch:
    """For games whose rewards are too rare for the trial."""

    ENOUGH = 5  # steps with rewards

    def __init__(self) -> None:
        self._cancelled, self._is_cleared = 0, False

    def has_seen_enough(self, rewards: np.ndarray) -> bool:
        """`rewards` are [scenes, agents]."""
        if not self._is_cleared:
            paid = rewards[rewards.any(-1)]
            self._is_cleared = not (np.abs(paid.sum(-1)) <= 1e-6 * np.abs(paid).sum(-1)).all()
            self._cancelled += len(paid)
        return not self._is_cleared and self._cancelled >= self.ENOUGH


@remembered
def opposition(task: Source) -> str | None:
    """What random play shows of it."""
    with warnings.catch_warnings(action="ignore"), generators_kept(), closing(Game(task, {})) as game:
        if hasattr(game.agents.env.unwrapped, "controlled_vehicles"):  # highway-env: slow, and all drive alike
            return None
        steps, episodes = _rewards(game)
    for rewards in (steps, episodes):
        if len(rewards) >= 10 and rewards.std(0).max() > 0 and rewards.sum(1).std() <= 1e-6 * rewards.std(0).max():
            return ZERO_SUM
        if pair := _opposed_pair(rewards):
            first, second = (game.agents.names[agent] for agent in pair)
            return f"under random actions, {first} gains when {second} loses"
    return None


def _rewards(game: Game) -> tuple[np.ndarray, np.ndarray]:
    """[steps, agents], and the same summed over each finished episode."""
    seed_global_generators(0)
    steps, episodes, first, deadline = list[np.ndarray](), list[np.ndarray](), 0, time.perf_counter() + SECONDS
    shared, is_a_reset = 0.0, True
    with suppress(Exception):  # the run will say where
        for now in islice(game.at_random(FIRST_VALIDATION_SEED), MOST_STEPS):
            if not is_a_reset:
                steps.append(now.reward.astype(float))
                shared += bool(now.reward.any()) if (now.reward == now.reward[0]).all() else -np.inf
            if is_a_reset := now.has_ended:
                episodes.append(np.sum(steps[first:], 0))
                first = len(steps)
            if (shared >= ALIKE_STEPS and episodes) or time.perf_counter() > deadline:
                break
    return np.array(steps), np.array(episodes)


def _opposed_pair(rewards: np.ndarray) -> tuple[int, int] | None:
    if len(rewards) < 10:
        return None
    with np.errstate(invalid="ignore", divide="ignore"):  # a reward that never changes has no correlation
        correlations = np.nan_to_num(np.corrcoef(rewards.T))
    first, second = np.unravel_index(correlations.argmin(), correlations.shape)
    bound = max(LEAST_CORRELATION, np.tanh(LEAST_STANDARD_ERRORS / np.sqrt(len(rewards) - 3)))  # Fisher's z
    return (int(first), int(second)) if correlations[first, second] < -bound else None
