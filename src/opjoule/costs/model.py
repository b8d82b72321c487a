"""A cost model: what work costs on one rig, and whose measurements say so."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import hypot, inf
from statistics import geometric_mean
from typing import Literal, Self

from opjoule.common.errors import OpjouleError
from opjoule.common.text import printable
from opjoule.costs.costs import Costs, Estimate
from opjoule.costs.doubt import WHOLLY_UNMEASURED
from opjoule.graph.profile import Profile
from opjoule.runtimes.litert import SIZES, Work

OUTCOMES = ("latency_s", "energy_j", "gross_energy_j")
POOR_FIT_ERROR = 0.15  # a median left-out error above this is said aloud
MOST_MODELS_FOR_MACS_ALONE = 4  # even the coarse model has four prices, which would fit any four
OUT_OF_RANGE = "lie outside the measured"

_FLOAT_ARITHMETIC = {"fp32", "fp16", "hybrid", "bfloat16", "float64"}
_SAME_ARITHMETIC = {"fp16": "fp32", "uint8": "int8"}
_LIKELY_SCALE = 10  # no two boards of one kind differ by more
_SIZE_TOLERANCE = 1.02  # two exports of one network differ by a few small tensors
_MUCH_UNMEASURED = 0.25


@dataclass(frozen=True)
class Prediction:
    precision: str  # whose costs were used
    estimates: dict[str, Estimate]  # by outcome
    warnings: list[str]
    extrapolated: bool = False  # its size, precision or work lies outside what was measured


@dataclass(frozen=True)
class Memory:
    """What decides whether a model fits. A limit is None where it is not known."""

    planner: Literal["litert", "tflite-micro", "esp-nn", "esp-nn-ansi", "vendor"] = "litert"
    ram_bytes: int | None = None
    flash_bytes: int | None = None


@dataclass(frozen=True)
class CostModel:
    rig: str
    costs: dict[str, dict[str, Costs]]  # by precision, then by outcome
    outcomes: tuple[str, ...] = ()  # that were measured, even if too faintly to be priced
    simulated: bool = False
    campaign: str | None = None
    hardware: str | None = None
    runtime: str | None = None
    boundary: str | None = None  # what the energy includes
    measured_by: str | None = None  # where it was not opjoule
    credit: str | None = None
    cautions: tuple[str, ...] = ()  # whole sentences, which hold for every prediction
    # Precisions that were measured, and are filed under another: the boards' UINT8 under INT8.
    also_measured: dict[str, str] = field(default_factory=dict)
    memory: Memory = Memory()

    def refuse_without_costs(self) -> None:
        if not self.costs:
            raise OpjouleError(" ".join([f"{self.rig} gets no estimate.", *self.cautions]))

    def predict(self, profile: Profile) -> Prediction:
        self.refuse_without_costs()
        precision = self._nearest(profile.precision)
        costs, work = self.costs[precision], Work.of_steps(profile.steps)
        operators = [step.operator for step in profile.steps]
        stands_in = profile.precision not in self.precisions
        unlike = stands_in and precision != _SAME_ARITHMETIC.get(profile.precision)
        if unlike:
            costs = {outcome: each.widened(WHOLLY_UNMEASURED) for outcome, each in costs.items()}
        estimates = {outcome: each.estimate(work, operators) for outcome, each in costs.items()}
        if not all(estimate.value > 0 for estimate in estimates.values()):
            raise OpjouleError(
                f"{printable(profile.path)} does none of the work that {self.rig} has a price "
                "for, so its cost cannot be predicted. Measure it instead."
            )
        fullest = max(costs, key=lambda outcome: costs[outcome].models)
        outside = _outside(costs[fullest], estimates[fullest], work, operators, precision)
        if stands_in:
            allowance = "is widened, but may still miss" if unlike else "does not allow for that"
            outside.append(
                f"{self.rig} has no costs for {profile.precision}, so those of {precision} stand "
                f"in. Other kernels run it, and the interval {allowance}"
            )
        return Prediction(precision, estimates, outside + self._flaws(precision), bool(outside))

    def scaled_by(self, measured: Sequence[tuple[Profile, float]]) -> Self:
        """For the user's own board, given the `energy_outcome` of some models on it.

        Boards differ by precision, so each takes the models of its own where there are any. The
        doubt about those models' predictions passes into the factor, and so into every interval.
        """
        self.refuse_without_costs()
        outcome = self.energy_outcome
        if outcome is None:
            raise OpjouleError(f"{self.rig} has no energy to scale, since no meter measured it.")
        ratios: dict[str, list[tuple[float, float]]] = {}  # each with its width
        doubts = []
        for profile, energy_j in measured:
            if not 0 < energy_j < inf:
                raise OpjouleError(f"The energy of {printable(profile.path)} must be above zero.")
            prediction = self.predict(profile)
            if estimate := prediction.estimates.get(outcome):
                ratio = energy_j / estimate.value
                ratios.setdefault(prediction.precision, []).append((ratio, estimate.width))
                doubts += _doubts_of_scale(profile, prediction, ratio)
        if not ratios:
            raise OpjouleError(f"{self.rig} has no energy at the precision of those models.")
        costs, factors = dict(self.costs), []
        for precision in (each for each in costs if outcome in costs[each]):
            own = ratios.get(precision) or [ratio for each in ratios.values() for ratio in each]
            factor = geometric_mean(ratio for ratio, _ in own)
            width = hypot(*(width for _, width in own)) / len(own)
            scaled = costs[precision][outcome].scaled(factor).widened(width)
            # Net energy would now be another board's, and could even exceed the gross.
            kept = {name: each for name, each in costs[precision].items() if name == "latency_s"}
            costs[precision] = {**kept, outcome: scaled}
            borrowed = "" if precision in ratios else " (from another precision)"
            factors.append(f"by {factor:.3g} for {precision}{borrowed}")
        note = f"Energy is scaled to your measurement, {' and '.join(factors)}. Latency is not."
        outcomes = tuple(each for each in self.outcomes if each in ("latency_s", outcome))
        cautions = (*self.cautions, " ".join([note, *doubts]))
        return replace(self, costs=costs, outcomes=outcomes, cautions=cautions)

    def provenance(self) -> list[str]:
        """What must stand beside any figure from it, a paragraph to each entry."""
        rig = ", in ".join(filter(None, (self.hardware, self.runtime)))
        paragraphs = [
            "SIMULATED: these costs come from a simulated rig." if self.simulated else None,
            f"{'Rig' if self.hardware else 'Runtime'}: {rig}." if rig else None,
            *self.cautions,
            self.credit,
            f"Boundary: {self.boundary}." if self.boundary else None,
        ]
        return list(filter(None, paragraphs))

    @property
    def precisions(self) -> set[str]:
        """Those that were measured."""
        return {*self.costs, *self.also_measured}

    @property
    def prices_macs_alone(self) -> bool:
        every = (costs for by_outcome in self.costs.values() for costs in by_outcome.values())
        return all(costs.models <= MOST_MODELS_FOR_MACS_ALONE for costs in every)

    @property
    def energy_outcome(self) -> str | None:
        known = {outcome for each in self.costs.values() for outcome in each}
        return next((name for name in ("gross_energy_j", "energy_j") if name in known), None)

    def _nearest(self, precision: str) -> str:
        usual = "fp32" if precision in _FLOAT_ARITHMETIC else "int8"
        return next(each for each in (precision, usual, *self.costs) if each in self.costs)

    def _flaws(self, precision: str) -> list[str]:
        costs = self.costs[precision]
        flaws = [
            f"too few families have a detectable {outcome} to predict it"
            for outcome in self.outcomes
            if outcome not in costs
        ]
        if (error := max(each.left_out_error or 0 for each in costs.values())) > POOR_FIT_ERROR:
            flaws.append(
                f"the cost model fits {self.rig} badly: it misses {precision} families that it has "
                f"not seen by a median of {error:.0%}"
            )
        if any(each.usual_width is None for each in costs.values()):
            flaws.append(
                "too few families for an interval. Measure more, or add the calibration graphs "
                "with `opjoule measure --calibration`"
            )
        return flaws


def _doubts_of_scale(profile: Profile, prediction: Prediction, ratio: float) -> list[str]:
    name, doubts = printable(profile.path), []
    if not 1 / _LIKELY_SCALE < ratio < _LIKELY_SCALE:
        doubts.append(f"Check that the energy of {name} is in joules, and of one inference.")
    if prediction.extrapolated:
        doubts.append(f"{name} is unlike the measured models, so that factor is less sure.")
    return doubts


def _outside(
    costs: Costs, estimate: Estimate, work: Work, operators: list[str], precision: str
) -> list[str]:
    """How a model's operators and size lie outside those that were measured."""
    unmeasured: dict[str, dict[str, None]] = {}
    for operator, kind in zip(operators, work.kinds, strict=True):
        known_name, known_kind = operator in costs.operators, kind in costs.kinds
        if kind != "view" and not (known_name and known_kind):
            price = "a similar operator's cost" if known_kind else "the average operator's cost"
            if costs.models <= MOST_MODELS_FOR_MACS_ALONE:
                price = "the cost of its MACs alone"
            label = f"{operator} as {_described(kind)}" if known_name else operator
            unmeasured.setdefault(price, {})[label] = None
    warnings = [
        f"no measured {precision} model has {' or '.join(labels)}, so each such layer gets {price}"
        for price, labels in unmeasured.items()
    ]
    if not warnings and estimate.unmeasured_share > _MUCH_UNMEASURED:
        warnings.append(
            f"{estimate.unmeasured_share:.0%} of its cost lies in work that the measured models "
            "have little of"
        )
    for (name, label), size in zip(SIZES.items(), work.total_sizes.tolist(), strict=True):
        least, most = costs.sizes[name]
        if not least / _SIZE_TOLERANCE <= size <= most * _SIZE_TOLERANCE:
            warnings.append(f"its {size:,.0f} {label} {OUT_OF_RANGE} {least:,} to {most:,}")
    return warnings


def _described(kind: str) -> str:
    return "a full convolution past the first layer" if kind == "convolution" else kind
