"""The layers that ESP-NN 1.2.3 gets wrong on an ESP32-S3, each rule read from its source."""

from collections.abc import Iterator
from math import inf

from opjoule.graph.model import Operator
from opjoule.runtimes.esp_nn.memory import needs
from opjoule.runtimes.esp_nn.paths import (
    BAND_3X3_BYTES,
    BAND_WIDENED_BYTES,
    Convolution,
    Route,
    convolution,
    convolution_of,
)
from opjoule.runtimes.faults import Fault
from opjoule.runtimes.layers import Layer
from opjoule.runtimes.work import Axis, round_up

_LONGEST_ROW = 2**16 - 1
_PLAIN = "or build with CONFIG_NN_ANSI_C (sdkconfig.plain), whose kernels are exact but slow"
_PAD_FIRST = f"Pad in a layer of its own (ZeroPadding2D, then padding='valid'), {_PLAIN}"


def plain_faults(operator: Operator) -> Iterator[Fault]:
    """Those outside the vector code, which no build avoids."""
    if (layer := convolution(operator)) and not (layer.depthwise or layer.dilated):
        if operator.operand(1).dtype == "int8" and operator.operand(1).shape[3] != layer.channels:
            cause = "it is grouped, and esp-tflite-micro asserts that it is not"
            yield Fault("crash", cause, "Give each group a convolution of its own")
    elif operator.name == "FULLY_CONNECTED" and not operator.custom:
        weights, dtype = operator.operand(1, 2), operator.operand(0).dtype
        if dtype == "int16" and len(weights.scales) > 1:
            cause = "it is INT16, and esp-tflite-micro ignores its scale for each output"
            remedy = "Convert with _experimental_disable_per_channel_quantization_for_dense_layers"
            yield Fault("wrong_outputs", cause, remedy)
        if dtype == weights.dtype == "int8" and max(weights.shape) > _LONGEST_ROW:
            cause = "its {1:,} inputs and {0:,} outputs are counted in 16 bits".format(
                *weights.shape
            )
            remedy = f"Pool first, or split the layer, so that neither is above {_LONGEST_ROW:,}"
            yield Fault("wrong_outputs", cause, remedy)


def vector_faults(
    layer: Layer, scratch_room: float = inf, patched: bool = False
) -> Iterator[Fault]:
    """`scratch_room` is what the kernel can write from its scratch on, before it hits a tensor.

    `patched` is a build with opjoule's esp_nn_fixes.c.
    """
    if layer.custom or not layer.outputs or {layer.data.dtype, layer.output.dtype} != {"int8"}:
        return
    shape = layer.data.shape
    match layer.operator:
        case "CONV_2D" | "DEPTHWISE_CONV_2D" if layer.operand(1).dtype == "int8":
            if not (conv := convolution_of(layer)).dilated:  # or else it runs in reference code
                yield from _depthwise(conv, patched) if conv.depthwise else _standard(conv)
        case "FULLY_CONNECTED" if layer.operand(1).dtype == "int8":
            units, depth = layer.operand(1).shape
            yield from _dense(layer.output.elements > units, depth)
        case "SOFTMAX" if shape:
            yield from _softmax(layer.data.elements > shape[-1], shape[-1], scratch_room)
        case "AVERAGE_POOL_2D":
            _, height, width, channels = layer.output.shape
            yield from _average_pool(height, width, channels)


def stack_faults(operator: Operator, stack_bytes: int) -> Iterator[Fault]:
    """Some vector kernels keep an array on the stack, with a place for each channel."""
    if (needed := needs(operator).stack_bytes) > stack_bytes:
        cause = f"it takes {needed:,} bytes of stack, and there are {stack_bytes:,}"
        remedy = (
            f"Build the firmware with CONFIG_ESP_MAIN_TASK_STACK_SIZE={round_up(needed, 4096)}, "
            "or split the layer"
        )
        yield Fault("crash", cause, remedy)


def _standard(layer: Convolution) -> Iterator[Fault]:
    axes = layer.rows, layer.columns
    # With any leading padding, both ends of both axes get just the leading amount (esp-nn #31).
    short = layer.route is Route.PADDED and layer.leads and any(a.trail > a.lead for a in axes)
    # A window that overhangs by less than a stride passes for an inner one, as C rounds to zero.
    overhangs = layer.route is Route.GATHERED and all(map(_has_inner_window, axes))
    if short or (overhangs and any(axis.size < axis.kernel for axis in axes)):
        cause = f"its padding is uneven ({_padding(layer)}), and the end of it is left out"
        yield Fault("wrong_outputs", cause, _PAD_FIRST)


def _has_inner_window(axis: Axis) -> bool:
    first = -(-axis.lead // axis.stride)
    last = int((axis.size - axis.kernel + axis.lead) / axis.stride)
    return first <= min(last, axis.outputs - 1)


def _depthwise(layer: Convolution, patched: bool) -> Iterator[Fault]:
    route, rows, columns = layer.route, layer.rows, layer.columns
    # The scratch is sized for the fast path, but such a layer takes the repacking one (esp-nn #30).
    if route is Route.DEPTHWISE_FAST and layer.repacks:
        cause = f"its padding is uneven ({_padding(layer)}), so it overruns its scratch buffer"
        yield Fault("wrong_outputs", cause, _PAD_FIRST)
    # It asks for three rows of scratch, and then pads the whole input into them.
    if route is Route.DEPTHWISE_FAST and not (layer.leads or patched):
        padded = rows.reach * columns.reach
        if padded > layer.positions and padded * layer.channels > BAND_3X3_BYTES:
            cause = (
                "it is a large 3×3 depthwise layer padded only at the end, and overruns its scratch"
            )
            remedy = (
                "Link esp_nn_fixes.c from `opjoule firmware DIR`, the patch with which opjoule's "
                f"own firmware mends this, {_PLAIN}"
            )
            yield Fault("crash", cause, remedy)
    # Rows of padding are filled with the input's offset in place of zero. That is harmless for a
    # zero point of exactly 0, but the next calibration would change it.
    if route is Route.DEPTHWISE_BANDED and (rows.lead or rows.trail):
        cause = (
            "it is a large depthwise layer that is not 3×3, and such rows are padded wrongly "
            f"above {BAND_WIDENED_BYTES // 2:,} inputs and weights ({layer.widened_bytes // 2:,})"
        )
        yield Fault("wrong_outputs", cause, _PAD_FIRST)


def _dense(several_rows: bool, depth: int) -> Iterator[Fault]:
    # Rows off a 16-byte boundary go to code whose loads of 8 round the address down (esp-nn #34).
    if several_rows and depth > 8 and depth % 8:
        cause = f"it works on several rows of {depth} inputs, and unaligned rows are misread"
        remedy = f"Give it a multiple of 8 inputs, such as {round_up(depth, 8)}, {_PLAIN}"
        yield Fault("wrong_outputs", cause, remedy)


def _softmax(several_rows: bool, depth: int, scratch_room: float) -> Iterator[Fault]:
    if 4 * depth > scratch_room:
        cause = "its scratch is sized by the second axis and not the last, and overruns a tensor"
        yield Fault("wrong_outputs", cause, "Reshape its input to two axes")
    # A long row's maximum is found with loads of 16, which round the address down.
    if several_rows and depth >= 32 and depth % 16:
        cause = f"it works on several rows of {depth} values, and unaligned rows are misread"
        remedy = f"Give it a multiple of 16 values, such as {round_up(depth, 16)}, {_PLAIN}"
        yield Fault("wrong_outputs", cause, remedy)


def _average_pool(height: int, width: int, channels: int) -> Iterator[Fault]:
    # The vector code steps from one row of outputs to the next by the height, not the width.
    if channels % 4 == 0 and 1 < height != width:
        cause = f"its output of {height}×{width} is not square, so its rows are misplaced"
        remedy = f"Use max pooling or a strided convolution, {_PLAIN}"
        yield Fault("wrong_outputs", cause, remedy)


def _padding(layer: Convolution) -> str:
    rows, columns = layer.rows, layer.columns
    return f"{rows.lead} above, {rows.trail} below, {columns.lead} left, {columns.trail} right"
