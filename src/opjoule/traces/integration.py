"""Energy in a window of a trace.

A sample is a mean over its interval, so energy is a sum of rectangles, and a window's edge takes
its share of the one that it cuts. The trapezoid rule would smear every step by half a sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opjoule.common.errors import OpjouleError
from opjoule.traces.trace import Edges, Trace

_ROUNDING_S = 1e-9  # an edge this near to a sample's edge is on it
_BLOCK_SAMPLES = 1 << 16  # summing in blocks needs no copy of a long trace


@dataclass(frozen=True)
class Powers:
    """The mean power of an active window, and what the board would have drawn there at idle."""

    active_w: float
    idle_w: float

    @property
    def net_w(self) -> float:
        return self.active_w - self.idle_w

    def gross_j(self, duration_s: float) -> float:
        return self.active_w * duration_s

    def net_j(self, duration_s: float) -> float:
        return self.net_w * duration_s


def require_covered(trace: Trace, start_s: float, end_s: float) -> None:
    window = f"The window {start_s:.9g} to {end_s:.9g} s"
    if min(start_s, end_s) + _ROUNDING_S < trace.start_s or (
        max(start_s, end_s) - _ROUNDING_S > trace.end_s
    ):
        raise OpjouleError(
            f"{window} reaches outside the trace, which runs from {trace.start_s:.9g} to "
            f"{trace.end_s:.9g} s. Choose a window inside it."
        )
    if not end_s - start_s > 2 * _ROUNDING_S:
        raise OpjouleError(f"{window} must end after it starts.")


def energy_j(trace: Trace, start_s: float, end_s: float) -> float:
    """Gross energy. A window that the trace does not cover with readings is an error."""
    require_covered(trace, start_s, end_s)
    first = int(np.searchsorted(trace.time_s, start_s + _ROUNDING_S, side="right"))
    stop = int(np.searchsorted(trace.time_s, end_s - _ROUNDING_S, side="left")) + 1
    total_j, edge_s = 0.0, start_s
    for block_start in range(first, stop, _BLOCK_SAMPLES):
        block = slice(block_start, min(block_start + _BLOCK_SAMPLES, stop))
        edges_s = np.concatenate([[edge_s], np.minimum(trace.time_s[block], end_s)])
        power_w = trace.power_w[block]
        if not (read := np.isfinite(power_w)).all():
            raise OpjouleError(
                f"The window {start_s:.9g} to {end_s:.9g} s has missing samples, the first at "
                f"{edges_s[read.argmin()]:.9g} s."
            )
        total_j += float(np.diff(edges_s) @ power_w)
        edge_s = edges_s[-1]
    return total_j


def mean_power_w(trace: Trace, start_s: float, end_s: float) -> float:
    return energy_j(trace, start_s, end_s) / (end_s - start_s)


def idle_power_w(trace: Trace, active: Edges, idles: Sequence[Edges]) -> float:
    """What the board would have drawn in the active window had it stayed idle.

    The idle windows on either side are interpolated to its middle, which cancels linear drift
    whatever their lengths. With idle on one side only, the nearest window stands as it is.
    """
    if not idles:
        raise ValueError("idle power needs an idle window")
    for start_s, end_s in idles:
        if min(end_s, active[1]) - max(start_s, active[0]) > _ROUNDING_S:
            raise OpjouleError(
                f"The idle window {start_s:.9g} to {end_s:.9g} s overlaps the active window "
                f"{active[0]:.9g} to {active[1]:.9g} s. Choose one in which nothing runs."
            )
    ordered = sorted(idles, key=sum)
    middles_s = [sum(idle) / 2 for idle in ordered]
    powers_w = [mean_power_w(trace, *idle) for idle in ordered]
    return float(np.interp(sum(active) / 2, middles_s, powers_w))


def powers(trace: Trace, active: Edges, idles: Sequence[Edges]) -> Powers:
    """Every net figure, of a trial or of another meter's trace, comes from here."""
    return Powers(mean_power_w(trace, *active), idle_power_w(trace, active, idles))


def net_energy_j(trace: Trace, active: Edges, idles: Sequence[Edges]) -> float:
    """Energy of the active window above idle."""
    return powers(trace, active, idles).net_j(active[1] - active[0])
