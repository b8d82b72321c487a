"""`opjoule integrate` as a function: from a meter's export to joules per window and inference."""

import logging
import os
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import ValidationError

from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.common.text import printable
from opjoule.traces.bursts import find_bursts, rough_bursts
from opjoule.traces.export import HIGHEST_SUPPLY_V, ActiveWindow, Options, Span
from opjoule.traces.formats import read_export
from opjoule.traces.plot import plot_trace, require_plot_path
from opjoule.traces.summary import WindowEnergy, summarise
from opjoule.traces.windows import idles_between, placement_warnings, windows_of

logger = logging.getLogger(__name__)
FORMAT_VERSION = 1
_SLOW_BYTES = 200_000_000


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
    given = {name: value for name, value in locals().items() if value is not None}
    try:
        options = Options(**given)
    except ValidationError as error:
        name, fault = error.errors()[0]["loc"][0], error.errors()[0]["msg"]
        raise OpjouleError(f"{name} is {reprlib.repr(given.get(str(name)))}. {fault}.") from None
    if sum(map(bool, (options.window, auto, marker))) > 1:
        raise OpjouleError("Give only one of --window, --auto and --marker.")
    if options.voltage and options.voltage > HIGHEST_SUPPLY_V:
        raise OpjouleError(f"No board runs on {options.voltage:g} V. --voltage takes volts.")
    try:
        return _integrate(options)
    except OSError as error:
        raise OpjouleError(f"{error.filename or options.trace}: {error.strerror}.") from error


def _integrate(options: Options) -> Integration:
    warnings: list[Notice] = []

    def warn(notices: Sequence[Notice]) -> None:
        warnings.extend(notices)
        for notice in notices:
            logger.warning("%s", notice)

    if options.plot:
        require_plot_path(options.plot)
    if options.trace.is_file() and (size_bytes := options.trace.stat().st_size) > _SLOW_BYTES:
        logger.info("Reading %s MB", f"{size_bytes / 1e6:,.0f}")
    export = read_export(options)
    warn(export.warnings)
    trace, inferences, summary = export.trace, options.inferences, None
    windows, given_idles = (
        [(start_s or 0.0, trace.end_s if end_s is None else end_s) for start_s, end_s in spans]
        for spans in (options.window, options.idle)
    )
    found, idles = list[ActiveWindow](), given_idles
    try:
        pulses, heights_w, remarks = (
            find_bursts(trace) if options.auto else (export.marks, None, [])
        )
        if pulses:
            found, doubts = windows_of(trace, pulses, inferences, heights_w)
            warn(remarks + doubts)
            idles = idles or idles_between(trace, pulses)
        summary = summarise(export, windows, idles, None if found else inferences, found)
        warn(summary.warnings)
    finally:
        if options.plot:  # also after a stop, which the picture may explain
            shown = (summary.windows, idles) if summary else ([], [])
            plot_trace(options.plot, printable(options.trace.name), trace, *shown)
            logger.info("Plot: %s", options.plot)
    own = options.auto or (export.runs and not windows)  # such windows need no second opinion
    sound = {
        at: (w.start_s, w.end_s) for at, w in enumerate(summary.windows) if not (w.reason or own)
    }
    if sound or given_idles:
        warn(
            placement_warnings(
                trace, rough_bursts(trace), sound, given_idles if options.auto else idles
            )
        )
    figures: dict[str, Any] = vars(summary) | {"warnings": warnings}
    return Integration(
        FORMAT_VERSION, export.format, export.columns, len(trace.time_s), trace.end_s, **figures
    )
