"""Checkpoints as MLflow models, and the registry in which people pick among them."""

import time
import warnings
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from marl_pipeline.errors import PipelineError
from marl_pipeline.files import slug
from marl_pipeline.policies.card import CARD, read_card
from marl_pipeline.tracking.keyed_run import KeyedRun
from marl_pipeline.tracking.runs import TrackedRun
from marl_pipeline.tracking.store import Store

MODEL_FIGURES = ("return_mean", "collision_rate", "collision_rate_upper", "mean_speed", "merged_share", "episodes")


def log_candidates(run: TrackedRun, candidates: Mapping[Path, dict[str, Any]], selected: int) -> dict[int, str]:
    """Log each rescored checkpoint as a model with its validation figures. Returns their ids by checkpoint."""
    from mlflow.entities import Metric

    of_run = run.client.search_logged_models([run.experiment_id], f"tags.run_key = '{run.key}'")
    known = {model.tags["pin"]: model for model in of_run if model.status == "READY"}
    ids = {}
    for folder, candidate in candidates.items():
        checkpoint, model = candidate["checkpoint"], known.pop(candidate["pin"], None)
        ids[checkpoint] = model_id = model.model_id if model else _log_model(run, folder, candidate)
        run.client.set_logged_model_tags(model_id, {"selected": str(checkpoint == selected).lower()})
        history = sorted(model.metrics or [], key=lambda metric: metric.timestamp) if model else []
        logged, now = {metric.key: metric.value for metric in history}, int(time.time() * 1000)
        changed = {name: value for name, value in _figures(candidate).items() if logged.get(name) != value}
        run.client.log_batch(
            run.id, [Metric(*figure, now, checkpoint, model_id=model_id) for figure in changed.items()]
        )
    for earlier in known.values():
        run.client.set_logged_model_tags(earlier.model_id, {"selected": "false"})
    return ids


def _log_model(run: TrackedRun, folder: Path, candidate: dict[str, Any]) -> str:
    import mlflow
    import numpy as np
    from mlflow.models import Model, ModelSignature
    from mlflow.types import Schema, TensorSpec

    spaces, seed, checkpoint = read_card(folder).policy.spaces, run.plan.seed, candidate["checkpoint"]
    observations = TensorSpec(np.dtype(np.float32), (-1, spaces.observation_size), "observations")
    legal = TensorSpec(np.dtype(bool), (-1, spaces.actions), "legal")
    signature = ModelSignature(Schema([observations, legal]), Schema([TensorSpec(np.dtype(np.int64), (-1,))]))
    model = run.client.create_logged_model(
        run.experiment_id,
        name=f"{slug(run.variant)}-seed{seed}-{checkpoint}",
        source_run_id=run.id,
        tags={"run_key": run.key, "variant": run.variant, "pin": candidate["pin"]},
        params={"variant": run.variant, "seed": str(seed), "checkpoint": str(checkpoint)},
    )
    # `log_model` would need an active run, and would copy that run's other metrics onto the model.
    with TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*input example")  # the signature says it all
        mlflow.pyfunc.save_model(
            f"{scratch}/model",
            python_model=str(Path(__file__).with_name("pyfunc_model.py")),
            artifacts={"policy": str(folder)},
            signature=signature,
            pip_requirements=[
                f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "numpy", "safetensors")
            ],
            mlflow_model=Model(run_id=run.id, model_id=model.model_id),
        )
        run.client.log_model_artifacts(model.model_id, f"{scratch}/model")
    run.client.log_outputs(run.id, [mlflow.entities.LoggedModelOutput(model.model_id, checkpoint)])
    run.client.finalize_logged_model(model.model_id, "READY")
    return str(model.model_id)


def list_candidate(
    store: Store, experiment: str, run: TrackedRun, candidate: dict[str, Any], model_id: str, selected: bool
) -> None:
    """Give the model a row in a table of runs, since the UI's table of models cannot be sorted by a metric."""
    from mlflow.entities import LoggedModelOutput

    seed, checkpoint = run.plan.seed, candidate["checkpoint"]
    params = {"variant": run.variant, "seed": seed, "checkpoint": checkpoint}
    name = f"{run.variant} seed {seed} at {checkpoint}"
    row = KeyedRun(store, candidates_experiment(experiment), model_id, name, params, {"pin": candidate["pin"]})
    if row.status != "FINISHED":
        row.client.log_outputs(row.id, [LoggedModelOutput(model_id, checkpoint)])
    row.log_figures(_figures(candidate))
    row.set_tags({"selected": str(selected).lower()})
    row.set_status("FINISHED")


def _figures(candidate: dict[str, Any]) -> dict[str, float]:
    return {
        f"validation/{name}": candidate["validation"][name] for name in MODEL_FIGURES if name in candidate["validation"]
    }


def candidates_experiment(experiment: str) -> str:
    return f"{experiment} candidates"


def registered_name(experiment: str, variant: str) -> str:
    return f"{slug(experiment)}-{slug(variant)}"


def register(run: TrackedRun, name: str, model_id: str, pinned: bool) -> None:
    """Move `candidate` to this model. `champion` is people's to move, so a pin only fills it when it is unset."""
    client = run.client
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name, description="The pipeline moves `candidate`. You move `champion`.")
    source = f"models:/{model_id}"
    versions = [found for found in client.search_model_versions(f"name = '{name}'") if found.source == source]
    if not versions:
        tags = {"pin": client.get_logged_model(model_id).tags["pin"]}
        versions = [client.create_model_version(name, source, run.id, tags, model_id=model_id)]
    client.set_registered_model_alias(name, "candidate", versions[0].version)
    if pinned and "champion" not in client.get_registered_model(name).aliases:
        client.set_registered_model_alias(name, "champion", versions[0].version)


def fetch_policy(store: Store, address: str, into: Path) -> tuple[Path, dict[str, str]]:
    """Download the saved policy behind a `models:/` address, and the model's tags. None of its code is run."""
    if store.is_local and not store.database.is_file():
        raise PipelineError(f"There is no MLflow store at {store.database}. Run the pipeline or its `track` stage.")
    client = store.client
    import mlflow

    try:
        folder = Path(mlflow.artifacts.download_artifacts(address, dst_path=str(into)))
        model_id = mlflow.models.Model.load(folder).model_id
        tags = client.get_logged_model(model_id).tags if model_id else {}
    except (mlflow.MlflowException, OSError) as error:
        raise PipelineError(f"MLflow cannot give {address}: {error}") from None
    if not (cards := sorted(folder.rglob(CARD))):
        raise PipelineError(f"{address} is not a policy that marl-pipeline saved.")
    return cards[0].parent, tags
