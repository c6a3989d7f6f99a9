"""The code that MLflow stores with each model, in place of a pickle."""

from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from marl_pipeline import load_policy


class SavedPolicy(PythonModel):
    # MLflow wants `predict` annotated as taking a list of records, and warns of anything else. This one takes arrays.
    _skip_type_hint_validation = True

    def load_context(self, context: PythonModelContext) -> None:
        encoder = context.model_config["encoder"]
        if "encoder" in context.artifacts:  # a plug-in's file travels with the model
            encoder = f"{context.artifacts['encoder']}:{encoder.rpartition(':')[2]}"
        self.policy = load_policy(context.artifacts["policy"], encoder)

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        """Greedy actions for {"observations": ..., "legal": ...}, with one row for each agent."""
        return self.policy.act(model_input["observations"], model_input.get("legal"))


set_model(SavedPolicy())
