"""The POLICY argument of `evaluate` and `replay`, and the task that it is run on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from marl_pipeline import plugins
from marl_pipeline.config.experiment import explained, file_values
from marl_pipeline.config.params import Params
from marl_pipeline.config.problems import nearest, under
from marl_pipeline.config.variants import headline_condition
from marl_pipeline.console import say
from marl_pipeline.errors import PipelineError
from marl_pipeline.evaluation.drivers import driver_from
from marl_pipeline.evaluation.row_actor import RowActor
from marl_pipeline.evaluation.settings import Condition
from marl_pipeline.interfaces import Actor
from marl_pipeline.overrides import Overrides, merged
from marl_pipeline.policies.card import read_card
from marl_pipeline.policies.policy import Policy
from marl_pipeline.policies.saved import load_policy
from marl_pipeline.study import Study
from marl_pipeline.tracking.registry import fetch_policy
from marl_pipeline.tracking.store import Store


@dataclass(frozen=True)
class Subject:
    actor: Actor
    description: str
    labels: Mapping[str, object]
    condition: Condition


@dataclass(frozen=True)
class _Request:
    """The user's settings: the file, then the policy's variant in it, then the command line."""

    params: Path | None
    overrides: Overrides

    def recipe(self, variant: str | None = None, own_task: Overrides | None = None) -> Params:
        in_file = file_values(self.params, self.overrides)
        variants = merged(in_file, self.overrides, clear=True).get("variants")
        of_variant = variants.get(variant) if isinstance(variants, dict) else None
        values = merged(merged(in_file, of_variant or {}), self.overrides, clear=True)
        with explained(self.params, self.overrides):
            return Params.model_validate(values | ({"task": merged(own_task, self._task_keys)} if own_task else {}))

    def condition(self, recipe: Params) -> Condition:
        with explained(self.params, self.overrides):
            with under("evaluation", "task"):
                task = recipe.task.changed(recipe.evaluation.task)
            with under("task"):
                return headline_condition(recipe, task.changed(self._task_keys))  # these outrank `evaluation.task`

    @property
    def _task_keys(self) -> Overrides:
        return plugins.as_section(merged({}, self.overrides, clear=True).get("task") or {})


def find_subject(study: Study, policy: Any, params: Path | None, overrides: Overrides) -> Subject:
    """A driver runs the task of params.yaml, and a saved policy its own. `evaluation` and `--set` apply to both.

    `policy` is a name, a path, or an object with `act`.
    """
    torch.set_num_threads(1)  # as in the pipeline, so that the scores are the same
    request = _Request(params, overrides)
    recipe = request.recipe()
    condition, name = request.condition(recipe), str(policy)
    task = condition.task
    actor: Actor | None = None
    if isinstance(policy, Policy):
        name, actor = "given", policy
        _check_fit(name, policy, condition)
    elif hasattr(policy, "act"):
        name, actor = type(policy).__name__, RowActor(policy.act, task.spaces())
    elif name in task.driver_names():
        actor = task.driver(name)
    elif name in recipe.test.drivers:
        actor = recipe.test.drivers[name].build(task.spaces())
    elif plugins.is_reference(name) and not (name.startswith("models:/") or Path(name).exists()):
        try:
            actor = driver_from(name).build(task.spaces())
        except ValueError as error:
            raise PipelineError(f"{name} is not a folder or a usable driver plug-in: {error}") from None
    if actor is None:
        return _saved(study, name, request, [*task.driver_names(), *recipe.test.drivers])
    return Subject(actor, f"The {name} driver", {"variant": name, "run_seed": None, "checkpoint": None}, condition)


def _saved(study: Study, name: str, request: _Request, drivers: list[str]) -> Subject:
    with TemporaryDirectory() as scratch:
        folder, tags = (
            fetch_policy(Store(study), name, Path(scratch)) if name.startswith("models:/") else (Path(name), {})
        )
        if not folder.exists():
            hint = f" Did you mean {close}?" if (close := nearest(name, drivers, cutoff=0.6)) else ""
            raise PipelineError(f"{name} is not a folder, a models:/ address or a driver ({', '.join(drivers)}).{hint}")
        variant = tags.get("variant") or _variant_of(study, folder)
        named = request.recipe(variant)
        policy, origin = load_policy(folder, named.learner.encoder.name), read_card(folder).origin
    condition = request.condition(
        request.recipe(variant, _own_task(name, origin.get("task") or {}, named.task.plain()))
    )
    _check_fit(name, policy, condition)
    seed, checkpoint = origin.get("run_seed"), origin.get("checkpoint")
    labels = {"variant": name, "run_seed": seed, "checkpoint": checkpoint}
    return Subject(policy, f"{name} (seed {seed}, checkpoint {checkpoint})", labels, condition)


def _own_task(policy: str, saved: Overrides, named: Overrides) -> Overrides | None:
    """The saved task, without anything that could load code. For other tasks than ours, the user's is used."""
    if saved.get("name", "merge") != "merge":
        if saved["name"] != named["name"] and named["name"] == "merge":
            raise PipelineError(
                f"{policy} was trained on {saved['name']}, whose code is run only if you name it. "
                f"Use the --params file that trained it, or add --set task.name={saved['name']}"
            )
        if changed := [f"task.{key} was {value}" for key, value in saved.items() if named.get(key) != value]:
            say(f"In this policy's training, {', '.join(changed)}.", style="yellow")
        return None
    if not saved or named["name"] != "merge":
        return None
    wanted = plugins.as_section(saved.get("observation") or {}).get("name", "published")
    if wanted != "published" and named["observation"]["name"] == "published":
        raise PipelineError(
            f"{policy} needs the plug-in observation {wanted}, whose code is run only if you name it. "
            f"Use the --params file that trained it, or add --set task.observation.name={wanted}"
        )
    observation = {} if wanted == "published" else saved["observation"] | {"name": named["observation"]["name"]}
    return saved | {"reward": {}, "observation": observation}


def _check_fit(name: str, policy: Policy, condition: Condition) -> None:
    if (spaces := condition.task.spaces()) != policy.settings.spaces:
        raise PipelineError(f"{name} needs {policy.settings.spaces}, but the task has {spaces}.")


def _variant_of(study: Study, folder: Path) -> str | None:
    for parent in (study.output("train").resolve(), (study.output("select") / "best").resolve()):
        if parent in folder.resolve().parents:
            return folder.resolve().relative_to(parent).parts[0]
    return None
