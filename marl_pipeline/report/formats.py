"""Tables as Markdown and LaTeX, with every cell kept as plain text."""

import re

from marl_pipeline.report.text_table import TextTable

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
