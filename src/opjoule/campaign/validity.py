"""The rules by which a trial is invalid. Each yields a `Fault` for what it finds."""

from collections.abc import Iterator, Sequence

import numpy as np

from opjoule.bench.faults import Fault
from opjoule.bench.inputs import Array
from opjoule.bench.interfaces import Board, BoardState, Samples
from opjoule.bench.meters.ina226 import Ina226Chip
from opjoule.bench.settings import RigSettings
from opjoule.bench.thresholds import Validity
from opjoule.traces.faults import frozen_runs

_FEW_SAMPLES = 8  # so few may all be equal on a sound meter that counts whole watts
_LIVE_V = 0.5  # below any processor's supply
_MARKINGS = "Set shunt_ohm to its marking: R002 is 0.002 Ω, R010 is 0.01 Ω, and R100 is 0.1 Ω."
_BYPASSED_SHARE = 0.01  # of the least idle current, which no mistaken shunt explains


def output_faults(found: Array, reference: Array, runtime: str, rules: Validity) -> Iterator[Fault]:
    expected = reference[: len(found)].astype(np.float64).ravel()
    if found.size != expected.size:
        yield Fault("wrong_outputs", f"It gave {found.size} outputs for {expected.size}.")
        return
    if reference.dtype.kind == "f":
        limit = rules.float_tolerance * float(np.abs(expected).max())
    else:
        limit = rules.tflm_tolerance_steps if runtime == "tflm" else rules.litert_tolerance_steps
    worst = np.abs(found.ravel() - expected).max()
    if not worst <= limit:  # as it is not for NaN
        yield Fault(
            "wrong_outputs",
            f"An output is {worst:.3g} from the reference; the limit is {limit:.3g}.",
        )


def board_faults(
    board: Board, states: Sequence[BoardState], rig: RigSettings, rules: Validity
) -> Iterator[Fault]:
    yield from board.faults(states)
    hottest_c = max((s.temperature_c for s in states if s.temperature_c is not None), default=None)
    if hottest_c is not None and hottest_c >= board.temperature_limit_c(rules):
        yield Fault(
            "throttling",
            f"The processor reached {hottest_c:.0f} °C. Cool it. If it is built to run this hot, "
            "as laptops are, start a new campaign with `--set max_temperature_c=100`, or give the "
            "rig that setting in params.yaml.",
        )
    for state in states:
        yield from rules.frequency_faults(state.frequency_hz, rig.frequency_hz)


def clock_faults(durations_s: dict[str, float], slack_s: float, rules: Validity) -> Iterator[Fault]:
    """`slack_s` allows for how finely the window's edges can be placed."""
    shortest_s, longest_s = min(durations_s.values()), max(durations_s.values())
    if longest_s - shortest_s > rules.clock_tolerance * shortest_s + slack_s:
        times = ", ".join(f"{value:.3f} s by the {clock}" for clock, value in durations_s.items())
        yield Fault("clocks_disagree", f"The window lasted {times}.")


def sample_faults(
    samples: Samples, period_s: float, rig: RigSettings, rules: Validity
) -> Iterator[Fault]:
    yield from samples.faults
    if samples.read_errors > rules.max_read_errors:
        yield Fault("read_errors", f"{samples.read_errors} of the meter's reads failed.")
    if len(samples.time_s) < 2:
        yield Fault("gaps", "The meter gave no samples.")
        return
    yield from _gaps(samples.time_s, period_s, rules)
    yield from _stuck(samples, rules)
    if samples.current_a is not None and samples.full_scale_a:
        peak_a = np.abs(samples.current_a).max()
        if peak_a >= rules.saturation_share * samples.full_scale_a:
            yield Fault(
                "saturation",
                f"The current reached {peak_a:.3g} A, and the meter's range ends at "
                f"{samples.full_scale_a:.3g} A.{' Fit a smaller shunt.' * bool(_shunt_ohm(rig))}",
            )
    yield from wiring_faults(samples, _BYPASSED_SHARE * (rig.min_idle_a or 0))
    if rig.min_voltage_v and samples.voltage_v is not None:
        lowest_v = samples.voltage_v.min()
        if lowest_v < rig.min_voltage_v:
            detail = f"The supply fell to {lowest_v:.2f} V, below {rig.min_voltage_v:g} V."
            yield Fault("under_voltage", f"{detail} Use shorter, thicker leads.")


def wiring_faults(samples: Samples, least_a: float = 0.0) -> Iterator[Fault]:
    """Readings that no running board can give. A current within the meter's offset is none."""
    if not len(samples.time_s):
        yield Fault("gaps", "The meter gave no samples.")
        return
    power_w, current_a = samples.power_w.mean(), samples.current_a
    nothing = current_a is not None and abs(current_a.mean()) < max(samples.offset_a, least_a)
    if samples.voltage_v is not None and np.median(samples.voltage_v) < _LIVE_V:
        yield Fault(
            "no_power",
            f"The meter sees {np.median(samples.voltage_v):.2f} V. Connect its voltage input "
            "(VBUS) to the board's side of the shunt, and its ground to the board's.",
        )
    elif nothing or power_w == 0:
        yield Fault("no_power", f"The meter reads {power_w:.3g} W. Does the supply bypass it?")
    elif power_w < 0:
        advice = "Swap the leads on IN+ and IN-."
        yield Fault("swapped_leads", f"The meter reads {power_w:.3g} W. {advice}")


def shunt_faults(idle: Samples, rig: RigSettings) -> Iterator[Fault]:
    """A wrong `shunt_ohm` scales every energy, and shows only as an unlikely idle current."""
    if idle.current_a is None:
        return
    idle_a = idle.current_a.mean()
    most_a = rig.max_idle_a or (rig.peak_current_a or np.inf) / 2
    if idle_a > most_a:
        amount, limit = f"too much for this board at idle, over {most_a:g} A", "raise max_idle_a"
    elif idle_a < (rig.min_idle_a or 0):
        amount = f"too little for this board at idle, under {rig.min_idle_a:g} A"
        limit = "lower min_idle_a"
    elif most_a == np.inf and _shunt_is_assumed(rig):
        detail = f"No idle range would show a wrong shunt, and {_shunt_ohm(rig):g} Ω is a guess."
        yield Fault("wrong_shunt", f"{detail} {_MARKINGS}")
        return
    else:
        return
    advice = "Does all of the board's current, and no other, pass the meter?"
    if shunt_ohm := _shunt_ohm(rig):
        advice = f"Is the shunt {shunt_ohm:g} Ω? {_MARKINGS}"
    yield Fault(
        "wrong_shunt", f"{idle_a:.3g} A is {amount}. {advice} If the current is real, {limit}."
    )


def idle_faults(before_w: float, after_w: float, net_w: float, rules: Validity) -> Iterator[Fault]:
    limit_w = max(rules.idle_tolerance * (before_w + after_w) / 2, rules.idle_net_tolerance * net_w)
    if abs(after_w - before_w) > limit_w:
        yield Fault(
            "idle_disagree",
            f"Idle power was {before_w:.4g} W before and {after_w:.4g} W after; they may differ "
            f"by {limit_w:.2g} W. Stop whatever else runs on the board.",
        )


def _shunt_ohm(rig: RigSettings) -> float | None:
    """That of a meter whose shunt the user chooses."""
    return getattr(rig.meter, "shunt_ohm", None)


def _shunt_is_assumed(rig: RigSettings) -> bool:
    """INA226 modules are sold with shunts that differ fiftyfold."""
    return isinstance(rig.meter, Ina226Chip) and "shunt_ohm" not in rig.meter.model_fields_set


def _gaps(time_s: Array, period_s: float, rules: Validity) -> Iterator[Fault]:
    periods = np.diff(time_s) / period_s
    # A late sample is followed by an early one, and the two roundings cancel.
    missed_share = 1 - len(periods) / max(np.round(periods).sum(), 1)
    if periods.max() > rules.max_gap_periods:
        yield Fault("gaps", f"No sample came for {periods.max() * period_s * 1e3:.0f} ms.")
    elif missed_share > rules.max_missed_share:
        yield Fault("gaps", f"{missed_share:.1%} of the meter's results were missed.")


def _stuck(samples: Samples, rules: Validity) -> Iterator[Fault]:
    """A reading that stays the same throughout, for `stuck_s`, or longer than its noise allows."""
    time_s, changes = samples.time_s, np.flatnonzero(np.diff(samples.power_w))
    longest_s = np.diff(time_s[[0, *changes, -1]]).max()
    if longest_s >= rules.stuck_s or (not len(changes) and len(time_s) > _FEW_SAMPLES):
        yield Fault("stuck", f"The meter's reading did not change for {longest_s:.1f} s.")
        return
    readings = [each for each in (samples.current_a, samples.power_w) if each is not None]
    if runs := [run for each in readings for run in frozen_runs(each)]:
        longest_s = max(time_s[stop - 1] - time_s[start] for start, stop in runs)
        detail = f"The meter repeated one value for {longest_s:.2g} s, which its noise rules out."
        yield Fault("stuck", detail)
