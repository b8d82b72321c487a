"""Power over time."""

from dataclasses import dataclass

from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError

Edges = tuple[float, float]  # of a window: start_s, end_s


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
