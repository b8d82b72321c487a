"""How a layer is priced on a Linux board, or on any rig whose kernels opjoule does not model.

    cost = sum, over the layers, the tiles and the units of work, of price × amount

`runtimes.litert` counts the amounts, and `fitting` finds the prices. The interval is that of the
errors on families left out of the fit. Those never leave the measured range and hold only the
measured operators, so it widens for a model that is unlike them, at two rates that are judgements.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import exp, hypot, log, log1p
from statistics import geometric_mean
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field

from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.common.text import joined, printable
from opjoule.common.units import OUTCOME_NAMES, OUTCOMES
from opjoule.costs.board import Board
from opjoule.costs.prediction import (
    GROSS_ENERGY,
    LATENCY,
    Estimate,
    NoEstimate,
    NotNegative,
    Outcome,
    Prediction,
    Result,
    Score,
    leading_outcome,
    refuse_slip,
)
from opjoule.graph.profile import LoadedModel, Profile
from opjoule.graph.steps import Step
from opjoule.runtimes.litert import ANY, FIXED, INVOCATION, MOVERS, SIZES, TILES, Term, Work

POOR_FIT_ERROR = 0.15  # a median left-out error above this is said aloud
MOST_MODELS_FOR_MACS_ALONE = 4  # even the coarse model has four prices, which would fit any four
WHOLLY_UNMEASURED = log(3)  # the width for a model that is all work of a kind that nobody measured

_FLOAT_ARITHMETIC = {"fp32", "fp16", "hybrid", "bfloat16", "float64"}
_SAME_ARITHMETIC = {"fp16": "fp32", "uint8": "int8"}
_PER_DOUBLING_OUTSIDE = log(1.12)
_WIDEST = log(100)  # an interval this wide already says that nothing is known
_SIZE_TOLERANCE = 1.02  # two exports of one network differ by a few small tensors
_MUCH_UNMEASURED = 0.25
_SURE_OF_TILE = 0.8  # of the fit's weight
_WORTH_A_HINT = 0.02  # of the whole model's cost

_ByTile = Annotated[tuple[NotNegative, ...], Field(min_length=len(TILES), max_length=len(TILES))]


class Coverage(NamedTuple):
    """What the measured models were like. `parts` are costs, with the terms on the last axis."""

    largest_shares: Floats  # of a model's cost, by term
    least: Floats  # by entry of SIZES
    most: Floats

    def unmeasured_shares(self, parts: Floats) -> Floats:
        """By term, the share of a cost that lies beyond the most that any measured model had."""
        return np.maximum(shares(parts) - self.largest_shares, 0)

    def doublings_outside(self, sizes: Floats) -> Floats:
        """By entry of SIZES. They are negative below the measured range."""
        own, low, high = (np.log2(np.maximum(x, 1)) for x in (sizes, self.least, self.most))
        return np.asarray(own - np.clip(own, low, high))

    def extrapolation_width(self, parts: Floats, sizes: Floats) -> Floats:
        unmeasured = WHOLLY_UNMEASURED * self.unmeasured_shares(parts).sum(axis=-1)
        outside = _PER_DOUBLING_OUTSIDE * np.abs(self.doublings_outside(sizes)).max(axis=-1)
        return np.asarray(np.hypot(unmeasured, outside))


def shares(parts: Floats) -> Floats:
    return np.asarray(parts / np.maximum(parts.sum(axis=-1, keepdims=True), np.finfo(float).tiny))


@dataclass(frozen=True)
class Price:
    by_tile: _ByTile  # the cost is the sum over TILES of price times amount
    largest_share: NotNegative  # that this term had of any measured model's cost


_NO_PRICE = Price((0.0,) * len(TILES), 0.0)


@dataclass(frozen=True)
class Prices:
    """The prices of one rig, precision and outcome, and what they were fitted to."""

    prices: dict[str, dict[str, Price]]  # by kind of operator, then by unit of work
    tile_weights: _ByTile
    usual_width: NotNegative | None  # for a familiar model; none with too few families
    left_out_error: NotNegative | None  # the median, with each family left out in turn
    models: int
    families: int
    operators: tuple[str, ...]
    kinds: tuple[str, ...]
    sizes: dict[str, tuple[int, int]]  # the least and the most of each of SIZES
    scale_width: NotNegative = 0.0  # of a factor from the user's own measurement
    # The most that the fixed costs, of the invocation and of each operator, are of a model's cost.
    # Fitted to large models alone, they also stand for work that those all have, such as waking
    # threads or 1,000 classes. So only the interval's upper end charges a tiny model them in full.
    most_fixed_share: Annotated[float, Field(gt=0, le=1)] = 1.0

    def __post_init__(self) -> None:
        if set(self.sizes) != set(SIZES):
            raise ValueError(f"the sizes are {joined(list(SIZES))}")

    def estimate(self, work: Work) -> Estimate:
        by_step, by_term, coverage, waived = self._parts(work)
        value = float(by_term.sum())
        if self.usual_width is None:
            return Estimate(value, None, by_step)
        # Two models that lie outside the measured ones in the same way are missed alike.
        unmeasured, terms = defaultdict[str, float](float), (*work.by_term[0], INVOCATION)
        for (kind, _), share in zip(terms, coverage.unmeasured_shares(by_term), strict=True):
            unmeasured[kind] += float(share)
        stretch = WHOLLY_UNMEASURED * sum(unmeasured.values()) / (hypot(*unmeasured.values()) or 1)
        shared = {kind: stretch * share for kind, share in unmeasured.items() if share}
        doublings = max(coverage.doublings_outside(work.total_sizes).tolist(), key=abs)
        shared |= {"size": _PER_DOUBLING_OUTSIDE * doublings, "scale": self.scale_width}
        width = min(hypot(self.usual_width, *shared.values()), _WIDEST)
        shared["fixed costs"] = log1p(waived / value) if waived else 0.0
        interval = value / exp(width), value * exp(hypot(width, shared["fixed costs"]))
        return Estimate(value, interval, by_step, self.usual_width, shared)

    def scaled(self, factor: float, width: float) -> Self:
        prices = {
            kind: {
                unit: replace(price, by_tile=tuple(factor * each for each in price.by_tile))
                for unit, price in units.items()
            }
            for kind, units in self.prices.items()
        }
        return replace(self, prices=prices, scale_width=hypot(self.scale_width, width))

    def extrapolations(self, work: Work, operators: Sequence[str], precision: str) -> list[Notice]:
        """How a model's operators and size lie outside those that were measured."""
        unmeasured: dict[str, dict[str, None]] = {}
        for operator, kind in zip(operators, work.kinds, strict=True):
            known_name, known_kind = operator in self.operators, kind in self.kinds
            if kind != "view" and not (known_name and known_kind):
                label = f"{operator} as {_described(kind)}" if known_name else operator
                unmeasured.setdefault(self._stand_in(kind), {})[label] = None
        notices = [
            Notice(
                "unmeasured_operator",
                f"no measured {precision} model has {' or '.join(labels)}, so each such layer gets "
                f"{price}",
                operators=list(labels),
            )
            for price, labels in unmeasured.items()
        ]
        _, by_term, coverage, _ = self._parts(work)
        share = float(coverage.unmeasured_shares(by_term).sum())
        if not notices and share > _MUCH_UNMEASURED:
            said = f"{share:.0%} of its cost lies in work that the measured models have little of"
            notices.append(Notice("unmeasured_work", said, share=share))
        for (name, label), size in zip(SIZES.items(), work.total_sizes.tolist(), strict=True):
            least, most = self.sizes[name]
            if not least / _SIZE_TOLERANCE <= size <= most * _SIZE_TOLERANCE:
                said = f"its {size:,.0f} {label} lie outside the measured {least:,} to {most:,}"
                notices.append(Notice("unmeasured_size", said, size=name))
        return notices

    def hints(self, profile: Profile, quantity: str) -> list[str]:
        """Layers that pay for a whole tile of channels and use only a few of them."""

        def cost(*steps: Step) -> float:
            return self.estimate(Work.of_steps(steps)).value

        weights = self.tile_weights
        sure = [tile for at, tile in enumerate(TILES) if sum(weights[at:]) >= _SURE_OF_TILE]
        tile, total, hints = max(sure, default=1), cost(*profile.steps), []
        for step in profile.steps:
            spare = step.channels % tile
            plain = step.groups in (1, step.channels) and step.positions > 1
            if step.macs and plain and step.channels > tile and 0 < spare <= tile / 2:
                narrower = _with_channels(step, step.channels - spare)
                if (saving := (cost(step) - cost(narrower)) / total) >= _WORTH_A_HINT:
                    fewer = (step.macs - narrower.macs) / profile.totals["macs"]
                    hints.append(
                        f"Layer {step.step} ({step.operator}): this rig works on {tile} channels "
                        f"at a time, and the layer has {step.channels}. With {narrower.channels} "
                        f"it is predicted to save {saving:.0%} of the model's {quantity}, for "
                        f"{fewer:.0%} of its MACs."
                    )
        return hints

    def _parts(self, work: Work) -> tuple[list[float], Floats, Coverage, float]:
        """The cost by step and by term, the terms' coverage, and the fixed cost that is waived."""
        terms, amounts = work.by_term
        prices = [self._price(term) for term in (*terms, INVOCATION)]
        by_tile = np.array([price.by_tile for price in prices]).T
        parts = (amounts * by_tile[:, None, :-1]).sum(axis=0)
        by_term = np.append(parts.sum(axis=0), by_tile[:, -1].sum())
        is_fixed = np.array([term in FIXED for term in (*terms, INVOCATION)])
        fixed, rest, share = (
            by_term[is_fixed].sum(),
            by_term[~is_fixed].sum(),
            self.most_fixed_share,
        )
        kept = np.ones(len(by_term))
        if 0 < rest * share < fixed * (1 - share):
            kept[is_fixed] = rest * share / (fixed * (1 - share))
        least, most = np.array([self.sizes[name] for name in SIZES], float).T
        coverage = Coverage(np.array([price.largest_share for price in prices]), least, most)
        return (parts @ kept[:-1]).tolist(), by_term * kept, coverage, float(by_term @ (1 - kept))

    def _price(self, term: Term) -> Price:
        """An unmeasured kind pays the price that all kinds share, if its unit has one."""
        kind, unit = term
        own = self.prices.get(kind, {}).get(unit)
        return own or self.prices.get(ANY, {}).get(unit) or _NO_PRICE

    def _stand_in(self, kind: str) -> str:
        if self.models <= MOST_MODELS_FOR_MACS_ALONE:
            return "the cost of its MACs alone"
        if kind in self.kinds:
            return "a similar operator's cost"
        if kind in MOVERS:
            return "only the cost of the values that it writes"
        return "the average operator's cost"


_ByOutcome = Annotated[dict[Outcome, Prices], Field(min_length=1)]


@dataclass(frozen=True)
class OperatorCosts:
    """All the prices of one rig."""

    prices: Annotated[dict[str, _ByOutcome], Field(min_length=1)]  # by precision
    outcomes: tuple[str, ...] = ()  # that were measured, even if too faintly to be priced
    # Precisions that were measured, and are filed under another: the boards' UINT8 under INT8.
    also_measured: dict[str, str] = field(default_factory=dict)

    def predict(self, model: LoadedModel, board: Board) -> Prediction:
        profile = model.profile
        precision, work = self._priced_as(profile.precision), Work.of_steps(profile.steps)
        estimates = {name: each.estimate(work) for name, each in self.prices[precision].items()}
        if not all(estimate.value > 0 for estimate in estimates.values()):
            raise NoEstimate(
                f"{printable(profile.path)} does none of the work that {board.name} has a price "
                "for, so its cost cannot be predicted. Measure it instead."
            )
        operators = [step.operator for step in profile.steps]
        outside = self._fullest(precision).extrapolations(work, operators, precision)
        stands_in = profile.precision not in {*self.prices, *self.also_measured}
        unlike = stands_in and precision != _SAME_ARITHMETIC.get(profile.precision)
        if unlike:
            doubt = (WHOLLY_UNMEASURED, profile.precision)
            estimates = {name: each.times(1, *doubt) for name, each in estimates.items()}
        if stands_in:
            allowance = "is widened, but may still miss" if unlike else "does not allow for that"
            said = (
                f"{board.name} has no costs for {profile.precision}, so those of {precision} stand "
                f"in. Other kernels run it, and the interval {allowance}"
            )
            outside.append(Notice("unmeasured_precision", said, stand_in=precision))
        warnings = outside + self._flaws(precision, board)
        return Prediction("fitted", estimates, warnings, bool(outside), unlike)

    def hints(self, model: LoadedModel, board: Board) -> list[str]:
        prices = self.prices[self._priced_as(model.profile.precision)]
        outcome = leading_outcome(prices)
        return prices[outcome].hints(model.profile, OUTCOME_NAMES[outcome])

    def scores(self) -> list[Score]:
        return [
            Score(precision, outcome, each.models, each.left_out_error, each.families)
            for precision, by_outcome in self.prices.items()
            for outcome, each in by_outcome.items()
        ]

    def basis_in_words(self, precision: str) -> str:
        fullest = self._fullest(precision := self._priced_as(precision))
        return f"Fitted to {fullest.models} {precision} models in {fullest.families} families"

    def scaled_by(self, results: Sequence[Result], board: Board) -> tuple[Self, Board]:
        """Boards differ by precision, so each takes the results of its own where there are any.

        The doubt about those models' predictions passes into the factor, and into every interval.
        """
        ratios: dict[str, dict[str, list[tuple[float, float]]]] = {}  # each with its width
        for model, outcome, value in results:
            estimates, profile = self.predict(model, board).estimates, model.profile
            if outcome not in estimates:
                raise OpjouleError(
                    f"{board.name} has no {OUTCOME_NAMES[outcome]} for {profile.precision} models, "
                    "so there is none to scale."
                )
            refuse_slip(str(profile.path), outcome, value, estimates[outcome].value, board.name)
            own = ratios.setdefault(outcome, {}).setdefault(self._priced_as(profile.precision), [])
            own.append((value / estimates[outcome].value, estimates[outcome].width))
        # Beside a gross energy that was read, the net one would be another board's.
        kept = [o for o in OUTCOMES if o in (LATENCY, *ratios) or GROSS_ENERGY not in ratios]
        prices: dict[str, dict[str, Prices]] = {}
        said = []
        for precision, by_outcome in self.prices.items():
            for outcome in (each for each in kept if each in by_outcome):
                scaled = by_outcome[outcome]
                if known := ratios.get(outcome) or ratios.get(LATENCY):
                    own = known.get(precision) or [each for some in known.values() for each in some]
                    factor = geometric_mean(ratio for ratio, _ in own)
                    scaled = scaled.scaled(factor, hypot(*(width for _, width in own)) / len(own))
                    whence = " (from another precision)" * (precision not in known)
                    said.append(f"{OUTCOME_NAMES[outcome]} by {factor:.3g} for {precision}{whence}")
                prices.setdefault(precision, {})[outcome] = scaled
        outcomes = tuple(each for each in self.outcomes if each in kept)
        cautions = (*board.cautions, f"Your measurements scale {joined(said)}.")
        return replace(self, prices=prices, outcomes=outcomes), replace(board, cautions=cautions)

    def _priced_as(self, precision: str) -> str:
        usual = "fp32" if precision in _FLOAT_ARITHMETIC else "int8"
        return next(each for each in (precision, usual, *self.prices) if each in self.prices)

    def _fullest(self, precision: str) -> Prices:
        return max(self.prices[precision].values(), key=lambda each: each.models)

    def _flaws(self, precision: str, board: Board) -> list[Notice]:
        prices = self.prices[precision]
        flaws = [
            Notice("undetected", f"too few families have a detectable {outcome} to predict it")
            for outcome in self.outcomes
            if outcome not in prices
        ]
        if (error := max(each.left_out_error or 0 for each in prices.values())) > POOR_FIT_ERROR:
            said = (
                f"the cost model fits {board.name} badly: it misses {precision} families that "
                f"it has not seen by a median of {error:.0%}"
            )
            flaws.append(Notice("poor_fit", said, error=error))
        if any(each.usual_width is None for each in prices.values()):
            said = (
                "too few families for an interval. Measure more, or add the calibration graphs "
                "with `opjoule measure --calibration`"
            )
            flaws.append(Notice("no_interval", said))
        return flaws


def _described(kind: str) -> str:
    return "a full convolution past the first layer" if kind == "convolution" else kind


def _with_channels(step: Step, channels: int) -> Step:
    return step._replace(
        channels=channels,
        groups=min(step.groups, channels),
        macs=step.macs * channels // step.channels,
        output_elements=step.positions * channels,
        parameter_bytes=step.parameter_bytes * channels // step.channels,
    )
