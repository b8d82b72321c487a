"""List the boards that `opjoule predict --board` and `opjoule compare --board` know.

Others measured them, and each has its own runtime and boundary. The error is the median miss
of energy, with each family of models left out of the fit in turn.

Example:
  opjoule boards
"""

import argparse
import json
from typing import TYPE_CHECKING, Any

from opjoule.cli.cost_flags import paragraph
from opjoule.common.text import aligned

if TYPE_CHECKING:
    from opjoule.costs.model import CostModel


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="print a list, an object per board")
    add("--rebuild", action="store_true", help="for developers: fit the shipped files again first")


def run(args: argparse.Namespace) -> None:
    from opjoule.costs.boards import board_names, shipped_board

    if args.rebuild:
        from opjoule.costs.shipped import rebuild

        rebuild()
    boards = [shipped_board(name) for name in board_names()]
    if args.json:
        print(json.dumps(list(map(_record, boards)), indent=2))
        return
    priced = [board for board in boards if board.costs]
    for boundary in dict.fromkeys(board.boundary for board in priced):
        alike = [board for board in priced if board.boundary == boundary]
        print(paragraph(f"These give {boundary}."), _table(alike), sep="\n", end="\n\n")
    for board in (board for board in boards if not board.costs):
        print(paragraph(f"{board.rig} gets no estimate. {' '.join(board.cautions)}", "  "))
    print()
    print(paragraph(_notes(priced)))


def _record(board: "CostModel") -> dict[str, Any]:
    from opjoule.api.predicting import about
    from opjoule.costs.model import POOR_FIT_ERROR

    energy = {precision: each["gross_energy_j"] for precision, each in board.costs.items()}
    errors = {precision: costs.left_out_error for precision, costs in energy.items()}
    ends = [end for costs in energy.values() for end in costs.sizes["macs"]]
    return {
        "name": board.rig,
        **about(board),
        "models": {precision: costs.models for precision, costs in energy.items()},
        "measured_macs": [min(ends), max(ends)] if ends else None,
        "left_out_error": errors,
        "fits_badly": [name for name, error in errors.items() if (error or 0) > POOR_FIT_ERROR],
        "ram_bytes": board.memory.ram_bytes,
        "flash_bytes": board.memory.flash_bytes,
    }


def _table(boards: list["CostModel"]) -> str:
    precisions = sorted({precision for board in boards for precision in board.costs})
    errors = [f"{precision} error " for precision in precisions]
    rows = [["board", "runtime", "measured by", "million MACs", *errors]]
    for record in map(_record, boards):
        span = " to ".join(f"{macs / 1e6:,.{int(macs < 1e8)}f}" for macs in record["measured_macs"])
        errors = [
            f"{record['left_out_error'][name]:.0%}" + ("*" if name in record["fits_badly"] else " ")
            for name in precisions
        ]
        rows.append([record["name"], record["runtime"], record["measured_by"], span, *errors])
    return aligned(rows, text_columns=3)


def _notes(boards: list["CostModel"]) -> str:
    from opjoule.published.credit import MLCOMMONS_NOTICE

    poor = "* The cost model fits this rig badly. " * any(_record(b)["fits_badly"] for b in boards)
    return (
        f"{poor}A microcontroller has four measured models, so its estimate is coarse. "
        f"{MLCOMMONS_NOTICE}"
    )
