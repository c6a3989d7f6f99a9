"""An MLflow run that is found again by a key. Logging the same things to it again adds nothing."""

import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from marl_pipeline.core.files import digest_of, slug
from marl_pipeline.core.overrides import flattened
from marl_pipeline.tracking import abandoned
from marl_pipeline.tracking.store import Store

LONGEST_KEY, LONGEST_VALUE = 200, 5000  # within MLflow's limits
NOTE, OUR_NOTE = "mlflow.note.content", "mlflow.note.digest"  # the UI shows the first, and hides both from the tags


def as_key(name: str) -> str:
    """MLflow takes few characters in a key, and reads it as a path. Different names give different keys."""
    plain = re.sub(r"[^\w .-]+", "_", name)[:LONGEST_KEY]
    return name if plain == name else f"{plain.strip('_. ')}-{digest_of(name)[:6]}"


def as_texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {as_key(key): str(value)[:LONGEST_VALUE] for key, value in values.items()}


class KeyedRun:
    def __init__(
        self,
        store: Store,
        experiment: str,
        identity: Any,
        name: Callable[[], str],
        params: dict[str, Any],
        tags: dict[str, str],
        known_id: str | None = None,
    ) -> None:
        """`name` and `tags` are those of a new run. The run of `known_id` is taken unless it was deleted."""
        from mlflow.entities import Param

        self.store, self.client, self.experiment_id = store, store.client, store.experiment_id(experiment)
        keys = store.origin.keys(identity)
        filters = [f"attributes.run_id = '{known_id}'"] if known_id else []
        filters += [f"tags.run_key = '{key}'" for key in keys]
        found = (run for one in filters for run in self.client.search_runs([self.experiment_id], one, max_results=1))
        own = {"run_key": keys[0], **store.origin.tags}
        tags = {abandoned.TAG: abandoned.this_process(), OUR_NOTE: digest_of(None), **own, **tags}
        run = next(found, None) or self.client.create_run(self.experiment_id, None, tags, store.origin.named(name()))
        self.id, self.tags, self.status = run.info.run_id, dict(run.data.tags), run.info.status
        self._metrics, self._last_steps = dict(run.data.metrics), dict[str, int]()
        self.set_tags(own)
        if missing := [param for param in as_texts(flattened(params)).items() if param[0] not in run.data.params]:
            self.client.log_batch(self.id, params=[Param(*param) for param in missing])

    def describe(self, text: str) -> None:
        """Unless somebody has written a description of their own."""
        if self.tags.get(OUR_NOTE) == digest_of(self.tags.get(NOTE)):
            self.set_tags({NOTE: text[:LONGEST_VALUE], OUR_NOTE: digest_of(text[:LONGEST_VALUE])})

    def hold_files(self, digest: str, write: Callable[[Path], object]) -> None:
        """Make what `write` puts in a folder the run's artifacts, unless it has those of this digest."""
        with self.store.as_default():
            if self.tags.get("files") == digest and self.client.list_artifacts(self.id):
                return
            with TemporaryDirectory() as scratch:
                write(Path(scratch))
                self.client.log_artifacts(self.id, scratch)
        self.set_tags({"files": digest})

    def set_status(self, status: str) -> None:
        if status == "RUNNING":
            self.set_tags({abandoned.TAG: abandoned.this_process()})
        if status != self.status:
            (self.client.update_run if status == "RUNNING" else self.client.set_terminated)(self.id, status)
            self.status = status

    def set_tags(self, tags: Mapping[str, Any]) -> None:
        from mlflow.entities import RunTag

        if changed := {name: value for name, value in as_texts(tags).items() if self.tags.get(name) != value}:
            self.client.log_batch(self.id, tags=[RunTag(*tag) for tag in changed.items()])
            self.tags |= changed

    def log_curves(self, prefix: str, curves: pd.DataFrame) -> None:
        """Log the points, indexed by step, that lie past those which the run already has."""
        points = []
        for column, values in curves.items():
            name = f"{prefix}/{slug(column)}"
            new = values[values.index > self._last_step(name)].dropna()
            points += [(name, value, step) for step, value in new.items()]
            self._last_steps[name] = max(self._last_steps[name], *new.index, -1)
        self._log(points)

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        """Single values. MLflow shows the latest at the highest step, so one that has changed is logged again."""
        self._metrics = dict(self.client.get_run(self.id).data.metrics)
        self._log(
            [(name, one, step) for name, one in metrics.items() if str(self._metrics.get(name)) != str(float(one))]
        )

    def _last_step(self, name: str) -> int:
        if name not in self._last_steps:
            history = self.client.get_metric_history(self.id, name) if name in self._metrics else []
            self._last_steps[name] = max((point.step for point in history), default=-1)
        return self._last_steps[name]

    def _log(self, points: list[tuple[str, float, int]]) -> None:
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        self.client.log_batch(self.id, [Metric(name, float(value), now, int(step)) for name, value, step in points])
