"""Imports users' code: the same way from every entry point, and afresh after an edit."""

import ast
import hashlib
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import NamedTuple


class _Loaded(NamedTuple):
    file: Path
    text: bytes


_loaded: dict[str, _Loaded] = {}  # the users' modules, by name
_on_path: list[str] = []  # what we added to sys.path


def import_source(source: str) -> ModuleType:
    """A module's name, or a file's path. It can import from the study's folder and, if it is a file, from its own."""
    file = Path(os.path.normpath(Path(source).absolute())) if source.endswith(".py") else None
    if source.startswith(f"{__package__}."):
        return importlib.import_module(source)
    folders = search_folders(file)
    _put_first_on_path(folders)
    if any(_is_stale(name, folders) for name in _loaded):
        for name in _loaded:
            sys.modules.pop(name, None)
        _loaded.clear()
    with _noting_new_modules(folders):
        return _run_file(file) if file else importlib.import_module(source)


def search_folders(file: Path | None) -> list[str]:
    return list(dict.fromkeys(map(str, [*([file.parent] if file else []), Path.cwd()])))


def _put_first_on_path(folders: list[str]) -> None:
    """As `python -m` does, which DVC runs, and the installed command does not."""
    if sys.path[: len(folders)] != folders:
        sys.path[:] = [*folders, *(entry for entry in sys.path if entry not in (*folders, *_on_path))]
        _on_path[:] = folders
    importlib.invalidate_caches()


def _is_stale(name: str, folders: list[str]) -> bool:
    """It has been edited, or its name now means a file of another plug-in's folder."""
    file, text = _loaded[name]
    if not file.is_file() or file.read_bytes() != text:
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
            if (
                source.endswith(".py")
                and top != __package__
                and (name.startswith(_FILE) or _is_in(top, source, folders))
            ):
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


def imported_names(file: Path) -> set[str]:
    """The top-level modules that a file imports by name."""
    nodes = list(ast.walk(ast.parse(file.read_bytes())))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    return {name.partition(".")[0] for name in names}
