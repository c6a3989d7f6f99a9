"""Imports users' code: the same way from every entry point, and afresh after an edit."""

import hashlib
import importlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from marl_pipeline.old_names import PACKAGE


class _Loaded(NamedTuple):
    file: Path
    text: bytes


_loaded: dict[str, _Loaded] = {}  # the users' modules, by name
_freezes: list[None] = []
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_on_path: list[str] = []  # what we added to sys.path


def import_source(source: str) -> ModuleType:
    """A module's name, or a file's path. It can import from the study's folder and, if it is a file, from its own."""
    file = Path(os.path.normpath(Path(source).absolute())) if source.endswith(".py") else None
    if source.startswith(f"{PACKAGE}."):
        return importlib.import_module(source)
    folders = list(search_folders(file))
    _put_first_on_path(folders)
    if any(_is_stale(name, folders) for name in _loaded if name in sys.modules):
        for name in _loaded:
            sys.modules.pop(name, None)
        _loaded.clear()
    with _noting_new_modules(folders):
        return _run_file(file) if file else importlib.import_module(source)


def search_folders(file: Path | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(str, [*([file.parent] if file else []), Path.cwd()])))


def _put_first_on_path(folders: list[str]) -> None:
    """As `python -m` does, which DVC runs, and the installed command does not."""
    if sys.path[: len(folders)] != folders:
        sys.path[:] = [*folders, *(entry for entry in sys.path if entry not in (*folders, *_on_path))]
        _on_path[:] = folders
    importlib.invalidate_caches()


def _is_stale(name: str, folders: list[str]) -> bool:
    """It has been edited, or its name now means a file of another plug-in's folder."""
    file, text = _loaded[name]
    if not _freezes and (not file.is_file() or file.read_bytes() != text):
        return True
    top = PathFinder.find_spec(name.partition(".")[0], folders)
    places = [top.origin, *(top.submodule_search_locations or ())] if top else []
    return bool(places) and not any(place and file.is_relative_to(place) for place in places)


@contextmanager
def _noting_new_modules(folders: list[str]) -> Iterator[None]:
    # Python's compiled files miss an edit of the same length within the same second.
    before, writes_none, sys.dont_write_bytecode = set(sys.modules), sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = writes_none
        for name in set(sys.modules) - before:
            source = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
            top = name.partition(".")[0]
            if source.endswith(".py") and top != PACKAGE and (name.startswith(_FILE) or _is_in(top, source, folders)):
                _loaded.setdefault(name, _Loaded(Path(source), Path(source).read_bytes()))


def _is_in(top: str, source: str, folders: list[str]) -> bool:
    """Not just below one of them, as a virtual environment's packages may be."""
    return any(
        source == f"{Path(folder, top)}.py" or Path(source).is_relative_to(Path(folder, top)) for folder in folders
    )


_FILE = "marl_plugin_"  # starts the module name of a plug-in that is given as a file


def _run_file(path: Path) -> ModuleType:
    name = f"{_FILE}{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        text, module = path.read_bytes(), ModuleType(name)
        sys.modules[name], module.__file__ = module, str(path)
        try:
            exec(compile(text, path, "exec", dont_inherit=True), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
        _loaded[name] = _Loaded(path, text)
    return sys.modules[name]


@contextmanager
def frozen() -> Iterator[None]:
    """Keep what is loaded, whatever is edited meanwhile, so that a job runs one version of the code throughout."""
    _freezes.append(None)
    try:
        yield
    finally:
        _freezes.pop()


def locate(name: str, folders: tuple[str, ...]) -> dict[str, Path]:
    """The files that importing this name would run, by module, from the top package down. Nothing is imported."""
    top, *below = name.split(".")
    spec = PathFinder.find_spec(top, [*folders, *(entry for entry in sys.path if entry not in _on_path)])
    if spec is None and top.isidentifier() and not top.startswith(_FILE):
        with suppress(ValueError):
            spec = find_spec(top)  # as for an editable install
    if spec is None:
        return {}
    found = {top: Path(spec.origin)} if spec.has_location and spec.origin else {}  # a namespace package has no file
    places = [Path(place) for place in spec.submodule_search_locations or ()]
    for depth, part in enumerate(below, 1):
        files = (file for place in places for file in (place / part / "__init__.py", place / f"{part}.py"))
        if file := next(filter(Path.is_file, files), None):
            found[".".join([top, *below[:depth]])] = file
        places = [place / part for place in places]
    return found


def is_installed(file: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(file.parts)) or file.is_relative_to(_STANDARD_LIBRARY)
