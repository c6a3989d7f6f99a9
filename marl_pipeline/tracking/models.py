"""Checkpoints as loadable MLflow models."""

import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

import pandas as pd

from marl_pipeline.core.files import digest_of, slug
from marl_pipeline.evaluation.summary import Metrics, metrics_in
from marl_pipeline.policies.scoring import Scoring
from marl_pipeline.tracking.model_files import upload_model
from marl_pipeline.tracking.runs import TrackedRun
from marl_pipeline.tracking.store import every


def main_metrics(
    prefix: str, summary: Mapping[str, Any], declared: Metrics, also: Iterable[str] = ()
) -> dict[str, float]:
    """The values of a summary by which people compare models, under their names in MLflow."""
    own = (key for metric in metrics_in(summary, declared) for key in (metric.key, f"{metric.key}_upper"))
    names = "return_mean", "episodes", *own, *also
    return {f"{prefix}{slug(name)}": summary[name] for name in names if pd.notna(summary.get(name))}


def validation_metrics(candidate: dict[str, Any], declared: Metrics) -> dict[str, float]:
    alone = main_metrics("validation_unsupervised/", candidate.get("unsupervised", {}), declared)
    return main_metrics("validation/", candidate["validation"], declared) | alone


def scoring_tags(scoring: Scoring) -> dict[str, str]:
    return {"scored_on": scoring.task, "supervisor": scoring.supervisor}


class RunModels:
    """The models of one training run. The same weights scored on another task are another model."""

    def __init__(self, run: TrackedRun) -> None:
        self._run, self._client = run, run.client
        self._logged = list(every(run.client.search_logged_models, [run.experiment_id], f"tags.run_key = '{run.key}'"))
        outputs = run.client.get_run(run.id).outputs
        self._outputs = {output.model_id for output in outputs.model_outputs} if outputs else set()

    def log(self, folder: Path, candidate: dict[str, Any], scoring: Scoring, selected: bool) -> str:
        """Returns the model's id. Whatever a killed attempt left undone is finished."""
        from mlflow.entities import LoggedModelOutput

        scored_as = digest_of([scoring.task, scoring.supervision])
        model = self._find(candidate["pin"], scored_as) or self._create(candidate, scored_as)
        details = digest_of(scoring.plain())
        if model.status != "READY" or model.tags.get("details") != details or _files_are_gone(model.artifact_location):
            upload_model(self._run, folder, model.model_id, scoring)
        if model.model_id not in self._outputs:
            self._client.log_outputs(self._run.id, [LoggedModelOutput(model.model_id, candidate["checkpoint"])])
        self._log_metrics(model, candidate)
        tags = {"selected": str(selected).lower(), "scored_as": scored_as, "details": details, **scoring_tags(scoring)}
        if not tags.items() <= model.tags.items():
            self._client.set_logged_model_tags(model.model_id, tags)
        if model.status != "READY":
            self._client.finalize_logged_model(model.model_id, "READY")
        return str(model.model_id)

    def deselect_others(self, current: Collection[str]) -> None:
        for model in self._logged:
            if model.model_id not in current and model.tags.get("selected") == "true":
                self._client.set_logged_model_tags(model.model_id, {"selected": "false"})

    def _find(self, pin: str, scored_as: str) -> Any:
        """A model of release 0.1.0 does not say how it was scored, and is taken over."""
        same = (
            one for one in self._logged if (one.tags["pin"], one.tags.get("scored_as", scored_as)) == (pin, scored_as)
        )
        return max(same, key=lambda model: model.status == "READY", default=None)

    def _create(self, candidate: dict[str, Any], scored_as: str) -> Any:
        """MLflow's `log_model` would need an active run, and would copy that run's other metrics onto the model."""
        run, checkpoint = self._run, candidate["checkpoint"]
        tags = {"run_key": run.key, "variant": run.variant, "pin": candidate["pin"], "scored_as": scored_as}
        return self._client.create_logged_model(
            run.experiment_id,
            name=f"{slug(run.variant)}-seed{run.plan.seed}-{checkpoint}",
            source_run_id=run.id,
            tags=tags | run.store.origin.tags,
            params={"variant": run.variant, "seed": str(run.plan.seed), "checkpoint": str(checkpoint)},
        )

    def _log_metrics(self, model: Any, candidate: dict[str, Any]) -> None:
        from mlflow.entities import Metric

        history = sorted(model.metrics or [], key=lambda metric: metric.timestamp)
        logged, now = {metric.key: metric.value for metric in history}, int(time.time() * 1000)
        changed = [
            metric
            for metric in validation_metrics(candidate, self._run.declared).items()
            if logged.get(metric[0]) != metric[1]
        ]
        step = candidate["checkpoint"]
        self._client.log_batch(
            self._run.id, [Metric(*metric, now, step, model_id=model.model_id) for metric in changed]
        )


def _files_are_gone(location: str) -> bool:
    address = urlparse(location)
    return address.scheme in ("", "file") and not Path(url2pathname(address.path), "MLmodel").is_file()
