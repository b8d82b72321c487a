"""A Raspberry Pi: its system files and `vcgencmd`, with the faults of a board, and its CPU."""

import errno
import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from opjoule.bench.inputs import Array
from opjoule.bench.interfaces import Deployment, Target, Window
from opjoule.bench.sim.simulation import Simulation
from opjoule.bench.system import System

_CPUFREQ = re.compile(r"devices/system/cpu/cpu[0-3]/cpufreq/")  # the four cores share one policy
_CLOCKS_KHZ = {  # the lowest and the highest, by the preset
    "sim-pi4": (600_000, 1_800_000),
    "sim-pi5": (1_500_000, 2_400_000),
    "sim-pi-zero2w": (600_000, 1_000_000),
}


class SimulatedPi(System):
    def __init__(self, simulation: Simulation) -> None:
        super().__init__(Path("/sys"))
        self._simulation = simulation
        self._history = 0
        lowest, highest = _CLOCKS_KHZ.get(simulation.rig.base, _CLOCKS_KHZ["sim-pi4"])
        self._cpufreq = {
            "scaling_available_governors": "conservative ondemand powersave performance schedutil",
            "scaling_governor": "ondemand",
            "scaling_min_freq": str(lowest),
            "scaling_max_freq": str(highest),
            "cpuinfo_max_freq": str(highest),
        }

    def read(self, name: str) -> str:
        files = self._cpufreq if _CPUFREQ.match(name) else self._files()
        if (text := files.get(_CPUFREQ.sub("", name))) is None:
            raise _error(errno.ENOENT, name)
        return text

    def write(self, name: str, text: str) -> None:
        if not self.may_write(name):
            raise _error(errno.EACCES, name)
        changed = self._cpufreq | {posixpath.basename(name): text}
        if int(changed["scaling_min_freq"]) > int(changed["scaling_max_freq"]):
            raise _error(errno.EINVAL, name)
        self._cpufreq = changed

    def may_write(self, name: str) -> bool:
        return bool(_CPUFREQ.match(name)) and not self._simulation.failing("no_rights")

    def find(self, pattern: str) -> list[str]:
        return [name for name in self._files() if fnmatch(name, pattern)]

    def run(self, *command: str) -> str | None:
        failing = self._simulation.failing
        if command == ("vcgencmd", "get_throttled"):
            now = 0b0101 * failing("under_voltage") | 0b0110 * failing("throttling")
            self._history |= now << 16
            return f"throttled={self._history | now:#x}"
        if command == ("vcgencmd", "measure_clock", "arm"):
            held = self._cpufreq["scaling_governor"] == "performance"
            khz = int(self._cpufreq["scaling_max_freq" if held else "scaling_min_freq"])
            share = 5 / 6 if failing("throttling") or failing("clock_off_target") else 1
            return f"frequency(48)={round(khz * 1000.2 * share)}"
        return None

    def free_bytes(self, folder: Path) -> int:
        full = self._simulation.failing("full_disk", trials_ahead=1)
        return 0 if full else super().free_bytes(folder)

    def _files(self) -> dict[str, str]:
        hot = self._simulation.failing("throttling")
        return {"class/thermal/thermal_zone0/temp": "83200" if hot else "47200"}


class SimulatedTarget:
    """A real runtime loads the model and gives its outputs. Only time and power are invented."""

    machine: str | None = "simulated"

    def __init__(self, real: Target, simulation: Simulation) -> None:
        self._real, self._simulation = real, simulation
        self.runtime, self.software = real.runtime, real.software

    def load(self, path: Path, inputs: Sequence[Array]) -> Deployment:
        deployment = self._real.load(path, inputs)
        self._real.infer(1, 1)  # some models load, and fail only when invoked
        self._simulation.load(path)
        return replace(deployment, copy_s=None)

    def outputs(self, examples: int) -> Array:
        return self._real.outputs(examples)

    def idle(self, seconds: float) -> Window:
        clock = self._simulation.clock
        start_s = clock.now_s
        clock.sleep(seconds)
        return Window(start_s, clock.now_s)

    def infer(self, inferences: int, examples: int) -> Window:
        return Window(*self._simulation.infer(inferences))

    def close(self) -> None:
        self._real.close()


def _error(number: int, name: str) -> OSError:
    return OSError(number, os.strerror(number), f"/sys/{name}")
