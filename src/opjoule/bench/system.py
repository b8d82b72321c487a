"""This computer: its system files and commands, and what a campaign records about it.

`System` is the boundary at which a board is simulated.
"""

import os
import platform
import re
import shutil
import subprocess
import time
from pathlib import Path
from posixpath import dirname

from opjoule.common.files import sha256_json


class System:
    """Names are relative to `root`, which is where sysfs is mounted."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def read(self, name: str) -> str:
        return (self.root / name).read_text(errors="replace").strip("\0 \n")

    def get(self, name: str) -> str | None:
        try:
            return self.read(name)
        except OSError:
            return None

    def write(self, name: str, text: str) -> None:
        (self.root / name).write_text(text)

    def may_write(self, name: str) -> bool:
        return os.access(self.root / name, os.W_OK)

    def find(self, pattern: str) -> list[str]:
        return sorted(path.relative_to(self.root).as_posix() for path in self.root.glob(pattern))

    def run(self, *command: str) -> str | None:
        """What the command prints, or None if it is absent or fails."""
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=5, check=True)
        except (OSError, subprocess.SubprocessError):
            return None
        return done.stdout.strip()

    def free_bytes(self, folder: Path) -> int:
        return shutil.disk_usage(folder).free


_DEVICE_TREE = "firmware/devicetree/base"
_PROC, _ETC = System(Path("/proc")), System(Path("/etc"))
_WATCH_S = 0.25


def machine_id(system: System, proc: System = _PROC, etc: System = _ETC) -> str:
    """Stable over reboots, and a hash, so that a shared campaign names nobody's computer.

    A board's serial number comes first, as copies of one SD card share their machine-id.
    """
    identity = (
        system.get(f"{_DEVICE_TREE}/serial-number")
        or etc.get("machine-id")
        or _mac_uuid(system)
        or platform.node()
    )
    return sha256_json([identity, _cpu(proc), platform.machine()])[:12]


def board_model(system: System) -> str | None:
    return system.get(f"{_DEVICE_TREE}/model")


def hardware(system: System, proc: System = _PROC) -> dict[str, str]:
    radios = [
        f"{system.get(name)} {'on' if system.get(f'{dirname(name)}/state') == '1' else 'off'}"
        for name in system.find("class/rfkill/*/type")
    ]
    usb = [system.get(name) or "" for name in system.find("bus/usb/devices/*/product")]
    none = "none found" if system.find("*") else None  # without Linux's files, it is unknown
    facts = {
        "board": board_model(system),
        "board_revision": _cpuinfo(proc, "Revision"),
        "cpu": _cpu(proc),
        "architecture": platform.machine(),
        "kernel": f"{platform.system()} {platform.release()}",
        "radios": ", ".join(radios) or none,
        "usb": ", ".join(usb) or none,
    }
    return {key: fact for key, fact in facts.items() if fact}


def busy_cores(proc: System = _PROC) -> float | None:
    """How many cores other work keeps busy while this process sleeps for a moment.

    Without Linux's counters it is the last minute's load average, and on Windows it is unknown.
    """
    if before := _core_ticks(proc):
        time.sleep(_WATCH_S)
        after = _core_ticks(proc)
        spent = [(b[0] - a[0], b[1] - a[1]) for a, b in zip(before, after, strict=False)]
        return sum(1 - idle / total for idle, total in spent if total > 0)
    return os.getloadavg()[0] if hasattr(os, "getloadavg") else None


def _core_ticks(proc: System) -> list[tuple[int, int]]:
    """Each core's idle ticks, waiting for a disk included, and all its ticks."""
    lines = re.findall(r"^cpu\d+ (.+)$", proc.get("stat") or "", re.MULTILINE)
    cores = [[int(ticks) for ticks in line.split()[:8]] for line in lines]
    return [(sum(ticks[3:5]), sum(ticks)) for ticks in cores]


def _mac_uuid(system: System) -> str | None:
    """A Mac's host name changes with its network."""
    listing = system.run("ioreg", "-rd1", "-c", "IOPlatformExpertDevice") or ""
    match = re.search(r'"IOPlatformUUID" = "(.+)"', listing)
    return match[1] if match else None


def _cpu(proc: System) -> str:
    """With its generation, as virtual machines give many processors one name."""
    if not proc.get("cpuinfo"):  # macOS has the command, and Windows has neither
        return proc.run("sysctl", "-n", "machdep.cpu.brand_string") or platform.processor()
    parts = [_cpuinfo(proc, "model name") or platform.processor()]
    for key in ("cpu family", "model", "CPU part"):
        if value := _cpuinfo(proc, key):
            parts.append(f"{key.lower().removeprefix('cpu ')} {value}")
    return ", ".join(filter(None, parts))


def _cpuinfo(proc: System, key: str) -> str | None:
    text = proc.get("cpuinfo") or ""
    match = re.search(rf"^{key}\s*: (.+)$", text, re.MULTILINE)
    return match[1] if match else None
