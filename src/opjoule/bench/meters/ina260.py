"""The TI INA260: the INA226's converter with a 2 mΩ shunt built in. From datasheet SBOS656."""

from collections.abc import Mapping

from opjoule.bench.interfaces import Limits
from opjoule.bench.meters.i2c import CONFIGURATION, I2cSettings, Registers
from opjoule.bench.meters.ina226 import INA260_DEVICE, MANUFACTURER, Ina226Converter

_ALERT_LIMIT = 7


class Ina260Settings(Ina226Converter, I2cSettings):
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
        return {_ALERT_LIMIT: 0x7FFF, CONFIGURATION: 0x6000 | self.conversion_bits()}
