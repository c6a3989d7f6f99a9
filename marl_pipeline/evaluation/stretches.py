"""Training logs, averaged over equal stretches of a run, for curves in the report and in MLflow."""

import pandas as pd

from marl_pipeline.core.metrics import REWARD_TERM
from marl_pipeline.tasks.settings import TaskSettings, metric_names

STRETCHES = 100
INSTANCE_STRETCHES = 20  # fewer, since each instance has only a share of the episodes


def stretch_ends(spent: pd.Series, budget: int, count: int = STRETCHES) -> pd.Series:
    """The count of episodes or steps at which each row's stretch ends."""
    width = max(budget // count, 1)
    return (-(-spent // width) * width).clip(upper=budget).rename("checkpoint")


def episode_metrics(task: TaskSettings) -> list[str]:
    return ["return", "length", *metric_names(task)]


def episode_means(episodes: pd.DataFrame, task: TaskSettings, budget: int) -> pd.DataFrame:
    spent = episodes.get("trained_steps", episodes["episode"])  # only a budget in steps logs them
    terms = [name for name in episodes if name.startswith((REWARD_TERM, "return_"))]
    return (
        episodes.filter(list(dict.fromkeys([*episode_metrics(task), *terms])))
        .groupby(stretch_ends(spent, budget))
        .mean()
    )


def update_means(updates: pd.DataFrame, budget: int, unit: str) -> pd.DataFrame:
    return updates.drop(columns=["episodes", "steps"]).groupby(stretch_ends(updates[unit], budget)).mean()


def instance_curves(episodes: pd.DataFrame, budget: int) -> pd.DataFrame:
    """`score`, `best_score` and, if the task can say, `solved_share`, by instance and stretch."""
    groups = episodes.groupby(["instance", stretch_ends(episodes["episode"], budget, INSTANCE_STRETCHES)])
    curves = groups["return"].agg(score="mean", best_score="max")
    curves["best_score"] = curves.groupby("instance")["best_score"].cummax()
    return curves.assign(solved_share=groups["solved"].mean()) if "solved" in episodes else curves
