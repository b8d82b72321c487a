"""What a CSV trace says twice, held against itself."""

import math
import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError
from opjoule.common.units import si_text
from opjoule.tabular.table import UserTable
from opjoule.traces.formats.headings import COUNTED
from opjoule.traces.formats.options import Options

_LOWEST_SUPPLY_V, _HIGHEST_SUPPLY_V = 0.4, 500.0
TOLERANCE = 0.1  # meters read voltage, current and power at different moments
_STATED_RATE = re.compile(
    r"sampl\w*[ _]?(?:rate|freq\w*)[\s:=,;\"]*(\d+(?:\.\d+)?) ?([km]?)(?:hz|sps|sa?/s)", re.I
)


def is_supply(rows: pd.DataFrame) -> bool:
    """False for the voltage across a sense resistor: it is tiny, or follows the current."""
    on = rows[rows["current"].abs() > rows["current"].abs().mean() / 100]
    volts, ohms = on["voltage"].abs(), (on["voltage"] / on["current"]).abs()
    follows = volts.std() > 0.1 * volts.mean() and ohms.std() < 0.02 * ohms.mean()
    return bool(rows["voltage"].abs().max() >= _LOWEST_SUPPLY_V and not follows)


def leaps(rows: pd.DataFrame) -> pd.Index:
    """The lines where the supply is over twice its usual level, as when a read gives all ones."""
    usual_v = rows["voltage"].median() if "voltage" in rows and rows["voltage"].any() else 0.0
    return (
        rows.index[rows["voltage"] > 2 * usual_v] if usual_v >= _LOWEST_SUPPLY_V else rows.index[:0]
    )


def supply_warnings(
    table: UserTable, heading: str, rows: pd.DataFrame, options: Options
) -> tuple[bool, list[str]]:
    """Whether the voltage column is the one to multiply the current by, and what to say of it."""
    level_v, flag_v = rows["voltage"].abs().quantile(0.9), options.voltage_v
    reads = f"{heading!r} reads {si_text(level_v, 'V')}"
    chosen = "voltage" in options.columns
    if flag_v and not chosen and not abs(level_v / flag_v - 1) < TOLERANCE:
        return False, [f"{reads}, unlike --voltage {flag_v:g}. The flag is used."]
    warnings = ["The file has its own voltage, so --voltage is unused."] if flag_v else []
    if not (is_supply(rows) or chosen or flag_v or math.isnan(level_v)):
        raise OpjouleError(
            f"{table.path}: {reads}, like the voltage across a sense resistor. Give the supply's, "
            f"as in --voltage 3.3, or confirm it with --column {shlex.quote(f'voltage={heading}')}."
        )
    if level_v < _LOWEST_SUPPLY_V or level_v > _HIGHEST_SUPPLY_V:
        warnings.append(f"{reads}, which is implausible for a supply. Check --unit voltage=UNIT.")
    return True, warnings


@dataclass
class Counter:
    """A column of energy or charge against the integral of the power or the current.

    It may count up, or give each row's own amount. Amounts are in joules or coulombs.
    """

    heading: str
    quantity: str
    tolerance: float
    integrated: float = 0.0
    counted: float = 0.0
    summed: float = 0.0
    rounding: float = 0.0
    counts_up: bool = True
    rises: bool = False  # what is left in a battery only falls, and some columns never move

    def add(self, steps_s: Floats, rates: Floats, values: Floats) -> None:
        gains = np.diff(values, prepend=math.nan)
        usable = np.isfinite(steps_s * rates * gains)
        if not (moving := usable & (steps_s > 0)).any():
            return
        usable &= steps_s <= 2.5 * np.median(steps_s[moving])  # gaps are judged elsewhere
        if (restarts := gains < -0.5 * np.abs(values - gains)).mean() < 0.01:
            usable &= ~restarts
        self.counts_up &= bool((gains < 0).mean() < 0.1)
        self.integrated += float(steps_s[usable] @ rates[usable])
        self.counted += gains[usable].sum()
        self.summed += values[usable].sum()
        # A coarse counter moves in ticks, and a fine one is written to six digits.
        ticks = gains[gains > 0]
        self.rises |= bool(len(ticks))
        coarse = len(ticks) and (gains[usable] == 0).mean() > 0.1
        tick = float(np.median(ticks)) if coarse else 0.0
        self.rounding = max(self.rounding, 2 * tick + 1e-5 * np.nanmax(np.abs(values)))

    @property
    def agrees(self) -> bool:
        slack = self.tolerance * abs(self.integrated) + self.rounding
        amounts = (self.counted, self.summed)
        return any(abs(abs(self.integrated) - abs(amount)) <= slack for amount in amounts)


def check_counters(table: UserTable, counters: Collection[Counter], chosen: bool) -> list[str]:
    """Of several columns of one quantity, such as one for each rail, one must be the trace's."""
    for quantity, (rate, unit) in COUNTED.items():
        alike = [counter for counter in counters if counter.quantity == quantity]
        telling = [counter for counter in alike if counter.counted and counter.rises]
        if not telling:
            continue
        if any(counter.agrees for counter in alike):
            chosen = True  # the energy is confirmed, whatever the charge says
            continue
        first = telling[0]
        own = first.counted if first.counts_up else first.summed
        found = (
            f"{rate} and time give {first.integrated:.6g} {unit} where the meter's own "
            f"{first.heading!r} gives {own:.6g} {unit}"
        )
        if chosen:
            return [f"The {found}. Check the units, unless that column belongs to another rail."]
        raise OpjouleError(
            f"{table.path}: {found}. The trace is stretched against its times, has a wrong unit, "
            "or was edited. Export it again or correct a unit with --unit. If that column belongs "
            "to another rail, name the right power or current with --column."
        )
    return []


def check_rate(
    table: UserTable, rate_hz: float, given_hz: float | None, fastest_hz: float | None
) -> list[str]:
    """The rate that the times imply, against the user's, the file's own and its meter's fastest."""
    found = f"its times imply {rate_hz:,.6g} samples a second"
    advice = "Their unit may be wrong: give another, as in --unit time=s."
    if given_hz:
        if abs(rate_hz / given_hz - 1) > TOLERANCE:
            raise OpjouleError(f"{table.path}: {found}, unlike --rate {given_hz:g}. {advice}")
        return []
    stated = _STATED_RATE.search(table.preamble())
    stated_hz = stated and float(stated[1]) * {"": 1, "k": 1e3, "m": 1e6}[stated[2].lower()]
    if (meter_hz := stated_hz or fastest_hz) and rate_hz > meter_hz * (1 + TOLERANCE):
        raise OpjouleError(
            f"{table.path}: {found}, and its meter takes {meter_hz:,.6g}. {advice} If they are "
            "right, confirm the rate with --rate."
        )
    if stated_hz and rate_hz < stated_hz * (1 - TOLERANCE):
        return [f"The file states {stated_hz:,.6g} Hz, but {found}. {advice}"]
    if not 1e-3 < rate_hz < 2.1e6:
        return [f"For a meter, it is implausible that {found}. {advice}"]
    return []
