"""Answer the study's four questions from campaigns, or from your own table of measurements.

A table is a CSV file with a row for each model or for each trial, and the columns
  family, and either file (a .tflite) or model with macs or flops
  energy_j, energy_mj or energy_uj, and/or latency_s, latency_ms or latency_us
  optionally rig, precision, task, and other predictors such as activation_bytes

Examples:
  opjoule analyze measurements/local --out my-report
  opjoule analyze results.csv --out my-report --column rig=board --column energy_mj=mJ
  opjoule analyze results.csv --out my-report --unit macs=M --where threads=4
"""

import argparse
from pathlib import Path

from opjoule.cli.file_flags import add_file_flags, file_options


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", type=Path, metavar="SOURCE", help="campaign folders, or CSV tables")
    add("--out", required=True, type=Path, metavar="DIR", help="where to write the report")
    add(
        "--column",
        action="append",
        default=[],
        metavar="OURS=THEIRS",
        help="read the table's column THEIRS as OURS; may be repeated",
    )
    add(
        "--predictor",
        action="append",
        default=[],
        metavar="COLUMN",
        help="also try this column of the table as a predictor; may be repeated",
    )
    add_file_flags(parser)
    add("--credit", default="", metavar="TEXT", help="who measured it, for every figure and table")
    add("--pdf", action="store_true", help="save each figure as PDF as well as SVG")


def run(args: argparse.Namespace) -> None:
    options = file_options(args, "rig", "macs=M")

    from opjoule.api.analyzing import analyze

    result = analyze(
        args.sources,
        args.out,
        predictor=args.predictor,
        credit=args.credit,
        pdf=args.pdf,
        **options,
    )
    for part in filter(None, (result, result.simulated_part)):
        print(part.text)
        print(f"Report: {part.report}")
