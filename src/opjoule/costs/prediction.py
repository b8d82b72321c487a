"""What a cost model says of one model, and how two such predictions compare.

A *width* is half of a 90% interval, in natural logarithms. Independent widths add in squares.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import exp, hypot, inf, log
from statistics import NormalDist
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.common.text import printable
from opjoule.common.units import OUTCOME_NAMES, OUTCOME_UNITS, si_text
from opjoule.graph.file import ModelKey
from opjoule.graph.profile import LoadedModel

LATENCY, NET_ENERGY, GROSS_ENERGY = "latency_s", "energy_j", "gross_energy_j"
LEVEL = 0.9
DEVIATIONS = NormalDist().inv_cdf((1 + LEVEL) / 2)  # standard deviations in a width
OVERHEAD = "(invocation)"  # in a breakdown, the cost that belongs to no operator
# One reading has no spread of its own. Published repeats differ by 1%, and a few by 10%.
_ONE_READING_WIDTH = 0.05
_MOST_SCALE = 10  # a result further than this from the estimate is a slip, and not another board

Basis = Literal["measured", "fitted", "calibrated", "emulated"]
Interval = tuple[float, float]
# A saved cost model is checked against these as it is read.
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Outcome = Annotated[str, Field(pattern=f"^({LATENCY}|{NET_ENERGY}|{GROSS_ENERGY})$")]


class NoEstimate(OpjouleError):
    """The input is sound, but this cost model has no figure for this model."""


@dataclass(frozen=True)
class Estimate:
    """One outcome of one invocation."""

    value: float
    interval: Interval | None = None  # 90%
    by_step: Sequence[float] = ()  # sums to `value`, less the OVERHEAD
    # The interval's parts. `shared` has the width that each doubt about the board gives this
    # model, so a ratio of two models keeps only the differences.
    own_width: float | None = None
    shared: Mapping[str, float] = field(default_factory=dict)

    def by_operator(self, operators: Sequence[str]) -> dict[str, float]:
        """Parts that sum to `value`, the largest first. `operators` names each step's."""
        parts = {OVERHEAD: max(self.value - sum(self.by_step), 0.0)}
        for name, cost in zip(operators, self.by_step, strict=True):
            parts[name] = parts.get(name, 0.0) + cost
        return dict(sorted(parts.items(), key=lambda item: -item[1]))

    def times(self, factor: float, width: float = 0.0, doubt: str = "") -> "Estimate":
        """Multiplied by a factor whose own width all models share, under the name `doubt`."""
        value, interval = self.value * factor, self.interval
        if interval:
            below, above = (hypot(log(end / self.value), width) for end in interval)
            interval = (value / exp(below), value * exp(above))
        by_step = [cost * factor for cost in self.by_step]
        shared = {**self.shared, doubt: width} if width else self.shared
        return Estimate(value, interval, by_step, self.own_width, shared)

    @property
    def width(self) -> float:
        return log(self.interval[1] / self.value) if self.interval else 0.0


class Reading(NamedTuple):
    value: Positive
    interval: tuple[Positive, Positive] | None = None  # 90%, of the mean of several trials

    def estimate(self, modelled: Estimate | None) -> Estimate:
        """A reading has no parts, so it is divided as the cost model divides its own figure."""
        by_step = modelled.times(self.value / modelled.value).by_step if modelled else ()
        width = log(self.interval[1] / self.value) if self.interval else _ONE_READING_WIDTH
        return Estimate(self.value, self.interval, by_step, width)


@dataclass(frozen=True)
class Measurement:
    """What a board did with one very file, at one signature and shape."""

    key: ModelKey
    readings: dict[Outcome, Reading] = field(default_factory=dict)
    deployed: bool = True
    detail: str = ""  # why it did not run
    arena_bytes: int | None = None  # as the rig reported it
    # Older campaigns did not record the input shapes, so a digest of the layers' stands for them.
    layer_shapes: str | None = None


class Result(NamedTuple):
    """What a model took on the user's own board."""

    model: LoadedModel
    outcome: str
    value: float


@dataclass(frozen=True)
class Prediction:
    basis: Basis
    estimates: dict[str, Estimate]  # by outcome, and only those that are known
    warnings: list[Notice] = field(default_factory=list)
    extrapolated: bool = False  # it has a size, a precision or work that no price rests on
    incomplete: bool = False  # some work or its precision has no price, so no limit can be judged
    clock_hz: float | None = None  # of a microcontroller
    kernel_paths: Sequence[str] = ()  # on a microcontroller, by step; empty where it has no price
    measured: tuple[str, ...] = ()  # the outcomes that were read for this very file
    modelled: "Prediction | None" = None  # for a measured file, what the cost model alone says

    @property
    def cycles(self) -> float | None:
        latency = self.estimates.get(LATENCY)
        return latency.value * self.clock_hz if latency and self.clock_hz else None


class Score(NamedTuple):
    """How well costs of one precision and outcome predict the models that they were fitted to."""

    precision: str
    outcome: str
    models: int
    left_out_error: float | None  # the median, if there were enough to leave any out
    families: int | None = None  # where each family is left out in turn, and not each model


class Ratio(NamedTuple):
    value: float
    interval: Interval | None  # 90%
    modelled: bool = False  # only one was measured, so both are taken from the cost model


def leading_outcome(outcomes: Mapping[str, object]) -> str:
    """The outcome that a choice should rest on. A battery pays for gross energy."""
    return next(each for each in (GROSS_ENERGY, NET_ENERGY, LATENCY) if each in outcomes)


def refuse_slip(name: str, outcome: str, given: float, expected: float, board: str) -> None:
    if not 1 / _MOST_SCALE < given / expected < _MOST_SCALE:
        unit = OUTCOME_UNITS[outcome]
        raise OpjouleError(
            f"The {OUTCOME_NAMES[outcome]} given for {printable(name)}, {si_text(given, unit)}, is "
            f"over {_MOST_SCALE} times from the {si_text(expected, unit)} expected on {board}. "
            "Check its unit, that it is of one inference, and the board, its clock and its build."
        )


def ratio(one: Prediction, other: Prediction, outcome: str) -> Ratio:
    """One model's outcome over another's on the same board. The doubts that they share cancel."""
    # A prediction is held to a prediction, so that the cost model's miss cancels too.
    read = [each for each in (one, other) if each.basis == "measured"]
    models = [(each.modelled or each).estimates.get(outcome) for each in (one, other)]
    modelled = len(read) == 1 and all(models) and _described(read[0], outcome)
    a, b = filter(None, models) if modelled else (one.estimates[outcome], other.estimates[outcome])
    value = a.value / b.value
    factor = 1.0 if a == b and a.own_width is not None else exp(ratio_widths([a, b])[0, 1])
    return Ratio(value, (value / factor, value * factor) if factor < inf else None, modelled)


def ratio_widths(estimates: Sequence[Estimate]) -> Floats:
    """The width of each pair's ratio on one board, which is infinite where one has no interval."""
    doubts = sorted({name for each in estimates for name in each.shared})
    shared = np.array([[each.shared.get(name, 0.0) for name in doubts] for each in estimates])
    own = np.square([inf if each.own_width is None else each.own_width for each in estimates])
    apart = [np.square(shared - row).sum(axis=1) for row in shared]
    widths: Floats = np.sqrt(own[:, None] + own + apart)
    return widths


def _described(measured: Prediction, outcome: str) -> bool:
    """Whether the cost model describes a measured file, so that its miss is one that others share.

    A fit's always is. Kernels' cycles miss widely only where the runtime did other work, as when a
    vendor's compiler drops dead channels.
    """
    if measured.modelled is None or outcome not in measured.estimates:
        return False
    low, high = measured.modelled.estimates[outcome].interval or (0, inf)
    return measured.modelled.basis == "fitted" or low <= measured.estimates[outcome].value <= high


def without_repeats(warnings: Sequence[Notice]) -> list[Notice]:
    """A small model is small by every count, and one of them says enough."""
    further = [each for each in warnings if each.code == "unmeasured_size"][1:]
    return [each for each in warnings if each not in further]
