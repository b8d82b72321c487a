"""Energy from another meter's export.

Reads EEMBC EnergyRunner (trace1-energy.bin), the MLCommons runner (results.json), Nordic's
.ppk2, the CSV of Joulescope, PPK2 and Monsoon, and any CSV of time with power, or with current
and voltage. The two runners mark their own windows and count their own inferences.
Times are seconds from the trace's start; 5: runs to the end, and :5 from the start.

Examples:
  opjoule integrate capture.ppk2 --voltage 3.3 --auto --inferences 1 --plot trace.png
  opjoule integrate ppk2.csv --voltage 3.3 --marker D0 --inferences 1
  opjoule integrate meter.csv --idle :5 --window 6:16 --inferences 200
"""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from opjoule.cli.file_flags import add_file_flags, file_options
from opjoule.common.text import aligned, joined
from opjoule.common.units import si_text

if TYPE_CHECKING:
    from opjoule.api.integrating import Integration

_SHOWN_WINDOWS = 30


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("trace", type=Path, metavar="TRACE", help="the meter's export")
    add("--auto", action="store_true", help="make each burst a window, and take the rest as idle")
    add("--marker", metavar="COLUMN", help="do the same by a digital column, or by COLUMN=VALUE")
    for flag, summary in {
        "--window": "where inferences ran; may be repeated (default: those marked, or all)",
        "--idle": "where nothing ran, for net energy; best given on both sides",
    }.items():
        add(flag, type=_window, action="append", default=[], metavar="A:B", help=summary)
    add("--inferences", type=float, metavar="N", help="inferences in each window")
    add("--plot", type=Path, metavar="FILE", help="draw the trace and its windows: png, svg or pdf")
    for flag, (metavar, summary) in {
        "--voltage": ("VOLTS", "the supply, for a trace of current alone"),
        "--rate": ("HZ", "the meter's samples a second (default for results.json: 1000)"),
        "--max-gap": ("SECONDS", "the longest step between CSV rows that is not a gap"),
    }.items():
        add(flag, type=float, metavar=metavar, help=summary)
    add(
        "--column",
        action="append",
        default=[],
        metavar="OURS=THEIRS",
        help="the column of time, power, current or voltage; with no header, give its number",
    )
    add_file_flags(parser)
    add("--trust-readings", action="store_true", help="keep readings that look like meter faults")
    add("--json", action="store_true", help="print JSON in SI units")


def run(args: argparse.Namespace) -> None:
    from opjoule.api.integrating import integrate

    plain = "window idle inferences auto marker plot voltage rate max_gap trust_readings"
    options = {name: getattr(args, name) for name in plain.split()}
    result = integrate(args.trace, **options, **file_options(args, "time", "time=ms"))
    if args.json:
        print(json.dumps(result.as_json(), indent=2, allow_nan=False))
        return
    print(_as_text(result))
    if (args.auto or args.marker) and not args.inferences:
        print("\nIf each window is one inference, --inferences 1 gives the medians.")


def _as_text(result: "Integration") -> str:
    windows = result.windows[:_SHOWN_WINDOWS]
    columns = {
        "window": [str(index) for index in range(len(windows))],
        "from (s)": [f"{window.start_s:.9g}" for window in windows],
        "to (s)": [f"{window.end_s:.9g}" for window in windows],
        "inferences": [str(window.inferences or "") for window in windows],
        "energy": [_cell(window.total_j, "J") or window.status for window in windows],
        "mean power": [_cell(window.mean_power_w, "W") for window in windows],
        "idle power": [_cell(window.idle_power_w, "W") for window in windows],
        "net energy": [_cell(window.net_j, "J") for window in windows],
    }
    shown = [[title, *cells] for title, cells in columns.items() if any(cells)]
    source = f", from {joined([*result.columns.values()])}" if result.columns else ""
    rate_hz = result.samples / result.duration_s
    lines = [f"{result.trace_format}: {result.duration_s:.9g} s at {rate_hz:.6g} Hz{source}", ""]
    lines.append(aligned(list(zip(*shown, strict=True)), text_columns=0))
    if more := len(result.windows) - len(windows):
        lines.append(f"and {more:,} more, which --json lists")
    if result.gross_energy_j is not None:
        sound = sum(bool(w.status == "ok" and w.inferences) for w in result.windows)
        over = f", median of {sound:,} windows" if sound > 1 else ""
        lines += ["", f"Per inference{over}:"]
        medians = {
            "gross energy": _cell(result.gross_energy_j, "J"),
            "net energy": _cell(result.energy_j, "J"),
            "latency": _cell(result.latency_s, "s"),
        }
        lines += [f"  {name:<13} {value}" for name, value in medians.items() if value]
    return "\n".join(lines)


def _cell(value: float | None, unit: str) -> str:
    return "" if value is None else si_text(value, unit, digits=6)


def _window(text: str) -> tuple[float | None, float | None]:
    try:
        start_s, end_s = (float(end) if end.strip() else None for end in text.split(":"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"write seconds as in 2.5:12.5, not {text!r}") from None
    return start_s, end_s
