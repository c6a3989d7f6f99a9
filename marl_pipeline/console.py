"""Terminal output. Text is never read as markup, so users' names print as they were typed."""

from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from marl_pipeline.report.text_table import TextTable

console = Console(markup=False, highlight=False, emoji=False)
LOG_WIDTH = 200  # a log file has no edge to wrap at


_AS_ASCII = str.maketrans({"≤": "<=", "−": "-"})


def _printable(text: str) -> str:
    """On Windows, a pipe's code page lacks most characters."""
    if (encoding := console.encoding).startswith("utf"):
        return text
    return text.translate(_AS_ASCII).encode(encoding, "backslashreplace").decode(encoding)


def say(text: str, style: str | None = None) -> None:
    console.print(_printable(text), style=style, soft_wrap=True)


def show_table(content: "TextTable") -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading, numeric in zip(content.headings, content.numeric, strict=True):
        table.add_column(Text(heading), justify="right" if numeric else "left", overflow="fold")
    for row in content.rows:
        table.add_row(*(Text(_printable(cell)) for cell in row))
    (console if console.is_terminal else Console(width=LOG_WIDTH)).print(table)
    say(content.caption, style="dim")
