"""The times of a logger's rows: its usual step, gaps, and times that are rounded or shared."""

import math

import numpy as np

from opjoule.common.arrays import Floats
from opjoule.common.notices import Notice
from opjoule.traces.trace import Indices

# A steady clock shows one lost row; a logger in software is often late without losing any.
_STEADY_SPREAD, _STEADY_GAP_STEPS, _UNSTEADY_GAP_STEPS = 0.01, 1.5, 5.0
_MOST_REPEATED_SHARE = 0.01
_BLOCK_ROWS = 1 << 16


def settle_times(
    time_s: Floats, power_w: Floats, max_gap_s: float | None, counted: bool, wall_clock: bool
) -> list[Notice]:
    """Make the sample that ends each gap a missing one, and space out rows that share a time.

    `counted` says that the meter's own total shows no row to be lost.
    """
    warnings = []
    limit_s = max_gap_s or _gap_limit_s(time_s)
    gaps, repeated = _steps_over(time_s, limit_s), np.count_nonzero(time_s[1:] == time_s[:-1])
    shared = repeated > _MOST_REPEATED_SHARE * len(time_s)
    if len(gaps) and not (max_gap_s or shared):
        ticks = _skipped_ticks(time_s, gaps)
        whole_seconds = wall_clock and usual_step_s(time_s) == 1
        if len(ticks) and (counted or whole_seconds or _evenly_spaced(ticks, len(time_s))):
            gaps = np.setdiff1d(gaps, ticks)
            sentence = (
                f"The times skip their last digit on {len(ticks):,} of {len(time_s):,} rows. "
                "That is taken for rounding; if those rows were lost, lower --max-gap."
            )
            warnings += [] if counted else [Notice("rounded_times", sentence)]
    if len(gaps):
        longest = gaps[np.argmax(time_s[gaps] - time_s[gaps - 1])]
        gap_s = float(time_s[longest] - time_s[longest - 1])
        sentence = (
            f"{'A gap' if len(gaps) == 1 else f'{len(gaps):,} gaps, the longest'} of {gap_s:.6g} s "
            f"at {time_s[longest - 1]:.9g} s. Steps over {limit_s:.3g} s count as missing samples; "
            "if the meter averaged over them, raise --max-gap."
        )
        warnings.append(Notice("gap", sentence, gap_s=gap_s))
    if shared:
        spread = _spread_shared_times(time_s, power_w, limit_s)
        treatment = "are spread evenly up to the next" if spread else "repeat it, and count once"
        sentence = f"Time stands still on {repeated:,} rows. Rows of one time {treatment}."
        warnings.append(Notice("shared_times", sentence, spread=spread))
    power_w[gaps] = math.nan
    return warnings


def count_from_zero(time_s: Floats) -> None:
    # Unix times are coarse as floats; unrounded, a 10 s trace could end at 9.9999998 s.
    noise_s = 4 * np.spacing(max(abs(time_s[0]), abs(time_s[-1])))
    time_s -= time_s[0]
    time_s.round(min(12, -math.ceil(math.log10(noise_s))), out=time_s)


def usual_step_s(time_s: Floats) -> float:
    """The median step, among those in which time moves."""
    return float(np.quantile(_some_steps_s(time_s), 0.5, method="lower"))


def _gap_limit_s(time_s: Floats) -> float:
    low_s, usual_s, high_s = np.quantile(_some_steps_s(time_s), [0.25, 0.5, 0.75], method="lower")
    steady = high_s - low_s <= _STEADY_SPREAD * usual_s
    return float(usual_s * (_STEADY_GAP_STEPS if steady else _UNSTEADY_GAP_STEPS))


def _steps_over(time_s: Floats, limit_s: float) -> Indices:
    """The rows that end a longer step. One of just the limit is not."""
    return np.concatenate(
        [
            start + 1 + np.flatnonzero(steps_s > limit_s * (1 + 1e-6))
            for start in range(0, len(time_s) - 1, _BLOCK_ROWS)
            for steps_s in [np.diff(time_s[start : start + _BLOCK_ROWS + 1])]
        ]
    )


def _skipped_ticks(time_s: Floats, gaps: Indices) -> Indices:
    """The gaps that rounding could make: the usual step is the last digit, and these are two."""
    usual_s = usual_step_s(time_s)
    if not math.isclose(usual_s, 10.0 ** round(math.log10(usual_s)), rel_tol=1e-6):
        return gaps[:0]
    return gaps[np.isclose(time_s[gaps] - time_s[gaps - 1], 2 * usual_s, atol=0)]


def _evenly_spaced(rows: Indices, count: int) -> bool:
    """A period a little over the last digit skips a tick regularly, and lost rows do not."""
    if len(rows) < 2:
        return False
    apart = np.diff(rows)
    longest = max(apart.max(), rows[0], count - 1 - rows[-1])
    return bool(longest <= 1.5 * apart.min() + 2)


def _spread_shared_times(time_s: Floats, power_w: Floats, limit_s: float) -> bool:
    """Space out rows that share a time, as a packet's do. False if they only repeat each other."""
    moved = np.concatenate([[True], time_s[1:] > time_s[:-1]])
    changed = np.concatenate([[False], power_w[1:] != power_w[:-1]]) & np.isfinite(power_w)
    if changed[moved].any() and not changed[~moved].any():
        return False
    firsts = np.flatnonzero(moved)
    stamps_s, counts = time_s[firsts], np.diff(firsts, append=len(time_s))
    spans_s = np.diff(stamps_s, append=math.inf)
    # The first and last packets may be partial, and one before a gap does not reach across it.
    whole = spans_s <= limit_s * (1 + 1e-6)
    first_reaches, whole[0] = whole[0], not whole[1:].any()
    row_s = spans_s[whole].sum() / counts[whole].sum()
    steps_s = np.where(whole, spans_s, np.minimum(spans_s, row_s * counts)) / counts
    if first_reaches:
        stamps_s[0] = stamps_s[1] - steps_s[0] * counts[0]
    for start in range(0, len(time_s), _BLOCK_ROWS):
        rows = np.arange(start, min(start + _BLOCK_ROWS, len(time_s)))
        packet = np.searchsorted(firsts, rows, side="right") - 1
        time_s[rows] = stamps_s[packet] + (rows - firsts[packet]) * steps_s[packet]
    count_from_zero(time_s)
    return True


def _some_steps_s(time_s: Floats) -> Floats:
    """From blocks all along the trace, since every nth step could miss each packet's end."""
    stride = max(len(time_s) // 64, _BLOCK_ROWS // 64)
    for length in (_BLOCK_ROWS // 64, stride):
        blocks = [np.diff(time_s[at : at + length + 1]) for at in range(0, len(time_s), stride)]
        steps_s = np.concatenate(blocks)
        if len(steps_s := steps_s[steps_s > 0]):
            break
    return steps_s
