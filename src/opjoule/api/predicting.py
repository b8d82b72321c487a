"""`opjoule.predict` and `opjoule.boards`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from opjoule.api.inputs import AnyModel, model_file
from opjoule.api.sources import ScaleBy, Source, cost_model
from opjoule.common.notices import Notice
from opjoule.common.units import OUTCOMES
from opjoule.costs.board import Board
from opjoule.costs.model import CostModel
from opjoule.costs.operator_costs import POOR_FIT_ERROR
from opjoule.costs.prediction import GROSS_ENERGY, LATENCY, Basis, Prediction, leading_outcome
from opjoule.costs.saved import board_names, shipped_board
from opjoule.graph.profile import Profile, load_model

FORMAT_VERSION = 1
_OF_A_LAYER = ("step", "name", "operator", "kernel", "stride", "output_shape", "macs")


@dataclass(kw_only=True)
class Provenance:
    """Whose measurements a figure rests on."""

    rig: str  # the board's name, or that of the user's own rig
    campaign: str | None
    simulated: bool
    hardware: str | None
    runtime: str | None  # with the build that the figures assume
    clock_hz: float | None
    boundary: str | None  # what the energy includes
    measured_by: str | None
    credit: str | None
    cautions: list[str]


@dataclass(kw_only=True)
class Predicted(Provenance):
    """What one invocation costs. An outcome that is not known is None."""

    format_version: int = FORMAT_VERSION
    file: str
    precision: str
    # `measured` (this very file), `fitted` (to other models' measurements), `calibrated` (a kernel
    # model, scaled to measurements) or `emulated` (a kernel model alone)
    basis: Basis | None = None
    basis_note: str | None = None  # the same in a sentence, with the build and the credit
    measured_outcomes: list[str] = field(default_factory=list)  # the rest are predicted
    uncounted_ops: list[str]  # whose work the file does not show
    extrapolated: bool = False  # it has a size, a precision or work that no price rests on
    incomplete: bool = False  # some of its work, or its precision, has no price
    cycles: float | None = None  # on a microcontroller
    latency_s: float | None = None
    latency_interval_s: list[float] | None = None  # 90%, as are the others
    latency_by_operator_s: dict[str, float] | None = field(default=None, repr=False)
    energy_j: float | None = None  # net, above idle
    energy_interval_j: list[float] | None = None
    energy_by_operator_j: dict[str, float] | None = field(default=None, repr=False)
    gross_energy_j: float | None = None  # all that the board draws
    gross_energy_interval_j: list[float] | None = None
    gross_energy_by_operator_j: dict[str, float] | None = field(default=None, repr=False)
    warnings: list[Notice]
    # With `per_op`: a row for each layer, the outcome that its `share` divides up, and the changes
    # that would pay.
    operators: list[dict[str, Any]] | None = field(default=None, repr=False)
    share_of: str | None = None
    hints: list[str] | None = None

    @classmethod
    def of(
        cls, costs: CostModel, profile: Profile, prediction: Prediction | None, **more: Any
    ) -> Self:
        """With no `prediction`, it has no figures. `more` are further fields, or replace these."""
        fields: dict[str, Any] = _provenance(costs.board) | {
            "file": str(profile.path),
            "precision": profile.precision,
            "uncounted_ops": profile.uncounted_ops,
            "warnings": [*profile.caveats(), *(prediction.warnings if prediction else ())],
        }
        if prediction:
            same = ("basis", "extrapolated", "incomplete", "cycles")
            fields |= {name: getattr(prediction, name) for name in same}
            fields["measured_outcomes"] = list(prediction.measured)
            fields["basis_note"] = costs.basis_line(prediction, profile.precision)
            operators = [step.operator for step in profile.steps]
            for outcome, estimate in prediction.estimates.items():
                parts = estimate.by_operator(operators) if estimate.by_step else None
                values = estimate.value, estimate.interval and list(estimate.interval), parts
                fields |= zip(outcome_keys(outcome), values, strict=True)
        return cls(**fields | more)

    def as_json(self) -> dict[str, Any]:
        """As `predict --json` prints it, without what is unknown or was not asked for."""
        unknown = [key for o in OUTCOMES if getattr(self, o) is None for key in outcome_keys(o)]
        optional = {*unknown, "cycles", "operators", "share_of", "hints"}
        return {k: v for k, v in vars(self).items() if v is not None or k not in optional}


@dataclass(kw_only=True)
class ListedBoard(Provenance):
    """A board that `predict` and `compare` know. What is not known is None."""

    name: str
    core: str | None
    ram_bytes: int | None
    largest_block_bytes: int | None  # where the RAM is not all in one piece
    flash_bytes: int | None
    power_w: float | None  # that a microcontroller draws while it infers
    variant: bool  # another runtime or lab, on hardware that has a plainer name
    basis: Basis | None  # of an INT8 model's figures; None if the board gets no estimate
    models: dict[str, int]  # that were measured, by precision
    measured_macs: list[int] | None  # the least and the most, on a Linux board
    left_out_error: dict[str, float | None]  # the median miss of its models, by precision
    fits_badly: list[str]  # the precisions where that is over 15%


def predict(
    model: AnyModel,
    *,
    board: str | None = None,
    source: Source | None = None,
    clock_mhz: float | None = None,
    power_w: float | None = None,
    weights_in: str | None = None,
    scale_by: ScaleBy = (),
    per_op: bool = False,
    signature: str | None = None,
    shapes: Sequence[Sequence[int]] = (),
) -> Predicted:
    """What one invocation costs on a shipped `board`, or on the rig that `source` describes.

    `source` is a campaign, a table, a saved cost model, or what `opjoule.fit` gave. A
    microcontroller takes another `clock_mhz`, its `power_w` while it infers, and `weights_in`
    "flash", "ram" or "psram". `scale_by` maps models to what they took on your own board: joules,
    or text such as "182ms" or "3.9mJ".
    """
    file = model_file(model, signature, shapes)
    costs = cost_model(board, source, clock_mhz, power_w, weights_in, scale_by, [file])
    loaded = load_model(file)
    prediction = costs.predict(loaded)
    result = Predicted.of(costs, loaded.profile, prediction)
    if prediction.basis != "measured":
        result.warnings += _too_large(loaded.profile, costs.board)
    if per_op:
        result.share_of = leading_outcome(prediction.estimates)
        result.operators = _layers(loaded.profile, prediction, result.share_of)
        result.hints = costs.hints(loaded)
    return result


def boards(*, all: bool = False) -> list[ListedBoard]:
    """The Linux boards, the microcontrollers and the bare cores, in that order.

    `all` adds the variants with other runtimes, and the boards that get no estimate.
    """
    shipped = [shipped_board(name) for name in board_names()]
    shipped.sort(
        key=lambda each: (not each.operator_costs, not each.costs, not each.board.clock_hz)
    )
    return [_listed(each) for each in shipped if all or (each.costs and not each.board.variant)]


def outcome_keys(outcome: str) -> tuple[str, str, str]:
    """The names of an outcome's value, its interval and its parts."""
    quantity, _, unit = outcome.rpartition("_")
    return outcome, f"{quantity}_interval_{unit}", f"{quantity}_by_operator_{unit}"


def _provenance(board: Board) -> dict[str, Any]:
    same = ("campaign", "simulated", "hardware", "runtime", "clock_hz", "boundary", "measured_by")
    own = {"rig": board.name, "credit": board.full_credit, "cautions": list(board.cautions)}
    return own | {name: getattr(board, name) for name in same}


def _too_large(profile: Profile, board: Board) -> list[Notice]:
    """Only what the counts already show, since planning an arena takes longer than predicting."""
    device, totals = board.device, profile.totals
    ram_bytes = device.ram_bytes and device.ram_bytes + device.psram_bytes
    for what, needed, memory, limit in (
        ("live activations", totals["peak_live_bytes"], "RAM", ram_bytes),
        ("parameters", totals["parameter_bytes"], "flash", device.flash_bytes),
    ):
        if limit and needed > limit:
            said = (
                f"its {needed:,} bytes of {what} exceed the {limit:,} of {board.name}'s {memory}. "
                "`opjoule compare` says whether a model fits"
            )
            return [Notice("too_large", said, needed_bytes=needed, limit_bytes=limit)]
    return []


def _layers(profile: Profile, prediction: Prediction, outcome: str) -> list[dict[str, Any]]:
    """A measured file that has no price has no parts either."""
    estimates = {name: each for name, each in prediction.estimates.items() if each.by_step}
    whole, macs, rows = estimates.get(outcome), profile.totals["macs"], []
    for at, step in enumerate(profile.steps):
        row = {name: getattr(step, name) for name in _OF_A_LAYER}
        row["mac_share"] = step.macs / macs if macs else None
        figures = {"share": whole.by_step[at] / whole.value if whole else None}
        figures |= {name: each.by_step[at] for name, each in estimates.items()}
        if prediction.kernel_paths and prediction.clock_hz:
            row["kernel_path"] = prediction.kernel_paths[at] or None
            figures["cycles"] = estimates[LATENCY].by_step[at] * prediction.clock_hz
            figures = figures if row["kernel_path"] else dict.fromkeys(figures)  # which is not 0
        rows.append(row | figures)
    return rows


def _listed(costs: CostModel) -> ListedBoard:
    board, device = costs.board, costs.board.device
    scores = costs.costs.scores() if costs.costs else []
    shown = GROSS_ENERGY if costs.operator_costs else LATENCY
    errors = {each.precision: each.left_out_error for each in scores if each.outcome == shown}
    basis: Basis = (
        "fitted" if costs.operator_costs else "calibrated" if "int8" in errors else "emulated"
    )
    fitted = costs.operator_costs.prices.values() if costs.operator_costs else ()
    ends = [end for prices in fitted for end in prices[shown].sizes["macs"]]
    return ListedBoard(
        **_provenance(board),
        name=board.name,
        core=board.core_name or device.core,
        ram_bytes=device.ram_bytes,
        largest_block_bytes=device.largest_block_bytes,
        flash_bytes=device.flash_bytes,
        power_w=board.power.watts if board.power else None,
        variant=board.variant,
        basis=basis if costs.costs else None,
        models={each.precision: each.models for each in scores if each.outcome == shown},
        measured_macs=[min(ends), max(ends)] if ends else None,
        left_out_error=errors,
        fits_badly=[name for name, error in errors.items() if (error or 0) > POOR_FIT_ERROR],
    )
