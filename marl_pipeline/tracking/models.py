"""Checkpoints as loadable MLflow models."""

import time
import warnings
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

import pandas as pd

from marl_pipeline.evaluation.summary import own_figures
from marl_pipeline.files import slug
from marl_pipeline.policies.card import read_card
from marl_pipeline.tracking.runs import TrackedRun

_USUAL_FIGURES = ("return_mean", "collision_rate", "collision_rate_upper", "mean_speed", "merged_share", "episodes")


def main_figures(prefix: str, summary: Mapping[str, Any], also: Iterable[str] = ()) -> dict[str, float]:
    """The figures of a summary by which people compare models, under their names in MLflow."""
    names = *_USUAL_FIGURES, *own_figures(summary), *also
    return {f"{prefix}{slug(name)}": summary[name] for name in names if pd.notna(summary.get(name))}


def log_candidates(run: TrackedRun, candidates: Mapping[Path, dict[str, Any]], selected: int) -> dict[int, str]:
    """Log each rescored checkpoint as a model with its validation figures. Returns their ids by checkpoint."""
    from mlflow.entities import Metric

    of_run = run.client.search_logged_models([run.experiment_id], f"tags.run_key = '{run.key}'")
    known = {model.tags["pin"]: model for model in of_run if model.status == "READY"}
    ids = {}
    for folder, candidate in candidates.items():
        checkpoint, model = candidate["checkpoint"], known.pop(candidate["pin"], None)
        ids[checkpoint] = model_id = model.model_id if model else _log_model(run, folder, candidate)
        if model and _files_are_gone(model.artifact_location):
            _upload(run, folder, model_id)
        run.client.set_logged_model_tags(model_id, {"selected": str(checkpoint == selected).lower()})
        history = sorted(model.metrics or [], key=lambda metric: metric.timestamp) if model else []
        logged, now = {metric.key: metric.value for metric in history}, int(time.time() * 1000)
        changed = {name: value for name, value in validation_figures(candidate).items() if logged.get(name) != value}
        run.client.log_batch(
            run.id, [Metric(*figure, now, checkpoint, model_id=model_id) for figure in changed.items()]
        )
    for earlier in known.values():
        run.client.set_logged_model_tags(earlier.model_id, {"selected": "false"})
    return ids


def _files_are_gone(location: str) -> bool:
    address = urlparse(location)
    return address.scheme in ("", "file") and not Path(url2pathname(address.path), "MLmodel").is_file()


def _log_model(run: TrackedRun, folder: Path, candidate: dict[str, Any]) -> str:
    """MLflow's `log_model` would need an active run, and would copy that run's other metrics onto the model."""
    from mlflow.entities import LoggedModelOutput

    seed, checkpoint = run.plan.seed, candidate["checkpoint"]
    model = run.client.create_logged_model(
        run.experiment_id,
        name=f"{slug(run.variant)}-seed{seed}-{checkpoint}",
        source_run_id=run.id,
        tags={"run_key": run.key, "variant": run.variant, "pin": candidate["pin"]},
        params={"variant": run.variant, "seed": str(seed), "checkpoint": str(checkpoint)},
    )
    _upload(run, folder, model.model_id)
    run.client.log_outputs(run.id, [LoggedModelOutput(model.model_id, checkpoint)])
    run.client.finalize_logged_model(model.model_id, "READY")
    return str(model.model_id)


def _upload(run: TrackedRun, folder: Path, model_id: str) -> None:
    import mlflow
    import numpy as np
    from mlflow.models import Model, ModelSignature
    from mlflow.types import Schema, TensorSpec

    spaces = read_card(folder).policy.spaces
    observations = TensorSpec(np.dtype(np.float32), (-1, spaces.observation_size), "observations")
    legal = TensorSpec(np.dtype(bool), (-1, spaces.actions), "legal")
    actions = TensorSpec(np.dtype(np.float32 if spaces.bounds else np.int64), (-1, *spaces.action_shape))
    signature = ModelSignature(Schema([observations] if spaces.bounds else [observations, legal]), Schema([actions]))
    artifacts, encoder = {"policy": str(folder)}, run.plan.learner.encoder.name
    if (source := encoder.rpartition(":")[0]).endswith(".py"):
        artifacts["encoder"] = source
    pinned = [f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "numpy", "safetensors")]
    with TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*input example")  # the signature says it all
        mlflow.pyfunc.save_model(
            f"{scratch}/model",
            python_model=str(Path(__file__).with_name("pyfunc_model.py")),
            artifacts=artifacts,
            model_config={"encoder": encoder},
            signature=signature,
            pip_requirements=pinned,
            mlflow_model=Model(run_id=run.id, model_id=model_id),
        )
        run.client.log_model_artifacts(model_id, f"{scratch}/model")


def validation_figures(candidate: dict[str, Any]) -> dict[str, float]:
    return main_figures("validation/", candidate["validation"])
