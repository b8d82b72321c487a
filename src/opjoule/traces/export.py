"""What another meter's export holds."""

from dataclasses import dataclass, field

import numpy as np

from opjoule.common.arrays import Floats
from opjoule.traces.trace import Edges, Trace


@dataclass(frozen=True)
class ActiveWindow:
    """A window in which inferences ran, and whatever is already known to be wrong with it."""

    start_s: float
    end_s: float
    inferences: int | None = None
    fault: str | None = None


@dataclass(frozen=True)
class Stretch:
    """Rows that hold one value in a column."""

    edges: Edges
    value: str
    mean_power_w: float


@dataclass(frozen=True)
class Split:
    """A column at whose changes the power steps, as if to another device or setting."""

    heading: str
    stretches: list[Stretch]
    may_be_states: bool  # its values come back, as "idle" and "run" would


@dataclass(frozen=True)
class Export:
    """Times are seconds from the trace's start. `runs` are the windows that the export marks."""

    format: str
    trace: Trace
    runs: list[ActiveWindow] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)  # the heading read for each quantity
    marks: list[Edges] = field(default_factory=list)  # the pulses of the marker that was asked for
    splits: list[Split] = field(default_factory=list)


def steady_trace(power_w: Floats, rate_hz: float) -> Trace:
    time_s = np.arange(1, len(power_w) + 1, dtype=np.float64)
    time_s /= rate_hz
    return Trace(0.0, time_s, power_w)


def trace_of_energies(samples_j: Floats, rate_hz: float) -> Trace:
    """From a meter that gives the energy of each tick. The array is reused for the powers."""
    samples_j *= rate_hz
    return steady_trace(samples_j, rate_hz)
