"""The price of a trip of each kernel's loops, and where it comes from if none was emulated.

prices.csv is written by `python -m benchmarks.fit_kernel_prices`.
"""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

PRICES_FILE = Path(__file__).with_name("prices.csv")
# A row of that file which is no kernel: the core's cycles for one of the Cortex-M4's, in the
# median of the integer reference kernels that were emulated on both.
PACE = "pace"


class Price(NamedTuple):
    """Of one trip. The misses are those of an STM32L4's flash accelerator, on the Cortex-M4."""

    cycles: float
    code_misses: float = 0
    flash_misses: float = 0


Prices = dict[str, dict[str, dict[str, Price]]]  # core -> kernel -> amount -> price


class PriceList(NamedTuple):
    prices: dict[str, Price]
    factor: float = 1  # on the cycles
    borrowed: str = ""  # says whose prices these are, if they are not the kernel's own


def _reference(*pairs: str) -> dict[str, str]:
    return {f"reference_{a}": f"reference_{b}" for a, b in map(str.split, pairs)}


_REQUANTIZED = "uint8_int8 int8_uint8 int8_int16 int8_int32 int16_int8 int16_int32 int32_int8"
# A kernel that was not emulated -> one with the same loops and much the same work in them
STAND_INS = {
    **dict.fromkeys(("conv_ansi", "dw_ansi", "fc_ansi"), "dw_c_mult1"),
    "add_ansi": "reference_add_broadcast_int8",
    "mul_ansi": "reference_mul_broadcast_int8",
    "softmax_ansi": "softmax",
    "arm_batch_matmul_s16": "arm_batch_matmul_s8",
    "arm_lstm_unidirectional_s16": "arm_lstm_unidirectional_s8",
    "reference_softmax_int16": "arm_softmax_s16",
    "reference_svdf_int8": "arm_svdf_s8",
    **_reference(
        "conv_2d_float32 conv_2d_int8",
        "depthwise_conv_2d_float32 depthwise_conv_2d_int8",
        "transpose_conv_float32 transpose_conv_int8",
        "sum_float32 mean_float32",
        "prelu_broadcast_float32 mul_broadcast_float32",
        "squared_difference_float32 sub_float32",
        "squared_difference_broadcast_float32 sub_broadcast_float32",
        "unidirectional_sequence_lstm_int8 fully_connected_int8",
        "unidirectional_sequence_lstm_int16 fully_connected_int8",
        "quantize_sign slice",
        "dequantize_uint8_float32 dequantize_int8_float32",
        *(f"quantize_{types} quantize_int8" for types in _REQUANTIZED.split()),
        *(f"padv2_{dtype} pad_{dtype}" for dtype in ("float32", "int8", "int16")),
        *(f"reduce_min_{dtype} reduce_max_{dtype}" for dtype in ("float32", "int8")),
    ),
}
# Only the ESP32-S3 takes a float convolution's prices from the INT8 one's. Its reference loops are
# spent mostly on indices, so the Cortex-M4's prices would be four times too low. On an ESP32-S3,
# netkit (James Lavrenz, MIT) timed two CNNs in both types. Less one pass over their weights in
# flash, FP32 took 0.34 and 0.43 as long as INT8 in reference code.
_FLOAT_FOR_INT8 = 0.4
_NAMES = {"cortex-m4": "Cortex-M4", "esp32s3": "ESP32-S3"}


@cache
def fitted_prices() -> Prices:
    prices: Prices = {}
    with PRICES_FILE.open(encoding="utf-8", newline="") as file:
        rows = csv.reader(file)
        next(rows)
        for core, kernel, amount, *price in rows:
            prices.setdefault(core, {}).setdefault(kernel, {})[amount] = Price(*map(float, price))
    return prices


def price_list(prices: Prices, core: str, kernel: str) -> PriceList | None:
    """The kernel's prices or else a stand-in's, on this core or else on another."""
    if own := prices[core].get(kernel):
        return PriceList(own)
    # An INT16 reference kernel is the INT8 one's template, except where it looks values up.
    twin = kernel if "logistic" in kernel or "tanh" in kernel else kernel.replace("int16", "int8")
    for lender in (core, *_NAMES):
        for name in (kernel, STAND_INS.get(kernel, twin)):
            if found := prices[lender].get(name):
                factor = prices[core][PACE]["call"].cycles / prices[lender][PACE]["call"].cycles
                if kernel.endswith("float32") and name.endswith("int8"):
                    factor *= _FLOAT_FOR_INT8
                whose = name if lender == core else f"the {_NAMES[lender]}'s {name}"
                why = f"{kernel} was not emulated on this core, and takes the prices of {whose}"
                return PriceList(found, factor, why)
    return None
