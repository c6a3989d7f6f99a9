"""Registered models and their aliases."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from marl_pipeline import migrations, pretrained
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.files import slug
from marl_pipeline.core.study import ID_FILE
from marl_pipeline.policies.card import CARD
from marl_pipeline.tracking import pages
from marl_pipeline.tracking.keyed_run import NOTE
from marl_pipeline.tracking.store import Store, every

CANDIDATE, CHAMPION = "candidate", "champion"
VERSIONS = "mlflow.modelVersions"  # from this tag, a logged model's page knows that it is registered
_SHOWN_TAGS = "pin", "scored_on", "supervisor", "supervisor_left_out", "actions", "dvc_experiment"


def registered_name(experiment: str, variant: str) -> str:
    return f"{slug(experiment)}-{slug(variant)}"


class RegisteredModel:
    """The pipeline moves `candidate`. `champion` is people's to move, so a pin only fills it when it is unset."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._client, self.name = store, store.client, name

    def offer(self, model_id: str, pinned: bool, describe: Callable[[str], str]) -> None:
        """`describe` gives the description of the version at an address."""
        from mlflow import MlflowException

        client, name = self._client, self.name
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name, {"study": self._store.origin.study})
        registered = self._owned()
        if registered.description in (None, "", migrations.REGISTERED_DESCRIPTION):
            client.update_registered_model(name, pages.of_registered_model(name))
        model, source = client.get_logged_model(model_id), f"models:/{model_id}"
        versions = list(every(client.search_model_versions, f"name = '{name}'"))
        if (version := next((one for one in versions if one.source == source), None)) is None:
            with self._store.as_default():
                version = client.create_model_version(name, source, model.source_run_id, model_id=model_id)
        self._label(version, model, describe(f"models:/{name}/{version.version}"))
        for other in (one for one in versions if one is not version and "pin" not in one.tags):
            with suppress(MlflowException):  # one that a person registered, whose model may be gone
                its = client.get_logged_model(other.source.removeprefix("models:/"))
                self._label(other, its, its.tags.get(NOTE))
        client.set_registered_model_alias(name, CANDIDATE, version.version)
        if pinned and CHAMPION not in registered.aliases:
            client.set_registered_model_alias(name, CHAMPION, version.version)

    def _label(self, version: Any, model: Any, description: str | None) -> None:
        client, name = self._client, self.name
        for key in (key for key in _SHOWN_TAGS if model.tags.get(key) not in (None, version.tags.get(key))):
            client.set_model_version_tag(name, version.version, key, model.tags[key])
        if description and not version.description:
            client.update_model_version(name, version.version, description)
        links, link = json.loads(model.tags.get(VERSIONS, "[]")), {"name": name, "version": str(version.version)}
        if link not in [one | {"version": str(one["version"])} for one in links]:
            client.set_logged_model_tags(model.model_id, {VERSIONS: json.dumps([*links, link])})

    def withdraw(self) -> None:
        """For a variant that has no selected policy now, since all its runs failed."""
        if self._client.search_registered_models(f"name = '{self.name}'") and CANDIDATE in self._owned().aliases:
            self._client.delete_registered_model_alias(self.name, CANDIDATE)

    def _owned(self) -> Any:
        registered, origin = self._client.get_registered_model(self.name), self._store.origin
        if "study" in registered.tags and not origin.owns(registered.tags):
            raise NotOurs(
                f"The registered model {self.name} belongs to the study {registered.tags['study']}, and this is "
                f"{origin.study}, so its alias `{CANDIDATE}` still points at that one's policy. Give this study "
                f"its own `experiment` name. If both are the same study, give them the same {ID_FILE}, or delete "
                "the registered model's tag `study`. The runs are logged; `marl-pipeline stage track` finishes."
            )
        if registered.tags.get("study") != origin.study:
            self._client.set_registered_model_tag(self.name, "study", origin.study)
        return registered


class NotOurs(PipelineError):
    pass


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
    if not ((policy := pretrained.locate(folder)) / CARD).is_file():
        raise PipelineError(f"{address} is not a policy that marl-pipeline saved.")
    return policy, tags
