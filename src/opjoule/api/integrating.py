"""`opjoule integrate` as a function: from a meter's export to joules per window and inference."""

import logging
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from opjoule.common.errors import OpjouleError
from opjoule.common.options import listed
from opjoule.common.text import printable
from opjoule.traces.bursts import find_bursts
from opjoule.traces.formats import read_export
from opjoule.traces.formats.headings import SI_UNITS
from opjoule.traces.pulses import idles_between, windows_of
from opjoule.traces.summary import Summary, WindowEnergy, summarise
from opjoule.traces.trace import Edges, Trace
from opjoule.traces.window_checks import burst_warnings

logger = logging.getLogger(__name__)
FORMAT_VERSION = 1
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_SLOW_BYTES = 200_000_000
_SUPPLY_V = (0.4, 60.0)

Span = tuple[float | None, float | None]  # seconds; None is the trace's start or end


@dataclass(frozen=True)
class Integration:
    """The three figures are medians per inference, and None where they are unknown."""

    format_version: int
    trace_format: str
    columns: dict[str, str]
    samples: int
    duration_s: float
    windows: list[WindowEnergy]
    gross_energy_j: float | None
    energy_j: float | None
    latency_s: float | None
    warnings: list[str]

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}


def integrate(
    trace: str | os.PathLike[str],
    *,
    window: Span | Sequence[Span] = (),
    idle: Span | Sequence[Span] = (),
    inferences: int | None = None,
    auto: bool = False,
    marker: str | None = None,
    plot: str | os.PathLike[str] | None = None,
    voltage: float | None = None,
    rate: float | None = None,
    max_gap: float | None = None,
    column: Mapping[str, str] | None = None,
    unit: Mapping[str, str] | None = None,
    where: Mapping[str, str | Sequence[str]] | None = None,
    pool: str | Sequence[str] = (),
    trust_readings: bool = False,
) -> Integration:
    """Read a meter's export, and give the energy of each window.

    The options are the command's flags: `--window 2:12` is `window=(2, 12)`, or a list of such
    pairs, and `--unit time=ms` is `unit={"time": "ms"}`. Warnings are logged as well as returned.
    """
    path = Path(trace)
    if sum(map(bool, (len(window), auto, marker))) > 1:
        raise OpjouleError("Give only one of --window, --auto and --marker.")
    _refuse_unless_positive(inferences=inferences, voltage=voltage, rate=rate, max_gap=max_gap)
    picture = None if plot is None else _plot_path(Path(plot), path)
    warnings: list[str] = []

    def warn(texts: Sequence[str]) -> None:
        warnings.extend(texts)
        for text in texts:
            logger.warning("%s", text)

    if voltage and not _SUPPLY_V[0] <= voltage <= _SUPPLY_V[1]:
        warn([f"A supply of {voltage:g} V is implausible for a board. --voltage takes volts."])
    if (size_bytes := path.stat().st_size) > _SLOW_BYTES:
        logger.info("Reading %s MB", f"{size_bytes / 1e6:,.0f}")
    export = read_export(
        path,
        voltage_v=voltage,
        max_gap_s=max_gap,
        rate_hz=rate,
        columns=_by_quantity("column", column),
        units=_by_quantity("unit", unit),
        where=where or {},
        pool=listed(pool),
        marker=marker,
        trust_readings=trust_readings,
    )
    warn(export.warnings)
    windows, idles = _edges(export.trace, window), _edges(export.trace, idle)
    summary: Summary | None = None
    try:
        pulses = _bursts(export.trace) if auto else export.marks
        found, remarks = windows_of(export.trace, pulses, inferences) if pulses else ([], [])
        warn(remarks + (_count_warnings(len(found), inferences, auto) if found else []))
        given_idles, idles = idles, idles or (idles_between(export.trace, pulses) if pulses else [])
        summary = summarise(export, windows, idles, None if found else inferences, found)
        warn(summary.warnings)
        own = auto or (export.runs and not windows)  # such windows need no second opinion
        placed = {
            index: (each.start_s, each.end_s)
            for index, each in enumerate(summary.windows)
            if each.status == "ok" and not own
        }
        warn(burst_warnings(export.trace, placed, given_idles if auto else idles, bool(marker)))
    finally:
        if picture:  # also after a stop, which the picture may explain
            from opjoule.traces.plot import plot_trace

            shown = (summary.windows, idles) if summary else ([], [])
            plot_trace(picture, printable(path.name), export.trace, *shown)
            logger.info("Plot: %s", picture)
    return Integration(
        FORMAT_VERSION,
        export.format,
        export.columns,
        len(export.trace.time_s),
        export.trace.end_s,
        summary.windows,
        summary.gross_energy_j,
        summary.energy_j,
        summary.latency_s,
        warnings,
    )


def _bursts(trace: Trace) -> list[Edges]:
    if not (bursts := find_bursts(trace)):
        raise OpjouleError(
            "--auto finds no bursts, and cannot tell where any work ran. The trace is flat, or "
            "nothing rises clear of one idle level and returns to it. Look at it with --plot "
            "trace.png, then give --window or --marker."
        )
    return bursts


def _count_warnings(windows: int, inferences: int | None, auto: bool) -> list[str]:
    if not inferences or inferences == 1:
        return []
    if inferences == windows:
        return [
            f"--inferences is the count in each window. If each of these {windows:,} is one "
            "inference, pass --inferences 1."
        ]
    if auto:
        return [
            "Power alone cannot tell warm-up runs from timed ones. If a burst holds both, count "
            "both in --inferences."
        ]
    return []


def _edges(trace: Trace, spans: Any) -> list[Edges]:
    one = len(spans) == 2 and all(end is None or isinstance(end, Real) for end in spans)
    return [
        (float(start_s or 0), trace.end_s if end_s is None else float(end_s))
        for start_s, end_s in ([spans] if one else spans)
    ]


def _by_quantity(flag: str, given: Mapping[str, str] | None) -> dict[str, str]:
    names = {ours.lower(): theirs for ours, theirs in (given or {}).items()}
    if unknown := names.keys() - SI_UNITS.keys():
        raise OpjouleError(f"--{flag} {min(unknown)}=...: put one of {', '.join(SI_UNITS)} first.")
    return names


def _refuse_unless_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise OpjouleError(f"{name} is {value}. Give a number above zero.")


def _plot_path(plot: Path, trace: Path) -> Path:
    if plot.suffix.lower() not in PLOT_SUFFIXES or plot.resolve() == trace.resolve():
        raise OpjouleError(
            f"--plot {plot}: name a file for the picture, ending in .png, .svg or .pdf."
        )
    return plot
