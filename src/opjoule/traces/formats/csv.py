"""CSV of time with power, or with current and voltage: Joulescope, PPK2, Monsoon or anyone's own.

A row is the mean of the interval that ends at its time, so the first row only starts the clock.
The rows are read chunk after chunk into arrays in SI, so that the file's text is never held.
"""

import math
import re
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.tabular.cells import fold, readings
from opjoule.tabular.columns import Column, Columns, open_columns
from opjoule.tabular.headings import TRACE_COLUMNS, Match, mentions
from opjoule.tabular.table import UserTable, as_text
from opjoule.tabular.times import Clock, holds_times
from opjoule.traces import cross_checks, faults, timing
from opjoule.traces.channels import Labels
from opjoule.traces.export import Export, Options
from opjoule.traces.formats import ppk2
from opjoule.traces.trace import Trace, runs_of
from opjoule.traces.windows import marked_pulses

MAX_BYTES = 4_000_000_000
_READINGS = ("power", "current", "voltage")
_FASTEST_HZ = {ppk2.NAME: ppk2.FULL_RATE_HZ, "Monsoon": 5e3, "Joulescope": 2e6}
# A Joulescope's headings state no unit. Those of a waveform end in a letter, as "JS220-0415.i".
_JOULESCOPE_UNITS = {"time": "s", "current": "A", "voltage": "V", "power": "W", "energy": "J"}
_JOULESCOPE_LETTERS = {"i": "A", "v": "V", "p": "W"}
_JOULESCOPE_TOLERANCE = 0.01
_SCPI_OVERLOAD = 9e37  # bench meters write 9.9E37 when over range, and 9.91E37 for no reading
_UNIX_TIME_S = 1e9
_ALL_PINS = "d0-d7"  # Power Profiler's column of eight digits
_HIGH_WORDS = {"true", "high", "on", "yes", "x"}  # X: the pin changed within the sample


def read(path: Path, options: Options) -> Export:
    columns = open_columns(
        path,
        [("time",), ("power", "current")],
        offered=TRACE_COLUMNS,
        column=options.column,
        unit=options.unit,
        where=options.where,
        max_bytes=MAX_BYTES,
    )
    meter, columns.table = _meter_of(columns.table)
    table, chosen = columns.table, columns.chosen
    used = _columns_to_use(columns, options.voltage_v)
    read = _witnesses(columns, used) | used
    if unused := {key.lower() for key in options.unit} & TRACE_COLUMNS.keys() - read.keys():
        raise OpjouleError(
            f"--unit {min(unused)}=...: no column of {path} is read as that. Name it too, as in "
            f"--column {min(unused)}=ITS_HEADING."
        )
    headings = {key: table.headings[column.position] for key, column in read.items()}
    reader = _Reader(columns, read, used, options)
    rows, warnings = reader.read(), reader.warnings

    time_s = rows["time"]
    wall_clock = bool(reader.clock or time_s[0] > _UNIX_TIME_S)
    timing.count_from_zero(time_s)
    too_fast = len(time_s) > 2 * _FASTEST_HZ["Monsoon"] * time_s[-1]
    if meter == "Monsoon" and too_fast and "time" not in columns.units:
        time_s *= 1e3
        timing.count_from_zero(time_s)
        sentence = "Monsoon's software writes seconds under 'Time(ms)'. They are read so."
        warnings.append(Notice("monsoon_seconds", sentence))

    source = "power" if "power" in used else "current"
    if not options.trust_readings:
        warnings += _mark_faults(rows, read, source, writes_codes=meter == "CSV")
    if "voltage" in used:
        own, remarks = cross_checks.choose_supply(
            path,
            headings["voltage"],
            rows["voltage"],
            rows["current"],
            options.voltage_v,
            "voltage" in chosen,
        )
        warnings += remarks
        if not own:
            del used["voltage"], rows["voltage"]
    elif options.voltage_v and source == "power":
        warnings.append(
            Notice("unused_flag", "The file has its own power, so --voltage is unused.")
        )
    own_v = rows.get("voltage")
    if own_v is None and options.voltage_v:
        rows["voltage"] = np.broadcast_to(options.voltage_v, len(time_s))
    if source == "current":  # in place if no total needs the current, as a trace may fill memory
        spare = None if any(key.startswith("charge") for key in rows) else rows["current"]
        rows["power"] = np.multiply(rows["current"], rows["voltage"], out=spare)
    power_w = rows["power"]
    splits = reader.labels.splits(time_s, power_w, own_v)
    if not options.trust_readings:
        if "voltage" in used and not (splits or options.pool):  # those may be other rails
            warnings += faults.mark_leaps(time_s, rows["voltage"], power_w)
        warnings += faults.mark_glitches(time_s[1:], power_w[1:], zero_is_real=meter == ppk2.NAME)

    if source == "power" and rows.keys() >= {"current", "voltage"}:
        warnings += cross_checks.check_product(path, headings, rows, "power" in chosen)
    totals = [
        cross_checks.Total(headings[key], unit, rows[key], rows[rate])
        for ours, rate, unit in [("energy_used", "power", "J"), ("charge_used", "current", "C")]
        for key, column in read.items()
        if column.ours == ours and rate in rows
    ]
    tolerance = _JOULESCOPE_TOLERANCE if meter == "Joulescope" else cross_checks.TOLERANCE
    settled = bool(chosen.keys() & {"power", "current"})
    counted, remarks = cross_checks.check_totals(path, time_s, totals, tolerance, settled)
    warnings += remarks + timing.settle_times(
        time_s, power_w, options.max_gap_s, counted=counted, wall_clock=wall_clock
    )
    rate_hz = 1 / timing.usual_step_s(time_s)
    warnings += cross_checks.check_rate(
        path, table.preamble(), rate_hz, options.rate_hz, _FASTEST_HZ.get(meter)
    )

    trace, high = Trace(0.0, time_s[1:], power_w[1:]), np.frombuffer(reader.marker_high, bool)[1:]
    return Export(
        meter,
        trace,
        warnings=warnings,
        columns={
            key: headings[key] if table.header_line else f"column {headings[key]}" for key in used
        },
        marks=marked_pulses(trace, high, options.marker) if options.marker else [],
        splits=splits,
        shortest_window_s=ppk2.shortest_window_s(rate_hz) if meter == ppk2.NAME else 0.0,
    )


def _meter_of(table: UserTable) -> tuple[str, UserTable]:
    """The meter that writes these headings, and the table with any units that they leave out."""
    names = {*table.columns}
    if names >= {*_JOULESCOPE_UNITS, "charge"} or any(re.match("js[123][12]0-", n) for n in names):
        known = _JOULESCOPE_UNITS | _JOULESCOPE_LETTERS
        units = [known.get(name.rpartition(".")[2], "") for name in table.columns]
        return "Joulescope", table if any(table.units) else replace(table, units=units)
    if "time(ms)" in names and names & {"main(ma)", "usb(ma)", "aux(ma)"}:
        return "Monsoon", table
    return ppk2.NAME if names >= {"timestamp(ms)", "current(ua)"} else "CSV", table


def _columns_to_use(columns: Columns, voltage_v: float | None) -> dict[str, Column]:
    """Power comes first: its mean is exact, where mean current × mean voltage is not."""
    named = columns.chosen.keys() | columns.units.keys()
    used = {"time": columns.require("time")}
    wants_current = "power" not in columns.chosen and columns.chosen.keys() & {"current", "voltage"}
    power = None if wants_current else columns.find("power")
    # "Power (%)" need not stop a file that has current too.
    if power and (power.scale or "power" in named or "current" not in columns):
        used["power"] = power
    else:
        used["current"] = columns.require("current")
        # The flag settles what the columns leave open.
        voltage = (
            _sole(columns, "voltage")
            if voltage_v and "voltage" not in named
            else columns.find("voltage")
        )
        used |= {"voltage": voltage} if voltage else {}
    columns.require_units(used.values())
    if used.keys() == {"time", "current"} and not voltage_v:
        raise OpjouleError(
            f"{columns.table.path} has current but no voltage. Give the supply's, as in "
            "--voltage 3.3."
        )
    return used


def _witnesses(columns: Columns, used: Mapping[str, Column]) -> dict[str, Column]:
    """Columns that say again what the used ones say: voltage × current, totals and a shunt."""
    found = {
        ours: column
        for ours in ("current", "voltage")
        if "power" in used and (column := _sole(columns, ours))
    }
    for ours in ("energy_used", "charge_used"):
        for position, match in columns.matches(ours).items():
            column = columns.column(ours, position)
            # A C with no such name may as well be Celsius.
            sure = ours == "energy_used" or match == Match.BY_NAME or "h" in column.heading.unit
            if column.scale and sure:
                found[f"{ours} {position}"] = column
    for position, name in enumerate(columns.table.columns):
        if mentions(name, "shunt") and not mentions(name, "resistance"):
            found["shunt"] = replace(columns.column("shunt", position), ours="voltage")
    taken, names = {column.position for column in used.values()}, columns.table.columns
    return {k: c for k, c in found.items() if c.position not in taken and names.count(c.name) == 1}


def _sole(columns: Columns, ours: str) -> Column | None:
    found = columns.candidates(ours)
    return found[0] if len(found) == 1 and found[0].scale else None


def _mark_faults(
    rows: Mapping[str, Floats], read: Mapping[str, Column], source: str, writes_codes: bool
) -> list[Notice]:
    """The faults that show in the columns as they were written, before any is multiplied."""
    time_s, values, warnings = rows["time"], rows[source], []
    for key in (key for key in _READINGS if key in rows and writes_codes):
        before = np.isnan(rows[key])
        scale = read[key].scale or 1.0
        warnings += (
            found := faults.mark_register_faults(time_s, rows[key], scale, key != "voltage")
        )
        if found and source == "power" != key:  # a logger may have multiplied the fault into it
            faulty = np.isnan(rows[key]) & ~before
            sound_w = np.abs(values).max(where=~faulty & np.isfinite(values), initial=0)
            values[faulty & (np.abs(values) > 2 * sound_w)] = math.nan
    if "shunt" in rows:
        warnings += faults.mark_lost_calibration(time_s, values, rows["shunt"])
    return warnings + faults.mark_frozen(time_s, values)


class _Reader:
    """One pass over the rows, which gathers each column that is read, and the marker and labels."""

    def __init__(
        self,
        columns: Columns,
        read: Mapping[str, Column],
        used: Mapping[str, Column],
        options: Options,
    ) -> None:
        self._columns, self._table, self._read = columns, columns.table, read
        self._needed = [
            key for key in used if key != "time" and not (key == "voltage" and options.voltage_v)
        ]
        time = read["time"].position
        self.clock = Clock(self._table, time) if holds_times(self._table.head[time]) else None
        self._time_positions = self.clock.positions if self.clock else [time]
        self._marker = _Marker(self._table, options.marker) if options.marker else None
        self._positions = {
            *self._time_positions,
            *([self._marker.position] if self._marker else []),
        }
        self._positions |= {
            p for c in read.values() for p in (c.position, c.units_at) if p is not None
        }
        self._held: dict[str, int] | None = None  # a quantity -> over how many empty cells
        self.labels, self.marker_high = (
            Labels(self._table, self._positions, options.pool),
            bytearray(),
        )
        self.warnings: list[Notice] = []

    def read(self) -> dict[str, Floats]:
        """By key, the numbers of the rows that have a time."""
        path, gathered = self._table.path, {key: array("d") for key in self._read}
        times, untimed, unread = gathered["time"], array("q"), array("q")
        for rows, cells in self._chunks():
            if (timeless := rows["time"].isna()).any():
                lines = rows.index[timeless & rows.notna().any(axis="columns")]
                rows, cells = rows[~timeless], cells[~timeless]
                if len(lines) and len(rows) and not times and lines[0] < rows.index[0]:
                    raise OpjouleError(
                        f"{path}, line {lines[0]}: the first reading has no time, and windows "
                        "count from it. Correct or remove that line."
                    )
                untimed.extend(lines)
            unread.extend(rows.index[rows[self._needed].isna().any(axis="columns")])
            self.labels.add(cells)
            self._refuse_going_back(rows["time"], times)
            for key, values in gathered.items():  # these grow in place, where joining would copy
                values.frombytes(rows[key].to_numpy(float).tobytes())
            if self._marker:
                self.marker_high += self._marker(cells).to_numpy(bool).tobytes()
        numbers = {key: np.frombuffer(values) for key, values in gathered.items()}
        self._refuse_unless_usable(numbers["time"], unread)
        for code, lines, sentence in [
            ("no_time", untimed, "There is no time on {}, left out."),
            ("no_reading", unread, "There is no reading on {}: a cell is empty or unreadable."),
        ]:
            if lines:
                named = f"line {lines[0]}" + f" and {len(lines) - 1:,} more" * (len(lines) > 1)
                self.warnings.append(Notice(code, sentence.format(named), line=lines[0]))
        return numbers

    def _chunks(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Each chunk's numbers by key, beside its cells."""
        cut = self._table.cut_from()
        for cells, following in pairwise(chain(self._table.chunks(), [None])):
            assert cells is not None
            torn = following is None and cut is not None and cut <= max(self._positions)
            cells = self._without_torn_cells(cells, cut or 0) if torn else cells
            if len(cells):
                rows = pd.DataFrame({key: self._numbers(cells, key) for key in self._read})
                if torn:  # a total's copy would contradict the power
                    rows.loc[rows.index[-1], rows.columns.str.contains("_used")] = math.nan
                yield self._hold(rows, cells), cells

    def _numbers(self, cells: pd.DataFrame, key: str) -> pd.Series:
        if key == "time" and self.clock:
            return self.clock.seconds(cells)
        column = self._read[key]
        values = self._columns.numbers(column, cells)
        return values.mask(values.abs() >= _SCPI_OVERLOAD * (column.scale or 1.0))

    def _without_torn_cells(self, cells: pd.DataFrame, cut: int) -> pd.DataFrame:
        """A last line whose time is whole still ends the trace, with the readings before it."""
        if cut <= max(self._time_positions) or len(cells) < 2 or self._table.where:
            self.warnings.append(
                Notice("cut_short", "The last line is cut short, and is left out.")
            )
            return cells[:-1]
        sentence = "The last line is cut short, so the reading before it stands for it."
        self.warnings.append(Notice("cut_short", sentence))
        cells = cells.copy()
        for position in cells.columns[cut:]:
            cells.loc[cells.index[-1], position] = cells[position].iloc[-2]
        return cells

    def _hold(self, rows: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
        """Fill in a quantity that has a turn only every few rows, but never across an outage."""

        def empty(key: str) -> pd.Series:
            own = cells[self._read[key].position]
            blank = own.isna() if own.dtype.kind in "fiu" else as_text(own).str.strip("-") == ""
            return blank & rows["time"].notna()

        if self._held is None:
            self._held = {}
            for key in (key for key in _READINGS if key in rows):
                starts, stops = runs_of((empty(key) & (cells.count(axis="columns") > 1)).to_numpy())
                if len(starts) >= 3 and (stops - starts).sum() >= 0.3 * len(cells):
                    self._held[key] = int(np.median(stops - starts)) + 1
                    sentence = (
                        f"{self._table.headings[self._read[key].position]!r} is only on some rows. "
                        "Each reading also stands for the empty cells next to it."
                    )
                    self.warnings.append(Notice("held", sentence))
        for key, limit in self._held.items():
            rows[key] = rows[key].mask(empty(key), rows[key].bfill(limit=limit).ffill(limit=limit))
        return rows

    def _refuse_going_back(self, time_s: pd.Series, earlier_s: "array[float]") -> None:
        steps_s = np.diff(time_s, prepend=earlier_s[-1] if earlier_s else math.nan)
        for row in np.flatnonzero(steps_s < 0)[:1]:
            advice = self.labels.advice_at(len(earlier_s) + row) or (
                "Keep one recording to a file, in time order, with dates as in "
                "2025-01-31T13:05:00 if it passes midnight."
            )
            raise OpjouleError(
                f"{self._table.path}, line {time_s.index[row]}: time goes back by "
                f"{-steps_s[row]:.6g} s. {advice}"
            )

    def _refuse_unless_usable(self, time_s: Floats, unread: "array[int]") -> None:
        table = self._table
        if len(time_s) < 2:
            raise OpjouleError(
                f"{table.path} has fewer than two rows with a time in "
                f"{table.headings[self._read['time'].position]!r}. A time is a number, "
                "13:05:00.25 or 2025-01-31T13:05:00.25."
            )
        if len(unread) == len(time_s) and unread[0] in table.head.index:
            positions = (self._read[key].position for key in self._needed)
            cells = (f"{table.headings[at]} is {table.head[at][unread[0]]!r}" for at in positions)
            raise OpjouleError(
                f"{table.path} has no reading: on line {unread[0]}, {' and '.join(cells)}. Write "
                "each as a number, bare or with its whole unit, as in 400 mA."
            )
        if np.count_nonzero(time_s[1:] > time_s[:-1]) < min(2, len(time_s) - 1):
            raise OpjouleError(
                f"{table.path}: time stands still. Export the times with more digits."
            )


class _Marker:
    """Says on which rows COLUMN is high, or COLUMN=VALUE holds."""

    def __init__(self, table: UserTable, marker: str) -> None:
        name, _, value = (
            (marker, "", "") if fold(marker) in table.columns else marker.partition("=")
        )
        name, self._value, self._table = fold(name), fold(value), table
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
        text = fold(cell)
        if self._digit is not None:  # pandas took the digits for a number, and dropped its zeros
            text = text.removesuffix(".0").zfill(8)[self._digit]
        number = next(iter(readings(text).values()), None)
        if self._value:
            return text == self._value or number in readings(self._value).values()
        return text in _HIGH_WORDS if number is None else number > 0.5
