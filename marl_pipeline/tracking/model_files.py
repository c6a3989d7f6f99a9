"""The files of a logged model: the saved policy, how it was scored, and all that it needs to act anywhere."""

import io
import shutil
import warnings
import zipfile
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from marl_pipeline.core.actions import forms_of, have_one_shape
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.interfaces import Onboard
from marl_pipeline.evaluation.cast import Cast
from marl_pipeline.evaluation.settings import caption_of
from marl_pipeline.jobs.dependencies import Dependencies, Reader, distributions_of
from marl_pipeline.jobs.plug_in_prints import prints_of, what_changed
from marl_pipeline.policies.card import read_card
from marl_pipeline.policies.scoring import Scoring
from marl_pipeline.policies.settings import EncoderSettings, PolicySettings
from marl_pipeline.serving import carried
from marl_pipeline.serving.inputs import example_inputs
from marl_pipeline.tasks.extras import Supervision
from marl_pipeline.tasks.settings import TaskSettings
from marl_pipeline.tracking.runs import TrackedRun

PACKAGE = Path(__file__).parents[1]
REQUIREMENTS = "torch", "numpy", "safetensors", "pydantic"
OF_THE_ONBOARD = "numba", "platformdirs"


@dataclass(frozen=True)
class ModelPlan:
    """What the models of one variant hold of the driver that was scored."""

    task: TaskSettings
    encoder: EncoderSettings
    cast: Cast | None = None

    @cached_property
    def onboard(self) -> Onboard | None:
        return Supervision.of(self.task).onboard()

    @property
    def lacks_its_supervisor(self) -> bool:
        return bool(Supervision.of(self.task).keys()) and not (self.onboard and self.onboard.supervises)

    @cached_property
    def users_files(self) -> Dependencies:
        return Reader().of_users([self.task, self.encoder, self.cast])

    def stated(self, scoring: Scoring) -> dict[str, Any]:
        """The score of exactly what the model holds."""
        as_loaded = Supervision.of(self.task).switched_off() if self.lacks_its_supervisor else self.task
        return {
            "task": caption_of(as_loaded, self.cast),
            "actions": scoring.actions,
            "holds": ["the network", *(self.onboard.parts if self.onboard else ())],
            "supervisor": "off" if self.lacks_its_supervisor else scoring.supervisor,
            "supervisor_left_out": scoring.supervisor if self.lacks_its_supervisor else None,
            "validation": scoring.unsupervised if self.lacks_its_supervisor else scoring.validation,
        }


def copy_policy(source: Path, scoring: Scoring, target: Path) -> None:
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    scoring.save(target)


def upload_model(run: TrackedRun, folder: Path, model_id: str, plan: ModelPlan, scoring: Scoring) -> None:
    from mlflow.models import Model

    with TemporaryDirectory() as scratch:
        save_model(folder, plan, scoring, Path(scratch, "model"), Model(run_id=run.id, model_id=model_id))
        with run.store.as_default():
            run.client.log_model_artifacts(model_id, f"{scratch}/model")


def save_model(folder: Path, plan: ModelPlan, scoring: Scoring, target: Path, logged_as: Any = None) -> None:
    import mlflow

    for key, now in prints_of(plan.task, plan.encoder, plan.cast).items():
        if key in scoring.plug_ins and what_changed(scoring.plug_ins[key], now):
            raise PipelineError(f"{now.name} has changed since the policies were scored. Run the whole pipeline again.")
    settings, users = read_card(folder).policy, plan.users_files
    example = example_inputs(settings, plan.onboard)
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        # MLflow reads these paths as URLs, which a study's own may not be.
        artifacts = {"policy": "policy", "plug_ins": carried.FOLDER, "code": "code.zip"}
        places = {name: Path(scratch, place) for name, place in artifacts.items()}
        copy_policy(folder, scoring, places["policy"])
        carried.carry(
            users.modules, users.data, [scoring.settings, settings.encoder, scoring.frozen], places["plug_ins"]
        )
        places["code"].write_bytes(_our_code())
        mlflow.pyfunc.save_model(
            str(target),
            python_model=str(Path(__file__).with_name("pyfunc_model.py")),
            artifacts={name: str(place) for name, place in places.items()},
            model_config={"has_onboard": bool(plan.onboard)},
            metadata={"score": plan.stated(scoring), "inputs": input_shapes(example)},
            signature=_signature(settings, example),
            input_example={name: rows.tolist() for name, rows in example.items()},
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _requirements(plan)],
            mlflow_model=logged_as,
        )


def input_shapes(example: dict[str, np.ndarray]) -> dict[str, list[int]]:
    """Only the last size of each is fixed, unless it has just one entry for each agent."""
    return {name: [*[-1] * (rows.ndim - 1), rows.shape[-1] if rows.ndim > 1 else -1] for name, rows in example.items()}


def _signature(settings: PolicySettings, example: dict[str, np.ndarray]) -> Any:
    """A tensor input would take one number type alone, and refuse a mask of any other. The driver checks the shapes."""
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema, TensorSpec
    from mlflow.types.schema import AnyType

    optional = {"legal": not settings.needs_mask, "groups": bool(settings.seats)}
    inputs = [ColSpec(AnyType(), name, required=not optional.get(name)) for name in example]
    first, *_ = forms = forms_of(settings.spaces)
    kind, shape = (first.dtype, first.shape) if have_one_shape(forms) else (object, ())
    outputs = [TensorSpec(np.dtype(kind), (-1, *shape), "actions" if "memory" in example else None)]
    if "memory" in example:
        outputs.append(TensorSpec(example["memory"].dtype, (-1, example["memory"].shape[1]), "memory"))
    return ModelSignature(Schema([*inputs]), Schema([*outputs]))


@cache
def _our_code() -> bytes:
    """This package is on no index, so an environment that MLflow builds for the model could not install it."""
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as code:
        for file in sorted([*PACKAGE.rglob("*.py"), *PACKAGE.glob("pretrained/*.json")]):
            code.write(file, file.relative_to(PACKAGE.parent))
    return archive.getvalue()


def _requirements(plan: ModelPlan) -> list[str]:
    ours = [*REQUIREMENTS, *(OF_THE_ONBOARD if plan.onboard else ())]
    theirs = {name for library in plan.users_files.libraries - {*ours} for name in distributions_of(library)}
    return [*ours, *sorted(theirs)]
