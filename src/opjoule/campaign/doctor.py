"""Checks of a rig that change nothing on its board: `opjoule doctor`, and a campaign's own."""

import logging
import math
from collections.abc import Iterator
from itertools import chain

from opjoule.bench.faults import Finding
from opjoule.bench.instruments import Instruments
from opjoule.bench.interfaces import Meter, checks_of
from opjoule.bench.presets import PRESETS, preset_for
from opjoule.bench.settings import RigSettings
from opjoule.bench.system import board_model
from opjoule.bench.thresholds import Validity
from opjoule.campaign import validity
from opjoule.campaign.recording import window_edges
from opjoule.common.errors import OpjouleError

logger = logging.getLogger(__name__)

_LISTEN_S = 1.0
_LEAST_SAMPLES = 100  # in a window, so that its two edges cost at most 1% of the energy


def examine(instruments: Instruments, rules: Validity) -> Iterator[Finding]:
    """Every part gives its own findings, and one that fails spares the others."""
    try:
        instruments.board.check_model()
    except OpjouleError as error:  # all further advice would be for another board
        yield Finding("fail", "board", str(error))
        return
    for topic, check in {"target": _target, "board": _board, "meter": _meter}.items():
        try:
            yield from check(instruments, rules)
        except OpjouleError as error:
            yield Finding("fail", topic, str(error))


def require_ready(instruments: Instruments) -> None:
    """Refuse a rig that could give no sound trial, before a campaign is begun."""
    instruments.board.check_readable()
    if meter := instruments.meter:
        idle = instruments.record(max(0.25, 4 * meter.period_s))
        rig = _with_known_currents(instruments)
        for fault in chain(validity.wiring_faults(idle), validity.shunt_faults(idle, rig)):
            raise fault
        _check_window(rig, meter)
    for finding in instruments.board.warnings():
        logger.warning(finding.text)


def _check_window(rig: RigSettings, meter: Meter) -> None:
    """A window that the user chose is their own risk. The default one must be long enough."""
    if (samples := rig.window_s / meter.period_s) >= _LEAST_SAMPLES:
        return
    enough_s = math.ceil(_LEAST_SAMPLES * meter.period_s)
    text = (
        f"{rig.window_s:g} s window holds only {samples:.0f} of this meter's samples, so its edges "
        f"can cost over 1% of the energy. Use --window {enough_s}."
    )
    if "window_s" not in rig.model_fields_set:
        raise OpjouleError(f"The default {text}")
    logger.warning("a %s", text)


def _with_known_currents(instruments: Instruments) -> RigSettings:
    """No rail of a computer that has a preset draws more than the whole of it."""
    rig, preset = instruments.rig, preset_for(board_model(instruments.system))
    if not preset or rig.board.kind == "none" or rig.peak_current_a or rig.max_idle_a:
        return rig
    limits = {key: PRESETS[preset].get(key) for key in ("peak_current_a", "max_idle_a")}
    return rig.model_copy(update=limits)


def _target(instruments: Instruments, rules: Validity) -> Iterator[Finding]:
    target = instruments.target
    software = ", ".join(f"{name} {version}" for name, version in target.software.items())
    yield from checks_of(target, rules) or [Finding("ok", "target", software)]
    if instruments.rig.meter.own_clock and (meter := instruments.meter):
        yield from _marker(instruments, meter, rules)


def _marker(instruments: Instruments, meter: Meter, rules: Validity) -> Iterator[Finding]:
    """Time one pulse of the target's marker by both clocks."""
    try:
        meter.start()
    except OpjouleError:
        return  # the meter's own check says why
    margin_s = max(0.1, 3 * meter.period_s)
    instruments.clock.sleep(margin_s)
    window = instruments.target.idle(max(_LISTEN_S, margin_s), marked=True)  # type: ignore[call-arg]
    instruments.clock.sleep(margin_s)
    samples = meter.stop()
    columns = {name: getattr(samples, name) for name in ("time_s", "marker", "edge_age_s")}
    rise_s, fall_s = window_edges(window, 0.0, columns)
    error = (fall_s - rise_s) / window.duration_s - 1
    text = f"By its pulse, the meter's clock is {error:+.2%} from the board's."
    if abs(error) <= rules.clock_tolerance:
        yield Finding("ok", "marker", text)
    else:
        yield Finding("fail", "marker", f"{text} {instruments.rig.meter.clock_advice}")


def _board(instruments: Instruments, rules: Validity) -> Iterator[Finding]:
    yield from instruments.board.checks(rules)


def _meter(instruments: Instruments, rules: Validity) -> Iterator[Finding]:
    rig = _with_known_currents(instruments)
    if not (meter := instruments.meter):
        yield Finding("ok", "meter", "None: this rig gives latency and no energy.")
        return
    seconds = max(_LISTEN_S, 5 * meter.period_s)
    idle = instruments.record(seconds)
    faults = list(validity.sample_faults(idle, meter.period_s, rig, rules))
    yield from (Finding("fail", fault.reason.replace("_", " "), fault.detail) for fault in faults)
    # A wrong shunt may be what saturates, but without a reading there is no current to judge.
    unlikely = [] if any(validity.wiring_faults(idle)) else [*validity.shunt_faults(idle, rig)]
    yield from (Finding("fail", "shunt", fault.detail) for fault in unlikely)
    boundary = Finding("ok", "boundary", f"{rig.boundary or meter.boundary}.")
    if faults:
        if getattr(rig.meter, "sensor", None):  # the fault may be a wrongly chosen rail
            yield boundary
        return
    if not unlikely:
        volts = "" if idle.voltage_v is None else f" at {idle.voltage_v.mean():.2f} V"
        rate = f"{len(idle.time_s) / seconds:.0f} samples a second"
        yield Finding("ok", "meter", f"{idle.power_w.mean():#.4g} W{volts}, {rate}.")
        yield boundary
    yield from (each for each in checks_of(meter, idle) if each.level != "ok" or not unlikely)
