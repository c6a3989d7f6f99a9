"""A table as numbers, for CSV, and as text, for the terminal, the page, Markdown and LaTeX."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from marl_pipeline.core.console import console, printable, say
from marl_pipeline.core.wording import amount, markdown_text

Row = dict[str, Any]


class Column(NamedTuple):
    heading: str
    key: str  # the column is left out if the data lack it, and a cell is blank if its value is missing
    form: str | Callable[[Row], str] = "{}"
    numeric: bool = True


def text(heading: str, key: str) -> Column:
    return Column(heading, key, numeric=False)


def count(heading: str, key: str) -> Column:
    return Column(heading, key, "{:,.0f}")


def number(heading: str, key: str, decimals: int = 1, signed: bool = False, like: str | None = None) -> Column:
    """A difference takes its decimals from the column `like`, so that rounding noise is not spelt out."""
    return Column(heading, key, lambda row: amount(row[key], decimals, "+" if signed else "", row[like or key]))


def with_interval(heading: str, key: str, signed: bool = False) -> Column:
    def form(row: Row) -> str:
        values = [row[name] for name in (key, f"{key}_low", f"{key}_high")]
        size = max(abs(value) for value in values if pd.notna(value))
        value, low, high = (amount(value, sign="+" if signed else "", like=size) for value in values)
        return value if pd.isna(row[f"{key}_low"]) else f"{value} [{low}, {high}]"

    return Column(heading, key, form)


@dataclass(frozen=True)
class TextTable:
    data: pd.DataFrame
    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    caption: str
    muted: Sequence[bool] = ()  # for each row: whether it is only there for comparison

    def labelled(self, label: Callable[[str], str]) -> "TextTable":
        """With people's labels in place of names."""
        named = [heading in ("Variant", "Against", "Driver", "Condition") for heading in self.headings]
        rows = [[label(cell) if name else cell for cell, name in zip(row, named, strict=True)] for row in self.rows]
        return replace(self, rows=rows)

    def without(self, *headings: str) -> "TextTable":
        return self.only([place for place, heading in enumerate(self.headings) if heading not in headings])

    def only(self, kept: Sequence[int]) -> "TextTable":
        headed, *rows = ([line[place] for place in kept] for line in (self.headings, *self.rows))
        return replace(self, headings=headed, numeric=[self.numeric[place] for place in kept], rows=rows)


def tabulate(data: pd.DataFrame, columns: list[Column], caption: str) -> TextTable:
    shown = [column for column in columns if column.key in data and data[column.key].notna().any()]
    rows = [[_cell(column, row) for column in shown] for row in data.to_dict("records")]
    return TextTable(
        data,
        [column.heading for column in shown],
        [column.numeric for column in shown],
        rows,
        caption,
        list(data.get("scripted", ())),
    )


def _cell(column: Column, row: Row) -> str:
    if pd.isna(row[column.key]):
        return ""
    return column.form.format(row[column.key]) if isinstance(column.form, str) else column.form(row)


LOG_WIDTH = 200  # a log file has no edge to wrap at
WIDEST_CELL = 24  # a longer one may wrap


def as_markdown(table: TextTable) -> str:
    rows = [[markdown_text(cell) for cell in row] for row in (table.headings, *table.rows)]
    rows.insert(1, ["--:" if numeric else ":--" for numeric in table.numeric])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{markdown_text(table.caption)}\n"


def show_table(content: TextTable) -> None:
    target = console if console.is_terminal else Console(width=LOG_WIDTH)
    for part in split_to_fit(content, target.width):
        target.print(_for_terminal(part))
    say(content.caption, style="dim")


def split_to_fit(content: TextTable, width: int) -> list[TextTable]:
    """Columns that do not fit go on in a further table, which repeats the rows' names, so that no number is broken."""
    needs = [
        min(max(cell_len(printable(cell)) for cell in column), WIDEST_CELL) + 2  # with its padding
        for column in zip(content.headings, *content.rows, strict=True)
    ]
    names = list(takewhile(lambda place: not content.numeric[place], range(min(2, len(needs) - 1))))
    parts = [list(names)]
    for place in range(len(names), len(needs)):
        if parts[-1] != names and sum(needs[one] for one in (*parts[-1], place)) > width:
            parts.append(list(names))
        parts[-1].append(place)
    return [content.only(part) for part in parts]


def as_text(content: TextTable) -> str:
    Console(file=(text := io.StringIO()), width=LOG_WIDTH, color_system=None, legacy_windows=False).print(
        _for_terminal(content)
    )
    return "".join(f"{line.rstrip()}\n" for line in text.getvalue().splitlines() if line.strip())


def _for_terminal(content: TextTable) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading, numeric in zip(content.headings, content.numeric, strict=True):
        table.add_column(Text(heading), justify="right" if numeric else "left", overflow="fold")
    for row in content.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table
