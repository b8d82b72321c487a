"""The TI INA226 current and voltage monitor. Figures are from datasheet SBOS547."""

from collections.abc import Mapping
from typing import Self

from pydantic import PositiveFloat, model_validator

from opjoule.bench.interfaces import Limits
from opjoule.bench.meters.i2c import ChipSettings, I2cSettings, Registers
from opjoule.common.settings import Physical, Protocol

CONFIGURATION, SHUNT, BUS, POWER, CURRENT, CALIBRATION, MASK_ENABLE = range(7)
MANUFACTURER, DIE = 0xFE, 0xFF
INA226_DEVICE, INA260_DEVICE = 0x226, 0x227
READY, OVERFLOW = 1 << 3, 1 << 2
# The choices, in the order of their register values.
AVERAGES = (1, 4, 16, 64, 128, 256, 512, 1024)
CONVERSION_US = (140, 204, 332, 588, 1100, 2116, 4156, 8244)

SHUNT_STEP_V = 2.5e-6
BUS_STEP_V = 1.25e-3
SHUNT_STEPS = 32767
FULL_SCALE_V = SHUNT_STEPS * SHUNT_STEP_V
WORST_OFFSET_V = 10e-6
WORST_GAIN_ERROR = 0.001

_CALIBRATION_VALUE = 2048  # one step of current for a step of the shunt, whatever its resistance


class Ina226Converter(ChipSettings):
    """The converter, its timing and its flags, which the INA260 has too."""

    bus_step_v = BUS_STEP_V

    averages: Protocol[int] = 4
    shunt_conversion_us: Protocol[int] = 2116
    bus_conversion_us: Protocol[int] = 140

    @model_validator(mode="after")
    def _offered(self) -> Self:
        times = dict.fromkeys(["shunt_conversion_us", "bus_conversion_us"], CONVERSION_US)
        self.require_choices(self.chip, averages=AVERAGES, **times)
        return self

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
        ohm = self.shunt_ohm
        return Limits(
            ohm, SHUNT_STEP_V / ohm, FULL_SCALE_V / ohm, WORST_OFFSET_V / ohm, WORST_GAIN_ERROR
        )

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
