"""The loops of TFLite Micro's reference kernels, which every library falls back on.

This follows tensorflow/lite/kernels/internal/reference at commit 90b983c2.
"""

from math import prod

from opjoule.runtimes.layers import REDUCTIONS, Layer
from opjoule.runtimes.work import Amounts, Sliding, Work, added, copies, dense_sizes, loop, nested

_WEIGHTS_FOR = {"float32": ("float32",), "int8": ("int8", "int4"), "int16": ("int8",)}
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV", "SVDF")
_UNARY = (
    *("DEQUANTIZE", "ELU", "HARD_SWISH", "LEAKY_RELU", "LOGISTIC", "NEG", "QUANTIZE"),
    *("RELU", "RELU6", "RSQRT", "TANH"),
)
_BINARY = ("ADD", "SUB", "MUL", "PRELU", "SQUARED_DIFFERENCE")
LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def work(layer: Layer) -> Work | None:
    """None for an operator that has no kernel, or whose loops are not counted here."""
    name = f"reference_{layer.operator.lower()}"
    if (amounts := _move(layer)) is not None:  # one template serves every type
        return Work(name, amounts)
    if layer.flips_sign:
        return Work(f"{name}_sign", {"value": layer.output.elements})
    if layer.operator in _BINARY and broadcasts(layer):
        name, amounts = f"{name}_broadcast", _broadcast(layer)
    elif (layer.operator, layer.data.dtype) == ("MEAN", "float32") and _keeps_an_image(layer):
        name = f"{name}_of_image"
        amounts = {"value": layer.data.elements, "output": layer.output.elements}
    elif is_hybrid(layer) or (amounts := arithmetic(layer)) is None:
        return None
    types = "_".join(dict.fromkeys((layer.data.dtype, layer.output.dtype)))
    return Work(f"{name}_{types}", amounts, passes(layer), unpacking(layer))


def arithmetic(layer: Layer) -> Amounts | None:
    """The loops of an operator that computes."""
    match layer.operator:
        case "CONV_2D":
            conv = Sliding.of(layer)
            macs = conv.taps_inside * conv.filters * layer.operand(1).shape[3]
            return {"place": conv.places, **conv.whole("output", conv.filters), "mac": macs}
        case "DEPTHWISE_CONV_2D":
            conv = Sliding.of(layer)
            return {"channel": conv.places * conv.channels, **conv.whole("output", conv.filters)}
        case "TRANSPOSE_CONV":
            return _transposed_convolution(layer)
        case "FULLY_CONNECTED":
            rows, units, depth = dense_sizes(layer)
            own_scales = rows * units * layer.per_channel
            return {"row": rows, **loop("output", rows * units, depth, 1), "own_scale": own_scales}
        case "BATCH_MATMUL":
            outputs = loop("output", layer.output.elements, matmul_depth(layer), 1)
            return {"row": prod(layer.output.shape[:-1]), **outputs, **matmul_transposes(layer)}
        case "UNIDIRECTIONAL_SEQUENCE_LSTM":
            return _lstm(layer)
        case "SVDF":
            filters, depth = layer.operand(1).shape
            features = loop("filter", layer.data.shape[0] * filters, depth, 1)
            return {**features, "state": layer.operand(4).elements}
        case "AVERAGE_POOL_2D" | "MAX_POOL_2D":
            pool = Sliding.of(layer)
            return {"place": pool.places, **pool.clipped("output", pool.channels)}
        case "SOFTMAX":
            return softmax(layer)
        case "RESIZE_BILINEAR":
            return nested(layer.output.shape)
        case "PAD" | "PADV2":
            return {**nested(layer.output.shape), "read": layer.data.elements}
    if layer.operator in REDUCTIONS:
        return _reduction(layer)
    return {"value": layer.output.elements} if layer.operator in (*_UNARY, *_BINARY) else None


def _move(layer: Layer) -> Amounts | None:
    """The loops of an operator that only names or moves data."""
    match layer.operator:
        case "SHAPE" | "VAR_HANDLE" | "CALL_ONCE":
            return {}
        case "RESHAPE" | "SQUEEZE" | "READ_VARIABLE" | "ASSIGN_VARIABLE":
            return {"byte": layer.data.bytes}
        case "EXPAND_DIMS":
            return {"value": layer.output.elements}
        case "SLICE" | "TRANSPOSE":
            return nested(layer.output.shape)
        case "STRIDED_SLICE":
            return _strided_slice(layer)
        case "CONCATENATION":
            outer = prod(layer.output.shape[: layer.axis])
            parts = [copies("copy", outer, part.bytes // outer) for part in layer.inputs if part]
            return added({"part": len(parts)}, *parts)
        case "PACK":
            return _interleaved(len(layer.inputs), layer.output.shape, layer.axis)
        case "UNPACK":
            return _interleaved(len(layer.outputs), layer.data.shape, layer.axis)
        case "SPLIT":
            return _interleaved(len(layer.outputs), layer.data.shape, layer.operand(0).values[0])
        case "RESIZE_NEAREST_NEIGHBOR":
            places = prod(layer.output.shape[:-1])
            return copies("copy", places, layer.output.bytes // places)
    return None


def _keeps_an_image(mean: Layer) -> bool:
    """Whether it averages over height and width and keeps those axes, which has a plain loop."""
    return len(mean.output.shape) == 4 and sorted(mean.operand(1).values) == [1, 2]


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
    return any(layer.operand(side).elements != layer.output.elements for side in (0, 1))


def passes(layer: Layer) -> int:
    """Weights are read through for each position of an image, or each row."""
    if layer.operator == "TRANSPOSE_CONV":
        return prod(layer.data.shape[:-1])
    with_weights = layer.operator in (*_WEIGHTED, LSTM, "BATCH_MATMUL")
    return prod(layer.output.shape[:-1]) if with_weights else 1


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


def _lstm(layer: Layer) -> Amounts:
    """Each of four gates is a dense layer on the input and another on the last output."""
    steps, units = prod(layer.output.shape[:-1]), layer.output.shape[-1]
    macs = 4 * steps * units * (layer.data.shape[-1] + units)
    if layer.data.dtype == "float32":
        return {"step": steps, "unit": steps * units, "mac": macs}
    # In a dense layer's terms, as none was emulated: a unit rescales eight sums and three products.
    return {"row": 8 * steps, "output": 11 * steps * units, "output_by1": macs}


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
