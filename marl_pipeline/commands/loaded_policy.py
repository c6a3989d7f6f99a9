"""The POLICY argument of `evaluate` and `replay`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from marl_pipeline import pretrained
from marl_pipeline.commands.policy_settings import LayeredSettings
from marl_pipeline.commands.saved_policy import SavedSource, open_policy
from marl_pipeline.config.params import Params
from marl_pipeline.config.problems import nearest, one_of
from marl_pipeline.core import plugins
from marl_pipeline.core.console import say
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.interfaces import Actor
from marl_pipeline.core.overrides import Overrides
from marl_pipeline.core.study import Study
from marl_pipeline.evaluation import cautions
from marl_pipeline.evaluation.actors import RowActor
from marl_pipeline.evaluation.drivers import BASELINES, DriverSettings, driver_from
from marl_pipeline.evaluation.settings import Condition
from marl_pipeline.policies.policy import BasePolicy
from marl_pipeline.tasks.extras import Checks, Supervision
from marl_pipeline.tasks.settings import scripted_driver


@dataclass(frozen=True)
class LoadedPolicy:
    actor: Actor
    description: str
    labels: Mapping[str, object]
    condition: Condition
    same_plug_ins: bool = True  # False if a changed one was accepted


def find_policy(
    study: Study,
    policy: Any,
    params: Path | None,
    overrides: Overrides,
    split: str = "test",
    condition_name: str | None = None,
    accepted: Collection[str] = (),
) -> LoadedPolicy:
    """A driver runs the task of params.yaml, and a saved policy its own. `evaluation` and `--set` apply to both.

    `policy` is a name, a path, or an object with `act`. `accepted` names plug-ins that may have changed.
    """
    if split not in ("test", "validation"):
        raise PipelineError(f"The split {one_of(split, ('test', 'validation'))}")
    torch.set_num_threads(1)  # as in the pipeline, so that the scores are the same
    settings = LayeredSettings(params, overrides, split, condition_name)
    if isinstance(policy, BasePolicy) and isinstance(policy.source, SavedSource):
        return _in_its_own_task(policy, policy.source.accepting(accepted), settings)
    recipe, name = settings.recipe(), str(policy)
    drivers = [*settings.scored_task(recipe).scripted_drivers(), *recipe.test.drivers]
    is_saved = name.startswith("models:/") or Path(name).exists() or pretrained.is_pretrained(name)
    if hasattr(policy, "act") or name in drivers or not is_saved:
        return _in_the_settings_task(policy, recipe, settings.condition(recipe))
    opened = open_policy(
        study, name, lambda variant: settings.of_variant(variant).recipe().learner.encoder.name, accepted
    )
    assert isinstance(opened.source, SavedSource)
    return _in_its_own_task(opened, opened.source, settings)


def _in_the_settings_task(policy: Any, recipe: Params, condition: Condition) -> LoadedPolicy:
    task, name, kind = condition.task, str(policy), ""
    if reason := Checks.of(task).why_refused() or Checks.of(task).why_unscorable():
        raise PipelineError(f"task: {reason}")
    actor: Actor
    if isinstance(policy, BasePolicy):
        name, actor, condition = "given", policy, condition.played_by(policy.settings)
    elif hasattr(policy, "act"):
        name, actor = type(policy).__name__, RowActor(policy.act, task.spaces())
    elif name in task.scripted_drivers():
        actor = scripted_driver(task, name)
    else:
        driver = recipe.test.drivers.get(name) or _driver_named(name, [*task.scripted_drivers(), *recipe.test.drivers])
        if reason := driver.why_unfit(task):
            raise PipelineError(reason)
        actor, kind = driver.build(task.spaces()), f" ({driver.described_as()})" if driver.name in BASELINES else ""
    labels = {"variant": name, "run_seed": None, "checkpoint": None}
    return LoadedPolicy(actor, f"The {name} driver{kind}", labels, condition)


def _driver_named(name: str, others: list[str]) -> DriverSettings:
    if name not in BASELINES and not plugins.is_reference(name):
        known = [*pretrained.NAMES, *BASELINES, *others]
        hint = f" Did you mean {close}?" if (close := nearest(name, known, cutoff=0.6)) else ""
        raise PipelineError(f"{name} is not a folder, a models:/ address or one of {', '.join(known)}.{hint}")
    try:
        return driver_from(name)
    except ValueError as error:
        raise PipelineError(f"{name} is not a folder or a usable driver plug-in: {error}") from None


def _in_its_own_task(policy: BasePolicy, source: SavedSource, settings: LayeredSettings) -> LoadedPolicy:
    (condition, same_plug_ins), name, scoring = source.condition(policy, settings), source.name, policy.scoring
    if scoring.supervision and not Supervision.of(condition.task).keys():
        say(f"{name} was scored under the supervisor {scoring.supervisor}, which is off here.", style="yellow")
    if "through_lanes" in (trained := source.origin.get("task", {})):
        for key in ("through_lanes", "observe_length"):
            if (then := trained.get(key, False)) != condition.task.plain()[key]:
                say(f"Warning: {name} was trained with task.{key}={then}, and will misread this road.", style="yellow")
    if scoring.cautions:
        say(f"Caution: {cautions.of_runs([scoring.plain()])}.", style="yellow")
    seed, checkpoint = source.origin.get("run_seed"), source.origin.get("checkpoint")
    labels = {"variant": name, "run_seed": seed, "checkpoint": checkpoint}
    return LoadedPolicy(policy, f"{name} (seed {seed}, checkpoint {checkpoint})", labels, condition, same_plug_ins)
