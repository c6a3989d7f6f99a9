"""`run` and `evaluate` for scripts and notebooks."""

import json
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from marl_pipeline.core.console import say
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.overrides import Overrides, as_plain
from marl_pipeline.core.processes import supervised
from marl_pipeline.core.study import Study, params_file
from marl_pipeline.core.tables import read_table

if TYPE_CHECKING:
    from marl_pipeline.policies.groups import GroupPolicy
    from marl_pipeline.policies.policy import Policy


def run(overrides: Overrides, params: str | Path | None) -> pd.DataFrame:
    """In a process of its own: workers would otherwise import the caller's script again."""
    command = [sys.executable, "-u", "-m", "marl_pipeline", "run", *([f"--params={params}"] if params else [])]
    command += [f"--set={key}={json.dumps(value, ensure_ascii=False)}" for key, value in as_plain(overrides).items()]
    lines = []
    with supervised(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        for line in process.stdout or []:
            say(line.rstrip("\n"))
            lines.append(line)
        if process.wait():
            *_, message = ("\n" + "".join(lines)).partition("\nError: ")
            raise PipelineError((message or "".join(lines[-20:])).strip())
    return read_table(Study.here().output("test") / "conditions.csv")


def evaluate(
    policy: Any, overrides: Overrides, params: str | Path | None, split: str, accept: Collection[str]
) -> pd.DataFrame:
    import torch

    from marl_pipeline.commands.evaluate import episode_rows
    from marl_pipeline.commands.loaded_policy import find_policy

    threads = torch.get_num_threads()
    try:
        settings = params_file(params), as_plain(overrides)
        return episode_rows(find_policy(Study.here(), policy, *settings, split, accepted=accept))
    finally:
        torch.set_num_threads(threads)


def load_policy(name: str, encoder: str | None, supervised: bool, accept: Collection[str]) -> "Policy | GroupPolicy":
    from marl_pipeline.commands.saved_policy import hold_to_its_task, open_policy

    policy = open_policy(Study.here(), name, lambda variant: encoder, accept)
    hold_to_its_task(policy)
    policy.supervised = supervised
    return policy
