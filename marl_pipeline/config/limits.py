"""Limits on the size of a study. They lie far above real use, and turn a slip into a message instead of a wait."""

from collections import Counter

from marl_pipeline.config.params import Recipe
from marl_pipeline.config.problems import BadSettings, Problem

MAX_ROLLOUT_DECISIONS = 20_000_000
_TOTALS = {
    ("train", "seeds"): (10_000, "runs (variants × seeds)"),
    ("train", "curriculum"): (20_000, "curriculum phases over all runs"),
    ("test", "conditions"): (10_000, "test conditions over all variants"),
    ("test", "seeds"): (1_000_000, "listed test scenes over all variants"),
}


class Totals:
    """Adds up the variants as they are read, so that a study is refused before it is planned."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, recipe: Recipe) -> None:
        runs, conditions = len(recipe.train.seeds), (recipe.test.conditions or {}).values()
        self._counts["train", "seeds"] += runs
        self._counts["train", "curriculum"] += runs * len(recipe.train.curriculum)
        self._counts["test", "conditions"] += sum(len(next(iter(one.sweep.values()), [0])) for one in conditions)
        self._counts["test", "seeds"] += len(recipe.test.seeds or ()) + sum(len(c.seeds or ()) for c in conditions)
        for key, (limit, what) in _TOTALS.items():
            if self._counts[key] > limit:
                raise BadSettings(Problem(key, f"takes the study past the limit of {limit:,} {what}."))


def check_rollout(recipe: Recipe) -> None:
    """A rollout is held in memory whole."""
    if (size := recipe.learner.parallel_scenes * recipe.learner.rollout_steps) > MAX_ROLLOUT_DECISIONS:
        message = f"parallel_scenes × rollout_steps is {size:,}, and the limit is {MAX_ROLLOUT_DECISIONS:,}."
        raise BadSettings(Problem(("learner",), message))
