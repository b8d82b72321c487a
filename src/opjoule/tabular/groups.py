"""The one detector of hidden groups: whether a column that is not read divides the readings.

Rows are compared within blocks that should be alike, such as one model's trials or a trace's
neighbouring rows. An F-test then asks whether the column's labels explain the logs of the readings.
"""

import math
import shlex
from typing import NamedTuple

import numpy as np
import pandas as pd

from opjoule.common.arrays import Floats

MOST_GROUPS = 64
MATERIAL_RATIO, NOTED_RATIO = 1.1, 1.03  # between groups: to stop for, and to mention
_CHANCE = 1e-3  # that pure noise splits the rows as well
_FAR = 2.0  # times the scatter
_CERTAIN = 1e-8  # a chance so small that the scatter no longer matters


class Split(NamedTuple):
    """How a column divides the readings, in logs."""

    difference: float  # between a block's highest and lowest group: the root mean square
    usual_difference: float  # the median
    scatter: float  # within the groups
    chance: float

    def beyond(self, ratio: float) -> bool:
        """Whether the groups differ by over `ratio`, and far beyond their scatter."""
        far = self.chance < _CHANCE and self.difference > _FAR * self.scatter
        return self.difference > math.log(ratio) and (far or self.chance < _CERTAIN)


def find_split(
    labels: pd.Series, logs: pd.Series, blocks: pd.Series, size: pd.Series | None = None
) -> Split | None:
    """The largest clear split, or else the plainest, if the rows are enough to judge one.

    `size` is a covariate, such as log MACs, that acts on all groups. Each group may shift the
    readings. Where blocks are of one size, it may also tilt them against it, as threads do, or
    move each block by itself.
    """
    from scipy.special import fdtrc  # most traces have no column to ask about

    if not 1 < labels.nunique() <= MOST_GROUPS:
        return None

    def centred(frame: pd.DataFrame | pd.Series) -> Floats:
        values: Floats = (frame - frame.groupby(blocks).transform("mean")).to_numpy(float)
        return values.reshape(len(frame), -1)

    def fit(*designs: pd.DataFrame | pd.Series) -> tuple[Floats, int]:
        design = np.hstack([centred(each) for each in designs])
        weights, _, rank, _ = np.linalg.lstsq(design, readings, rcond=1e-9)
        return design @ weights, int(rank)

    size = logs * 0.0 if size is None else size - size.mean()
    readings, groups = centred(logs)[:, 0], pd.get_dummies(labels, dtype=float)
    (plain, plain_rank), fits = fit(size), [fit(size, groups)]
    if size.groupby(blocks).nunique().max() == 1:
        (plain, plain_rank), cells = (
            (0 * readings, 0),
            pd.Series(readings, logs.index).groupby([blocks, labels]),
        )
        fits.append(fit(groups, groups.mul(size, axis=0)))
        fits.append((cells.transform("mean").to_numpy(), cells.ngroups - blocks.nunique()))
    splits = []
    for fitted, rank in fits:
        gained, left = rank - plain_rank, len(logs) - blocks.nunique() - rank
        if gained < 1 or left < 2:
            continue
        variance = max(float(np.sum((readings - fitted) ** 2)) / left, 1e-12)
        chance = fdtrc(gained, left, float(np.sum((fitted - plain) ** 2)) / gained / variance)
        effects = pd.Series(fitted - plain, logs.index).groupby([blocks, labels]).mean()
        by_block = effects.groupby(level=0)
        ranges = (by_block.max() - by_block.min())[by_block.size() > 1]
        difference = math.sqrt((ranges**2).mean())
        splits.append(Split(difference, ranges.median(), math.sqrt(variance), chance))
    clear = [split for split in splits if split.beyond(NOTED_RATIO)]
    return max(clear) if clear else next(iter(splits), None)


def how_to_split(column: str, value: str) -> str:
    """The advice for a column that divides a file's rows."""
    return (
        f"Keep one group, as with --where {shlex.quote(f'{column}={value}')}, or read them as one "
        f"with --pool {shlex.quote(column)}."
    )
