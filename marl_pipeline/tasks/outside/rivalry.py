"""Tells opponents from a team. The mean of all agents' rewards would say nothing about opponents."""

import warnings
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import islice, pairwise

import numpy as np
import pandas as pd

from marl_pipeline.core.interfaces import Agent, without_number
from marl_pipeline.core.seeding import generators_kept, seed_global_generators
from marl_pipeline.tasks.outside.game import FIRST_VALIDATION_SEED, Game, Source
from marl_pipeline.tasks.outside.probe import remembered

# With several roles, and with one. No clock bounds the trial, since what `return` means must not depend on the load.
STEPS_WITH_ROLES, STEPS = 4000, 400
ALIKE_STEPS = 20  # in which everyone's reward changes alike show a shared reward
FEWEST = 10  # steps or episodes from which anything is concluded
LEAST_CORRELATION, LEAST_STANDARD_ERRORS = 0.1, 5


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


def sides_of(task: Source) -> list[list[str]]:
    if task.sides or task.cooperative:
        return list(task.sides)
    return found if len(found := _opposition(task.for_scoring())) > 1 else []


@remembered
def _opposition(task: Source) -> list[list[str]]:
    """The names of each side's agents, if random play shows opponents."""
    if len(agents := task.probe().agents) < 2:
        return []
    with warnings.catch_warnings(action="ignore"), generators_kept(), closing(Game(task, {})) as game:
        if hasattr(game.agents.env.unwrapped, "controlled_vehicles"):  # highway-env: slow, and all drive alike
            return []
        steps, finished = _rewards(game)
    rewards = steps.fillna(0)
    episodes = rewards.groupby("episode").sum()[:finished]
    for table in (rewards, episodes):
        if len(table) >= FEWEST and (spread := table.std().max()) > 0 and table.sum(axis=1).std() <= 1e-6 * spread:
            pair = divmod(int(np.nanargmin(table.corr().to_numpy())), len(agents))
            return _sides(agents, table, pair)
    # Agents that are paid at different times are not opposed for that.
    surprises = steps - steps.groupby("step").transform("mean") if finished >= FEWEST else steps
    for table in (surprises, episodes):
        if found := _opposed_pair(table):
            return _sides(agents, table, found)
    return []


def _sides(agents: Sequence[Agent], rewards: pd.DataFrame, pair: tuple[int, int]) -> list[list[str]]:
    """Each role joins whichever of the pair it fares like. If one role has both, those paid alike are a side."""
    first, second = pair
    if agents[first].role == agents[second].role:
        keys = [rewards[agent.seat].round(9).to_numpy().tobytes() for agent in agents]
    else:
        likeness = rewards.corr().fillna(0)
        leaning = (likeness[first] - likeness[second]).groupby([agent.role for agent in agents]).mean()
        keys = [leaning[agent.role] > 0 for agent in agents]
    return [[one.name for one, own in zip(agents, keys, strict=True) if own == key] for key in dict.fromkeys(keys)]


def _rewards(game: Game) -> tuple[pd.DataFrame, int]:
    """By episode and step, with a column for each agent and NaN where it was away. Also how many episodes ended."""
    seed_global_generators(0)
    rows, episode, step, shared = dict[tuple[int, int], np.ndarray](), 0, 0, 0.0
    steps = STEPS_WITH_ROLES if len({without_number(str(name)) for name in game.agents.names}) > 1 else STEPS
    with suppress(Exception):  # the run will say where
        for before, now in pairwise(islice(game.at_random(FIRST_VALIDATION_SEED), steps)):
            if not before.has_ended:
                rows[episode, step] = np.where(before.alive | (now.reward != 0), now.reward.astype(float), np.nan)
                is_news = step and now.reward[0] != before.reward[0]  # and not a cost of each step
                shared += bool(is_news) if (now.reward == now.reward[0]).all() else -np.inf
                episode, step = (episode + 1, 0) if now.has_ended else (episode, step + 1)
            if shared >= ALIKE_STEPS and episode:
                break
    return pd.DataFrame([*rows.values()], pd.MultiIndex.from_tuples(rows, names=["episode", "step"])), episode


def _opposed_pair(rewards: pd.DataFrame) -> tuple[int, int] | None:
    there = rewards.notna().to_numpy(float)
    errors = 1 / np.sqrt((there.T @ there - 3).clip(1))  # of Fisher's z
    bounds = np.maximum(LEAST_CORRELATION, np.tanh(LEAST_STANDARD_ERRORS * errors))
    excess = np.nan_to_num(rewards.round(9).corr(min_periods=FEWEST).to_numpy()) + bounds
    return divmod(int(excess.argmin()), len(excess)) if (excess < 0).any() else None
