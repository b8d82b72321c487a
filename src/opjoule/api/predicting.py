"""`opjoule.predict`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from opjoule.api.results import Model, Result, source_of
from opjoule.api.sources import ScaleBy, Source, basis_of
from opjoule.common.units import OUTCOME_NAMES
from opjoule.costs.costs import Estimate
from opjoule.costs.hints import kernel_hints, tile_hints
from opjoule.costs.model import OUTCOMES, CostModel, Prediction
from opjoule.graph.profile import Profile, profile_file

FORMAT_VERSION = 1
_OF_A_LAYER = ("step", "name", "operator", "kernel", "stride", "output_shape", "macs")


def predict(
    model: Model,
    *,
    board: str | None = None,
    source: Source | None = None,
    scale_by: ScaleBy = (),
    per_op: bool = False,
    signature: str | None = None,
    shapes: Sequence[Sequence[int]] = (),
) -> Result:
    """What one invocation costs on a shipped `board`, or on the rig that `source` describes.

    `source` is a campaign, a table, a saved cost model, or what `opjoule.fit` gave. `scale_by` maps
    models to the joules that they took on your own board. An outcome that is not known is None.
    """
    costs, content = basis_of(board, source, scale_by).priced(), source_of(model)
    profile = profile_file(content, signature, shapes)
    prediction = costs.predict(profile)
    record = prediction_record(costs, profile, prediction)
    layers = layers_record(costs, profile, prediction, content) if per_op else {}
    return Result(**(UNKNOWN_OUTCOMES | record | layers))


def outcome_keys(outcome: str) -> tuple[str, str, str]:
    """Those of its value, its interval and its parts."""
    quantity, _, unit = outcome.rpartition("_")
    return outcome, f"{quantity}_interval_{unit}", f"{quantity}_by_operator_{unit}"


UNKNOWN_OUTCOMES = dict.fromkeys(key for outcome in OUTCOMES for key in outcome_keys(outcome))


def prediction_record(costs: CostModel, profile: Profile, prediction: Prediction) -> dict[str, Any]:
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "file": str(profile.path),
        **about(costs),
        "precision": profile.precision,
        "uncounted_ops": profile.uncounted_ops,
        "extrapolated": prediction.extrapolated,
    }
    for outcome, estimate in prediction.estimates.items():
        interval = estimate.interval and list(estimate.interval)
        values = estimate.value, interval, estimate.by_operator or None
        record |= zip(outcome_keys(outcome), values, strict=True)
    return record | {"warnings": profile.caveats() + prediction.warnings}


def about(costs: CostModel) -> dict[str, Any]:
    """Whose measurements a figure rests on."""
    names = ("rig", "campaign", "simulated", "hardware", "runtime", "boundary", "measured_by")
    plain = {name: getattr(costs, name) for name in (*names, "credit")}
    return plain | {"cautions": list(costs.cautions)}


def leading_outcome(estimates: Mapping[str, object]) -> str:
    """What a choice should rest on. A battery pays for gross energy."""
    return next(outcome for outcome in reversed(OUTCOMES) if outcome in estimates)


def layers_record(
    costs: CostModel, profile: Profile, prediction: Prediction, content: Path | bytes
) -> dict[str, Any]:
    outcome = leading_outcome(prediction.estimates)
    whole: Estimate = prediction.estimates[outcome]
    macs = profile.totals["macs"]
    operators = [
        {name: getattr(step, name) for name in _OF_A_LAYER}
        | {"mac_share": step.macs / macs if macs else None}
        | {"share": whole.by_step[at] / whole.value}
        | {name: estimate.by_step[at] for name, estimate in prediction.estimates.items()}
        for at, step in enumerate(profile.steps)
    ]
    own = costs.costs[prediction.precision][outcome]
    hints = tile_hints(own, profile, OUTCOME_NAMES[outcome]) + kernel_hints(costs.memory, content)
    return {"share_of": outcome, "operators": operators, "hints": hints}
