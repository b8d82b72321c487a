"""What CMSIS-NN's kernels refuse or get wrong, where TFLite Micro's reference kernels do not.

Each rule is read from the source of the versions that paths.py names, in a release build: with
assertions on, a per-tensor dense layer over several rows can also trip one that is mistaken.
"""

from collections.abc import Iterator

import numpy as np

from opjoule.graph.model import Operator
from opjoule.runtimes.cmsis_nn.memory import rolling_buffer_bytes
from opjoule.runtimes.cmsis_nn.paths import kernel
from opjoule.runtimes.faults import Fault, Rules
from opjoule.runtimes.layers import layer_of
from opjoule.runtimes.tflm.faults import ACTIVATION_RANGES, data_of, symmetric_int16, too_many_axes
from opjoule.runtimes.tflm.kernels import transposed

_RULES = Rules()
fault = _RULES.first_fault

_RULES.on("ADD CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED")(symmetric_int16)


@_RULES.on("BATCH_MATMUL MAXIMUM MINIMUM PAD PADV2 TRANSPOSE")
def _four_axes(operator: Operator) -> Iterator[Fault]:
    if data_of(operator).dtype == "int8" or operator.name not in ("PAD", "PADV2", "TRANSPOSE"):
        yield from too_many_axes(operator, 4)


@_RULES.on("MAXIMUM MINIMUM")
def _one_value_a_row(operator: Operator) -> Iterator[Fault]:
    """The broadcast steps twice through an operand that has one value for each row."""
    planes = [(1, 1, 1, *tensor.shape)[-3:] for tensor in operator.operands]
    by_row = any(height > 1 == width == channels for height, width, channels in planes)
    if data_of(operator).dtype == "int8" and by_row and any(plane[1] > 1 for plane in planes):
        remedy = "Broadcast that operand in a layer of its own"
        yield Fault("wrong_outputs", "one operand has a single value for each row", remedy)


@_RULES.on("CONV_2D")
def _grouped(operator: Operator) -> Iterator[Fault]:
    data, weights = operator.operand(0, 4), operator.operand(1, 4)
    if data.dtype == "int16" and data.shape[3] != weights.shape[3]:
        yield Fault("wrong_outputs", "it is grouped and INT16", "Give each group its own layer")


@_RULES.on("DEPTHWISE_CONV_2D TRANSPOSE_CONV")
def _needs_a_bias(operator: Operator) -> Iterator[Fault]:
    dtype, at = ("int16", 3) if operator.name == "TRANSPOSE_CONV" else ("float32", 2)
    if data_of(operator).dtype == dtype and not any(operator.inputs[at:]):
        yield Fault("crash", f"it has no bias, which it reads in {dtype}", "Give it one")


@_RULES.on("FULLY_CONNECTED")
def _dense(operator: Operator) -> Iterator[Fault]:
    if not 2 <= (rank := len(operator.outputs[0].shape)) <= 4:
        yield Fault("crash", f"its output has {rank} axes, not 2 to 4", "Reshape its input to two")
    if data_of(operator).dtype == "int16" and len(operator.operand(1).scales) > 1:
        remedy = "Convert with _experimental_disable_per_channel_quantization_for_dense_layers"
        yield Fault("refused", "it is INT16 and has a scale for each output", remedy)


@_RULES.on("TRANSPOSE_CONV")
def _ignored_activation(operator: Operator) -> Iterator[Fault]:
    """That is harmless where the output's integers span no more than the activation lets by."""
    output, activation = operator.outputs[0], operator.option("FusedActivationFunction", 0)
    if output.dtype != "float32" and activation in ACTIVATION_RANGES:
        limits, (low, high) = np.iinfo(output.dtype), ACTIVATION_RANGES[activation]
        least, most = (output.scale * (end - output.zero_point) for end in (limits.min, limits.max))
        if least < low - output.scale or most > high + output.scale:
            remedy = "Give the activation a layer of its own"
            yield Fault("wrong_outputs", "its fused activation is ignored", remedy)


@_RULES.on("TRANSPOSE_CONV")
def _transposed_convolution(operator: Operator) -> Iterator[Fault]:
    layer = layer_of(operator)
    if kernel(layer, dsp=True) != "arm_transpose_conv_s8":
        return
    rows = transposed(layer).rows
    remedy = "Use a kernel as large as the stride, or over 16 input channels at a stride up to 2"
    # CMSIS-NN's issue 230, mended in 4a8f5b5d
    if rows.lead % rows.stride or rows.lead > rows.outputs * rows.stride:
        cause = f"its rows slip, as {rows.lead} of padding above is no whole number of input rows"
        yield Fault("wrong_outputs", cause, remedy)
    if rows.outputs * rows.stride - rows.lead > rows.size:
        yield Fault("wrong_outputs", "it writes more rows than its output has", remedy)
    if rolling_buffer_bytes(layer, layer.stride[1]) > rolling_buffer_bytes(layer, layer.stride[0]):
        yield Fault("wrong_outputs", "its scratch is sized by the wrong stride", remedy)


@_RULES.on("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _lstm(operator: Operator) -> Iterator[Fault]:
    data = data_of(operator)
    if data.dtype == "float32":
        return
    remedy = "Build TFLite Micro with its reference LSTM, or keep the layer in FP32"
    if not operator.option("CellClip", 0) > 0:
        yield Fault("wrong_outputs", "a cell clip of 0, which means none, clips all to 0", remedy)
    if data.shape[0 if operator.option("TimeMajor", False) else 1] == 1:
        cause = "it takes one step at a time, and its state is lost between invocations"
        yield Fault("wrong_outputs", cause, remedy)
