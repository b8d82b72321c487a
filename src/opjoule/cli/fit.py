"""Save a cost model from your own measurements, and say how well it predicts.

A source is a campaign's folder, or a CSV table with the columns file, family, and an energy
or a latency. Several sources must be of one rig. The saved file is small, holds no model,
and serves `opjoule predict --from` and `opjoule compare --from`.

Examples:
  opjoule fit my-rig --out costs.json
  opjoule fit results.csv --out costs.json --where board=pi5 --credit "Measured in our lab."
"""

import argparse
from pathlib import Path

from opjoule.cli.cost_flags import credit_lines, paragraph
from opjoule.cli.file_flags import add_file_flags, file_options
from opjoule.common.errors import OpjouleError
from opjoule.common.text import aligned, printable
from opjoule.common.units import OUTCOME_NAMES


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", type=Path, metavar="SOURCE", help="campaign folders, or CSV tables")
    add("--out", required=True, type=Path, metavar="FILE.json", help="where to save the cost model")
    add(
        "--column",
        action="append",
        default=[],
        metavar="OURS=THEIRS",
        help="read the table's column THEIRS as OURS; may be repeated",
    )
    add_file_flags(parser)
    add("--credit", default="", metavar="TEXT", help="who measured it, for every prediction")


def run(args: argparse.Namespace) -> None:
    from opjoule.api.sources import fit
    from opjoule.costs.model import POOR_FIT_ERROR
    from opjoule.costs.saved import is_saved_model, save

    if args.out.suffix.lower() != ".json":
        raise OpjouleError(f"--out {args.out}: a cost model is known by its ending, so add .json.")
    if args.out.exists() and not (args.out.is_file() and is_saved_model(args.out)):
        raise OpjouleError(f"{args.out} exists and is no cost model. Give --out another name.")
    model = fit(args.sources, credit=args.credit, **file_options(args, "file", "energy=mJ"))
    save(model, args.out)

    rows = [["precision", "outcome", "models", "families", "left-out error", ""]]
    for precision, by_outcome in model.costs.items():
        for outcome, costs in by_outcome.items():
            error = costs.left_out_error
            counts = [str(costs.models), str(costs.families)]
            judged = ["too few families", ""] if error is None else [f"{error:.1%}", ""]
            judged[1] = "fits badly" * ((error or 0) > POOR_FIT_ERROR)
            rows.append([printable(precision), OUTCOME_NAMES[outcome], *counts, *judged])
    print(f"Saved the costs of {printable(model.rig)} in {printable(args.out)}.")
    print(aligned(rows, text_columns=2))
    print(paragraph("The error is the median, with each family left out of the fit in turn."))
    print(*credit_lines(model), sep="\n")
