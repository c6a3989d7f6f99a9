"""The base of every settings class, and the value types that several of them share."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import chain, islice
from pathlib import PureWindowsPath
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator
from pydantic_core import PydanticCustomError

MAX_EVALUATION_EPISODES = 1_000_000
MAX_LISTED_SEEDS = 20_000


class Settings(BaseModel):
    """Immutable and strict about keys. A key left empty takes its default."""

    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        # An empty key that is no name is a slip that YAML accepts, such as {density:hard}.
        tidied = {key: value for key, value in values.items() if value is not None or not str(key).isidentifier()}
        for key, value in tidied.items():
            if key not in cls.model_fields:
                raise PydanticCustomError("unknown_key", "unknown key", {"key": key, "valid": list(cls.model_fields)})
            if choices := _choices_of(cls, key):
                tidied[key] = _as_choice(value, choices)
        return tidied

    def plain(self) -> dict[str, Any]:
        """The settings as JSON values, defaults filled in."""
        return self.model_dump(mode="json", serialize_as_any=True)


@cache
def _choices_of(model: type[Settings], key: str) -> frozenset[Any]:
    def literals(annotation: Any) -> set[Any]:
        if get_origin(annotation) is Literal:
            return set(get_args(annotation))
        return {choice for part in get_args(annotation) for choice in literals(part)}

    return frozenset(literals(model.model_fields[key].annotation))


def _as_choice(value: Any, choices: frozenset[Any]) -> Any:
    """A choice may be written in any case."""
    if isinstance(value, list):
        return [_as_choice(item, choices) for item in value]
    return value.lower() if isinstance(value, str) and value not in choices and value.lower() in choices else value


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        if re.search(r"\d,0\d\d(?!\d)", value):
            raise ValueError(
                f"lists seeds one by one, so {value} is no count. Write a range such as 0-999, or set `episodes`"
            )
        value = [part.strip() for part in value.split(",") if part.strip()]
    if isinstance(value, list | tuple):
        return list(islice(chain.from_iterable(map(_spelt_out, value)), MAX_LISTED_SEEDS + 1))
    return value if isinstance(value, dict) else [value]


def _spelt_out(item: Any) -> Iterable[Any]:
    """0-4 is five seeds."""
    if not (ends := re.fullmatch(r"([0-9]{1,10}) *- *([0-9]{1,10})", item) if isinstance(item, str) else None):
        return [item]
    if int(ends[1]) > int(ends[2]):
        raise ValueError(f"the range {item} runs backwards")
    return range(int(ends[1]), int(ends[2]) + 1)


def _distinct(values: list[int]) -> list[int]:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"lists {value} more than once")
    return values


def _printable(name: str) -> str:
    if not name or len(name.encode()) > 100 or name != name.strip() or not name.isprintable():
        raise ValueError("a name needs 1 to 100 printable characters, with no space at either end")
    return name


def _safe_name(name: str) -> str:
    if "/" in _printable(name) or "\\" in name or name.startswith(".") or PureWindowsPath(name).drive:
        raise ValueError("a name is used as a folder, so it cannot hold a slash or start with a dot or a drive letter")
    return name


NAME_SCHEMA = {"type": ["string", "number"], "not": {"type": "string", "pattern": r"^\.|[/\\]|^$"}}

Int = Annotated[int, BeforeValidator(_not_boolean)]
Float = Annotated[float, BeforeValidator(_not_boolean)]
Positive = Annotated[Float, Field(gt=0)]
NonNegative = Annotated[Float, Field(ge=0)]
Share = Annotated[Float, Field(ge=0, le=1)]
SceneCount = Annotated[Int, Field(ge=1, le=MAX_EVALUATION_EPISODES)]
Seed = Annotated[Int, Field(ge=0, lt=2**32)]
Seeds = Annotated[
    list[Seed],
    Field(min_length=1, max_length=MAX_LISTED_SEEDS),
    BeforeValidator(_as_list),
    AfterValidator(_distinct),
]
Name = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_safe_name), WithJsonSchema(NAME_SCHEMA)]
MetricName = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_printable)]
