"""The models that a command takes, and the flags that say how to count them."""

import argparse
from pathlib import Path


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", type=Path, nargs="+", metavar="MODEL", help="a .tflite file, or its C array")
    add("--signature", metavar="NAME", help="the signature to count (default: the first subgraph)")
    add_shape_argument(parser)


def add_shape_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shape",
        type=_shape,
        action="append",
        default=[],
        metavar="1,H,W,C",
        help="use this input shape, not the stored one; once for each input",
    )


def _shape(text: str) -> list[int]:
    sizes = text.strip("()[] ").lower().replace("x", " ").replace(",", " ").split()
    if not sizes or not all(size.isdecimal() and int(size) > 0 for size in sizes):
        raise argparse.ArgumentTypeError(f"write sizes above zero, as in 1,96,96,3, not {text!r}")
    return [int(size) for size in sizes]
