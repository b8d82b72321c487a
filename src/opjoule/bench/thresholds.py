"""The thresholds of a valid trial, which a freeze fixes and `doctor` holds a rig to."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from opjoule.bench.faults import Fault
from opjoule.common.settings import Settings, Share

Count = Annotated[int, Field(ge=1, le=1_000_000)]


class Validity(Settings):
    """The thresholds past which a trial is kept but marked invalid."""

    max_temperature_c: float = 80.0  # where a Raspberry Pi begins to throttle
    frequency_tolerance: Share = 0.01
    clock_tolerance: Share = 0.01  # between the host's, the target's and the meter's durations
    max_read_errors: NonNegativeInt = 0
    max_gap_periods: PositiveFloat = 10.0
    max_missed_share: Share = 0.02
    saturation_share: Share = 0.98  # of full scale; averaging hides clipping just below it
    stuck_s: PositiveFloat = 4.0
    # The idle windows may differ by the larger of these shares of idle power and of net power.
    idle_tolerance: NonNegativeFloat = 0.03
    idle_net_tolerance: NonNegativeFloat = 0.05
    # Reference outputs come from another CPU, whose kernels round differently.
    checked_examples: Count = 4
    float_tolerance: NonNegativeFloat = 1e-3  # of the largest reference output
    litert_tolerance_steps: NonNegativeInt = 32
    tflm_tolerance_steps: NonNegativeInt = 0  # TFLite Micro is bit-exact everywhere

    def frequency_faults(self, found_hz: float | None, wanted_hz: float | None) -> Iterator[Fault]:
        if found_hz is None or not wanted_hz:
            return
        if abs(found_hz / wanted_hz - 1) > self.frequency_tolerance:
            detail = f"The CPU ran at {found_hz / 1e6:.0f} MHz, not {wanted_hz / 1e6:.0f}."
            yield Fault("clock_off_target", detail)
