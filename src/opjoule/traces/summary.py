"""An export's windows, each with its energy or its fault, and their medians per inference."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median, median_high

import numpy as np

from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.common.units import si_text
from opjoule.traces.export import ActiveWindow, Export, Split
from opjoule.traces.faults import faults_within
from opjoule.traces.integration import energy_j, powers, require_covered
from opjoule.traces.trace import Edges

_MLPERF_WINDOW_S = 10.0
_ODD_LATENCY_RATIO = 2.0  # runs of one model differ far less, unless a timestamp is wrong
_PLAUSIBLE_W = (1e-7, 1e3)
_NAMED_WINDOWS = 10


@dataclass(frozen=True)
class WindowEnergy:
    """A span of the trace in which inferences ran. A broken one has a reason and no figures."""

    start_s: float
    end_s: float
    inferences: int | None  # None where the count is unknown, or the window is left out
    status: str  # "ok" or "broken"
    reason: str | None = None
    total_j: float | None = None  # gross
    mean_power_w: float | None = None
    idle_power_w: float | None = None  # what the board would have drawn there at idle
    net_j: float | None = None


@dataclass(frozen=True)
class Summary:
    """The medians are per inference, over the windows that are not broken."""

    windows: list[WindowEnergy]
    gross_energy_j: float | None
    energy_j: float | None
    latency_s: float | None
    warnings: list[Notice]


def summarise(
    export: Export,
    windows: Sequence[Edges] = (),
    idles: Sequence[Edges] = (),
    inferences: int | None = None,
    found: Sequence[ActiveWindow] = (),
) -> Summary:
    """Integrate `windows`, or else those `found`, or those that the export marks, or all of it."""
    trace = export.trace
    for window in (*windows, *idles):
        require_covered(trace, *window)
    if idles and not (windows or found or export.runs):
        raise OpjouleError("With --idle, also say where the inferences ran, with --window.")
    given = [_blame_if_brief(run, export) for run in [ActiveWindow(*w) for w in windows] or found]
    runs = given or _blame_odd_runs(export.runs) or [ActiveWindow(trace.start_s, trace.end_s)]
    _refuse_blending(export.splits, runs)
    ordered = sorted(idles, key=sum)
    # Between the windows that were found, a board asleep may read zero.
    idle_faults = {idle: _fault_of(export, idle, may_be_zero=bool(found)) for idle in idles}
    runs = [replace(run, inferences=inferences or run.inferences) for run in runs]
    results = [_integrate(export, run, ordered, idle_faults) for run in runs]
    sound = [result for result in results if result.status == "ok"]
    if not sound:
        reasons = dict.fromkeys(f"\n  {result.reason}" for result in results[:_NAMED_WINDOWS])
        raise OpjouleError(f"No window gives an energy, since all are broken:{''.join(reasons)}")

    broken = [(index, each) for index, each in enumerate(results) if each.status != "ok"]
    warnings = [
        Notice("broken_window", f"Window {at} is broken, and left out. {each.reason}", window=at)
        for at, each in broken[:_NAMED_WINDOWS]
    ]
    if (more := len(broken) - _NAMED_WINDOWS) > 0:
        warnings.append(Notice("more_broken_windows", f"{more:,} more windows are broken."))
    power_w = median(result.mean_power_w or 0 for result in sound)
    if not _PLAUSIBLE_W[0] < power_w < _PLAUSIBLE_W[1]:
        sentence = (
            f"A mean power of {si_text(power_w, 'W')} is implausible. Check the units; --unit "
            "gives others, as in --unit power=mW."
        )
        warnings.append(Notice("implausible_power", sentence))
    durations_s = [result.end_s - result.start_s for result in sound]
    if export.runs and not given and min(durations_s) < _MLPERF_WINDOW_S:
        sentence = f"MLPerf Tiny needs windows of {_MLPERF_WINDOW_S:g} s; some are shorter."
        warnings.append(Notice("short_for_mlperf", sentence))
    net_j = [result.net_j for result in sound]
    if any(value is not None and value <= 0 for value in net_j):
        sentence = "Some windows draw no more than idle. Check --window and --idle."
        warnings.append(Notice("below_idle", sentence))
    return Summary(
        results,
        gross_energy_j=_median_per_inference(sound, [result.total_j for result in sound]),
        energy_j=_median_per_inference(sound, net_j),
        latency_s=_median_per_inference(sound, durations_s),
        warnings=warnings,
    )


def _refuse_blending(splits: Sequence[Split], runs: Sequence[ActiveWindow]) -> None:
    """Stop where the windows, a tenth from their edges, reach several devices or settings."""
    inner_s = np.array([(run.start_s, run.end_s) for run in runs]) @ [[0.9, 0.1], [0.1, 0.9]]
    for split in splits:
        spans = np.searchsorted(split.starts_s, inner_s, side="right") - 1
        if len({code for first, last in spans for code in split.codes[first : last + 1]}) > 1:
            raise OpjouleError(split.message)


def _blame_if_brief(run: ActiveWindow, export: Export) -> ActiveWindow:
    if run.fault or run.end_s - run.start_s >= export.shortest_window_s * (1 - 1e-6):
        return run
    fault = (
        f"It lasts {si_text(run.end_s - run.start_s, 's')}. At this rate the meter's software "
        f"smooths away part of any window under {si_text(export.shortest_window_s, 's')}. Record "
        "at the meter's full rate, or run more inferences in each window."
    )
    return replace(run, fault=fault)


def _blame_odd_runs(runs: list[ActiveWindow]) -> list[ActiveWindow]:
    def latency_s(run: ActiveWindow) -> float:
        return (run.end_s - run.start_s) / (run.inferences or 1)

    usual_s = median_high([latency_s(run) for run in runs if not run.fault] or [0.0])

    def blamed(run: ActiveWindow) -> ActiveWindow:
        if (
            run.fault
            or usual_s / _ODD_LATENCY_RATIO <= latency_s(run) <= usual_s * _ODD_LATENCY_RATIO
        ):
            return run
        fault = (
            f"It is too {'short' if latency_s(run) < usual_s else 'long'}: "
            f"{run.end_s - run.start_s:.4g} s, where the other runs take "
            f"{usual_s * (run.inferences or 1):.4g} s."
        )
        return replace(run, fault=fault)

    return [blamed(run) for run in runs]


def _integrate(
    export: Export, run: ActiveWindow, idles: Sequence[Edges], idle_faults: Mapping[Edges, str]
) -> WindowEnergy:
    """`idles` are in the order of their middles."""
    window = (run.start_s, run.end_s)
    # Only the nearest idle windows bear on it, and there may be thousands.
    at = bisect(idles, sum(window), key=sum)
    nearest = idles[max(at - 1, 0) : at + 1]
    faults = [run.fault, _fault_of(export, window)]
    if not any(faults):
        faults = [f"Its idle power is unknown. {idle_faults[i]}" for i in nearest if idle_faults[i]]
    if reason := " ".join(filter(None, faults)):
        return WindowEnergy(*window, run.inferences, "broken", reason)
    total_j, duration_s = energy_j(export.trace, *window), run.end_s - run.start_s
    net = powers(export.trace, window, nearest) if idles else None
    return WindowEnergy(
        *window,
        run.inferences,
        "ok",
        total_j=total_j,
        mean_power_w=total_j / duration_s,
        idle_power_w=net.idle_w if net else None,
        net_j=net.net_j(duration_s) if net else None,
    )


def _fault_of(export: Export, window: Edges, may_be_zero: bool = False) -> str:
    """Why a window's readings give no energy, or "" if they do."""
    try:
        total_j = energy_j(export.trace, *window)
    except OpjouleError as error:
        causes = faults_within(export.warnings, *window)
        return " ".join([str(error), *causes, "Choose another window, or record again."])
    if may_be_zero or 0 < total_j < float("inf"):
        return ""
    return (
        f"The window {window[0]:.9g} to {window[1]:.9g} s holds {total_j:.3g} J, which no running "
        "board draws. Check that the meter is in the supply line, the right way round."
    )


def _median_per_inference(
    windows: list[WindowEnergy], values: Sequence[float | None]
) -> float | None:
    shares = [
        value / window.inferences
        for window, value in zip(windows, values, strict=True)
        if value is not None and window.inferences
    ]
    return median(shares) if shares else None
