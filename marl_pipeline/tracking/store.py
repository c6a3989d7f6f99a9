"""Where the MLflow store is, and opening it."""

import logging
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from marl_pipeline.errors import PipelineError
from marl_pipeline.files import slug
from marl_pipeline.study import Study
from marl_pipeline.usage_reporting import SWITCHED_OFF

if TYPE_CHECKING:
    from mlflow import MlflowClient


class Store:
    """`MLFLOW_TRACKING_URI`, or else mlflow.db at the root, where a plain `mlflow ui` looks."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self.is_local = not os.environ.get("MLFLOW_TRACKING_URI")
        self.database: Path = study.root / "mlflow.db"
        self.artifacts: Path = study.root / "mlruns"
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{self.database.as_posix()}"

    @cached_property
    def client(self) -> "MlflowClient":
        os.environ.update(SWITCHED_OFF)
        # By default a server that is down holds each call up for minutes.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        import mlflow  # takes seconds, and reads those switches as it loads

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        logging.getLogger("alembic").setLevel(logging.ERROR)
        with FileLock(self._study.work / "locks" / "mlflow.lock"):  # first writers race to create the tables
            mlflow.set_tracking_uri(self.uri)
            mlflow.set_registry_uri(os.environ.get("MLFLOW_REGISTRY_URI") or self.uri)
            return mlflow.MlflowClient()

    def experiment_id(self, name: str) -> str:
        """Find or create the experiment. One that was deleted in the UI is brought back, as its name stays taken."""
        found = self.client.get_experiment_by_name(name)
        location = (self.artifacts / slug(name)).as_uri() if self.is_local else None
        if found is None:
            # The UI would otherwise guess the kind of experiment, and ask.
            return self.client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})
        if location and found.artifact_location != location:
            raise PipelineError(
                f"{self.database} keeps the models of {name} in {found.artifact_location}, outside this study, as it "
                "does after a move. Rename that file and run again: a new store is built without retraining."
            )
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)
