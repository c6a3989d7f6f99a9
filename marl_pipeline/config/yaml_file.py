"""Reading and editing params.yaml with the YAML 1.2 rules that DVC uses, under which 5e-4 is a number."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.representer import RoundTripRepresenter

from marl_pipeline.errors import PipelineError
from marl_pipeline.files import replacing


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise PipelineError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise PipelineError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _parse(text: str, source: str) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError) as error:
        mark, cause = getattr(error, "problem_mark", None), str(getattr(error, "problem", error))
        cause = "a tab, where YAML needs spaces" if "'\\t'" in cause else cause.partition(" with value")[0]
        raise PipelineError(f"{source}{f':{mark.line + 1}' if mark else ''}: not valid YAML: {cause}.") from None


def read_values(path: Path) -> dict[str, Any]:
    values = _parse(_text(path), str(path))
    if not isinstance(values, dict | None):
        raise PipelineError(f"{path} should hold sections of keys, such as `task:` and `train:`.")
    return values or {}


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts as a mapping of dotted keys. A value is read as it would be in the file."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals or not key.strip():
            raise PipelineError(f"--set {assignment}: expected KEY=VALUE, such as task.density=easy.")
        overrides[key.strip()] = _parse(value, f"--set {key}")
    return overrides


def line_of(path: Path, key: tuple[str | int, ...]) -> int | None:
    """The line of the key, or of the deepest section around it that the file has."""
    node, line, parts = YAML().load(_text(path)), None, [str(part) for part in key]
    while parts and isinstance(node, CommentedMap):
        names = {str(name): name for name in node}
        length = next((n for n in range(len(parts), 0, -1) if ".".join(parts[:n]) in names), 0)  # keys may be dotted
        name = names.get(".".join(parts[:length]))
        if not length or name not in (node.lc.data or {}):
            break
        node, line, parts = node[name], node.lc.key(name)[0] + 1, parts[length:]
    return line


class _SpellsOutNull(RoundTripRepresenter):
    """ruamel would otherwise rewrite each `null` in the file as a blank."""


_SpellsOutNull.add_representer(type(None), lambda self, _: self.represent_scalar("tag:yaml.org,2002:null", "null"))


def write_values(path: Path, values: dict[str, Any]) -> None:
    """Make the file hold these values, keeping its comments and whatever has not changed."""
    editor = YAML()
    editor.Representer = _SpellsOutNull
    editor.preserve_quotes, editor.width = True, 4096
    document = editor.load(_text(path)) or CommentedMap()
    _update(document, values)
    buffer = io.StringIO()
    editor.dump(document, buffer)
    if _parse(buffer.getvalue(), str(path)) != values:
        raise PipelineError(f"{path} shares that section through a YAML anchor, so others would change too. Edit it.")
    with replacing(path) as draft:
        draft.write_text(buffer.getvalue(), encoding="utf-8")


def _update(section: CommentedMap, values: dict[str, Any]) -> None:
    for key in set(section) - set(values):
        del section[key]
    for key, value in values.items():
        if isinstance(value, dict) and isinstance(section.get(key), CommentedMap):
            _update(section[key], value)
        elif key not in section or section[key] != value:
            section[key] = value
