"""Tables as LaTeX, with every cell kept as plain text."""

import re
import unicodedata

from marl_pipeline.report.text_table import TextTable

MOST_FLOATING_LINES = 34  # a longer table breaks across pages
PLAIN_LETTERS, PAGE_LETTERS = 100, 125  # across a page: in small type, and in the next smaller
COLUMN_LETTERS = 64  # across one column of two
LONGEST_LINE = 45  # letters that a column of text wants at most
GAP = 2  # between columns
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.lower() if letter.islower() else name.capitalize()}$"


_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*-"}  # these would be read as options or ligatures
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "≤": r"$\leq$", "≥": r"$\geq$", "≈": r"$\approx$"}
    | {"±": r"$\pm$", "×": r"$\times$", "−": "$-$", "…": r"\ldots{}"}
    | {letter: _greek(letter) for letter in _GREEK}
)


def escaped(text: str) -> str:
    return text.translate(_ESCAPES)


def as_latex(table: TextTable, name: str, one_column: bool = False) -> str:
    """A wide table's cells wrap, so that its type stays readable. One that cannot fit one column takes both."""
    columns = list(zip(table.headings, *table.rows, strict=True))
    whole = [min(max(map(len, column)), LONGEST_LINE) + GAP for column in columns]
    letters = _shared_out(columns, whole, COLUMN_LETTERS)
    is_narrow = one_column and sum(letters) <= COLUMN_LETTERS and _lines(table, letters) <= 2 * MOST_FLOATING_LINES
    letters = letters if is_narrow else _shared_out(columns, whole)
    is_long = not is_narrow and _lines(table, letters) > MOST_FLOATING_LINES
    wraps = is_long or sum(whole) > (COLUMN_LETTERS if is_narrow else PLAIN_LETTERS) or LONGEST_LINE + GAP in whole
    size = "scriptsize" if sum(letters) > PLAIN_LETTERS + 10 else "footnotesize" if wraps or is_narrow else "small"
    kinds = "".join(
        rf"p{{\dimexpr {count / sum(letters):.3f}\linewidth-2\tabcolsep-0.3pt}}" if wraps else "r" if numeric else "l"
        for count, numeric in zip(letters, table.numeric, strict=True)
    )

    def line(cells: list[str], is_heading: bool = False) -> str:
        texts = (
            (rf"\ragged{'left' if numeric else 'right'} " if wraps else "")
            + (escaped(cell).replace("{-}", "$-$").replace(", ", ",~") if numeric and not is_heading else escaped(cell))
            for cell, numeric in zip(cells, table.numeric, strict=True)
        )
        return " & ".join(texts) + (r"\tabularnewline" if wraps else r" \\")

    style, body = rf"\{size}\setlength{{\tabcolsep}}{{3pt}}", list(map(line, table.rows))
    title = rf"\caption{{{escaped(table.caption)}}}\label{{tab:{name}}}"
    heading = rf"\toprule {line(table.headings, is_heading=True)} \midrule"
    parts = style, kinds, title, heading, body
    return "\n".join(_long(*parts) if is_long else _floating("table" if is_narrow else "table*", *parts)) + "\n"


def _lines(table: TextTable, letters: list[int]) -> int:
    rows = (zip(row, letters, strict=True) for row in table.rows)
    return sum(max(len(cell) // (room - GAP + 1) + 1 for cell, room in row) for row in rows)


def _shared_out(columns: list[tuple[str, ...]], whole: list[int], page: int | None = None) -> list[int]:
    """Each column gets room for its longest word, and what is left of the page by how much more it wants."""
    unbroken = (re.split(r"(?<!\d,)\s", "\n".join(column)) for column in columns)  # an interval is one word
    words = [min(max(map(len, column)), LONGEST_LINE) + GAP for column in unbroken]
    wants = [most - least for most, least in zip(whole, words, strict=True)]
    page = page or (PLAIN_LETTERS + 10 if sum(words) < PLAIN_LETTERS - 15 else PAGE_LETTERS)
    share = min(max(page - sum(words), 0) / max(sum(wants), 1), 1)
    return [least + int(more * share) for least, more in zip(words, wants, strict=True)]


def _floating(kind: str, style: str, kinds: str, title: str, heading: str, body: list[str]) -> list[str]:
    return [
        r"% Needs \usepackage{booktabs,graphicx}",
        rf"\begin{{{kind}}}",
        rf"\centering{style}",
        title + r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{kinds}}}",
        heading,
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\end{{{kind}}}",
    ]


def _long(style: str, kinds: str, title: str, heading: str, body: list[str]) -> list[str]:
    return [
        r"% Needs \usepackage{booktabs,longtable}. In a two-column paper, it takes pages of its own.",
        r"\csname if@twocolumn\endcsname\onecolumn\let\afterlongtable\twocolumn\else\let\afterlongtable\relax\fi",
        rf"{{{style}\setlength{{\LTcapwidth}}{{\textwidth}}",
        rf"\begin{{longtable}}{{{kinds}}}",
        title + r"\\",
        heading + r"\endfirsthead",
        r"\caption[]{Continued.}\\",
        heading + r"\endhead",
        r"\bottomrule\endfoot",
        *body,
        r"\end{longtable}}",
        r"\afterlongtable",
    ]
