"""What a meter's export holds, and what a user can say about it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, PositiveInt

from opjoule.common.arrays import Floats
from opjoule.common.notices import Notice
from opjoule.common.options import listed
from opjoule.traces.trace import Edges, Trace

# Less is the voltage across a sense resistor, and more is a number of millivolts.
LOWEST_SUPPLY_V, HIGHEST_SUPPLY_V = 0.4, 500.0

Span = tuple[FiniteFloat | None, FiniteFloat | None]  # seconds; None is the trace's start or end
_Positive = Annotated[FiniteFloat, Field(gt=0)]
_Texts = Annotated[list[str], BeforeValidator(listed)]


def _one_or_more(spans: Any) -> Any:
    return [spans] if any(end is None or np.isscalar(end) for end in listed(spans)) else spans


class Options(BaseModel):
    """The flags of `opjoule integrate`, checked."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    trace: Path
    window: Annotated[list[Span], BeforeValidator(_one_or_more)] = []
    idle: Annotated[list[Span], BeforeValidator(_one_or_more)] = []
    inferences: PositiveInt | None = None  # in each window
    auto: bool = False
    marker: str | None = None  # COLUMN, or COLUMN=VALUE
    plot: Path | None = None
    voltage: _Positive | None = None  # the supply, for a file of current alone
    rate: _Positive | None = None  # the meter's, in hertz
    max_gap: _Positive | None = None  # seconds; a longer step between rows is a missing sample
    column: dict[str, str] = {}  # a quantity -> its heading
    unit: dict[str, str] = {}  # a quantity -> its unit
    where: dict[str, _Texts] = {}
    pool: _Texts = []  # columns that may split the rows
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

    starts_s: Floats  # of each stretch of one value
    codes: NDArray[np.uint8]  # that value's number
    message: str  # for windows that would blend several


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
