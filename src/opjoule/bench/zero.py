"""A current meter's offset with no load, and its gain with a known one."""

import logging
from dataclasses import dataclass

import numpy as np

from opjoule.bench.instruments import Instruments
from opjoule.common.errors import OpjouleError

_log = logging.getLogger(__name__)
_SLOWEST = 1.15  # a chip may convert 10% slower than is typical


@dataclass(frozen=True)
class Reading:
    """The fields of `opjoule zero --json`."""

    repeat_means_a: list[float]
    mean_a: float
    between_repeat_sd_a: float | None
    sample_sd_a: float
    samples: int  # in each repeat
    read_failures: int
    voltage_v: float
    expected_a: float  # nothing, or what Ohm's law gives for the load
    gain_error: float | None
    allowed_error_a: float  # by the datasheet's limits and the resistors' tolerance
    noise_error_a: float  # three standard errors of the mean

    @property
    def passed(self) -> bool:
        limit_a = self.allowed_error_a + self.noise_error_a
        return abs(self.mean_a - self.expected_a) <= limit_a and not self.read_failures


def read_steady_current(
    instruments: Instruments, repeats: int, samples: int, load_ohm: float | None, tolerance: float
) -> Reading:
    """The board must be off the shunt, with nothing or a resistor of `load_ohm` in its place.

    `tolerance` is that of the shunt and of the resistor together.
    """
    rig, limits = instruments.rig, instruments.rig.meter.limits
    if rig.metered and not limits:
        raise OpjouleError(
            f"A {rig.meter.kind} meter cannot be read without its load, so has no zero."
        )
    if not (limits and (meter := instruments.meter)):
        raise OpjouleError(f"Rig {rig.name} has no meter. Choose one that has, such as pi4.")
    currents_a, voltages_v, read_failures = [], [], 0
    seconds = _SLOWEST * meter.period_s * (samples + 10)
    for repeat in range(repeats):
        mark = " (simulated)" * rig.simulated
        _log.info(f"Repeat {repeat + 1} of {repeats}, {seconds:.0f} s{mark}")
        found = instruments.record(seconds)
        for fault in found.faults:
            raise fault
        assert found.current_a is not None and found.voltage_v is not None
        if len(found.current_a) < samples:
            raise OpjouleError(
                f"The meter gave {len(found.current_a):,} of {samples:,} samples, with "
                f"{found.read_errors:,} failed reads. Run `opjoule doctor --rig {rig.name}`."
            )
        currents_a.append(found.current_a[:samples])
        voltages_v.append(found.voltage_v[:samples])
        read_failures += found.read_errors

    means_a, voltage_v = np.mean(currents_a, axis=1), float(np.mean(voltages_v))
    if load_ohm and voltage_v < 1:
        raise OpjouleError(
            f"The meter sees {voltage_v:.2f} V on the load. Switch the supply on, and connect the "
            "VBUS pin to the resistor's side of the shunt."
        )
    expected_a = voltage_v * (1 / load_ohm) if load_ohm else 0.0
    return Reading(
        repeat_means_a=means_a.tolist(),
        mean_a=float(means_a.mean()),
        between_repeat_sd_a=float(means_a.std(ddof=1)) if repeats > 1 else None,
        sample_sd_a=float(np.std(currents_a)),
        samples=samples,
        read_failures=read_failures,
        voltage_v=voltage_v,
        expected_a=expected_a,
        gain_error=float(means_a.mean()) / expected_a - 1 if load_ohm else None,
        # The shunt and the bus each have a gain.
        allowed_error_a=limits.offset_a + expected_a * (2 * limits.gain_error + tolerance),
        noise_error_a=3 * float(np.std(currents_a) / np.sqrt(repeats * samples)),
    )
