"""The meters that Linux already has: powercap's energy counters and hwmon's power sensors."""

import errno
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from pydantic import PositiveFloat

from opjoule.bench.faults import Fault, Finding
from opjoule.bench.interfaces import Limits, Meter, Samples
from opjoule.bench.meters.i2c import known_chips, shunt_findings
from opjoule.bench.meters.logger import Log, LoggedMeter, PolledSettings
from opjoule.bench.settings import Host
from opjoule.bench.system import System
from opjoule.common.errors import OpjouleError
from opjoule.common.settings import Physical

_IMPOSSIBLE_W = 5000.0
_UNKNOWN_MS = 2**32 - 1  # as ACPI gives an interval that it does not know
_SLOWEST_S = 10.0
_COUNTERS = "class/powercap/intel-rapl:*/energy_uj"  # AMD's are named so too
_RAIL_FILES = ("power*_input", "power*_average", "curr*_input")
_ZONES = {
    "package": "one CPU package with all its cores, but not memory, storage or the screen",
    "core": "the cores of one CPU package",
    "uncore": "the graphics of one CPU package",
    "dram": "the memory of one CPU package",
    "psys": "the whole platform, as its maker defines it",
}


class PowercapSettings(PolledSettings):
    sensor: Physical[str | None] = None  # a zone

    def open(self, host: Host) -> Meter:
        return LoggedMeter(PowercapSensor(self, host), host.logger_core())


class HwmonSettings(PolledSettings):
    sensor: Physical[str | None] = None  # a device or a rail
    shunt_ohm: Physical[PositiveFloat] = 0.002

    def open(self, host: Host) -> Meter:
        return LoggedMeter(HwmonSensor(self, host), host.logger_core())


class PowercapSensor:
    """One RAPL zone. A package includes its core and uncore zones, so zones are never added."""

    def __init__(self, settings: PowercapSettings, host: Host) -> None:
        system = host.system
        folders = map(posixpath.dirname, system.find(_COUNTERS))
        zones = [_Channel(folder, _name(system, folder)) for folder in folders]
        zone = _choose("powercap zone", zones, settings.sensor or "package-0")
        several = sum(each.name.startswith("package") for each in zones) > 1
        if several and zone.name != "psys" and None in (settings.sensor, host.rig.inference_core):
            raise OpjouleError(
                "This machine has several CPU packages, and a zone counts only one. Keep the work "
                "in it, as with `--set inference_core=0 --set sensor=package-0`."
            )
        folder = zone.folder
        self._system, self._counter = system, f"{folder}/energy_uj"
        self._range_uj = _integer(system, f"{folder}/max_energy_range_uj")
        self.period_s = self.poll_s = settings.poll_s
        covers = _ZONES.get(zone.name.split("-")[0], "what its maker assigns to it")
        self.boundary = f"RAPL zone {zone.name}, the processor's own estimate for {covers}"

    def begin(self) -> None:
        _check_readable(self._system, self._counter)

    def poll(self) -> tuple[int, ...]:
        return (_integer(self._system, self._counter),)

    def samples(self, log: Log) -> Samples:
        (counter_uj,), time_s = log.columns(1), np.array(log.time_s)
        steps_uj = np.diff(counter_uj)
        steps_uj[steps_uj < 0] += self._range_uj
        power_w = steps_uj / 1e6 / np.diff(time_s)
        # A counter that was reset, as by a suspend, looks like one that wrapped very early.
        jumped = (power_w > _IMPOSSIBLE_W).any()
        return Samples(
            time_s=time_s[1:],
            power_w=power_w,
            raw={"energy_uj": counter_uj[1:]},
            faults=[Fault("meter_reset", "The energy counter jumped.")] if jumped else [],
        )


class HwmonSensor:
    """One rail of a device: its power, or else its current times its voltage."""

    def __init__(self, settings: HwmonSettings, host: Host) -> None:
        system = self._system = host.system
        self._rig = host.rig
        self._rail = rail = _choose("hwmon power sensor", _rails(system), settings.sensor)
        self._files = _rail_files(system, rail.folder, rail.channel)
        if not self._files.keys() & {"power", "voltage"}:
            raise OpjouleError(
                f"{system.root / rail.folder} gives a current but no voltage. Choose another "
                "device with `--set sensor=NAME`."
            )
        self._check_shunt(f"{rail.folder}/shunt_resistor", settings.shunt_ohm)
        if not rail.label:  # a device tree that names an INA3221's rail gives its shunt too
            self._check_shunt(f"{rail.folder}/shunt{rail.channel}_resistor", settings.shunt_ohm)
        self._limits = _chip_limits(host, rail.name, settings.shunt_ohm)
        # Reading faster than the device updates would only repeat its last result.
        self.period_s = self.poll_s = max(settings.poll_s, self._update_s())
        self.boundary = f"whatever the hwmon device {rail.name} is wired to measure"
        if rail.label or rail.one_of_several:
            named = rail.label or rail.channel
            self.boundary = f"the rail {named} of the hwmon device {rail.name}, and no other rail"

    def hardware(self) -> dict[str, str]:
        return {"meter": f"hwmon {self._rail.name} {self._rail.label}".strip()}

    def checks(self, idle: Samples) -> Iterator[Finding]:
        if self._limits:
            yield from shunt_findings(idle, self._limits, self._rig.peak_current_a)

    def begin(self) -> None:
        for name in self._files.values():
            _check_readable(self._system, name)

    def poll(self) -> tuple[int, ...]:
        return tuple(_integer(self._system, name) for name in self._files.values())

    def samples(self, log: Log) -> Samples:
        columns = log.columns(len(self._files))
        read = dict(zip(self._files, columns, strict=True))  # in µW, mA and mV
        power_uw = read["power"] if "power" in read else read["current"] * read["voltage"]
        if "current" in read and self._rail.name.startswith("ina"):
            power_uw = np.copysign(power_uw, read["current"])  # its power has no sign
        return Samples(
            time_s=np.array(log.time_s),
            power_w=power_uw / 1e6,
            voltage_v=read["voltage"] / 1e3 if "voltage" in read else None,
            current_a=read["current"] / 1e3 if "current" in read else None,
            raw=dict(zip(map(posixpath.basename, self._files.values()), columns, strict=True)),
            full_scale_a=self._limits.full_scale_a if self._limits else None,
            offset_a=self._limits.offset_a if self._limits else 0.0,
        )

    def _update_s(self) -> float:
        for interval in ("update_interval", f"power{self._rail.channel}_average_interval"):
            name = f"{self._rail.folder}/{interval}"
            if 0 < (update_ms := int(self._system.get(name) or 0)) < _UNKNOWN_MS:
                if update_ms / 1000 > max(self._rig.window_s, _SLOWEST_S):
                    raise OpjouleError(
                        f"This sensor gives one result in {update_ms / 1000:g} s, which is longer "
                        f"than a window. Try `echo 1000 | sudo tee {self._system.root / name}`."
                    )
                return update_ms / 1000
        return 0.0

    def _check_shunt(self, name: str, shunt_ohm: float) -> None:
        assumed, fitted = self._system.get(name), round(shunt_ohm * 1e6)
        if assumed and int(assumed) != fitted:
            raise OpjouleError(
                f"The driver assumes a shunt of {assumed} µΩ, and the rig has {fitted} µΩ. Read "
                "the shunt's marking: R002 is 2000 µΩ, R010 is 10000 and R100 is 100000. If the "
                f"rig is right, run `echo {fitted} | sudo tee {self._system.root / name}`; if the "
                f"driver is, use `--set shunt_ohm={int(assumed) / 1e6:g}`."
            )


@dataclass(frozen=True)
class _Channel:
    """A powercap zone, or one channel of a hwmon device."""

    folder: str
    name: str
    label: str = ""
    channel: int = 1
    one_of_several: bool = False

    @property
    def place(self) -> str:
        """Such as hwmon1, or hwmon1:2 for a second channel."""
        return self.folder.split("/")[2] + f":{self.channel}" * self.one_of_several

    def answers_to(self, wanted: str) -> bool:
        names = self.name, self.label, self.place, self.folder.split("/")[2]
        return wanted.casefold() in map(str.casefold, filter(None, names))

    def __str__(self) -> str:
        if self.label:
            return f"{self.label} ({self.place}, {self.name})"
        return f"{self.place} ({self.name})"


def _chip_limits(host: Host, device: str, shunt_ohm: float) -> Limits | None:
    """Those of the chip that a hwmon device drives, if we know it."""
    if not (chip := known_chips(host).get(device)):
        return None
    given = {"shunt_ohm": shunt_ohm} if "shunt_ohm" in chip.model_fields else {}
    return chip.model_validate(given).limits


def _rails(system: System) -> list[_Channel]:
    """Older drivers, as that of ACPI's power meter, keep their files a level down, in `device`."""
    channels: dict[str, set[int]] = {}
    for level, pattern in product(("*", "*/device"), _RAIL_FILES):
        for name in system.find(f"class/hwmon/{level}/{pattern}"):
            folder, file = posixpath.split(name)
            if match := re.fullmatch(r"[a-z]+(\d+)_[a-z]+", file):
                channels.setdefault(folder, set()).add(int(match[1]))
    rails = []
    for folder, numbers in channels.items():
        if posixpath.dirname(folder) in channels:  # the same files at both levels
            continue
        name = _name(system, folder)
        used = [number for number in sorted(numbers) if _is_rail(system, folder, name, number)]
        rails += [_Channel(folder, name, _label(system, folder, n), n, len(used) > 1) for n in used]
    return rails


def _is_rail(system: System, folder: str, device: str, channel: int) -> bool:
    summed = device == "ina3221" and channel > 3  # its fourth current is the sum of the three
    return not summed and system.get(f"{folder}/in{channel}_enable") != "0"


def _rail_files(system: System, folder: str, channel: int) -> dict[str, str]:
    """Whichever of its power, current and voltage the device gives."""
    choices = {"power": [f"power{channel}_input", f"power{channel}_average"]}
    if system.find(f"{folder}/curr{channel}_input"):
        choices["current"] = [f"curr{channel}_input"]
        # Where there is an in1, in0 is the shunt's voltage.
        choices["voltage"] = [f"in{channel}_input"] + ["in0_input"] * (channel == 1)
    found = {
        quantity: [name for file in files for name in system.find(f"{folder}/{file}")]
        for quantity, files in choices.items()
    }
    return {quantity: names[0] for quantity, names in found.items() if names}


def _label(system: System, folder: str, channel: int) -> str:
    names = _rail_files(system, folder, channel).values()
    labels = [f"{name.rpartition('_')[0]}_label" for name in names]
    return next(filter(None, map(system.get, [*labels, f"{folder}/label"])), "")


def _name(system: System, folder: str) -> str:
    outer = folder.removesuffix("/device")
    return system.get(f"{folder}/name") or system.get(f"{outer}/name") or "unnamed"


def _choose(kind: str, channels: list[_Channel], wanted: str | None) -> _Channel:
    if not channels:
        raise OpjouleError(
            f"This machine has no {kind}; virtual machines seldom do. `--rig host` measures "
            "latency without a meter."
        )
    matches = [channel for channel in channels if wanted is None or channel.answers_to(wanted)]
    if len(matches) != 1:
        choices = ", ".join(map(str, channels))
        raise OpjouleError(f"Choose one {kind} with `--set sensor=NAME`, from: {choices}.")
    return matches[0]


def _integer(system: System, name: str) -> int:
    try:
        return int(system.read(name))
    except ValueError:
        raise OSError(errno.EIO, "Not a number", str(system.root / name)) from None


def _check_readable(system: System, name: str) -> None:
    path = system.root / name
    try:
        _integer(system, name)
    except PermissionError:
        detail = (
            f"Only root may read {path}. Until the next boot, `sudo chmod o+r {path}` lets you."
        )
        raise Fault("no_rights", detail) from None
