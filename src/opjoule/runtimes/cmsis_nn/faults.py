"""What CMSIS-NN's kernels refuse or get wrong, where TFLite Micro's reference kernels do not.

Each rule is read from the source of the versions that paths.py names.
"""

from collections.abc import Iterator

from opjoule.graph.model import Operator
from opjoule.runtimes.cmsis_nn.memory import rolling_buffer_bytes
from opjoule.runtimes.cmsis_nn.paths import kernel
from opjoule.runtimes.faults import Fault, Rules
from opjoule.runtimes.layers import layer_of
from opjoule.runtimes.tflm.faults import data_of, symmetric_int16, too_many_axes
from opjoule.runtimes.tflm.kernels import transposed

_RULES = Rules()
fault = _RULES.first_fault

_RULES.on("ADD CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED")(symmetric_int16)


@_RULES.on("BATCH_MATMUL FULLY_CONNECTED MAXIMUM MINIMUM PAD PADV2 TRANSPOSE")
def _four_axes(operator: Operator) -> Iterator[Fault]:
    if operator.name == "FULLY_CONNECTED" and len(operator.outputs[0].shape) in (2, 3, 4):
        return  # its input's axes do not matter
    if data_of(operator).dtype == "int8" or operator.name in ("BATCH_MATMUL", "FULLY_CONNECTED"):
        yield from too_many_axes(operator, 4)


@_RULES.on("FULLY_CONNECTED")
def _dense(operator: Operator) -> Iterator[Fault]:
    if len(operator.outputs[0].shape) < 2:
        yield Fault("crash", "its output has only one axis", "Give the model a batch of 1")
    if data_of(operator).dtype == "int16" and len(operator.operand(1).scales) > 1:
        remedy = "Convert with _experimental_disable_per_channel_quantization_for_dense_layers"
        yield Fault("refused", "it is INT16 and has a scale for each output", remedy)


@_RULES.on("TRANSPOSE_CONV")
def _transposed_convolution(operator: Operator) -> Iterator[Fault]:
    layer = layer_of(operator)
    if kernel(layer, dsp=True) != "arm_transpose_conv_s8":
        return
    rows = transposed(layer).rows
    remedy = "Use a kernel as large as the stride, or over 16 input channels at a stride up to 2"
    if rows.lead % rows.stride:  # CMSIS-NN's issue 230, mended in 4a8f5b5d
        cause = f"its padding of {rows.lead} above is no multiple of its stride, so rows slip"
        yield Fault("wrong_outputs", cause, remedy)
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
