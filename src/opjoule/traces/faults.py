"""Readings that are a meter's faults and not a board's power. Each is made a missing sample."""

import math
import re
from collections.abc import Sequence

import numpy as np

from opjoule.common.arrays import Floats
from opjoule.common.notices import Notice
from opjoule.common.units import si_text
from opjoule.traces.export import LOWEST_SUPPLY_V
from opjoule.traces.trace import Flags, Indices, runs_of

_REGISTER_END = re.compile(r"3276[78]|65535|214748364[78]|4294967295")  # 16 and 32 bits
_REGISTERS = (2**16, 2**32)
_WRAP_DEPTH, _AT_THE_END = 1 / 256, 1 / 2048  # of a register
_LEAST_WRAP_W, _LEAST_WRAP_SHARE = 1e-4, 0.2  # below these, a negative reading is an offset
_SHORT_RUN, _LONE_SPIKE = 3, 100
_SOME_SAMPLES = 1 << 16
# How many times as long as its neighbours a frozen value lasts: where the meter's noise spans so
# many steps that it hardly ever repeats a value, and where it spans a few.
_FROZEN_FINE, _FROZEN_COARSE = 8, 20
_COMES_BACK = 1 / 8  # of a run's length; noise repeats a value too, but briefly
_NEIGHBOURS, _FEWEST_NEIGHBOURS, _MOST_JUDGED = 64, 12, 200


def mark_register_faults(
    time_s: Floats, values: Floats, scale: float, signed: bool, marked: Floats
) -> list[Notice]:
    """Error codes and wraps in a column, whose numbers as written are `values` / `scale`.

    They are also marked in `marked`, since a logger may have multiplied them into its power.
    """
    warnings = []
    for code in _error_codes(values, scale):
        what = f"{code / scale:.10g}, which looks like a meter's error code or full scale"
        warnings += _mark("error_code", what, time_s, marked, found := values == code)
        values[found] = math.nan
    if signed and (least := _wrapped_from(values)):
        what = "small negative ones, from a register that was read as unsigned"
        warnings += _mark("wrapped", what, time_s, marked, values > least)
    return warnings


def mark_lost_calibration(time_s: Floats, values: Floats, shunt: Floats) -> list[Notice]:
    """A chip that lost its calibration reports no current, while its shunt still shows it."""
    zero = values == 0
    if not zero.any() or not len(others := np.abs(shunt[~zero & np.isfinite(shunt)])):
        return []
    lost = zero & (np.abs(shunt) > np.median(others) / 2)
    return _mark("zeros", "zero, while the shunt shows a current", time_s, values, lost)


def mark_leaps(time_s: Floats, voltage_v: Floats, power_w: Floats) -> list[Notice]:
    """A read that gives all ones makes the supply leap."""
    some_v = voltage_v[:: len(voltage_v) // _SOME_SAMPLES + 1]
    if not len(on_v := some_v[some_v > LOWEST_SUPPLY_V]):
        return []
    leaps = voltage_v > 2 * np.median(on_v)
    return _mark("supply_leap", "at over twice the usual voltage", time_s, power_w, leaps)


def mark_glitches(time_s: Floats, power_w: Floats, zero_is_real: bool) -> list[Notice]:
    """Powers that a running board cannot draw.

    Small negative readings are noise around a sleeping board's current, and stay.
    """
    some_w = power_w[:: len(power_w) // _SOME_SAMPLES + 1]
    positive_w = some_w[some_w > 0]
    if not len(positive_w):
        return []
    noise_w = float(np.nanmedian(np.abs(np.diff(some_w, append=some_w[-1]))))
    floor_w = -max(_LEAST_WRAP_SHARE * np.quantile(positive_w, 0.999), 8 * noise_w, _LEAST_WRAP_W)
    what = "far below zero, as after an overflow or with the meter the wrong way round"
    warnings = _mark("negative", what, time_s, power_w, power_w < floor_w)
    top_w = np.nanmax(power_w)
    spikes = np.count_nonzero(near_top := power_w > top_w / _LONE_SPIKE)
    if spikes == 1 and len(positive_w) > _SHORT_RUN:
        warnings += _mark("spike", f"over {_LONE_SPIKE} times any other", time_s, power_w, near_top)
    elif spikes <= _SHORT_RUN < len(positive_w) / 2:  # a sleeping board may wake as briefly
        sentence = (
            f"{spikes} readings are far above all others, up to {si_text(top_w, 'W')}. They are "
            "kept, but may be a meter's faults. Look at --plot."
        )
        warnings.append(Notice("spikes_kept", sentence))
    starts, stops = runs_of(zeros := power_w == 0)
    if not len(starts) or zero_is_real or _fades_to_zero(positive_w, stops - starts, noise_w):
        return warnings
    sleeps = len(starts) >= 3 and np.median(stops - starts) >= _SHORT_RUN
    if sleeps or (starts[0] == 0 and len(starts) <= 2):
        sentence = (
            f"{zeros.mean():.1%} of the readings are exactly zero. The board is taken to be "
            "off there, or asleep below the meter's resolution."
        )
        return [*warnings, Notice("zeros_kept", sentence)]
    return warnings + _mark(
        "zeros", "exactly zero, as after a meter's reset", time_s, power_w, zeros
    )


def mark_frozen(time_s: Floats, values: Floats, *others: Floats) -> list[Notice]:
    """Where `values` froze, or any of the `others`, from which a logger may have computed them."""
    frozen = np.zeros(len(values), bool)
    for start, stop in (run for each in (values, *others) for run in frozen_runs(each)):
        frozen[start:stop] = True
    return _mark("frozen", "frozen, as a noisy meter repeats one value", time_s, values, frozen)


def frozen_runs(values: Floats) -> list[tuple[int, int]]:
    """The slices in which a meter repeats one value, although its noise allows no such thing.

    A value that comes back is a level of the board's. So is one that the readings beside it do
    not surround, such as a sleep below the meter's resolution. A trace with no noise has none.
    """
    held = values[1:] == values[:-1]
    for shift in (1, 2, 3):  # until it says that the next _FROZEN_FINE values are equal
        held = held[shift:] & held[:-shift]
    starts, stops = runs_of(held)
    stops = stops + _FROZEN_FINE - 1
    if not len(starts):
        return []
    levels, lengths, found = values[starts], stops - starts, []
    inside = np.flatnonzero((np.nanmin(values) < levels) & (levels < np.nanmax(values)))
    for run in inside[np.argsort(-lengths[inside])][:_MOST_JUDGED]:
        start, stop, level = int(starts[run]), int(stops[run]), levels[run]
        if level == 0 or np.sum(lengths[levels == level] > _COMES_BACK * lengths[run]) > 1:
            continue
        reach = min(_NEIGHBOURS * (stop - start) // _FROZEN_FINE, _SOME_SAMPLES)
        sides = values[max(start - reach, 0) : start][::-1], values[stop : stop + reach]
        if any(_rules_out(side, level, stop - start) for side in sides):
            found.append((start, stop))
    return sorted(found)


def _rules_out(side: Floats, value: float, length: int) -> bool:
    """Whether the readings on one side, nearest first, are too noisy for so long a repeat."""
    side = side[np.isfinite(side)]
    changes = np.flatnonzero(np.diff(side, prepend=math.nan))[:_NEIGHBOURS]
    if len(changes) < _FEWEST_NEIGHBOURS:
        return False
    readings, usual_length = side[changes], changes[-1] / (len(changes) - 1)
    turns = np.diff(np.sign(np.diff(readings))) != 0  # noise turns at two readings in three
    distinct = len(np.unique(readings))
    if turns.mean() < 0.4:
        return False
    if distinct > 0.9 * len(readings):
        return bool(length >= _FROZEN_FINE * usual_length)
    surrounded = min((readings < value).sum(), (readings > value).sum()) >= 2
    if distinct < 8:  # noise of about one step rests far longer at some levels than at others
        usual_length = np.diff(changes).max()
    return bool(surrounded and length >= _FROZEN_COARSE * usual_length)


def _mark(code: str, what: str, time_s: Floats, values: Floats, found: Flags) -> list[Notice]:
    if not found.any():
        return []
    values[found], times_s = math.nan, time_s[found]
    count, first_s = len(times_s), float(times_s[0])
    sentence = (
        f"{count:,} of the readings, the first at {first_s:.9g} s, {'is' if count == 1 else 'are'} "
        f"{what}. They count as missing, unless you pass --trust-readings."
    )
    return [Notice(code, sentence, count=count, first_s=first_s, what=what, times_s=times_s)]


def faults_within(warnings: Sequence[Notice], start_s: float, end_s: float) -> list[str]:
    """A sentence for each fault that the warnings place in a window."""
    return [
        f"They are {warning.fields['what']}."
        for warning in warnings
        if np.ptp(np.searchsorted(warning.fields.get("times_s", []), [start_s, end_s], "right"))
    ]


def _error_codes(values: Floats, scale: float) -> list[float]:
    """The highest and lowest readings, if they are such as -9999 or 65535 and stand apart."""
    codes, read = [], np.isfinite(values)
    for extreme in {np.nanmin(values), np.nanmax(values)} if read.any() else ():
        digits = re.sub(r"\D", "", f"{extreme:.9e}".partition("e")[0]).rstrip("0")
        nines, failed = (
            re.fullmatch("9{3,}", digits),
            math.isclose(extreme, -scale),
        )  # a read gave -1
        if not (nines or failed or _REGISTER_END.fullmatch(digits)):
            continue
        held = values == extreme
        others, count = read & ~held, np.count_nonzero(held)
        least, most = (
            values.min(where=others, initial=math.inf),
            values.max(where=others, initial=0),
        )
        if failed:
            apart = least > 10 * scale
        elif extreme < 0:
            apart = extreme < -10 * scale and extreme < 2 * least
        elif nines:  # 9.99 is a reading like any other, and 999 too if it comes as like bursts
            lengths = np.diff(runs_of(held), axis=0)[0]
            bursts = len(lengths) > 1 and np.median(lengths) >= max(_SHORT_RUN, 0.8 * lengths.max())
            apart = extreme > max(2 * most, 998 * scale) and not bursts
        else:  # a full scale that is reached again is a clipped reading
            apart = extreme > most * (1 if count > 1 else 2)
        if apart and others.any() and (extreme < 0 or np.count_nonzero(others) > count):
            codes.append(float(extreme))
    return codes


def _wrapped_from(values: Floats) -> float | None:
    """The level above which readings are small negative ones, from a register read as unsigned.

    They huddle at the register's end, and the rest lie in its lower half. The end is known by its
    digits, as in 6553.4, or by the size of one count where the rest come right down to zero.
    """
    read = np.isfinite(values)
    least, top = values.min(where=read, initial=math.inf), values.max(where=read, initial=0)
    if not 0 <= least < top / 2:
        return None
    if values.min(where=values > top / 2, initial=top) < top * (1 - _WRAP_DEPTH):
        return None
    some = values[:: len(values) // _SOME_SAMPLES + 1]
    steps = np.diff(np.unique([least, top, *some[np.isfinite(some)]]))
    count = steps[steps < 1.5 * steps.min()].mean()  # as written, a count may be rounded either way
    for size in _REGISTERS:
        end = size * 10.0 ** round(math.log10(top) - math.log10(size))
        by_count = abs(top / count / size - 1) < (0.03 if least == 0 else _AT_THE_END)
        if by_count or -1e-6 < 1 - top / end < _AT_THE_END:
            return float(top / 2)
    return None


def _fades_to_zero(positive_w: Floats, lengths: Indices, noise_w: float) -> bool:
    """Whether other readings come down to zero, so that it is one value among its neighbours."""
    levels_w = np.unique(positive_w)
    resolution_w = np.diff(levels_w).min(initial=math.inf)
    near = levels_w[0] < noise_w or levels_w[0] <= min(2 * resolution_w, 0.2 * levels_w[-1])
    return bool(near and (len(lengths) >= 3 or (lengths.max() < _SHORT_RUN and len(levels_w) > 8)))
