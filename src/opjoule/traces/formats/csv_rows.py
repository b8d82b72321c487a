"""The rows of a CSV trace as numbers in SI, chunk after chunk, so that its text is never held."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import chain, pairwise

import numpy as np
import pandas as pd

from opjoule.common.cells import readings
from opjoule.common.errors import OpjouleError
from opjoule.tabular.rows import cut_from
from opjoule.tabular.table import UserTable, as_text, column_name
from opjoule.tabular.units import scale_of
from opjoule.traces.formats.csv_clock import clock_parser, date_position
from opjoule.traces.formats.csv_columns import Column
from opjoule.traces.formats.headings import COUNTED
from opjoule.traces.glitches import error_codes, wrapped_from
from opjoule.traces.pulses import runs_of

_SCPI_OVERLOAD = 9e37  # bench meters write 9.9E37 when over range, and 9.91E37 for no reading
_READINGS = ("power", "current", "voltage")
_ALL_PINS = "d0-d7"  # Power Profiler's column of eight digits
_HIGH_WORDS = {"true", "high", "on", "yes", "x"}  # X: the pin changed within the sample


class Rows:
    """Gives each chunk's rows by quantity, less those that hold no number, beside its cells."""

    def __init__(
        self, table: UserTable, columns: Mapping[str, Column], marker: str | None, trusted: bool
    ) -> None:
        self._table, self._columns, self._trusted = table, columns, trusted
        self._clock = clock_parser(table, columns["time"].name)
        self._date = date_position(table, columns["time"].name)
        self._marker = _Marker(table, marker) if marker else None
        self._held: dict[str, int] | None = None  # a quantity -> over how many empty cells
        self._wraps: dict[str, float] = {}  # a quantity -> above what it has wrapped round
        self.positions = {table.position(column.name) for column in columns.values()}
        self.positions |= {c.units_at for c in columns.values() if c.units_at is not None}
        self.positions |= {self._marker.position} if self._marker else set()
        self.positions |= set() if self._date is None else {self._date}
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        cut = cut_from(self._table.path, self._table.separator)
        for chunk, following in pairwise(chain(self._table.chunks(), [None])):
            assert chunk is not None
            torn = following is None and cut is not None and cut <= max(self.positions)
            if torn:
                chunk = self._without_torn_cells(chunk, cut or 0)
            if len(chunk):
                rows = pd.DataFrame({key: self._numbers(chunk, key) for key in self._columns})
                if torn:  # a counter's copy would contradict the power
                    rows.loc[rows.index[-1], rows.columns.str.startswith((*COUNTED,))] = np.nan
                rows = self._hold(rows if self._trusted else self._without_faults(rows), chunk)
                rows = rows.dropna(how="all") if rows["time"].hasnans else rows
                yield rows.assign(marker=self._marker(chunk)) if self._marker else rows, chunk

    def _without_torn_cells(self, chunk: pd.DataFrame, cut: int) -> pd.DataFrame:
        """A last line whose time is whole still ends the trace, with the readings before it."""
        clock = max(self._table.position(self._columns["time"].name), self._date or 0)
        if cut <= clock or len(chunk) < 2 or self._table.where:
            self.warnings.append("The last line is cut short, and is left out.")
            return chunk[:-1]
        self.warnings.append("The last line is cut short, so the reading before it stands for it.")
        chunk = chunk.copy()
        for position in chunk.columns[cut:]:
            chunk.loc[chunk.index[-1], position] = chunk[position].iloc[-2]
        return chunk

    def _numbers(self, chunk: pd.DataFrame, key: str) -> pd.Series:
        column, quantity = self._columns[key], key.partition(" ")[0]
        cells, scale = chunk[self._table.position(column.name)], column.scale or 1.0
        if key == "time" and self._clock:
            if self._date is None:
                return self._clock(as_text(cells))
            dates = as_text(chunk[self._date]).str.removesuffix(".0")  # 20250131 was a number
            return self._clock(dates + " " + as_text(cells))
        values = self._table.parse(
            cells, column.name, "voltage" if key == "shunt" else quantity, scale
        )
        if (unread := np.abs(values.to_numpy()) >= _SCPI_OVERLOAD * scale).any():
            values = values.mask(unread)
        if column.units_at is not None:
            units = chunk[column.units_at]
            scales = {unit: scale_of(str(unit), quantity) for unit in units.dropna().unique()}
            values = values * units.map(scales).astype(float)
        return values

    def _without_faults(self, rows: pd.DataFrame) -> pd.DataFrame:
        faulty = pd.Series(False, rows.index)
        for key in (key for key in _READINGS if key in rows):
            values, scale = rows[key], self._columns[key].scale or 1.0
            codes = values.isin(error_codes(values.to_numpy(), scale))
            if (
                key != "voltage"
                and key not in self._wraps
                and (least := wrapped_from(values.to_numpy()))
            ):
                self._wraps[key] = least  # a later chunk may hold too few to tell
            wraps = (values > self._wraps.get(key, math.inf)) & ~codes
            for found, what in [
                (codes, "a meter's error code or full scale"),
                (wraps, "a small negative reading from a register that was read as unsigned"),
            ]:
                if found.any():
                    self.warnings.append(
                        f"Line {found.idxmax()} has {values[found.idxmax()] / scale:.10g}, which "
                        f"looks like {what}, and counts as missing. --trust-readings keeps it."
                    )
                    rows[key], faulty = rows[key].mask(found), faulty | found
        if "power" in rows and faulty.any():  # a logger may have multiplied the fault into it
            size_w = rows["power"].abs()
            rows["power"] = rows["power"].mask(faulty & (size_w > 2 * size_w[~faulty].max()))
        return rows

    def _hold(self, rows: pd.DataFrame, chunk: pd.DataFrame) -> pd.DataFrame:
        """Fill in a quantity that has a turn only every few rows, but never across an outage."""
        empty = {
            key: _is_empty(chunk[self._table.position(column.name)])
            for key, column in self._columns.items()
            if key in _READINGS
        }
        if self._held is None:
            self._held = {}
            for key, cells in empty.items():
                starts, stops = runs_of((cells & (chunk.count(axis="columns") > 1)).to_numpy())
                if len(starts) >= 3 and (stops - starts).sum() >= 0.3 * len(chunk):
                    self._held[key] = int(np.median(stops - starts)) + 1
                    self.warnings.append(
                        f"{self._table.heading(self._columns[key].name)!r} is only on some rows. "
                        "Each reading also stands for the empty cells next to it."
                    )
        for key, limit in self._held.items():
            filled = rows[key].bfill(limit=limit).ffill(limit=limit)
            rows[key] = rows[key].mask(empty[key] & rows["time"].notna(), filled)
        return rows


def _is_empty(cells: pd.Series) -> pd.Series:
    return cells.isna() if cells.dtype.kind in "fiu" else as_text(cells).str.strip("-") == ""


class _Marker:
    """Says on which rows COLUMN is high, or COLUMN=VALUE holds."""

    def __init__(self, table: UserTable, marker: str) -> None:
        name, _, value = (
            (marker, "", "") if column_name(marker) in table.columns else marker.partition("=")
        )
        name, self._value, self._table = column_name(name), column_name(value), table
        self._digit = None
        if (
            name not in table.columns
            and _ALL_PINS in table.columns
            and re.fullmatch("d[0-7]", name)
        ):
            name, self._digit = _ALL_PINS, int(name[1])
        elif name == _ALL_PINS and not self._value:
            raise OpjouleError(f"--marker {marker}: name one pin, as in --marker D0.")
        self.position = table.position(name)

    def __call__(self, chunk: pd.DataFrame) -> pd.Series:
        cells = chunk[self.position]
        high = [cell for cell in cells.dropna().unique() if self._is_high(str(cell))]
        return cells.isin(high)

    def _is_high(self, cell: str) -> bool:
        text = column_name(cell)
        if self._digit is not None:  # pandas took the digits for a number, and dropped its zeros
            text = text.removesuffix(".0").zfill(8)[self._digit]
        number = next(iter(readings(text).values()), None)
        if self._value:
            return text == self._value or number in readings(self._value).values()
        return text in _HIGH_WORDS if number is None else number > 0.5
