"""Copy the sources of the ESP32-S3's and the Nano's firmware into a new or empty folder.

Example:
  opjoule firmware my-firmware
"""

import argparse
import shlex
import shutil
from pathlib import Path

from opjoule.common.errors import OpjouleError
from opjoule.common.manual import beside_the_package

# The tests' stand-in for a board, and what building in a checkout leaves behind.
_LEFT_OUT = ("host", "build", "managed_components", "dependencies.lock", "sdkconfig", "*.old")
_STEPS = """\
Copied the firmware's sources. Build the board's with ESP-IDF 5.3 to 6.0:
  cd {board}
  idf.py -p PORT build flash
That suits 8 MB of flash or more, with octal PSRAM (N8R8, N16R8). For another module, add to it
  -D "SDKCONFIG_DEFAULTS=sdkconfig.defaults;FILE;FILE"
with the files that apply: sdkconfig.flash-4mb, sdkconfig.psram-quad, sdkconfig.psram-none.
For the Nano, open {sketch} in the Arduino IDE and upload it."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="where the sources go")


def run(args: argparse.Namespace) -> None:
    folder = args.folder
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise OpjouleError(f"{folder} already exists and is not empty. Name a new or empty folder.")
    sources = beside_the_package("firmware")
    if folder.resolve().is_relative_to(sources):
        raise OpjouleError(f"{folder} lies among the sources themselves. Name a folder elsewhere.")
    # Links are followed, so the Nano gets a frame.h of its own, as the Arduino IDE needs.
    shutil.copytree(sources, folder, ignore=shutil.ignore_patterns(*_LEFT_OUT), dirs_exist_ok=True)
    print(
        _STEPS.format(board=shlex.quote(str(folder / "esp32s3")), sketch=folder / "nano/nano.ino")
    )
