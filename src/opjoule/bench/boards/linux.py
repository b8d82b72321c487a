"""Any Linux computer: cpufreq holds its clock, and its processor's sensors give its heat.

On another system those files are absent, so nothing is read and no clock can be asked for.
"""

import logging
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property

from tenacity import Retrying, retry_if_result, stop_after_attempt, wait_fixed

from opjoule.bench.faults import Fault, Finding
from opjoule.bench.interfaces import Board, BoardState
from opjoule.bench.settings import BoardSettings, Host
from opjoule.bench.system import busy_cores
from opjoule.bench.thresholds import Validity
from opjoule.common.errors import OpjouleError
from opjoule.common.settings import Physical, Protocol

_log = logging.getLogger(__name__)
_POLICIES = "devices/system/cpu/cpufreq/policy*"
# The types of thermal zones, and the names of hwmon devices, that watch a processor.
_PROCESSOR = re.compile(r"x86_pkg_temp|coretemp|k10temp|zenpower|cpu.*|soc[-_]thermal", re.I)
_FIRST_ZONE = "class/thermal/thermal_zone0/temp"  # where no sensor is plainly the processor's
_READ_BACK_TRIES = 50
_WARM_C = 15.0  # below the limit at idle, a long load may cross it
_BUSY_CORES = 0.5


class LinuxSettings(BoardSettings):
    governor: Physical[str | None] = None
    max_temperature_c: Protocol[float | None] = None  # in place of the validity threshold

    def open(self, host: Host) -> Board:
        return LinuxBoard(self, host)


class LinuxBoard(Board):
    cooling_advice = "Let it cool, or allow a laptop more with `--set max_temperature_c=100`."
    clock_advice = ""  # for a rig that asks for more than the CPU reaches

    def __init__(self, settings: LinuxSettings, host: Host) -> None:
        self._settings, self._rig = settings, host.rig
        self._system, self._clock = host.system, host.clock

    def state(self) -> BoardState:
        readings = (self._number(name) for name in self._thermometers)
        millidegrees = max((each for each in readings if each is not None), default=None)
        return BoardState(
            temperature_c=None if millidegrees is None else millidegrees / 1000,
            frequency_hz=self._frequency_hz(),
            governor=self._system.get(f"{self._cpufreq}/scaling_governor"),
        )

    def faults(self, states: Sequence[BoardState]) -> Iterator[Fault]:
        for state in states:
            if self._settings.governor not in (None, "", state.governor):
                yield Fault("clock_off_target", f"The governor changed to {state.governor}.")

    def temperature_limit_c(self, rules: Validity) -> float:
        """A board may have its own, since one freeze is measured on Pis and on hotter laptops."""
        own_c = self._settings.max_temperature_c
        return rules.max_temperature_c if own_c is None else own_c

    def checks(self, rules: Validity) -> Iterator[Finding]:
        try:
            yield self._clock_finding()
        except OpjouleError as error:
            yield Finding("fail", "clock", str(error))
        yield self._heat_finding(rules)
        if not self._rig.simulated and (busy := busy_cores()) is not None:
            yield self._load_finding(busy)

    def changes(self) -> dict[str, str]:
        """The files that must be written to reach the rig's settings, in a workable order."""
        rig, governor, wanted = self._rig, self._settings.governor, {}
        if not (governor or rig.frequency_hz):
            return {}
        self._require_one_clock()
        if governor:
            governors = self._cpufreq_text("scaling_available_governors").split()
            if governor not in governors:
                raise OpjouleError(
                    f"This CPU has no governor named {governor!r}. Set `governor` to one of "
                    f"{', '.join(governors)}."
                )
            wanted["scaling_governor"] = governor
        if rig.frequency_hz:
            khz, top_khz = (
                round(rig.frequency_hz / 1000),
                int(self._cpufreq_text("cpuinfo_max_freq")),
            )
            if khz > top_khz:
                raise OpjouleError(
                    f"The CPU reaches {top_khz / 1e6:g} GHz, and the rig asks for {khz / 1e6:g}. "
                    f"{self.clock_advice}To measure as it is, a declared departure: "
                    f"--set frequency_hz={top_khz}e3"
                )
            limits = ["scaling_max_freq", "scaling_min_freq"]  # the two may never cross
            if khz < int(self._cpufreq_text("scaling_min_freq")):
                limits.reverse()
            wanted |= dict.fromkeys(limits, str(khz))
        return {
            f"{self._cpufreq}/{name}": value
            for name, value in wanted.items()
            if self._cpufreq_text(name) != value
        }

    def _check_rights(self) -> None:
        changes = self.changes()
        if not all(map(self._system.may_write, changes)):
            commands = "".join(f"\n  {self._command(*change)}" for change in changes.items())
            raise OpjouleError(
                f"You lack the rights to set the CPU's clock. Run this, and try again:{commands}"
            )

    @contextmanager
    def tuned(self) -> Iterator[None]:
        self._check_rights()
        with ExitStack() as undo:
            for name, value in self.changes().items():
                undo.callback(self._restore, name, self._system.read(name))
                self._set(name, value)
            yield

    @property
    def _cpufreq(self) -> str:
        return f"devices/system/cpu/cpu{self._rig.inference_core or 0}/cpufreq"

    @cached_property
    def _thermometers(self) -> list[str]:
        """The processor's own. A PC's first zone is often the case's, so it comes last."""
        system = self._system
        for pattern, label in [
            ("class/thermal/thermal_zone*/temp", "type"),
            ("class/hwmon/hwmon*/temp1_input", "name"),
        ]:
            labels = {
                name: system.get(f"{posixpath.dirname(name)}/{label}") or ""
                for name in system.find(pattern)
            }
            if found := [name for name in labels if _PROCESSOR.fullmatch(labels[name])]:
                return found
        return [_FIRST_ZONE]

    def _frequency_hz(self) -> float | None:
        return self._cpufreq_hz("cpuinfo_cur_freq") or self._cpufreq_hz("scaling_cur_freq")

    def _cpufreq_hz(self, name: str) -> float | None:
        khz = self._number(f"{self._cpufreq}/{name}")
        return khz * 1e3 if khz else None

    def _require_one_clock(self) -> None:
        """Only the clock of `inference_core` is held, so every thread must run on that clock."""
        if len(self._system.find(_POLICIES)) < 2:
            return
        if (cores := self._rig.inference_cores) is None:
            raise OpjouleError(
                "This CPU's cores have separate clocks, and only one is held. Keep the inferences "
                "on that core with `--set inference_core=N`."
            )
        if len(cores) > 1 and cores - set(map(int, self._cpufreq_text("related_cpus").split())):
            raise OpjouleError(
                f"Cores {min(cores)} to {max(cores)} have separate clocks, and only one is held. "
                "Use fewer threads, or `--set governor=null --set frequency_hz=null`."
            )

    def _clock_finding(self) -> Finding:
        rig, governor = self._rig, self.state().governor
        self._check_rights()
        if self.changes():
            text = f"The governor is {governor}; a campaign may set the clock."
            return Finding("ok", "clock", text)
        if governor in (None, "performance") or self._settings.governor:
            return Finding("ok", "clock", f"The governor is {governor or 'not visible from here'}.")
        core = " --set inference_core=1" * (rig.inference_core is None)
        advice = f"For steadier figures, use `--set governor=performance{core}`."
        return Finding("warn", "clock", f"The {governor} governor varies the clock. {advice}")

    def _heat_finding(self, rules: Validity) -> Finding:
        degrees, limit_c = self.state().temperature_c, self.temperature_limit_c(rules)
        if degrees is None:
            return Finding("ok", "heat", "There is no temperature sensor, so none is recorded.")
        if degrees < limit_c - _WARM_C:
            return Finding("ok", "heat", f"{degrees:.0f} °C.")
        text = f"{degrees:.0f} °C before any load, and a trial is invalid from {limit_c:g} °C."
        too_hot = degrees >= limit_c
        return Finding("fail" if too_hot else "warn", "heat", f"{text} {self.cooling_advice}")

    def _load_finding(self, busy: float) -> Finding:
        if busy < _BUSY_CORES:
            return Finding("ok", "load", "Little else is running.")
        harm = "its power is counted too" if self._rig.metered else "it disturbs the timings"
        text = f"The machine is busy: other work takes {busy:.1f} of its cores, and {harm}."
        return Finding("warn", "load", f"{text} Stop it if you can.")

    def _set(self, name: str, value: str) -> None:
        self._system.write(name, value)
        read_back = Retrying(  # the kernel applies new limits from a work queue
            retry=retry_if_result(lambda found: found != value),
            stop=stop_after_attempt(_READ_BACK_TRIES),
            wait=wait_fixed(0.01),
            sleep=self._clock.sleep,
            retry_error_callback=lambda _: self._system.read(name),
        )
        if (found := read_back(self._system.read, name)) != value:
            raise OpjouleError(
                f"{self._system.root / name} reads {found} after {value} was written to it. Choose "
                "a value that the CPU offers, and stop any service that manages its clock."
            )

    def _restore(self, name: str, value: str) -> None:
        try:
            self._system.write(name, value)
        except OSError:
            _log.warning("a setting could not be put back. Run: %s", self._command(name, value))

    def _command(self, name: str, value: str) -> str:
        return f"echo {shlex.quote(value)} | sudo tee {shlex.quote(str(self._system.root / name))}"

    def _cpufreq_text(self, name: str) -> str:
        if text := self._system.get(f"{self._cpufreq}/{name}"):
            return text
        raise OpjouleError(
            f"{self._system.root / self._cpufreq / name} cannot be read, so this machine's clock "
            "cannot be held. Run the rig on its own board, or leave the clock alone with "
            "`--set governor=null --set frequency_hz=null`."
        )

    def _number(self, name: str) -> int | None:
        text = self._system.get(name) or ""
        return int(text) if text.removeprefix("-").isdecimal() else None
