"""What TFLite Micro's reference kernels refuse, or compute otherwise than LiteRT.

The tables and rules are read from the kernels' Prepare and Eval at commit 90b983c2. The tests hold
them to the tflite-micro wheel on seeded graphs.
"""

from collections.abc import Iterator
from math import inf, isclose

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType as Activation

from opjoule.graph.model import Operator, Shape, Tensor
from opjoule.runtimes.faults import Fault, Rules


def _by_operator(table: dict[str, str]) -> dict[str, list[str]]:
    return {name: key.split() for key, names in table.items() for name in names.split()}


_COMPARISONS = "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL"
_REDUCTIONS = "MEAN SUM REDUCE_ALL REDUCE_MAX REDUCE_MIN"
_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
_CONVOLUTIONS = "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV"
_ARITHMETIC = "ADD DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM MUL SQUARED_DIFFERENCE SUB"

# The types of an operator's data -> the operators that take just those. "" stands for any type.
_DATA_TYPES = _by_operator(
    {
        "float32": "CEIL COS EXP FLOOR FLOOR_DIV FLOOR_MOD L2_POOL_2D LOG NEG ROUND SIN SQRT "
        "SQUARE",
        "float32 int8": "ADD_N ARG_MAX ARG_MIN BATCH_TO_SPACE_ND CUMSUM DEPTH_TO_SPACE ELU "
        "EMBEDDING_LOOKUP GATHER GATHER_ND HARD_SWISH L2_NORMALIZATION LOG_SOFTMAX MIRROR_PAD "
        "REDUCE_MAX REDUCE_MIN RESIZE_BILINEAR SPACE_TO_BATCH_ND SPACE_TO_DEPTH SVDF",
        "float32 int8 int16": f"ABS AVERAGE_POOL_2D BATCH_MATMUL {_CONVOLUTIONS} EXPAND_DIMS "
        "FULLY_CONNECTED LEAKY_RELU LOGISTIC MAX_POOL_2D MEAN PRELU RELU RELU6 RSQRT "
        f"RESIZE_NEAREST_NEIGHBOR SELECT_V2 SOFTMAX SUM TANH TRANSPOSE {_LSTM}",
        "float32 int8 int32": "DIV FILL",
        "float32 int8 int16 int32": "ADD DYNAMIC_UPDATE_SLICE MUL PAD PADV2 SPLIT SPLIT_V "
        "SQUARED_DIFFERENCE SUB UNPACK",
        "float32 int8 int32 int64": "GREATER_EQUAL LESS LESS_EQUAL ZEROS_LIKE",
        "float32 int8 int16 int32 int64": "GREATER MAXIMUM MINIMUM PACK",
        "float32 int8 int16 int32 bool": "SLICE STRIDED_SLICE",
        "float32 int8 int16 int32 uint32 bool": "CAST",
        "float32 int8 int32 int64 bool": "EQUAL NOT_EQUAL",
        "float32 int8 int16 int32 int64 bool": "CONCATENATION",
        "float32 int8 uint8 int16 int32": "QUANTIZE",
        "float32 int8 uint8 int16 int32 int64 bool": "REVERSE_V2",
        "int8 uint8 int16": "DEQUANTIZE",
        "int32 int64": "BROADCAST_ARGS",
        "bool": "LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ALL",
        "": "ASSIGN_VARIABLE BROADCAST_TO CALL_ONCE IF READ_VARIABLE RESHAPE SHAPE SQUEEZE "
        "VAR_HANDLE WHILE",
    }
)
_DATA_INPUT = {"EMBEDDING_LOOKUP": 1, "FILL": 1, "SELECT_V2": 1, "SPLIT": 1, "TRANSPOSE_CONV": 2}
# The types that an output may have, where they are not just that of the data
_OUTPUT_TYPES = _by_operator(
    {
        "bool": _COMPARISONS,
        "int32": "ARG_MAX ARG_MIN SHAPE",
        "float32": "DEQUANTIZE",
        "float32 int8 int16 int32 uint32": "CAST",
    }
)
_CONVERSIONS = {
    ("QUANTIZE", "float32"): ["int8", "int16"],
    ("QUANTIZE", "int32"): ["int8", "int16"],
    ("QUANTIZE", "int16"): ["int8", "int16", "int32"],
    ("QUANTIZE", "int8"): ["int8", "uint8", "int16", "int32"],
    ("QUANTIZE", "uint8"): ["int8"],
    ("SOFTMAX", "int8"): ["int8", "int16"],
    ("EMBEDDING_LOOKUP", "int8"): ["int8", "float32"],
}
_SIZELESS_TYPES = ("string", "variant", "int2", "uint4", "float8_e4m3fn", "float8_e5m2")
_WEIGHT_TYPES = {"float32": ("float32",), "int8": ("int8", "int4"), "int16": ("int8",)}

_ANY_RANK = 6  # RuntimeShape::kMaxSmallSize
# The most axes -> the operators that take no more
_RANKS = _by_operator(
    {
        "4": "BATCH_TO_SPACE_ND L2_NORMALIZATION SPACE_TO_BATCH_ND STRIDED_SLICE",
        "5": "BATCH_MATMUL BROADCAST_TO PAD PADV2 SLICE TRANSPOSE",
    }
)
# The inputs that give sizes or axes -> the operators that need them on loading
_CONSTANT_INPUTS = _by_operator(
    {
        "0": "FILL SPLIT",
        "1": "BROADCAST_TO EXPAND_DIMS PAD PADV2 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TRANSPOSE",
        "2": "SPLIT_V",
        "1 2 3": "STRIDED_SLICE",
    }
)
# The inputs that give sizes, axes or indices -> the operators that read them as int32
_INT32_INPUTS = _by_operator(
    {
        "0": "EMBEDDING_LOOKUP",
        "1": f"ARG_MAX ARG_MIN CUMSUM EXPAND_DIMS GATHER GATHER_ND PAD PADV2 {_REDUCTIONS} "
        "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 TRANSPOSE",
        "1 2": "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND",
        "1 2 3": "STRIDED_SLICE",
    }
)
# (operator, the output's type) -> the one scale and zero point that its kernel writes in
_FIXED_OUTPUTS = {
    **{(name, "int8"): (2**-8, -128) for name in ("LOGISTIC", "SOFTMAX")},
    **{(name, "int8"): (2**-7, 0) for name in ("L2_NORMALIZATION", "TANH")},
    **{(name, "int16"): (2**-15, 0) for name in ("LOGISTIC", "SOFTMAX", "TANH")},
    ("LOG_SOFTMAX", "int8"): (2**-4, 127),
}
ACTIVATION_RANGES = {
    Activation.RELU: (0, inf),
    Activation.RELU_N1_TO_1: (-1, 1),
    Activation.RELU6: (0, 6),
}
_DETECTION = "TFLite_Detection_PostProcess"
_OTHER_CUSTOM = """CIRCULAR_BUFFER TFLM_DECODE SignalDelay SignalEnergy SignalFftAutoScale
    SignalFilterBank SignalFilterBankLog SignalFilterBankSpectralSubtraction SignalFramer
    SignalFilterBankSquareRoot SignalIrfft SignalOverlapAdd SignalPCAN SignalRfft SignalStacker
    SignalWindow"""

_CONVERT = "Convert the model to full INT8, with a representative data set, or to plain FP32"
_FIX_SHAPES = "Convert the model with a fixed input shape and a batch of 1"
_CALIBRATE = "Convert the trained model, with real inputs as its representative data set"
_OWN_LAYER = "Give the activation a layer of its own"
_TRY = "Try it with `opjoule measure --rig host-tflm`"
_RULES = Rules()


def fault(operator: Operator) -> Fault | None:
    """The first reason why TFLite Micro does not run an operator as LiteRT would."""
    name = operator.name
    if operator.custom and name in _OTHER_CUSTOM.split():
        cause = "it is a custom operator, whose rules and memory opjoule does not know"
        return Fault("unchecked", cause, _TRY)
    if operator.custom and name == _DETECTION:
        if any(tensor.dtype != "float32" for tensor in operator.operands):
            return Fault("refused", "it takes only float32", "Dequantise its inputs")
        return None
    if operator.custom or name not in _DATA_TYPES:
        return Fault("refused", "there is no kernel for it", f"Replace {name} with other layers")
    return _RULES.first_fault(operator)


def shape_fault(step: Operator) -> Fault | None:
    """TFLite Micro never resizes, so each run of a step must have the shapes that the file stores.

    A converter stores 1 for an open batch, even where time steps or blocks are folded into it.
    """
    for run, _ in step.runs:
        for output in run.outputs:
            if not output.certain:
                cause = "the size of its output depends on the data, and TFLite Micro never resizes"
                return Fault("unchecked", cause, _FIX_SHAPES)
            if _long_axes(output.shape) != _long_axes(output.stated) and not _resizes(run, output):
                stored, real = (_sizes(shape) for shape in (output.stated, output.shape))
                cause = f"its output is stored as {stored} but is {real}, and is never resized"
                return Fault("wrong_outputs", cause, _FIX_SHAPES)
    return None


def _resizes(operator: Operator, output: Tensor) -> bool:
    """A few other kernels also work out a shape, but its readers are still told the stored size."""
    return operator.name == "RESHAPE" and -1 in map(output.table.Shape, range(len(output.stated)))


def _long_axes(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def _sizes(shape: Shape) -> str:
    return "×".join(map(str, shape)) or "a scalar"


def data_of(operator: Operator) -> Tensor:
    return operator.operand(_DATA_INPUT.get(operator.name, 0))


def too_many_axes(operator: Operator, most: int) -> Iterator[Fault]:
    rank = max((len(tensor.shape) for tensor in (*operator.operands, *operator.outputs)), default=0)
    if rank > most:
        remedy = "Reshape around it to fewer axes. TimeDistributed over images adds one"
        yield Fault("refused", f"it works on {rank} axes, and takes at most {most}", remedy)


def _is_integer(operator: Operator) -> bool:
    return data_of(operator).dtype in ("int8", "int16")


# Types, storage and axes, for all operators


@_RULES.on(name for name, types in _DATA_TYPES.items() if types)
def _data_type(operator: Operator) -> Iterator[Fault]:
    types, dtype = _DATA_TYPES[operator.name], data_of(operator).dtype
    if dtype not in types:
        remedy = f"Replace {operator.name}, or keep it in {types[0]}"
        remedy = _CONVERT if dtype in ("uint8", "float16") else remedy
        yield Fault("refused", f"it does not take {dtype}, only {', '.join(types)}", remedy)


@_RULES.on([*(name for name, types in _DATA_TYPES.items() if types), "SHAPE"])
def _output_type(operator: Operator) -> Iterator[Fault]:
    name, dtype, result = operator.name, data_of(operator).dtype, operator.outputs[0].dtype
    types = _OUTPUT_TYPES.get(name) or _CONVERSIONS.get((name, dtype), [dtype])
    if result not in types:
        cause = f"its output is {result}, and from {dtype} it gives only {', '.join(types)}"
        remedy = "Ask for int32, as with output_type=tf.int32" if types == ["int32"] else _CONVERT
        yield Fault("refused", cause, remedy)


@_RULES.on(f"{_ARITHMETIC} {_COMPARISONS} ADD_N BATCH_MATMUL BROADCAST_ARGS CONCATENATION PACK")
def _one_type(operator: Operator) -> Iterator[Fault]:
    if len(types := sorted({tensor.dtype for tensor in operator.operands})) > 1:
        yield Fault("refused", f"it mixes {' and '.join(types)}", _CONVERT)


@_RULES.on(f"{_CONVOLUTIONS} FULLY_CONNECTED PRELU SVDF {_LSTM}")
def _no_hybrid(operator: Operator) -> Iterator[Fault]:
    dtype, weights = data_of(operator).dtype, operator.operand(2 if operator.name == _LSTM else 1)
    packable = operator.name in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
    if weights.dtype not in _WEIGHT_TYPES[dtype][: 1 + packable]:
        yield Fault("refused", f"it is hybrid, with {weights.dtype} weights on {dtype}", _CONVERT)


@_RULES.on(_DATA_TYPES)
def _storage(operator: Operator) -> Iterator[Fault]:
    for tensor in (*operator.operands, *operator.outputs):
        if tensor.dtype in _SIZELESS_TYPES:
            yield Fault("refused", f"it has a tensor of the type {tensor.dtype}", _CONVERT)
        if tensor.buffer is not None and tensor.table.Sparsity():
            cause = "its weights are sparse, and are read as if they were dense"
            yield Fault("wrong_outputs", cause, "Convert the model without EXPERIMENTAL_SPARSITY")
        if isinstance(tensor.buffer, tuple):
            cause = "its weights lie outside the flatbuffer, where they are not read"
            yield Fault("wrong_outputs", cause, "Convert the model with its buffers inside it")


@_RULES.on(_DATA_TYPES.keys() - {"CALL_ONCE", "GATHER", "IF", "PACK", "RESHAPE", "WHILE"})
def _rank(operator: Operator) -> Iterator[Fault]:
    yield from too_many_axes(operator, int(*_RANKS.get(operator.name, [_ANY_RANK])))


@_RULES.on(_CONSTANT_INPUTS)
def _constant_sizes(operator: Operator) -> Iterator[Fault]:
    if any(operator.operand(int(at)).buffer is None for at in _CONSTANT_INPUTS[operator.name]):
        yield Fault("refused", "its sizes or axes are computed, not stored", _FIX_SHAPES)


@_RULES.on(_INT32_INPUTS)
def _int32_indices(operator: Operator) -> Iterator[Fault]:
    for at in _INT32_INPUTS[operator.name]:
        if (dtype := operator.operand(int(at)).dtype) != "int32":
            yield Fault("refused", f"its sizes or indices are {dtype}", "Cast them to int32")


# Scales and zero points


@_RULES.on("ABS BATCH_MATMUL CONCATENATION LOGISTIC MUL RELU RSQRT SOFTMAX SQUARED_DIFFERENCE TANH")
def symmetric_int16(operator: Operator) -> Iterator[Fault]:
    tensors = (*operator.operands, *operator.outputs)
    if data_of(operator).dtype == "int16" and any(tensor.zero_point for tensor in tensors):
        yield Fault("refused", "its int16 values have a zero point other than 0", _CONVERT)


@_RULES.on("AVERAGE_POOL_2D MAX_POOL_2D REDUCE_MAX REDUCE_MIN CONCATENATION ADD_N PADV2")
def _one_scale(operator: Operator) -> Iterator[Fault]:
    """These do not rescale. ADD_N does, but only its sum."""
    name, first = operator.name, data_of(operator)
    if not _is_integer(operator) or (name, first.dtype) == ("CONCATENATION", "int16"):
        return
    tensors = [tensor for tensor in operator.operands if tensor.dtype == first.dtype]
    tensors = tensors[name == "PADV2" :] + [*operator.outputs] * (name != "ADD_N")
    slack = 1e-6 if "POOL" in name else 0
    if np.ptp([t.scale for t in tensors]) > slack or len({t.zero_point for t in tensors}) > 1:
        remedy = "Convert the model with TensorFlow's converter, which gives them one"
        yield Fault("refused", "its tensors differ in scale or zero point", remedy)


@_RULES.on({name for name, _ in _FIXED_OUTPUTS})
def _fixed_output(operator: Operator) -> Iterator[Fault]:
    output, dtype = operator.outputs[0], data_of(operator).dtype
    widens = dtype != output.dtype  # a softmax may, and then uses all of int16
    fixed = (2**-16, -(2**15)) if widens else _FIXED_OUTPUTS.get((operator.name, dtype))
    slack = 1e-3 * (output.dtype == "int16" or "SOFTMAX" not in operator.name)
    if not fixed:
        return
    scale, zero_point = fixed
    if zero_point != output.zero_point or not isclose(scale, output.scale, rel_tol=slack):
        cause = f"its output must have the scale 1/{1 / scale:.0f} and the zero point {zero_point}"
        yield Fault("wrong_outputs", cause, _CONVERT)


def _scale_fault(cause: str) -> Fault:
    return Fault("crash", f"{cause}, as in an untrained or badly calibrated network", _CALIBRATE)


@_RULES.on("SOFTMAX LOG_SOFTMAX")
def _softmax_scale(operator: Operator) -> Iterator[Fault]:
    """The input is scaled to 26 fractional bits, by a multiplier that must be above 1."""
    data = data_of(operator)
    multiplier = operator.option("Beta", 1.0) * data.scale * 2**26
    if data.dtype == "int8" and multiplier <= 1:
        yield _scale_fault(f"its input's scale of {data.scale:.2g} is too small")


@_RULES.on("ADD SUB ADD_N CUMSUM")
def _sum_scale(operator: Operator) -> Iterator[Fault]:
    """A sum has 20 more bits, or 15 in int16, and the multiplier back must be below 1."""
    if _is_integer(operator):
        largest, output = max(tensor.scale for tensor in operator.operands), operator.outputs[0]
        terms = operator.operands[: 1 if operator.name == "CUMSUM" else None]
        bits = 15 if output.dtype == "int16" else 20
        if not all(term.scale for term in terms) or 2 * largest >= 2**bits * output.scale:
            yield _scale_fault("its output's scale is far below its inputs'")


@_RULES.on(_COMPARISONS)
def _comparison_scale(operator: Operator) -> Iterator[Fault]:
    if data_of(operator).dtype == "int8" and not all(0 < t.scale < 1 for t in operator.operands):
        yield Fault("crash", "it compares int8 only at scales below 1", "Compare in float32")


@_RULES.on("GREATER")
def _greater_int16(operator: Operator) -> Iterator[Fault]:
    if data_of(operator).dtype == "int16":
        yield Fault("wrong_outputs", "it sets up its scales only for int8", "Compare in float32")


@_RULES.on("LOGISTIC TANH")
def _curve_scale(operator: Operator) -> Iterator[Fault]:
    """Inputs from a whole number of steps on give the curve's limit, however far it still is."""
    if (data := data_of(operator)).dtype == "int8" and data.scale >= 4:
        cause = f"its input's scale of {data.scale:.2g} is too coarse for the curve"
        yield Fault("wrong_outputs", cause, _CALIBRATE)


@_RULES.on("CONV_2D FULLY_CONNECTED TRANSPOSE_CONV")
def _int32_bias_in_int16(operator: Operator) -> Iterator[Fault]:
    narrow = any(bias and bias.dtype == "int32" for bias in operator.inputs[2:])
    if data_of(operator).dtype == "int16" and narrow:
        if operator.name == "TRANSPOSE_CONV":
            yield Fault("wrong_outputs", "its int32 bias is read as int64", "Give it an int64 bias")
        if not operator.option("QuantizedBiasType", 0):
            yield Fault("unchecked", "its options do not tell LiteRT that its bias is int32", _TRY)


@_RULES.on(f"ADD DIV MUL SUB FULLY_CONNECTED {_CONVOLUTIONS}")
def _activation(operator: Operator) -> Iterator[Fault]:
    activation, output = operator.option("FusedActivationFunction", 0), operator.outputs[0]
    if activation and (operator.name, output.dtype) == ("ADD", "int32"):
        yield Fault("wrong_outputs", "it ignores its activation in int32", _OWN_LAYER)
    _, bound = ACTIVATION_RANGES.get(activation, (0, 0))
    if _is_integer(operator) and 2**31 * output.scale < bound < inf:
        yield _scale_fault("its activation's bound overflows at its output's scale")


@_RULES.on("HARD_SWISH")
def _hard_swish_scale(operator: Operator) -> Iterator[Fault]:
    if _is_integer(operator) and data_of(operator).scale >= 128 * operator.outputs[0].scale:
        yield _scale_fault("its output's scale is far below its input's")


@_RULES.on("RSQRT")
def _rsqrt_scale(operator: Operator) -> Iterator[Fault]:
    scales = abs(data_of(operator).scale) ** 0.5 * operator.outputs[0].scale
    if _is_integer(operator) and 0 < scales < 2**-31:
        yield _scale_fault("its multiplier overflows at its scales")


@_RULES.on("RELU6")
def _relu6_scale(operator: Operator) -> Iterator[Fault]:
    """The kernel clamps the stored integers, and never looks at the output's scale."""
    if not _is_integer(operator):
        return
    data, output = data_of(operator), operator.outputs[0]
    if data.scale * 2**31 < 6:
        yield _scale_fault("its bound of 6 overflows at its input's scale")
    most = np.iinfo(data.dtype).max
    for written in (data.zero_point, min(data.zero_point + 6 / data.scale, most)):
        due = output.zero_point + (written - data.zero_point) * data.scale / (output.scale or 1)
        if abs(written - due) > 1:
            remedy = "Put it straight after a convolution or a dense layer"
            yield Fault("wrong_outputs", "its output has another scale, which it ignores", remedy)


@_RULES.on("FULLY_CONNECTED")
def _dense_scales(operator: Operator) -> Iterator[Fault]:
    if not _is_integer(operator):
        return
    data, weights, bias = operator.operand(0), operator.operand(1), (*operator.inputs, None)[2]
    if len(weights.scales) > 1:
        if weights.dtype == "int4":
            yield Fault("refused", "its int4 weights have a scale for each output", _CONVERT)
    elif weights.zero_point:
        yield Fault("crash", "its weights have a zero point other than 0", _CONVERT)
    elif bias and abs(data.scale * weights.scale - bias.scale) > 0.02 * operator.outputs[0].scale:
        yield Fault("refused", "its bias is not at its input's scale times its weights'", _CONVERT)


@_RULES.on(f"{_CONVOLUTIONS} QUANTIZE")
def _has_scales(operator: Operator) -> Iterator[Fault]:
    needed = operator.outputs
    if operator.name != "QUANTIZE":
        needed = [data_of(operator), operator.operand(1)] if _is_integer(operator) else []
    if not all(tensor.scale for tensor in needed):
        yield Fault("refused", "its integers have no scale", _CONVERT)


# Single operators


@_RULES.on("CONCATENATION")
def _concatenation(operator: Operator) -> Iterator[Fault]:
    if (count := len(operator.inputs)) > 10:
        yield Fault("refused", f"it joins {count} tensors, and takes at most 10", "Join in steps")


@_RULES.on("CONCATENATION L2_NORMALIZATION")
def _no_activation(operator: Operator) -> Iterator[Fault]:
    if operator.option("FusedActivationFunction", 0):
        yield Fault("refused", "it has a fused activation", _OWN_LAYER)


@_RULES.on("STRIDED_SLICE")
def _strided_slice(operator: Operator) -> Iterator[Fault]:
    masked = operator.option("EllipsisMask", 0) or operator.option("NewAxisMask", 0)
    short = operator.operand(1).elements != len(data_of(operator).shape)
    if masked or short or operator.option("Offset", False):
        cause = "it knows no ellipsis, new axis or offset, and needs bounds for every axis"
        yield Fault("wrong_outputs", cause, "Slice each axis by name, and reshape afterwards")


@_RULES.on("TRANSPOSE")
def _transpose(operator: Operator) -> Iterator[Fault]:
    if min(operator.integers(1), default=0) < 0:
        yield Fault("refused", "it counts an axis from the end", "Count its axes from 0")


@_RULES.on("REVERSE_V2")
def _reverse(operator: Operator) -> Iterator[Fault]:
    if operator.operand(1).values is not None:
        axes = [axis % len(data_of(operator).shape) for axis in operator.integers(1)]
        if axes and max(axes) - min(axes) >= len(axes):
            yield Fault("refused", "its axes are not neighbours", "Reverse one axis at a time")


@_RULES.on("RESIZE_BILINEAR")
def _resize(operator: Operator) -> Iterator[Fault]:
    if operator.option("AlignCorners", False) and operator.option("HalfPixelCenters", False):
        yield Fault("refused", "it aligns both corners and pixels' centres", "Choose one of them")


@_RULES.on("SPACE_TO_BATCH_ND")
def _space_to_batch(operator: Operator) -> Iterator[Fault]:
    """The kernel never sets the value that it pads with."""
    margins = operator.operand(2).values
    if operator.outputs[0].zero_point and (margins is None or margins.any()):
        cause = "it pads with the integer 0, and not with the zero point"
        remedy = f"{_FIX_SHAPES}, which lets a dilated convolution do without it"
        yield Fault("wrong_outputs", cause, remedy)


@_RULES.on("DEPTHWISE_CONV_2D")
def _depth_multiplier(operator: Operator) -> Iterator[Fault]:
    stored, channels = operator.option("DepthMultiplier", 0), operator.operand(0, 4).shape[3]
    if stored * channels != operator.operand(1, 4).shape[3]:
        cause = f"its stored depth multiplier of {stored} is not that of its weights"
        yield Fault("crash", cause, "Convert the model with TensorFlow's converter")


@_RULES.on(_LSTM)
def _lstm(operator: Operator) -> Iterator[Fault]:
    present = {at for at, tensor in enumerate(operator.inputs) if tensor}
    if len(operator.inputs) != 24 or present != {*range(9), *range(12, 16), 18, 19}:
        cause = "it must have four gates and 24 inputs, with no peepholes, projection or layer norm"
        yield Fault("refused", cause, "Use Keras's plain LSTM, and today's converter")
    if operator.option("FusedActivationFunction", 0) != Activation.TANH:
        yield Fault("wrong_outputs", "its activation is not tanh", "Use tanh")
    if any(tensor.elements for tensor in operator.intermediates):
        yield Fault("refused", "its intermediate tensors are not empty", "Use today's converter")


@_RULES.on("DEPTHWISE_CONV_2D SVDF")
def _bias_left_out(operator: Operator) -> Iterator[Fault]:
    if None in operator.inputs:
        yield Fault("crash", "its bias is marked as left out", "Give it one")


@_RULES.on("PRELU")
def _prelu(operator: Operator) -> Iterator[Fault]:
    if not _is_integer(operator):
        yield from too_many_axes(operator, 4)


@_RULES.on("SLICE")
def _slice(operator: Operator) -> Iterator[Fault]:
    if operator.operand(1).dtype != operator.operand(2).dtype:
        yield Fault("wrong_outputs", "its starts and sizes differ in type", "Cast them to int32")
