"""What one source file does and imports, whatever its comments, docstrings and layout, on any supported Python."""

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_cache_path

from marl_pipeline.core.files import checksum, digest_of

# Parsing a stage's code would take longer than all else that `resolve` does.
_CACHE = user_cache_path("marl-pipeline") / f"fingerprints-{checksum(Path(__file__).read_bytes())[:12]}"
_NO_MEANING = ("ctx", "kind", "type_comment", "type_ignores")


class Fingerprint(NamedTuple):
    digest: str
    imports: list[str]  # `from a import b` gives a.b, which may be no module. Relative ones start with their dots.


@cache
def fingerprint(source: bytes) -> Fingerprint:
    file = _CACHE / checksum(source)
    with suppress(OSError, ValueError):
        return Fingerprint(*json.loads(file.read_bytes()))
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # whoever imports it is told why
        return Fingerprint(checksum(source)[:16], [])
    found = Fingerprint(digest_of(_plain(tree)), sorted(set(_imports(tree))))
    with suppress(OSError):
        _CACHE.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(found), encoding="utf-8")
    return found


def _plain(node: Any) -> Any:
    """Empty fields are left out, since each Python adds some."""
    if isinstance(node, list):
        return [_plain(item) for item in node if not _does_nothing(item)]
    if isinstance(node, ast.JoinedStr):
        return ["f", *(_plain(part) for part in node.values if getattr(part, "value", None) != "")]
    if isinstance(node, ast.Constant) or not isinstance(node, ast.AST):
        return ascii(getattr(node, "value", node))
    fields = {
        name: _plain(value) for name, value in ast.iter_fields(node) if name not in _NO_MEANING and value is not None
    }
    return [type(node).__name__, {name: value for name, value in fields.items() if value}]


def _does_nothing(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _imports(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.If(test=ast.Name("TYPE_CHECKING"), orelse=children):
            pass
        case ast.Import(names):
            yield from (alias.name for alias in names)
            return
        case ast.ImportFrom(module, names, level):
            yield from ("." * level + ".".join(filter(None, [module, alias.name])) for alias in names)
            return
        case ast.Call(func, [ast.Constant(str(name)), *_]) if ast.unparse(func).endswith(
            ("import_module", "__import__")
        ):
            yield name
            return
        case _:
            children = list(ast.iter_child_nodes(node))  # type: ignore[arg-type]
    for child in children:
        yield from _imports(child)
