"""What one source file does and imports, whatever its comments, docstrings and layout, on any supported Python."""

import ast
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_cache_path

from marl_pipeline.core.files import checksum, digest_of

# Parsing a stage's code would take longer than all else that `resolve` does.
_CACHE = user_cache_path("marl-pipeline") / f"fingerprints-{checksum(Path(__file__).read_bytes())[:12]}"
_NO_MEANING = ("ctx", "kind", "type_comment", "type_ignores")
# In our own code, these only word things: methods, calls, and a metric's arguments.
_WORDING_METHODS = "described_as", "feature_names", "idle_keys", "in_words", "label", "notes", "warning", "why_unfit"
_WORDING_CALLS = "say", "reporter.note", "warnings.warn"
_WORDING_OF_A_METRIC = "label", "unit", "decimals", "group"


class Fingerprint(NamedTuple):
    digest: str
    computing: str  # the same, without messages, labels and units
    imports: list[str]  # `from a import b` gives a.b, which may be no module. Relative ones start with their dots.


@cache
def fingerprint(source: bytes) -> Fingerprint:
    file = _CACHE / checksum(source)
    with suppress(OSError, ValueError):
        return Fingerprint(*json.loads(file.read_bytes()))
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # whoever imports it is told why
        return Fingerprint(checksum(source)[:16], checksum(source)[:16], [])
    whole, imports = digest_of(_plain(tree)), sorted(set(_imports(tree)))
    found = Fingerprint(whole, digest_of(_plain(_WithoutWording().visit(tree))), imports)
    with suppress(OSError):
        _CACHE.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(found), encoding="utf-8")
    return found


def digest_of_sources(files: Iterable[Path]) -> str:
    return digest_of([fingerprint(file.read_bytes()).digest for file in files])


class _WithoutWording(ast.NodeTransformer):
    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return ast.Raise(node.exc.func) if isinstance(node.exc, ast.Call) else node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return ast.Pass() if node.name in _WORDING_METHODS else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        called = ast.unparse(node.func)
        if called in _WORDING_CALLS:
            return ast.Constant(None)
        if called == "Metric":
            node.args[1:3] = []
            node.keywords = [keyword for keyword in node.keywords if keyword.arg not in _WORDING_OF_A_METRIC]
        return self.generic_visit(node)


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
