"""The loops of TFLite Micro's reference kernels, which every library falls back on.

This follows tensorflow/lite/kernels/internal/reference at commit 90b983c2.
"""

from collections.abc import Callable
from math import prod

from opjoule.runtimes.layers import REDUCTIONS, Layer
from opjoule.runtimes.work import Amounts, Sliding, Work, added, copies, dense_sizes, loop, nested

_WEIGHTS_FOR = {"float32": ("float32",), "int8": ("int8", "int4"), "int16": ("int8",)}
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV", "SVDF")
_BINARY = ("ADD", "SUB", "MUL", "PRELU", "SQUARED_DIFFERENCE")
LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def work(layer: Layer) -> Work | None:
    """None for an operator that has no kernel, or whose loops are not counted here."""
    name = f"reference_{layer.operator.lower()}"
    if move := _MOVES.get(layer.operator):  # one template serves every type
        return Work(name, move(layer))
    if layer.flips_sign:
        return Work(f"{name}_sign", _flat(layer))
    count = _ARITHMETIC.get(layer.operator)
    if count is None or is_hybrid(layer):
        return None
    if layer.operator in _BINARY and broadcasts(layer):
        name, count = f"{name}_broadcast", _broadcast
    elif _is_float_image_mean(layer):
        name, count = f"{name}_of_image", _image_mean
    types = "_".join(dict.fromkeys((layer.data.dtype, layer.output.dtype)))
    return Work(f"{name}_{types}", count(layer), passes(layer), unpacking(layer))


def is_hybrid(layer: Layer) -> bool:
    """Whether its weights are of a type that no kernel takes with its data."""
    if layer.operator not in _WEIGHTED and layer.operator != LSTM:
        return False
    weights = layer.operand(2 if layer.operator == LSTM else 1)
    return weights.dtype not in _WEIGHTS_FOR.get(layer.data.dtype, ())


def unpacking(layer: Layer) -> str:
    packed = any(operand and operand.dtype == "int4" for operand in layer.inputs)
    return "its 4-bit weights are priced as 8-bit ones" * packed


def broadcasts(layer: Layer) -> bool:
    return layer.operand(0).elements != layer.output.elements or (
        layer.operand(1).elements != layer.output.elements
    )


def passes(layer: Layer) -> int:
    """Weights are read through for each position of an image, or each row."""
    if layer.operator == "TRANSPOSE_CONV":
        return prod(layer.data.shape[:-1])
    with_weights = layer.operator in (*_WEIGHTED, LSTM, "BATCH_MATMUL")
    return prod(layer.output.shape[:-1]) if with_weights else 1


def _convolution(layer: Layer) -> Amounts:
    conv, depth = Sliding.of(layer), layer.operand(1).shape[3]
    macs = conv.taps_inside * conv.filters * depth
    return {"place": conv.places, **conv.whole("output", conv.filters), "mac": macs}


def _depthwise(layer: Layer) -> Amounts:
    conv = Sliding.of(layer)
    return {"channel": conv.places * conv.channels, **conv.whole("output", conv.filters)}


def transposed(layer: Layer) -> Sliding:
    """The convolution that a TRANSPOSE_CONV runs backwards."""
    return Sliding.between(layer.output.shape, layer.data.shape, layer)


def _transposed_convolution(layer: Layer) -> Amounts:
    conv = transposed(layer)
    return {
        "output": layer.output.elements,
        "test": conv.places * conv.taps * conv.filters * conv.channels,
        "tap": conv.places * conv.taps * conv.filters,
        "mac": conv.taps_inside * conv.filters * conv.channels,
    }


def _dense(layer: Layer) -> Amounts:
    rows, units, depth = dense_sizes(layer)
    per_channel = rows * units * layer.per_channel
    return {"row": rows, **loop("output", rows * units, depth, 1), "own_scale": per_channel}


def matmul_depth(layer: Layer) -> int:
    return layer.data.shape[-2 if layer.adjoint_x else -1]


def matmul_transposes(layer: Layer) -> Amounts:
    """BATCH_MATMUL wants its right side transposed, and does that only once for a constant."""
    left, right = layer.operand(0), layer.operand(1)
    turned = [left] * layer.adjoint_x + [right] * (not layer.adjoint_y and not right.constant)
    return {
        "transpose": len(turned),
        "transpose_row": sum(side.elements // side.shape[-2] for side in turned),
        "transpose_value": sum(side.elements for side in turned),
    }


def _batch_matmul(layer: Layer) -> Amounts:
    outputs = loop("output", layer.output.elements, matmul_depth(layer), 1)
    return {"row": prod(layer.output.shape[:-1]), **outputs, **matmul_transposes(layer)}


def _lstm(layer: Layer) -> Amounts:
    """Each of four gates is a dense layer on the input and another on the last output."""
    steps, units = prod(layer.output.shape[:-1]), layer.output.shape[-1]
    macs = 4 * steps * units * (layer.data.shape[-1] + units)
    if layer.data.dtype == "float32":
        return {"step": steps, "unit": steps * units, "mac": macs}
    # In a dense layer's terms, as none was emulated: a unit rescales eight sums and three products.
    return {"row": 8 * steps, "output": 11 * steps * units, "output_by1": macs}


def svdf(layer: Layer) -> Amounts:
    filters, depth = layer.operand(1).shape
    features = loop("filter", layer.data.shape[0] * filters, depth, 1)
    return {**features, "state": layer.operand(4).elements}


def _pool(layer: Layer) -> Amounts:
    pool = Sliding.of(layer)
    return {"place": pool.places, **pool.clipped("output", pool.channels)}


def _reduction(layer: Layer) -> Amounts:
    """For each value read, every axis of its index is looked for among the reduced ones."""
    shape, read = layer.data.shape, layer.data.elements
    axes = [axis % len(shape) for axis in layer.operand(1).values]
    compares = sum(axes.index(at) + 1 if at in axes else len(axes) for at in range(len(shape)))
    return {
        "value": read,
        "row": prod(shape[:-1]),
        "axis": read * len(shape),
        "compare": read * compares,
        "output": layer.output.elements,
    }


def _is_float_image_mean(layer: Layer) -> bool:
    """Whether it averages over height and width and keeps those axes, which has a plain loop."""
    if layer.operator != "MEAN" or layer.data.dtype != "float32":
        return False
    return len(layer.output.shape) == 4 and sorted(layer.operand(1).values) == [1, 2]


def _image_mean(layer: Layer) -> Amounts:
    return {"value": layer.data.elements, "output": layer.output.elements}


def _flat(layer: Layer) -> Amounts:
    return {"value": layer.output.elements}


def _broadcast(layer: Layer) -> Amounts:
    """Some kernels have a loop for each axis. Others fuse the last axes that broadcast alike."""
    shape = layer.output.shape
    left, right = ((1,) * len(shape) + layer.operand(side).shape for side in (0, 1))
    fused, inner = 1, None
    for size, *sides in zip(shape[::-1], left[::-1], right[::-1], strict=False):
        if size > 1:
            stretched = [side == 1 for side in sides]
            if stretched != (inner := inner or stretched):
                break
            fused *= size
    paired = layer.output.elements * (not any(inner or ()))  # neither side stays in a register
    return {**nested(shape), "fused_row": layer.output.elements // fused, "paired_value": paired}


def softmax(layer: Layer) -> Amounts:
    return {"value": layer.output.elements, "row": prod(layer.output.shape[:-1])}


def _pad(layer: Layer) -> Amounts:
    return {**nested(layer.output.shape), "read": layer.data.elements}


def _copy(layer: Layer) -> Amounts:
    return {"byte": layer.data.bytes}


def _look_up(_: Layer) -> Amounts:
    return {}


def _each_value(layer: Layer) -> Amounts:
    return nested(layer.output.shape)


def _concatenation(layer: Layer) -> Amounts:
    outer = prod(layer.output.shape[: layer.axis])
    parts = [copies("copy", outer, part.bytes // outer) for part in layer.inputs if part]
    return added({"part": len(parts)}, *parts)


def _pack(layer: Layer) -> Amounts:
    return _interleaved(len(layer.inputs), layer.output.shape, layer.axis)


def _unpack(layer: Layer) -> Amounts:
    return _interleaved(len(layer.outputs), layer.data.shape, layer.axis)


def _split(layer: Layer) -> Amounts:
    (axis,) = layer.operand(0).values
    return _interleaved(len(layer.outputs), layer.data.shape, axis)


def _interleaved(parts: int, whole: tuple[int, ...], axis: int) -> Amounts:
    return {"part": parts, "row": parts * prod(whole[:axis]), "value": prod(whole)}


def _strided_slice(layer: Layer) -> Amounts:
    """A row is copied at once, unless the last axis has a stride."""
    shape = layer.output.shape or (1,)
    rows, strided = prod(shape[:-1]), layer.operand(3).values[-1:] != (1,)
    amounts = {"plane": prod(shape[:-2]), "row": rows}
    if strided:
        return {**amounts, "value": layer.output.elements}
    return {**amounts, **copies("copy", rows, layer.output.bytes // rows)}


def _resize_nearest(layer: Layer) -> Amounts:
    places = prod(layer.output.shape[:-1])
    return copies("copy", places, layer.output.bytes // places)


_UNARY = "DEQUANTIZE ELU HARD_SWISH LEAKY_RELU LOGISTIC NEG QUANTIZE RELU RELU6 RSQRT TANH"
_ARITHMETIC: dict[str, Callable[[Layer], Amounts]] = {
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _depthwise,
    "TRANSPOSE_CONV": _transposed_convolution,
    "FULLY_CONNECTED": _dense,
    "BATCH_MATMUL": _batch_matmul,
    LSTM: _lstm,
    "SVDF": svdf,
    "AVERAGE_POOL_2D": _pool,
    "MAX_POOL_2D": _pool,
    "SOFTMAX": softmax,
    "RESIZE_BILINEAR": _each_value,
    "PAD": _pad,
    "PADV2": _pad,
    **dict.fromkeys(REDUCTIONS, _reduction),
    **dict.fromkeys((*_UNARY.split(), *_BINARY), _flat),
}
_MOVES: dict[str, Callable[[Layer], Amounts]] = {
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "READ_VARIABLE", "ASSIGN_VARIABLE"), _copy),
    **dict.fromkeys(("SHAPE", "VAR_HANDLE", "CALL_ONCE"), _look_up),
    **dict.fromkeys(("SLICE", "TRANSPOSE"), _each_value),
    "EXPAND_DIMS": _flat,
    "CONCATENATION": _concatenation,
    "PACK": _pack,
    "UNPACK": _unpack,
    "SPLIT": _split,
    "STRIDED_SLICE": _strided_slice,
    "RESIZE_NEAREST_NEIGHBOR": _resize_nearest,
}
