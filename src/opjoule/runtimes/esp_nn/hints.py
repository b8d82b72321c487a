"""Changes that would put a layer on a faster path of ESP-NN 1.2.3 on an ESP32-S3.

No board has timed them. A saving is either a count from the graph and ESP-NN's scratch formulas, or
the gain over plain C that ESP-NN's README gives for that kernel, at the sizes that it tried.
"""

from dataclasses import replace
from typing import NamedTuple

from opjoule.graph.model import Operator
from opjoule.runtimes.esp_nn.paths import Convolution, Route, convolution, on_int8, round_up

_PUBLISHED_GAINS = {
    "AVERAGE_POOL_2D": "3.6",
    "CONV_2D": "5.6 to 14.2",
    "DEPTHWISE_CONV_2D": "4.5 to 6.3",
    "FULLY_CONNECTED": "7.8",
    "MAX_POOL_2D": "7.8",
}


class KernelHint(NamedTuple):
    cause: str
    change: str
    saving: str


def kernel_hint(operator: Operator) -> KernelHint | None:
    if operator.custom or operator.name not in _PUBLISHED_GAINS or not operator.outputs:
        return None
    gain = (
        f"Espressif measured its vector kernel at {_PUBLISHED_GAINS[operator.name]} times the "
        "speed of plain INT8 code, on other sizes"
    )
    if not on_int8(operator, operator.name):
        if operator.name.endswith("POOL_2D"):  # the layers with weights say it already
            return None
        cause = f"its data are {operator.operand(0).dtype}, so it runs in plain C"
        return KernelHint(cause, "Quantise it to INT8", gain)
    if layer := convolution(operator):
        return _convolution_hint(layer, gain)
    if operator.name.endswith("POOL_2D") and (channels := operator.operand(0, 4).shape[3]) % 4:
        cause = f"its {channels} channels are no multiple of 4, so it runs in plain C"
        return KernelHint(cause, f"Use {_either(channels, 4)} channels", gain)
    return None


def _convolution_hint(layer: Convolution, gain: str) -> KernelHint | None:
    channels, route = layer.channels, layer.route
    if layer.dilated:
        return KernelHint("it is dilated, so it runs in plain C", "Drop the dilation", gain)
    if route is Route.DEPTHWISE_PLAIN and layer.filters > channels:
        multiplier = layer.filters // channels
        cause = f"its depth multiplier of {multiplier} has no vector kernel"
        return KernelHint(cause, "Use a multiplier of 1, or a multiple of 4", gain)
    if route is Route.POINTWISE and channels % 8:
        cause = f"its {channels} input channels are no multiple of 8, so it misses the fast kernel"
        wider = replace(layer, channels=round_up(channels, 8))
        scalar = f"{channels % 8 / channels:.0%} of its MACs leave scalar code"
        return KernelHint(
            cause, f"Use {_either(channels, 8)} input channels", _saving(scalar, layer, wider)
        )
    if not layer.depthwise or layer.filters != channels or channels <= 3:
        return None
    step = 16 if layer.rows.kernel == layer.columns.kernel == 3 else 8
    if channels % step:
        cause = f"its {channels} channels are no multiple of {step}, so it misses the fast path"
        more = round_up(channels, step)
        work = {
            Route.DEPTHWISE_REPACKED: f"It already computes {more} channels, and would no longer "
            "copy its output",
            Route.DEPTHWISE_UNEVEN: f"It already computes {round_up(channels, 8)} channels, and "
            "would no longer repack its input and output value by value",
        }.get(route, "It would work on 8-bit values, where it now widens them to 16")
        wider = replace(layer, channels=more, filters=more)
        return KernelHint(
            cause, f"Use {_either(channels, step)} channels", _saving(work, layer, wider)
        )
    return None


def _saving(work: str, layer: Convolution, wider: Convolution) -> str:
    if wider.scratch_bytes >= layer.scratch_bytes:
        return work
    return (
        f"{work}. With {wider.channels} channels its scratch falls from {layer.scratch_bytes:,} "
        f"to {wider.scratch_bytes:,} bytes"
    )


def _either(channels: int, step: int) -> str:
    more = round_up(channels, step)
    return f"{more - step} or {more}" if more > step else str(more)
