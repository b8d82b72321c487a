"""Count the work in .tflite files: MACs, parameters, activation bytes and peak memory.

Counts are for one invocation, with a dynamic batch as 1. Operators whose work the file does
not show, such as custom operators, are listed, and macs is then a lower bound.
A file that cannot be counted is named and skipped, and the exit status is 1.

Examples:
  opjoule profile small.tflite large.tflite
  opjoule profile model.tflite --per-op
"""

import argparse
import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import opjoule
from opjoule.cli.model_files import add_model_arguments
from opjoule.common.errors import OpjouleError
from opjoule.common.progress import say, warn
from opjoule.common.text import aligned, printable

if TYPE_CHECKING:
    from opjoule.api.profiling import Counts

_LOWER_BOUNDS = ("macs", "flops", "bops")
_FROM_THE_FILE = ("parameters", "parameter_bytes", "input_bytes", "file_bytes")
_STEP_BYTES = ("parameter_bytes", "output_bytes", "live_bytes")
_NAME_WIDTH = 28


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--per-op", action="store_true", help="show where the MACs and bytes go")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print a list, an object per file")
    formats.add_argument("--csv", action="store_true", help="print a row per file, or per operator")


def run(args: argparse.Namespace) -> int:
    counted = list(_counted(args))
    if args.json:
        print(json.dumps([_record(counts, args.per_op) for counts in counted], indent=2))
    elif counted and args.csv:
        print(_as_csv(counted, args.per_op), end="")
    elif counted:
        steps = [_steps_table(counts) for counts in counted if args.per_op]
        print("\n\n".join([*steps, *_side_by_side(counted)]))
    return int(len(counted) < len(args.models))


def _counted(args: argparse.Namespace) -> Iterator["Counts"]:
    """Report each file that cannot be counted, and go on to the next."""
    for path in args.models:
        try:
            counts = opjoule.profile(path, signature=args.signature, shapes=args.shape)
        except OpjouleError as error:
            say(f"error: {error}")
            continue
        for warning in counts.warnings:
            warn(f"{printable(path)}: {warning}")
        if len(counts.signatures) > 1 and args.signature is None:
            warn(
                f"{printable(path)}: counted {counts.signature or 'the first subgraph'} alone. "
                f"Choose among {', '.join(counts.signatures)} with --signature"
            )
        yield counts if args.per_op else replace(counts, operators=[])


def _record(counts: "Counts", per_op: bool) -> dict[str, Any]:
    return {key: value for key, value in vars(counts).items() if per_op or key != "operators"}


def _totals(counts: "Counts") -> dict[str, int | float]:
    numbers = {key: value for key, value in vars(counts).items() if type(value) in (int, float)}
    del numbers["format_version"]
    return numbers


def _as_csv(counted: Sequence["Counts"], per_op: bool) -> str:
    import pandas as pd

    from opjoule.common.tables import table_text

    rows = []
    for counts in counted:
        whole = {**_totals(counts), "uncounted_ops": " ".join(counts.uncounted_ops)}
        for row in counts.operators if per_op else [whole]:
            rows.append({"file": printable(counts.file), "precision": counts.precision, **row})
    return table_text(pd.DataFrame(rows))


def _side_by_side(counted: Sequence["Counts"]) -> Iterator[str]:
    """A column for each file, in as many tables as the terminal's width calls for."""
    names = [Path(counts.file).name for counts in counted]
    if len(set(names)) < len(names):
        names = [counts.file for counts in counted]
    labels = ["", "precision", *_totals(counted[0]), "uncounted_ops"]
    room = shutil.get_terminal_size((120, 24)).columns - max(map(len, labels))
    columns: list[list[str]] = []
    used = 0
    for name, counts in zip(names, counted, strict=True):
        column = [printable(name), *_cells(counts)]
        width = 2 + max(map(len, column))
        if columns and used + width > room:
            yield aligned(list(zip(labels, *columns, strict=True)))
            columns, used = [], 0
        columns.append(column)
        used += width
    yield aligned(list(zip(labels, *columns, strict=True)))


def _cells(counts: "Counts") -> list[str]:
    unknown = counts.uncounted_ops
    numbers = [
        _mark(counts, name) + (f"{value:,.2f}" if isinstance(value, float) else f"{value:,}")
        for name, value in _totals(counts).items()
    ]
    more = f" and {len(unknown) - 1} more" if len(unknown) > 1 else ""
    return [counts.precision, *numbers, unknown[0] + more if unknown else "none"]


def _mark(counts: "Counts", total: str) -> str:
    if total in _LOWER_BOUNDS:
        return ">= " if counts.uncounted_ops else ""
    return "" if counts.shapes_certain or total in _FROM_THE_FILE else "~ "


def layer_names(names: Sequence[str]) -> list[str]:
    """Fit for a table: without the model's own name in front, and with the end that differs."""
    scopes = {name.partition("/")[0] for name in names if name.count("/") > 1}
    prefix = f"{scopes.pop()}/" if len(scopes) == 1 else ""
    short = (name.removeprefix(prefix) for name in names)
    return [name if len(name) <= _NAME_WIDTH else f"...{name[3 - _NAME_WIDTH :]}" for name in short]


def _steps_table(counts: "Counts") -> str:
    steps = counts.operators
    texts = {
        "step": [str(step["step"]) for step in steps],
        "name": layer_names([step["name"] for step in steps]),
        **{name: [step[name] for step in steps] for name in ("operator", "kernel", "stride")},
        "output": [step["output_shape"] + "?" * (not step["shapes_known"]) for step in steps],
    }
    looped = any(step["repeats"] > 1 for step in steps)
    numbers = {
        **({"repeats": [f"{step['repeats']:,}" for step in steps]} if looped else {}),
        "macs": list(map(_macs, steps)),
        "share": [f"{step['macs'] / counts.macs:.1%}" if step["macs"] else "" for step in steps],
        **{name: [f"{step[name]:,}" for step in steps] for name in _STEP_BYTES},
        "": ["peak" if step["live_bytes"] == counts.peak_live_bytes else "" for step in steps],
    }
    columns = texts | numbers
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return f"{printable(counts.file)}\n{aligned(rows, text_columns=len(texts))}"


def _macs(step: dict[str, Any]) -> str:
    if not step["counted"]:
        return "unknown"
    return f"{step['macs']:,}" + "?" * bool(step["macs"] and not step["shapes_known"])
