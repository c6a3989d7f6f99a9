"""Rules for overrides: sections with any keys left out, and with keys that may be dotted."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from marl_pipeline.config.params import Params, Recipe
from marl_pipeline.config.schema.sections import OWN_KEYS, REFERENCE, Registry, name_in
from marl_pipeline.config.schema.values import CLOSED, Schema, either, ref, target

_FREE: Schema = {"type": "object", "additionalProperties": True}


def rules_for(definitions: dict[str, Schema], registries: Mapping[str, Registry]) -> list[Schema]:
    """Conditions on the whole file, because a plug-in named at the top brings unknown keys to every override."""
    builder, root = _Builder(definitions), definitions[Params.__name__]
    sections = {key: root["properties"][key] for key in Recipe.model_fields}
    plug_ins = {key: registries[name] for key in sections for name in _targets(sections[key]) if name in registries}
    variant = builder.dotted([{key: sections[key] for key in sections if key not in plug_ins}])
    variant["patternProperties"] |= {_starting(key): True for key in plug_ins}
    rules = [_each_variant(variant)]
    for key, registry in plug_ins.items():
        built_in = builder.of(*dict.fromkeys(model.__name__ for model in registry.classes().values()))
        definitions[built_in]["properties"]["name"] = name_in(registry)
        own = builder.dotted([{key: ref(built_in)}])
        own["properties"][key] = either(ref(built_in), name_in(registry))
        own["patternProperties"][f"^(?!{_starting(key)[1:]})"] = True
        names = _outside_names(definitions, registry)
        in_section = either(*(_spelt(path, name) for path, name in names if path))
        anywhere = either(*(_spelt((key, *path), name) for path, name in names))
        definitions[f"{key}.from_outside"], outside = anywhere, ref(f"{key}.from_outside")
        definitions[f"{key}.changes"] = {"if": in_section, "else": ref(built_in)}
        checks = [_each_variant({"if": outside, "else": own})]
        checks += [_at(path, ref(f"{key}.changes")) for path in _free_sections(definitions, root, key)]
        rules.append({"if": outside, "else": {"allOf": checks}})
    return rules


class _Builder:
    def __init__(self, definitions: dict[str, Schema]) -> None:
        self._definitions = definitions

    def of(self, *models: str) -> str:
        """Defines the overrides that fit any of these classes, and returns the definition's name."""
        if models[0].endswith(".overrides"):
            return models[0]
        name = f"{'-'.join(models)}.overrides"
        if name not in self._definitions:
            self._definitions[name] = self.dotted([self._definitions[model]["properties"] for model in models])
        return name

    def dotted(self, sections: list[dict[str, Schema]]) -> Schema:
        options: dict[str, list[Schema]] = defaultdict(list)
        patterns: dict[str, Any] = {}
        for key, schema in (entry for section in sections for entry in section.items()):
            options[key].append(schema)
            for part in schema.get("anyOf", [schema]):
                name = self._keys_of(part)
                if name:
                    below = self._definitions[self.of(name)]
                    for inner in below["properties"]:
                        options[f"{key}.{inner}"].append(ref(f"{self.of(name)}/properties/{inner}"))
                    patterns |= {f"^{re.escape(key)}\\.{inner[1:]}": True for inner in below["patternProperties"]}
                elif part.get("type") == "object":  # its keys are names, or free
                    patterns[f"^{re.escape(key)}\\."] = True
        properties = {key: self._any_of(schemas) for key, schemas in options.items()}
        return {"type": ["object", "null"], "properties": properties, "patternProperties": patterns, **CLOSED}

    def _keys_of(self, schema: Schema) -> str | None:
        """The definition that lists the keys, if the schema refers to a section."""
        if (name := target(schema)) is None or schema != ref(name):
            return None
        listed = (found for found in (name + OWN_KEYS, name) if "properties" in self._definitions.get(found, {}))
        return next(listed, None)

    def _any_of(self, schemas: list[Schema]) -> Schema:
        description = {"description": schemas[0]["description"]} if "description" in schemas[0] else {}
        return description | either(*map(self._partial, schemas))

    def _partial(self, schema: Schema) -> Schema:
        """Lists are replaced whole, so what they hold stays as it is."""
        if "anyOf" in schema:
            return either(*map(self._partial, schema["anyOf"]))
        if isinstance(entry := schema.get("additionalProperties"), dict):
            return schema | {"additionalProperties": self._partial(entry)}
        if name := self._keys_of(schema):
            return either(ref(self.of(name)), *[{"type": "string"}] * name.endswith(OWN_KEYS))
        return {word: value for word, value in schema.items() if word not in ("description", "default")}


def _targets(schema: Schema) -> list[str]:
    return [name for part in schema.get("anyOf", [schema]) if (name := target(part))]


def _starting(key: str) -> str:
    return f"^{key}(\\.|$)"


def _outside_names(definitions: dict[str, Schema], registry: Registry) -> list[tuple[tuple[str, ...], Schema]]:
    """Where in a section a plug-in can be named, and what its name then looks like."""
    inner = dict.fromkeys(
        key
        for model in registry.classes().values()
        for key, schema in definitions[model.__name__]["properties"].items()
        if any(name + OWN_KEYS in definitions for name in _targets(schema))
    )
    places = [((), registry.outside_name()), *(((key,), REFERENCE) for key in inner)]
    return [(path, name) for place, name in places for path in (place, (*place, "name"))]


def _spelt(path: tuple[str, ...], value: Schema) -> Schema:
    """Matches a section that has this value at the path, whichever parts of the path are dotted."""
    if not path:
        return value
    starts = {".".join(path[:length]): _spelt(path[length:], value) for length in range(1, len(path) + 1)}
    return either(*({"type": "object", "required": [key], "properties": {key: rest}} for key, rest in starts.items()))


def _each_variant(schema: Schema) -> Schema:
    return _at(("properties", "variants", "additionalProperties"), schema)


def _at(path: tuple[str, ...], schema: Schema) -> Schema:
    return {path[0]: _at(path[1:], schema)} if path else schema


def _free_sections(definitions: dict[str, Schema], schema: Schema, key: str) -> Iterator[tuple[str, ...]]:
    """Where sections have overrides of the section `key` under that same key, such as `evaluation.task`."""
    for part in schema.get("anyOf", [schema]):
        part = definitions[name] if (name := target(part)) else part
        for inner, value in part.get("properties", {}).items():
            paths = (
                [()] if inner == key and _FREE in value.get("anyOf", []) else _free_sections(definitions, value, key)
            )
            yield from (("properties", inner, *path) for path in paths)
        for word in ("items", "additionalProperties"):
            if isinstance(part.get(word), dict):
                yield from ((word, *path) for path in _free_sections(definitions, part[word], key))
