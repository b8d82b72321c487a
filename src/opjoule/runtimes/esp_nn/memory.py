"""The scratch and the stack of ESP-NN's kernels on an ESP32-S3."""

from opjoule.graph.model import Operator
from opjoule.runtimes.esp_nn.paths import BAND_3X3_BYTES, Convolution, Route, convolution, on_int8
from opjoule.runtimes.tflm.memory import Needs, reference_needs
from opjoule.runtimes.work import round_up

_FRAMES_BYTES = 2048  # an allowance for the calls down to a kernel, and for an interrupt


def needs(operator: Operator) -> Needs:
    """Scratch is asked for even where the layer then runs in reference code, as if dilated."""
    scratch, kept, stack = plain_needs(operator)
    if layer := convolution(operator):
        scratch = [*scratch, _scratch_bytes(layer)]
        if layer.repacks and not layer.dilated:  # a bias, a multiplier and a shift
            stack += 12 * round_up(layer.channels, 16)
    elif on_int8(operator, "SOFTMAX"):
        scratch = [4 * sum(operator.operand(0).shape[1:2])]  # the second axis, whatever the rank
    elif on_int8(operator, "FULLY_CONNECTED") and operator.operand(1, 2).shape[1] >= 16:
        stack += 4 * operator.operand(1).shape[0]  # the sum of each output's weights
    return Needs(scratch, kept, stack)


def plain_needs(operator: Operator) -> Needs:
    """With the kernels in plain C."""
    return reference_needs(operator)._replace(stack_bytes=_FRAMES_BYTES)


def _scratch_bytes(layer: Convolution) -> int:
    rows, columns, channels, filters = layer.rows, layer.columns, layer.channels, layer.filters
    by_8, by_16 = round_up(channels, 8), round_up(channels, 16)
    outputs = rows.outputs * columns.outputs
    match layer.route:
        case Route.POINTWISE:
            copied = layer.positions * by_8 * bool(channels % 8)
            return copied + by_8 * filters + 16 * by_8 * (layer.positions >= 8) + 64
        case Route.GATHERED:
            return 4 * filters + (filters + 1) * round_up(layer.taps * channels, 16) + 96
        case Route.PADDED:
            reach = rows.reach * columns.reach
            copies = rows.padded * columns.padded * layer.leads
            copies += reach * (reach > layer.positions)
            weights = layer.taps * by_16 + rows.kernel * round_up(columns.kernel * channels, 16)
            return copies * channels + (weights + 4) * filters + 64
        case Route.DEPTHWISE_FAST:
            height, width = (a.padded if layer.leads else a.reach for a in (rows, columns))
            if height * width == layer.positions:
                height = 0
            elif height * width * channels > BAND_3X3_BYTES:
                height = 3
            return (9 + height * width) * channels + 16
        case Route.DEPTHWISE_REPACKED:
            height, width = (axis.reach + 2 * axis.lead for axis in (rows, columns))
            return (9 + height * width + outputs) * by_16 + 64
        case Route.DEPTHWISE_WIDENED:
            return layer.widened_bytes + 32
        case Route.DEPTHWISE_BANDED:
            return 2 * (layer.taps + columns.size * rows.kernel) * channels + 32
        case Route.DEPTHWISE_UNEVEN:
            widened = 2 * (layer.taps + layer.positions) * by_8
            return widened + round_up(outputs * by_8, 16) + 12 * by_8 + 16
        case Route.DEPTHWISE_PLAIN:
            return 32
