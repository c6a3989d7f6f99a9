"""A key that someone has set either acts or is refused."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from marl_pipeline.config.params import Params, Recipe
from marl_pipeline.config.problems import Problem
from marl_pipeline.config.variants import Variant
from marl_pipeline.core.overrides import Overrides, flattened, merged, name_in
from marl_pipeline.tasks.extras import Checks, Supervision

Reasons = dict[str, str]  # by dotted key
_SCORED_AS_PUBLISHED = "scores always use the published reward"
_ALWAYS_MEANT = "test.episodes", "train.episodes", "train.checkpoint_every", "task.supervisor"


def idle_in(variant: Variant) -> Reasons:
    recipe = variant.recipe
    trained = [Checks.of(phase.task).idle_keys() for phase in variant.plans[0].phases]
    scored = [Checks.of(condition.task).idle_keys() for condition in variant.test_conditions]
    idle = {f"learner.{key}": reason for key, reason in recipe.learner.idle_keys(recipe.task.spaces()).items()}
    if not any(Supervision.of(phase.task).keys() for phase in variant.plans[0].phases):
        idle["learner.constraints.overrides"] = "no supervisor is on in training"
    for key, reason in trained[-1].items():
        if all(key in one for one in (trained if key.startswith("reward.") else trained + scored)):
            idle[f"task.{key}"] = reason
    idle |= {f"evaluation.task.{key}": why for key, why in _common(scored).items()}
    for name in recipe.test.conditions or ():
        names = (one.point.sweep if one.point else one.name for one in variant.test_conditions)
        if own := [keys for keys, its_name in zip(scored, names, strict=True) if its_name == name]:
            idle |= {f"test.conditions.{name}.task.{key}": why for key, why in _common(own).items()}
    if recipe.task.for_scoring() is not recipe.task:
        changes = ["evaluation", *(f"test.conditions.{name}" for name in recipe.test.conditions or ())]
        idle |= {f"{section}.task.reward": _SCORED_AS_PUBLISHED for section in changes}
    if not (cast := variant.plans[0].cast) or cast.has_fixed_opponents:
        idle["test.cross_play"] = "no two sides learn against each other"
    if recipe.select.rule != "safety_first":
        idle["select.max_collision_rate"] = f"select.rule is {recipe.select.rule}"
    return idle


def _replaced_in(variant: Variant, keys: Overrides) -> Reasons:
    """Keys that a file may keep beside the one that takes their place. To set one over it is a mistake."""
    train, idle = variant.recipe.train, Reasons()
    if variant.recipe.test.seeds and "test.seeds" not in keys:
        idle["test.episodes"] = "test.seeds lists the scenes"
    if train.pool and not any(key.startswith("train.pool") for key in keys):
        idle["train.episodes"] = "train.pool's quotas are the budget"
    if train.steps and "train.steps" not in keys:
        idle |= dict.fromkeys(["train.episodes", "train.checkpoint_every"], "train.steps is the budget")
    tasks = variant.recipe.task, variant.test_conditions[0].task
    names_a_supervisor = name_in(keys.get("task.supervisor")) or keys.get("task.supervisor.name")
    if (
        names_a_supervisor
        and "task.supervisor_horizon" not in keys
        and not any(Supervision.of(one).keys() for one in tasks)
    ):
        idle["task.supervisor"] = "task.supervisor_horizon is 0"
    return idle


def problems(
    values: dict[str, Any], params: Params, variants: Mapping[str, Variant], given: Overrides
) -> list[Problem]:
    """`values` are the file's, with the overrides that were `given` laid over them."""
    idle = {name: idle_in(variant) for name, variant in variants.items()}
    given, problems = _leaves(given), []
    for name, own in ((name, _leaves(own)) for name, own in params.variants.items()):
        own = {key: value for key, value in own.items() if key not in given}
        found = _set_and_idle(own, idle[name] | _replaced_in(variants[name], own))
        problems += [Problem(("variants", name, *key), message) for key, message in found]
    for variant in variants.values():
        for place, (asked, phase) in enumerate(
            zip(variant.recipe.train.curriculum, variant.plans[0].phases, strict=False)
        ):
            of_the_phase = {f"task.{key}": why for key, why in Checks.of(phase.task).idle_keys().items()}
            found = _set_and_idle(_leaves({"task": asked.task}), of_the_phase)
            problems += [Problem(("train", "curriculum", place, *key), message) for key, message in found]
    everywhere = _common(list(idle.values()))
    # The file's own learner is what its keys were written for, whichever the variants choose.
    shared = {key: why for key, why in everywhere.items() if _is_idle_in_the_file(key, params)}
    problems += _set_and_idle(_leaves(values), shared)
    replaced = _common([_replaced_in(variant, given) for variant in variants.values()])
    problems += _set_and_idle(given, everywhere | replaced)
    if params.compare.min_seeds and not params.compare.max_seeds:
        problems.append(Problem(("compare", "min_seeds"), "would do nothing, since compare.max_seeds is empty."))
    return problems


def _is_idle_in_the_file(key: str, params: Params) -> bool:
    follows_from_the_task = key.startswith("learner.constraints.") or not key.startswith("learner.")
    return follows_from_the_task or key.removeprefix("learner.") in params.learner.idle_keys(params.task.spaces())


def _common(each: list[Reasons]) -> Reasons:
    return {key: reason for key, reason in each[0].items() if all(key in one for one in each)}


def _leaves(values: Overrides) -> Overrides:
    return {key: value for key, value in flattened(merged({}, values)).items() if value not in (None, {})}


def reason_for(key: str, idle: Reasons) -> str | None:
    return next((reason for section, reason in idle.items() if f"{key}.".startswith(f"{section}.")), None)


def _set_and_idle(keys: Overrides, idle: Reasons) -> Iterator[Problem]:
    for key, value in keys.items():
        if (reason := reason_for(key, idle)) and not _is_as_a_new_file_has_it(key, value):
            yield Problem(tuple(key.split(".")), f"would do nothing, since {reason}. Remove it.")


def _is_as_a_new_file_has_it(key: str, value: Any) -> bool:
    """Such a value was not chosen, or it restores the default."""
    defaults = flattened(Recipe.model_validate({"learner": {"preset": "standard"}}).plain())
    key = re.sub(r"^(evaluation|test\.conditions\..+)\.task\.", "task.", key)
    return bool(key in defaults and defaults[key] == value and key not in _ALWAYS_MEANT) or value == "auto"
