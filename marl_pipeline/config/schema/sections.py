"""A definition for each settings class. A plug-in section takes the keys of the class that its `name` picks."""

import pkgutil
from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from marl_pipeline.config.schema.descriptions import descriptions
from marl_pipeline.config.schema.values import BOOLEAN, CLOSED, NULL, Schema, any_case, choice, either, of_key, ref
from marl_pipeline.learners.settings import LEARNERS, LearnerSettings
from marl_pipeline.tasks.settings import TASKS, TaskSettings

REFERENCE: Schema = {"type": "string", "pattern": ":"}
OWN_KEYS = ".own"  # marks the keys of a plug-in section inside another, such as an encoder, while it is a built-in


class Registry(NamedTuple):
    built_in: Mapping[str, str]
    any_name: bool = False  # whether a name without a colon can also be from outside

    def classes(self) -> dict[str, type[BaseModel]]:
        return {name: pkgutil.resolve_name(reference) for name, reference in self.built_in.items()}

    def outside_name(self) -> Schema:
        return {"type": "string", "not": {"pattern": any_case(self.built_in)}} if self.any_name else REFERENCE


REGISTRIES = {TaskSettings.__name__: Registry(TASKS, any_name=True), LearnerSettings.__name__: Registry(LEARNERS)}


class _WithDescriptions(GenerateJsonSchema):
    def model_schema(self, schema: Any) -> Any:
        result = super().model_schema(schema)
        for key, text in descriptions(schema["cls"]).items():
            result["properties"][key]["description"] = text
        return result


def definitions_of(root: type[BaseModel]) -> dict[str, Schema]:
    built_in = dict.fromkeys(model for registry in REGISTRIES.values() for model in registry.classes().values())
    _, found = models_json_schema(
        [(model, "validation") for model in (root, *built_in)],
        ref_template=ref("{model}")["$ref"],
        schema_generator=_WithDescriptions,
    )
    definitions = {"boolean": BOOLEAN}
    for name, schema in found["$defs"].items():
        definitions[name] = _section(schema) if "properties" in schema else schema
        if name in REGISTRIES:
            definitions[name] = _chosen_by_name(REGISTRIES[name], schema["properties"]["name"])
        elif "name" in schema.get("properties", {}) and schema["properties"]["name"].get("type") != "string":
            definitions[name + OWN_KEYS] = definitions[name]  # a choice of ready values, with no plug-ins
            definitions[name] = either(definitions[name]["properties"]["name"], ref(name + OWN_KEYS))
        elif "name" in schema.get("properties", {}) and name not in {model.__name__ for model in built_in}:
            definitions[name + OWN_KEYS] = definitions[name]
            definitions[name] = either({"type": "string"}, named(REFERENCE), ref(name + OWN_KEYS))
    return definitions


def _section(schema: Schema) -> Schema:
    properties = {key: of_key(key, value) for key, value in schema["properties"].items()}
    required = [key for key in schema.get("required", []) if key != "name"]
    section = {"type": ["object", "null"], "properties": properties}
    section |= {"description": schema["description"]} if "description" in schema else {}
    section |= CLOSED if schema.get("additionalProperties") is False else {}
    return section | ({"required": required} if required else {})


def named(name: Schema) -> Schema:
    """A section with such a name, or the bare name."""
    return either(name, {"type": "object", "required": ["name"], "properties": {"name": name}})


def name_in(registry: Registry) -> Schema:
    return either(choice(list(registry.built_in)), registry.outside_name(), NULL)


def _chosen_by_name(registry: Registry, name_field: Schema) -> Schema:
    cases = []
    for index, (name, model) in enumerate(registry.classes().items()):
        called = {"type": "string", "pattern": any_case([name])}
        # The first is also the default.
        test = {"properties": {"name": called if index else either(called, NULL)}, "required": ["name"] * bool(index)}
        cases.append({"if": {"type": "object", **test}, "then": ref(model.__name__)})
    described = {"description": name_field.get("description", "Which one.")} | name_in(registry)
    return {
        "if": {"type": "string"},
        "then": name_in(registry),
        "else": {"type": ["object", "null"], "properties": {"name": described}, "allOf": cases},
    }
