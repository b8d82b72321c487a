"""Meters that this computer polls, from a process of its own."""

import gc
import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Event
from typing import Annotated, Any, Protocol

import numpy as np
from pydantic import Field, NonNegativeInt

from opjoule.bench.faults import Fault, Finding
from opjoule.bench.inputs import Array
from opjoule.bench.interfaces import Clock, Samples, checks_of, hardware_of
from opjoule.bench.settings import MeterSettings, RigSettings, Seconds
from opjoule.common.settings import Physical
from opjoule.common.worker import Worker, WorkerDied

_ANSWER_S = 30.0


class PolledSettings(MeterSettings):
    """The logger runs inside the boundary, so where and how often it polls are physical."""

    logger_core: Physical[NonNegativeInt | None] = None
    poll_s: Physical[Annotated[Seconds, Field(gt=0)]] = 0.002

    @property
    def polling_core(self) -> int | None:
        return self.logger_core

    def check_fit(self, rig: RigSettings) -> None:
        if self.logger_core is not None and self.logger_core == rig.inference_core:
            raise ValueError("logger_core and inference_core must differ")


@dataclass
class Log:
    """What the logger gathered in one recording: each reading, and its time."""

    time_s: list[float] = field(default_factory=list)
    readings: list[tuple[int, ...]] = field(default_factory=list)

    def columns(self, count: int) -> Array:
        return np.array(self.readings, np.int64).reshape(-1, count).T


class Sensor(Protocol):
    """A device to poll. It is pickled into the logger, so only `begin` may open anything."""

    boundary: str
    period_s: float  # between results
    poll_s: float

    def begin(self) -> None: ...

    def poll(self) -> tuple[int, ...] | None:
        """A new result's raw values, or None if there is none yet. A failed read is an OSError."""

    def samples(self, log: Log) -> Samples: ...


def poll_until(done: Callable[[], bool], sensor: Sensor, clock: Clock) -> Samples:
    """The logger's loop. It sleeps to a fixed beat, so that slow reads do not lower its rate."""
    log, poll_time_s, read_errors = Log(), [], 0
    due_s = clock.monotonic()
    while not done():
        now_s = clock.monotonic()
        poll_time_s.append(now_s)
        try:
            if (reading := sensor.poll()) is not None:
                log.time_s.append(now_s)
                log.readings.append(reading)
        except OSError:
            read_errors += 1
        due_s += sensor.poll_s
        if (wait_s := due_s - clock.monotonic()) > 0:
            clock.sleep(wait_s)
        else:
            due_s -= wait_s  # after a stall, carry on from now and not in a burst
    return replace(sensor.samples(log), poll_time_s=np.array(poll_time_s), read_errors=read_errors)


def dead_logger(death: WorkerDied) -> Fault:
    return Fault("dead_logger", f"The logger {death}. It starts again with the next trial.")


class SensorMeter:
    """What every meter that is built on a sensor takes from it."""

    def __init__(self, sensor: Sensor, simulated: bool = False) -> None:
        self._sensor, self._mark = sensor, "simulated " * simulated
        self.boundary, self.period_s = self._mark + sensor.boundary, sensor.period_s

    def hardware(self) -> dict[str, str]:
        return {key: self._mark + fact for key, fact in hardware_of(self._sensor).items()}

    def checks(self, idle: Samples) -> Iterable[Finding]:
        return checks_of(self._sensor, idle)


class LoggedMeter(SensorMeter):
    """A `Meter` that polls its sensor from a worker process, which may be kept on one `core`."""

    def __init__(self, sensor: Sensor, core: int | None = None) -> None:
        super().__init__(sensor)
        self._worker = Worker(partial(_Logger, sensor), core, _ANSWER_S)

    def start(self) -> None:
        self._call("start")

    def stop(self) -> Samples:
        samples: Samples = self._call("stop")
        return samples

    def close(self) -> None:
        self._worker.close()

    def _call(self, method: str) -> Any:
        try:
            return self._worker.call(method)
        except WorkerDied as death:
            raise dead_logger(death) from None


class _Logger:
    """Lives in the worker, and keeps its samples in memory until the trial is over."""

    def __init__(self, sensor: Sensor) -> None:
        self._sensor, self._stopping, self._thread = sensor, Event(), ThreadPoolExecutor(1)
        gc.disable()  # a collection would stall the loop, which makes no cycles
        with suppress(PermissionError, AttributeError):  # Windows has no such call
            os.nice(-20)

    def start(self) -> None:
        try:
            self._sensor.begin()
        except OSError as error:
            raise Fault("read_errors", f"The meter cannot be read: {error}.") from None
        self._stopping.clear()
        self._recording = self._thread.submit(poll_until, self._stopping.is_set, self._sensor, time)

    def stop(self) -> Samples:
        self._stopping.set()
        return self._recording.result()
