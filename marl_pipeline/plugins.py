"""Finds a settings class from its name: a short name, `module:Class` or `file.py:Class`."""

import hashlib
import importlib
import os
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from pydantic_core import PydanticCustomError

from marl_pipeline.settings import Settings


class PlugIn(Settings):
    """A section of params.yaml whose `name` says which class reads it. A subclass's fields are further keys."""

    name: str

    def files(self) -> Iterable[Path]:
        """Further files whose contents the results depend on. Fields of type Path count without being listed."""
        return ()


P = TypeVar("P", bound=PlugIn)


def is_reference(name: str) -> bool:
    return ":" in name


def as_section(values: Any) -> dict[str, Any]:
    """A bare name stands for a section with no other key."""
    if not isinstance(values, str | dict):
        raise ValueError("should be a name, or a section of keys such as `name`")
    return {"name": values} if isinstance(values, str) else values


def choose(values: Any, base: type[P], built_in: Mapping[str, str]) -> P:
    """Validate a section with the class that its `name` refers to. The first built-in is the default."""
    if isinstance(values, base):
        return values
    values = as_section(values)
    name = str(values.get("name") or next(iter(built_in), ""))
    if not is_reference(name):
        if not built_in:
            raise ValueError(f"should name a class as file.py:Class or module:Class, not {name!r}")
        if name.lower() not in built_in:
            raise PydanticCustomError("unknown_name", "unknown name", {"name": name, "valid": list(built_in)})
        name = name.lower()
    found = load(built_in.get(name, name))
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ValueError(f"{name} is not a subclass of {base.__name__}")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise ValueError(f"{name} must define {' and '.join(missing)}")
    return found.model_validate({**values, "name": name})


def source_files(value: Any) -> set[Path]:
    """The files outside this package that the plug-ins anywhere in these settings consist of."""
    if isinstance(value, Path):
        return {path for path in (value, *value.rglob("*")) if path.is_file()}
    if isinstance(value, dict | list | tuple):
        return set().union(*map(source_files, value.values() if isinstance(value, dict) else value))
    if not isinstance(value, Settings):
        return set()
    own = set(value.files()) if isinstance(value, PlugIn) else set()
    classes = (defining_files(kind.__module__) for kind in type(value).__mro__ if issubclass(kind, Settings))
    return own.union(*classes, source_files(dict(value)))


def defining_files(module: str) -> set[Path]:
    """A module's file, or its whole package if it lies in one. Ours are hashed by stage instead."""
    top = module.partition(".")[0]
    source = getattr(sys.modules.get(top), "__file__", None) or getattr(sys.modules.get(module), "__file__", None)
    if top in (__package__, *sys.stdlib_module_names) or source is None:
        return set()
    return set(Path(source).parent.rglob("*.py")) if source.endswith("__init__.py") else {Path(source)}


def load(reference: str) -> Any:
    source, _, attribute = reference.rpartition(":")
    try:
        return getattr(import_source(source), attribute)
    except Exception as error:  # importing runs the user's code, which may raise anything
        raise ValueError(f"cannot load {reference}: {type(error).__name__}: {error}") from error


def import_source(source: str) -> ModuleType:
    if source.endswith(".py"):
        return _run_file(path := Path(os.path.normpath(Path(source).absolute())), path.read_bytes())
    if (here := str(Path.cwd())) not in sys.path:  # `python -m`, which DVC runs, has it; the installed command not
        sys.path.append(here)
    return importlib.import_module(source)


@cache
def _run_file(path: Path, text: bytes) -> ModuleType:
    """Cached by the text, so that a notebook sees an edit."""
    name = f"marl_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(text, path, "exec", dont_inherit=True), module.__dict__)
    return module
