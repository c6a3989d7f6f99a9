"""The code that MLflow stores with each model, in place of a pickle."""

import atexit
import shutil
import sys
import tempfile
import zipfile
from importlib.util import find_spec

from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext


class SavedPolicy(PythonModel):
    # MLflow wants `predict` annotated as taking a list of records, and warns of anything else. This one takes arrays.
    _skip_type_hint_validation = True

    def load_context(self, context: PythonModelContext) -> None:
        if not find_spec("marl_pipeline"):
            atexit.register(shutil.rmtree, copy := tempfile.mkdtemp(), ignore_errors=True)
            with zipfile.ZipFile(context.artifacts["code"]) as code:
                code.extractall(copy)  # since the compiler reads the sources as files
            sys.path.append(copy)
        from marl_pipeline.serving.driver import Driver

        self.driver = Driver(context.artifacts["policy"], context.artifacts["plug_ins"], **context.model_config)
        self.policy, self.env = self.driver.policy, self.driver.env

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        """Each agent's action, from the inputs of the signature, which have a row for each agent.

        A model that takes "memory", zeros at first, returns {"actions": ..., "memory": ...}.
        """
        return self.driver.predict({name: list(rows) for name, rows in model_input.items()})


set_model(SavedPolicy())
