"""What the current monitors on an I²C bus have in common. Each chip's file gives its registers.

Power is multiplied here from the raw shunt and bus readings. A chip's own power register is
coarser and has no sign, so it could show neither an offset nor swapped leads.
"""

import errno
import typing
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from opjoule.bench.faults import Fault, Finding
from opjoule.bench.interfaces import Limits, Meter, Samples
from opjoule.bench.meters.logger import Log, LoggedMeter, PolledSettings
from opjoule.bench.settings import Host, MeterSettings, RigSettings
from opjoule.common.settings import Protocol

ADDRESSES = range(0x40, 0x50)
TEXAS_INSTRUMENTS = 0x5449
CONFIGURATION, RESET = 0, 1 << 15
CONVERSION_KEYS = ("shunt_conversion_us", "bus_conversion_us")
_COARSE_STEPS = 200  # in the idle current
BOUNDARY = (
    "board input: all that passes the shunt, which is the processor, memory, regulators and "
    "attached devices, but not the supply's own losses or a fan on another supply"
)


class Bus(typing.Protocol):
    """As smbus2.SMBus. Block transfers keep the chip's byte order, which word transfers swap."""

    def read_i2c_block_data(self, address: int, register: int, length: int, /) -> list[int]: ...

    def write_i2c_block_data(self, address: int, register: int, data: list[int], /) -> None: ...


def open_bus(number: int) -> Bus:
    device = f"/dev/i2c-{number}"
    try:
        from smbus2 import SMBus

        bus: Bus = SMBus(device)
    except ImportError:
        raise Fault("no_chip", "Only Linux has an I²C bus. Run this rig on its board.") from None
    except FileNotFoundError:
        raise Fault(
            "no_chip",
            f"There is no {device}. On a Raspberry Pi, switch I²C on with "
            "`sudo raspi-config nonint do_i2c 0`. Another bus is `--set i2c_bus=N`.",
        ) from None
    except PermissionError:
        raise Fault(
            "no_rights",
            f"You may not open {device}. Run `sudo usermod -aG i2c $USER` and log in again.",
        ) from None
    return bus


class Registers:
    """Those of the chip at one address. They come high byte first."""

    def __init__(self, bus: Bus, address: int) -> None:
        self.bus, self.address = bus, address

    def value(self, register: int, length: int = 2, signed: bool = False) -> int:
        data = self.bus.read_i2c_block_data(self.address, register, length)
        return int.from_bytes(data, signed=signed)

    def write(self, register: int, value: int) -> None:
        self.bus.write_i2c_block_data(self.address, register, [value >> 8, value & 0xFF])

    def device_id(self, maker_register: int) -> int | None:
        """TI puts it in the register after the maker's, above 4 bits of revision."""
        with suppress(OSError):  # a chip need not answer for a register that it lacks
            if self.value(maker_register) == TEXAS_INSTRUMENTS:
                return self.value(maker_register + 1) >> 4
        return None


class ChipSettings(MeterSettings):
    """One kind of chip: its settings, and all that its driver needs to know of it."""

    chip: ClassVar[str]
    has_id: ClassVar[bool] = True
    linux_driver: ClassVar[str] = "ina2xx"
    bus_step_v: ClassVar[float]
    raw_types: ClassVar[tuple[type, type]] = (np.int16, np.uint16)  # of shunt and bus readings
    choices: ClassVar[Mapping[str, Sequence[float]]] = {}  # by setting, the values that it offers

    i2c_address: Protocol[Annotated[int, Field(ge=ADDRESSES[0], le=ADDRESSES[-1])]] = 0x40

    @model_validator(mode="after")
    def _offered(self) -> Self:
        for key, allowed in self.choices.items():
            if getattr(self, key) not in allowed:
                raise ValueError(f"{key} must be one of the {self.chip}'s choices, {allowed}")
        return self

    @property
    @abstractmethod
    def limits(self) -> Limits: ...

    @property
    @abstractmethod
    def period_s(self) -> float:
        """The typical time from one result to the next. A chip may take 10% longer."""

    @staticmethod
    @abstractmethod
    def recognises(chip: Registers) -> bool:
        """By reading alone, since a write could upset some other device."""

    @abstractmethod
    def setup(self) -> Mapping[int, int]:
        """The registers to write after a reset, in order. One must never hold its reset value."""

    def holds_setup(self, chip: Registers) -> bool:
        return all(chip.value(register) == value for register, value in self.setup().items())

    @abstractmethod
    def take_result(self, chip: Registers) -> tuple[int, int, int] | None:
        """Shunt steps, bus steps and the overflow flag, once for each new result."""


class I2cSettings(ChipSettings, PolledSettings):
    """A chip on one of this computer's buses."""

    i2c_bus: Protocol[NonNegativeInt] = 1

    def check_fit(self, rig: RigSettings) -> None:
        super().check_fit(rig)
        if self.poll_s > self.period_s / 2:
            raise ValueError(
                f"poll_s must be at most half of the {self.period_s:g} s that a result takes, or "
                "results are missed"
            )

    def open(self, host: Host) -> Meter:
        sensor = ChipSensor(self, host, partial(open_bus, self.i2c_bus), self.poll_s)
        return LoggedMeter(sensor, host.logger_core())


class ChipSensor:
    """The driver of any such chip, on the bus that `open_bus` gives."""

    boundary = BOUNDARY

    def __init__(
        self, settings: ChipSettings, host: Host, open_bus: Callable[[], Bus], poll_s: float
    ) -> None:
        self.period_s, self.poll_s = settings.period_s, poll_s
        self._settings, self._open_bus = settings, open_bus
        self._peak_current_a, self._known_chips = host.rig.peak_current_a, known_chips(host)
        self._chip: Registers | None = None

    def hardware(self) -> dict[str, str]:
        return {"meter": f"{self._settings.chip}, {self._settings.limits.shunt_ohm:g} Ω shunt"}

    def checks(self, idle: Samples) -> Iterator[Finding]:
        built_in = not hasattr(self._settings, "shunt_ohm")
        return shunt_findings(idle, self._settings.limits, self._peak_current_a, built_in)

    def begin(self) -> None:
        settings = self._settings
        self._chip = chip = self._chip or Registers(self._open_bus(), settings.i2c_address)
        _identify(chip, type(settings), self._known_chips)
        try:
            chip.write(CONFIGURATION, RESET)
            for register, value in settings.setup().items():
                chip.write(register, value)
            if settings.holds_setup(chip):
                return
            problem = "its settings read back wrong"
        except OSError as error:
            problem = str(error.strerror)
        raise Fault(
            "read_errors",
            f"The {settings.chip} cannot be set up: {problem}. Shorten and reseat the SDA and SCL "
            "wires.",
        )

    def poll(self) -> tuple[int, ...] | None:
        assert self._chip
        return self._settings.take_result(self._chip)

    def samples(self, log: Log) -> Samples:
        assert self._chip
        (shunt, bus, overflow), name, faults = log.columns(3), self._settings.chip, []
        try:
            if not self._settings.holds_setup(self._chip):
                detail = f"The {name} lost its settings, as after a dip in its supply. Check VCC."
                faults.append(Fault("meter_reset", detail))
        except OSError:
            faults.append(Fault("read_errors", f"The {name} stopped answering. Check its wires."))
        if overflow.any():
            faults.append(Fault("saturation", f"The {name} flagged an arithmetic overflow."))
        limits, (shunt_type, bus_type) = self._settings.limits, self._settings.raw_types
        current_a, voltage_v = shunt * limits.step_a, bus * self._settings.bus_step_v
        return Samples(
            time_s=np.array(log.time_s),
            power_w=current_a * voltage_v,
            voltage_v=voltage_v,
            current_a=current_a,
            full_scale_a=limits.full_scale_a,
            offset_a=limits.offset_a,
            raw={"shunt_register": shunt.astype(shunt_type), "bus_register": bus.astype(bus_type)},
            faults=faults,
        )


def known_chips(host: Host) -> dict[str, type[I2cSettings]]:
    """By the meter's name, which is also Linux's name for the chip."""
    return {name: kind for name, kind in host.meters.items() if issubclass(kind, I2cSettings)}


def shunt_findings(
    idle: Samples, limits: Limits, peak_current_a: float | None, built_in: bool = False
) -> Iterator[Finding]:
    """Whether a shunt suits its board, for any meter that knows its own limits."""
    if idle.current_a is None:
        return
    idle_a, full_scale_a = float(idle.current_a.mean()), limits.full_scale_a
    steps = idle_a / limits.step_a
    peak_a = peak_current_a or 3 * idle_a
    below = f"below {limits.shunt_ohm * full_scale_a / peak_a:.2g} Ω."
    other_meter = "This shunt is built in, so use another meter."
    shunt = f"{limits.shunt_ohm:g} Ω"
    if peak_a > full_scale_a:
        text = f"{shunt} clips at {full_scale_a:.3g} A, and the board may draw {peak_a:.3g} A."
        advice = other_meter if built_in else f"Fit one {below}"
        yield Finding("fail", "shunt", f"{text} {advice}")
    elif steps < _COARSE_STEPS:
        text = f"{shunt} is too coarse: the idle {idle_a * 1e3:.4g} mA is only {steps:.0f} steps."
        advice = other_meter if built_in else f"Fit a larger one, {below}"
        yield Finding("warn", "shunt", f"{text} {advice}")
    else:
        text = f"{shunt}: the idle {idle_a * 1e3:.4g} mA is {steps:,.0f} steps"
        yield Finding("ok", "shunt", f"{text}, and the range ends at {full_scale_a:.3g} A.")


def _identify(
    chip: Registers, wanted: type[ChipSettings], known: Mapping[str, type[I2cSettings]]
) -> None:
    """Refuse anything but the wanted chip, and say what is there instead."""
    where = f"I²C address {chip.address:#x}"
    try:
        chip.value(CONFIGURATION)
        if wanted.recognises(chip):
            return
    except OSError as error:
        advice = _absence_advice(chip.bus, wanted, error)
        raise Fault("no_chip", f"No chip answers at {where} ({error.strerror}). {advice}") from None
    advice = "Fit one, or read this chip through its Linux driver with `--set meter=hwmon`."
    for name, other in known.items():
        if _is_at(chip, other):
            found = f"{'an' if other.has_id else 'perhaps an'} {other.chip}"
            advice = f"It is {found}: on a Linux board, use `--set meter={name}`."
    raise Fault("other_chip", f"The chip at {where} is not an {wanted.chip}. {advice}")


def _absence_advice(bus: Bus, wanted: type[ChipSettings], error: OSError) -> str:
    if error.errno == errno.EBUSY:
        return f"A kernel driver holds it: run `sudo modprobe -r {wanted.linux_driver}`."
    for address in ADDRESSES:
        if _is_at(Registers(bus, address), wanted):
            return (
                f"An {wanted.chip} answers at {address:#x}: use `--set i2c_address={address:#x}`."
            )
    return "Check the module's VCC, GND, SDA and SCL wires."


def _is_at(chip: Registers, kind: type[ChipSettings]) -> bool:
    try:
        return kind.recognises(chip)
    except OSError:
        return False
