"""`opjoule integrate` as a function: from a meter's export to joules per window and inference."""

import logging
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.common.options import listed
from opjoule.common.text import printable
from opjoule.traces.bursts import find_bursts, rough_bursts
from opjoule.traces.export import ActiveWindow, Export, Options
from opjoule.traces.formats import read_export
from opjoule.traces.plot import plot_trace, require_plot_path
from opjoule.traces.summary import Summary, WindowEnergy, summarise
from opjoule.traces.trace import Edges
from opjoule.traces.windows import idles_between, placement_warnings, windows_of

logger = logging.getLogger(__name__)
FORMAT_VERSION = 1
_SLOW_BYTES = 200_000_000
_SUPPLY_V = (0.4, 60.0)

Span = tuple[float | None, float | None]  # seconds; None is the trace's start or end


@dataclass(frozen=True)
class Integration:
    """The energy of a trace's windows. The JSON leaves out the medians that are None."""

    format_version: int  # of the JSON
    trace_format: str  # the meter whose file it is, or "CSV"
    columns: dict[str, str]  # the heading that was read for each quantity
    samples: int
    duration_s: float
    windows: list[WindowEnergy]
    gross_energy_j: float | None  # the median per inference
    energy_j: float | None  # the same above idle
    latency_s: float | None
    warnings: list[Notice]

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
    path, picture = _path("trace", trace), None if plot is None else _path("plot", plot)
    windows, idles = _spans("window", window), _spans("idle", idle)
    if sum(map(bool, (windows, auto, marker))) > 1:
        raise OpjouleError("Give only one of --window, --auto and --marker.")
    for name, value in {"voltage": voltage, "rate": rate, "max_gap": max_gap}.items():
        if value is not None and not (isinstance(value, Real) and 0 < value < math.inf):
            raise OpjouleError(f"{name} is {value!r}. Give a number above zero.")
    if inferences is not None and not (
        isinstance(inferences, Real) and inferences >= 1 and inferences % 1 == 0
    ):
        raise OpjouleError(f"inferences is {inferences!r}. Give a whole number above zero.")
    flags = _names("column", column), _names("unit", unit), _names("where", where)
    options = Options(
        voltage, max_gap, rate, *flags, listed(pool), marker and str(marker), trust_readings
    )
    warnings: list[Notice] = []

    def warn(notices: Sequence[Notice]) -> None:
        warnings.extend(notices)
        for notice in notices:
            logger.warning("%s", notice)

    if voltage and not _SUPPLY_V[0] <= voltage <= _SUPPLY_V[1]:
        sentence = f"A supply of {voltage:g} V is implausible for a board. --voltage takes volts."
        warn([Notice("implausible_voltage", sentence)])
    try:
        if picture:
            require_plot_path(picture)
        if path.is_file() and (size_bytes := path.stat().st_size) > _SLOW_BYTES:
            logger.info("Reading %s MB", f"{size_bytes / 1e6:,.0f}")
        export = read_export(path, options)
        warn(export.warnings)
        summary: Summary | None = None
        try:
            count = None if inferences is None else int(inferences)
            summary, shown_idles = _summarise(export, windows, idles, count, auto, warn)
        finally:
            if picture:  # also after a stop, which the picture may explain
                shown = (summary.windows, shown_idles) if summary else ([], [])
                plot_trace(picture, printable(path.name), export.trace, *shown)
                logger.info("Plot: %s", picture)
    except OSError as error:
        raise OpjouleError(f"{error.filename or path}: {error.strerror}.") from error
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


def _summarise(
    export: Export,
    window_spans: list[Span],
    idle_spans: list[Span],
    inferences: int | None,
    auto: bool,
    warn: Callable[[Sequence[Notice]], None],
) -> tuple[Summary, list[Edges]]:
    """Place the windows and the idle spans, integrate them, and check where they lie."""
    trace = export.trace
    windows, given_idles = (
        [(start_s or 0.0, trace.end_s if end_s is None else end_s) for start_s, end_s in spans]
        for spans in (window_spans, idle_spans)
    )
    found, idles = list[ActiveWindow](), given_idles
    pulses, heights_w, remarks = find_bursts(trace) if auto else (export.marks, None, [])
    if pulses:
        found, doubts = windows_of(trace, pulses, inferences, heights_w)
        warn(remarks + doubts + _count_warnings(len(found), inferences, auto))
        idles = idles or idles_between(trace, pulses)
    summary = summarise(export, windows, idles, None if found else inferences, found)
    warn(summary.warnings)
    own = auto or (export.runs and not windows)  # such windows need no second opinion
    placed = {
        index: (each.start_s, each.end_s)
        for index, each in enumerate(summary.windows)
        if each.status == "ok" and not own
    }
    if placed or given_idles:
        checked_idles = given_idles if auto else idles
        warn(
            placement_warnings(
                trace, rough_bursts(trace), placed, checked_idles, bool(export.marks)
            )
        )
    return summary, idles


def _count_warnings(windows: int, inferences: int | None, auto: bool) -> list[Notice]:
    if (inferences or 1) > 1 and inferences == windows:
        sentence = (
            f"--inferences is the count in each window. If each of these {windows:,} is one "
            "inference, pass --inferences 1."
        )
        return [Notice("count_of_windows", sentence)]
    sentence = (
        "Power alone cannot tell warm-up runs from timed ones. If a burst holds both, count "
        "both in --inferences."
    )
    return [Notice("warm_up", sentence)] if auto and (inferences or 1) > 1 else []


def _path(name: str, given: Any) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise OpjouleError(f"{name} is a {type(given).__name__}. Give the path of a file.")
    return Path(given)


def _spans(name: str, given: Any) -> list[Span]:
    """One pair of seconds, or several, as a list."""
    try:
        spans = [] if given is None else list(given)
        one = len(spans) == 2 and all(end is None or isinstance(end, Real) for end in spans)
        pairs = [
            [end if end is None else end + 0.0 for end in span]
            for span in ([spans] if one else spans)
        ]
        return [(start_s, end_s) for start_s, end_s in pairs]
    except (TypeError, ValueError):
        raise OpjouleError(
            f"{name} is {given!r}. Give seconds, as in (2, 12), or a list of such pairs."
        ) from None


def _names(name: str, given: Any) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise OpjouleError(f"{name} is {given!r}. Give a dict, with a key for each --{name}.")
    return {
        str(key): value if name == "where" else str(value) for key, value in (given or {}).items()
    }
