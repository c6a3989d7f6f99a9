"""Which value counts where several are given: the file's, then a variant's, then the command line's."""

import re
from collections.abc import Iterator
from typing import Any

from marl_pipeline.config.params import Recipe
from marl_pipeline.core.overrides import Overrides, flattened, merged


def _leaves(overrides: Overrides) -> Overrides:
    return flattened(merged({}, overrides, clear=True))


def _overlap(first: str, second: str) -> bool:
    return f"{first}.".startswith(f"{second}.") or f"{second}.".startswith(f"{first}.")


def shadowed(in_file: dict[str, Any], overrides: Overrides) -> dict[str, dict[str, bool]]:
    """For each key of the overrides, the file's variants that set it too, and whether they do so to drop it."""
    variants, given = in_file.get("variants"), _leaves(overrides)
    found: dict[str, dict[str, bool]] = {}
    for name, variant in variants.items() if isinstance(variants, dict) else ():
        own = _leaves(variant) if isinstance(variant, dict) else {}
        own = {key: value for key, value in own.items() if "." in key or value}  # a bare heading sets nothing
        for key, value in given.items():
            set_there = any(_overlap(f"variants.{name}.{key}", other) for other in given)
            if not set_there and own.get(key, ...) != value and any(_overlap(key, other) for other in own):
                found.setdefault(key, {})[name] = own.get(key, ...) is None
    return found


def outranked(in_file: dict[str, Any], overrides: Overrides) -> dict[str, Any]:
    """The file, with the overrides in each variant that would undo them. A key that a variant drops stays dropped."""
    given, changed = _leaves(overrides), Overrides()
    for key, names in shadowed(in_file, overrides).items():
        for name in (name for name, drops in names.items() if not drops):
            variant = changed.get(name) or merged({}, in_file["variants"][name])
            changed[name] = merged(variant, {key: given[key]}, clear=True)
    return in_file | {"variants": in_file["variants"] | changed} if changed else in_file


def notes(
    in_file: dict[str, Any], overrides: Overrides, values: dict[str, Any], recipes: list[Recipe]
) -> Iterator[str]:
    for key, names in shadowed(in_file, overrides).items():
        if replaced := [name for name, drops in names.items() if not drops]:
            yield f"--set {key} also replaces the value that these variants give it: {', '.join(replaced)}."
        if dropping := [name for name, drops in names.items() if drops]:
            yield f"--set {key} does not reach these variants, which drop that key: {', '.join(dropping)}."
    for key in _leaves(overrides):
        for recipe in recipes if key in ("test.episodes", "train.episodes", "train.checkpoint_every") else ():
            if recipe.test.seeds if key == "test.episodes" else recipe.train.steps or recipe.train.pool:
                yield f"--set {key} does not reach the variants that have test.seeds, train.steps or train.pool."
                break
        if key.startswith("task.") and any(key[5:] in _leaves(recipe.evaluation.task) for recipe in recipes):
            yield f"--set {key} changes only training where evaluation.{key} is set."
    for key, value in flattened(values).items():
        if key.endswith("seeds") and isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2},\d{3}", value):
            yield f"{key}: {value} is read as the two seeds {value.replace(',', ' and ')}, not as a count."
