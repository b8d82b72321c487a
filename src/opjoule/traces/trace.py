"""Power over time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError

Edges = tuple[float, float]  # of a window: start_s, end_s
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Trace:
    """`power_w[i]` is the mean power of the interval that ends at `time_s[i]`.

    That is what an averaging meter reports. The first interval begins at `start_s`, and each
    other where the last one ended. NaN marks an interval that has no reading.
    """

    start_s: float
    time_s: Floats
    power_w: Floats

    def __post_init__(self) -> None:
        if len(self.time_s) != len(self.power_w):
            raise ValueError("a trace needs one power for each time")
        in_order = self.time_s[1:] >= self.time_s[:-1]
        if not (in_order.all() and (self.time_s[:1] >= self.start_s).all()):
            raise OpjouleError(
                "The trace's times are missing or go backwards. Record it again on a clock "
                "that is never set back."
            )

    @property
    def end_s(self) -> float:
        return float(self.time_s[-1]) if len(self.time_s) else self.start_s

    @property
    def step_s(self) -> float:
        """The mean interval."""
        return (self.end_s - self.start_s) / max(len(self.time_s), 1)

    def edges(self, starts: Indices, stops: Indices) -> list[Edges]:
        """The times that runs of samples cover."""
        starts_s = np.where(starts > 0, self.time_s[starts - 1], self.start_s)
        edges = zip(starts_s.tolist(), self.time_s[stops - 1].tolist(), strict=True)
        return [(start_s, end_s) for start_s, end_s in edges if end_s > start_s]


def steady_trace(power_w: Floats, rate_hz: float) -> Trace:
    time_s = np.arange(1, len(power_w) + 1, dtype=np.float64)
    time_s /= rate_hz
    return Trace(0.0, time_s, power_w)


def runs_of(flags: Flags) -> tuple[Indices, Indices]:
    """Where each run of true values starts, and where it has stopped."""
    changes = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return changes[::2], changes[1::2]
