"""What every HTML page shares: the templates, and tables that sort and that fit a phone.

A page extends templates/base.html, and draws a `Grid` with the macro of templates/grid.html.
"""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

MISSING = "–"
_LONG_WORD = 24  # a longer one may break anywhere
# The characters that fit across a phone and across a tablet, with two between columns.
_PHONE, _TABLET = 44, 88


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""  # in small type below, such as an interval
    value: float | None = None  # to sort by, in place of the text

    @property
    def long(self) -> bool:
        return max(map(len, self.text.split()), default=0) > _LONG_WORD


@dataclass(frozen=True)
class Column:
    heading: str
    cells: list[Cell]
    numeric: bool = False

    @property
    def width(self) -> int:
        """The column's width in characters, once every line that can wrap has wrapped."""
        pieces = []
        for cell in self.cells:
            pieces += [cell.text] if self.numeric else cell.text.split()
            pieces += [cell.note] if self.numeric else cell.note.split()
        heading = max(map(len, self.heading.split()), default=0) + 3  # bold, and sortable
        return min(max([heading, *map(len, pieces)]), _LONG_WORD) + 2


@dataclass(frozen=True)
class Grid:
    """A table whose first column names the row."""

    columns: list[Column]
    constants: list[tuple[str, Cell]]  # headings of the columns that were the same in every row

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))

    @cached_property
    def breadth(self) -> str:
        """On a screen too narrow for it, the style sheet sets each row as a block."""
        width = sum(column.width for column in self.columns)
        return "narrow" if width <= _PHONE else "wide" if width <= _TABLET else "wider"


def grid(columns: Sequence[Column]) -> Grid:
    """Drops the empty columns, and says once what a column would say in every row."""
    filled = [
        column for column in columns if any(cell.text not in ("", MISSING) for cell in column.cells)
    ]
    varying = [column for column in filled if len({(c.text, c.note) for c in column.cells}) > 1]
    if not varying:
        return Grid(filled, [])
    constant = [column for column in filled if column not in varying]
    return Grid(varying, [(column.heading, column.cells[0]) for column in constant])


def _prose(text: str) -> str:
    """The text as HTML, with what stands in backticks set as code."""
    return re.sub("`([^`]+)`", r"<code>\1</code>", html.escape(text, quote=False))


def render(template: str, **context: Any) -> str:
    """A page with every value escaped. The context also reaches imported macros."""
    environment = Environment(
        loader=PackageLoader("opjoule.report"), autoescape=True, undefined=StrictUndefined
    )
    environment.globals |= context
    environment.filters["prose"] = _prose
    page = environment.get_template(template).render()
    return "".join(f"{line}\n" for line in page.split("\n") if line.strip())
