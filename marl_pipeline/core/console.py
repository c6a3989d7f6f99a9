"""Terminal output. Text is never read as markup, so users' names print as they were typed."""

from rich.console import Console

from marl_pipeline.core.credentials import without_credentials

console = Console(markup=False, highlight=False, emoji=False)


_AS_ASCII = str.maketrans({"≤": "<=", "−": "-"})


def printable(text: str) -> str:
    """On Windows, a pipe's code page lacks most characters."""
    if (encoding := console.encoding).startswith("utf"):
        return text
    return text.translate(_AS_ASCII).encode(encoding, "backslashreplace").decode(encoding)


def say(text: str, style: str | None = None) -> None:
    console.print(printable(without_credentials(text)), style=style, soft_wrap=True)
