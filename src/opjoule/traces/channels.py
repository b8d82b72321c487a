"""Unread columns that split a trace into channels, devices or settings.

Channels take turns row by row, so neighbouring rows are compared. A device or a setting holds for
a stretch, so each stretch is compared with the next. A temperature or a load that merely moves
with the power shows no step there, and a digital pin, which is meant to, is not asked.
"""

import math
import re
from collections.abc import Collection
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError
from opjoule.common.units import si_text
from opjoule.tabular.groups import MATERIAL_RATIO, MOST_GROUPS, find_split, how_to_split
from opjoule.tabular.headings import is_reading, mentions
from opjoule.tabular.table import UserTable
from opjoule.traces.export import Split
from opjoule.traces.trace import Indices

_LEVELS = {"0", "1", "true", "false", "high", "low", "on", "off", "x", ""}  # of a pin
_FEW_NUMBERS = 8  # more that come in no order are a load or a temperature
_OTHER_RAIL = 1.3  # times the voltage; a supply sags less
_FAR = 3.0  # times the scatter, which a stretch's rows do not show independently
_MOST_BLOCKS, _BLOCK_ROWS = 200, 32

Codes = NDArray[np.uint8]


class Labels:
    """Gathers the unread columns that have few values, at a byte a row, and then judges them."""

    def __init__(self, table: UserTable, read: Collection[int], pool: Collection[str]) -> None:
        self._table, self._pooled = table, bool(pool)
        passed_over = {*read, *map(table.position, pool)}
        self._codes = {
            position: bytearray()
            for position, name in enumerate(table.columns)
            if position not in passed_over and _may_be_a_label(name, table.head[position])
        }
        self._values: dict[int, dict[str, int]] = {position: {} for position in self._codes}

    def add(self, chunk: pd.DataFrame) -> None:
        for position in list(self._codes):
            codes, distinct = pd.factorize(chunk[position], use_na_sentinel=False)
            values, texts = self._values[position], map(_text, distinct[: MOST_GROUPS + 1])
            known = [values.setdefault(text, len(values)) for text in texts]
            if len(values) > MOST_GROUPS:
                del self._codes[position]
            else:
                self._codes[position] += np.array(known, np.uint8)[codes].tobytes()

    def splits(self, time_s: Floats, power_w: Floats, voltage_v: Floats | None) -> list[Split]:
        """Stop at channels that take turns. Other splits matter only if the windows span them."""
        found = []
        for position, raw in self._codes.items():
            codes, values = np.frombuffer(raw, np.uint8), list(self._values[position])
            heading, starts = self._table.headings[position], _starts(codes)
            # These tell sources apart, however their values look.
            source = mentions(heading, "channel") or _are_rails(codes, voltage_v)
            means_w = _sample(power_w).groupby(_sample(codes)).mean()[:8]
            groups = ", ".join(f"{values[at]} draws {si_text(w, 'W')}" for at, w in means_w.items())
            message = (
                f"{self._table.path} holds several channels or settings, told apart by "
                f"{heading!r}: {groups}. {how_to_split(heading, values[0])}"
            )
            if len(starts) > len(codes) / 4:
                numbers = all(re.match(r"[-+.]?\d|$", value) for value in values)
                if _take_turns(codes, power_w, source, numbers):
                    raise OpjouleError(message)
                continue
            # A board's states come back, as "idle" and "run" do, and are meant to differ.
            asked = len(values) > 1 and (source or len(starts) == len(values))
            if asked and _steps_between([*starts, len(codes)][:_MOST_BLOCKS], power_w):
                found.append(Split(time_s[np.maximum(starts - 1, 0)], codes[starts], message))
        turns = _sample(time_s).groupby(_sample(time_s)).cumcount().to_numpy()
        shared = not self._pooled and 0 < turns.max() < _FEW_NUMBERS
        if shared and _take_turns(turns.astype(np.uint8), power_w, source=False, numbers=False):
            raise OpjouleError(
                f"{self._table.path}: the rows that share a time differ as several channels would. "
                "Add a column that names each row's channel, and choose one with --where."
            )
        return found


def _may_be_a_label(name: str, cells: pd.Series) -> bool:
    """Not a pin, nor another reading. A setting, such as "Set voltage (V)", is a label."""
    reading = is_reading(name) and not mentions(name, "channel")
    levels = (cell.lower() in _LEVELS or re.fullmatch(r"[-+.,\deExX]+", cell) for cell in cells)
    return bool(name) and not (reading or (mentions(name, "pin") and all(levels)))


def _take_turns(codes: Codes, power_w: Floats, source: bool, numbers: bool) -> bool:
    """Whether labels that change from row to row are channels."""
    first = codes[: _MOST_BLOCKS * _BLOCK_ROWS]
    count = len(np.unique(first))
    if source and 1 < count <= len(first) / 4 and (first[count:] == first[:-count]).mean() > 0.9:
        return True  # two devices that draw alike are still two
    if numbers and count > _FEW_NUMBERS and len(set(pairwise(first))) > 2 * count:
        return False
    width = max(_BLOCK_ROWS // 2, 2 * count)
    starts = np.arange(0, len(codes), width * (len(codes) // width // _MOST_BLOCKS + 1))
    rows = (starts[:, None] + np.arange(width)).ravel()
    rows = rows[rows < len(codes)]
    return _differ(codes[rows], power_w[rows], rows // width, far=0)


def _steps_between(bounds: list[int], power_w: Floats) -> bool:
    """Whether the power steps from most stretches to the next."""
    picks = [np.arange(a, b, (b - a) // _BLOCK_ROWS + 1) for a, b in pairwise(bounds)]
    rows = np.concatenate([pick for pair in pairwise(picks) for pick in pair])
    sizes = [len(pick) for pair in pairwise(picks) for pick in pair]
    halves = np.repeat(np.arange(len(sizes)), sizes)
    return _differ(halves % 2, power_w[rows], halves // 2, _FAR)


def _differ(labels: Codes | Indices, power_w: Floats, blocks: Indices, far: float) -> bool:
    """Whether the labels split the power in most blocks, by over `far` times its scatter."""
    read = np.isfinite(power_w)
    size_w = np.abs(power_w[read])
    if not size_w.any():
        return False
    logs = pd.Series(np.log(size_w + size_w.mean() / 100))  # a sleeping board may read zero
    split = find_split(pd.Series(labels[read]), logs, pd.Series(blocks[read]))
    if not (split and split.beyond(MATERIAL_RATIO)):
        return False
    return split.usual_difference > max(math.log(MATERIAL_RATIO), far * split.scatter)


def _are_rails(codes: Codes, voltage_v: Floats | None) -> bool:
    if voltage_v is None:
        return False
    levels_v = _sample(voltage_v).groupby(_sample(codes)).median()
    return bool(levels_v.max() > _OTHER_RAIL * levels_v.min() > 0)


def _starts(codes: Codes) -> Indices:
    return np.append(0, np.flatnonzero(codes[1:] != codes[:-1]) + 1)


def _sample(values: Floats | Codes) -> pd.Series:
    return pd.Series(values[:100_000])


def _text(value: object) -> str:
    return "" if pd.isna(value) else str(value).strip().removesuffix(".0")
