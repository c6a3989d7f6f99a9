"""Numbers, counts and users' names as text."""

import math
import re

MOST_DECIMALS = 6  # as in the result files


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def amount(value: float, decimals: int = 1, sign: str = "", like: float | None = None) -> str:
    """With more decimals where a small value would round away. `like` is the value whose size decides."""
    size = abs(value if like is None else like)
    if 0 < size < 1:
        decimals = min(decimals - math.floor(math.log10(size)), MOST_DECIMALS)
    return f"{value:{sign}z.{decimals}f}"


def clipped(text: str, letters: int) -> str:
    return text if len(text) <= letters else f"{text[: letters - 1].rstrip()}…"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:,.1f} hours"


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", text)
