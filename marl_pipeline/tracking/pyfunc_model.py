"""The code that MLflow stores with each model, in place of a pickle."""

from typing import Any

import numpy as np
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from marl_pipeline import load_policy


class SavedPolicy(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.policy = load_policy(context.artifacts["policy"])

    def predict(
        self, context: PythonModelContext, model_input: Any, params: dict[str, Any] | None = None
    ) -> np.ndarray:
        """Greedy actions for {"observations": ..., "legal": ...}, with one row for each agent."""
        return self.policy.act(model_input["observations"], model_input.get("legal"))


set_model(SavedPolicy())
