"""Numbers as people type them in a table's cells."""

import math
import re
from collections.abc import Iterable

# Full-width forms, the true minus and special spaces. NFKC would also turn 10³ into 103.
_ASCII_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {
    ord(form): ord(plain) for form, plain in zip("−’\u00a0\u2009\u202f", "-'   ", strict=True)
}


def in_ascii_forms(text: str) -> str:
    return text if text.isascii() else text.translate(_ASCII_FORMS)


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    # Digits may be grouped in threes, or in India's twos, but by one mark throughout.
    grouped = rf"[1-9]\d{{0,2}}(?P<by>[{grouping} '])(?:\d{{2,3}}(?P=by))*\d{{3}}"
    return re.compile(
        rf"(?=[+-]?[{decimal}]?\d)([+-]?)(\d+|{grouped})?"
        rf"(?:[{decimal}](\d*))?([eE][+-]?\d+)?",
        re.ASCII,
    )


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_SPREAD = re.compile(r"\s*(±|\+/-)\s*[\d.,]+%?")
_NOT_DIGIT = re.compile(r"\D")


def readings(text: str) -> dict[str, float]:
    """The value of a cell under each decimal mark that it fits: "1.234" has two, "abc" none."""
    text = in_ascii_forms(text)
    values = {}
    for mark, pattern in _NUMBERS.items():
        if match := pattern.fullmatch(text):
            sign, whole, _, fraction, exponent = match.groups("")
            value = float(f"{sign}{_NOT_DIGIT.sub('', whole)}.{fraction}{exponent}")
            if math.isfinite(value):
                values[mark] = value
    return values


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks proved by cells that fit only one, such as "0,5" or "1,234,567"."""
    return {mark for values in map(readings, texts) if len(values) == 1 for mark in values}


def split_unit(text: str) -> tuple[str, str]:
    """A cell such as "35.5 W" as its number and what follows, or else whole and with no unit.

    A spread, as in "35.5 ± 0.2 W", is dropped.
    """
    text = _SPREAD.sub("", text)
    match = re.fullmatch(r"(.*\d)\s*([^\W\d_]+)", text)
    return (match[1], match[2]) if match else (text, "")


def fold(text: str) -> str:
    """A heading or a label as it is compared: in lower case, without padding or a comment's #."""
    return " ".join(in_ascii_forms(text).lower().lstrip("# ").split())


def is_value(cell: str) -> bool:
    """Whether a cell holds a number, bare or with a unit, or a time of day."""
    return bool(readings(split_unit(cell)[0]) or re.search(r"\d:\d\d", cell))
