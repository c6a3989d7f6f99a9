"""Loads and checks a whole params.yaml. All that is wrong with it is found here, before any work starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from marl_pipeline.config import yaml_file
from marl_pipeline.config.params import Params, Recipe
from marl_pipeline.config.problems import BadSettings, Key, Problem, dotted, one_of, under
from marl_pipeline.config.variants import Variant, plan_variant
from marl_pipeline.errors import PipelineError
from marl_pipeline.evaluation.settings import Pin
from marl_pipeline.settings import Overrides, merged


@dataclass(frozen=True)
class Experiment:
    params: Params
    variants: dict[str, Variant]


def load_experiment(path: Path | None, overrides: Overrides | None = None) -> Experiment:
    """`overrides` has dotted keys. Without a path, they apply to the defaults."""
    values = merged(yaml_file.read_values(path) if path else {}, overrides or {}, clear=True)
    with explained(path, overrides or {}):
        return _plan(values)


def write_overrides(path: Path, overrides: Overrides) -> None:
    """Change the file, as `dvc exp run -S` does, but only if the result is valid."""
    load_experiment(path, overrides)
    yaml_file.write_values(path, merged(yaml_file.read_values(path), overrides, clear=True))


@contextmanager
def explained(path: Path | None, overrides: Overrides) -> Iterator[None]:
    """Turn problems with the settings into one error that says where each was written."""
    try:
        with under():
            yield
    except BadSettings as error:
        lines = [f"{_source(key, path, overrides)}{dotted(key)}: {message}" for key, message in error.problems]
        raise PipelineError("\n".join(dict.fromkeys(line.removeprefix(": ") for line in lines))) from None


def _source(key: Key, path: Path | None, overrides: Overrides) -> str:
    name = f"{dotted(key)}."
    if path is None or any(name.startswith(f"{given}.") or given.startswith(name) for given in overrides):
        return ""
    line = yaml_file.line_of(path, key)
    return f"{path}:{line}: " if line else f"{path}: "


def _plan(values: dict[str, Any]) -> Experiment:
    params = Params.model_validate(values)
    shared = {section: value for section, value in values.items() if section in Recipe.model_fields}
    variants = {}
    for name, overrides in (params.variants or {"default": {}}).items():
        with under(*(("variants", name) if overrides else ())):
            variants[name] = plan_variant(Recipe.model_validate(merged(shared, overrides)), params.compute.device)
    if len({variant.recipe.task.name for variant in variants.values()}) > 1:
        raise BadSettings(Problem(("variants",), "all must have the same task.name, so that they share one report."))
    if params.plot.baseline and params.plot.baseline not in variants:
        raise BadSettings(Problem(("plot", "baseline"), one_of(params.plot.baseline, variants)))
    for variant in variants.values():
        for name, pin in variant.recipe.select.pin.items():
            with under("select", "pin", name):
                _check_pin(name, Pin.parse(pin), variants)
    for checkpoint in params.plot.checkpoints:
        if isinstance(checkpoint, int) and any(checkpoint not in v.plans[0].checkpoints for v in variants.values()):
            raise BadSettings(Problem(("plot", "checkpoints"), f"not every run saves a checkpoint at {checkpoint}."))
    return Experiment(params, variants)


def _check_pin(name: str, pin: Pin, variants: dict[str, Variant]) -> None:
    if name not in variants:
        raise BadSettings(Problem((), f"the variant {one_of(name, variants)}"))
    if not any(plan.seed == pin.run_seed and pin.checkpoint in plan.checkpoints for plan in variants[name].plans):
        raise BadSettings(Problem((), f"no run has seed {pin.run_seed} and a checkpoint at {pin.checkpoint}."))
