"""Tables as LaTeX, with every cell kept as plain text."""

from marl_pipeline.report.text_table import TextTable

MOST_FLOATING_ROWS = 30  # a longer table breaks across pages
LONGEST_LINE = 45  # letters in a cell before it wraps
PAGE_LETTERS = 125  # across a page, in small type
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*-"}  # these would be read as options or ligatures
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "≤": r"$\leq$", "±": r"$\pm$", "×": r"$\times$", "−": "$-$"}
)


def escaped(text: str) -> str:
    return text.translate(_ESCAPES)


def _cell(text: str, numeric: bool) -> str:
    return escaped(text).replace("{-}", "$-$") if numeric else escaped(text)


def as_latex(table: TextTable, name: str) -> str:
    title = rf"\caption{{{escaped(table.caption)}}}\label{{tab:{name}}}"
    lines = _floating(table, title) if len(table.rows) <= MOST_FLOATING_ROWS else _long(table, title)
    return "\n".join(lines) + "\n"


def _floating(table: TextTable, title: str) -> list[str]:
    wraps = [max(map(len, column)) > LONGEST_LINE for column in zip(*table.rows, strict=True)]
    kinds = ("p{20em}" if wrap else "r" if numeric else "l" for wrap, numeric in zip(wraps, table.numeric, strict=True))
    return [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table*}",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        title + r"\smallskip",
        r"\resizebox{\ifdim\width>\textwidth\textwidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(kinds)}}}",
        r"\toprule",
        " & ".join(map(escaped, table.headings)) + r" \\",
        r"\midrule",
        *(" & ".join(map(_cell, row, table.numeric)) + r" \\" for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]


def _letters(table: TextTable) -> list[int]:
    """The room for each column: enough for its short cells whole or, if the page is too narrow, for its words."""
    columns = list(zip(table.headings, *table.rows, strict=True))
    words = [min(max(len(word) for cell in column for word in cell.split()), LONGEST_LINE) + 3 for column in columns]
    cells = [min(max(map(len, column[1:])), LONGEST_LINE // 2) + 3 for column in columns]
    whole = list(map(max, words, cells))
    return whole if sum(whole) <= PAGE_LETTERS else words


def _long(table: TextTable, title: str) -> list[str]:
    """It cannot be scaled to fit, so its columns share the width, and their cells wrap."""
    letters = _letters(table)
    widths = (rf"p{{\dimexpr {count / sum(letters):.3f}\textwidth-2\tabcolsep-0.3pt}}" for count in letters)
    size = "footnotesize" if sum(letters) < 0.85 * PAGE_LETTERS else "scriptsize"

    def line(cells: list[str]) -> str:
        aligned = zip(cells, table.numeric, strict=True)
        return (
            " & ".join(rf"\ragged{'left' if numeric else 'right'} {cell}" for cell, numeric in aligned)
            + r"\tabularnewline"
        )

    heading = rf"\toprule {line(list(map(escaped, table.headings)))} \midrule"
    return [
        r"% Needs \usepackage{booktabs,longtable}. In a two-column paper, it takes pages of its own.",
        r"\csname if@twocolumn\endcsname\onecolumn\let\afterlongtable\twocolumn\else\let\afterlongtable\relax\fi",
        rf"{{\{size}\setlength{{\tabcolsep}}{{2pt}}\setlength{{\LTcapwidth}}{{\textwidth}}",
        rf"\begin{{longtable}}{{{''.join(widths)}}}",
        title + r"\\",
        heading + r"\endfirsthead",
        r"\caption[]{Continued.}\\",
        heading + r"\endhead",
        r"\bottomrule\endfoot",
        *(line(list(map(_cell, row, table.numeric))) for row in table.rows),
        r"\end{longtable}}",
        r"\afterlongtable",
    ]
