"""The JSON Schema of params.yaml. It checks each key alone: what depends on other keys is left to `check`."""

import json

from marl_pipeline.config.params import Params
from marl_pipeline.config.schema.overrides import rules_for
from marl_pipeline.config.schema.sections import REGISTRIES, definitions_of
from marl_pipeline.config.schema.values import Schema


def params_schema() -> Schema:
    definitions = definitions_of(Params)
    rules = rules_for(definitions, REGISTRIES)
    root = definitions.pop(Params.__name__)
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Written by `marl-pipeline schema`.",
        "title": "marl-pipeline settings",
        **root,
        "allOf": rules,
        "definitions": dict(sorted(definitions.items())),
    }


def schema_text() -> str:
    return json.dumps(params_schema(), indent=1) + "\n"
