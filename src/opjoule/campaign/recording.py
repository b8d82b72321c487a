"""From a metered trial's samples and windows to its powers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opjoule.bench.faults import Fault
from opjoule.bench.inputs import Array
from opjoule.bench.interfaces import Samples, Window
from opjoule.bench.settings import RigSettings
from opjoule.bench.thresholds import Validity
from opjoule.campaign.validity import idle_faults, sample_faults
from opjoule.common.errors import OpjouleError
from opjoule.records.traces import Columns, as_stored
from opjoule.traces.integration import mean_power_w, powers
from opjoule.traces.trace import Edges, Trace


@dataclass
class Recording:
    """A trial's samples and what follows from them. Times count from the first sample."""

    columns: Columns
    faults: list[Fault]
    row: dict[str, Any]  # for the register
    marked_s: float | None = None  # the active window's length by the meter's clock


def evaluate(
    samples: Samples,
    windows: Mapping[str, Window],
    period_s: float,
    rig: RigSettings,
    rules: Validity,
) -> Recording:
    """`windows` are idle_before, active and idle_after."""
    origin_s = float(samples.time_s[0]) if len(samples.time_s) else 0.0
    optional = {name: getattr(samples, name) for name in ("voltage_v", "marker", "edge_age_s")}
    columns = as_stored(
        {"time_s": samples.time_s - origin_s, "power_w": samples.power_w}
        | {name: values for name, values in optional.items() if values is not None}
        | dict(samples.raw)
    )
    faults = list(sample_faults(samples, period_s, rig, rules))
    recording = Recording(columns, faults, {"read_errors": samples.read_errors})
    try:
        edges = _aligned(windows, origin_s, columns)
        for name, (start_s, end_s) in edges.items():
            recording.row |= {f"{name}_start_s": start_s, f"{name}_end_s": end_s}
        if windows["active"].marked and "marker" in columns:
            recording.marked_s = edges["active"][1] - edges["active"][0]
        _integrate(recording, edges, rules)
    except Fault as fault:
        recording.faults.append(fault)
    if samples.poll_time_s is not None:
        before, active, after = windows.values()
        recording.row["active_poll_hz"] = _rate_hz(samples.poll_time_s, active)
        recording.row["idle_poll_hz"] = _rate_hz(samples.poll_time_s, before, after)
    return recording


def _aligned(windows: Mapping[str, Window], origin_s: float, columns: Columns) -> dict[str, Edges]:
    """Each idle window moves with the nearer edge of the marker, as a meter's own clock drifts."""
    active = windows["active"]
    rise_s, fall_s = window_edges(active, origin_s, columns)
    origins_s = {"idle_before": origin_s, "idle_after": origin_s}
    if active.marked and "marker" in columns:
        origins_s = {"idle_before": active.start_s - rise_s, "idle_after": active.end_s - fall_s}
    return {
        name: window_edges(window, origins_s.get(name, origin_s), columns)
        for name, window in windows.items()
    }


def window_edges(window: Window, origin_s: float, columns: Columns) -> Edges:
    """The host's edges, or those of the marker's pulse that overlaps them most."""
    start_s, end_s = window.start_s - origin_s, window.end_s - origin_s
    if not (window.marked and "marker" in columns):
        return round(start_s, 6), round(end_s, 6)
    time_s, steps = columns["time_s"], np.diff(columns["marker"].astype(np.int8))
    edges_s = np.round(time_s - columns["edge_age_s"], 6)[1:]
    rises_s, falls_s = edges_s[steps > 0], edges_s[steps < 0]
    if len(rises_s):
        falls_s = falls_s[falls_s > rises_s[0]]
    pulses = list(zip(rises_s.tolist(), falls_s.tolist(), strict=False))
    if not pulses:
        raise Fault(
            "no_marker", "The meter never saw the marker pin rise and fall. Check its wire."
        )
    return max(pulses, key=lambda pulse: min(pulse[1], end_s) - max(pulse[0], start_s))


def _integrate(recording: Recording, edges: Mapping[str, Edges], rules: Validity) -> None:
    columns, (before, active, after) = recording.columns, edges.values()
    try:
        trace = Trace(0.0, columns["time_s"][1:], columns["power_w"][1:])
        before_w, after_w = mean_power_w(trace, *before), mean_power_w(trace, *after)
        found = powers(trace, active, [before, after])
    except OpjouleError:
        raise Fault("gaps", "The meter's samples do not cover the trial's windows.") from None
    recording.faults += idle_faults(before_w, after_w, found.net_w, rules)
    recording.row |= {
        "active_power_w": found.active_w,
        "idle_power_w": found.idle_w,
        "net_power_w": found.net_w,
    }
    if "voltage_v" in columns:  # averaged over time just as power is
        volts = Trace(0.0, trace.time_s, columns["voltage_v"][1:])
        recording.row["voltage_v"] = mean_power_w(volts, *active)


def _rate_hz(time_s: Array, *windows: Window) -> float:
    count = sum(np.count_nonzero((time_s >= w.start_s) & (time_s < w.end_s)) for w in windows)
    return round(float(count) / sum(w.end_s - w.start_s for w in windows), 2)
