"""Finds a task's or learner's settings class from its name: a short name, `module:Class` or `file.py:Class`."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from pydantic_core import PydanticCustomError

from marl_pipeline.settings import Settings

S = TypeVar("S", bound=Settings)


def choose(values: Any, base: type[S], built_in: Mapping[str, str]) -> S:
    """Validate a section with the class that its `name` refers to. The first built-in is the default."""
    if isinstance(values, base):
        return values
    if not isinstance(values, dict):
        raise ValueError("should be a section of keys, such as `name`")
    name = str(values.get("name") or next(iter(built_in)))
    if ":" not in name:
        if name.lower() not in built_in:
            raise PydanticCustomError("unknown_name", "unknown name", {"name": name, "valid": list(built_in)})
        name = name.lower()
    found = _load(built_in.get(name, name))
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ValueError(f"{name} is not a subclass of {base.__name__}")
    return found.model_validate({**values, "name": name})


def source_file(settings: Settings) -> Path:
    """The file that defines this plug-in."""
    return Path(str(sys.modules[type(settings).__module__].__file__))


def _load(reference: str) -> Any:
    source, _, attribute = reference.rpartition(":")
    try:
        module = _import_file(Path(source).resolve()) if source.endswith(".py") else importlib.import_module(source)
        return getattr(module, attribute)
    except Exception as error:  # importing runs the user's code, which may raise anything
        raise ValueError(f"cannot load {reference}: {type(error).__name__}: {error}") from error


@cache
def _import_file(path: Path) -> ModuleType:
    name = f"marl_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
