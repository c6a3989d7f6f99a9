"""Registered models and their aliases."""

from pathlib import Path

from marl_pipeline.errors import PipelineError
from marl_pipeline.files import slug
from marl_pipeline.policies.card import CARD
from marl_pipeline.tracking.runs import TrackedRun
from marl_pipeline.tracking.store import Store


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
