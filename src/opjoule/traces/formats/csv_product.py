"""A trace's power against its voltage × current: over all rows, then over those that stand out."""

import math
import shlex
from array import array
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError
from opjoule.common.units import si_text
from opjoule.tabular.table import UserTable
from opjoule.traces.formats.csv_checks import TOLERANCE, is_supply
from opjoule.traces.pulses import runs_of

_MAINS_V, _LEAST_POWER_FACTOR = 80.0, 0.3
_BLOCK_ROWS = 1 << 16
_ROUNDING = 0.05  # of the highest power
_LEAST_ROWS = 3  # in a row; an edge or a spike between two readings parts them for fewer
_ONE_SIDED = 2 / 3


class _Part(NamedTuple):
    """The mean of each power over some rows."""

    stated_w: float
    product_w: float
    where: str = ""

    @property
    def far_apart(self) -> bool:
        return abs(self.stated_w - self.product_w) >= TOLERANCE * self.product_w > 0


class Product:
    def __init__(self) -> None:
        self._products_w = array("f")  # four bytes a row, and only where a file has all three
        self._highest_v = 0.0

    def add(self, rows: pd.DataFrame) -> None:
        if {"power", "current", "voltage"} <= {*rows}:
            volts = rows["voltage"] if is_supply(rows) else rows["voltage"] * math.nan
            products_w = (rows["current"] * volts).abs().clip(upper=np.finfo(np.float32).max)
            self._products_w.frombytes(products_w.to_numpy(np.float32).tobytes())
            self._highest_v = max(self._highest_v, volts.max())

    def check(
        self,
        table: UserTable,
        headings: Mapping[str, str],
        chosen: bool,
        time_s: Floats,
        power_w: Floats,
    ) -> list[str]:
        products_w = np.frombuffer(self._products_w, np.float32)
        part = _disagreement(time_s, power_w, products_w) if len(products_w) else None
        if part is None:
            return []
        found = (
            f"{headings['power']!r} averages {si_text(part.stated_w, 'W')}{part.where}, but "
            f"voltage × current gives {si_text(part.product_w, 'W')}"
        )
        reactive = _LEAST_POWER_FACTOR * part.product_w < part.stated_w < part.product_w
        if chosen or not part.far_apart or (self._highest_v > _MAINS_V and reactive):
            return [f"{found}. The power column is used."]
        current, power = (shlex.quote(f"{key}={headings[key]}") for key in ("current", "power"))
        raise OpjouleError(
            f"{table.path}: {found}. Check the meter's calibration and the units. Then choose "
            f"voltage × current with --column {current}, or the power with --column {power}."
        )


def _disagreement(time_s: Floats, power_w: Floats, products_w: NDArray[np.float32]) -> _Part | None:
    """All the rows if their means differ, or else those where the two move by different amounts.

    Net energy is a departure from the usual level, so the tolerance applies to that departure.
    Noise, lag and averaging part the two columns as well, but to both sides in turn. A fault keeps
    them apart, on one side, for some rows on end.
    """
    stride = len(power_w) // _BLOCK_ROWS + 1
    some_w = np.abs(np.array([power_w[::stride], products_w[::stride]]))
    some_w = some_w[:, np.isfinite(some_w).all(axis=0)]
    if not some_w.size:
        return None
    usual_w, offset_w = np.median(some_w[1]), np.median(some_w[0] - some_w[1])
    least_w = _ROUNDING * np.quantile(some_w, 0.999)

    whole, part, apart_w, first = np.zeros(3), np.zeros(3), 0.0, len(power_w)
    for start in range(0, len(power_w), _BLOCK_ROWS):
        stated_w, product_w = (np.abs(w[start:][:_BLOCK_ROWS]) for w in (power_w, products_w))
        terms = np.array([np.ones(len(stated_w)), stated_w, product_w])
        excess_w = stated_w - product_w - offset_w
        off = np.abs(excess_w) > np.maximum(TOLERANCE * np.abs(product_w - usual_w), least_w)
        lasting = _in_long_runs(off & (excess_w > 0)) | _in_long_runs(off & (excess_w < 0))
        whole += terms[:, np.isfinite(excess_w)].sum(axis=1)
        part += terms[:, lasting].sum(axis=1)
        apart_w += np.abs(excess_w[off]).sum()
        first = min(first, start + int(lasting.argmax())) if lasting.any() else first
    if (everywhere := _Part(*whole[1:] / whole[0])).far_apart:
        return everywhere
    rows, all_stated_w, all_products_w = part
    if abs(all_stated_w - all_products_w - rows * offset_w) <= _ONE_SIDED * apart_w:
        return None
    where = f" on {rows:,.0f} rows, the first at {time_s[first]:.9g} s"
    return _Part(all_stated_w / rows, all_products_w / rows, where)


def _in_long_runs(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    starts, stops = runs_of(flags)
    lasting = flags.copy()
    lasting[flags] = np.repeat(stops - starts >= _LEAST_ROWS, stops - starts)
    return lasting
