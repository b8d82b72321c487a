"""Say which model to take, on which board, and whether each keeps within a budget.

A file that was itself measured gets its measured figures, and the others are predicted. With any
limit, the exit status is 3 unless every model but the baseline is known to fit and to keep it.

Examples:
  opjoule compare a.tflite b.tflite c.tflite --board esp32s3 --accuracy accuracy.csv \\
      --rate 1 --sleep-w 20e-6 --battery-wh 0.7 --out choice.html
  opjoule compare mine.tflite --board all
  opjoule compare new.tflite --board stm32f446 --baseline old.tflite --max-increase 5% \\
      --deadline-ms 100 --ram-bytes 65536 --markdown
"""

import argparse
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING

from opjoule.cli.cost_flags import add_cost_flags, cost_options
from opjoule.cli.model_files import add_model_arguments
from opjoule.common.progress import say, warn
from opjoule.common.text import aligned, paragraph, printable

if TYPE_CHECKING:
    from opjoule.api.comparison.rows import Comparison

GATE_FAILED = 3  # 1 is an error, and 2 is argparse's
_PASSED_ON = (
    *("board", "accuracy", "rate_hz", "sleep_w", "battery_wh", "baseline", "max_increase"),
    *("deadline_ms", "ram_bytes", "flash_bytes", "min_accuracy", "signature", "out"),
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_cost_flags(parser, several_boards=True)
    add = parser.add_argument_group("your product").add_argument
    add("--accuracy", type=Path, metavar="TABLE", help="a table with the columns file and accuracy")
    add("--rate", dest="rate_hz", type=float, metavar="HZ", help="inferences a second")
    add("--sleep-w", type=float, metavar="W", help="the power drawn between inferences")
    add("--battery-wh", type=float, metavar="WH", help="the battery's usable energy: Ah × V")
    add = parser.add_argument_group("limits").add_argument
    add("--deadline-ms", type=float, metavar="N", help="the most that one inference may take")
    add("--ram-bytes", type=int, metavar="N", help="the RAM that your application leaves")
    add("--flash-bytes", type=int, metavar="N", help="the flash that your application leaves")
    add("--min-accuracy", type=_share, metavar="SHARE", help="as 0.9 or 90%%")
    add("--baseline", type=Path, metavar="MODEL", help="the model to hold the others to")
    add("--max-increase", type=_share, metavar="SHARE", help="over the baseline, as 0.05 or 5%%")
    output = parser.add_argument_group("output")
    output.add_argument("--out", type=Path, metavar="PAGE.html", help="also write a page to print")
    output.add_argument("--verbose", action="store_true", help="also hints, legend and provenance")
    add = output.add_mutually_exclusive_group().add_argument
    add("--markdown", action="store_true", help="print a summary for a pull request")
    add("--json", action="store_true", help="print a list, an object per row, in SI units")


def run(args: argparse.Namespace) -> int:
    from opjoule.api.comparing import compare
    from opjoule.api.comparison import verdict

    options = {name: getattr(args, name) for name in _PASSED_ON} | cost_options(args)
    comparison = compare(list(dict.fromkeys(args.models)), shapes=args.shape, **options)
    if args.json:
        print(json.dumps(list(map(vars, comparison)), indent=2), flush=True)
    else:
        print((_as_markdown if args.markdown else _as_text)(comparison, args.verbose), flush=True)
    for warning in verdict.warnings(comparison, args.verbose):
        warn(printable(warning))
    if args.out:
        say(f"Page: {printable(args.out)}")
    for line in verdict.gate_lines(comparison):
        say(paragraph(line, "  "))
    return GATE_FAILED if comparison.passed is False else 0


def _as_text(comparison: "Comparison", verbose: bool) -> str:
    from opjoule.api.comparison import table, verdict

    columns = table.columns(comparison)
    lines = [[column.heading for column in columns]]
    for cells in zip(*(column.cells for column in columns), strict=True):
        lines.append([printable(cell.text) for cell in cells])
        if any(cell.note for cell in cells):
            lines.append([cell.note for cell in cells])
    grid = aligned(lines, sum(not column.numeric for column in columns))
    notes = "\n".join(paragraph(each, "  ") for each in _notes(comparison, verbose))
    return "\n\n".join(filter(None, [paragraph(verdict.headline(comparison)), grid, notes]))


def _as_markdown(comparison: "Comparison", verbose: bool) -> str:
    from tabulate import tabulate

    from opjoule.api.comparison import table, verdict

    columns = table.columns(comparison)
    cells = {
        column.heading: [_escaped(c.text + f" ({c.note})" * bool(c.note)) for c in column.cells]
        for column in columns
    }
    sides = ["right" if column.numeric else "left" for column in columns]
    leads = [*verdict.gate_lines(comparison), verdict.headline(comparison)]
    notes = [*verdict.warnings(comparison, verbose), *_notes(comparison, verbose)]
    return "\n\n".join(
        [
            *(f"**{_escaped(each)}**" for each in leads),
            tabulate(cells, "keys", "pipe", colalign=sides, disable_numparse=True),
            "\n".join(f"- {_escaped(each)}" for each in notes),
        ]
    )


def _notes(comparison: "Comparison", verbose: bool) -> list[str]:
    from opjoule.api.comparison import verdict

    notes = list(verdict.findings(comparison))
    if not verbose:
        return [*notes, *filter(None, [verdict.basis(comparison)])]
    notes += [f"Hint for {hint}" for hint in verdict.hints(comparison)]
    notes += [" ".join(verdict.legend(comparison)), verdict.basis(comparison)]
    return [*filter(None, notes), *verdict.provenance(comparison)]


def _escaped(text: str) -> str:
    """A file's name may hold Markdown, HTML or a mention, and must stay text."""
    return re.sub(r"[\\`*_\[\]<>|&~@#$!]", lambda mark: f"&#{ord(mark[0])};", printable(text))


def _share(text: str) -> float:
    number, percent = text.strip().removesuffix("%"), "%" in text
    try:
        share = float(number) / (100 if percent else 1)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write a share, as in 0.05 or 5%, not {text!r}") from None
    if share >= 1 and not percent:  # read as 500%, a 5 would let every model through
        raise argparse.ArgumentTypeError(f"add a %, as in {number}%, or write a share below 1")
    return share
