"""Text in a table's cell, kept safe from spreadsheets."""

import re

_GUARD = "'"
_NOT_PLAIN_TEXT = re.compile(
    r"[=+\-@\s]|((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan|true|false)\s*$", re.IGNORECASE
)


def guard(text: str) -> str:
    """Put an apostrophe before text that a reader would take for a formula or a number."""
    return _GUARD + text if _NOT_PLAIN_TEXT.match(text.lstrip(_GUARD)) else text


def unguard(text: str) -> str:
    """Undo `guard`. An apostrophe that it would not have written stays."""
    return text.removeprefix(_GUARD) if guard(text) != text else text
