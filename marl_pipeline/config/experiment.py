"""Loads and checks a whole params.yaml. All that is wrong with it is found here, before any work starts."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

from marl_pipeline.config import comparisons, idle_keys, limits, precedence, yaml_file
from marl_pipeline.config.params import Params, Recipe
from marl_pipeline.config.problems import BadSettings, Key, Problem, dotted, one_of, under
from marl_pipeline.config.variants import Variant, check_sweeps_act, plan_variant
from marl_pipeline.config.yaml_file import read_text
from marl_pipeline.core.credentials import holds_credentials
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.overrides import Overrides, as_plain, flattened, merged, with_key, with_variant
from marl_pipeline.evaluation.settings import Pin
from marl_pipeline.tasks.settings import is_outside


@dataclass(frozen=True)
class Experiment:
    params: Params
    variants: dict[str, Variant]
    written: dict[str, dict[str, Any]]  # each variant's sections, before defaults are filled in
    notes: tuple[str, ...] = ()  # where the settings are valid, but may not do what was meant
    text: str = ""  # of a file that says all this


def load_experiment(path: Path | None, overrides: Overrides | None = None) -> Experiment:
    """`overrides` has dotted keys. Without a path, they apply to the defaults."""
    with explained(path, overrides := overrides or {}):
        in_file = file_values(path, overrides)
        values = merged(precedence.outranked(in_file, overrides), overrides, clear=True)
        experiment = plan_experiment(values)
        values = _without_stranded_keys(in_file, values, experiment, overrides)
    recipes = [variant.recipe for variant in experiment.variants.values()]
    notes = precedence.notes(in_file, overrides, values, recipes)
    return replace(
        experiment,
        text=read_text(path) if path and not overrides else yaml_file.as_text(values),
        notes=(*notes, *comparisons.notes(experiment.params, experiment.variants)),
    )


def _without_stranded_keys(
    in_file: dict[str, Any], values: dict[str, Any], experiment: Experiment, overrides: Overrides
) -> dict[str, Any]:
    """Refuses idle keys. Those of the file that only the overrides have made idle are dropped."""
    problems = idle_keys.problems(values, experiment.params, experiment.variants, overrides)
    if problems and overrides:
        refused = {dotted(key) for key, _ in _idle_by_itself(in_file)} | set(flattened(merged({}, overrides)))
        refused |= {dotted(key) for key, _ in problems if "curriculum" in key}  # a list cannot lose one key
        stranded = [dotted(key) for key, _ in problems if dotted(key) not in refused]
        problems = [problem for problem in problems if dotted(problem.key) in refused]
        values = reduce(_without, stranded, values)
    if problems:
        raise BadSettings(*problems)
    return values


def _idle_by_itself(values: dict[str, Any]) -> list[Problem]:
    with suppress(BadSettings), under():  # it may need the overrides
        experiment = plan_experiment(values)
        return idle_keys.problems(values, experiment.params, experiment.variants, {})
    return []


def _without(section: dict[str, Any], key: str) -> dict[str, Any]:
    """Any stretch of the key may be written as one dotted key, and a name may hold a dot."""
    return {
        own: _without(value, key[len(f"{own}.") :]) if isinstance(value, dict) and key.startswith(f"{own}.") else value
        for own, value in section.items()
        if own != key
    }


def file_values(path: Path | None, overrides: Overrides) -> dict[str, Any]:
    """If the overrides swap the merge task for an outside one, what only suits the merge task is left out."""
    values = yaml_file.read_values(path) if path else {}
    old, new = (flattened(merged({}, keys)).get("task.name") for keys in (values, overrides))
    with suppress(ValueError):  # a name that cannot be loaded is reported with the other problems
        if str(old or "merge").lower() == "merge" and new and is_outside(str(new)):
            return merged(values, dict.fromkeys(["task", "learner.preset", "test.conditions"]), clear=True)
    return values


def write_overrides(path: Path, overrides: Overrides) -> None:
    """Change the file, as `dvc exp run -S` does, but only if the result is valid."""
    in_file, overrides = yaml_file.read_values(path), as_plain(overrides)
    values = merged(in_file, overrides, clear=True)
    with explained(path, overrides):
        variants = (experiment := plan_experiment(values)).variants
        if problems := idle_keys.problems(values, experiment.params, variants, {}):
            raise BadSettings(*problems)
    for key, names in precedence.shadowed(in_file, overrides).items():
        text = f"{key} does not reach {', '.join(names)}, where it is set again. Override variants.NAME.{key}"
        if len(names) == len(variants):
            raise PipelineError(f"{text} instead.")
        warnings.warn(f"{text} too, if it should.", stacklevel=2)
    yaml_file.write_values(path, values)


def write_variant_overrides(
    path: Path, by_variant: dict[str, Overrides], others: Overrides, shared_if_alone: bool = False
) -> None:
    """Set keys for single variants. With `shared_if_alone`, a file that has no variants gets them in its sections."""
    before, values = load_experiment(path), merged(yaml_file.read_values(path), others)
    if shared_if_alone and not values.get("variants"):
        values = merged(values, by_variant["default"], clear=True)
    else:
        variants = dict(values.get("variants") or {})
        for name, overrides in ((name, overrides) for name, overrides in by_variant.items() if overrides):
            variants[name] = dict(variants.get(name) or {})
            for key, value in flattened(overrides).items():
                variants[name] = with_key(variants[name], key, value)
        values["variants"] = variants
    with explained(path, {}):
        after = plan_experiment(values)
        for name, overrides in by_variant.items():
            meant = Recipe.model_validate(merged(before.written[name], overrides, clear=True))
            if Recipe.model_validate(after.written[name]).plain() != meant.plain():
                raise PipelineError(f"{path} cannot give {name} these values as it is written. Edit it: {overrides}")
        if problems := idle_keys.problems(values, after.params, after.variants, {}):
            raise BadSettings(*problems)
    yaml_file.write_values(path, values, detach_variants=True)


@contextmanager
def explained(path: Path | None, overrides: Overrides) -> Iterator[None]:
    """Turn problems with the settings into one error that says where each was written."""
    try:
        with under():
            yield
    except BadSettings as error:
        keys = [key for key, _ in error.problems]
        lines = yaml_file.lines_of(path, keys) if path else [None] * len(keys)
        texts = [
            ": ".join(filter(None, (_source(key, path, line, overrides), dotted(key), message)))
            for (key, message), line in zip(error.problems, lines, strict=True)
        ]
        raise PipelineError("\n".join(dict.fromkeys(texts))) from None


def _source(key: Key, path: Path | None, line: int | None, overrides: Overrides) -> str:
    name = f"{dotted(key)}."
    if path is None or any(name.startswith(f"{given}.") or given.startswith(name) for given in overrides):
        return ""
    return f"{path}:{line}" if line else str(path)


def plan_experiment(values: dict[str, Any]) -> Experiment:
    """Raises what `under` turns into problems."""
    _refuse_credentials(values)
    params = Params.model_validate(values)
    shared, variants = {section: value for section, value in values.items() if section in Recipe.model_fields}, {}
    written = {name: with_variant(shared, own) for name, own in (params.variants or {"default": {}}).items()}
    for name, recipe in _recipes(params, written).items():
        with _naming(params, name), under(*_prefix(params, name)):
            variants[name] = plan_variant(recipe, params.compute.device)
    check_sweeps_act(variants.values())
    if len({variant.recipe.task.name for variant in variants.values()}) > 1:
        raise BadSettings(Problem(("variants",), "all must have the same task.name, so that they share one report."))
    comparisons.check_comparisons(params, variants)
    for name, pin in sorted({pin for variant in variants.values() for pin in variant.recipe.select.pin.items()}):
        with under("select", "pin", name):
            _check_pin(name, Pin.parse(pin), variants)
    if wanted := {checkpoint for checkpoint in params.plot.checkpoints if isinstance(checkpoint, int)}:
        for variant in variants.values():
            if missing := wanted.difference(variant.plans[0].checkpoints):
                message = f"not every run saves a checkpoint at {min(missing)}."
                raise BadSettings(Problem(("plot", "checkpoints"), message))
    for spaces in {variant.recipe.task.spaces() for variant in variants.values()}:
        if spaces.bounds and 1 < spaces.actions <= max(params.plot.q_dimensions):
            raise BadSettings(Problem(("plot", "q_dimensions"), f"this task's are 0 to {spaces.actions - 1}."))
    return Experiment(params, variants, written)


def _refuse_credentials(value: Any, *key: str | int) -> None:
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _refuse_credentials(inner, *key, name)
    elif isinstance(value, str) and holds_credentials(value):
        advice = "Settings go into git, MLflow and every policy, so let your code read it from an environment variable."
        raise BadSettings(Problem(key, f"is an address with a password or a token. {advice}"))


def _recipes(params: Params, written: dict[str, dict[str, Any]]) -> dict[str, Recipe]:
    recipes, totals = {}, limits.Totals()
    for name, sections in written.items():
        with under(*_prefix(params, name)):
            recipes[name] = Recipe.model_validate(sections)
            limits.check_rollout(recipes[name])
        totals.add(recipes[name])
    return recipes


def _prefix(params: Params, variant: str) -> Key:
    """A variant without overrides has no lines of its own to blame."""
    return ("variants", variant) if params.variants.get(variant) else ()


@contextmanager
def _naming(params: Params, variant: str) -> Iterator[None]:
    """A shared test condition may be wrong for one variant alone."""
    try:
        yield
    except BadSettings as error:
        note = f" That is for the variant {variant}." if len(params.variants) > 1 else ""
        shared = ("test", "evaluation")
        raise BadSettings(
            *(Problem(key, text + (note if key[:1] and key[0] in shared else "")) for key, text in error.problems)
        ) from None


def _check_pin(name: str, pin: Pin, variants: dict[str, Variant]) -> None:
    if name not in variants:
        raise BadSettings(Problem((), f"the variant {one_of(name, variants)}"))
    if not any(plan.seed == pin.run_seed and pin.checkpoint in plan.checkpoints for plan in variants[name].plans):
        raise BadSettings(Problem((), f"no run has seed {pin.run_seed} and a checkpoint at {pin.checkpoint}."))
