"""Unused columns that split a trace into channels, devices or settings.

The test is whether the power steps where the column changes. A temperature or a load that merely
moves with the power fails it, and a digital pin, which is meant to pass it, is not asked.
"""

import re
import shlex
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError
from opjoule.common.options import counts_repeats, how_to_split
from opjoule.common.units import si_text
from opjoule.tabular.table import UserTable
from opjoule.traces.export import Split, Stretch
from opjoule.traces.formats.headings import is_the_reading, meaning_of

_PIN = re.compile(r"^d\d\b|(?<![a-z])(gpio?|pins?|digital|marker|trigger)(?![a-z])")
_DIGITS = re.compile(r"[-+.,\deExX]+")
_SPREAD = re.compile(r"(?<![a-z])(peak|max|min|std)")
_SOURCE = re.compile(
    r"(?<![a-z])(ch|chan|channel|dev|device|dut|rail|sensor|board|src|source|addr|address|index)"
    r"(?![a-z])"
)
_LEVELS = {"0", "1", "true", "false", "high", "low", "on", "off", "x", ""}
_LEAST_STEP = 0.1  # of the power
_FAR = 3.0  # times the scatter
_MOST_GROUPS, _MOST_UNORDERED_NUMBERS, _MOST_CHANGES = 64, 8, 200
_OTHER_RAIL = 1.3  # times the voltage; a supply sags less
_ENOUGH_ROWS = 5_000


class _Change(NamedTuple):
    row: int
    line: int
    value: object


class Groups:
    """Watches the unused columns as the chunks of a trace go by."""

    def __init__(self, table: UserTable, used: Collection[int], pool: Collection[str]) -> None:
        self._table, self._rows, self._pooled = table, 0, bool(pool)
        passed_over = {*used, *map(table.position, pool)}
        self._changes: dict[int, list[_Change]] = {
            position: []
            for position, name in enumerate(table.columns)
            if position not in passed_over and _may_be_a_label(name, table.head.iloc[:, position])
        }
        # These tell sources apart, and are neither pins nor states, however their values look.
        self._sources = {at for at in self._changes if _SOURCE.search(table.columns[at])}

    def add(
        self, chunk: pd.DataFrame, time_s: Floats, power_w: Floats, volts: pd.Series | None
    ) -> None:
        if not self._rows:
            for position in self._changes if volts is not None else ():
                levels_v = pd.Series(volts).groupby(chunk[position]).median()
                if levels_v.max() > _OTHER_RAIL * levels_v.min() > 0:
                    self._sources.add(position)
            self._refuse_interleaved(chunk[:_ENOUGH_ROWS], time_s[:_ENOUGH_ROWS], power_w)
        for position, changes in self._changes.items():
            if len(changes) >= _MOST_CHANGES:
                continue  # so many are enough to judge it by
            codes, values = pd.factorize(chunk[position])
            rows = np.flatnonzero(np.diff(codes, prepend=-2))
            for row in rows[: _MOST_CHANGES + 1].tolist():
                value = values[codes[row]] if codes[row] >= 0 else ""
                if not changes or value != changes[-1].value:
                    changes.append(_Change(self._rows + row, chunk.index[row], value))
        self._rows += len(chunk)

    def advice_at(self, line: int) -> str | None:
        """Where time starts again, a column that changes there tells the recordings apart."""
        for position, changes in self._changes.items():
            if any(change.line == line for change in changes[1:]) and len(changes) < _MOST_CHANGES:
                heading = self._table.headings[position]
                flag = shlex.quote(f"{heading}={_text(changes[0].value)}")
                return f"{heading!r} changes there. Keep one recording, as with --where {flag}."
        return None

    def splits(self, time_s: Floats, power_w: Floats) -> list[Split]:
        """The columns that hold a value for a stretch of time, and another for the next."""
        found = []
        for position, changes in self._changes.items():
            values = [_text(change.value) for change in changes]
            bounds = list(pairwise([*(change.row for change in changes), len(time_s)]))
            if len(changes) >= _MOST_CHANGES:  # the last one's end is not known
                del values[-1], bounds[-1]
            source = position in self._sources
            digital = not source and {value.lower() for value in values} <= _LEVELS
            # A pin comes back, where a device numbered 0 or 1, or a setting, changes once.
            if len(changes) < 2 or (digital and len(changes) > 2) or np.median(np.diff(bounds)) < 3:
                continue
            parts = [
                pd.Series(power_w[start : stop : (stop - start) // _ENOUGH_ROWS + 1])
                for start, stop in bounds
            ]
            means_w = np.array([part.mean() for part in parts])
            spreads_w = np.array([part.std(ddof=0) for part in parts])
            steps = np.abs(np.diff(means_w)) > np.maximum(
                _LEAST_STEP * np.maximum(means_w[1:], means_w[:-1]),
                _FAR * np.hypot(spreads_w[1:], spreads_w[:-1]) / np.sqrt(2),
            )
            if steps.mean() >= 0.5:
                stretches = [
                    Stretch((time_s[max(start - 1, 0)], time_s[stop - 1]), value, mean_w)
                    for (start, stop), value, mean_w in zip(bounds, values, means_w, strict=True)
                ]
                recur = len(set(values)) < len(values) or counts_repeats(
                    self._table.columns[position]
                )
                states = not source and (recur or digital)
                found.append(Split(self._table.headings[position], stretches, states))
        return found

    def _refuse_interleaved(self, chunk: pd.DataFrame, time_s: Floats, power_w: Floats) -> None:
        power = pd.Series(power_w[: len(chunk)], chunk.index)
        for position in self._changes:
            labels, heading = chunk[position], self._table.headings[position]
            named = _SOURCE.search(self._table.columns[position])
            if _take_turns(labels, power) or (named and _come_round(labels)):
                means_w = power.groupby(labels, sort=False).mean()
                groups = [f"{_text(key)} draws {si_text(w, 'W')}" for key, w in means_w.items()]
                raise OpjouleError(
                    f"{self._table.path} holds several channels, told apart by {heading!r}: "
                    f"{', '.join(groups[:8])}. {how_to_split(heading, _text(means_w.index[0]))}"
                )
        if not self._pooled and _take_turns(power.groupby(time_s).cumcount(), power):
            raise OpjouleError(
                f"{self._table.path}: the rows that share a time differ as several channels would. "
                "Add a column that names each row's channel, and choose one with --where."
            )


def _may_be_a_label(name: str, cells: pd.Series) -> bool:
    """Not a pin, nor another reading. A setting, such as "Set voltage (V)", is a label."""
    meaning = meaning_of(name)
    reading = meaning and is_the_reading(name, meaning.quantity) and not _SOURCE.search(name)
    spread = _SPREAD.search(name) and (meaning or _SPREAD.search(name.rstrip(" )]")[-5:]))
    pin = _PIN.search(name) and all(c.lower() in _LEVELS or _DIGITS.fullmatch(c) for c in cells)
    return bool(name) and not (reading or spread or pin)


def _take_turns(labels: pd.Series, power: pd.Series) -> bool:
    """Whether the labels alternate, and neighbouring rows differ far more than one label's do."""
    labels, power = labels[labels.notna()], power[labels.notna()]
    count, changed = labels.nunique(), (labels != labels.shift()).to_numpy()[1:]
    if not 1 < count <= min(_MOST_GROUPS, len(labels) / 2) or changed.mean() < 0.25:
        return False
    pairs = len(set(pairwise(labels)))
    if labels.dtype.kind in "fiu" and count > _MOST_UNORDERED_NUMBERS and pairs > 2 * count:
        return False  # a load or a temperature, where channels would come round in order
    share = max(0.75, 1 - 1 / count)  # one channel in many may be the only one that differs
    between = power.diff().abs()[1:][changed].quantile(share)
    within = power.groupby(labels).diff().abs().quantile(share)
    return bool(between > max(_LEAST_STEP * power.abs().mean(), 2 * within))


def _come_round(labels: pd.Series) -> bool:
    """Whether the labels repeat in one order. Two devices that draw alike are still two."""
    count = labels.nunique()
    in_order = (labels == labels.shift(count))[count:]
    changed = labels != labels.shift()
    return bool(1 < count <= len(labels) / 4 and min(in_order.mean(), changed.mean()) > 0.9)


def _text(value: object) -> str:
    return str(value).strip().removesuffix(".0")
