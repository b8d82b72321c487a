"""What a meter's export holds, and what a user can say about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from opjoule.common.notices import Notice
from opjoule.traces.trace import Edges, Trace


@dataclass(frozen=True)
class Options:
    voltage_v: float | None = None  # the supply, for a file of current alone
    max_gap_s: float | None = None  # a longer step between rows is a missing sample
    rate_hz: float | None = None  # the meter's
    column: Mapping[str, str] = field(default_factory=dict)  # a quantity -> its heading
    unit: Mapping[str, str] = field(default_factory=dict)  # a quantity -> its unit
    where: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    pool: Sequence[str] = ()  # columns that may split the rows
    marker: str | None = None  # COLUMN, or COLUMN=VALUE
    trust_readings: bool = False  # keep those that look like a meter's faults


@dataclass(frozen=True)
class ActiveWindow:
    """A window in which inferences ran, and whatever is already known to be wrong with it."""

    start_s: float
    end_s: float
    inferences: int | None = None
    fault: str | None = None


@dataclass(frozen=True)
class Split:
    """A column at whose changes the power steps, as if to another device or setting."""

    heading: str
    stretches: list[tuple[Edges, str, float]]  # each with the column's value and the mean power
    may_be_states: bool  # its values come back, as "idle" and "run" would
    advice: str


@dataclass(frozen=True)
class Export:
    """Times are seconds from the trace's start. `runs` are the windows that the export marks."""

    format: str
    trace: Trace
    runs: list[ActiveWindow] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)  # the heading read for each quantity
    marks: list[Edges] = field(default_factory=list)  # the pulses of the marker that was asked for
    splits: list[Split] = field(default_factory=list)
    shortest_window_s: float = 0.0  # that the meter's smoothing leaves whole
