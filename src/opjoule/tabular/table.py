"""CSV as people and their spreadsheets save it."""

import csv
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from opjoule.common.cells import decimal_marks, in_ascii_forms, readings, split_unit, unguard
from opjoule.common.errors import OpjouleError
from opjoule.common.files import refuse_if_larger
from opjoule.tabular.rows import chosen_rows
from opjoule.tabular.units import scale_of

MAX_TABLE_BYTES = 100_000_000
_HEADER_LINES = 200  # how far down the header may stand
_LONGEST_LINE = 100_000
_HEAD_ROWS = 1_000
_CHUNK_ROWS = 100_000
_SEPARATORS = ",;\t|"
_USUAL_MARKS = {",": ".", ";": ","}  # the decimal mark that goes with a separator
_SPREADSHEET_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls

Where = Mapping[str, str | Sequence[str]]  # a column -> the value, or values, of the rows to keep


@dataclass(frozen=True)
class UserTable:
    """The rows under a header. Every result is indexed by the row's line in the file."""

    path: Path
    separator: str
    header_line: int
    headings: list[str]  # as written, for messages
    columns: list[str]  # as `column_name` gives them
    where: Where = field(default_factory=dict)

    def only(self, where: Where) -> "UserTable":
        """The rows that hold these values, in any letter case and any spelling of a number."""
        return replace(self, where=where) if where else self

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Every cell as unpadded text, "" where it is empty. Empty rows are left out."""
        return pd.concat(self._chosen([self._first_rows(None)]))

    @cached_property
    def head(self) -> pd.DataFrame:
        """The first thousand rows, whatever `where` says, without reading the rest."""
        return self._first_rows(_HEAD_ROWS)

    def text(self, column: str) -> pd.Series:
        """A column as text, with the guards of `write_table` undone."""
        cells = self.cells.iloc[:, self.position(column)]
        # A pasted no-break space would split one name into two that look alike.
        return cells.map(lambda cell: unguard(cell).replace("\u00a0", " "))

    def numbers(self, column: str, quantity: str | None = None, scale: float = 1.0) -> pd.Series:
        """A column as floats: NaN where a cell is empty or no number, which `text` can show.

        "1.234" and "1,234" are read by the decimal mark that the column proves elsewhere, or
        else the file. Where neither does, that is an error. A bare number is multiplied by
        `scale`, and one with a unit of `quantity`, such as "35.5 W", by that unit's.
        """
        return self.parse(self.cells.iloc[:, self.position(column)], column, quantity, scale)

    def chunks(self) -> Iterator[pd.DataFrame]:
        """The rows of a file of millions, in parts, by position and ready for `parse`."""
        return self._chosen(self._chunks())

    def number_chunks(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        """`numbers` for a file of millions of rows. Empty rows are NaN."""
        for chunk in self.chunks():
            yield pd.DataFrame({c: self.parse(chunk[self.position(c)], c) for c in columns})

    def parse(
        self, values: pd.Series, column: str, quantity: str | None = None, scale: float = 1.0
    ) -> pd.Series:
        """`numbers` for one column of a chunk."""
        if values.dtype.kind in "fiu":
            plain = values.to_numpy(float) * scale
            return pd.Series(np.where(np.isinf(plain), math.nan, plain), values.index, copy=False)
        texts = as_text(values)
        numbers, scales = {}, {}
        for text in texts.unique().tolist():
            numbers[text], unit = split_unit(text) if quantity else (text, "")
            scales[text] = scale_of(unit, quantity) if unit and quantity else scale
        return self._parse(texts.map(numbers), column) * texts.map(scales).astype(float)

    def has_units(self, column: str, quantity: str) -> bool:
        """Whether the column's cells carry their own units."""
        cells = self.head.iloc[:, self.position(column)].unique()
        return any(scale_of(split_unit(cell)[1], quantity) for cell in cells)

    def heading(self, column: str) -> str:
        return self.headings[self.position(column)]

    def preamble(self) -> str:
        """The lines above the header."""
        with _open_text(self.path) as file:
            return "".join(islice(file, self.header_line - 1))

    def position(self, column: str) -> int:
        count = self.columns.count(column_name(column))
        if count != 1:
            problem, fix = ("no column", "Name") if count == 0 else (f"{count} columns", "Keep")
            raise OpjouleError(
                f"{self.path} has {problem} named {column!r}; line {self.header_line} has "
                f"{', '.join(self.headings)}. {fix} just one of them."
            )
        return self.columns.index(column_name(column))

    def _chosen(self, parts: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        wanted = {self.position(column): values for column, values in self.where.items()}
        return chosen_rows(parts, wanted, self.path, self.headings)

    def _first_rows(self, count: int | None) -> pd.DataFrame:
        rows = dict(islice(self._rows(), count))
        return pd.DataFrame(list(rows.values()), list(rows), self.columns, dtype=object)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        width = len(self.columns)
        with _open_text(self.path) as file:
            # One more empty line, which only a quotation mark left open can swallow.
            body = chain(islice(file, self.header_line, None), ["\n"])
            reader = csv.reader(body, delimiter=self.separator, skipinitialspace=True)
            line = next_line = self.header_line + 1
            for row in reader:
                line, next_line = next_line, self.header_line + reader.line_num + 1
                cells = [cell.strip() for cell in row]
                if any(cells[width:]):
                    raise self._too_many_cells(line)
                if any(cells):
                    yield line, (cells + [""] * width)[:width]
            if row:
                raise OpjouleError(
                    f'{self.path}, line {line}: a quotation mark (") is never closed. '
                    "Close or remove it."
                )

    def _chunks(self) -> Iterator[pd.DataFrame]:
        """Rows by pandas' C reader, which leaves as text any column that is not plain numbers."""
        width = len(self.columns)
        mark = self._file_mark or ("." if self.separator == "," else None)
        with _open_text(self.path) as file:
            for _ in range(self.header_line):
                file.readline()
            start = file.tell()
            first_lines = islice(iter(file.readline, ""), _HEAD_ROWS)
            widest = max(width, *(line.count(self.separator) for line in first_lines), 1)
            file.seek(start)
            try:
                for chunk in pd.read_csv(
                    file,
                    sep=self.separator,
                    names=range(widest + 1),  # the spare ones show stray cells
                    index_col=False,
                    decimal=mark or ".",
                    dtype=None if mark else str,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    low_memory=False,
                    chunksize=_CHUNK_ROWS,
                ):
                    chunk.index += self.header_line + 1
                    if (stray := chunk.iloc[:, width:].notna().any(axis="columns")).any():
                        raise self._too_many_cells(stray.idxmax())
                    yield chunk
            except pd.errors.ParserError:
                deque(self._rows(), maxlen=0)  # the slower reader can name the line
                raise

    def _too_many_cells(self, line: int) -> OpjouleError:
        return OpjouleError(
            f"{self.path}, line {line}: more cells than the {len(self.columns)} of the header. "
            f"Put quotation marks around any value that holds {self.separator!r}, or name "
            "every column."
        )

    @cached_property
    def _file_mark(self) -> str | None:
        marks = decimal_marks(set(self.head.to_numpy().flat))
        return marks.pop() if len(marks) == 1 else None

    def _parse(self, texts: pd.Series, column: str) -> pd.Series:
        distinct = texts.unique().tolist()
        proved = decimal_marks(distinct)
        values = {}
        for text in distinct:
            options = readings(text)
            if len(set(options.values())) < 2:
                values[text] = next(iter(options.values()), math.nan)
            elif mark := self._mark_of(text, proved):
                values[text] = options[mark]
            else:
                small, large = sorted(options.values(), key=abs)
                heading = self.heading(column)
                raise OpjouleError(
                    f"{self.path}, line {(texts == text).idxmax()}: {heading} is {text!r}, which "
                    f"may mean {small:g} or {large:.0f}. Write it as {small:.4f} or {large:.0f}, "
                    "and the rest of the column likewise."
                )
        return texts.map(values).astype(float)

    def _mark_of(self, ambiguous: str, proved_by_column: set[str]) -> str | None:
        if proved_by_column:
            return min(proved_by_column) if len(proved_by_column) == 1 else None
        usual = _USUAL_MARKS.get(self.separator)
        if self._file_mark is None:
            return "." if usual == "." and "." in ambiguous else None
        # A version number elsewhere must not turn a semicolon file's 1,234 into a thousand.
        trusted = self._file_mark in ambiguous or usual in (None, self._file_mark)
        return self._file_mark if trusted else None


def read_user_table(
    path: Path,
    is_header: Callable[[list[str]], bool],
    expected: str = "the columns' names",
    max_bytes: int = MAX_TABLE_BYTES,
) -> UserTable:
    """Open a UTF-8 table whose header is the first line that `is_header` accepts.

    `is_header` gets a line's cells as `column_name` gives them, and `expected` describes such a
    line to the user. Lines above it, such as a title or Excel's `sep=`, are passed over.
    The separator is the one that splits the header: comma, semicolon, tab, bar or space.
    """
    refuse_if_larger(path, max_bytes)
    _refuse_unless_text(path)
    with _open_text(path) as file:
        lines = [file.readline(_LONGEST_LINE) for _ in range(_HEADER_LINES)]
    for number, line in enumerate(lines, start=1):
        for separator in _separators_of(line, lines[number:]):
            cells = next(
                csv.reader([line.lstrip("# ")], delimiter=separator, skipinitialspace=True)
            )
            headings = [unguard(cell.strip()) for cell in cells]
            while headings and not headings[-1]:
                headings.pop()
            columns = [column_name(heading) for heading in headings]
            if headings and is_header(columns):
                return UserTable(path, separator, number, headings, columns)
    first = next((line.strip() for line in lines if line.strip()), None)
    found = f"It begins {first[:200]!r}" if first else "It is empty"
    raise OpjouleError(
        f"{path} has no header in its first {_HEADER_LINES} lines. {found}. "
        f"It needs a line with {expected}."
    )


def column_name(heading: str) -> str:
    """A heading in lower case, without padding or a comment's #."""
    return " ".join(in_ascii_forms(heading).lower().lstrip("# ").split())


def _refuse_unless_text(path: Path) -> None:
    if not path.is_file():
        raise OpjouleError(f"{path} is a folder or a pipe. Name a saved file.")
    with path.open("rb") as file:
        start = file.read(4096)
    if start.startswith(_SPREADSHEET_SIGNATURES):
        raise OpjouleError(f"{path} is a spreadsheet or an archive. Save the table as CSV UTF-8.")
    if b"\0" in start:
        raise OpjouleError(f"{path} is a binary file or UTF-16 text. Save the table as CSV UTF-8.")


def _separators_of(line: str, below: list[str]) -> list[str]:
    """Those that may split a line, likeliest first."""
    if held := [separator for separator in _SEPARATORS if separator in line]:
        return sorted(held, key=line.count, reverse=True)
    words = line.lstrip("#").split()
    # Spaces split only a line with a number under each word: any other is a title.
    row = next((later.split() for later in below if later.strip()), [])
    if len(words) == len(row) > 1 and all(map(readings, row)):
        return [" "]
    return [","] if words else []


def as_text(values: pd.Series) -> pd.Series:
    return values.astype(object).where(values.notna(), "").astype(str).str.strip()


@contextmanager
def _open_text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError as error:
        raise OpjouleError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    except (csv.Error, pd.errors.ParserError) as error:
        raise OpjouleError(
            f"{path} is not a table below its header ({str(error).strip()}). "
            "Look for a stray quotation mark or separator."
        ) from error
