"""The times of a CSV trace: dates and times of day, rounded and shared times, and gaps."""

import math
import re
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError
from opjoule.tabular.table import UserTable

Parser = Callable[[pd.Series], pd.Series]  # text to seconds

_TIME_OF_DAY = re.compile(
    r"^(?P<before>.*?)"
    r"(?:(?P<hour>\d+):|(?=\d+:\d\d[.,]\d))"  # Excel drops the hour where there are fractions
    r"(?P<minute>\d+):(?P<second>\d\d?(?:[.,]\d+)?)(?::(?P<part>\d+))? ?(?:(?P<half>[ap])\.?m\.?)?"
    r"(?P<after>.*)"
)
_DATE = re.compile(
    r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}\.?"
    r"|(\w+,? )?(Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)\w*\.? +\d\d?,? \d{4}"
    r"|20[1-9]\d(0[1-9]|1[0-2])[0-3]\d"
)
# A date and time with no colons, as in file names: 20250131_130500 or 2025-01-31_13-05-00.25.
_STAMP = re.compile(r"^(20\d\d)-?([01]\d)-?([0-3]\d)[T_ -]?([0-2]\d)-?([0-5]\d)-?([0-5]\d)(?!\d)")
_DAY_S = 86_400
# A steady clock shows one lost row; a logger in software is often late without losing any.
_STEADY_SPREAD, _STEADY_GAP_STEPS, _UNSTEADY_GAP_STEPS = 0.01, 1.5, 5.0
_BLOCK_ROWS = 1 << 16


def clock_parser(table: UserTable, name: str) -> Parser | None:
    """What turns the column into seconds, where it holds dates or times of day."""
    cells = table.head.iloc[:, table.position(name)]
    parts = [match["part"] or "" for match in map(_TIME_OF_DAY.search, cells) if match]
    digits = max(map(len, parts), default=0)
    if digits not in (0, 3, 6, 9):
        raise OpjouleError(
            f"{table.path}: the times in {table.heading(name)!r} have a fourth part, which may be "
            "days, frames or a fraction. Write them as in 13:05:00.250."
        )
    if any(map(_STAMP.match, cells[:10])):
        return lambda texts: _seconds_of_dates(
            texts.str.replace(_STAMP, r"\1-\2-\3T\4:\5:\6", regex=True)
        )
    if not digits and any(re.match(r"\d{4}-?\d\d-?\d\d[T ]\d", cell) for cell in cells[:10]):
        return _seconds_of_dates
    return _Clock(10**digits) if len(parts) > len(cells) / 2 - 1 and parts else None


def date_position(table: UserTable, clock: str) -> int | None:
    """The column of dates that goes with one of times of day."""
    if isinstance(clock_parser(table, clock), _Clock):
        for position, cell in enumerate(table.head.iloc[-1]):
            if _DATE.fullmatch(cell) and not _TIME_OF_DAY.search(cell):
                return position
    return None


def _seconds_of_dates(texts: pd.Series) -> pd.Series:
    # A zone's name gives no offset. If it changes, the times jump or go back, and that is caught.
    texts = texts.str.replace(",", ".").str.replace(r" [A-Z]{3,5}$", "", regex=True)
    dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()


class _Clock:
    """Reads times of day, chunk after chunk, and counts the days of any date beside them."""

    def __init__(self, parts_per_s: int) -> None:
        self._parts_per_s = parts_per_s  # for "10:00:01:050"
        self._days: dict[str, int] = {}

    def __call__(self, texts: pd.Series) -> pd.Series:
        parts = texts.str.lower().str.extract(_TIME_OF_DAY)
        parts["second"] = parts["second"].str.replace(",", ".")
        hour, minute, second, part = (
            parts[name].astype(float) for name in ("hour", "minute", "second", "part")
        )
        hour = hour.fillna(0).where(parts["half"].isna(), hour % 12 + 12 * (parts["half"] == "p"))
        dates = (parts["before"].fillna("") + parts["after"].fillna("")).str.strip()[second.notna()]
        for date in dates.unique():
            if date not in self._days:
                last = next(reversed(self._days), None)
                self._days[date] = 0 if last is None else self._days[last] + _days_on(last, date)
        days = dates.map(self._days).astype(float)
        return (
            days * _DAY_S + hour * 3600 + minute * 60 + second + part.fillna(0) / self._parts_per_s
        )


def _days_on(earlier: str, later: str) -> int:
    """01/02 may be either month. The nearer reading is right at midnight; else both are gaps."""
    counts = []
    for day_first in (True, False):
        first, second = (
            pd.to_datetime(date, format="mixed", dayfirst=day_first, utc=True, errors="coerce")
            for date in (earlier, later)
        )
        counts.append(1 if pd.isna(first) or pd.isna(second) else (second - first).days)
    return min(counts, key=lambda count: (count < 0, abs(count)))


def count_from_zero(time_s: Floats) -> None:
    # Unix times are coarse as floats; unrounded, a 10 s trace could end at 9.9999998 s.
    noise_s = 4 * np.spacing(max(abs(time_s[0]), abs(time_s[-1])))
    time_s -= time_s[0]
    time_s.round(min(12, -math.ceil(math.log10(noise_s))), out=time_s)


def usual_step_s(time_s: Floats) -> float:
    """The median step, among those in which time moves."""
    return float(np.quantile(_some_steps_s(time_s), 0.5, method="lower"))


def gap_limit_s(time_s: Floats) -> float:
    low_s, usual_s, high_s = np.quantile(_some_steps_s(time_s), [0.25, 0.5, 0.75], method="lower")
    steady = high_s - low_s <= _STEADY_SPREAD * usual_s
    return float(usual_s * (_STEADY_GAP_STEPS if steady else _UNSTEADY_GAP_STEPS))


def steps_over(time_s: Floats, limit_s: float) -> NDArray[np.intp]:
    """The rows that end a longer step. One of just the limit is not."""
    return np.concatenate(
        [
            start + 1 + np.flatnonzero(steps_s > limit_s * (1 + 1e-6))
            for start in range(0, len(time_s) - 1, _BLOCK_ROWS)
            for steps_s in [np.diff(time_s[start : start + _BLOCK_ROWS + 1])]
        ]
    )


def skipped_ticks(time_s: Floats, gaps: NDArray[np.intp]) -> NDArray[np.intp]:
    """The gaps that rounding could make: the usual step is the last digit, and these are two."""
    usual_s = usual_step_s(time_s)
    if not math.isclose(usual_s, 10.0 ** round(math.log10(usual_s)), rel_tol=1e-6):
        return gaps[:0]
    return gaps[np.isclose(time_s[gaps] - time_s[gaps - 1], 2 * usual_s, atol=0)]


def evenly_spaced(rows: NDArray[np.intp], count: int) -> bool:
    """A period a little over the last digit skips a tick regularly, and lost rows do not."""
    if len(rows) < 2:
        return False
    apart = np.diff(rows)
    longest = max(apart.max(), rows[0], count - 1 - rows[-1])
    return bool(longest <= 1.5 * apart.min() + 2)


def spread_shared_times(time_s: Floats, power_w: Floats, limit_s: float) -> bool:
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
