"""Where the MLflow store is, and opening it."""

import logging
import os
import sqlite3
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from marl_pipeline.errors import PipelineError
from marl_pipeline.files import replacing, slug
from marl_pipeline.study import Study
from marl_pipeline.tracking.moves import follow_move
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
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        import mlflow  # takes seconds, and reads those switches as it loads

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        logging.getLogger("alembic").setLevel(logging.ERROR)
        with FileLock(self._study.work / "locks" / "mlflow.lock"):  # first writers race to create the tables
            if self.is_local and not self.database.is_file():
                with replacing(self.database) as draft:  # one that was left half made could never be opened
                    mlflow.MlflowClient(f"sqlite:///{draft.as_posix()}").search_experiments()
            self.follow_move()
            mlflow.set_tracking_uri(self.uri)
            mlflow.set_registry_uri(os.environ.get("MLFLOW_REGISTRY_URI") or self.uri)
            return mlflow.MlflowClient()

    def follow_move(self) -> None:
        if self.is_local:
            try:
                follow_move(self.database, self.artifacts)
            except sqlite3.DatabaseError as error:
                raise PipelineError(
                    f"{self.database} cannot be read: {error}. If it is damaged, rename it and run "
                    "`marl-pipeline stage track`, which builds a new store from results/."
                ) from None

    def experiment_id(self, name: str) -> str:
        """Find or create the experiment. One that was deleted in the UI is brought back, as its name stays taken."""
        found = self.client.get_experiment_by_name(name)
        location = (self.artifacts / slug(name)).as_uri() if self.is_local else None
        if found is None:
            # The UI would otherwise guess the kind of experiment, and ask.
            return self.client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)
