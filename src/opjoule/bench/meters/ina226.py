"""The TI INA226 and INA260 current and voltage monitors. From datasheets SBOS547 and SBOS656."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import PositiveFloat

from opjoule.bench.interfaces import Limits
from opjoule.bench.meters.i2c import CONVERSION_KEYS, ChipSettings, I2cSettings, Registers
from opjoule.common.settings import Physical, Protocol

CONFIGURATION, SHUNT, BUS, POWER, CURRENT, CALIBRATION, MASK_ENABLE, ALERT_LIMIT = range(8)
MANUFACTURER = 0xFE
INA226_DEVICE, INA260_DEVICE = 0x226, 0x227
READY, OVERFLOW = 1 << 3, 1 << 2
# The choices, in the order of their register values.
AVERAGES = (1, 4, 16, 64, 128, 256, 512, 1024)
CONVERSION_US = (140, 204, 332, 588, 1100, 2116, 4156, 8244)

_SHUNT_STEP_V, _WORST_OFFSET_V = 2.5e-6, 10e-6
_CALIBRATION_VALUE = 2048  # one step of current for a step of the shunt, whatever its resistance


class Ina226Converter(ChipSettings):
    """The converter, its timing and its flags, which the INA260 has too."""

    bus_step_v = 1.25e-3
    choices: ClassVar = {"averages": AVERAGES} | dict.fromkeys(CONVERSION_KEYS, CONVERSION_US)

    averages: Protocol[int] = 4
    shunt_conversion_us: Protocol[int] = 2116
    bus_conversion_us: Protocol[int] = 140

    @property
    def period_s(self) -> float:
        return self.averages * (self.shunt_conversion_us + self.bus_conversion_us) / 1e6

    def conversion_bits(self) -> int:
        """Those of the configuration register that convert shunt and bus continuously."""
        return (
            AVERAGES.index(self.averages) << 9
            | CONVERSION_US.index(self.bus_conversion_us) << 6
            | CONVERSION_US.index(self.shunt_conversion_us) << 3
            | 0b111
        )

    def take_result(self, chip: Registers) -> tuple[int, int, int] | None:
        flags = chip.value(MASK_ENABLE)  # which clears READY, so no result is taken twice
        if flags & READY:
            return chip.value(SHUNT, signed=True), chip.value(BUS), flags & OVERFLOW
        return None


class Ina226Chip(Ina226Converter):
    """An INA226 on any bus, a Nano's included."""

    chip = "INA226"

    shunt_ohm: Physical[PositiveFloat] = 0.002

    @property
    def limits(self) -> Limits:
        ohm, range_v = self.shunt_ohm, 32767 * _SHUNT_STEP_V
        return Limits(ohm, _SHUNT_STEP_V / ohm, range_v / ohm, _WORST_OFFSET_V / ohm, 0.001)

    @staticmethod
    def recognises(chip: Registers) -> bool:
        return chip.device_id(MANUFACTURER) == INA226_DEVICE

    def setup(self) -> Mapping[int, int]:
        # Calibration goes first, since writing the configuration starts the first conversion.
        # A reset clears it, which gives the reset away even with the default configuration.
        return {
            CALIBRATION: _CALIBRATION_VALUE,
            CONFIGURATION: 0x4000 | self.conversion_bits(),  # bit 14 always reads 1
        }


class Ina226Settings(Ina226Chip, I2cSettings):
    """An INA226 on one of this computer's buses."""


class Ina260Settings(Ina226Converter, I2cSettings):
    """The INA226's converter with a 2 mΩ shunt built in."""

    chip = "INA260"

    @property
    def limits(self) -> Limits:
        """Its register counts to 41 A, but its shunt bears only 15."""
        return Limits(0.002, step_a=1.25e-3, full_scale_a=15.0, offset_a=5e-3, gain_error=0.0015)

    @staticmethod
    def recognises(chip: Registers) -> bool:
        return chip.device_id(MANUFACTURER) == INA260_DEVICE

    def setup(self) -> Mapping[int, int]:
        # It has no calibration to lose, so the limit of an unused alert gives a reset away.
        return {ALERT_LIMIT: 0x7FFF, CONFIGURATION: 0x6000 | self.conversion_bits()}
