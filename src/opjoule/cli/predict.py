"""Predict the energy and latency of models that nobody has measured.

--board needs no hardware. A microcontroller is priced by the cycles of its kernels, and a Linux
board by energy that others measured. --scale-by brings either into line with your own board,
from one reading. --from uses your own measurements alone.

Examples:
  opjoule predict mine.tflite --board esp32s3 --per-op
  opjoule predict mine.tflite --board cortex-m4 --clock-mhz 80 --scale-by other.tflite=182ms
  opjoule predict small.tflite large.tflite --from artifacts/campaigns/host
"""

import argparse
import json
from typing import TYPE_CHECKING, Any

from opjoule.cli.cost_flags import add_cost_flags, cost_options, one_board
from opjoule.cli.model_files import add_model_arguments
from opjoule.cli.profile import layer_names
from opjoule.common.errors import OpjouleError
from opjoule.common.progress import say, warn
from opjoule.common.text import aligned, joined, paragraph, printable
from opjoule.common.units import OUTCOME_NAMES, OUTCOME_UNITS, OUTCOMES, si_text

if TYPE_CHECKING:
    from opjoule.api.predicting import Predicted

_LEGEND = (
    "Gross energy is all that the board draws during one inference, and net energy is the part "
    "above idle. Nine in ten such intervals hold the true figure. An operator's share is less sure "
    "than the total."
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_cost_flags(parser)
    add = parser.add_argument
    add("--per-op", action="store_true", help="each layer's cost, and the changes that would pay")
    add("--verbose", action="store_true", help="also each operator's share, and the provenance")
    add("--json", action="store_true", help="print a list, an object per file, in SI units")


def run(args: argparse.Namespace) -> int:
    from opjoule.api.inputs import model_file
    from opjoule.api.predicting import predict
    from opjoule.api.sources import cost_model
    from opjoule.costs.prediction import without_repeats

    files = [model_file(path, args.signature, args.shape) for path in args.models]
    costs = cost_model(one_board(args), **cost_options(args), models=files)
    if not costs.measurements:
        costs.require_costs()
    if costs.board.simulated:
        warn(f"{costs.board.name} is a simulated rig, so these predictions are simulated too")
    results = []
    for file in files:
        try:
            results.append(result := predict(file, source=costs, per_op=args.per_op))
        except OpjouleError as error:
            say(f"error: {error}")
            continue
        for warning in result.warnings if args.verbose else without_repeats(result.warnings):
            warn(f"{printable(result.file)}: {warning}")
    if args.json:
        print(json.dumps([result.as_json() for result in results], indent=2))
    elif results:
        credit = costs.board.short_credit
        bases = dict.fromkeys((each.basis_note or "").removesuffix(credit) for each in results)
        notes = [" ".join([*map(str.strip, bases), credit]).strip()]
        notes += [*costs.board.provenance(), _LEGEND] if args.verbose else []
        print(*(_as_text(result, args.verbose) for result in results), sep="\n\n", end="\n\n")
        print(*map(paragraph, notes), sep="\n")
    return int(len(results) < len(files))


def _as_text(result: "Predicted", verbose: bool) -> str:
    from opjoule.api.predicting import outcome_keys

    known = [o for o in sorted(OUTCOMES, key=lambda o: o != "latency_s") if getattr(result, o)]
    figure = "extrapolated" if result.extrapolated else "predicted"
    if result.basis == "measured":
        figure = "simulated" if result.simulated else "measured"
        if len(result.measured_outcomes) < len(known):
            read = joined([OUTCOME_NAMES[each] for each in result.measured_outcomes])
            figure = f"{read} {figure}"
    labels = ["", "at least" if result.incomplete and result.cycles else figure, "90% interval"]
    columns = [labels, *([["cycles", f"{result.cycles:,.0f}", ""]] if result.cycles else [])]
    parts = {}
    for outcome in known:
        value, interval, by_operator = (getattr(result, key) for key in outcome_keys(outcome))
        ends = " to ".join(si_text(end, OUTCOME_UNITS[outcome]) for end in interval or ())
        columns.append(
            [OUTCOME_NAMES[outcome], si_text(value, OUTCOME_UNITS[outcome]), ends or "none"]
        )
        if by_operator:
            parts[OUTCOME_NAMES[outcome]] = {name: v / value for name, v in by_operator.items()}
    simulated = "SIMULATED " * result.simulated
    lines = [f"{printable(result.file)} on {simulated}{printable(result.rig)}"]
    lines.append(aligned(list(zip(*columns, strict=True))))
    if result.operators and result.share_of:
        lines += ["", _layers_table(result.operators, result.share_of)]
        lines += [paragraph(f"Hint: {hint}", "  ") for hint in result.hints or ()]
    elif verbose and parts:
        names = next(iter(parts.values()))
        rows = [[printable(n), *(_share(each[n]) for each in parts.values())] for n in names]
        lines += ["", aligned([["operator", *parts], *rows])]
    return "\n".join(lines)


def _layers_table(layers: list[dict[str, Any]], outcome: str) -> str:
    def column(key: str) -> list[str]:
        return [printable(str(row[key])) for row in layers]

    texts = {"step": column("step"), "name": layer_names([row["name"] for row in layers])}
    texts |= {"operator": column("operator"), "kernel": column("kernel")}
    texts |= {"stride": column("stride"), "output": column("output_shape")}
    numbers = {"MACs": [_share(row["mac_share"]) for row in layers]}
    if "kernel_path" in layers[0]:
        del texts["name"], texts["stride"]  # to leave room
        texts["kernel path"] = [row["kernel_path"] or "no price" for row in layers]
        numbers["cycles"] = [f"{row['cycles']:,.0f}" if row["cycles"] else "-" for row in layers]
    numbers[OUTCOME_NAMES[outcome]] = [_share(row["share"]) for row in layers]
    shares = [row["share"] for row in layers if row["share"] is not None]
    rest = ["", "(invocation)", *[""] * (len(texts) + len(numbers) - 3)]
    rows = [[*texts, *numbers], *zip(*texts.values(), *numbers.values(), strict=True)]
    return aligned([*rows, [*rest, _share(1 - sum(shares) if shares else None)]], len(texts))


def _share(share: float | None) -> str:
    """Work that has no price is not free, so it does not show as 0%."""
    return f"{share:.1%}" if share and share > 1e-9 else "-"
