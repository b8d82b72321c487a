"""The TI INA228, a 20-bit current and voltage monitor. From datasheet SLYS021.

Its energy counter is not used, since a trial's validity is judged from the samples.
"""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat

from opjoule.bench.interfaces import Limits
from opjoule.bench.meters.i2c import CONVERSION_KEYS, I2cSettings, Registers
from opjoule.common.settings import Physical, Protocol

_CONFIGURATION, _CONVERTER, _SHUNT, _BUS, _FLAGS, _MANUFACTURER = 0x0, 0x1, 0x4, 0x5, 0xB, 0x3E
_DEVICE = 0x228
_LATCH, _OVERFLOW, _READY = 1 << 15, 1 << 9, 1 << 1
_FLAG_SETTINGS = 0xF000  # the rest of that register is the chip's to set
_STEPS = 2**19
# The choices, in the order of their register values.
_RANGES_MV = (163.84, 40.96)
_AVERAGES = (1, 4, 16, 64, 128, 256, 512, 1024)
_CONVERSION_US = (50, 84, 150, 280, 540, 1052, 2074, 4120)


class Ina228Settings(I2cSettings):
    chip = "INA228"
    linux_driver = "ina238"
    bus_step_v = 195.3125e-6
    raw_types = (np.int32, np.int32)
    choices: ClassVar = {"averages": _AVERAGES, "shunt_range_mv": _RANGES_MV}
    choices |= dict.fromkeys(CONVERSION_KEYS, _CONVERSION_US)

    shunt_ohm: Physical[PositiveFloat] = 0.015
    shunt_range_mv: Protocol[float] = 163.84
    averages: Protocol[int] = 4
    shunt_conversion_us: Protocol[int] = 2074
    bus_conversion_us: Protocol[int] = 150

    @property
    def limits(self) -> Limits:
        ohm, range_a = self.shunt_ohm, self.shunt_range_mv / 1e3 / self.shunt_ohm
        return Limits(ohm, range_a / _STEPS, range_a, offset_a=1e-6 / ohm, gain_error=0.0005)

    @property
    def period_s(self) -> float:
        return self.averages * (self.shunt_conversion_us + self.bus_conversion_us) / 1e6

    @staticmethod
    def recognises(chip: Registers) -> bool:
        return chip.device_id(_MANUFACTURER) == _DEVICE

    def setup(self) -> Mapping[int, int]:
        return {
            _CONFIGURATION: _RANGES_MV.index(self.shunt_range_mv) << 4,
            _FLAGS: _LATCH,  # only then does a read clear READY
            _CONVERTER: 0xB << 12  # shunt and bus continuously, and no temperature
            | _CONVERSION_US.index(self.bus_conversion_us) << 9
            | _CONVERSION_US.index(self.shunt_conversion_us) << 6
            | _AVERAGES.index(self.averages),
        }

    def holds_setup(self, chip: Registers) -> bool:
        found = {register: chip.value(register) for register in self.setup()}
        found[_FLAGS] &= _FLAG_SETTINGS
        return found == self.setup()

    def take_result(self, chip: Registers) -> tuple[int, int, int] | None:
        flags = chip.value(_FLAGS)
        if not flags & _READY:
            return None
        # Each reading stands in the top 20 of 24 bits.
        return chip.value(_SHUNT, 3, signed=True) >> 4, chip.value(_BUS, 3) >> 4, flags & _OVERFLOW
