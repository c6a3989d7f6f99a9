"""A piece of a stage's work, which can run in another process or on another machine."""

import gc
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from marl_pipeline.processes import exit_with_parent


class Job(NamedTuple):
    call: Callable[[Any], Any]  # given the folder or, on a cluster, a copy of it
    folder: Path | None = None
    writes: bool = False  # whether the copy's changes must come back
    gpu: bool = False


Submit = Callable[[Job], "Future[Any]"]


def prepare_worker() -> None:
    exit_with_parent()
    import torch

    torch.set_num_threads(1)  # torch's rounding depends on the thread count
    gc.freeze()  # or each full collection walks all of torch's and Numba's objects
