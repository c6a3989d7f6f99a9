"""Train, evaluate, select, test and plot multi-agent driving policies."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathlib import Path

    from marl_pipeline.policies.policy import Policy
    from marl_pipeline.tasks.merge.env import MergeParallelEnv

__all__ = ["load_policy", "parallel_env"]

# The imports sit inside the functions so that the command line starts without torch or Numba.


def load_policy(path: str | Path) -> Policy:
    """Open a saved policy's folder. Call `.act(observations, legal)` on the result."""
    from marl_pipeline.policies import saved

    return saved.load_policy(path)


def parallel_env(split: str = "train", **task: Any) -> MergeParallelEnv:
    """The merge task as a PettingZoo parallel environment. Keywords are the `task` keys of params.yaml."""
    from marl_pipeline.tasks.merge.env import MergeParallelEnv

    return MergeParallelEnv(split, **task)
