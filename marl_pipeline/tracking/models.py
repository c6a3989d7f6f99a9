"""Checkpoints as loadable MLflow models."""

import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

import pandas as pd

from marl_pipeline import migrations
from marl_pipeline.core.files import digest_of, slug
from marl_pipeline.evaluation.summary import Metrics, Summary, metrics_in
from marl_pipeline.policies.card import read_card
from marl_pipeline.policies.scoring import Scoring
from marl_pipeline.serving.inputs import example_inputs
from marl_pipeline.tracking import pages
from marl_pipeline.tracking.keyed_run import NOTE, OUR_NOTE
from marl_pipeline.tracking.model_files import ModelPlan, input_shapes, upload_model
from marl_pipeline.tracking.runs import TrackedRun
from marl_pipeline.tracking.store import every


def main_metrics(
    prefix: str, summary: Mapping[str, Any], declared: Metrics, also: Iterable[str] = ()
) -> dict[str, float]:
    """The values of a summary by which people compare models, under their names in MLflow."""
    own = (key for metric in metrics_in(summary, declared) for key in (metric.key, f"{metric.key}_upper"))
    names = "return_mean", "episodes", *own, *also
    return {f"{prefix}{slug(name)}": summary[name] for name in names if pd.notna(summary.get(name))}


def validation_metrics(validation: Summary, unsupervised: Summary, declared: Metrics) -> dict[str, float]:
    alone = main_metrics("validation_unsupervised/", unsupervised, declared)
    return main_metrics("validation/", validation, declared) | alone


class RunModels:
    """The models of one training run. The same weights scored in another way are another model."""

    def __init__(self, run: TrackedRun, plan: ModelPlan) -> None:
        self._run, self._client, self._plan = run, run.client, plan
        self._logged = list(every(run.client.search_logged_models, [run.experiment_id], f"source_run_id = '{run.id}'"))
        outputs = run.client.get_run(run.id).outputs
        self._outputs = {output.model_id for output in outputs.model_outputs} if outputs else set()

    def log(self, folder: Path, checkpoint: int, scoring: Scoring, selected: bool) -> str:
        """Returns the model's id. Whatever a killed attempt left undone is finished."""
        from mlflow.entities import LoggedModelOutput

        prints = {key: [one.code, one.data] for key, one in scoring.plug_ins.items()}
        scored_as = digest_of([scoring.settings, scoring.actions, prints])
        model = self._find(scoring, scored_as) or self._create(checkpoint, scoring, scored_as)
        details, stated = digest_of(scoring.plain()), self._plan.stated(scoring)
        if model.status != "READY" or model.tags.get("details") != details or _files_are_gone(model.artifact_location):
            upload_model(self._run, folder, model.model_id, self._plan, scoring)
        if selected and model.model_id not in self._outputs:  # the UI shows a run's first output as its model
            self._client.log_outputs(self._run.id, [LoggedModelOutput(model.model_id, checkpoint)])
        self._log_metrics(
            model, checkpoint, validation_metrics(stated["validation"], scoring.unsupervised, self._run.declared)
        )
        tags = {
            "selected": str(selected).lower(),
            "scored_as": scored_as,
            "details": details,
            "scored_on": stated["task"],
            "supervisor": stated["supervisor"],
            "supervisor_left_out": stated["supervisor_left_out"] or "none",
            "actions": scoring.actions,
        }
        if model.tags.get(OUR_NOTE, digest_of(None)) == digest_of(model.tags.get(NOTE)):
            note = self.description(f"models:/{model.model_id}", folder, scoring)
            tags |= {NOTE: note, OUR_NOTE: digest_of(note)}
        if not tags.items() <= model.tags.items():
            self._client.set_logged_model_tags(model.model_id, tags)
        if model.status != "READY":
            self._client.finalize_logged_model(model.model_id, "READY")
        return str(model.model_id)

    def description(self, address: str, folder: Path, scoring: Scoring) -> str:
        inputs = input_shapes(example_inputs(read_card(folder).policy, self._plan.onboard))
        return pages.of_model(address, self._plan.stated(scoring), scoring, inputs)

    def deselect_others(self, current: Collection[str]) -> None:
        for model in self._logged:
            if model.model_id not in current and model.tags.get("selected") == "true":
                self._client.set_logged_model_tags(model.model_id, {"selected": "false"})

    def _find(self, scoring: Scoring, scored_as: str) -> Any:
        """One of an earlier release is taken over, unless it would then act in another way than it has."""
        names: set[str | None] = {scored_as}
        if not self._plan.onboard and scoring.actions == "greedy":
            names |= migrations.earlier_scored_as(scoring.task, scoring.supervision)
        same = (
            one for one in self._logged if one.tags.get("pin") == scoring.pin and one.tags.get("scored_as") in names
        )
        return max(same, key=lambda model: model.status == "READY", default=None)

    def _create(self, checkpoint: int, scoring: Scoring, scored_as: str) -> Any:
        """MLflow's `log_model` would need an active run, and would copy that run's other metrics onto the model."""
        run = self._run
        tags = {"variant": run.variant, "pin": str(scoring.pin), "scored_as": scored_as}
        return self._client.create_logged_model(
            run.experiment_id,
            name=f"{slug(run.variant)}-seed{run.plan.seed}-{checkpoint}",
            source_run_id=run.id,
            tags=tags | run.store.origin.tags,
            params={"variant": run.variant, "seed": str(run.plan.seed), "checkpoint": str(checkpoint)},
        )

    def _log_metrics(self, model: Any, checkpoint: int, metrics: dict[str, float]) -> None:
        from mlflow.entities import Metric

        history = sorted(model.metrics or [], key=lambda metric: metric.timestamp)
        logged, now = {metric.key: metric.value for metric in history}, int(time.time() * 1000)
        changed = [(name, value) for name, value in metrics.items() if logged.get(name) != value]
        self._client.log_batch(
            self._run.id, [Metric(*one, now, checkpoint, model_id=model.model_id) for one in changed]
        )


def _files_are_gone(location: str) -> bool:
    address = urlparse(location)
    return address.scheme in ("", "file") and not Path(url2pathname(address.path), "MLmodel").is_file()
