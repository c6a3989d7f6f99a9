"""Registered models and their aliases."""

from pathlib import Path

from marl_pipeline.core.console import say
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.files import slug
from marl_pipeline.policies.card import CARD
from marl_pipeline.tracking.runs import TrackedRun
from marl_pipeline.tracking.store import Store, every


def registered_name(experiment: str, variant: str) -> str:
    return f"{slug(experiment)}-{slug(variant)}"


def register(run: TrackedRun, name: str, model_id: str, pinned: bool) -> None:
    """Move `candidate` to this model. `champion` is people's to move, so a pin only fills it when it is unset."""
    client, origin = run.client, run.store.origin
    if not run.store.study.in_workspace:  # an experiment that is still on trial, until `dvc exp apply`
        return
    if not client.search_registered_models(f"name = '{name}'"):
        description = "The pipeline moves `candidate`. You move `champion`."
        client.create_registered_model(name, {"study": origin.study}, description)
    registered = client.get_registered_model(name)
    if (owner := registered.tags.get("study")) is None:
        client.set_registered_model_tag(name, "study", origin.study)
    elif owner != origin.study:
        say(
            f"  {name} is left alone, as it belongs to the study at {owner}. Give this one its own `experiment` "
            "name or, to take the model over, delete its tag `study`.",
            style="yellow",
        )
        return
    source = f"models:/{model_id}"
    versions = [found for found in every(client.search_model_versions, f"name = '{name}'") if found.source == source]
    if not versions:
        tags = client.get_logged_model(model_id).tags
        shown: dict[str, str] = {
            key: tags[key] for key in ("pin", "scored_on", "supervisor", "dvc_experiment") if key in tags
        }
        with run.store.as_default():
            versions = [client.create_model_version(name, source, run.id, shown, model_id=model_id)]
    client.set_registered_model_alias(name, "candidate", versions[0].version)
    if pinned and "champion" not in registered.aliases:
        client.set_registered_model_alias(name, "champion", versions[0].version)


def fetch_policy(store: Store, address: str, into: Path) -> tuple[Path, dict[str, str]]:
    """Download the saved policy behind a `models:/` address, and the model's tags. None of its code is run."""
    if store.is_local and not store.database.is_file():
        raise PipelineError(f"There is no MLflow store at {store.database}. Run the pipeline or its `track` stage.")
    with store.as_default():
        import mlflow

        try:
            folder = Path(mlflow.artifacts.download_artifacts(address, dst_path=str(into)))
            model_id = mlflow.models.Model.load(folder).model_id
            tags = store.client.get_logged_model(model_id).tags if model_id else {}
        except (mlflow.MlflowException, OSError) as error:
            raise PipelineError(f"MLflow cannot give {address}: {error}") from None
    if not (cards := sorted(folder.rglob(CARD))):
        raise PipelineError(f"{address} is not a policy that marl-pipeline saved.")
    return cards[0].parent, tags
