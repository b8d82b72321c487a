"""One pass over a CSV trace, which gathers its times and powers and checks them."""

import math
from array import array
from collections.abc import Mapping

import numpy as np
import pandas as pd

from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError
from opjoule.tabular.table import UserTable
from opjoule.traces.formats import csv_checks
from opjoule.traces.formats.csv_columns import Column
from opjoule.traces.formats.csv_groups import Groups
from opjoule.traces.formats.csv_product import Product
from opjoule.traces.formats.csv_rows import Rows
from opjoule.traces.formats.headings import COUNTED
from opjoule.traces.formats.options import Options

_JOULESCOPE_TOLERANCE, _COUNTER_TOLERANCE = 0.01, 0.1


class _Lines:
    """Counts lines with one fault, and names the first."""

    def __init__(self) -> None:
        self.count = self.first = 0

    def add(self, lines: pd.Index) -> None:
        self.first = self.first or next(iter(lines), 0)
        self.count += len(lines)

    def __str__(self) -> str:
        return f"line {self.first}" + (f" and {self.count - 1:,} more" if self.count > 1 else "")


class Samples:
    """`columns` give the power, and `others` are witnesses that must agree with it."""

    def __init__(
        self,
        table: UserTable,
        columns: Mapping[str, Column],
        others: Mapping[str, Column],
        options: Options,
        meter: str,
    ) -> None:
        self._table, self._options, self.used = table, options, list(columns)
        self._headings = {key: table.heading(c.name) for key, c in {**others, **columns}.items()}
        # These grow in place, where joining chunks would copy.
        self.times, self.powers, self.marker = array("d"), array("d"), bytearray()
        self.repeated, self._unread, self._untimed = _Lines(), _Lines(), _Lines()
        self._leaps, self._first_timed_line = _Lines(), 0
        self._product = Product()
        tolerance = _JOULESCOPE_TOLERANCE if meter == "Joulescope" else _COUNTER_TOLERANCE
        self.counters = {
            key: csv_checks.Counter(self._headings[key], quantity, tolerance)
            for key in others
            if (quantity := key.partition(" ")[0]) in COUNTED
        }
        self.warnings: list[str] = []
        trusted = options.trust_readings or meter != "CSV"  # the known meters write no error codes
        rows = Rows(table, {**others, **columns}, options.marker, trusted)
        self.groups = Groups(table, rows.positions, options.pool)
        for numbers, cells in rows:
            if (untimed := numbers["time"].isna()).any():
                self._untimed.add(numbers.index[untimed])
                numbers = numbers[~untimed]
            if len(numbers):
                self._add(
                    numbers, cells if len(cells) == len(numbers) else cells.loc[numbers.index]
                )
        self.warnings += rows.warnings[:5]
        self._check()

    def cross_check(self, time_s: Floats, power_w: Floats) -> list[str]:
        """Hear the witnesses, once the readings that are a meter's faults are missing."""
        table, chosen = self._table, self._options.columns.keys()
        warnings = self._product.check(table, self._headings, "power" in chosen, time_s, power_w)
        settled = bool(chosen & {"power", "current"})
        return warnings + csv_checks.check_counters(table, self.counters.values(), settled)

    def _add(self, rows: pd.DataFrame, cells: pd.DataFrame) -> None:
        self._first_timed_line = self._first_timed_line or rows.index[0]
        time_s, power_w = rows["time"].to_numpy(), self._power_w(rows)
        self.groups.add(cells, time_s, power_w, rows.get("voltage"))
        steps_s = np.diff(time_s, prepend=self.times[-1] if self.times else math.nan)
        if (backwards := steps_s < 0).any():
            line = rows.index[backwards][0]
            advice = self.groups.advice_at(line) or (
                "Keep one recording to a file, in time order, with dates as in "
                "2025-01-31T13:05:00 if it passes midnight."
            )
            raise OpjouleError(
                f"{self._table.path}, line {line}: time goes back by "
                f"{-steps_s[backwards][0]:.6g} s. {advice}"
            )
        self.repeated.add(rows.index[steps_s == 0])
        self._unread.add(rows.index[np.isnan(power_w)])
        self._leaps.add(csv_checks.leaps(rows))
        given_v = None if "voltage" in rows else self._options.voltage_v
        self._product.add(rows.assign(voltage=given_v) if given_v else rows)
        for key, counter in self.counters.items():
            rates = power_w if counter.quantity == "energy" else rows.get("current", math.nan)
            counter.add(steps_s, np.broadcast_to(rates, len(rows)), rows[key].to_numpy())
        self.times.frombytes(time_s.tobytes())
        self.powers.frombytes(power_w.tobytes())
        if "marker" in rows:
            self.marker += rows["marker"].to_numpy(bool).tobytes()

    def _power_w(self, rows: pd.DataFrame) -> Floats:
        if "voltage" in self.used and not self.times:
            heading = self._headings["voltage"]
            own, warnings = csv_checks.supply_warnings(self._table, heading, rows, self._options)
            self.warnings += warnings
            self.used = [key for key in self.used if own or key != "voltage"]
        if "power" in self.used:
            power = rows["power"]
        else:
            volts = rows["voltage"] if "voltage" in self.used else self._options.voltage_v
            power = rows["current"] * volts
        if "shunt" in rows and (zero := power == 0).any() and not self._options.trust_readings:
            # A chip that lost its calibration reports no current, while its shunt still shows it.
            shunt = rows["shunt"].abs()
            power = power.mask(zero & (shunt > shunt[~zero].median() / 2))
        power_w: Floats = power.to_numpy()
        return power_w

    def _check(self) -> None:
        table = self._table
        if len(self.times) < 2:
            raise OpjouleError(
                f"{table.path} has fewer than two rows with a time in {self._headings['time']!r}. "
                "A time is a bare number, 13:05:00.25 or 2025-01-31T13:05:00.25."
            )
        if self._unread.count == len(self.times) and self._unread.first in table.head.index:
            row = table.head.loc[self._unread.first]
            headings = (self._headings[key] for key in self.used[1:])
            cells = (f"{each} is {row.iloc[table.position(each)]!r}" for each in headings)
            raise OpjouleError(
                f"{table.path} has no reading: on line {row.name}, {' and '.join(cells)}. Write "
                "each as a number, bare or with its whole unit, as in 400 mA."
            )
        if 0 < self._untimed.first < self._first_timed_line:
            raise OpjouleError(
                f"{table.path}, line {self._untimed.first}: the first reading has no time, and "
                "windows count from it. Correct or remove that line."
            )
        if len(self.times) - self.repeated.count < min(3, len(self.times)):
            raise OpjouleError(
                f"{table.path}: time stands still on {self.repeated}. Export the times with more "
                "digits."
            )
        if self._leaps.count:
            self.warnings.append(
                f"{self._headings['voltage']!r} is over twice its usual level on {self._leaps}. "
                "Unless the supply changed, the meter failed there: choose windows without them."
            )
        if self._untimed.count:
            self.warnings.append(f"There is no time on {self._untimed}, left out.")
        if self._unread.count:
            self.warnings.append(
                f"There is no reading on {self._unread}: a cell is empty or unreadable, or the "
                "meter's own figures show it to be wrong."
            )
