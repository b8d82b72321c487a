"""Options that the command line repeats, and that a program may give singly."""

from collections.abc import Iterable
from typing import Any


def listed(value: Any) -> list[Any]:
    """The values of a list, or a single value as a list of one."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
