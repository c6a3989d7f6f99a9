"""Widens pydantic's schema of a value to all the ways in which the settings reader lets people write it."""

import re
from collections.abc import Iterable
from typing import Any

from marl_pipeline.core.overrides import NAMED_ENTRIES
from marl_pipeline.core.settings import MAX_LISTED_SEEDS, NAME_SCHEMA

Schema = dict[str, Any]

NULL: Schema = {"type": "null"}
# Not `false`, since a variant drops a key that its learner lacks by leaving it empty.
CLOSED: Schema = {"additionalProperties": NULL | {"errorMessage": "Unknown key."}}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_NOTES = ("description", "default")
# Editors' YAML parsers take some of DVC's numbers, such as 20_000, for text.
_NUMBER_AS_TEXT = r"^\s*[-+]?(\d[\d_]*\.?[\d_]*|\.\d[\d_]*)([eE][-+]?\d+)?\s*$"
_SEEDS_AS_TEXT = r"^[\s,]*\d[\d_]*(\s*[-,][\s,]*\d[\d_]*)*[\s,]*$"


def ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def target(schema: Schema) -> str | None:
    """The name of the definition that the schema refers to."""
    return str(schema["$ref"]).rpartition("/")[2] if "$ref" in schema else None


def any_case(words: Iterable[str]) -> str:
    """JSON Schema's patterns have no flag for it."""
    spelt = ("".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else re.escape(c) for c in word) for word in words)
    return f"^({'|'.join(spelt)})$"


def choice(words: list[Any]) -> Schema:
    """The enum is what editors offer."""
    texts = [word for word in words if isinstance(word, str)]
    return {"anyOf": [{"enum": words}, *([{"type": "string", "pattern": any_case(texts)}] if texts else [])]}


def either(*options: Schema) -> Schema:
    flat = [part for option in options for part in (option["anyOf"] if set(option) == {"anyOf"} else [option])]
    distinct = [option for index, option in enumerate(flat) if option not in flat[:index]]
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


BOOLEAN = either(
    {"type": "boolean"},
    {"type": "integer", "minimum": 0, "maximum": 1},
    {"type": "string", "pattern": any_case(["true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "0", "1"])},
)


def of_key(key: str, schema: Schema) -> Schema:
    """Any key may be left empty. A few keys have a short form that only their validators know of."""
    notes = {note: schema[note] for note in _NOTES if note in schema and not isinstance(schema[note], dict)}
    options = [_widened(schema)]
    if key == "density" and "enum" in schema:
        numbers = range(1, len(schema["enum"]) + 1)
        options.append({"enum": [*numbers, *map(str, numbers)]})
    if key == "conditions":
        options.append({"type": "array", "items": {"type": "string"}})
    if key == "contrasts":
        pair = {"type": "array", "items": NAME_SCHEMA, "minItems": 2, "maxItems": 2}
        options[0] = options[0] | {"items": either(options[0]["items"], pair)}
    if key in NAMED_ENTRIES:
        notes["propertyNames"] = NAME_SCHEMA
    return notes | either(*options, NULL)


def _widened(given: Schema) -> Schema:
    schema = {_BOUNDS.get(word, word): value for word, value in given.items() if word not in (*_NOTES, "title")}
    kind = schema.get("type")
    if "anyOf" in schema:
        return either(*map(_widened, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return choice(schema.get("enum") or [schema["const"]])
    if kind == "boolean":
        return ref("boolean")
    if kind in ("integer", "number"):
        return schema | {"type": [kind, "string"], "pattern": _NUMBER_AS_TEXT}
    if kind == "array" and "prefixItems" in schema:  # a range, which one count also gives
        items = [_widened(item) for item in schema.pop("prefixItems")]
        return either(schema | {"items": items}, items[0])
    if kind == "array":
        schema["items"] = _widened(schema.get("items", {}))
        if schema.get("maxItems") == MAX_LISTED_SEEDS:
            one = schema["items"] | {"pattern": _SEEDS_AS_TEXT}
            return either(schema | {"uniqueItems": True, "items": either(schema["items"], one)}, one)
    if isinstance(entry := schema.get("additionalProperties"), dict):
        is_section = "$ref" in entry or entry.get("type") == "object"
        schema["additionalProperties"] = either(_widened(entry), NULL) if is_section else _widened(entry)
    return schema
