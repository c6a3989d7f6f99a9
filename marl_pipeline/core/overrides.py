"""Settings as plain nested mappings: laying one over another, and spelling them with dotted keys."""

import json
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

Overrides = dict[str, Any]
# The keys of these sections are names, such as lr0.001, not dotted paths.
NAMED_ENTRIES = (
    "variants",
    "conditions",
    "pin",
    "drivers",
    "quotas",
    "metrics",
    "adopted",
    "labels",
    "colors",
    "margins",
    "limits",
)
# These sections keep their keys while their name stays the same, and lose them to another name.
KEYS_OF_A_NAME = ("supervisor",)


def name_in(section: Any) -> str:
    """Of a section, or a bare name. Empty if there is none."""
    name = section.get("name") if isinstance(section, dict) else section
    return name if isinstance(name, str) else ""


def merged(base: dict[str, Any], overrides: dict[str, Any], clear: bool = False, split: bool = True) -> dict[str, Any]:
    """`base` with `overrides` laid over it, section by section. Keys of `overrides` may be dotted.

    None drops what the base has. A section of no keys leaves it as it is, unless `clear` is set.
    """
    result = dict(base)
    for key, value in overrides.items():
        head, dot, rest = str(key).partition(".") if split else (str(key), "", "")
        nested = {rest: value} if dot else value
        below = result.get(head)
        if head in KEYS_OF_A_NAME and (name := name_in(nested)):
            below = below if name_in(below) == name else None
            nested = {"name": name} if isinstance(nested, str) and isinstance(below, dict) else nested
            if result.get("supervisor_horizon", ...) is None:  # beside an empty one, `joint` would stay off
                del result["supervisor_horizon"]
        if isinstance(nested, dict) and nested:
            has_names = not dot and head in NAMED_ENTRIES
            result[head] = merged(_spelled_out(head, below), nested, clear, split=not has_names)
        elif clear or nested != {} or not isinstance(below, dict):
            result[head] = nested
    return result


def with_variant(base: dict[str, Any], variant: Overrides) -> dict[str, Any]:
    """A bare `task:` or `learner:` in a variant, as when its keys are commented out, changes nothing."""
    return merged(base, {key: value for key, value in variant.items() if value is not None or not key.isidentifier()})


def with_key(overrides: Overrides, key: str, value: Any) -> Overrides:
    """Set a dotted key where these overrides spell it already, as a section or dotted, or else at their end."""
    last = next((own for own in reversed(overrides) if f"{key}.".startswith(f"{own}.")), key)
    if last != key and isinstance(overrides[last], dict):
        return overrides | {last: with_key(overrides[last], key.removeprefix(f"{last}."), value)}
    return overrides | {key: value}


def _spelled_out(key: str, value: Any) -> dict[str, Any]:
    """A short form in full, so that overriding one key in it keeps the rest."""
    if isinstance(value, str):
        return {"name": value}
    if key in NAMED_ENTRIES and isinstance(value, list):
        return dict.fromkeys(map(str, value))
    return value if isinstance(value, dict) else {}


def flattened(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested sections as one mapping of dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        is_section = isinstance(value, dict) and value
        flat |= flattened(value, f"{prefix}{key}.") if is_section else {f"{prefix}{key}": value}
    return flat


def differences(base: dict[str, Any], changed: dict[str, Any]) -> Overrides:
    """The dotted overrides that turn one complete set of settings into another. A plug-in's section goes whole."""
    found: Overrides = {}
    for key, value in changed.items():
        before = base.get(key)
        if isinstance(value, dict) and isinstance(before, dict) and before.keys() == value.keys():
            found |= {f"{key}.{inner}": one for inner, one in differences(before, value).items()}
        elif before != value:
            found[key] = value
    return found


def as_flags(overrides: Overrides) -> list[str]:
    """For a command line."""
    words = (f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in overrides.items())
    return [word for assignment in words for word in ("--set", assignment)]


def as_plain(value: Any) -> Any:
    """What a Python caller gave, as a file would hold it: NumPy's numbers and arrays, ranges, tuples and paths."""
    if isinstance(value, Mapping):
        return {as_plain(key): as_plain(inner) for key, inner in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list | tuple | range | set):
        return [as_plain(item) for item in (sorted(value) if isinstance(value, set) else value)]
    return value.as_posix() if isinstance(value, PurePath) else value
