"""Tables in the terminal and as Markdown, with every cell kept as plain text."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from marl_pipeline.core.console import console, printable, say
from marl_pipeline.core.wording import markdown_text
from marl_pipeline.report.text_table import TextTable

LOG_WIDTH = 200  # a log file has no edge to wrap at


def as_markdown(table: TextTable) -> str:
    rows = [[markdown_text(cell) for cell in row] for row in (table.headings, *table.rows)]
    rows.insert(1, ["--:" if numeric else ":--" for numeric in table.numeric])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{markdown_text(table.caption)}\n"


def show_table(content: TextTable) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading, numeric in zip(content.headings, content.numeric, strict=True):
        table.add_column(Text(heading), justify="right" if numeric else "left", overflow="fold")
    for row in content.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    (console if console.is_terminal else Console(width=LOG_WIDTH)).print(table)
    say(content.caption, style="dim")
