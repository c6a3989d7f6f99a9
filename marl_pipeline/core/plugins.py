"""Finds a settings class from its name: a short name, `module:Class` or `file.py:Class`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic_core import PydanticCustomError

from marl_pipeline.core.hooks import check_hooks
from marl_pipeline.core.importing import import_source
from marl_pipeline.core.settings import Settings


class PlugIn(Settings):
    """A section of params.yaml whose `name` says which class reads it. A subclass's fields are further keys."""

    hooks: ClassVar[tuple[str, ...]] = ()  # a plug-in that defines none of these methods does nothing of its own

    implementation: ClassVar[str] = ""  # `module:Class` that carries the settings out; loaded only when it is used

    name: str

    def files(self) -> Iterable[Path | str]:
        """Further files or folders that the results depend on. Fields of type Path count without being listed."""
        return ()

    def written_files(self) -> Iterable[Path | str]:
        """Files or folders that its keys name, and that it writes. The results do not depend on those."""
        return ()

    def modules(self) -> Iterable[str]:
        """Further modules that they depend on, if its own file does not import those by name."""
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
    paths = [Path(path) for path in ([listed] if isinstance(listed, str | Path) else listed)]
    return paths if isinstance(listed, list | tuple) else sorted(paths)  # a set or a glob has no order of its own


def load(reference: str) -> Any:
    source, _, attribute = reference.rpartition(":")
    try:
        return getattr(import_source(source), attribute)
    except Exception as error:  # importing runs the user's code, which may raise anything
        raise ValueError(f"cannot load {reference}: {type(error).__name__}: {error}") from error
