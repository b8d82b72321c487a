"""The flags that choose a rig and change its settings, for `measure`, `doctor` and `zero`."""

import argparse
import re
from pathlib import Path
from typing import Any

from opjoule.common.errors import OpjouleError
from opjoule.common.manual import page

# Flags that are short for --set, by the setting that they stand for.
_SHORTHANDS = ("repetitions", "window_s", "calibration", "port", "meter_port")


def add_rig_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--rig",
        required=True,
        metavar="NAME",
        help="host, host-tflm, host-rapl, host-hwmon, pi4, pi5, pi-zero2w, esp32s3, one of those "
        "boards simulated (as in sim-pi4), or a rig of your own",
    )
    add(
        "--rigs",
        type=Path,
        metavar="FILE",
        help="a YAML file of your own rigs (default: rigs.yaml, if this folder has one)",
    )
    add("--port", metavar="DEVICE", help="an ESP32-S3's serial port, as in /dev/ttyUSB0")
    add("--meter-port", metavar="DEVICE", help="the serial port of the Nano that meters it")
    add(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a rig setting, as in shunt_ohm=0.01. They are listed in "
        + page("rigs").replace("%", "%%"),
    )


def flag_settings(args: argparse.Namespace) -> dict[str, Any]:
    """What --set and its shorthands change."""
    settings: dict[str, Any] = {}
    for assignment in args.set:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        *groups, name = key.split(".")
        if not (equals and name):
            raise OpjouleError(f"--set takes KEY=VALUE, as in shunt_ohm=0.01, not {assignment!r}.")
        level = settings
        for group in groups:
            if not isinstance(level := level.setdefault(group, {}), dict):
                raise OpjouleError(f"--set gives {group} both a value and keys. Keep one.")
        level[name] = _value(text)
    given = {key: getattr(args, key, None) for key in _SHORTHANDS}
    return settings | {key: value for key, value in given.items() if value is not None}


def _value(text: str) -> Any:
    """Anything else stays text, which each setting reads as its own type."""
    if text == "null":
        return None
    if re.fullmatch("0[xX][0-9a-fA-F]+", text):
        return int(text, 16)
    if text.startswith("[") and text.endswith("]"):
        return text[1:-1].replace(",", " ").split()
    return text
