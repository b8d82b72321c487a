"""A simulated chip on its bus, with the faults of a meter, for this computer or a Nano to poll."""

import math
from collections.abc import Sequence

from opjoule.bench.interfaces import Samples
from opjoule.bench.link.frames import Frame
from opjoule.bench.link.messages import NANO, SAMPLE, STREAMED, Kind, Status
from opjoule.bench.meters.i2c import ChipSensor, ChipSettings, I2cSettings, Registers
from opjoule.bench.meters.ina226 import BUS, MASK_ENABLE, READY, SHUNT
from opjoule.bench.meters.logger import SensorMeter, dead_logger, poll_until
from opjoule.bench.settings import Host
from opjoule.bench.sim.line import Refuse, hello
from opjoule.bench.sim.monitors import CHIPS, unanswered
from opjoule.bench.sim.simulation import Simulation, VirtualClock
from opjoule.common.worker import WorkerDied

_GAP_S = 0.25
_GLITCH_S = 0.03
_FAILED_READ_S = 5e-3  # the sketch's I²C time-out
_WRONG_CLOCK = 0.04  # for the fault of that name
# Both counters start just short of wrapping, so that every simulated campaign goes through it.
_FIRST_US, _FIRST_SEQUENCE = 2**32 - 10_000_000, 2**16 - 1000


class SimulatedMeter(SensorMeter):
    """The real driver and logger loop, which lives through a recording when it is stopped.

    By then the circuit knows all that was drawn, so two processes need not take turns.
    """

    def __init__(self, settings: I2cSettings, host: Host, simulation: Simulation) -> None:
        self._simulation, self._bus = simulation, SimulatedBus(settings, simulation)
        sensor = ChipSensor(settings, host, lambda: self._bus, settings.poll_s)
        super().__init__(sensor, simulated=True)

    def start(self) -> None:
        self._bus.begin_recording()
        self._sensor.begin()
        self._simulation.clock.now_s = self._bus.clock.now_s

    def stop(self) -> Samples:
        clock, end_s = self._bus.clock, self._simulation.clock.now_s
        self._bus.place_fault_before(end_s)
        try:
            return poll_until(lambda: clock.now_s >= end_s, self._sensor, clock)
        except WorkerDied as death:
            raise dead_logger(death) from None

    def close(self) -> None:
        pass


class SimulatedBus:
    """The I²C bus with the chip on it, on the clock of whatever polls it."""

    def __init__(self, settings: ChipSettings, simulation: Simulation) -> None:
        self._simulation, self.clock = simulation, VirtualClock()
        self._shunt_ohm = settings.limits.shunt_ohm
        self.chip = CHIPS[settings.chip](
            self.clock, self._sense, self._shunt_ohm, simulation.settings, simulation.random
        )
        self._fault_at_s = math.inf

    def begin_recording(self) -> None:
        simulation = self._simulation
        simulation.trial += 1
        simulation.circuit.forget_draws()
        simulation.marker_edges_s = ()
        self.clock.now_s, self._fault_at_s = simulation.clock.now_s, math.inf
        self.chip.reset()
        self.chip.address = -1 if simulation.failing("no_chip") else 0x40
        self.chip.frozen = simulation.failing("stuck")
        if simulation.failing("other_chip"):
            self.chip.registers |= self.chip.other_ids

    def place_fault_before(self, end_s: float) -> None:
        if self._simulation.settings.fault:
            self._fault_at_s = (self.clock.now_s + end_s) / 2

    def read_i2c_block_data(self, address: int, register: int, length: int, /) -> list[int]:
        if 0 <= self.clock.now_s - self._fault_at_s < _GLITCH_S:
            self._inject()
        return self.chip.read_i2c_block_data(address, register, length)

    def write_i2c_block_data(self, address: int, register: int, data: list[int], /) -> None:
        self.chip.write_i2c_block_data(address, register, data)

    def _inject(self) -> None:
        failing = self._simulation.failing
        if failing("read_errors"):
            raise unanswered()
        if failing("dead_logger"):
            raise WorkerDied("died (simulated)")
        if failing("chip_reset"):
            self.chip.reset()
        if failing("gaps"):
            self.clock.sleep(_GAP_S)

    def _sense(self, starts_s: Sequence[float], length_s: float) -> tuple[float, float]:
        amperes, volts = self._simulation.circuit.sense(starts_s, length_s)
        if self._simulation.settings.fault:
            failing = self._simulation.failing
            if failing("swapped_leads"):
                amperes = -amperes
            if (
                failing("saturation")
                and 0 <= starts_s[0] - self._fault_at_s < 3 * self.chip.period_s
            ):
                amperes = 1 / self._shunt_ohm
        return amperes, volts


class SimulatedNano:
    """The Nano's sketch, which lives through the time gone by whenever the host turns to it."""

    def __init__(self, settings: ChipSettings, simulation: Simulation) -> None:
        self._simulation, self._bus = simulation, SimulatedBus(settings, simulation)
        self._chip: Registers | None = None  # while streaming
        self._sequence, self._failures, self._rate = _FIRST_SEQUENCE, 0, 1.0

    def reset(self) -> None:
        self._chip = None

    def answer(self, kind: int, payload: bytes) -> bytes:
        simulation, bus = self._simulation, self._bus
        if kind == Kind.HELLO:  # which begins every recording
            self.reset()
            bus.begin_recording()
            wrong = _WRONG_CLOCK * simulation.failing("meter_clock")
            self._rate = 1 + simulation.settings.meter_clock_error + wrong
            return hello(NANO, build="simulated")
        bus.clock.now_s = max(bus.clock.now_s, simulation.clock.now_s)
        address, *fields = payload
        if kind == Kind.STREAM:
            self._chip = Registers(bus, address) if address else None
            simulation.recording = bool(address)
            return STREAMED.pack(self._micros(simulation.clock.now_s), self._failures % 2**16)
        try:
            if kind == Kind.READ_REGISTER:
                return bytes(bus.read_i2c_block_data(address, fields[0], 2))
            bus.write_i2c_block_data(address, fields[0], fields[1:])
        except OSError:
            raise Refuse(Status.I2C_FAILED) from None
        return b""

    def streamed(self) -> bytes:
        clock, end_s, frames = self._bus.clock, self._simulation.clock.now_s, []
        if self._chip and end_s - clock.now_s > 1:
            self._bus.place_fault_before(end_s)
        try:
            while self._chip and clock.now_s < end_s:
                frames.append(self._poll(self._chip))
        except WorkerDied:
            self.reset()
            frames.append(Frame(Kind.BOOTED, 0, b"a reset").encode())
        return b"".join(frames)

    def _poll(self, chip: Registers) -> bytes:
        clock = self._bus.clock
        try:
            if not (flags := chip.value(MASK_ENABLE)) & READY:
                return b""
            now_s = clock.now_s
            shunt, bus = chip.value(SHUNT, signed=True), chip.value(BUS)
        except OSError:
            self._failures += 1
            clock.sleep(_FAILED_READ_S)
            return b""
        edges_s = [edge_s for edge_s in self._simulation.marker_edges_s if edge_s <= now_s]
        marker = len(edges_s) % 2, self._micros(edges_s[-1]) if edges_s else 0
        self._sequence = (self._sequence + 1) % 2**16
        sample = SAMPLE.pack(self._sequence, self._micros(now_s), *marker, flags, shunt, bus)
        clock.now_s = max(clock.now_s, now_s + 0.8 * self._bus.chip.period_s)  # skip empty polls
        return Frame(Kind.SAMPLE, 0, sample).encode()

    def _micros(self, time_s: float) -> int:
        return (_FIRST_US + math.floor(time_s * self._rate * 1e6)) % 2**32
