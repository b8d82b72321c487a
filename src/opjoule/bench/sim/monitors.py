"""The registers of each current monitor, behind smbus2's interface.

No simulated chip shares a constant with its driver, so that a slip in one shows against the other.
"""

import errno
import math
import os
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple

from opjoule.bench.interfaces import Clock
from opjoule.bench.settings import SimSettings

Sense = Callable[[Sequence[float], float], tuple[float, float]]  # as Circuit.sense
Words = Mapping[int, int]  # by register

_BUS_NOISE_V = 1e-3
_BYTE_S = 9.6 / 100e3  # with its share of the start and stop, at the Pi's default 100 kHz


def unanswered() -> OSError:
    return OSError(errno.EIO, os.strerror(errno.EIO))


def clipped(steps: float, lowest: int, highest: int) -> int:
    return max(lowest, min(round(steps), highest))


class Conversion(NamedTuple):
    """A result is the mean of some rounds. Each watches the shunt, and then converts the rest."""

    rounds: int
    shunt_s: float
    rest_s: float
    running: bool


class SimulatedChip(ABC):
    """Converts only in its continuous modes, and keeps only its latest result."""

    after_reset: ClassVar[Words]  # where a register does not start at 0
    register_count: ClassVar[int] = 8
    writable_bits: ClassVar[Words]
    ready: ClassVar[tuple[int, int]]  # the register and the bit that flag a new result
    timing_register: ClassVar[int] = 0
    lengths: ClassVar[Words] = {}  # in bytes, where that is not 2
    # The IDs that the fault other_chip gives it.
    other_ids: ClassVar[Words] = {0xFE: 0x5449, 0xFF: 0x2260, 0x3E: 0xFFFF}

    def __init__(
        self, clock: Clock, sense: Sense, shunt_ohm: float, sim: SimSettings, random: random.Random
    ) -> None:
        self._clock, self._shunt_ohm, self._sim, self._random = clock, shunt_ohm, sim, random
        self.sense = sense
        self.address = 0x40
        self.frozen = False  # it goes on flagging results, but they stay the same
        self._due_s = math.inf  # when the next result is ready
        self.reset()

    def reset(self) -> None:
        self.registers = dict.fromkeys(range(self.register_count), 0) | dict(self.after_reset)
        self._converted = False
        self._restart()

    def read_i2c_block_data(self, address: int, register: int, length: int, /) -> list[int]:
        self._transfer(address, length)
        data = self.registers.get(register, 0xFFFF).to_bytes(self.lengths.get(register, 2))
        if self._clears_ready(register):
            self._clear_ready()
        return list(data.ljust(length, b"\xff")[:length])

    def write_i2c_block_data(self, address: int, register: int, data: list[int], /) -> None:
        self._transfer(address, len(data))
        value = data[0] << 8 | data[1]
        if register == 0 and value & 0x8000:
            self.reset()
        elif bits := self.writable_bits.get(register):
            self.registers[register] = self.registers[register] & ~bits | value & bits
            if register == self.timing_register:
                self._restart()

    @abstractmethod
    def _conversion(self) -> Conversion:
        """The typical times that the registers ask for."""

    @abstractmethod
    def _store(self, shunt_v: float, bus_v: float) -> None:
        """Put a result in the registers."""

    def _clears_ready(self, register: int) -> bool:
        return register == self.ready[0]

    def _clear_ready(self) -> None:
        self.registers[self.ready[0]] &= ~self.ready[1]

    def _transfer(self, address: int, length: int) -> None:
        self._clock.sleep((3 + length) * _BYTE_S)  # the address twice, the pointer, the data
        if address != self.address:
            raise unanswered()
        if (now_s := self._clock.monotonic()) >= self._due_s:
            end_s = self._due_s + (now_s - self._due_s) // self.period_s * self.period_s
            self._due_s = end_s + self.period_s
            if not (self.frozen and self._converted):
                self._convert(end_s - self.period_s)
            self.registers[self.ready[0]] |= self.ready[1]

    def _restart(self) -> None:
        timing, stretch = self._conversion(), self._sim.conversion_stretch
        self._shunt_s = timing.shunt_s * stretch
        round_s = (timing.shunt_s + timing.rest_s) * stretch
        self._offsets_s = [index * round_s for index in range(timing.rounds)]
        self.period_s = timing.rounds * round_s
        self._due_s = self._clock.monotonic() + self.period_s if timing.running else math.inf
        self._clear_ready()
        # noise_a is that of 4 × 2116 µs on the shunt, and white noise averages down with time.
        self._noise_a = self._sim.noise_a * math.sqrt(4 * 2116e-6 / timing.rounds / timing.shunt_s)

    def _convert(self, start_s: float) -> None:
        sim, gauss = self._sim, self._random.gauss
        amperes, volts = self.sense([start_s + at_s for at_s in self._offsets_s], self._shunt_s)
        amperes = amperes * (1 + sim.gain_error) + gauss(sim.offset_a, self._noise_a)
        self._store(amperes * self._shunt_ohm, gauss(volts, _BUS_NOISE_V))
        self._converted = True


class SimulatedIna226(SimulatedChip):
    after_reset: ClassVar[Words] = {0: 0x4127, 0xFE: 0x5449, 0xFF: 0x2260}
    writable_bits: ClassVar[Words] = {0: 0x0FFF, 5: 0x7FFF, 6: 0xFC03, 7: 0xFFFF}
    ready = 6, 0x8
    other_ids: ClassVar[Words] = {0xFF: 0x2270}

    def _conversion(self) -> Conversion:
        config = self.registers[0]
        times_s = (140e-6, 204e-6, 332e-6, 588e-6, 1100e-6, 2116e-6, 4156e-6, 8244e-6)
        rounds = (1, 4, 16, 64, 128, 256, 512, 1024)[config >> 9 & 7]
        return Conversion(
            rounds, times_s[config >> 3 & 7], times_s[config >> 6 & 7], config & 7 == 7
        )

    def _store(self, shunt_v: float, bus_v: float) -> None:
        registers = self.registers
        shunt, bus = clipped(shunt_v / 2.5e-6, -32768, 32767), clipped(bus_v / 1.25e-3, 0, 32767)
        current = int(shunt * registers[5] / 2048)
        power = abs(current) * bus // 20000
        overflow = not -32768 <= current <= 32767 or power > 0xFFFF
        registers[1], registers[2] = shunt & 0xFFFF, bus
        registers[3], registers[4] = power & 0xFFFF, current & 0xFFFF
        registers[6] = registers[6] & ~0x4 | 0x4 * overflow


class SimulatedIna260(SimulatedIna226):
    """An INA226's timing and flags, with no calibration."""

    after_reset: ClassVar[Words] = {0: 0x6127, 0xFE: 0x5449, 0xFF: 0x2270}
    writable_bits: ClassVar[Words] = {0: 0x0FFF, 6: 0xFC03, 7: 0xFFFF}
    other_ids = SimulatedChip.other_ids

    def _store(self, shunt_v: float, bus_v: float) -> None:
        registers = self.registers
        current = clipped(shunt_v / 0.002 / 1.25e-3, -32768, 32767)
        bus = clipped(bus_v / 1.25e-3, 0, 32767)
        power = abs(current) * bus // 6400  # in steps of 10 mW
        registers[1], registers[2], registers[3] = current & 0xFFFF, bus, min(power, 0xFFFF)
        registers[6] = registers[6] & ~0x4 | 0x4 * (power > 41943)


_SINGLE_S = (84e-6, 148e-6, 276e-6, 532e-6)  # of 9 to 12 bits
_AVERAGED_S = (532e-6, 1.06e-3, 2.13e-3, 4.26e-3, 8.51e-3, 17.02e-3, 34.05e-3, 68.10e-3)


class SimulatedIna219(SimulatedChip):
    """An INA219 has no ID, and its flags stand in the bus register."""

    after_reset: ClassVar[Words] = {0: 0x399F}
    writable_bits: ClassVar[Words] = {0: 0x3FFF, 5: 0xFFFE}
    register_count, ready = 6, (2, 0x2)

    def _conversion(self) -> Conversion:
        config = self.registers[0]
        shunt_s, bus_s = (
            _AVERAGED_S[code & 7] if code & 8 else _SINGLE_S[code & 3]
            for code in (config >> 3, config >> 7)
        )
        return Conversion(1, shunt_s, bus_s, config & 7 == 7)

    def _clears_ready(self, register: int) -> bool:
        return register == 3

    def _store(self, shunt_v: float, bus_v: float) -> None:
        registers, config = self.registers, self.registers[0]
        reach = 4000 << (config >> 11 & 3)
        shunt = clipped(shunt_v / 10e-6, -reach, reach)
        bus = clipped(bus_v / 4e-3, 0, 8000 if config & 0x2000 else 4000)
        current = int(shunt * registers[5] / 4096)
        power = abs(current) * bus // 5000
        overflow = not -32768 <= current <= 32767 or power > 0xFFFF
        registers[1], registers[2] = shunt & 0xFFFF, bus << 3 | overflow
        registers[3], registers[4] = power & 0xFFFF, current & 0xFFFF


_TIMES_S = (50e-6, 84e-6, 150e-6, 280e-6, 540e-6, 1052e-6, 2074e-6, 4120e-6)
_HIGHEST = 2**19 - 1


class SimulatedIna228(SimulatedChip):
    """An INA228, without its temperature, energy, charge and limits."""

    after_reset: ClassVar[Words] = {1: 0xFB68, 2: 0x1000, 0xB: 1, 0x3E: 0x5449, 0x3F: 0x2281}
    writable_bits: ClassVar[Words] = {0x0: 0x3FF0, 0x1: 0xFFFF, 0x2: 0x7FFF, 0xB: 0xF000}
    lengths = dict.fromkeys([4, 5, 7, 8], 3)
    register_count, ready = 9, (0xB, 0x2)
    timing_register = 1

    def _conversion(self) -> Conversion:
        config = self.registers[1]
        bus_s, shunt_s, heat_s = (_TIMES_S[config >> shift & 7] for shift in (9, 6, 3))
        rounds, mode = (1, 4, 16, 64, 128, 256, 512, 1024)[config & 7], config >> 12
        return Conversion(rounds, shunt_s, bus_s + heat_s * (mode == 0xF), mode in (0xB, 0xF))

    def _clears_ready(self, register: int) -> bool:
        return register == 0xB and bool(self.registers[0xB] & 0x8000)

    def _store(self, shunt_v: float, bus_v: float) -> None:
        registers = self.registers
        step_v = 78.125e-9 if registers[0] & 0x10 else 312.5e-9
        shunt = clipped(shunt_v / step_v, -_HIGHEST - 1, _HIGHEST)
        bus = clipped(bus_v / 195.3125e-6, 0, _HIGHEST)
        current = int(shunt * 4096 / registers[2]) if registers[2] else 0
        power = abs(current) * bus // 16384
        overflow = not -_HIGHEST - 1 <= current <= _HIGHEST or power > 0xFFFFFF
        registers[4], registers[5] = shunt << 4 & 0xFFFFFF, bus << 4
        registers[7], registers[8] = current << 4 & 0xFFFFFF, power & 0xFFFFFF
        registers[0xB] = registers[0xB] & ~0x200 | 0x200 * overflow


# By the driver's name for the chip.
CHIPS: dict[str, type[SimulatedChip]] = {
    "INA226": SimulatedIna226,
    "INA260": SimulatedIna260,
    "INA219": SimulatedIna219,
    "INA228": SimulatedIna228,
}
