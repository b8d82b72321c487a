"""The flags that say whose costs to use, and how the user's board differs from theirs."""

import argparse
from pathlib import Path
from typing import Any

from opjoule.common.errors import OpjouleError
from opjoule.common.text import printable


def add_cost_flags(parser: argparse.ArgumentParser, several_boards: bool = False) -> None:
    whose = parser.add_mutually_exclusive_group(required=True)
    more = "; may be repeated, or `all`" * several_boards
    whose.add_argument(
        "--board",
        action="append",
        metavar="NAME",
        help=f"one of `opjoule boards`, such as esp32s3 or pi4{more}",
    )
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
        metavar="MODEL=VALUE",
        help="what a .tflite file took on your own board, as in 182ms or 3.9mJ; may be repeated",
    )
    add_chip_flags(parser)


def add_chip_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a microcontroller").add_argument
    add("--clock-mhz", type=float, metavar="N", help="another clock, which a bare core needs")
    add("--power-w", type=float, metavar="W", help="the board's power while it infers")
    add("--weights-in", choices=("flash", "ram", "psram"), help="where the weights lie")


def chip_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("clock_mhz", "power_w", "weights_in")}


def cost_options(args: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `predict` and `compare` that these flags give, apart from `board`."""
    scale_by = [by_model(text, "--scale-by", "182ms") for text in args.scale_by]
    return chip_options(args) | {"source": args.source, "scale_by": scale_by}


def one_board(args: argparse.Namespace) -> str | None:
    if args.board and (len(args.board) > 1 or args.board[0].lower() == "all"):
        raise OpjouleError(f"{args.command} takes one --board. `opjoule compare` takes several.")
    return args.board[0] if args.board else None


def by_model(text: str, flag: str, example: str) -> tuple[Path, str]:
    """MODEL=VALUE. Either side may hold a `=` of its own, so a file that exists settles it."""
    splits = [(text[:at].strip(), text[at + 1 :].strip()) for at, c in enumerate(text) if c == "="]
    pairs = [(Path(file).expanduser(), value) for file, value in splits if file and value]
    if not pairs:
        raise OpjouleError(f"{flag} {printable(text)}: write it as in mine.tflite={example}.")
    return next((pair for pair in pairs[:-1] if pair[0].is_file()), pairs[-1])
