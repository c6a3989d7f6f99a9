"""The POLICY argument of `evaluate` and `replay`, and the task that it is run on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from marl_pipeline.config import yaml_file
from marl_pipeline.config.experiment import explained
from marl_pipeline.config.params import Params
from marl_pipeline.config.problems import nearest, under
from marl_pipeline.config.variants import headline_condition
from marl_pipeline.errors import PipelineError
from marl_pipeline.evaluation.settings import Condition
from marl_pipeline.interfaces import Actor
from marl_pipeline.policies.card import read_card
from marl_pipeline.policies.saved import load_policy
from marl_pipeline.settings import Overrides, merged
from marl_pipeline.study import Study
from marl_pipeline.tasks.settings import TASKS
from marl_pipeline.tracking.registry import fetch_policy
from marl_pipeline.tracking.store import Store


@dataclass(frozen=True)
class Subject:
    actor: Actor
    description: str
    labels: Mapping[str, object]
    condition: Condition


def find_subject(study: Study, name: str, params: Path | None, overrides: Overrides) -> Subject:
    """A driver runs the task of params.yaml, and a saved policy its own. `evaluation` and `--set` apply to both."""
    torch.set_num_threads(1)  # as in the pipeline, so that the scores are the same
    condition = _condition(params, overrides)
    if name in condition.task.driver_names():
        labels = {"variant": name, "run_seed": None, "checkpoint": None}
        return Subject(condition.task.driver(name), f"The {name} driver", labels, condition)
    with TemporaryDirectory() as scratch:
        if name.startswith("models:/"):
            folder, tags = fetch_policy(Store(study), name, Path(scratch))
        else:
            folder, tags = Path(name), {}
        if not folder.exists():
            drivers = condition.task.driver_names()
            hint = f" Did you mean {close}?" if (close := nearest(name, drivers, cutoff=0.6)) else ""
            raise PipelineError(f"{name} is not a folder, a models:/ address or a driver ({', '.join(drivers)}).{hint}")
        policy, card = load_policy(folder), read_card(folder)
    own_task = card.origin.get("task", {})
    if own_task and own_task.get("name") not in (*TASKS, condition.task.name):  # loading it would run its code
        raise PipelineError(
            f"{name} was trained on a plug-in task. To allow it, add --set task.name={own_task.get('name')}"
        )
    condition = _condition(params, overrides, own_task, tags.get("variant") or _variant_of(study, folder))
    if condition.task.spaces() != card.policy.spaces:
        raise PipelineError(f"{name} needs {card.policy.spaces}, but the task has {condition.task.spaces()}.")
    seed, checkpoint = card.origin.get("run_seed"), card.origin.get("checkpoint")
    labels = {"variant": name, "run_seed": seed, "checkpoint": checkpoint}
    return Subject(policy, f"{name} (seed {seed}, checkpoint {checkpoint})", labels, condition)


def _variant_of(study: Study, folder: Path) -> str | None:
    for parent in (study.output("train").resolve(), (study.output("select") / "best").resolve()):
        if parent in folder.resolve().parents:
            return folder.resolve().relative_to(parent).parts[0]
    return None


def _condition(
    params: Path | None, overrides: Overrides, own_task: Overrides | None = None, variant: str | None = None
) -> Condition:
    """The headline test condition: from the file, then the policy's variant in it, then the command line."""
    given, in_file = merged({}, overrides, clear=True), yaml_file.read_values(params) if params else {}
    with explained(params, overrides):
        variants = Params.model_validate(merged(in_file, overrides, clear=True)).variants
    values = merged(merged(in_file, variants.get(variant or "", {})), overrides, clear=True)
    with explained(params, overrides):
        recipe = Params.model_validate(
            values | ({"task": merged(own_task, given.get("task") or {})} if own_task else {})
        )
        with under("evaluation", "task"):
            task = recipe.task.changed(recipe.evaluation.task)
        with under("task"):
            task = task.changed(given.get("task") or {})  # the command line outranks `evaluation.task`
    return headline_condition(recipe, task)
