"""The scratch, stack and lasting memory of CMSIS-NN's kernels, on cores without Helium."""

from math import prod

from opjoule.graph.model import Operator
from opjoule.runtimes.cmsis_nn.paths import kernel
from opjoule.runtimes.layers import Layer, layer_of
from opjoule.runtimes.tflm.memory import Needs, channel_scale_bytes, reference_needs
from opjoule.runtimes.work import round_up

# The start of a kernel's name -> its stack, as emulated on a Cortex-M4
_STACK_BYTES = {
    "arm_convolve": 1270,
    "arm_depthwise": 1000,
    "depthwise": 1260,
    "arm_transpose_conv": 1460,
    "arm_fully_connected": 770,
    "arm_lstm": 800,
    "arm_avgpool": 440,
    "arm_max_pool": 470,
}
_DENSE_RECORD_BYTES = 28  # beyond the reference kernel's


def needs(operator: Operator, dsp: bool) -> Needs:
    scratch, kept, stack = reference_needs(operator)
    if operator.custom or not operator.outputs:
        return Needs(scratch, kept, stack)
    layer = layer_of(operator)
    name = kernel(layer, dsp)
    if layer.operator == "FULLY_CONNECTED":
        kept += _DENSE_RECORD_BYTES
    elif layer.operator in ("CONV_2D", "DEPTHWISE_CONV_2D") and layer.data.dtype == "float32":
        kept -= channel_scale_bytes(operator)
    if name.startswith("arm_lstm"):  # the sums of eight matrices' rows, and one buffer fewer
        sum_bytes = 4 if layer.data.dtype == "int8" else 8
        kept, scratch = kept + 8 * round_up(sum_bytes * layer.output.shape[-1], 16), scratch[:3]
    elif name and layer.operator != "SVDF":
        scratch = _scratch(layer, name, dsp)
    stack = next((size for start, size in _STACK_BYTES.items() if name.startswith(start)), stack)
    return Needs(scratch, kept, stack)


def _scratch(layer: Layer, name: str, dsp: bool) -> list[int]:
    """What the library's get_buffer_size functions ask for. A column is a window in 16 bits."""
    channels, taps = layer.data.shape[-1] if layer.data.shape else 1, prod(layer.window)
    match name:
        case "arm_convolve_s8":
            return [2 * 2 * round_up(taps * channels, 4)]
        case "arm_convolve_s16":
            return [2 * 2 * taps * channels]
        case "arm_depthwise_conv_s8_opt":
            return [2 * taps * channels]
        case "arm_avgpool_s8" | "arm_avgpool_s16" if dsp:
            return [4 * channels]
        case "arm_convolve_1x1_s8_fast" if layer.operator == "FULLY_CONNECTED":
            return [8 * layer.output.shape[-1] * (not layer.per_channel)]
        case "arm_transpose_conv_s8_reversed":
            return [2 * 2 * round_up(taps * channels, 4), layer.operand(1).elements]
        case "arm_transpose_conv_s8":
            return [rolling_buffer_bytes(layer, layer.stride[0])]
    return []


def rolling_buffer_bytes(layer: Layer, least_width: int) -> int:
    """The rows of 32-bit sums that a transposed convolution keeps until they are whole."""
    (height, width), (down, across) = layer.window, layer.stride
    columns = (layer.data.shape[2] - 1) * across + max(width, least_width)
    return 4 * max(height, down) * columns * layer.output.shape[3]
