"""Readings that are a meter's faults and not a board's power: error codes, wraps and dead zeros."""

import math
import re

import numpy as np

from opjoule.common.arrays import Floats
from opjoule.common.units import si_text
from opjoule.traces.pulses import Indices, runs_of

# The digits of error codes, and of the ends of 16-bit and 32-bit registers.
_CODE = re.compile(r"9{3,}|3276[78]|65535|214748364[78]|4294967295")
_SOME_SAMPLES = 1 << 16
_LEAST_WRAP_W, _LEAST_WRAP_SHARE = 1e-4, 0.2  # below these, a negative reading is an offset
_REGISTERS = (2**16, 2**32)
_WRAP_DEPTH, _AT_THE_END = 1 / 256, 1 / 2048  # of a register
_SHORT_RUN, _LONE_SPIKE = 3, 100


def error_codes(values: Floats, scale: float) -> list[float]:
    """The highest and lowest readings, if they are such as -9999 or 65535 and stand apart."""
    values = values[np.isfinite(values)]
    codes = []
    for extreme in {values.min(), values.max()} if len(values) else ():
        digits = re.sub(r"\D", "", f"{extreme:.9e}".partition("e")[0]).rstrip("0")
        failed = math.isclose(extreme, -scale)  # a read that returned -1
        if not (_CODE.fullmatch(digits) or failed):
            continue
        others = values[values != extreme]
        if not len(others):
            continue
        if failed:
            apart = others.min() > 10 * scale
        elif extreme > 0:
            clipped = digits[0] != "9" and len(others) < len(values) - 1
            apart = extreme > others.max() * (1 if clipped else 2) and len(others) > len(values) / 2
        else:
            apart = extreme < -10 * scale and extreme < 2 * others.min()
        if apart:
            codes.append(float(extreme))
    return codes


def wrapped_from(values: Floats) -> float | None:
    """The level above which readings are small negative ones, from a register read as unsigned.

    They huddle at the register's end, and the rest lie in its lower half. The end is known by its
    digits, as in 6553.4, or by the size of one count where the rest come right down to zero.
    """
    values = values[np.isfinite(values)]
    if not len(values) or not 0 <= values.min() < (top := float(values.max())) / 2:
        return None
    if values[values > top / 2].min() < top * (1 - _WRAP_DEPTH):
        return None
    steps = np.diff(np.unique(values))
    count = steps[steps < 1.5 * steps.min()].mean()  # as written, a count may be rounded either way
    for size in _REGISTERS:
        end = size * 10.0 ** round(math.log10(top) - math.log10(size))
        by_count = abs(top / count / size - 1) < (0.03 if values.min() == 0 else _AT_THE_END)
        if by_count or -1e-6 < 1 - top / end < _AT_THE_END:
            return top / 2
    return None


def mark_glitches(time_s: Floats, power_w: Floats, zero_is_real: bool) -> list[str]:
    """Make missing the readings that a running board cannot draw, and return the warnings.

    Small negative readings are noise around a sleeping board's current, and stay.
    """
    some_w = power_w[:: len(power_w) // _SOME_SAMPLES + 1]
    positive_w = some_w[some_w > 0]
    if not len(positive_w):
        return []
    high_w = np.quantile(positive_w, 0.999)
    noise_w = float(np.nanmedian(np.abs(np.diff(some_w, append=some_w[-1]))))
    odd = {
        "far below zero, as after an overflow or with the meter the wrong way round": power_w
        < -max(_LEAST_WRAP_SHARE * high_w, 8 * noise_w, _LEAST_WRAP_W)
    }
    top_w = np.nanmax(power_w)
    near_top = power_w > top_w / _LONE_SPIKE
    warnings, spikes = [], np.count_nonzero(near_top)
    if spikes == 1 and len(positive_w) > _SHORT_RUN:
        odd[f"over {_LONE_SPIKE} times any other"] = near_top
    elif spikes <= _SHORT_RUN < len(positive_w) / 2:  # a sleeping board may wake as briefly
        warnings.append(
            f"{spikes} readings are far above all others, up to {si_text(top_w, 'W')}. They are "
            "kept, but may be a meter's faults. Look at --plot."
        )
    starts, stops = runs_of(zeros := power_w == 0)
    if len(starts) and not zero_is_real and not _fades_to_zero(positive_w, stops - starts, noise_w):
        sleeps = len(starts) >= 3 and np.median(stops - starts) >= _SHORT_RUN
        if sleeps or (starts[0] == 0 and len(starts) <= 2):
            warnings.append(
                f"{zeros.mean():.1%} of the readings are exactly zero. The board is taken to be "
                "off there, or asleep below the meter's resolution."
            )
        else:
            odd["exactly zero, as after a meter's reset"] = zeros
    for what, found in odd.items():
        if count := np.count_nonzero(found):
            first = found.argmax()
            warnings.append(
                f"{count:,} of the readings {'is' if count == 1 else 'are'} {what}; the first is "
                f"{si_text(power_w[first], 'W')} at {time_s[first]:.9g} s. They count as missing, "
                "unless you pass --trust-readings."
            )
            power_w[found] = math.nan
    return warnings


def _fades_to_zero(positive_w: Floats, lengths: Indices, noise_w: float) -> bool:
    """Whether other readings come down to zero, so that it is one value among its neighbours."""
    levels_w = np.unique(positive_w)
    resolution_w = np.diff(levels_w).min(initial=math.inf)
    near = levels_w[0] < noise_w or levels_w[0] <= min(2 * resolution_w, 0.2 * levels_w[-1])
    return bool(near and (len(lengths) >= 3 or (lengths.max() < _SHORT_RUN and len(levels_w) > 8)))
