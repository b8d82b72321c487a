"""A cost model: a board, what work costs on it, and the files that were measured there."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import geometric_mean
from typing import Self

from opjoule.common.errors import OpjouleError
from opjoule.common.files import sha256_json
from opjoule.common.text import joined, printable
from opjoule.common.units import OUTCOME_NAMES, OUTCOMES
from opjoule.costs.board import Board
from opjoule.costs.kernel_costs import KernelCosts
from opjoule.costs.operator_costs import OperatorCosts
from opjoule.costs.prediction import (
    DEVIATIONS,
    GROSS_ENERGY,
    LATENCY,
    NET_ENERGY,
    Measurement,
    NoEstimate,
    Prediction,
    Reading,
    Result,
)
from opjoule.graph.file import ModelKey
from opjoule.graph.profile import LoadedModel, Profile


@dataclass(frozen=True)
class CostModel:
    """It has one kind of costs, or none if the board gets no estimate."""

    board: Board
    operator_costs: OperatorCosts | None = None
    kernel_costs: KernelCosts | None = None
    measurements: tuple[Measurement, ...] = ()

    def predict(self, model: LoadedModel) -> Prediction:
        """What one invocation costs: as measured if this very file was, and otherwise as priced."""
        model.profile.require_shapes()
        measurement = self.measurement_of(model.profile)
        if not (measurement and measurement.readings):
            return self._with_energy(self.priced(model))
        try:
            priced = self.priced(model)
        except NoEstimate:
            priced = Prediction("measured", {})
        readings, parts = measurement.readings, self._with_energy(priced).estimates
        read = {name: each.estimate(parts.get(name)) for name, each in readings.items()}
        # Beside an energy that was read, another that is only predicted would pass for a reading.
        wanted = (LATENCY,) if read.keys() - {LATENCY} else OUTCOMES
        unread = {o: each for o, each in priced.estimates.items() if o in wanted and o not in read}
        measured = replace(
            priced
            if unread
            else replace(priced, warnings=[], extrapolated=False, incomplete=False),
            basis="measured",
            estimates=read | unread,
            clock_hz=self.board.clock_hz if self.kernel_costs else None,
            measured=tuple(read),
            modelled=self._with_energy(priced) if priced.estimates else None,
        )
        return self._with_energy(measured)

    def _with_energy(self, prediction: Prediction) -> Prediction:
        """Where nothing else gives the gross energy, it is latency times the board's power."""
        estimates, power = prediction.estimates, self.board.power
        if not power or LATENCY not in estimates or GROSS_ENERGY in estimates:
            return prediction
        if (latency := estimates[LATENCY]).interval is None:  # one reading, but the power has doubt
            latency = replace(latency, interval=(latency.value, latency.value))
        energy = latency.times(power.watts, DEVIATIONS * power.spread, "power")
        return replace(prediction, estimates=estimates | {GROSS_ENERGY: energy})

    def measurement_of(self, profile: Profile) -> Measurement | None:
        """What the board did with this very file, at this signature and these shapes."""
        if not self.measurements:
            return None
        key, known = profile.key(), self._measurements_by_key
        digest = layer_shapes(step.output_shape for step in profile.steps)
        return known.get((key, None)) or known.get((key._replace(shapes=()), digest))

    def hints(self, model: LoadedModel) -> list[str]:
        """Changes to single layers that would pay, each with its saving for the whole model."""
        return self.costs.hints(model, self.board) if self.costs else []

    def basis_line(self, prediction: Prediction, precision: str) -> str:
        """What a model's figures rest on and the build that they assume, with their credit."""
        board = self.board
        if prediction.measured:
            read = joined([OUTCOME_NAMES[outcome] for outcome in prediction.measured])
            basis = f"The measured {read} of this very file"
        else:
            basis = self.require_costs().basis_in_words(precision)
            if self.kernel_costs and board.device.runtime == "vendor":
                basis = f"{basis} (CMSIS-NN's kernels stand in)"
        build = f", in {board.runtime}" if board.runtime else ""
        clock = f" at {prediction.clock_hz / 1e6:g} MHz" if prediction.clock_hz else ""
        sentences = ["SIMULATED." * board.simulated, f"{basis}{build}{clock}.", board.short_credit]
        if prediction.clock_hz and prediction.estimates.keys() == {LATENCY}:
            sentences.insert(2, "Energy needs --power-w.")
        return " ".join(filter(None, sentences))

    def configured(
        self,
        clock_mhz: float | None = None,
        power_w: float | None = None,
        weights_in: str | None = None,
    ) -> Self:
        """The same microcontroller at another clock or power, or with its weights elsewhere."""
        board, costs, measurements = self.board, self.kernel_costs, self.measurements
        given = {"--clock-mhz": clock_mhz, "--power-w": power_w, "--weights-in": weights_in}
        flags = [flag for flag, value in given.items() if value is not None]
        if not flags and (costs is None or board.clock_hz):
            return self
        if costs is None:
            raise OpjouleError(
                f"{board.name} is not priced by a microcontroller's cycles, so it takes no "
                f"{joined(flags, 'or')}. Scale it to your own board with --scale-by."
            )
        board = board if clock_mhz is None else board.at_clock(clock_mhz)
        board = board if weights_in is None else board.with_weights_in(weights_in)
        if (board.require_clock(), board.device) != (self.board.clock_hz, self.board.device):
            measurements = ()
        if power_w is not None or board.clock_hz != self.board.clock_hz:  # so energies change
            costs = KernelCosts(costs.latency)
            measurements = tuple(
                replace(each, readings={o: r for o, r in each.readings.items() if o == LATENCY})
                for each in measurements
            )
        board = board if power_w is None else board.with_power(power_w)
        return replace(self, board=board, kernel_costs=costs, measurements=measurements)

    def scaled_by(self, results: Sequence[Result]) -> "CostModel":
        """For the user's own board, from the latency or the energy that some models took on it."""
        for result in results:
            self.priced(result.model)
        priced = {score.outcome for score in self.require_costs().scores()}
        if priced - {LATENCY} == {NET_ENERGY}:  # as from a table that gives no gross energy
            results = [
                r if r.outcome in priced else r._replace(outcome=NET_ENERGY) for r in results
            ]
        costs, board = self.require_costs().scaled_by(results, replace(self.board, rescaled=True))
        # The files that were measured before were measured on another board.
        return CostModel.of(costs, board, measurements_of(results))

    @classmethod
    def of(
        cls,
        costs: OperatorCosts | KernelCosts | None,
        board: Board,
        measurements: Iterable[Measurement] = (),
    ) -> Self:
        if isinstance(costs, KernelCosts):
            return cls(board, None, costs, tuple(measurements))
        return cls(board, costs, None, tuple(measurements))

    @property
    def costs(self) -> OperatorCosts | KernelCosts | None:
        return self.operator_costs or self.kernel_costs

    def require_costs(self) -> OperatorCosts | KernelCosts:
        if self.costs is None:
            raise NoEstimate(
                " ".join([f"{self.board.name} gets no estimate.", *self.board.cautions])
            )
        return self.costs

    def priced(self, model: LoadedModel) -> Prediction:
        """What the costs alone say, whether or not the file was measured."""
        costs, profile = self.require_costs(), model.profile
        profile.require_shapes()
        if custom := dict.fromkeys(printable(each.name) for each in model.operators if each.custom):
            raise NoEstimate(
                f"{printable(profile.path)} gets no figure, since the file does not show the work "
                f"of the custom operator {joined(list(custom))}. Measure it instead, or price the "
                "model as it was before that operator was put in."
            )
        prediction = costs.predict(model, self.board)
        return replace(prediction, incomplete=True) if profile.uncounted_ops else prediction

    @cached_property
    def _measurements_by_key(self) -> dict[tuple[ModelKey, str | None], Measurement]:
        return {(each.key, each.layer_shapes): each for each in self.measurements}


def layer_shapes(output_shapes: Iterable[str]) -> str:
    """The digest in `Measurement.layer_shapes`."""
    return sha256_json(list(output_shapes))


def measurements_of(results: Iterable[Result]) -> list[Measurement]:
    values: dict[ModelKey, dict[str, list[float]]] = {}
    for model, outcome, value in results:
        values.setdefault(model.profile.key(), {}).setdefault(outcome, []).append(value)
    return [
        Measurement(key, {outcome: Reading(geometric_mean(each)) for outcome, each in own.items()})
        for key, own in values.items()
    ]
