"""A search's trials, as runs of an experiment of their own."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from marl_pipeline.tracking.keyed_run import KeyedRun
from marl_pipeline.tracking.store import Store

_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


def log_trial(
    store: Store,
    experiment: str,
    name: str,
    identity: Any,
    params: dict[str, Any],
    tags: Mapping[str, str],
    metrics: Mapping[str, float],
    curve: pd.DataFrame,
) -> None:
    run = KeyedRun(store, f"{experiment} tuning", identity, lambda: name, params, {"role": "trial"})
    run.log_curves("validation", curve)
    run.log_metrics(metrics)
    run.set_tags(tags)
    run.set_status(_STATUS[tags["state"]])
