"""Which rows of a user's table count: those that --where chooses, and none that is cut short."""

import csv
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from opjoule.common.cells import decimal_marks, in_ascii_forms, readings, unguard
from opjoule.common.errors import OpjouleError
from opjoule.common.options import listed

_LISTED_VALUES = 12
_TAIL_BYTES = 4096


def chosen_rows(
    parts: Iterable[pd.DataFrame], where: Mapping[int, Any], path: Path, headings: Sequence[str]
) -> Iterator[pd.DataFrame]:
    """Of each part, the rows that hold a value of `where` at each of its positions."""
    wanted = {
        position: {_key(str(v)) for v in listed(values)} for position, values in where.items()
    }
    seen: dict[int, dict[str | float, str]] = {position: {} for position in wanted}
    matched = False
    for part in parts:
        keep = pd.Series(True, part.index)
        for position, keys in wanted.items():
            values = part.iloc[:, position]
            distinct = {value: _key(str(value)) for value in values.dropna().unique()}
            keep &= values.isin([value for value, key in distinct.items() if key in keys])
            for value, key in distinct.items():
                if key in keys or len(seen[position]) < _LISTED_VALUES:
                    seen[position].setdefault(key, str(value).strip())
        matched = matched or keep.any()
        yield part[keep] if wanted else part
    lacking = [position for position, keys in wanted.items() if keys - seen[position].keys()]
    if wanted and (lacking or not matched):
        held = "; ".join(
            f"{headings[position]} holds "
            + (", ".join(map(repr, seen[position].values())) or "nothing")
            for position in lacking or wanted
        )
        raise OpjouleError(f"No row of {path} has what --where asks for: {held}.")


def cut_from(path: Path, separator: str) -> int | None:
    """The first position that the last row lacks or has in part, if a logger died in it.

    Many whole files end without a line end too, so a cell must also be unlike those above.
    """
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        lines = file.read().decode(errors="replace").replace("\r", "\n").split("\n")
    whole = [line for line in lines[1:-1] if line.strip()][-20:]
    if not (lines[-1].strip() and whole):
        return None
    *above, last = (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        for line in (*whole, lines[-1])
    )
    at = len(last) - 1
    if "\0" in last[at]:  # a memory card pads what a power cut left unwritten
        return at
    cells = [row[at].strip() for row in above if len(row) > at]
    marks = decimal_marks(cell.strip() for row in above for cell in row)
    mark = marks.pop() if len(marks) == 1 else "," if separator == ";" else "."
    *sizes, own = (abs(readings(cell).get(mark, math.nan)) for cell in (*cells, last[at].strip()))
    sizes = [size for size in sizes if not math.isnan(size)]
    shorter = bool(sizes) and len(last[at].strip()) < min(map(len, cells))
    if shorter and not min(sizes) / 2 <= own <= max(sizes) * 2:
        return at
    return len(last) if len(last) < min(map(len, above)) else None


def _key(text: str) -> str | float:
    return next(
        iter(readings(text.strip()).values()),
        " ".join(in_ascii_forms(unguard(text.strip())).casefold().split()),
    )
