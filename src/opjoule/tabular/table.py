"""A user's table as people and their spreadsheets save it: its header, rows and numbers."""

import csv
import io
import math
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from opjoule.common.cells import unguard
from opjoule.common.errors import OpjouleError
from opjoule.common.files import refuse_if_larger
from opjoule.common.options import listed
from opjoule.tabular.cells import decimal_marks, fold, is_value, readings, split_unit
from opjoule.tabular.units import PHYSICAL, scale_of

MAX_TABLE_BYTES = 100_000_000  # also of a workbook, once it is unpacked
_HEADER_LINES = 200  # how far down the header may stand
_LONGEST_LINE = 100_000  # under the limit of `csv`
_HEAD_ROWS = 1_000
_CHUNK_ROWS = 100_000
_TAIL_BYTES = 4096
_LISTED_VALUES = 12
_SEPARATORS = "\t;|,"

Where = Mapping[str, str | Sequence[str]]  # a column -> the value, or values, of the rows to keep
IsHeader = Callable[[list[str]], bool]


@dataclass(frozen=True)
class UserTable:
    """The rows under a header. Every result is indexed by the row's line in the file."""

    path: Path
    sheet: str | None  # a workbook's sheet as CSV, which stands in for the file
    separator: str
    header_line: int  # 0 where there is no header, and the columns are numbered from 1
    lines_above: int  # the first row
    headings: list[str]  # as written, for messages
    units: list[str]  # from a row of units below the header
    where: Where = field(default_factory=dict)

    @cached_property
    def columns(self) -> list[str]:
        return [fold(heading) for heading in self.headings]

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Every cell as unpadded text, "" where it is empty. Empty rows are left out."""
        return pd.concat(self._chosen([self._text_rows(None)]))

    @cached_property
    def head(self) -> pd.DataFrame:
        """The first thousand of `cells`, whatever `where` says, without reading the rest."""
        return self._text_rows(_HEAD_ROWS)

    def chunks(self) -> Iterator[pd.DataFrame]:
        """The rows of a file of millions, in parts that are ready for `parse`."""
        columns = ([*filter(readings, cells.unique())] for _, cells in self.head.items())
        marked = [numbers for numbers in columns if re.search("[.,]", "".join(numbers))]
        marks = {self._decimal_mark(numbers) for numbers in marked or [["1"]]}
        mark = self._file_mark or (marks.pop() if len(marks) == 1 else "")
        # The reader leaves as text any column that is not plain numbers.
        return self._chosen(self._read(decimal=mark or ".", dtype=None if mark else str))

    def position(self, column: str) -> int:
        """The key of a column in `cells`, `head` and `chunks`."""
        count = self.columns.count(fold(column))
        if count != 1:
            problem, fix = ("no column", "Name") if count == 0 else (f"{count} columns", "Keep")
            raise OpjouleError(
                f"{self.path} has {problem} named {column!r}. {self.listing()} {fix} just one."
            )
        return self.columns.index(fold(column))

    def heading(self, column: str) -> str:
        return self.headings[self.position(column)]

    def listing(self) -> str:
        """A sentence that lists the columns, for messages."""
        if self.header_line:
            return f"Line {self.header_line} has {', '.join(self.headings)}."
        return f"It has no header, so its columns are called 1 to {len(self.headings)}."

    def text(self, column: str) -> pd.Series:
        """A column as text, with the guards of `write_table` undone."""
        # A no-break space, or an é typed as two characters, would split one name into two.
        texts = self.cells[self.position(column)].map(unguard).astype(str)
        return texts.str.replace("\u00a0", " ").str.normalize("NFC")

    def parse(
        self, cells: pd.Series, column: str, quantity: str | None = None, scale: float = 1.0
    ) -> pd.Series:
        """A column's cells as floats, with NaN for those that are empty or no number.

        A bare number is multiplied by `scale`, and one such as "35.5 W" by its own unit's.
        """
        if cells.dtype.kind in "fiu":
            plain = cells.to_numpy(float) * scale
            return pd.Series(np.where(np.isinf(plain), math.nan, plain), cells.index, copy=False)
        texts = as_text(cells)
        parts = {text: split_unit(text) if quantity else (text, "") for text in texts.unique()}
        options = {text: readings(number) for text, (number, _) in parts.items()}
        mark = self._decimal_mark([parts[text][0] for text in parts if options[text]])
        values = {}
        for text, (number, unit) in parts.items():
            meant = sorted(set(options[text].values()), key=abs) or [math.nan]
            if len(meant) > 1 and not mark:
                raise OpjouleError(
                    f"{self.path}, line {(texts == text).idxmax()}: {self.heading(column)} is "
                    f"{number!r}, which may mean {meant[0]:g} or {meant[1]:.0f}. Write it as "
                    f"{meant[0]:.4f} or {meant[1]:.0f}, and the rest of the column likewise."
                )
            size = scale_of(unit, quantity) or math.nan if unit and quantity else scale
            values[text] = options[text].get(mark, meant[0]) * size
        return texts.map(values).astype(float)

    def preamble(self) -> str:
        """The lines above the rows."""
        with _open_text(self.path, self.sheet) as file:
            return "".join(islice(file, self.lines_above))

    def count_lines(self) -> int:
        with _open_text(self.path, self.sheet) as file:
            return sum(1 for _ in file)

    def cut_from(self) -> int | None:
        """The first position that the last row lacks or has in part, if a logger died in it.

        Many whole files end without a line end too, so a cell must also be unlike those above.
        """
        with self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - _TAIL_BYTES, 0))
            lines = file.read().decode(errors="replace").replace("\r", "\n").split("\n")
        whole = [line for line in lines[1:-1] if line.strip()][-20:]
        if self.sheet is not None or not (lines[-1].strip() and whole):
            return None
        *above, last = (_split(line, self.separator) for line in (*whole, lines[-1]))
        at = max(len(last) - 1, 0)
        cells, cell = [row[at] for row in above if len(row) > at], "".join(last[at:])
        mark = self._decimal_mark(cells)
        *sizes, own = (abs(readings(each).get(mark, math.nan)) for each in (*cells, cell))
        sizes = [size for size in sizes if not math.isnan(size)]
        shorter = bool(sizes) and len(cell) < min(map(len, cells))
        # A memory card pads what a power cut left unwritten.
        if "\0" in cell or (shorter and not min(sizes) / 2 <= own <= max(sizes) * 2):
            return at
        return len(last) if len(last) < min(map(len, above)) else None

    def _decimal_mark(self, numbers: Sequence[str]) -> str:
        """The mark by which to read a column's "1.234" or "1,234", or "" if that is unknown.

        The column's other cells may prove it, or else the file's. Failing that, the mark that goes
        with the separator holds if every number has it, since thousands would not fill a column.
        """
        if proved := decimal_marks(numbers):
            return proved.pop() if len(proved) == 1 else ""
        usual = "," if self.separator == ";" else "."
        written = {mark for mark in ".," if any(mark in number for number in numbers)}
        if mark := self._file_mark:
            # A version number elsewhere must not turn a semicolon file's 1,234 into a thousand.
            return mark if mark == usual or mark in written or self.separator not in ",;" else ""
        throughout = all(usual in number or not number.strip("0") for number in numbers)
        return usual if written <= {usual} and (self.separator == "," or throughout) else ""

    @cached_property
    def _file_mark(self) -> str:
        marks = decimal_marks(set(self.head.to_numpy().flat))
        return marks.pop() if len(marks) == 1 else ""

    def _chosen(self, parts: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Of each part, the rows that `where` asks for, in any case and spelling of a number."""
        wanted = {
            self.position(column): {_key(value) for value in listed(values)}
            for column, values in self.where.items()
        }
        seen: dict[int, dict[str | float, str]] = {position: {} for position in wanted}
        matched = False
        for part in parts:
            keep = pd.Series(True, part.index)
            for position, keys in wanted.items():
                distinct = {value: _key(value) for value in part[position].dropna().unique()}
                keep &= part[position].isin([v for v, key in distinct.items() if key in keys])
                for value, key in distinct.items():
                    if key in keys or len(seen[position]) < _LISTED_VALUES:
                        seen[position].setdefault(key, str(value).strip())
            matched = matched or keep.any()
            yield part[keep] if wanted else part
        lacking = [position for position, keys in wanted.items() if keys - seen[position].keys()]
        if wanted and (lacking or not matched):
            held = "; ".join(
                f"{self.headings[at]} holds {', '.join(map(repr, seen[at].values())) or 'nothing'}"
                for at in lacking or wanted
            )
            raise OpjouleError(f"No row of {self.path} has what --where asks for: {held}.")

    def _text_rows(self, count: int | None) -> pd.DataFrame:
        rows = pd.concat(self._read(dtype=object, nrows=count, keep_default_na=False)).fillna("")
        breaks = rows.map(lambda cell: cell.count("\n")).sum(axis="columns").astype(int)
        rows = rows.map(str.strip).set_axis(rows.index + (breaks.cumsum() - breaks))
        return rows[(rows != "").any(axis="columns")].astype(object)

    def _read(self, **options: Any) -> Iterator[pd.DataFrame]:
        width = len(self.columns)
        with _open_text(self.path, self.sheet) as file:
            for _ in range(self.lines_above):
                file.readline()
            start = file.tell()
            first_lines = islice(iter(file.readline, ""), _HEAD_ROWS)
            widest = max(width, *(line.count(self.separator) for line in first_lines), 1)
            file.seek(start)
            options |= {"sep": self.separator, "skipinitialspace": True, "skip_blank_lines": False}
            options |= {"index_col": False, "low_memory": False, "chunksize": _CHUNK_ROWS}
            try:
                for chunk in pd.read_csv(file, names=range(widest + 1), **options):
                    chunk.index += self.lines_above + 1
                    spare = chunk.iloc[:, width:]  # these show stray cells
                    for line in spare.index[(spare.notna() & (spare != "")).any(axis="columns")]:
                        raise self._malformed(line, "more cells than the header has")
                    yield chunk.iloc[:, :width]
            except pd.errors.ParserError as error:  # it counts lines from 1, but rows from 0
                at = re.search(r"(line|row) (\d+)", str(error)) or ["", "row", "0"]
                quote = at[1] == "row"
                fault = (
                    "a quotation mark is never closed"
                    if quote
                    else "more cells than the header has"
                )
                raise self._malformed(self.lines_above + int(at[2]) + quote, fault) from error

    def _malformed(self, line: int, fault: str) -> OpjouleError:
        return OpjouleError(
            f"{self.path}, line {line}: {fault}. Name every column, and put quotation marks around "
            f"any value that holds {self.separator!r}."
        )


def read_user_table(
    path: Path,
    is_header: IsHeader,
    expected: str = "the columns' names",
    max_bytes: int = MAX_TABLE_BYTES,
) -> UserTable:
    """Open UTF-8 text or an .xlsx workbook, and find its header.

    That is the first line that holds no number and whose folded cells `is_header` accepts. Lines
    above it, such as a title or Excel's `sep=`, are passed over. Failing that, it is the line
    above the rows of numbers, or there is none. `expected` describes a header to the user.
    """
    if not path.is_file():
        problem = "is a folder or a pipe" if path.exists() else "does not exist"
        raise OpjouleError(f"{path} {problem}. Name a saved table with {expected}.")
    refuse_if_larger(path, max_bytes)
    sheets = _sheets(path) if path.suffix.lower() == ".xlsx" else {"": None}
    starts = {}
    for name, sheet in sheets.items():
        with _open_text(path, sheet) as file:
            starts[name] = [file.readline(_LONGEST_LINE) for _ in range(_HEADER_LINES)]
    found = {name: at for name, lines in starts.items() if (at := _named_header(lines, is_header))}
    found = found or {name: at for name, lines in starts.items() if (at := _rows_start(lines))}
    if len(found) > 1:
        raise OpjouleError(
            f"{path} has a table on each of the sheets {', '.join(map(repr, found))}. Join them "
            "on one, or save the one that you mean by itself."
        )
    if not found:
        first = next((line.strip() for line in chain(*starts.values()) if line.strip()), None)
        raise OpjouleError(
            f"{path} has no table in its first {_HEADER_LINES} lines. "
            f"{f'It begins {first[:200]!r}' if first else 'It is empty'}. It needs {expected}."
        )
    ((name, (number, separator)),) = found.items()
    headings = [unguard(cell) for cell in _split(starts[name][number - 1].lstrip("# "), separator)]
    blank = [""] * len(headings)
    if _is_row(headings, starts[name][number:], separator):
        numbers = [str(position + 1) for position in range(len(headings))]
        return UserTable(path, sheets[name], separator, 0, number - 1, numbers, blank)
    table = UserTable(path, sheets[name], separator, number, number, headings, blank)
    # Some loggers put the units in a second row.
    if [any(map(is_value, row)) for row in table.head[:2].to_numpy()] == [False, True]:
        units = [cell.strip("()[]-") for cell in table.head.iloc[0]]
        if any(scale_of(unit, quantity) for unit in units for quantity in PHYSICAL):
            return replace(table, lines_above=int(table.head.index[0]), units=units)
    return table


def as_text(cells: pd.Series) -> pd.Series:
    return cells.astype(object).where(cells.notna(), "").astype(str).str.strip()


def _named_header(lines: list[str], is_header: IsHeader) -> tuple[int, str] | None:
    """The number of the first line that names the columns, and the separator that splits it."""
    for number, line in enumerate(lines, start=1):
        separators = sorted(filter(line.count, _SEPARATORS), key=line.count, reverse=True)
        # Spaces split only a line with a number under each word: any other is a title.
        row = next((later.split() for later in lines[number:] if later.strip()), [])
        aligned = len(line.lstrip("#").split()) == len(row) > 1 and any(map(readings, row))
        for separator in separators or [" " if aligned else ","]:
            cells = _split(line.lstrip("# "), separator)
            if (
                cells
                and not any(map(is_value, cells))
                and is_header([*map(fold, map(unguard, cells))])
            ):
                return number, separator
    return None


def _rows_start(lines: list[str]) -> tuple[int, str] | None:
    """The number of the line that opens the rows of numbers, header or not, and their separator."""
    for separator in (*_SEPARATORS, " "):
        rows = {n: row for n, line in enumerate(lines, 1) if (row := _split(line, separator))}
        shapes = {n: tuple(map(is_value, row)) for n, row in rows.items()}
        common = Counter(shape for shape in shapes.values() if len(shape) > 1 and any(shape))
        if not common or 2 * common.total() < len(rows) - 1:
            continue
        usual = common.most_common(1)[0][0]
        start = next(number for number, shape in shapes.items() if shape == usual)
        for number in sorted((number for number in shapes if number < start), reverse=True):
            if len(shapes[number]) < len(usual):
                break
            start = number
            if not shapes[number][usual.index(True)]:
                break
        return start, separator
    return None


def _is_row(cells: list[str], below: list[str], separator: str) -> bool:
    """Whether a line holds a number where the next begins to hold them, as no header does."""
    row = next((row for line in below if (row := _split(line, separator))), cells)
    at = next((position for position, cell in enumerate(row) if is_value(cell)), 0)
    return any(map(is_value, cells[at : at + 1]))


def _split(line: str, separator: str) -> list[str]:
    """The unpadded cells of one line, less the empty ones at its end."""
    row = next(csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True), [])
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _key(value: object) -> str | float:
    text = unguard(str(value).strip())
    return next(iter(readings(text).values()), fold(text))


def _sheets(path: Path) -> dict[str, str | None]:
    """Each sheet of a workbook as CSV, with a line for each of its rows."""
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked_bytes = sum(part.file_size for part in archive.infolist())
        if unpacked_bytes > MAX_TABLE_BYTES:
            raise ValueError(f"unpacked, it is over the limit of {MAX_TABLE_BYTES // 10**6} MB")
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions
            frames = pd.read_excel(
                path, None, header=None, dtype=str, keep_default_na=False, engine="openpyxl"
            )
    except Exception as error:  # openpyxl lets through whatever a damaged part raises
        raise OpjouleError(
            f"{path} cannot be read as a workbook ({error}). Save the table as CSV UTF-8."
        ) from error
    return {
        name: frame.replace(r"[\r\n]+", " ", regex=True).to_csv(header=False, index=False)
        for name, frame in frames.items()
    }


@contextmanager
def _open_text(path: Path, sheet: str | None) -> Iterator[TextIO]:
    try:
        with (
            path.open(encoding="utf-8-sig", newline="")
            if sheet is None
            else io.StringIO(sheet) as file
        ):
            yield file
    except UnicodeDecodeError as error:
        raise OpjouleError(f"{path} is not UTF-8 text. Save it as CSV UTF-8, or .xlsx.") from error
