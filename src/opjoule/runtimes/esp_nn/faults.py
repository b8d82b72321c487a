"""The layers that ESP-NN 1.2.3 gets wrong on an ESP32-S3, each rule read from its source.

The overrun in large 3×3 depthwise layers is absent, since the firmware's esp_nn_fixes.c mends it.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from opjoule.graph.model import Operator
from opjoule.runtimes.esp_nn.paths import (
    BAND_WIDENED_BYTES,
    Axis,
    Convolution,
    Route,
    convolution,
    on_int8,
    round_up,
)

_STACK_IN_USE_BYTES = 2048  # an allowance for the calls above a kernel, and for an interrupt
_LONGEST_ROW = 2**16 - 1
_PLAIN = "or build the firmware with sdkconfig.plain, whose kernels are exact but slow"
_PAD_FIRST = f"Pad in a layer of its own (ZeroPadding2D, then padding='valid'), {_PLAIN}"


class KernelFault(NamedTuple):
    effect: Literal["wrong_outputs", "crash"]
    cause: str
    remedy: str
    in_plain_kernels: bool = False  # it lies outside the vector code, so no build avoids it


def kernel_faults(
    operator: Operator, stack_bytes: int, scratch_room: float
) -> Iterator[KernelFault]:
    """`scratch_room` is what the kernel can write from its scratch on, before it hits a tensor."""
    if (layer := convolution(operator)) and operator.operand(1).dtype == "int8":
        if layer.dilated:  # it runs in reference code
            return
        if layer.depthwise:
            yield from _depthwise(layer, stack_bytes)
        elif operator.operand(1).shape[3] != layer.channels:
            cause = "it is grouped, and esp-tflite-micro asserts that it is not"
            yield KernelFault("crash", cause, "Give each group a convolution of its own", True)
        else:
            yield from _standard(layer)
    elif on_int8(operator, "FULLY_CONNECTED") and operator.operand(1).dtype == "int8":
        units, depth = operator.operand(1, 2).shape
        yield from _dense(operator.outputs[0].elements > units, depth, units, stack_bytes)
    elif on_int8(operator, "SOFTMAX") and (shape := operator.operand(0).shape):
        yield from _softmax(operator.operand(0).elements > shape[-1], shape[-1], scratch_room)


def _standard(layer: Convolution) -> Iterator[KernelFault]:
    axes = layer.rows, layer.columns
    # With any leading padding, both ends of both axes get just the leading amount (esp-nn #31).
    short = layer.route is Route.PADDED and layer.leads and any(a.trail > a.lead for a in axes)
    # A window that overhangs by less than a stride passes for an inner one, as C rounds to zero.
    overhangs = layer.route is Route.GATHERED and all(map(_has_inner_window, axes))
    if short or (overhangs and any(axis.size < axis.kernel for axis in axes)):
        cause = f"its padding is uneven ({_padding(layer)}), and ESP-NN leaves out the end of it"
        yield KernelFault("wrong_outputs", cause, _PAD_FIRST)


def _has_inner_window(axis: Axis) -> bool:
    first = -(-axis.lead // axis.stride)
    last = int((axis.size - axis.kernel + axis.lead) / axis.stride)
    return first <= min(last, axis.outputs - 1)


def _depthwise(layer: Convolution, stack_bytes: int) -> Iterator[KernelFault]:
    route, rows = layer.route, layer.rows
    # The scratch is sized for the fast path, but such a layer takes the repacking one (esp-nn #30).
    lopsided = route is Route.DEPTHWISE_FAST and rows.lead != layer.columns.lead
    if lopsided or route is Route.DEPTHWISE_REPACKED:
        yield from _stack(round_up(layer.channels, 16), "channel", 12, stack_bytes)
    if lopsided:
        cause = f"its padding is uneven ({_padding(layer)}), so ESP-NN overruns its scratch buffer"
        yield KernelFault("wrong_outputs", cause, _PAD_FIRST)
    # Rows of padding are filled with the input's offset in place of zero. That is harmless for a
    # zero point of exactly 0, but the next calibration would change it.
    if route is Route.DEPTHWISE_BANDED and (rows.lead or rows.trail):
        cause = (
            "it is a large depthwise layer that is not 3×3, and ESP-NN pads such rows wrongly "
            f"above {BAND_WIDENED_BYTES // 2:,} inputs and weights ({layer.widened_bytes // 2:,})"
        )
        yield KernelFault("wrong_outputs", cause, _PAD_FIRST)


def _dense(several_rows: bool, depth: int, units: int, stack_bytes: int) -> Iterator[KernelFault]:
    if depth >= 16:
        yield from _stack(units, "output", 4, stack_bytes)
    # Rows off a 16-byte boundary go to code whose loads of 8 round the address down (esp-nn #34).
    if several_rows and depth > 8 and depth % 8:
        cause = f"it works on several rows of {depth} inputs, and ESP-NN misreads unaligned rows"
        remedy = f"Give it a multiple of 8 inputs, such as {round_up(depth, 8)}, {_PLAIN}"
        yield KernelFault("wrong_outputs", cause, remedy)
    if max(depth, units) > _LONGEST_ROW:
        cause = f"ESP-NN counts its {depth:,} inputs and {units:,} outputs in 16 bits"
        remedy = f"Pool first, or split the layer, so that neither is above {_LONGEST_ROW:,}"
        yield KernelFault("wrong_outputs", cause, remedy, True)


def _softmax(several_rows: bool, depth: int, scratch_room: float) -> Iterator[KernelFault]:
    if 4 * depth > scratch_room:
        cause = "its scratch is sized by the second axis and not the last, and overruns a tensor"
        yield KernelFault("wrong_outputs", cause, "Reshape its input to two axes")
    # A long row's maximum is found with loads of 16, which round the address down.
    if several_rows and depth >= 32 and depth % 16:
        cause = f"it works on several rows of {depth} values, and ESP-NN misreads unaligned rows"
        remedy = f"Give it a multiple of 16 values, such as {round_up(depth, 16)}, {_PLAIN}"
        yield KernelFault("wrong_outputs", cause, remedy)


def _stack(count: int, item: str, each: int, stack_bytes: int) -> Iterator[KernelFault]:
    if (needed := count * each + _STACK_IN_USE_BYTES) > stack_bytes:
        cause = (
            f"ESP-NN takes {each} bytes of stack for each {item}, {count * each:,} in all, and so "
            f"overflows the stack of {stack_bytes:,}"
        )
        remedy = (
            f"Build the firmware with CONFIG_ESP_MAIN_TASK_STACK_SIZE={round_up(needed, 4096)}, "
            "or split the layer"
        )
        yield KernelFault("crash", cause, remedy)


def _padding(layer: Convolution) -> str:
    rows, columns = layer.rows, layer.columns
    return f"{rows.lead} above, {rows.trail} below, {columns.lead} left, {columns.trail} right"
