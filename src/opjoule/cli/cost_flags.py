"""The flags that say whose costs to use, and the lines that credit them."""

import argparse
import re
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from opjoule.common.errors import OpjouleError
from opjoule.common.text import printable
from opjoule.common.units import scale_of

if TYPE_CHECKING:
    from opjoule.api.sources import Basis
    from opjoule.costs.model import CostModel

_WIDTH = 100


def add_cost_flags(parser: argparse.ArgumentParser) -> None:
    whose = parser.add_mutually_exclusive_group(required=True)
    whose.add_argument("--board", metavar="NAME", help="one of `opjoule boards`, such as pi4")
    whose.add_argument(
        "--from",
        dest="source",
        type=Path,
        help="a campaign's folder, a table with a `file` column, or what `opjoule fit` saved",
    )
    parser.add_argument(
        "--scale-by",
        action="append",
        default=[],
        metavar="MODEL=JOULES",
        help="the gross energy that a .tflite file took on your own board; may be repeated",
    )


def basis(args: argparse.Namespace) -> "Basis":
    from opjoule.api.sources import basis_of

    return basis_of(args.board, args.source, [_measurement(text) for text in args.scale_by])


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(printable(text), _WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def credit_lines(costs: "CostModel") -> list[str]:
    return [paragraph(sentence) for sentence in costs.provenance()]


def _measurement(text: str) -> tuple[Path, float]:
    file, _, energy = text.rpartition("=")
    match = re.fullmatch(r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*(\S*)\s*", energy)
    scale = match and scale_of(match[2] or "J", "energy")
    if not (file.strip() and match and scale):
        raise OpjouleError(
            f"--scale-by {printable(text)}: write MODEL=JOULES, as in mine.tflite=0.12 or "
            "mine.tflite=120mJ."
        )
    return Path(file.strip()).expanduser(), float(match[1]) * scale
