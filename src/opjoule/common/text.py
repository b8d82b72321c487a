"""Names and tables for a terminal."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

_WIDTH = 100


def printable(name: Path | str) -> str:
    """With escapes if it holds a character that would break a line or steer the terminal."""
    text = str(name)
    return text if text.isprintable() else ascii(text)[1:-1]


def aligned(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """The first `text_columns` stand to the left, and the rest, being numbers, to the right."""
    from tabulate import tabulate  # only text output needs it

    sides = ["left" if at < text_columns else "right" for at in range(len(rows[0]))]
    return tabulate(rows, tablefmt="plain", colalign=sides, disable_numparse=True)


def paragraph(text: str, indent: str = "") -> str:
    """Wrapped for a terminal. A long word, such as a path, stays whole."""
    return textwrap.fill(
        printable(text),
        _WIDTH,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def joined(names: Sequence[str], last: str = "and") -> str:
    """As in "a, b and c"."""
    return f" {last} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """The files' names without their ending, or their whole paths if two share a name."""
    short = [path.name.removesuffix(".tflite") for path in paths]
    return short if len(set(short)) == len(set(paths)) else [str(path) for path in paths]
