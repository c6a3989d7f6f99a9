"""Finds a settings class from its name: a short name, `module:Class` or `file.py:Class`."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic_core import PydanticCustomError

from marl_pipeline.hooks import check_hooks
from marl_pipeline.importing import import_source, imported_names, search_folders
from marl_pipeline.settings import Settings


class PlugIn(Settings):
    """A section of params.yaml whose `name` says which class reads it. A subclass's fields are further keys."""

    hooks: ClassVar[tuple[str, ...]] = ()  # a plug-in that defines none of these methods does nothing of its own

    name: str

    def files(self) -> Iterable[Path | str]:
        """Further files or folders that the results depend on. Fields of type Path count without being listed."""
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
    if is_reference(name):
        check_hooks(found)
    chosen = found.model_validate({**values, "name": name})
    if missing_files := [path for path in listed_files(chosen) if not path.exists()]:
        raise ValueError(f"{name} lists {missing_files[0]} in files(), which does not exist")
    return chosen


def listed_files(plug_in: PlugIn) -> list[Path]:
    listed = plug_in.files() or ()
    return [Path(path) for path in ([listed] if isinstance(listed, str | Path) else listed)]


def source_files(value: Any) -> set[Path]:
    """The files outside this package that the plug-ins anywhere in these settings consist of."""
    if isinstance(value, Path):
        return {path for path in (value, *value.rglob("*")) if path.is_file() and "__pycache__" not in path.parts}
    if isinstance(value, dict | list | tuple):
        return set().union(*map(source_files, value.values() if isinstance(value, dict) else value))
    if not isinstance(value, Settings):
        return set()
    own = source_files(listed_files(value)) if isinstance(value, PlugIn) else set()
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


def local_modules(plug_in: PlugIn) -> dict[Path, str]:
    """The users' own source files that it is made of or imports, each with the folder that it is imported from."""
    if not is_reference(plug_in.name):
        return {}
    source = plug_in.name.rpartition(":")[0]
    file = Path(source).absolute() if source.endswith(".py") else None
    found, waiting = dict[Path, str](), imported_names(file) if file else {source.partition(".")[0]}
    while waiting:
        name = waiting.pop()
        for folder in search_folders(file) if name != __package__ else []:
            files = [path for path in (Path(folder, f"{name}.py"), *Path(folder, name).rglob("*.py")) if path.is_file()]
            for path in set(files) - set(found):
                found[path] = folder
                waiting |= imported_names(path)
    return found


def imported_libraries(plug_in: PlugIn) -> set[str]:
    if not is_reference(plug_in.name):
        return set()
    source = plug_in.name.rpartition(":")[0]
    first = imported_names(Path(source)) if source.endswith(".py") else {source.partition(".")[0]}
    return first.union(*map(imported_names, local_modules(plug_in)))
