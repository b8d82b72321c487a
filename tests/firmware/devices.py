"""The real firmware as processes on this machine, each behind a pty that pyserial can open."""

import os
import pty
import select
import shutil
import subprocess
import tempfile
import tty
from contextlib import closing
from functools import partial
from pathlib import Path

from opjoule.bench.instruments import Instruments
from opjoule.bench.link.port import SerialPort
from opjoule.bench.rigs import resolve_rig
from opjoule.bench.sim.esp32s3 import POOL_BYTES
from opjoule.bench.targets.microcontroller import SerialTarget

FIRMWARE = Path(__file__).parents[2] / "firmware"
# Time-outs only bound a failure, so they can be long enough for a busy machine.
PATIENT = {"timeout_s": 120, "connect_timeout_s": 120}
# The leak checker needs ptrace, which many containers forbid, and the core allocates nothing.
NO_LEAKS = {"ASAN_OPTIONS": "detect_leaks=0"}


def lacking(*needs):
    """What is missing, of programs, absolute paths and "tflm"; or None."""
    for need in needs:
        if need == "tflm":
            if not Path(os.environ.get("OPJOULE_TFLM", "unset"), "lib").is_dir():
                return "OPJOULE_TFLM does not name a folder that .ci/install-firmware has filled"
        elif not (Path(need).exists() if need.startswith("/") else shutil.which(need)):
            return f"{need} is not installed; .ci/install-firmware installs it"
    return None


def make(project, folder, goal):
    command = ["make", "-C", FIRMWARE / project, f"BUILD={folder}", folder / goal]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / goal


class Device:
    """`port` is a link to the pty, like those in /dev/serial, so it can go and come back."""

    def __init__(self, *command):
        self._command = [str(part) for part in command]
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        self.port = str(Path(self._folder.name, "port"))
        self.plug_in()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.unplug()
        log = self.log()
        self._folder.cleanup()
        assert "Sanitizer" not in log and "runtime error" not in log, log

    def plug_in(self):
        self._master, self._slave = pty.openpty()
        tty.setraw(self._slave)
        self._boot()
        assert select.select([self._slave], [], [], 120)[0], "it never announced its boot"
        Path(self.port).symlink_to(os.ttyname(self._slave))

    def unplug(self):
        if Path(self.port).is_symlink():
            Path(self.port).unlink()
            self._halt()
            os.close(self._master)
            os.close(self._slave)

    def reboot(self):
        self._halt()
        os.write(self._master, b"ESP-ROM:esp32s3-20210327\r\nrst:0x1 (POWERON),boot:0x8\r\n")
        self._boot()

    def log(self):
        return self._log.read_text(errors="replace")

    def _boot(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command,
                stdin=self._master,
                stdout=self._master,
                stderr=log,
                env=NO_LEAKS,
            )

    def _halt(self):
        self.process.kill()
        self.process.wait()


def start_core(runner, **pools):
    return Device(runner, *(POOL_BYTES | pools).values())


def start_nano(bench, hex_file, **options):
    return Device(bench, hex_file, *(f"{name}={value}" for name, value in options.items()))


def serial_target(device, wrap=lambda port: port, **settings):
    rig = resolve_rig("esp32s3", PATIENT, {"port": device.port}, settings)
    port = partial(SerialPort, rig.target.port, rig.target.baud, "--port")
    return closing(SerialTarget(rig.target, Instruments(rig).host, lambda: wrap(port())))
