"""An ESP32-S3 that runs firmware/esp32s3: its advice, and its kernels' known faults."""

from collections.abc import Iterator, Mapping, Sequence

from opjoule.bench.parts import Finding
from opjoule.bench.targets.chip import Chip
from opjoule.runtimes.assess import FaultyLayer, Kernels, assess
from opjoule.runtimes.esp32s3 import STACK_BYTES

_REBUILD = "Delete sdkconfig, then build and flash again"


class Esp32s3(Chip):
    silence_advice = (
        'An ESP32-S3 answers only on the socket marked "UART", and not on "USB". With 4 MB of '
        "flash, the default image for 8 MB restarts in silence: check the flash size with "
        "`esptool.py flash_id`, and build with sdkconfig.flash-4mb."
    )
    clock_advice = f"{_REBUILD}."
    memory_advice = "If its module has 2 MB of PSRAM (R2), build with sdkconfig.psram-quad."
    crash_advice = "To rule out ESP-NN's vector kernels, build with sdkconfig.plain."

    def hardware(self, facts: Mapping[str, str]) -> dict[str, str]:
        return {"radios": "off"}

    def checks(self, facts: Mapping[str, str]) -> Iterator[Finding]:
        if "stack_bytes" not in facts:  # which came with esp_nn_fixes.c
            text = (
                "This image is from an older opjoule, and large depthwise layers crash it. Get "
                "the sources with `opjoule firmware DIR`, then build and flash them."
            )
            yield Finding("warn", "firmware", text)
        if facts["kernels"] == "esp-nn-inexact":
            text = f"CONFIG_NN_SKIP_NUDGE is on, so outputs will differ. {_REBUILD}."
            yield Finding("warn", "kernels", text)

    def faulty_layers(self, facts: Mapping[str, str], model: bytes) -> Sequence[FaultyLayer]:
        kernels: Kernels = "esp-nn-ansi" if facts["kernels"] == "esp-nn-ansi" else "esp-nn"
        return assess(model, kernels, int(facts.get("stack_bytes", STACK_BYTES))).faults
