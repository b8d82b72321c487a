"""What a logger's file says twice, held against itself: its supply, power, totals and rate."""

import math
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.common.units import si_text
from opjoule.traces.export import HIGHEST_SUPPLY_V, LOWEST_SUPPLY_V, Options
from opjoule.traces.trace import runs_of

TOLERANCE = 0.1  # meters read voltage, current and power at different moments
_MAINS_V, _LEAST_POWER_FACTOR = 80.0, 0.3
_ROUNDING = 0.05  # of the highest power
_LEAST_ROWS = 3  # in a row; an edge or a spike between two readings parts them for fewer
_ONE_SIDED = 2 / 3
_SOME_ROWS, _PART_ROWS = 1 << 16, 1 << 21  # a long trace is checked in parts, to save memory


class _Sums(NamedTuple):
    """Of a total, which may count up or give each row's own amount, and of what it sums."""

    integral: float = 0.0  # of the rates
    counted: float = 0.0  # the total's gain
    summed: float = 0.0
    rounding: float = 0.0
    rises: int = 0
    falls: int = 0

    def agree(self, tolerance: float) -> bool:
        slack = tolerance * abs(self.integral) + self.rounding
        return any(
            abs(abs(self.integral) - abs(own)) <= slack for own in (self.counted, self.summed)
        )


def is_supply(voltage_v: Floats, current_a: Floats) -> bool:
    """False for the voltage across a sense resistor: it is tiny, or follows the current."""
    volts, amperes = _some(voltage_v, current_a)
    on = amperes > amperes.sum() / (100 * len(amperes) or 1)
    if on.any():
        ohms = volts[on] / amperes[on]
        if volts[on].std() > 0.1 * volts[on].mean() and ohms.std() < 0.02 * ohms.mean():
            return False
    return bool(volts.max(initial=0) >= LOWEST_SUPPLY_V)


def check_supply(rows: Mapping[str, Floats], heading: str, options: Options) -> Notice | None:
    """None if the voltage column is the supply, or else a warning that --voltage replaces it."""
    (volts,) = _some(rows["voltage"])
    level_v = float(np.quantile(volts, 0.9)) if len(volts) else math.nan
    reads = f"{heading!r} reads {si_text(level_v, 'V')}"
    if options.voltage and not abs(level_v / options.voltage - 1) < TOLERANCE:
        return Notice(
            "flag_voltage", f"{reads}, unlike --voltage {options.voltage:g}. The flag is used."
        )
    if len(volts) and not (
        options.voltage
        or (is_supply(rows["voltage"], rows["current"]) and level_v < HIGHEST_SUPPLY_V)
    ):
        raise OpjouleError(
            f"{options.trace}: {reads}, as across a sense resistor or in a wrong unit. Give the "
            "supply's, as in --voltage 3.3, or confirm it with --column "
            f"{shlex.quote(f'voltage={heading}')}."
        )
    return None


def check_product(
    path: Path, headings: Mapping[str, str], rows: Mapping[str, Floats], chosen: bool
) -> list[Notice]:
    """Hold the power against voltage × current. `chosen` says that --column names the power."""
    if not is_supply(rows["voltage"], rows["current"]):
        return []
    for part in _parts(len(rows["time"])):
        products_w = np.abs(rows["voltage"][part] * rows["current"][part])
        if not (
            apart := _disagreement(rows["time"][part], np.abs(rows["power"][part]), products_w)
        ):
            continue
        stated_w, product_w, where = apart
        found = (
            f"{headings['power']!r} averages {si_text(stated_w, 'W')}{where}, but voltage × "
            f"current gives {si_text(product_w, 'W')}"
        )
        mains = np.nanmax(rows["voltage"][part]) > _MAINS_V
        reactive = mains and _LEAST_POWER_FACTOR * product_w < stated_w < product_w
        if chosen or reactive or not _far_apart(stated_w, product_w):
            return [Notice("power_differs", f"{found}. The power column is used.")]
        current, power = (shlex.quote(f"{key}={headings[key]}") for key in ("current", "power"))
        raise OpjouleError(
            f"{path}: {found}. Check the meter's calibration and the units. Then choose "
            f"voltage × current with --column {current}, or the power with --column {power}."
        )
    return []


def check_totals(
    path: Path,
    headings: Mapping[str, str],
    rows: Mapping[str, Floats],
    tolerance: float,
    chosen: bool,
) -> tuple[bool, list[Notice]]:
    """Whether the meter's own energy or charge confirms the trace. Of several, one must agree."""
    confirmed, time_s = False, rows["time"]
    for ours, rate, unit in [("energy_used", "power", "J"), ("charge_used", "current", "C")]:
        keys = [key for key in rows if key.startswith(ours) and rate in rows]
        sums = {headings[key]: _sums(time_s, rows[key], rows[rate]) for key in keys}
        # What is left in a battery only falls, and some columns never move.
        telling = [(heading, each) for heading, each in sums.items() if each.counted and each.rises]
        if not telling or any(each.agree(tolerance) for each in sums.values()):
            confirmed |= bool(telling)
            continue
        heading, first = telling[0]
        found = (
            f"{rate} and time give {first.integral:.6g} {unit} where the meter's own {heading!r} "
            f"gives {first.summed if first.falls > 0.1 * len(time_s) else first.counted:.6g} {unit}"
        )
        if chosen or confirmed:
            sentence = f"The {found}. Check the units, unless that column belongs to another rail."
            return confirmed, [Notice("total_differs", sentence, column=heading)]
        raise OpjouleError(
            f"{path}: {found}. The trace is stretched against its times, has a wrong unit, or was "
            "edited. Export it again or correct a unit with --unit. If that column belongs to "
            "another rail, name the right power or current with --column."
        )
    return confirmed, []


def check_rate(path: Path, rate_hz: float, given_hz: float | None, fastest_hz: float) -> None:
    """Hold the rate that the times imply against the user's, or else its meter's fastest."""
    ratio = rate_hz / (given_hz or fastest_hz)
    if ratio > 1 + TOLERANCE or (given_hz and ratio < 1 - TOLERANCE):
        other = f"unlike --rate {given_hz:g}" if given_hz else f"over its meter's {fastest_hz:,.0f}"
        raise OpjouleError(
            f"{path}: its times imply {rate_hz:,.6g} samples a second, {other}. Give their unit, "
            "as in --unit time=s, or confirm the rate with --rate."
        )


def _disagreement(
    time_s: Floats, stated_w: Floats, product_w: Floats
) -> tuple[float, float, str] | None:
    """The mean of each power, over all rows if those differ, or else where they move unlike.

    Net energy is a departure from the usual level, so the tolerance applies to that departure.
    Noise, lag and averaging part the two columns as well, but to both sides in turn. A fault keeps
    them apart, on one side, for some rows on end.
    """
    if not (read := np.isfinite(stated_w + product_w)).any():
        return None
    time_s, stated_w, product_w = time_s[read], stated_w[read], product_w[read]
    if _far_apart(stated_w.mean(), product_w.mean()):
        return stated_w.mean(), product_w.mean(), ""
    excess_w = stated_w - product_w - np.median(stated_w - product_w)
    least_w = _ROUNDING * np.quantile(_some(stated_w, product_w), 0.999)
    off = np.abs(excess_w) > np.maximum(
        TOLERANCE * np.abs(product_w - np.median(product_w)), least_w
    )
    lasting = np.zeros(len(off), bool)
    for side in (off & (excess_w > 0), off & (excess_w < 0)):
        starts, stops = runs_of(side)
        lasting[side] = np.repeat(stops - starts >= _LEAST_ROWS, stops - starts)
    if abs(excess_w[lasting].sum()) <= _ONE_SIDED * np.abs(excess_w[off]).sum():
        return None
    where = f" on {lasting.sum():,} rows, the first at {time_s[lasting.argmax()]:.9g} s"
    return stated_w[lasting].mean(), product_w[lasting].mean(), where


def _far_apart(stated_w: float, product_w: float) -> bool:
    return bool(abs(stated_w - product_w) >= TOLERANCE * product_w > 0)


def _sums(time_s: Floats, values: Floats, rates: Floats) -> _Sums:
    parts = (_part_sums(time_s[p], values[p], rates[p]) for p in _parts(len(time_s)))
    return _Sums(*map(sum, zip(*parts, strict=True)))


def _part_sums(time_s: Floats, values: Floats, rates: Floats) -> _Sums:
    steps_s, gains, values, rates = np.diff(time_s), np.diff(values), values[1:], rates[1:]
    usable = np.isfinite(rates * gains)
    if not (moving := usable & (steps_s > 0)).any():
        return _Sums()
    usable &= steps_s <= 2.5 * np.median(steps_s[moving])  # gaps are judged elsewhere
    if (restarts := gains < -0.5 * np.abs(values - gains)).mean() < 0.01:
        usable &= ~restarts
    # A coarse counter moves in ticks, and a fine one is written to six digits.
    ticks = gains[gains > 0]
    tick = np.median(ticks) if len(ticks) and (gains[usable] == 0).mean() > 0.1 else 0.0
    rounding = 2 * tick + 1e-5 * np.nanmax(np.abs(values))
    amounts = float(steps_s[usable] @ rates[usable]), gains[usable].sum(), values[usable].sum()
    return _Sums(*amounts, rounding, len(ticks), int((gains < 0).sum()))


def _parts(rows: int) -> list[slice]:
    length = -(-rows // -(-rows // _PART_ROWS))
    return [slice(start, start + length) for start in range(0, rows, length)]


def _some(*columns: Floats) -> Floats:
    """The sizes of enough whole rows for a median."""
    some = np.abs([column[:: len(column) // _SOME_ROWS + 1] for column in columns])
    whole: Floats = some[:, np.isfinite(some).all(axis=0)]
    return whole
