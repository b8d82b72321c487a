"""Dates and times of day in a table's cells, as seconds."""

import re

import pandas as pd

from opjoule.common.errors import OpjouleError
from opjoule.tabular.table import UserTable, as_text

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
_ISO = re.compile(r"\d{4}-?\d\d-?\d\d[T ]\d")
# A date and time with no colons, as in file names: 20250131_130500 or 2025-01-31_13-05-00.25.
_STAMP = re.compile(r"^(20\d\d)-?([01]\d)-?([0-3]\d)[T_ -]?([0-2]\d)-?([0-5]\d)-?([0-5]\d)(?!\d)")
_DAY_S = 86_400


def holds_times(cells: pd.Series) -> bool:
    """Whether a column's first cells are dates or times of day."""
    found = [
        any(form.search(cell) for form in (_TIME_OF_DAY, _STAMP)) or bool(_ISO.match(cell))
        for cell in cells[:10]
    ]
    return 2 * sum(found) >= len(found) > 0


class Clock:
    """Reads a column of times chunk after chunk, with the column of dates that goes with it."""

    def __init__(self, table: UserTable, position: int) -> None:
        cells = table.head[position]
        parts = [found["part"] or "" for found in map(_TIME_OF_DAY.search, cells) if found]
        self._digits = max(map(len, parts), default=0)  # of the fraction in "10:00:01:050"
        if self._digits not in (0, 3, 6, 9):
            raise OpjouleError(
                f"{table.path}: the times in {table.headings[position]!r} have a fourth part, "
                "which may be days, frames or a fraction. Write them as in 13:05:00.250."
            )
        self._stamped = any(map(_STAMP.match, cells[:10]))
        self._iso = self._stamped or (not self._digits and any(map(_ISO.match, cells[:10])))
        dates = [at for at, cell in table.head.iloc[-1].items() if _DATE.fullmatch(cell)]
        self.positions = [position] if self._iso else [*dates[:1], position]
        self._days: dict[str, int] = {}

    def seconds(self, rows: pd.DataFrame) -> pd.Series:
        texts = as_text(rows[self.positions[-1]])
        if not self._iso:
            for position in self.positions[:-1]:  # 20250131 was read as a number
                texts = as_text(rows[position]).str.removesuffix(".0") + " " + texts
            return self._times_of_day(texts)
        if self._stamped:
            texts = texts.str.replace(_STAMP, r"\1-\2-\3T\4:\5:\6", regex=True)
        # A zone's name gives no offset. If it changes, the times jump or go back, which is caught.
        texts = texts.str.replace(",", ".").str.replace(r" [A-Z]{3,5}$", "", regex=True)
        dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()

    def _times_of_day(self, texts: pd.Series) -> pd.Series:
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
        fraction = part.fillna(0) / 10**self._digits
        return days * _DAY_S + hour * 3600 + minute * 60 + second + fraction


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
