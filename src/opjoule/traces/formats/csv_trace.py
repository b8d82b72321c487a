"""CSV of time with power, or with current and voltage: Joulescope, Nordic PPK2 or anyone's own.

A row is the mean of the interval that ends at its time, so the first row only starts the clock.
"""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError
from opjoule.tabular.table import UserTable, read_user_table
from opjoule.traces.export import Export
from opjoule.traces.formats import csv_checks, csv_clock
from opjoule.traces.formats.csv_columns import (
    EXPECTED,
    Column,
    choose_columns,
    is_header,
    unit_warning,
    witnesses,
)
from opjoule.traces.formats.csv_samples import Samples
from opjoule.traces.formats.options import Options
from opjoule.traces.glitches import mark_glitches
from opjoule.traces.pulses import marked_pulses
from opjoule.traces.trace import Trace

MAX_BYTES = 4_000_000_000
_JOULESCOPE_STATISTICS = {"time", "current", "voltage", "power", "charge", "energy"}
_PPK2 = {"timestamp(ms)", "current(ua)"}
_MONSOON_CURRENTS = {"main(ma)", "usb(ma)", "aux(ma)"}
_FASTEST_HZ = {"Nordic PPK2": 100e3, "Monsoon": 5e3, "Joulescope": 2e6}
_LARGEST_BARE_TIME = 1e11  # beyond any Unix time in seconds
_UNIX_TIME_S = 1e9
_SPREADSHEET_DAYS = (36_526, 73_051)  # the years 2000 to 2100, as a spreadsheet counts
_MOST_REPEATED_SHARE = 0.01


def read(
    path: Path, voltage_v: float | None, max_gap_s: float | None, chosen: Mapping[str, str]
) -> Export:
    """`read_with`, for the commonest options."""
    return read_with(path, Options(voltage_v, max_gap_s, columns=chosen))


def read_with(path: Path, options: Options) -> Export:
    table = read_user_table(
        path, lambda cells: is_header(cells, options.columns), EXPECTED, MAX_BYTES
    ).only(options.where)
    meter, columns = _format_of(table), choose_columns(table, options)
    warnings = []
    if options.voltage_v and "power" in columns:
        warnings.append("The file has its own power, so --voltage is unused.")
    if meter != "Joulescope":
        warnings += unit_warning(columns)
    others = witnesses(table, columns, options)
    if {*table.columns} >= _JOULESCOPE_STATISTICS:
        others["energy"] = Column("energy", 1.0)
    if unused := options.units.keys() - columns.keys() - others.keys():
        raise OpjouleError(
            f"--unit {min(unused)}=...: no column of {path} is read as that. Name it too, as in "
            f"--column {min(unused)}=ITS_HEADING."
        )

    samples = Samples(table, columns, others, options, meter)
    time_s, power_w = np.frombuffer(samples.times), np.frombuffer(samples.powers)
    warnings += samples.warnings
    if columns["time"].scale is None:
        _refuse_unless_seconds(path, time_s)
    wall_clock = time_s[0] > _UNIX_TIME_S or csv_clock.clock_parser(table, columns["time"].name)
    csv_clock.count_from_zero(time_s)
    too_fast = len(time_s) > 2 * _FASTEST_HZ["Monsoon"] * time_s[-1]
    if meter == "Monsoon" and too_fast and "time" not in options.units:
        time_s *= 1e3
        csv_clock.count_from_zero(time_s)
        warnings.append("Monsoon's software writes seconds under 'Time(ms)'. They are read so.")
    if not options.trust_readings:
        warnings += mark_glitches(time_s[1:], power_w[1:], zero_is_real=meter == "Nordic PPK2")
    warnings += samples.cross_check(time_s, power_w)
    warnings += _settle_times(time_s, power_w, samples, options.max_gap_s, bool(wall_clock))
    rate_hz = 1 / csv_clock.usual_step_s(time_s)
    warnings += csv_checks.check_rate(table, rate_hz, options.rate_hz, _FASTEST_HZ.get(meter))

    trace, high = Trace(0.0, time_s[1:], power_w[1:]), np.frombuffer(samples.marker, bool)[1:]
    return Export(
        meter,
        trace,
        warnings=warnings,
        columns={key: table.heading(columns[key].name) for key in samples.used},
        marks=marked_pulses(trace, high, options.marker) if options.marker else [],
        splits=samples.groups.splits(time_s, power_w),
    )


def _format_of(table: UserTable) -> str:
    names = {*table.columns}
    waveform = any(name.startswith(("js110-", "js220-", "js320-")) for name in names)
    if waveform or names >= _JOULESCOPE_STATISTICS:
        return "Joulescope"
    if "time(ms)" in names and names & _MONSOON_CURRENTS:
        return "Monsoon"
    return "Nordic PPK2" if names >= _PPK2 else "CSV"


def _refuse_unless_seconds(path: Path, times: Floats) -> None:
    first, last = times[0], times[-1]
    spreadsheet_days = _SPREADSHEET_DAYS[0] < first < _SPREADSHEET_DAYS[1] and last - first < 1
    if first > _LARGEST_BARE_TIME or spreadsheet_days:
        unit = (
            "days" if spreadsheet_days else "ms" if first < 1e14 else "us" if first < 1e17 else "ns"
        )
        raise OpjouleError(
            f"{path}: time runs from {first:.15g} to {last:.15g}, which may not be seconds. "
            f"Give the unit, as in --unit time={unit}."
        )


def _settle_times(
    time_s: Floats, power_w: Floats, samples: Samples, max_gap_s: float | None, wall_clock: bool
) -> list[str]:
    """Make the sample that ends each gap a missing one, and space out rows that share a time."""
    warnings = []
    limit_s = max_gap_s or csv_clock.gap_limit_s(time_s)
    gaps = csv_clock.steps_over(time_s, limit_s)
    shared = samples.repeated.count > _MOST_REPEATED_SHARE * len(time_s)
    if len(gaps) and not (max_gap_s or shared):
        ticks = csv_clock.skipped_ticks(time_s, gaps)
        counted = any(each.counted and each.agrees for each in samples.counters.values())
        whole_seconds = wall_clock and csv_clock.usual_step_s(time_s) == 1
        if len(ticks) and (counted or whole_seconds or csv_clock.evenly_spaced(ticks, len(time_s))):
            gaps = np.setdiff1d(gaps, ticks)
            if not counted:
                warnings.append(
                    f"The times skip their last digit on {len(ticks):,} of {len(time_s):,} rows. "
                    "That is taken for rounding; if those rows were lost, lower --max-gap."
                )
    if len(gaps):
        longest = gaps[np.argmax(time_s[gaps] - time_s[gaps - 1])]
        found = "A gap" if len(gaps) == 1 else f"{len(gaps):,} gaps, the longest"
        warnings.append(
            f"{found} of {time_s[longest] - time_s[longest - 1]:.6g} s at "
            f"{time_s[longest - 1]:.9g} s. Steps over {limit_s:.3g} s count as missing samples; if "
            "the meter averaged over them, raise --max-gap."
        )
    if shared:
        spread = csv_clock.spread_shared_times(time_s, power_w, limit_s)
        treatment = "are spread evenly up to the next" if spread else "repeat it, and count once"
        warnings.append(f"Time stands still on {samples.repeated}. Rows of one time {treatment}.")
    power_w[gaps] = math.nan
    return warnings
