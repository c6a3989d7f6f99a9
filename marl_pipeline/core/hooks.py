"""Catches a plug-in's misspelt method, which Python would accept and nobody would ever call."""

import difflib
import inspect
import re
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

_OURS = __name__.partition(".")[0]


@lru_cache(256)
def check_hooks(plug_in: type) -> None:
    """Also covers the classes beside it that extend ours, such as its learner or its environment."""
    beside = vars(sys.modules[plug_in.__module__]).values()
    helpers = [kind for kind in beside if inspect.isclass(kind) and not hasattr(kind, "hooks")]
    for kind in (plug_in, *(kind for kind in helpers if kind.__module__ == plug_in.__module__)):
        _check_spelling(kind)

    hooks, own = getattr(plug_in, "hooks", ()), _methods(plug_in, ours=False)
    if hooks and not own.keys() & set(hooks) and _adds_something(plug_in):
        has = f" It has {', '.join(own)}, which nothing calls" if own else ""
        raise ValueError(f"{plug_in.__name__} must define {' or '.join(hooks)}.{has}".rstrip("."))


def _check_spelling(kind: type) -> None:
    own = _methods(kind, ours=False)
    untouched = [name for name in _methods(kind, ours=True) if name not in own and not name.startswith("_")]
    for name, owner in own.items():
        close = difflib.get_close_matches(name.lower(), untouched, 1, cutoff=0.8)
        if close and name not in _methods(kind, ours=True) and not _is_used(name, owner):
            raise ValueError(f"{kind.__name__} defines {name}, which nothing calls. Did you mean {close[0]}?")


def _methods(kind: type, ours: bool) -> dict[str, type]:
    """Each with the class that defines it. The libraries' base classes are neither ours nor the user's."""
    ancestors = [one for one in kind.__mro__ if any(_is_ours(base) for base in one.__mro__) and _is_ours(one) == ours]
    return {
        name: ancestor
        for ancestor in ancestors
        for name, value in vars(ancestor).items()
        if isinstance(value, staticmethod | classmethod) or inspect.isfunction(value)
        if name == "__call__" or not name.startswith(("__", "model_"))
        if name not in _validators(kind)
    }


def _is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == _OURS


def _is_used(name: str, owner: type) -> bool:
    source = getattr(sys.modules[owner.__module__], "__file__", None)
    return not source or bool(re.search(rf"\.{name}\b".encode(), Path(source).read_bytes()))


def _adds_something(plug_in: Any) -> bool:
    """One that only changes defaults, or works them out from keys of its own, needs no method."""
    base = next(filter(_is_ours, plug_in.__mro__))
    if _validators(plug_in) - _validators(base):
        return False
    new_methods = _methods(plug_in, ours=False).keys() - _methods(plug_in, ours=True).keys()
    return bool(new_methods or plug_in.model_fields.keys() - base.model_fields.keys())


def _validators(kind: type) -> set[str]:
    found = getattr(kind, "__pydantic_decorators__", None)
    return {*found.model_validators, *found.field_validators} if found else set()
