"""DVC's YAML reader, narrowed: what it accepts has DVC's value, and what it refuses has a line and a cause."""

import re
import reprlib
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.events import AliasEvent, Event
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

MAX_NESTING = 30
MAX_WRITTEN_VALUES = 30_000  # ruamel reads about 10,000 a second
MAX_EXPANDED_CHARACTERS = 1_000_000
_MAX_NUMBER_CHARACTERS = 100
_STANDARD = "tag:yaml.org,2002:"
_SCALARS = {"str": "text", "int": "a number", "float": "a number", "bool": "true or false", "null": "empty"}
_UNUSABLE_CHARACTER = re.compile("[\0\ud800-\udfff]")  # only an escape gives these, and no file name can hold them


class Refused(Exception):
    def __init__(self, where: Any, cause: str) -> None:
        super().__init__(cause)
        self.line = line_of_node(where)


def reader() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer, yaml.Constructor = _Composer, _Constructor
    return yaml


def line_of_node(node: Node) -> int:
    return int(node.start_mark.line) + 1


def kind_of(node: Node) -> str:
    return str(node.tag).removeprefix(_STANDARD)


class _Composer(Composer):
    """Measures each node as it is read, with its aliases written out, so that nothing large is ever built."""

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False
        self._level = self._characters = 0
        self._measures: dict[Node, tuple[int, int]] = {}  # characters, and levels below

    def get_single_node(self) -> Any:
        try:
            return super().get_single_node()
        except (ValueError, OverflowError, AssertionError):
            cause = "not valid YAML: an escape or a %YAML version is out of range"
            raise Refused(Event(self.loader.reader.get_mark()), cause) from None

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, before = self.parser.peek_event(), self._characters
        self._check_size(event, levels=0)
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        if isinstance(event, AliasEvent):
            if node not in self._measures:
                raise Refused(event, f"the alias *{event.anchor} lies inside the section that it refers to")
            self._characters += self._measures[node][0]
        else:
            self._characters += 1 + (len(node.value) if isinstance(node, ScalarNode) else 0)
            levels = max((1 + self._measures[child][1] for child in _children(node)), default=0)
            self._measures[node] = self._characters - before, levels
            _check_node(node)
        self._check_size(event, self._measures[node][1])
        return node

    def _check_size(self, event: Any, levels: int) -> None:
        if self._level + levels > MAX_NESTING:
            raise Refused(event, f"nested more than {MAX_NESTING} levels deep")
        if len(self._measures) > MAX_WRITTEN_VALUES:
            raise Refused(event, f"more than {MAX_WRITTEN_VALUES:,} keys and values, which is the limit")
        if self._characters > MAX_EXPANDED_CHARACTERS:
            raise Refused(event, f"aliases expand the file past the limit of {MAX_EXPANDED_CHARACTERS:,} characters")


class _Constructor(SafeConstructor):
    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError):  # ruamel takes `-_` for a number, and then cannot read it
            raise Refused(node, f"cannot read {reprlib.repr(node.value)}. If it is text, put it in quotes") from None


def _children(node: Node) -> list[Node]:
    if isinstance(node, MappingNode):
        return [child for pair in node.value for child in pair]
    return [] if isinstance(node, ScalarNode) else list(node.value)


def _check_node(node: Node) -> None:
    kind = kind_of(node)
    if kind == "timestamp" and isinstance(node, ScalarNode):
        raise Refused(node, f"{node.value} is read as a date. Put it in quotes")
    if kind == "value":
        raise Refused(node, "a lone = has a meaning in YAML. Put it in quotes")
    if kind not in (*_SCALARS, "map", "seq", "merge"):
        raise Refused(node, f"the tag {kind} is not supported: settings are text, numbers, lists and sections")
    if isinstance(node, MappingNode):
        for key, value in node.value:
            _check_key(key, bare=bool(node.flow_style) and kind_of(value) == "null")
        _check_repeats(node)
    elif kind in ("int", "float") and len(node.value) > _MAX_NUMBER_CHARACTERS:
        raise Refused(node, f"a number has more than {_MAX_NUMBER_CHARACTERS} digits")
    elif isinstance(node, ScalarNode) and _UNUSABLE_CHARACTER.search(node.value):
        raise Refused(node, f"{reprlib.repr(node.value)} holds an escape that is not a character of text")


def _check_key(key: Node, bare: bool) -> None:
    """DVC would list the key 007 as 7, and fails to write its lock when a section has both numbers and text as keys."""
    if not isinstance(key, ScalarNode):
        raise Refused(key, "a key should be a name, not a list or a section")
    if key.value.count(".") > MAX_NESTING:
        raise Refused(key, f"nested more than {MAX_NESTING} levels deep")
    if (kind := kind_of(key)) not in ("str", "merge"):
        hint = ". Inside { }, a comma starts a new key, so a list needs square brackets" if bare else ""
        raise Refused(key, f"the key {key.value!r} is read as {_SCALARS.get(kind, kind)}. Put it in quotes{hint}")


def _check_repeats(section: MappingNode) -> None:
    """ruamel misses a repeat beside `<<`, and cannot know that `task.density` repeats `task: {density}`."""
    keys = [(key.value, key) for key, _ in section.value]
    for group in (keys, _leaves(section)) if any("." in name for name, _ in keys) else (keys,):
        lines: dict[str, int] = {}
        for name, key in group:
            if name in lines:
                raise Refused(key, f'not valid YAML: found duplicate key "{name}", first set on line {lines[name]}')
            lines[name] = line_of_node(key)


def _leaves(section: MappingNode, prefix: str = "") -> Iterator[tuple[str, Node]]:
    for key, value in section.value:
        if not isinstance(value, MappingNode):
            yield f"{prefix}{key.value}", key
        elif kind_of(key) != "merge":
            yield from _leaves(value, f"{prefix}{key.value}.")
