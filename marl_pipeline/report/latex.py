"""Tables as LaTeX, with every cell kept as plain text."""

from marl_pipeline.report.text_table import TextTable

MOST_FLOATING_ROWS = 30  # a longer table breaks across pages
LONGEST_LINE = 45  # letters in a cell before it wraps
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
        title,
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


def _letters(heading: str, cells: list[str]) -> int:
    """The room that a column needs: for its longest word, and for short cells whole."""
    longest_word = max(len(word) for cell in (heading, *cells) for word in cell.split())
    return min(max(min(max(map(len, cells)), LONGEST_LINE // 2), longest_word), LONGEST_LINE) + 2


def _long(table: TextTable, title: str) -> list[str]:
    """It cannot be scaled to fit, so its columns share the width, and their cells wrap."""
    letters = [_letters(heading, cells) for heading, *cells in zip(table.headings, *table.rows, strict=True)]
    widths = (rf"p{{\dimexpr {count / sum(letters):.3f}\textwidth-2\tabcolsep-0.3pt}}" for count in letters)
    size = "footnotesize" if sum(letters) < 100 else "scriptsize" if sum(letters) < 130 else "tiny"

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
