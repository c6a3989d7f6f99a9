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


def source_files(settings: Settings) -> list[Path]:
    """The files that define a plug-in and its base classes, with the whole package of any that lies in one."""
    files: set[Path] = set()
    for kind in type(settings).__mro__:
        top = kind.__module__.partition(".")[0]
        if issubclass(kind, Settings) and top != __package__:
            source = Path(str(sys.modules[top].__file__ or sys.modules[kind.__module__].__file__))
            files |= set(source.parent.rglob("*.py")) if source.name == "__init__.py" else {source}
    return sorted(files)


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
