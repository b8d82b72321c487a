"""Predict the energy and latency of models that nobody has measured.

--board uses energy that others measured and published, so it needs no hardware. --from uses
your own measurements; a campaign with the calibration graphs (opjoule measure --calibration)
predicts best. The 90% intervals come from the errors on families left out of the fit.

Examples:
  opjoule predict mine.tflite --board pi4
  opjoule predict mine.tflite --board pi4 --scale-by measured.tflite=0.12 --per-op
  opjoule predict small.tflite large.tflite --from artifacts/campaigns/host
"""

import argparse
import atexit
import gc
import json
from typing import TYPE_CHECKING, Any

from opjoule.cli.cost_flags import add_cost_flags, basis, credit_lines, paragraph
from opjoule.cli.model_files import add_model_arguments, profiles
from opjoule.cli.profile import layer_names
from opjoule.common.errors import OpjouleError
from opjoule.common.progress import say, warn
from opjoule.common.text import aligned, printable
from opjoule.common.units import OUTCOME_NAMES, OUTCOME_UNITS, si_text

if TYPE_CHECKING:
    from opjoule.costs.model import CostModel, Prediction
    from opjoule.graph.profile import Profile


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_cost_flags(parser)
    add = parser.add_argument
    add("--per-op", action="store_true", help="each layer's share, and hints where one would pay")
    add("--json", action="store_true", help="print a list, an object per file, in SI units")


def run(args: argparse.Namespace) -> int:
    from opjoule.api.predicting import layers_record, prediction_record

    atexit.register(gc.freeze)  # Python's last collection takes longer than the predicting
    costs = basis(args).priced()
    costs.refuse_without_costs()
    if costs.simulated:
        warn(f"{costs.rig} is a simulated rig, so these predictions are simulated too")
    records, texts = [], []
    for profile in profiles(args):
        try:
            prediction = costs.predict(profile)
        except OpjouleError as error:
            say(f"error: {error}")
            continue
        for warning in prediction.warnings:
            warn(f"{printable(profile.path)}: {warning}")
        layers = layers_record(costs, profile, prediction, profile.path) if args.per_op else {}
        records.append(prediction_record(costs, profile, prediction) | layers)
        texts.append(_as_text(costs, profile, prediction, layers))
    if args.json:
        print(json.dumps(records, indent=2))
    elif texts:
        print("\n\n".join(filter(None, [*texts, "\n".join(credit_lines(costs))])))
    return int(len(records) < len(args.models))


def _as_text(
    costs: "CostModel", profile: "Profile", prediction: "Prediction", layers: dict[str, Any]
) -> str:
    first = next(iter(prediction.estimates.values()))
    operators = [] if layers else list(first.by_operator)
    figure = "extrapolated" if prediction.extrapolated else "predicted"
    labels = ["", figure, "90% interval", "", *(["operator", *operators] if operators else [])]
    rows = [[label] for label in labels]
    for outcome, estimate in prediction.estimates.items():
        unit = OUTCOME_UNITS[outcome]
        bounds = " to ".join(si_text(bound, unit) for bound in estimate.interval or ())
        shares = [_share(estimate.by_operator[name] / estimate.value) for name in operators]
        cells = [OUTCOME_NAMES[outcome], si_text(estimate.value, unit), bounds or "none", ""]
        for row, cell in zip(rows, cells + (["share", *shares] if shares else []), strict=True):
            row.append(cell)
    simulated = "SIMULATED " if costs.simulated else ""
    lines = [
        f"{printable(profile.path)} on {simulated}{printable(costs.rig)}, from {first.models} "
        f"{prediction.precision} models in {first.families} families",
        aligned(rows),
    ]
    if layers:
        lines += [_layers_table(layers), *(paragraph(f"Hint: {hint}") for hint in layers["hints"])]
    if profile.uncounted_ops:
        names = ", ".join(profile.uncounted_ops)
        lines.append(f"Incomplete: the figures and intervals lack the work inside {names}.")
    return "\n".join(lines)


def _layers_table(layers: dict[str, Any]) -> str:
    operators = layers["operators"]
    texts = ("operator", "kernel", "stride", "output_shape")
    header = ["step", "name", *texts[:-1], "output", "MACs", OUTCOME_NAMES[layers["share_of"]]]
    rows = [
        [
            *(str(row["step"]), name, *(row[key] for key in texts)),
            *(_share(row["mac_share"]), _share(row["share"])),
        ]
        for row, name in zip(operators, layer_names([r["name"] for r in operators]), strict=True)
    ]
    rest = max(1 - sum(row["share"] for row in operators), 0)
    return aligned([header, *rows, ["", "(invocation)", *[""] * 5, _share(rest)]], text_columns=6)


def _share(share: float | None) -> str:
    """Work that has no price is not free, so it does not show as 0%."""
    return f"{share:.1%}" if share and share > 1e-9 else "-"
