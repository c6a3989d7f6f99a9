"""Train, evaluate, select, test and plot multi-agent driving policies."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from marl_pipeline.old_names import OldModules

if TYPE_CHECKING:
    from pathlib import Path

    import pandas as pd

    from marl_pipeline.policies.policy import Policy
    from marl_pipeline.tasks.merge.adapters.pettingzoo_env import MergeParallelEnv

sys.meta_path.append(OldModules())

__all__ = ["evaluate", "load_policy", "parallel_env", "run"]

# The imports sit inside the functions so that the command line starts without torch or Numba.


def run(overrides: dict[str, Any] | None = None, params: str | Path | None = None) -> pd.DataFrame:
    """Run every stage in the current folder, as `marl-pipeline run` does. Returns a row for each variant and condition.

    `overrides` has dotted keys, such as {"task.density": "easy"}.
    """
    from marl_pipeline.commands import from_python

    return from_python.run(overrides or {}, params)


def evaluate(
    policy: Any, overrides: dict[str, Any] | None = None, params: str | Path | None = None, split: str = "test"
) -> pd.DataFrame:
    """Score a policy on test or validation scenes, as `marl-pipeline evaluate` does. Returns a row for each episode.

    `policy` is whatever that command takes, or any object with `act(observations, legal)`. An object, even a
    loaded policy, runs the task of the settings.
    """
    from marl_pipeline.commands import from_python

    return from_python.evaluate(policy, overrides or {}, params, split)


def load_policy(path: str | Path, encoder: str | None = None, supervised: bool = False) -> Policy:
    """Open a saved policy's folder, a `models:/` address, or a shipped policy such as "best-hard". Call `.act` on it.

    A policy with a plug-in encoder opens only if `encoder` names that plug-in. One that was scored under a supervisor
    warns that it comes without it, unless `supervised` says that your task has it.
    """
    from marl_pipeline.policies import saved

    if str(path).startswith("models:/"):
        from marl_pipeline.commands.from_python import load_logged_policy

        policy = load_logged_policy(str(path), encoder)
    else:
        policy = saved.load_with_scoring(path, encoder)
    if not supervised:
        policy.scoring.warn(path)
    return policy


def parallel_env(split: str = "train", **task: Any) -> MergeParallelEnv:
    """The merge task as a PettingZoo parallel environment. Keywords are the `task` keys of params.yaml."""
    from marl_pipeline.tasks.merge.adapters.pettingzoo_env import MergeParallelEnv

    return MergeParallelEnv(split, **task)
