"""Train, evaluate, select, test and plot multi-agent driving policies."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Collection
    from pathlib import Path

    import pandas as pd

    from marl_pipeline.policies.groups import GroupPolicy
    from marl_pipeline.policies.policy import Policy
    from marl_pipeline.tasks.merge.adapters.pettingzoo_env import MergeParallelEnv


__all__ = ["evaluate", "load_policy", "parallel_env", "run"]

# The imports sit inside the functions so that the command line starts without torch or Numba.


def run(overrides: dict[str, Any] | None = None, params: str | Path | None = None) -> pd.DataFrame:
    """Run every stage in the current folder, as `marl-pipeline run` does. Returns a row for each variant and condition.

    `overrides` has dotted keys, such as {"task.density": "easy"}.
    """
    from marl_pipeline.commands import from_python

    return from_python.run(overrides or {}, params)


def evaluate(
    policy: Any,
    overrides: dict[str, Any] | None = None,
    params: str | Path | None = None,
    split: str = "test",
    accept: Collection[str] = (),
) -> pd.DataFrame:
    """Score a policy on test or validation scenes, as `marl-pipeline evaluate` does. Returns a row for each episode.

    `policy` is whatever that command takes, or what `load_policy` gave, and runs the task that it was scored in. Any
    other object with `act(observations, legal)` runs the task of the settings. `accept` is as in `load_policy`.
    """
    from marl_pipeline.commands import from_python

    return from_python.evaluate(policy, overrides or {}, params, split, accept)


def load_policy(
    path: str | Path, encoder: str | None = None, supervised: bool = False, accept: Collection[str] = ()
) -> Policy | GroupPolicy:
    """Open a saved policy's folder, an MLflow model's folder or `models:/` address, or a shipped one like "best-hard".

    Its `env()` builds the task that it was scored in, and its `act` drives there. In a task of your own, `supervised`
    says that you have seen to its supervisor. A plug-in encoder is run only if `encoder` names it. A plug-in that has
    changed since the policy was scored is refused, unless `accept` names it.
    """
    from marl_pipeline.commands import from_python

    return from_python.load_policy(str(path), encoder, supervised, accept)


def parallel_env(split: str = "train", **task: Any) -> MergeParallelEnv:
    """The merge task as a PettingZoo parallel environment. Keywords are the `task` keys of params.yaml."""
    from marl_pipeline.tasks.merge.adapters.pettingzoo_env import MergeParallelEnv
    from marl_pipeline.tasks.merge.settings.task import MergeTask

    return MergeParallelEnv(MergeTask.asked_for(task), split)
