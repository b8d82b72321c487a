"""Save a cost model from your own measurements, and say how well it predicts.

A source is a campaign's folder, or a CSV table with the columns file, family, and an energy
or a latency. Several sources must be of one rig. With --board, they calibrate that board's
costs, so one result is enough and needs no family. The saved file is small, holds no model,
and serves `opjoule predict --from` and `opjoule compare --from`.

Examples:
  opjoule fit my-rig --out costs.json
  opjoule fit results.csv --out costs.json --where board=pi5 --credit "Measured in our lab."
  opjoule fit --board cortex-m4 --clock-mhz 80 --log mine.tflite=serial.txt --out costs.json
"""

import argparse
from pathlib import Path

from opjoule.cli.cost_flags import add_chip_flags, by_model, chip_options, one_board
from opjoule.cli.file_flags import add_file_flags, file_options
from opjoule.cli.model_files import add_shape_argument
from opjoule.common.text import aligned, paragraph, printable
from opjoule.common.units import OUTCOME_NAMES


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="*", type=Path, metavar="SOURCE", help="campaign folders, or tables")
    add("--out", required=True, type=Path, metavar="FILE.json", help="where to save the cost model")
    add("--credit", default="", metavar="TEXT", help="who measured it, for every prediction")
    add("--board", action="append", metavar="NAME", help="calibrate this one of `opjoule boards`")
    add(
        "--log",
        action="append",
        default=[],
        metavar="MODEL=FILE",
        help="what TFLite Micro's MicroProfiler printed for a model; may be repeated",
    )
    add("--tick-hz", type=float, metavar="N", help="a log's ticks in a second, where it is unclear")
    add_shape_argument(parser)
    add(
        "--column",
        action="append",
        default=[],
        metavar="OURS=THEIRS",
        help="read the table's column THEIRS as OURS; may be repeated",
    )
    add_file_flags(parser)
    add_chip_flags(parser)


def run(args: argparse.Namespace) -> None:
    from opjoule.api.fitting import fit
    from opjoule.costs.operator_costs import POOR_FIT_ERROR

    logs = [by_model(text, "--log", "serial.txt") for text in args.log]
    model = fit(
        args.sources,
        out=args.out,
        board=one_board(args),
        log=[(file, Path(log).expanduser()) for file, log in logs],
        tick_hz=args.tick_hz,
        shapes=args.shape,
        credit=args.credit,
        **chip_options(args),
        **file_options(args, "file", "energy=mJ"),
    )

    print(f"Saved the costs of {printable(model.board.name)} in {printable(args.out)}.")
    if model.kernel_costs or not args.board:  # a Linux board's scores are not the user's
        rows = [["precision", "outcome", "models", "families", "left-out error", ""]]
        for precision, outcome, models, error, families in model.require_costs().scores():
            counts = [str(models), str(families or "-")]
            judged = "too few" if error is None else f"{error:.1%}"
            poor = "fits badly" * ((error or 0) > POOR_FIT_ERROR)
            rows.append([printable(precision), OUTCOME_NAMES[outcome], *counts, judged, poor])
        print(aligned(rows, text_columns=2))
        unit = "model" if model.kernel_costs else "family"
        print(f"The error is the median, with each {unit} left out of the fit in turn.")
    for sentence in model.board.provenance():
        print(paragraph(sentence))
