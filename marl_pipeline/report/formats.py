"""Tables in the terminal, as Markdown and as LaTeX, with every cell kept as plain text."""

import re

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from marl_pipeline.core.console import console, printable, say
from marl_pipeline.report.text_table import TextTable

LOG_WIDTH = 200  # a log file has no edge to wrap at
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*-"}  # these would be read as options or ligatures
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "≤": r"$\leq$", "±": r"$\pm$", "×": r"$\times$", "−": "$-$"}
)


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", text)


def as_markdown(table: TextTable) -> str:
    rows = [[_markdown_text(cell) for cell in row] for row in (table.headings, *table.rows)]
    rows.insert(1, ["--:" if numeric else ":--" for numeric in table.numeric])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{_markdown_text(table.caption)}\n"


def _latex_cell(text: str, numeric: bool) -> str:
    escaped = text.translate(_LATEX)
    return escaped.replace("{-}", "$-$") if numeric else escaped


def as_latex(table: TextTable) -> str:
    heading = " & ".join(cell.translate(_LATEX) for cell in table.headings)
    body = [" & ".join(map(_latex_cell, row, table.numeric)) + r" \\" for row in table.rows]
    lines = [
        r"% Needs \usepackage{booktabs,adjustbox}",
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{table.caption.translate(_LATEX)}}}",
        r"\begin{adjustbox}{max width=\textwidth}",
        rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in table.numeric)}}}",
        r"\toprule",
        heading + r" \\",
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def show_table(content: TextTable) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading, numeric in zip(content.headings, content.numeric, strict=True):
        table.add_column(Text(heading), justify="right" if numeric else "left", overflow="fold")
    for row in content.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    (console if console.is_terminal else Console(width=LOG_WIDTH)).print(table)
    say(content.caption, style="dim")
