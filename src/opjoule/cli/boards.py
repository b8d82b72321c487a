"""List the boards that `opjoule predict --board` and `opjoule compare --board` know.

The error is the median miss on INT8 models that were measured on the board, each left out of
the fit in turn, or on Linux each family. A bare core takes your clock, with --clock-mhz.

Examples:
  opjoule boards
  opjoule boards --all
"""

import argparse
import json
from typing import TYPE_CHECKING

from opjoule.common.text import aligned, paragraph

if TYPE_CHECKING:
    from opjoule.api.predicting import ListedBoard

_HEADINGS = ["board", "core", "basis", "MHz", "RAM", "flash", "energy", "error"]
_BASES = (
    "Figures are fitted to models that were measured on the board, emulated from its kernels, or "
    "calibrated, which is emulated and then scaled to measurements."
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--all", action="store_true", help="also other runtimes, and boards with no estimate")
    add("--verbose", action="store_true", help="also each board's build, and who measured it")
    add("--json", action="store_true", help="print a list, an object for each of all the boards")
    add("--rebuild", action="store_true", help="for developers: fit the shipped files again first")


def run(args: argparse.Namespace) -> None:
    from opjoule.api.predicting import boards
    from opjoule.published.credit import MLCOMMONS_NOTICE

    if args.rebuild:
        from opjoule.costs.shipped import rebuild

        rebuild()
    listed = boards(all=args.all or args.json)
    if args.json:
        print(json.dumps(list(map(vars, listed)), indent=2))
        return
    print(aligned([_HEADINGS, *map(_row, listed)], text_columns=3), end="\n\n")
    if not args.verbose:
        more = "--all adds other runtimes and boards with no estimate, and " * (not args.all)
        print(paragraph(f"{_BASES} {more}--verbose gives each build and credit."))
        return
    for board in listed:
        rig = ", in ".join(filter(None, (board.hardware, board.runtime)))
        credit = (board.credit or "").removesuffix(MLCOMMONS_NOTICE).strip()
        said = [f"{board.name}: {rig}.", credit, *(() if board.basis else board.cautions)]
        print(paragraph(" ".join(filter(None, said)), "  "))
    print(paragraph(f"{_BASES} {MLCOMMONS_NOTICE}"))


def _row(board: "ListedBoard") -> list[str]:
    error = board.left_out_error.get("int8")
    return [
        board.name,
        board.core or "-",
        board.basis or "no estimate",
        f"{board.clock_hz / 1e6:,.0f}" if board.clock_hz else "-",
        _size(board.ram_bytes),
        _size(board.flash_bytes),
        "yes" if board.power_w or board.basis == "fitted" else "-",
        "-" if error is None else f"{error:.0%}",
    ]


def _size(size_bytes: int | None) -> str:
    if size_bytes is None:
        return "-"
    power = next((at for at in (3, 2) if size_bytes % 1024**at == 0), 1)
    return f"{size_bytes / 1024**power:,.0f} {' KMG'[power]}iB"
