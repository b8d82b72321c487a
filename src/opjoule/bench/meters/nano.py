"""An INA226 behind an Arduino Nano that runs firmware/nano.

The same driver as on a Pi sets the chip up, through the Nano. The Nano then does the polling.
"""

import errno
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, TypeVar

import numpy as np
from pydantic import Field

from opjoule.bench.inputs import Array
from opjoule.bench.interfaces import Meter, Samples
from opjoule.bench.link import messages
from opjoule.bench.link.connection import Connection, Refusal
from opjoule.bench.link.messages import NANO_BAUD, SAMPLE, STREAMED, Kind
from opjoule.bench.link.port import Port, SerialPort
from opjoule.bench.meters.i2c import ChipSensor
from opjoule.bench.meters.ina226 import OVERFLOW, READY, Ina226Chip
from opjoule.bench.meters.logger import Log, SensorMeter
from opjoule.bench.settings import Host, RigSettings, Seconds
from opjoule.common.settings import Note

_FAILURES_WRAP, _MICROS_WRAP = 2**16, 2**32  # the clock wraps every 72 minutes
Micros = TypeVar("Micros", int, Array)


class NanoSettings(Ina226Chip):
    own_clock = True
    clock_advice = "Check its wire, and that the Nano runs at 16 MHz."

    meter_port: Note[str | None] = None
    connect_timeout_s: Note[Annotated[Seconds, Field(gt=0)]] = 8.0

    def check_fit(self, rig: RigSettings) -> None:
        if self.period_s < 0.004:
            raise ValueError("a result must take 4 ms or more, or the Nano's link cannot keep up")

    def open(self, host: Host) -> Meter:
        port = partial(SerialPort, self.meter_port, NANO_BAUD, "--meter-port")
        return NanoMeter(self, host, port)


class NanoMeter(SensorMeter):
    def __init__(self, settings: NanoSettings, host: Host, open_port: Callable[[], Port]) -> None:
        self._address, self._clock = settings.i2c_address, host.clock
        self._link = Connection(
            open_port, messages.NANO, host.clock, settings.connect_timeout_s, host.rig.timeout_s
        )
        # The Nano does the polling, so this computer's rate of it is never used.
        sensor = ChipSensor(settings, host, lambda: _NanoBus(self._link), settings.period_s)
        super().__init__(sensor, host.rig.simulated)

    def start(self) -> None:
        self._link.greet()
        self._sensor.begin()
        self._link.samples.clear()
        reply = self._link.request(Kind.STREAM, bytes([self._address]))
        self._started_s = self._clock.monotonic()
        self._started_us, self._failures_before = STREAMED.unpack(reply)

    def stop(self) -> Samples:
        self._await_coverage(self._clock.monotonic() - self._started_s)
        _, failures = STREAMED.unpack(self._link.request(Kind.STREAM, bytes([0])))
        rows = np.array([SAMPLE.unpack(each) for each in self._link.samples], np.int64)
        self._link.samples.clear()
        sequence, time_us, level, edge_us, flags, shunt, bus = _results(rows).T
        elapsed_us = np.cumsum(_signed(np.diff(time_us, prepend=self._started_us)))
        readings = np.column_stack([shunt, bus, flags & OVERFLOW])
        time_s = (self._started_s + elapsed_us / 1e6).tolist()
        samples = self._sensor.samples(Log(time_s, readings.tolist()))
        changed = np.diff(level, prepend=level[:1]) != 0
        return replace(
            samples,
            marker=level.astype(np.uint8),
            edge_age_s=changed * _signed(time_us - edge_us) / 1e6,
            raw={**samples.raw, "sequence": sequence.astype(np.uint16)},
            read_errors=(failures - self._failures_before) % _FAILURES_WRAP,
        )

    def close(self) -> None:
        self._link.close()

    def _await_coverage(self, seconds: float) -> None:
        """The Nano's resonator may run 0.5% slow, which would end the trace before the trial."""
        payloads, read, covered_us, last_us = self._link.samples, 0, 0, self._started_us
        while covered_us < seconds * 1e6:
            self._link.await_sample()
            for payload in payloads[read:]:
                time_us = SAMPLE.unpack(payload)[1]
                covered_us, last_us = covered_us + _signed(time_us - last_us), time_us
            read = len(payloads)


class _NanoBus:
    """smbus2's two calls, carried out by the Nano."""

    def __init__(self, link: Connection) -> None:
        self._link = link

    def read_i2c_block_data(self, address: int, register: int, length: int, /) -> list[int]:
        return list(self._transfer(Kind.READ_REGISTER, [address, register]))

    def write_i2c_block_data(self, address: int, register: int, data: list[int], /) -> None:
        self._transfer(Kind.WRITE_REGISTER, [address, register, *data])

    def _transfer(self, kind: Kind, fields: Sequence[int]) -> bytes:
        try:
            return self._link.request(kind, bytes(fields))
        except Refusal:
            raise OSError(errno.EIO, "the Nano's I²C transfer failed") from None


def _results(rows: Array) -> Array:
    """Without heartbeats, which hold no reading, and without frames that came twice."""
    sequence, flags = rows[:, 0], rows[:, 4]
    repeated = np.diff(sequence, prepend=-1) == 0
    kept: Array = rows[(flags & READY != 0) & ~repeated]
    return kept


def _signed(micros: Micros) -> Micros:
    """A difference between two readings of the 32-bit clock, whether or not it wrapped."""
    half = _MICROS_WRAP // 2
    signed: Micros = (micros + half) % _MICROS_WRAP - half
    return signed
