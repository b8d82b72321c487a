"""A simulated rig's parts: the real drivers, in front of simulated hardware."""

from opjoule.bench.instruments import Instruments
from opjoule.bench.interfaces import Clock, Meter, Target
from opjoule.bench.link.messages import NANO_BAUD
from opjoule.bench.meters.i2c import I2cSettings
from opjoule.bench.meters.nano import NanoMeter, NanoSettings
from opjoule.bench.settings import RigSettings
from opjoule.bench.sim.esp32s3 import SimulatedEsp32s3
from opjoule.bench.sim.line import SimulatedLine
from opjoule.bench.sim.meters import SimulatedMeter, SimulatedNano
from opjoule.bench.sim.monitors import CHIPS
from opjoule.bench.sim.pi import SimulatedPi, SimulatedTarget
from opjoule.bench.sim.simulation import Simulation
from opjoule.bench.system import System
from opjoule.bench.targets.microcontroller import SerialSettings
from opjoule.common.errors import OpjouleError


class SimulatedInstruments(Instruments):
    def __init__(
        self, rig: RigSettings, seed: int, meter: Meter | None = None, target: Target | None = None
    ) -> None:
        self.simulation = Simulation(rig, seed)
        super().__init__(rig, meter, target)

    def _computer(self) -> tuple[System, Clock]:
        return SimulatedPi(self.simulation), self.simulation.clock

    def _open_target(self) -> Target:
        if isinstance(settings := self.rig.target, SerialSettings):
            return SimulatedEsp32s3(settings, self.host, self.simulation, self.oracle)
        return SimulatedTarget(super()._open_target(), self.simulation)

    def _open_meter(self) -> Meter:
        settings, simulation = self.rig.meter, self.simulation
        if isinstance(settings, NanoSettings):
            nano = SimulatedNano(settings, simulation)
            line = SimulatedLine("the simulated Nano's port", nano, simulation.clock, NANO_BAUD)
            return NanoMeter(settings, self.host, lambda: line)
        if isinstance(settings, I2cSettings) and settings.chip in CHIPS:
            return SimulatedMeter(settings, self.host, simulation)
        raise OpjouleError(
            f"The simulator has no {settings.kind} meter. Choose another, or a rig that is real."
        )
