"""`run` and `evaluate` for scripts and notebooks."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from marl_pipeline.errors import PipelineError
from marl_pipeline.overrides import Overrides
from marl_pipeline.processes import supervised
from marl_pipeline.study import Study, params_file
from marl_pipeline.tables import read_table


def run(overrides: Overrides, params: str | Path | None) -> pd.DataFrame:
    """In a process of its own: workers would otherwise import the caller's script again."""
    command = [sys.executable, "-u", "-m", "marl_pipeline", "run", *([f"--params={params}"] if params else [])]
    command += [
        f"--set={key}={json.dumps(value, default=_plain, ensure_ascii=False)}" for key, value in overrides.items()
    ]
    lines = []
    with supervised(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        for line in process.stdout or []:
            print(line, end="")
            lines.append(line)
        if process.wait():
            *_, message = ("\n" + "".join(lines)).partition("\nError: ")
            raise PipelineError((message or "".join(lines[-20:])).strip())
    return read_table(Study.here().output("test") / "conditions.csv")


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else list(value) if isinstance(value, range) else str(value)


def evaluate(policy: Any, overrides: Overrides, params: str | Path | None) -> pd.DataFrame:
    import torch

    from marl_pipeline.commands.evaluate import episode_rows
    from marl_pipeline.commands.subject import find_subject

    threads = torch.get_num_threads()
    try:
        return episode_rows(find_subject(Study.here(), policy, params_file(params), overrides))
    finally:
        torch.set_num_threads(threads)
