"""CSV of time with power, or with current and voltage: Joulescope, PPK2, Monsoon or anyone's own.

A row is the mean of the interval that ends at its time, so the first row only starts the clock.
The rows are read chunk after chunk into arrays in SI, so that the file's text is never held.
"""

import math
import re
from array import array
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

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
_STATED_RATE = re.compile(
    r"sampl\w*[ _]?(?:rate|freq\w*)[\s:=,;\"]*(\d+(?:\.\d+)?) ?([km]?)(?:hz|sps|sa?/s)"
)
# A Joulescope's headings state no unit. Those of a waveform end in a letter, as "JS220-0415.i".
_JOULESCOPE_UNITS = {"time": "s", "current": "A", "voltage": "V", "power": "W", "energy": "J"}
_JOULESCOPE_LETTERS = {"i": "A", "v": "V", "p": "W"}
_JOULESCOPE_TOLERANCE = 0.01
_SCPI_OVERLOAD = 9e37  # bench meters write 9.9E37 when over range, and 9.91E37 for no reading
_UNIX_TIME_S = 1e9
_ALL_PINS = "d0-d7"  # Power Profiler's column of eight digits
_HIGH_WORDS = {"true", "high", "on", "yes", "x"}  # X: the pin changed within the sample


def read(path: Path, options: Options) -> Export:
    flags: dict[str, Any] = options.model_dump(include={"column", "unit", "where"})
    needs = [("time",), ("power", "current")]
    columns = open_columns(path, needs, offered=TRACE_COLUMNS, max_bytes=MAX_BYTES, **flags)
    meter, columns.table = _meter_of(columns.table)
    table, used = columns.table, _columns_to_use(columns, options.voltage)
    read = _witnesses(columns, used) | used
    if unused := {key.lower() for key in options.unit} & TRACE_COLUMNS.keys() - read.keys():
        raise OpjouleError(
            f"--unit {min(unused)}=...: no column of {path} is read as that. Name it too, as in "
            f"--column {min(unused)}=ITS_HEADING."
        )
    prefix = "" if table.header_line else "column "
    headings = {key: prefix + table.headings[column.position] for key, column in read.items()}
    reader = _Reader(columns, read, options)
    rows, warnings = reader.read([key for key in used if key != "time"]), reader.warnings

    time_s = rows["time"]
    wall_clock = bool(reader.clock or time_s[0] > _UNIX_TIME_S)
    timing.count_from_zero(time_s)
    too_fast = len(time_s) > 2 * _FASTEST_HZ["Monsoon"] * time_s[-1]
    if meter == "Monsoon" and too_fast and "time" not in columns.units:
        time_s *= 1e3
        timing.count_from_zero(time_s)
        sentence = "Monsoon's software writes seconds under 'Time(ms)'. They are read so."
        warnings.append(Notice("monsoon_seconds", sentence))

    asks = "voltage" in used and "voltage" not in columns.chosen
    if asks and (flag_wins := cross_checks.check_supply(rows, headings["voltage"], options)):
        warnings.append(flag_wins)
        del used["voltage"], rows["voltage"]
    elif options.voltage and used.keys() & {"power", "voltage"}:
        warnings.append(Notice("unused_flag", "The file gives the power, so --voltage is unused."))
    source = rows["power" if "power" in used else "current"]
    if not options.trust_readings:
        warnings += _mark_faults(rows, read, source, writes_codes=meter == "CSV")
    own_v = rows.get("voltage")
    if options.voltage:
        rows.setdefault("voltage", np.broadcast_to(options.voltage, len(time_s)))
    if "power" not in used:  # in place if no total needs the current, as a trace may fill memory
        spare = None if any(key.startswith("charge") for key in rows) else source
        rows["power"] = np.multiply(source, rows["voltage"], out=spare)
    power_w = rows["power"]
    splits = reader.labels.splits(time_s, power_w, own_v)
    if not options.trust_readings:
        if "voltage" in used and not (splits or options.pool):  # those may be other rails
            warnings += faults.mark_leaps(time_s, rows["voltage"], power_w)
        warnings += faults.mark_glitches(time_s[1:], power_w[1:], zero_is_real=meter == ppk2.NAME)

    if "power" in used and rows.keys() >= {"current", "voltage"}:
        warnings += cross_checks.check_product(path, headings, rows, "power" in columns.chosen)
    tolerance = _JOULESCOPE_TOLERANCE if meter == "Joulescope" else cross_checks.TOLERANCE
    settled = bool(columns.chosen.keys() & {"power", "current"})
    counted, remarks = cross_checks.check_totals(path, headings, rows, tolerance, settled)
    warnings += remarks + timing.settle_times(time_s, power_w, options.max_gap, counted, wall_clock)
    rate_hz = 1 / timing.usual_step_s(time_s)
    fastest_hz = _FASTEST_HZ.get(meter, math.inf)
    if stated := _STATED_RATE.search(table.preamble().lower()):
        fastest_hz = float(stated[1]) * {"": 1, "k": 1e3, "m": 1e6}[stated[2]] or math.inf
    cross_checks.check_rate(path, rate_hz, options.rate, fastest_hz)

    trace, high = Trace(0.0, time_s[1:], power_w[1:]), np.frombuffer(reader.high, bool)[1:]
    return Export(
        meter,
        trace,
        warnings=warnings,
        columns={key: headings[key] for key in used},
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
        flagged = voltage_v and "voltage" not in named
        if voltage := _sole(columns, "voltage") if flagged else columns.find("voltage"):
            used["voltage"] = voltage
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
    rows: Mapping[str, Floats], read: Mapping[str, Column], source: Floats, writes_codes: bool
) -> list[Notice]:
    """The faults that show in the columns as they were written, before any is multiplied."""
    time_s, warnings = rows["time"], []
    for key in (key for key in _READINGS if key in rows and writes_codes):
        scale = read[key].scale or 1.0
        warnings += faults.mark_register_faults(time_s, rows[key], scale, key != "voltage", source)
    if "shunt" in rows:
        warnings += faults.mark_lost_calibration(time_s, source, rows["shunt"])
    current = [rows["current"]] if rows.keys() >= {"power", "current"} else []
    return warnings + faults.mark_frozen(time_s, source, *current)


class _Reader:
    """One pass over the rows, which gathers each column that is read, and the marker and labels."""

    def __init__(self, columns: Columns, read: Mapping[str, Column], options: Options) -> None:
        self._columns, self._table, self._read = columns, columns.table, read
        time = read["time"].position
        self.clock = Clock(self._table, time) if holds_times(self._table.head[time]) else None
        self._marker = _marker(self._table, options.marker) if options.marker else None
        self._positions = {at for column in read.values() for at in column.positions}
        self._positions |= {*(self.clock.positions if self.clock else ())}
        self._positions |= {self._marker[0]} if self._marker else set()
        self._held: dict[str, int] | None = None  # a quantity -> over how many empty cells
        self.labels = Labels(self._table, self._positions, options.pool)
        self.high = bytearray()  # the marker's state
        self.warnings: list[Notice] = []

    def read(self, needed: list[str]) -> dict[str, Floats]:
        """By key, the numbers of the rows that have a time. Each should have those `needed`."""
        path, gathered = self._table.path, {key: array("d") for key in self._read}
        times, untimed, unread = gathered["time"], array("q"), array("q")
        for cells in self._whole_chunks():
            rows = self._hold(pd.DataFrame({k: self._numbers(cells, k) for k in gathered}), cells)
            if (timeless := rows["time"].isna()).any():
                untimed.extend(rows.index[timeless & rows.notna().any(axis="columns")])
                rows, cells = rows[~timeless], cells[~timeless]
            if untimed and len(rows) and not times and untimed[0] < rows.index[0]:
                raise OpjouleError(
                    f"{path}, line {untimed[0]}: the first reading has no time, and windows count "
                    "from it. Correct or remove that line."
                )
            steps_s = np.diff(rows["time"], prepend=times[-1] if times else math.nan)
            for line in rows.index[steps_s < 0]:
                raise OpjouleError(
                    f"{path}, line {line}: time goes back by {-steps_s[steps_s < 0][0]:.6g} s. "
                    "Choose one recording with --where COLUMN=VALUE, or keep one to a file, with "
                    "dates as in 2025-01-31T13:05:00 if it passes midnight."
                )
            unread.extend(rows.index[rows[needed].isna().any(axis="columns")])
            self.labels.add(cells)
            for key, values in gathered.items():  # these grow in place, where joining would copy
                values.frombytes(rows[key].to_numpy(float).tobytes())
            if self._marker:
                states, is_high = cells[self._marker[0]], self._marker[1]
                high = [state for state in states.dropna().unique() if is_high(fold(str(state)))]
                self.high += states.isin(high).to_numpy(bool).tobytes()
        numbers = {key: np.frombuffer(values) for key, values in gathered.items()}
        moves = np.count_nonzero(numbers["time"][1:] > numbers["time"][:-1])
        if moves < (1 if len(times) < 3 else 2):
            raise OpjouleError(
                f"{path} has too few different times in {self._read['time'].name!r}. A time is a "
                "number, 13:05:00.25 or 2025-01-31T13:05:00.25, with enough digits to move."
            )
        for what, lines in {"time": untimed, "reading": unread}.items():
            if lines:
                more = f" and {len(lines) - 1:,} more" if len(lines) > 1 else ""
                sentence = (
                    f"There is no {what} on line {lines[0]}{more}: a cell is empty or unreadable."
                )
                self.warnings.append(Notice(f"no_{what}", sentence, line=lines[0]))
        return numbers

    def _whole_chunks(self) -> Iterator[pd.DataFrame]:
        cut = self._table.cut_from()
        for cells, following in pairwise(chain(self._table.chunks(), [None])):
            assert cells is not None
            if following is None and cut is not None and cut <= max(self._positions):
                self.warnings.append(
                    Notice("cut_short", "The last line is cut short, and is left out.")
                )
                cells = cells[:-1]
            if len(cells):
                yield cells

    def _numbers(self, cells: pd.DataFrame, key: str) -> pd.Series:
        if key == "time" and self.clock:
            return self.clock.seconds(cells)
        values = self._columns.numbers(self._read[key], cells)
        return values.mask(values.abs() >= _SCPI_OVERLOAD * (self._read[key].scale or 1.0))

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


def _marker(table: UserTable, marker: str) -> tuple[int, Callable[[str], bool]]:
    """The position of the column in COLUMN or COLUMN=VALUE, and whether a folded cell is high."""
    name, _, value = (marker, "", "") if fold(marker) in table.columns else marker.partition("=")
    name, value = fold(name), fold(value)
    if name == _ALL_PINS and not value:
        raise OpjouleError(f"--marker {marker}: name one pin, as in --marker D0.")
    packed = (
        name not in table.columns and _ALL_PINS in table.columns and re.fullmatch("d[0-7]", name)
    )

    def is_high(cell: str) -> bool:
        if packed:  # pandas took the digits for a number, and dropped its zeros
            cell = cell.removesuffix(".0").zfill(8)[int(name[1])]
        number = next(iter(readings(cell).values()), None)
        if value:
            return cell == value or number in readings(value).values()
        return cell in _HIGH_WORDS if number is None else number > 0.5

    return table.position(_ALL_PINS if packed else name), is_high
