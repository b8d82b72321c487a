"""What a model costs on a microcontroller, from the cycles of the kernels that run its layers.

    latency = sum, over the layers, of counted cycles × the board's factors / clock
    energy = latency × power

`runtimes.cycles` counts what emulated kernels take, and `calibration` holds the factors.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from opjoule.common.notices import Notice
from opjoule.common.text import printable
from opjoule.costs.board import Board
from opjoule.costs.calibration import (
    BOARD,
    INTERPRETER,
    STALLS,
    TYPES,
    Calibration,
    Observation,
    Part,
    calibrate,
)
from opjoule.costs.prediction import (
    GROSS_ENERGY,
    LATENCY,
    NET_ENERGY,
    NoEstimate,
    Outcome,
    Prediction,
    Result,
    Score,
    refuse_slip,
)
from opjoule.graph.profile import LoadedModel
from opjoule.runtimes.cycles import ModelCycles, count_cycles
from opjoule.runtimes.hints import cycle_hints
from opjoule.runtimes.layers import Layer, layers_of

_MUCH_EXTRAPOLATED = 0.05  # of the cycles
_HINTS_FOR_ANY_RUNTIME = ("ports", "quantize")  # the others rest on one library's dispatch
_LIKELY_POWER_W = (1e-3, 0.5)  # of a microcontroller at work


class Sample(NamedTuple):
    """A result to calibrate on. It needs no more of a model than its layers."""

    model: str
    precision: str
    layers: Sequence[Layer]
    outcome: str
    value: float
    steps: Collection[int] | None = None  # those that it covers, if not the whole model

    @classmethod
    def of(cls, result: Result) -> "Sample":
        model, outcome, value = result
        profile = model.profile  # one file may go by two paths, and two contents by one label
        name = f"{profile.path.name} ({profile.file.sha256()[:8]})"
        return cls(name, profile.precision, layers_of(model), outcome, value)


@dataclass(frozen=True)
class KernelCosts:
    latency: Calibration = field(default_factory=Calibration)
    # By outcome, where the user's own results give one. Its board's factor is in watts.
    energies: dict[Outcome, Calibration] = field(default_factory=dict)

    def predict(self, model: LoadedModel, board: Board) -> Prediction:
        profile = model.profile
        prediction = self.predict_layers(layers_of(model), profile.precision, board)
        steps = zip(profile.steps, prediction.kernel_paths, strict=True)
        if sum(step.macs for step, path in steps if not path) > profile.totals["macs"] / 2:
            raise NoEstimate(
                f"{printable(profile.path)} gets no figure on {board.name}, since most of its MACs "
                f"are in {profile.precision} layers that have no price. Convert it to INT8, "
                "INT16×8 or FP32, which TFLite Micro runs."
            )
        return prediction

    def predict_layers(self, layers: Sequence[Layer], precision: str, board: Board) -> Prediction:
        counted, clock_hz = count_cycles(layers, board.processor), board.require_clock()
        parts, warnings = _parts(layers, counted), _gaps(counted)
        estimates = {
            outcome: each.estimate(parts, len(counted.layers), precision).times(1 / clock_hz)
            for outcome, each in self.calibrations.items()
        }
        measured = any(precision in each.residuals for each in self.calibrations.values())
        return Prediction(
            "calibrated" if measured else "emulated",
            estimates,
            warnings,
            extrapolated=bool(warnings),
            incomplete=bool(counted.unpriced),
            clock_hz=clock_hz,
            kernel_paths=[layer.kernel_path for layer in counted.layers],
        )

    def hints(self, model: LoadedModel, board: Board) -> list[str]:
        hints = cycle_hints(layers_of(model), board.processor)
        vendor = board.device.runtime == "vendor"
        return [str(hint) for hint in hints if not vendor or hint.code in _HINTS_FOR_ANY_RUNTIME]

    def scores(self) -> list[Score]:
        """A rig with other settings says nothing of the error on this board."""
        return [
            Score(precision, outcome, models, None if calibration.borrowed else error)
            for outcome, calibration in self.calibrations.items()
            for precision, (models, error, _) in calibration.residuals.items()
        ]

    def basis_in_words(self, precision: str) -> str:
        if not (counts := [each.models for each in self.scores() if each.precision == precision]):
            return f"Emulated cycles, with no {precision} measurement to scale them"
        models = f"{max(counts):,} measured model{'s' * (max(counts) > 1)}"
        return f"Emulated cycles, scaled to {models}" + " on a related rig" * self.latency.borrowed

    def scaled_by(self, results: Sequence[Result], board: Board) -> tuple[Self, Board]:
        return self.calibrated(list(map(Sample.of, results)), board)

    def calibrated(
        self, samples: Sequence[Sample], board: Board, checked: bool = True
    ) -> tuple[Self, Board]:
        """A gross energy among the samples replaces the board's power.

        Samples that are `checked` must be near the estimate. A campaign's cannot hold a wrong unit.
        """
        costs = self
        for outcome in (LATENCY, NET_ENERGY, GROSS_ENERGY):
            if not (own := [each for each in samples if each.outcome == outcome]):
                continue
            observations = _observations(own, board)
            if checked:
                costs._refuse_slips(observations, outcome, board)
            # An energy starts from the new latency only if that knows other models, so that what
            # one model shows is not counted twice.
            timed = {each.model for each in samples if each.outcome == LATENCY}
            same = timed <= {each.model for each in own}
            fitted = calibrate((self if same else costs).latency, observations)
            if outcome == LATENCY:
                energies = {name: self._at_its_power(fitted, name) for name in self.energies}
                costs = replace(costs, latency=fitted, energies=energies)
            else:
                costs = replace(costs, energies=costs.energies | {outcome: fitted})
        return costs, replace(board, power=None) if GROSS_ENERGY in costs.energies else board

    @property
    def calibrations(self) -> dict[str, Calibration]:
        return {LATENCY: self.latency, **self.energies}

    def _at_its_power(self, latency: Calibration, energy: str) -> Calibration:
        """An energy that follows a new latency."""
        power_w = self.energies[energy].factors[BOARD] / self.latency.factors[BOARD]
        return replace(latency, factors=latency.factors | {BOARD: latency.factors[BOARD] * power_w})

    def _refuse_slips(self, observed: Sequence[Observation], outcome: str, board: Board) -> None:
        """A model's results are added up, since one layer may rightly be far from its count."""
        known, low, high = self.calibrations.get(outcome), 1.0, 1.0
        if known is None:
            power = board.power if outcome == GROSS_ENERGY else None
            low, high = (power.watts, power.watts) if power else _LIKELY_POWER_W
        given, expected = Counter[str](), Counter[str]()
        for each in observed:
            given.update({each.model: each.value / board.require_clock()})
            cost = sum(map((known or self.latency).cost, each.parts))
            expected.update({each.model: cost / board.require_clock()})
        for model, value in given.items():
            nearest = min(max(value, low * expected[model]), high * expected[model])
            refuse_slip(model, outcome, value, nearest, board.name)


def _observations(samples: Sequence[Sample], board: Board) -> list[Observation]:
    """Work that has no price would inflate the factors, so a sample with any is left out."""
    parts: dict[int, tuple[list[Part], set[int]]] = {}  # the samples of one log share their layers
    observations = []
    for model, precision, layers, _, value, steps in samples:
        if id(layers) not in parts:
            counted = count_cycles(layers, board.processor)
            parts[id(layers)] = _parts(layers, counted), {each.step for each in counted.unpriced}
        every, unpriced = parts[id(layers)]
        if not (unpriced if steps is None else unpriced.intersection(steps)):
            own = [part for part in every if steps is None or part.step in steps]
            observations.append(Observation(model, precision, own, value * board.require_clock()))
    if not observations:
        gap = _gaps(count_cycles(samples[0].layers, board.processor))[0]
        raise NoEstimate(f"{printable(samples[0].model)} cannot set a scale: {gap}.")
    return observations


def _parts(layers: Sequence[Layer], counted: ModelCycles) -> list[Part]:
    types = {layer.step: layer.data.dtype for layer in layers}
    parts = [Part(None, (BOARD, INTERPRETER), counted.interpreter_cycles)]
    for layer in (each for each in counted.layers if each.priced):
        dtype = types[layer.step]
        kernel = (BOARD, *[dtype] * (dtype in TYPES), f"{dtype} {layer.kernel_path}")
        parts.append(Part(layer.step, kernel, layer.core_cycles, bool(layer.extrapolated)))
        if layer.stall_cycles:
            parts.append(Part(layer.step, (BOARD, STALLS), layer.stall_cycles))
    return parts


def _gaps(counted: ModelCycles) -> list[Notice]:
    """The work that the kernel model has no price for, or only a doubtful one."""
    notices = []
    if unpriced := counted.unpriced:
        names = list(dict.fromkeys(layer.operator for layer in unpriced))
        written = sum(layer.values_written for layer in counted.layers)
        share = sum(layer.values_written for layer in unpriced) / max(written, 1)
        said = (
            f"there is no price for {' or '.join(names)}, with {share:.0%} of the values that the "
            "model writes, so the figures lack that work"
        )
        notices.append(Notice("unpriced_operator", said, operators=names, share=share))
    reasons = Counter[str]()
    for layer in (each for each in counted.layers if each.extrapolated):
        reasons.update({layer.extrapolated: layer.cycles or 0})
    if (share := counted.extrapolated_share) >= _MUCH_EXTRAPOLATED:
        said = f"{share:.0%} of its cycles are extrapolated: {reasons.most_common(1)[0][0]}"
        notices.append(Notice("unemulated_work", said, share=share))
    return notices
