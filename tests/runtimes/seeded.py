"""Seeded graphs over TFLite Micro's operators, in usual and unusual types, ranks and scales.

A recipe gives an operator its inputs and options. The outputs' shapes are then filled in by
opjoule's own rules, which LiteRT checks when it runs the graph.
"""

from math import prod
from typing import NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from opjoule.graph.tflite.writer import GraphWriter, Node
from tests.graph.graphs import loaded

INVOCATIONS = 2  # the second shows whether state is kept
_TYPES = {"float32": 30, "int8": 45, "int16": 12, "int32": 5, "uint8": 3, "int64": 2, "bool": 2}
_QUANTISED = ("int8", "uint8", "int16")
_RECIPES = {}


class Value(NamedTuple):
    node: Node
    dtype: str
    scale: float
    zero_point: int

    @property
    def shape(self):
        return self.node.shape


class Draw:
    def __init__(self, seed):
        self.rng, self.writer = np.random.default_rng(seed), GraphWriter()
        self.inputs, self.examples = [], []
        self.open = []  # the tensors whose shapes are yet to be filled in
        self.late = None  # an operator, and the input that then replaces its constant sizes

    def chance(self, share):
        return bool(self.rng.random() < share)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def count(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def dtype(self):
        weights = np.array(list(_TYPES.values()))
        return str(self.rng.choice(list(_TYPES), p=weights / weights.sum()))

    def shape(self, least=1):
        rank = max(self.pick(1, 2, 2, 3, 3, 4, 4, 4, 4, 5, 6), least)
        sizes = [self.count(1, 6 if rank < 5 else 3) for _ in range(rank)]
        return [1, *sizes[1:]] if rank > 1 and self.chance(0.7) else sizes

    def image(self, channels=None):
        sizes = self.pick(1, self.count(2, 9), self.count(2, 9)), self.count(2, 9)
        return [self.pick(1, 1, 1, 2), *sizes, channels or self.pick(1, 3, 4, 8, 18)]

    def quantisation(self, dtype):
        if dtype not in _QUANTISED:
            return 0.0, 0
        exponent = self.rng.uniform(-9, 2) if self.chance(0.06) else self.rng.uniform(-2.2, -0.8)
        if dtype == "int16":
            return 10**exponent / 256, self.count(-9, 9) * self.chance(0.04)
        return 10**exponent, self.pick(-128, 0, self.count(-128, 127)) + 128 * (dtype == "uint8")

    def tensor(self, shape, dtype, quantisation=None, **fields):
        scale, zero_point = quantisation or self.quantisation(dtype)
        node = self.writer.tensor(shape, dtype, [scale] * bool(scale), zero_point, **fields)
        return Value(node, dtype, scale, zero_point)

    def values(self, shape, dtype, positive=False):
        if dtype in _QUANTISED:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            return self.rng.integers(high // 4 if positive else low, high + 1, shape).astype(dtype)
        if dtype == "bool":
            return np.asarray(self.rng.random(shape) < 0.5)
        return np.asarray(self.rng.uniform(1 if positive else -4, 5, shape)).astype(dtype)

    def fed(self, shape, dtype, quantisation=None, positive=False, values=None):
        """An input of the graph."""
        if positive and dtype in _QUANTISED:
            quantisation = self.quantisation(dtype)[0], -128 * (dtype == "int8")
        self.inputs.append(value := self.tensor(shape, dtype, quantisation))
        examples = [self.values(shape, dtype, positive) for _ in range(INVOCATIONS)]
        self.examples.append(np.array(examples if values is None else [values] * INVOCATIONS))
        return value

    def second(self, shape, dtype, quantisation=None, positive=False):
        """An operand that may be a constant."""
        if positive or self.chance(0.6):
            return self.fed(shape, dtype, quantisation, positive)
        buffer = self.writer.buffer(self.values(shape, dtype))
        return self.tensor(shape, dtype, quantisation, buffer=buffer)

    def sizes(self, values):
        """Sizes or axes: mostly an int32 constant."""
        values = np.array(values, "int64" if self.chance(0.04) else "int32")
        return Value(self.writer.constant(values), values.dtype.name, 0.0, 0)

    def like(self, x, share=0.9):
        """The quantisation of `x`, as converters mostly give to what only moves values."""
        return (x.scale, x.zero_point) if self.chance(share) else self.quantisation(x.dtype)

    def add(self, name, inputs, dtype, quantisation=None, options=None, outputs=1, shape=None):
        results = [self.tensor(shape or [-1], dtype, quantisation) for _ in range(outputs)]
        self.open += [result.node for result in results if not shape]
        if hasattr(options, "quantizedBiasType") and inputs[-1] and dtype == "int16":
            narrow = inputs[-1].dtype == "int32" and self.chance(0.9)
            options.quantizedBiasType = schema.TensorType.INT32 * narrow
        nodes = [each and each.node for each in inputs]
        self.writer.operator(name, nodes, [result.node for result in results], options)
        return results

    def moved(self, name, x, *others, options=None, outputs=1):
        return self.add(name, [x, *others], x.dtype, self.like(x), options, outputs)

    def activation(self):
        return self.pick(0, 0, 0, 1, 1, 3, 2)

    def weights(self, x, shape, axis, per_channel):
        """A layer's weights and bias, and a quantisation that suits its output."""
        dtype = "float32" if x.dtype == "float32" else "uint8" if x.dtype == "uint8" else "int8"
        dtype = self.pick("int8", "float16", "int16") if self.chance(0.05) else dtype
        channels, depth = shape[axis], prod(shape) // shape[axis]
        scales = 0.01 * self.rng.uniform(0.5, 1, channels if per_channel else 1)
        scales = scales[: len(scales) * (dtype in _QUANTISED)].astype("float32")
        values = self.values(shape, dtype)
        values = np.maximum(values, -127) if dtype == "int8" else values
        weights = Value(self.writer.constant(values, scales, axis), dtype, 0.01, 0)
        wide = self.pick("int64", "int64", "int32") if x.dtype == "int16" else "int32"
        values = self.values([channels], wide if x.scale else "float32") * 9
        bias_scales = scales * x.scale * (300 if self.chance(0.03) else 1) if x.scale else ()
        bias = Value(self.writer.constant(values, bias_scales), values.dtype.name, 0.0, 0)
        output = (x.scale * depth**0.5, self.quantisation(x.dtype)[1])
        return weights, self.pick([bias], [bias], [bias], [bias], [None], []), output


def recipe(names):
    def register(build):
        _RECIPES.update(dict.fromkeys(names.split(), build))
        return build

    return register


@recipe(
    "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LEAKY_RELU LOG NEG RELU RELU6 ROUND RSQRT SIN SQRT "
    "SQUARE ZEROS_LIKE GELU RELU_N1_TO_1"
)
def _unary(g, name, dtype):
    x = g.fed(g.shape(), dtype, positive=name in ("LOG", "RSQRT", "SQRT"))
    options = schema.LeakyReluOptionsT(g.pick(0.1, 0.3)) if name == "LEAKY_RELU" else None
    return g.add(name, [x], dtype, g.like(x, 0.4), options)


_BOUNDED = {
    **{(name, "int8"): (2**-8, -128) for name in ("SOFTMAX", "LOGISTIC")},
    **{(name, "uint8"): (2**-8, 0) for name in ("SOFTMAX", "LOGISTIC")},
    **{(name, "int8"): (2**-7, 0) for name in ("TANH", "L2_NORMALIZATION")},
    **{(name, "int16"): (2**-15, 0) for name in ("SOFTMAX", "LOGISTIC", "TANH")},
    ("LOG_SOFTMAX", "int8"): (2**-4, 127),
}


@recipe("SOFTMAX LOG_SOFTMAX LOGISTIC TANH L2_NORMALIZATION")
def _bounded(g, name, dtype):
    x = g.fed(g.shape(), dtype)
    options = {"SOFTMAX": schema.SoftmaxOptionsT(1.0), "L2_NORMALIZATION": schema.L2NormOptionsT()}
    if name == "SOFTMAX" and dtype == "int8" and g.chance(0.1):
        return g.add(name, [x], "int16", (2**-16, -32768), options[name])
    usual = _BOUNDED.get((name, dtype)) if g.chance(0.9) else None
    return g.add(name, [x], dtype, usual, options.get(name))


def _broadcast_shape(g, shape):
    if g.chance(0.5):
        return shape
    return [g.pick(1, size, size) for size in shape[g.count(0, len(shape)) :]]


_COMPARING = "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL"


@recipe(
    f"ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM POW PRELU SQUARED_DIFFERENCE {_COMPARING}"
)
def _binary(g, name, dtype):
    x = g.fed(g.shape(), dtype, positive=name == "POW")
    shared = g.like(x, 0.9 if "IMUM" in name else 0.2)
    y = g.second(_broadcast_shape(g, x.shape), dtype, shared, name[-3:] in ("DIV", "MOD"))
    options = None
    if name in ("ADD", "SUB", "MUL", "DIV"):
        options = getattr(schema, f"{name.title()}OptionsT")(g.activation())
        options.potScaleInt16 = False
    operands = [y, x] if name in ("ADD", "MUL", "MAXIMUM") and g.chance(0.3) else [x, y]
    if name in _COMPARING.split():
        return g.add(name, operands, "bool")
    return g.add(name, operands, dtype, shared if "IMUM" in name else None, options)


@recipe("LOGICAL_AND LOGICAL_OR LOGICAL_NOT")
def _logical(g, name, _):
    x = g.fed(g.shape(), "bool")
    others = [] if name == "LOGICAL_NOT" else [g.second(_broadcast_shape(g, x.shape), "bool")]
    return g.add(name, [x, *others], "bool")


@recipe("SELECT_V2")
def _select(g, name, dtype):
    x = g.fed(g.shape(), dtype)
    y = g.second(_broadcast_shape(g, x.shape), dtype, g.like(x))
    return g.add(name, [g.fed(_broadcast_shape(g, x.shape), "bool"), x, y], dtype, g.like(x))


@recipe("ADD_N CONCATENATION PACK")
def _joining(g, name, dtype):
    x = g.fed(g.shape(), dtype)
    parts = [g.second(x.shape, dtype, g.like(x, 0.97)) for _ in range(g.pick(1, 1, 2, 9, 10, 12))]
    axis = g.count(-len(x.shape), len(x.shape) - 1)
    options = {
        "CONCATENATION": schema.ConcatenationOptionsT(axis, int(g.chance(0.05))),
        "PACK": schema.PackOptionsT(len(parts) + 1, axis),
    }
    return g.moved(name, x, *parts, options=options.get(name))


@recipe("CAST QUANTIZE DEQUANTIZE")
def _converting(g, name, dtype):
    if name == "CAST":
        x = g.fed(g.shape(), dtype, (0.0, 0))
        g.examples[-1] = np.minimum(abs(g.examples[-1].astype(float)), 99).astype(dtype)
        return g.add(name, [x], g.pick(*_TYPES), (0.0, 0))
    result = "float32" if name == "DEQUANTIZE" else g.pick("int8", "int8", "int16", "uint8")
    return g.add(name, [g.fed(g.shape(), dtype)], result)


@recipe("MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_ALL REDUCE_PROD")
def _reducing(g, name, dtype):
    x = g.fed(g.shape(), "bool" if name == "REDUCE_ALL" else dtype)
    rank = len(x.shape)
    axes = g.rng.permutation(rank)[: g.count(1, rank)] - rank * g.chance(0.2)
    axes = [1, 2] if rank == 4 and g.chance(0.5) else axes
    quantisation = g.like(x, 0.9 if "REDUCE" in name else 0.3)
    return g.add(
        name, [x, g.sizes(axes)], x.dtype, quantisation, schema.ReducerOptionsT(g.chance(0.5))
    )


@recipe("ARG_MAX ARG_MIN")
def _arg_extreme(g, name, dtype):
    x, result = g.fed(g.shape(), dtype), g.pick("int32", "int32", "int64")
    kind = schema.ArgMaxOptionsT if name == "ARG_MAX" else schema.ArgMinOptionsT
    axis = g.sizes(g.count(-1, len(x.shape) - 1))
    return g.add(name, [x, axis], result, options=kind(getattr(schema.TensorType, result.upper())))


@recipe("CUMSUM")
def _cumulative(g, name, dtype):
    x, options = g.fed(g.shape(), dtype), schema.CumsumOptionsT(g.chance(0.3), g.chance(0.3))
    return g.add(name, [x, g.sizes(g.count(-1, len(x.shape) - 1))], dtype, None, options)


def _strides(g):
    height = g.pick(1, 1, 2, 2, 3)
    width = height if g.chance(0.7) else g.count(1, 3)
    return {"strideH": height, "strideW": width, "fusedActivationFunction": g.activation()}


def _window(g, x, dilation=1):
    """A kernel's height and width, and a padding that lets it fit."""
    kernel = [g.pick(1, 2, 3, 3, 4, 5) for _ in "HW"]
    fits = all(
        (size - 1) * dilation < room for size, room in zip(kernel, x.shape[1:3], strict=True)
    )
    return kernel, int(fits and g.chance(0.5))


@recipe("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D")
def _pool(g, name, dtype):
    (height, width), padding = _window(g, x := g.fed(g.image(), dtype))
    options = schema.Pool2DOptionsT(padding, filterHeight=height, filterWidth=width, **_strides(g))
    return g.moved(name, x, options=options)


@recipe("CONV_2D DEPTHWISE_CONV_2D")
def _convolution(g, name, dtype):
    x, dilation = g.fed(g.image(), dtype), g.pick(1, 1, 1, 2)
    kernel, padding = _window(g, x, dilation)
    settings = {"dilationHFactor": dilation, "dilationWFactor": dilation, **_strides(g)}
    if name == "CONV_2D":
        groups = 2 if x.shape[3] % 2 == 0 and g.chance(0.15) else 1
        shape, axis = [groups * g.count(1, 5), *kernel, x.shape[3] // groups], 0
        options = schema.Conv2DOptionsT(padding, **settings)
    else:
        multiplier = g.pick(1, 1, 2, 4)
        shape, axis = [1, *kernel, x.shape[3] * multiplier], 3
        stored = multiplier * g.chance(0.95)  # LiteRT ignores it, so some converters leave it at 0
        options = schema.DepthwiseConv2DOptionsT(padding, depthMultiplier=stored, **settings)
    weights, bias, output = g.weights(x, shape, axis, g.chance(0.8))
    return g.add(name, [x, weights, *bias], dtype, output, options)


@recipe("TRANSPOSE_CONV")
def _transposed(g, name, dtype):
    x, settings, valid = g.fed(g.image(), dtype), _strides(g), g.chance(0.4)
    kernel, filters = [g.count(1, 5) for _ in "HW"], g.count(1, 5)
    sizes = [
        size * stride + valid * max(span - stride, 0) - (not valid) * g.pick(0, 0, stride - 1)
        for size, span, stride in zip(x.shape[1:3], kernel, settings.values(), strict=False)
    ]
    weights, bias, output = g.weights(x, [filters, *kernel, x.shape[3]], 0, g.chance(0.8))
    inputs = [g.sizes([x.shape[0], *sizes, filters]), weights, x, *bias]
    return g.add(name, inputs, dtype, output, schema.TransposeConvOptionsT(int(valid), **settings))


@recipe("FULLY_CONNECTED")
def _dense(g, name, dtype, x=None):
    x = x or g.fed([*g.shape()[:-1], g.pick(1, 3, 4, 10, 16)], dtype)
    weights, bias, output = g.weights(x, [g.count(1, 9), x.shape[-1]], 0, g.chance(0.5))
    options = schema.FullyConnectedOptionsT(g.activation(), keepNumDims=g.chance(0.5))
    return g.add(name, [x, weights, *bias], dtype, output, options)


@recipe("BATCH_MATMUL")
def _matmul(g, name, dtype):
    *batches, rows, depth = g.shape(2)
    options, columns = schema.BatchMatMulOptionsT(g.chance(0.2), g.chance(0.5)), g.count(1, 6)
    x = g.fed([*batches, *[rows, depth][:: -1 if options.adjX else 1]], dtype)
    matrix = [depth, columns][:: -1 if options.adjY else 1]
    y = g.second([*_broadcast_shape(g, batches), *matrix], dtype)
    spread = 100 if dtype == "int8" else 30_000
    return g.add(name, [x, y], dtype, (x.scale * y.scale * spread * depth, 0), options)


@recipe("RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE REVERSE_V2 BROADCAST_TO TILE")
def _rearranging(g, name, dtype):
    x = g.fed(g.shape(), dtype)
    rank = len(x.shape)
    if name == "SQUEEZE":
        return g.moved(name, x, options=schema.SqueezeOptionsT())
    given = {
        "RESHAPE": g.pick([1, -1], [-1, x.shape[-1]], x.shape[::-1]),
        "EXPAND_DIMS": g.count(-1, rank),
        "TRANSPOSE": g.rng.permutation(rank) - rank * g.chance(0.05),
        "REVERSE_V2": g.rng.permutation(rank)[: g.pick(1, 1, 2)],
        "BROADCAST_TO": [2] * g.count(0, 1) + [size + 2 * (size == 1) for size in x.shape],
        "TILE": [g.count(1, 2) for _ in x.shape],
    }[name]
    sizes = g.sizes(given)
    if name != "RESHAPE" and g.chance(0.05):  # given as it runs
        (result,) = g.moved(name, x, sizes)
        given = np.array(given, "int32")
        g.late = g.writer.subgraph.operators[-1], g.fed(given.shape, "int32", values=given)
        return [result]
    return g.moved(name, x, sizes)


@recipe("PAD PADV2 MIRROR_PAD")
def _padding(g, name, dtype):
    x = g.fed(g.shape(), dtype)
    margins = g.sizes([[g.count(0, min(size - 1, 2)) for _ in "ab"] for size in x.shape])
    if name == "MIRROR_PAD":
        return g.moved(name, x, margins, options=schema.MirrorPadOptionsT(g.count(0, 1)))
    return g.moved(name, x, margins, *[g.second([1], dtype, g.like(x))] if name == "PADV2" else [])


@recipe("SLICE STRIDED_SLICE")
def _slicing(g, name, dtype):
    x = g.fed(g.shape(), dtype)
    starts = [g.count(0, size - 1) for size in x.shape]
    ends = [g.count(start + 1, size) for start, size in zip(starts, x.shape, strict=True)]
    if name == "SLICE":
        sizes = [g.pick(end - start, -1) for start, end in zip(starts, ends, strict=True)]
        return g.moved(name, x, g.sizes(starts), g.sizes(sizes))
    masks = [g.count(0, 2 ** len(starts) - 1) * g.chance(0.4) for _ in range(3)]
    options = schema.StridedSliceOptionsT(masks[0], masks[1], 0, 0, masks[2] & ~masks[0])
    strides = [g.pick(1, 1, 2) for _ in starts]
    match g.count(0, 11):
        case 0:
            options.ellipsisMask, options.shrinkAxisMask = 1, 0
            starts, ends, strides = ([0, each[-1]] for each in (starts, ends, strides))
            strides[0] = 1
        case 1:
            options.newAxisMask, options.shrinkAxisMask = 1 << len(starts), 0
            starts, ends, strides = [*starts, 0], [*ends, 0], [*strides, 1]
        case 2:
            options.offset, options.shrinkAxisMask = True, 0
            ends = [end - start for start, end in zip(starts, ends, strict=True)]
        case 3:
            options = schema.StridedSliceOptionsT(*[1 << len(starts) - 1] * 2)
            strides[-1] = -1
        case 4 if len(starts) > 1:
            starts, ends, strides = starts[:-1], ends[:-1], strides[:-1]
            options = schema.StridedSliceOptionsT()
    return g.moved(name, x, *map(g.sizes, (starts, ends, strides)), options=options)


@recipe("SPLIT SPLIT_V UNPACK")
def _splitting(g, name, dtype):
    shape, parts = g.shape(), g.count(1, 3)
    axis = g.count(-1, len(shape) - 1)
    shape[axis] = parts if name == "UNPACK" else 2 * parts
    x = g.fed(shape, dtype)
    if name == "UNPACK":
        return g.moved(name, x, options=schema.UnpackOptionsT(parts, axis), outputs=parts)
    if name == "SPLIT":
        return g.add(name, [g.sizes(axis), x], dtype, g.like(x), schema.SplitOptionsT(parts), parts)
    sizes = g.sizes([1] * (parts - 1) + [g.pick(parts + 1, -1)])
    return g.moved(
        name, x, sizes, g.sizes(axis), options=schema.SplitVOptionsT(parts), outputs=parts
    )


@recipe("GATHER GATHER_ND EMBEDDING_LOOKUP")
def _gathering(g, name, dtype):
    table = g.second(g.shape(2), dtype, (0.03, 0) if dtype in _QUANTISED else None)
    axis = g.count(0, len(table.shape) - 1) * (name == "GATHER")
    shape = {"GATHER": g.pick([], [3], [1, 4]), "GATHER_ND": [3, 1]}.get(name, [3])
    rows = np.asarray(
        g.rng.integers(table.shape[axis], size=shape), g.pick(*["int32"] * 5, "int64")
    )
    indices = g.fed(shape, rows.dtype.name, values=rows)
    if name == "EMBEDDING_LOOKUP":
        result = g.pick(dtype, "float32")
        return g.add(name, [indices, table], result, g.like(table, 1) if result == dtype else None)
    return g.moved(name, table, indices, options=schema.GatherOptionsT(axis) if axis else None)


@recipe("DYNAMIC_UPDATE_SLICE")
def _updating(g, name, dtype):
    x = g.fed(g.shape(), dtype)
    update = g.second([g.count(1, size) for size in x.shape], dtype, g.like(x))
    return g.moved(name, x, update, g.sizes([g.count(0, 2) for _ in x.shape]))


@recipe("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def _resizing(g, name, dtype):
    kind = schema.ResizeBilinearOptionsT if "BI" in name else schema.ResizeNearestNeighborOptionsT
    options = kind(alignCorners=g.chance(0.25), halfPixelCenters=g.chance(0.5))
    x = g.fed(g.image(), dtype)
    sizes = [g.pick(2 * size, g.count(1, 12)) for size in x.shape[1:3]]
    return g.moved(name, x, g.sizes(sizes), options=options)


@recipe("SPACE_TO_DEPTH DEPTH_TO_SPACE")
def _depth_blocks(g, name, dtype):
    x = g.fed([g.count(1, 2), 2 * g.count(1, 3), 2 * g.count(1, 3), 4 * g.count(1, 2)], dtype)
    kind = schema.SpaceToDepthOptionsT if name[0] == "S" else schema.DepthToSpaceOptionsT
    return g.moved(name, x, options=kind(2))


@recipe("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND")
def _batch_blocks(g, name, dtype):
    axes = g.pick(1, 2, 2)
    x = g.fed([1 if name[0] == "S" else 2**axes, *[2 * g.count(2, 4)] * axes, 3], dtype)
    return g.moved(name, x, g.sizes([2] * axes), g.sizes([[g.pick(0, 1, 2)] * 2] * axes))


@recipe("SHAPE FILL BROADCAST_ARGS")
def _from_shapes(g, name, dtype):
    if name == "SHAPE":
        result = g.pick("int32", "int32", "int64")
        options = schema.ShapeOptionsT(getattr(schema.TensorType, result.upper()))
        return g.add(name, [g.fed(g.shape(), dtype)], result, options=options)
    if name == "FILL":
        value = g.fed([], dtype)
        return g.add(name, [g.sizes(g.shape()), value], dtype, g.like(value))
    first = np.array(g.shape(), "int32")
    return g.add(name, [g.fed(first.shape, "int32", values=first), g.sizes([1])], "int32")


@recipe("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _lstm(g, name, dtype):
    dtype = dtype if dtype in ("int8", "int16") else "float32"
    batch, steps, depth, units = g.pick(1, 1, 2), g.pick(1, 3, 5), g.count(1, 6), g.count(1, 6)
    options = schema.UnidirectionalSequenceLSTMOptionsT(
        g.pick(*[4] * 9, 1), g.pick(10.0, 10.0, 0.0)
    )
    options.timeMajor, integer = g.chance(0.3), dtype != "float32"
    rows = [steps, batch] if options.timeMajor else [batch, steps]
    x = g.fed([*rows, depth], dtype, (2**-6 if dtype == "int8" else 2**-14, 0) if integer else None)
    hybrid = not integer and g.chance(0.1)

    def constant(shape, kind, scale):
        values = g.values(shape, kind)
        values = values / np.float32(8) if kind == "float32" else np.maximum(values, -127)
        return Value(g.writer.constant(values, [scale] * (kind != "float32")), kind, scale, 0)

    kind = "int8" if integer or hybrid else "float32"
    matrices = [constant([units, size], kind, 2**-8) for size in [depth] * 4 + [units] * 4]
    wide = {"int8": "int32", "int16": "int64"}.get(dtype, dtype)
    biases = [constant([units], wide, x.scale * 2**-8) for _ in range(4)]
    peepholes = [None] * 3
    if kind == "float32" and g.chance(0.1):
        peepholes = [constant([units], kind, 0) for _ in range(3)]
    output = (x.scale / 2, 0)
    hidden = g.tensor([batch, units], dtype, output, isVariable=True)
    cell_type = "int16" if integer else dtype
    cell = g.tensor([batch, units], cell_type, (2**-12 * integer, 0), isVariable=True)
    inputs = [x, *matrices, *peepholes, *biases, None, None, hidden, cell, *[None] * 4]
    inputs = inputs[:20] if not integer and g.chance(0.1) else inputs
    results = g.add(name, inputs, dtype, output, options, shape=[*rows, units])
    if integer:
        inside = [g.tensor([0], "float32") for _ in range(4)] + [g.tensor([0], dtype, output)]
        g.writer.subgraph.operators[-1].intermediates = [each.node.position for each in inside]
    return results


@recipe("SVDF")
def _svdf(g, name, dtype):
    integer, (rank, units, depth, memory) = dtype == "int8", (g.count(1, 4) for _ in range(4))
    dtype = dtype if integer else "float32"
    x = g.fed([g.pick(1, 2), depth], dtype, (0.02 * integer, 0))

    def constant(shape, kind, scale):
        values = g.values(shape, kind if integer else dtype)
        return Value(g.writer.constant(values, [scale] * integer), kind, scale, 0)

    features = constant([rank * units, depth], "int8", 0.01)
    times = constant([rank * units, memory], "int16", 2**-15)
    bias = constant([units], "int32", 2**-15 * 2**-9) if g.chance(0.8) else None
    shape = [x.shape[0], memory * rank * units]
    state = g.tensor(shape, "int16" if integer else dtype, (2**-9 * integer, 0), isVariable=True)
    inputs, options = [x, features, times, bias, state], schema.SVDFOptionsT(rank, g.pick(1, 1, 0))
    return g.add(name, inputs, dtype, (0.1 * integer, 0), options, shape=[x.shape[0], units])


@recipe("VAR_HANDLE")
def streaming(g, name="VAR_HANDLE", dtype="int8"):
    """A ring buffer in a resource variable, as streaming wake words keep."""
    writer, shape, started = g.writer, [1, 3, 4], g.chance(0.9)
    x, options = g.fed([1, 1, 4], dtype), schema.VarHandleOptionsT("", "ring")
    quantisation, handle = g.like(x, 1), Value(writer.tensor([], "resource"), "resource", 0.0, 0)
    if started:
        writer.operator("CALL_ONCE", [], [], schema.CallOnceOptionsT(1))
    writer.operator(name, [], [handle.node], options)
    if not started:
        writer.operator(
            "ASSIGN_VARIABLE", [handle.node, g.second(shape, dtype, quantisation).node], []
        )
    (kept,) = g.add("READ_VARIABLE", [handle], dtype, quantisation, shape=shape)
    joined = g.add("CONCATENATION", [kept, x], dtype, quantisation, schema.ConcatenationOptionsT(1))
    spans = [
        Value(writer.constant(np.int32(v)), "int32", 0, 0) for v in ([0, 1, 0], [1, 4, 4], [1] * 3)
    ]
    (last,) = g.add(
        "STRIDED_SLICE", joined + spans, dtype, quantisation, schema.StridedSliceOptionsT()
    )
    writer.operator("ASSIGN_VARIABLE", [handle.node, last.node], [])
    if started:
        first = writer.subgraph
        writer.begin_subgraph()
        handle, buffer = writer.tensor([], "resource"), writer.buffer(g.values(shape, dtype))
        writer.operator(name, [], [handle], options)
        start = g.tensor(shape, dtype, quantisation, buffer=buffer)
        writer.operator("ASSIGN_VARIABLE", [handle, start.node], [])
        writer.subgraph = first
    return joined


@recipe("WHILE IF")
def _control(g, name, _):
    """Doubles its input three times, or in one arm. A body may instead make it longer."""
    writer, first, x = g.writer, g.writer.subgraph, g.fed([2, 3], "float32")
    grows = name == "WHILE" and g.chance(0.25)
    shape = [-1, 3] if grows else x.shape
    if name == "IF":
        inputs, options = [g.fed([1], "bool").node, x.node], schema.IfOptionsT(1, 2)
    else:
        inputs, options = [writer.constant(np.int32([0])), x.node], schema.WhileOptionsT(1, 2)
    result = g.tensor(shape, "float32")
    counters = [writer.tensor([1], "int32")] if name == "WHILE" else []
    writer.operator(name, inputs, [*counters, result.node], options)
    for body in (False, True):
        writer.begin_subgraph()
        before, after = ([writer.tensor([1], "int32") for _ in counters] for _ in "ab")
        given = writer.tensor(shape)
        if counters and not body:
            goes_on = writer.tensor([1], "bool")
            writer.operator("LESS", [*before, writer.constant(np.int32([3]))], [goes_on])
            writer.ports([*before, given], [goes_on])
            writer.subgraph.tensors[after[0].position].buffer = writer.buffer(np.int32([0]))
            continue
        if counters:
            writer.operator(
                "ADD", [*before, writer.constant(np.int32([1]))], after, schema.AddOptionsT()
            )
        kind = (
            ("CONCATENATION", schema.ConcatenationOptionsT())
            if grows
            else ("ADD", schema.AddOptionsT())
        )
        kind = kind if body else ("MUL", schema.MulOptionsT())
        writer.operator(kind[0], [given, given], [made := writer.tensor(shape)], kind[1])
        writer.ports([*before, given], [*after, made])
    writer.subgraph = first
    return [result]


@recipe("time_distributed")
def _folded(g, _, dtype):
    """A dense layer on each step of a sequence, with the steps folded into the batch."""
    steps, depth = g.count(1, 4), g.count(2, 6)
    x = g.fed([1, steps, depth], dtype)
    (rows,) = g.add("RESHAPE", [x, g.sizes([-1, depth])], dtype, g.like(x, 1))
    return _dense(
        g, "FULLY_CONNECTED", dtype, rows._replace(node=Node(rows.node.position, (depth,)))
    )


NAMES = sorted(_RECIPES)


class Seeded(NamedTuple):
    name: str  # of the operator under test
    content: bytes
    examples: list  # for each input, its values at each invocation


def seeded_graph(seed, name=None, dtype=None):
    g, name = Draw(seed), name or NAMES[seed % len(NAMES)]
    outputs = _RECIPES[name](g, name, dtype or g.dtype())
    if g.chance(0.25) and outputs[0].dtype in ("float32", "int8"):  # a later layer that reads it
        outputs += g.add(
            "RESHAPE", [outputs[0], g.sizes([-1])], outputs[0].dtype, g.like(outputs[0], 1)
        )
    if not g.inputs:
        g.fed([1], "float32")
    g.writer.ports([each.node for each in g.inputs], [each.node for each in outputs])
    stored, settled = g.writer.subgraph.tensors, loaded(g.writer.content()).graph.main.tensors
    for node in g.open:
        stored[node.position].shape = list(settled[node.position].shape)
        stored[node.position].shapeSignature, stored[node.position].hasRank = None, True
    if g.late:
        g.late[0].inputs[1] = g.late[1].node.position
    if g.inputs[0].shape[:1] == (1,) and g.chance(
        0.5 if name.islower() or "BATCH_ND" in name else 0.1
    ):
        for node in (g.inputs[0].node, *g.open):  # as a converter stores an open batch
            if (tensor := stored[node.position]).shape:
                tensor.shape, tensor.shapeSignature = (
                    [1, *tensor.shape[1:]],
                    [-1, *tensor.shape[1:]],
                )
    return Seeded(name, g.writer.content(), g.examples)
