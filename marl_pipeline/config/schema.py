"""The JSON Schema of params.yaml: pydantic's, widened to the short forms that people may write.

It checks each key of a section alone. Overrides, and what depends on other keys, are left to `check`.
"""

import ast
import inspect
import json
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from marl_pipeline.config.params import Params
from marl_pipeline.core import plugins
from marl_pipeline.core.settings import MAX_LISTED_SEEDS
from marl_pipeline.learners.settings import LEARNERS, LearnerSettings
from marl_pipeline.tasks.settings import TASKS, TaskSettings

Schema = dict[str, Any]
_BY_NAME = {TaskSettings: TASKS, LearnerSettings: LEARNERS}  # the first name is the default
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_TEXT, _NULL = {"type": "string"}, {"type": "null"}
_SHORT_FORMS = {
    "density": {"enum": [1, 2, 3, "1", "2", "3"]},
    "conditions": {"type": "array", "items": _TEXT},
    "contrasts": {"type": "array", "items": {"type": ["array", "object"]}},
}


class _AsPeopleWrite(GenerateJsonSchema):
    def model_schema(self, schema: Any) -> Any:
        result, model = super().model_schema(schema), schema["cls"]
        for key, text in _descriptions(model).items():
            result["properties"][key]["description"] = text
        for key, field in result["properties"].items():
            notes = {word: field.pop(word) for word in ("description", "default") if word in field}
            result["properties"][key] = notes | {"anyOf": [_widened(field), _SHORT_FORMS.get(key, _NULL), _NULL]}
        result |= {"type": ["object", "null"], "required": [key for key in result.get("required", ()) if key != "name"]}
        if "name" not in result["properties"]:
            return result
        if model in _BY_NAME:
            return _chosen_by_name(_BY_NAME[model])
        if not issubclass(model, plugins.PlugIn):
            return {"anyOf": [result["properties"]["name"], result]}
        from_outside = {"type": "object", "required": ["name"], "properties": {"name": {"pattern": ":"}}}
        is_whole = any(key != "name" for key in result["properties"])  # or else its built-ins have keys of their own
        return {"anyOf": [_TEXT, from_outside, result | {"additionalProperties": not is_whole}]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _widened(given: Schema) -> Schema:
    """Editors' parsers take some of DVC's numbers, such as 20_000, for text. A choice may be written in any case."""
    schema = {_BOUNDS.get(word, word): value for word, value in given.items()}
    if "anyOf" in schema:
        return schema | {"anyOf": [*map(_widened, schema["anyOf"])]}
    if "enum" in schema:
        return {"enum": [spelt for word in schema["enum"] for spelt in (word, word.capitalize(), word.upper())]}
    if "prefixItems" in schema:  # a range, which one value also gives
        items = [*map(_widened, schema.pop("prefixItems"))]
        return {"anyOf": [schema | {"items": items}, items[0]]}
    if schema.get("type") in ("integer", "number"):
        return schema | {"type": [schema["type"], "string"], "pattern": r"^[-+]?[\d_.]+([eE][-+]?\d+)?$"}
    if schema.get("maxItems") == MAX_LISTED_SEEDS:  # also one seed, or ranges as text
        seed = {"anyOf": [_widened(schema["items"]), {"type": "string", "pattern": r"^[\d_, -]+$"}]}
        return {"anyOf": [schema | {"uniqueItems": True, "items": seed}, seed]}
    if schema.get("type") == "boolean":
        return {"anyOf": [schema, {"enum": ["yes", "no", "on", "off", 0, 1]}]}
    if isinstance(schema.get("additionalProperties"), dict):
        schema["additionalProperties"] = {"anyOf": [_widened(schema["additionalProperties"]), _NULL]}
    return schema


def _chosen_by_name(built_in: dict[str, str]) -> Schema:
    cases: list[Schema] = []
    for name, reference in built_in.items():
        spellings = [name, name.capitalize(), name.upper()]
        called = {"required": ["name"], "properties": {"name": {"enum": spellings}}}
        is_meant = called if cases else {"properties": {"name": {"enum": [*spellings, None]}}}
        cases.append({"if": is_meant, "then": {"$ref": f"#/definitions/{reference.partition(':')[2]}"}})
    names = {
        "anyOf": [
            {"enum": [*built_in, *map(str.capitalize, built_in), *map(str.upper, built_in), None]},
            {"type": "string", "pattern": r"[:./]|-v\d+$"},
        ]
    }
    return {"if": _TEXT, "then": names, "else": {"properties": {"name": names}, "allOf": cases}}


def _descriptions(model: type[BaseModel]) -> dict[str, str]:
    """The string under each field. pydantic can read these, but then parses every class at each import."""
    found = {}
    for kind in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        (definition,) = ast.parse(inspect.getsource(kind)).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                    found[key] = text
    return found


def params_schema() -> Schema:
    built_in = [plugins.load(reference) for names in _BY_NAME.values() for reference in names.values()]
    models = [(model, "validation") for model in (Params, *built_in)]
    _, found = models_json_schema(models, ref_template="#/definitions/{model}", schema_generator=_AsPeopleWrite)  # type: ignore[arg-type]
    root = found["$defs"].pop(Params.__name__) | {"title": "marl-pipeline settings"}
    return {"$schema": "http://json-schema.org/draft-07/schema#", **root, "definitions": found["$defs"]}


def schema_text() -> str:
    return json.dumps(params_schema(), indent=1) + "\n"
