"""An ESP32-S3 that runs firmware/esp32s3: what that offers a model, its advice and its faults."""

from collections.abc import Iterator, Mapping

from opjoule.bench.faults import Finding
from opjoule.bench.targets.chip import Chip
from opjoule.common.notices import Notice
from opjoule.graph.profile import LoadedModel
from opjoule.runtimes.fits import Runtime, faults

# The largest free block, as an image from ESP-IDF 5.3.5 reported it in an emulator. With 6.0.2 it
# was 284 KiB.
SRAM_BYTES = 276 * 1024
SRAM_WITHOUT_PSRAM_BYTES = 268 * 1024
PSRAM_BYTES = 8 * 2**20 - 4096  # of an R8 module, less the heap's own records
FLASH_BYTES = 6 * 2**20  # of 8 MB, after the 2 MB that the firmware's own partitions take
STACK_BYTES = 16384  # as in sdkconfig.defaults
# As in firmware/runner/operators.h.
OPERATORS = (
    "ABS ADD ARG_MAX ARG_MIN ASSIGN_VARIABLE AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND "
    "BROADCAST_TO CALL_ONCE CAST CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE "
    "DEQUANTIZE DIV ELU EXP EXPAND_DIMS FILL FULLY_CONNECTED GATHER HARD_SWISH L2_NORMALIZATION "
    "LEAKY_RELU LOG LOGISTIC LOG_SOFTMAX MAXIMUM MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL NEG PACK "
    "PAD PADV2 PRELU QUANTIZE READ_VARIABLE REDUCE_MAX RELU RELU6 RESHAPE RESIZE_BILINEAR "
    "RESIZE_NEAREST_NEIGHBOR RSQRT SHAPE SLICE SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT "
    "SPLIT_V SQRT SQUARE SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM SVDF TANH TRANSPOSE "
    "TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK VAR_HANDLE"
)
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

    def kernel_faults(self, facts: Mapping[str, str], model: LoadedModel) -> list[Notice]:
        kernels: Runtime = "esp-nn-ansi" if facts["kernels"] == "esp-nn-ansi" else "esp-nn"
        stack_bytes = int(facts.get("stack_bytes", STACK_BYTES))
        found = faults(model, kernels, patched="stack_bytes" in facts, stack_bytes=stack_bytes)
        return [fault for fault in found if fault.fields["library"] != "tflm"]
