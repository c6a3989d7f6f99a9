"""Finds a settings class from its name: a short name, `module:Class` or `file.py:Class`."""

import inspect
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticCustomError

from marl_pipeline.core.importing import PACKAGE, import_source
from marl_pipeline.core.settings import Settings


class PlugIn(Settings):
    """A section of params.yaml whose `name` says which class reads it. A subclass's fields are further keys."""

    hooks: ClassVar[tuple[str, ...]] = ()  # a plug-in that defines none of these methods does nothing of its own

    adds_to_built_in: ClassVar[bool] = False  # whether the built-in's keys go on acting beside a plug-in's hooks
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

    def implementations(self) -> Iterable[str]:
        """The code that these settings load by name, each as `module:name`."""
        return filter(None, [self.implementation])

    def unused_keys(self) -> tuple[str, ...]:
        """Those whose built-in code never runs with these settings."""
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
    _check_hooks(found)
    chosen = found.model_validate({**values, "name": name})
    _check_redeclared_keys(chosen)
    if missing_files := [path for path in listed_files(chosen) if not path.exists()]:
        raise ValueError(f"{name} lists {missing_files[0]} in files(), which does not exist")
    return chosen


def built_in_class(kind: type[Settings]) -> type[Settings]:
    """The class itself, or the nearest of ours that it extends."""
    return next(ancestor for ancestor in kind.__mro__ if ancestor.__module__.startswith(f"{PACKAGE}."))


def _own_classes(kind: type[Settings]) -> list[type]:
    return [ancestor for ancestor in kind.__mro__ if ancestor not in built_in_class(kind).__mro__]


def own_keys(kind: type[Settings]) -> set[str]:
    """Those that a plug-in declares itself, even with the built-in's default."""
    return {key for own in _own_classes(kind) for key in inspect.get_annotations(own)}


def _check_hooks(kind: type[PlugIn]) -> None:
    """One that only changes defaults, or works them out from keys of its own, needs no method."""
    built_in = built_in_class(kind)
    members = {name: value for own in _own_classes(kind) for name, value in vars(own).items()}
    validators = kind.__pydantic_decorators__.model_validators | kind.__pydantic_decorators__.field_validators
    if not kind.hooks or members.keys() & {*kind.hooks, *validators}:
        return
    unknown = [name for name, value in members.items() if callable(value) and name not in dir(built_in)]
    unknown = [name for name in unknown if name != "__annotate_func__"]  # which Python 3.14 adds
    if unknown or kind.model_fields.keys() - built_in.model_fields.keys():
        has = f". It has {', '.join(unknown)}, which nothing calls" if unknown else ""
        raise ValueError(f"{kind.__name__} must define {' or '.join(kind.hooks)}{has}")


def _check_redeclared_keys(plug_in: PlugIn) -> None:
    """A field with a built-in key's name is that key with another default. It cannot also mean something else."""
    built_in = built_in_class(type(plug_in))
    for own in _own_classes(type(plug_in)):
        has_hooks = any(hook in vars(own) for hook in plug_in.hooks)
        for key in (key for key in inspect.get_annotations(own) if key in type(plug_in).model_fields):
            taken = f"{own.__name__} has a field {key}, and so has the built-in {built_in.__name__}"
            if key not in built_in.model_fields:
                if hasattr(built_in, key):
                    raise ValueError(f"{taken}, as a method or a constant. Rename yours, as in my_{key}")
            elif has_hooks and plug_in.adds_to_built_in and key != "name":
                raise ValueError(
                    f"{taken}, whose term would act beside yours. Rename yours, as in my_{key}. To change the "
                    "built-in's, set it in params.yaml"
                )
            elif not _fits(getattr(plug_in, key), built_in.model_fields[key]):
                raise ValueError(f"{taken}, which cannot be {getattr(plug_in, key)!r}. Rename yours, as in my_{key}")


def _fits(value: Any, field: Any) -> bool:
    try:
        return bool(TypeAdapter(Annotated[field.annotation, None, *field.metadata]).validate_python(value) == value)
    except ValidationError:
        return False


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
