"""The rigs that ship in the package, as flat settings."""

from collections.abc import Mapping
from typing import Any

# Clocks and peak currents (the supplies that they ask for) are from Raspberry Pi's documentation.
# An idle range holds the board with a few devices attached, and no fivefold mistake in the shunt.
_PI = {
    "meter": "ina226",
    "board": "pi",
    "inference_core": 3,
    "logger_core": 2,
    "governor": "performance",
    "min_voltage_v": 4.63,  # where a Pi's own detector trips
}
_PI4 = _PI | {
    "board_model": "Raspberry Pi 4",
    "frequency_hz": 1.8e9,
    "peak_current_a": 3.0,
    "min_idle_a": 0.25,
}
_PI5 = _PI | {
    "board_model": "Raspberry Pi 5",
    "frequency_hz": 2.4e9,
    "peak_current_a": 5.0,
    "min_idle_a": 0.3,
    "max_idle_a": 1.6,
}
_PI_ZERO2W = _PI | {
    "board_model": "Raspberry Pi Zero 2",
    "frequency_hz": 1e9,
    "peak_current_a": 2.0,
    "min_idle_a": 0.06,
    "max_idle_a": 0.35,
}
_SERIAL = {"target": "serial", "board": "none", "precisions": ["int8"], "timeout_s": 30.0}
_ESP32S3 = _SERIAL | {
    "chip": "esp32s3",
    "meter": "nano",
    "frequency_hz": 240e6,
    "min_voltage_v": 4.5,  # at the 5 V input, below which its regulator nears drop-out
    "shunt_ohm": 0.1,
    "peak_current_a": 0.5,
    "min_idle_a": 0.015,
    "max_idle_a": 0.15,
}
# The datasheet gives 32.9 mA idle, and 18.3 to 39.5 mA more for scalar to vector code. The costs
# put the person-detection model near its published 54 ms.
_SIMULATED_ESP32S3 = {
    "inference_j": 10e-6,
    "mac_j": 0.6e-9,
    "activation_byte_j": 12e-9,
    "active_current_a": 0.027,
    "current_scatter": 0.19,
    "supply_v": 5.0,
    "supply_ohm": 0.3,
    "idle_current_a": 0.0329,
    "drift_a_per_s": 0.1e-6,
    "wander_a": 0.2e-3,
    "noise_a": 1e-3,
}
_SIMULATED_PI4 = {"mac_exponent": 0.8}  # the rehearsal's platform difference
_SIMULATED_PI5 = _SIMULATED_PI4 | {"idle_current_a": 0.62, "active_current_a": 0.35}
_SIMULATED_ZERO2W = _SIMULATED_PI4 | {
    "idle_current_a": 0.12,
    "active_current_a": 0.1,
    "drift_a_per_s": 0.4e-6,
    "wander_a": 0.5e-3,
    "noise_a": 2e-3,
}

PRESETS: dict[str, Mapping[str, Any]] = {
    "host": {"calibration": True},
    "host-tflm": {"target": "tflm", "precisions": ["int8"]},
    "host-rapl": {"meter": "powercap", "poll_s": 0.02},
    "host-hwmon": {"meter": "hwmon", "poll_s": 0.1},
    "pi4": _PI4,
    "pi5": _PI5,
    "pi-zero2w": _PI_ZERO2W,
    "serial": _SERIAL,
    "esp32s3": _ESP32S3,
    "sim-pi4": _PI4 | {"sim": _SIMULATED_PI4},
    "sim-pi5": _PI5 | {"sim": _SIMULATED_PI5},
    "sim-pi-zero2w": _PI_ZERO2W | {"sim": _SIMULATED_ZERO2W},
    "sim-esp32s3": _ESP32S3 | {"sim": _SIMULATED_ESP32S3},
}


def is_model(found: str, expected: str) -> bool:
    """By whole words, since a Raspberry Pi 400 is no Raspberry Pi 4."""
    return f"{found} ".startswith(f"{expected} ")


def preset_for(model: str | None) -> str | None:
    """The name of the preset for the board that calls itself `model`."""
    for name, preset in PRESETS.items():
        if model and "board_model" in preset and is_model(model, preset["board_model"]):
            return name
    return None
