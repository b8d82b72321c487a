"""The TI INA219 current and voltage monitor. From datasheet SBOS448 and Linux's ina2xx driver."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import PositiveFloat

from opjoule.bench.interfaces import Limits
from opjoule.bench.meters.i2c import I2cSettings, Registers
from opjoule.common.settings import Physical, Protocol

_CONFIGURATION, _SHUNT, _BUS, _POWER, _CURRENT, _CALIBRATION = range(6)
_READY, _OVERFLOW = 0b10, 0b01  # in the bus register, below its 13 bits of voltage
_MAKER_REGISTERS = (0xFE, 0x3E)  # of its relatives
_SHUNT_STEP_V, _BUS_STEP_V, _HIGHEST_BUS_V = 10e-6, 4e-3, 26.0
_CONVERSION_S = 532e-6  # of 12 bits
# The choices, in the order of their register values. Each range has its own worst offset.
_AVERAGES = (1, 2, 4, 8, 16, 32, 64, 128)
_WORST_OFFSET_V = {40: 100e-6, 80: 125e-6, 160: 150e-6, 320: 200e-6}


class Ina219Settings(I2cSettings):
    chip = "INA219"
    has_id = False
    bus_step_v = _BUS_STEP_V
    choices: ClassVar = {"averages": _AVERAGES, "shunt_range_mv": tuple(_WORST_OFFSET_V)}

    shunt_ohm: Physical[PositiveFloat] = 0.1
    shunt_range_mv: Protocol[float] = 320
    averages: Protocol[int] = 16  # of the shunt; the bus is converted once

    @property
    def limits(self) -> Limits:
        ohm, range_mv = self.shunt_ohm, round(self.shunt_range_mv)
        offset_a = _WORST_OFFSET_V[range_mv] / ohm
        return Limits(ohm, _SHUNT_STEP_V / ohm, range_mv / 1e3 / ohm, offset_a, gain_error=0.005)

    @property
    def period_s(self) -> float:
        return (self.averages + 1) * _CONVERSION_S

    @staticmethod
    def recognises(chip: Registers) -> bool:
        """It has no ID, so it must show no other chip's, and hold nothing that it cannot hold."""
        configuration, bus = chip.value(_CONFIGURATION), chip.value(_BUS)
        return (
            0 < configuration < 0x4000
            and not bus & 0b100
            and (bus >> 3) * _BUS_STEP_V <= _HIGHEST_BUS_V
            and not chip.value(_CALIBRATION) & 1
            and all(chip.device_id(register) is None for register in _MAKER_REGISTERS)
        )

    def setup(self) -> Mapping[int, int]:
        return {
            _CALIBRATION: 4096,  # one step of current for a step of the shunt; a reset clears it
            _CONFIGURATION: 1 << 13  # the bus's 32 V range
            | list(_WORST_OFFSET_V).index(round(self.shunt_range_mv)) << 11
            | 0b0011 << 7  # one 12-bit conversion of the bus
            | (0b1000 | _AVERAGES.index(self.averages)) << 3
            | 0b111,  # shunt and bus, continuously
        }

    def take_result(self, chip: Registers) -> tuple[int, int, int] | None:
        bus = chip.value(_BUS)
        if not bus & _READY:
            return None
        chip.value(_POWER)  # only this read clears the flag
        return chip.value(_SHUNT, signed=True), bus >> 3, bus & _OVERFLOW
