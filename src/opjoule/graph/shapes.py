"""Settles the shapes of an operator's outputs from those of its inputs, or calls them unknown.

A file's stored shapes cannot be taken as they are. A converter stores 1 for every open axis, even
where ten time steps are folded into it, and nothing for some outputs. So shapes are worked out as
the runtime does it, and the stored ones serve only where no rule applies.
"""

import struct
from collections.abc import Callable, Sequence
from math import ceil, prod
from typing import Any

import numpy as np

from opjoule.graph.model import (
    MAX_VALUES,
    VALUE_TYPES,
    GraphError,
    Operator,
    Shape,
    Tensor,
    TensorState,
    Values,
)
from opjoule.graph.tflite.reader import MAX_ELEMENTS, MAX_RANK
from opjoule.graph.windows import window_of

# Neither the file nor one run tells how much these give for another input.
_SIZED_BY_VALUES = {"WHERE", "UNIQUE", "SEGMENT_SUM", "SKIP_GRAM", "EMBEDDING_LOOKUP_SPARSE"}
# What a rule raises for a value that is unknown, or for inputs or options that make no sense.
_NO_ANSWER = (ValueError, LookupError, TypeError, ArithmeticError, struct.error, GraphError)


def settle(operator: Operator) -> None:
    operands = operator.operands
    given = all(tensor.certain for tensor in operands)
    by_values = operator.name in _SIZED_BY_VALUES
    results = _by_rule(operator)
    for index, output in enumerate(operator.outputs):
        if results and given:
            state = results[index]
        elif output.fixed and not by_values and all(tensor.as_stated for tensor in operands):
            state = TensorState(output.stated)
        else:
            state = TensorState(results[index].shape if results else output.stated, certain=False)
        if output.observed is not None and (state.shape != output.observed or not state.certain):
            # A rule that gave no answer lacked values, so another input may give another shape.
            lacked_values = not results and (_has_rule(operator) or bool(operator.calls))
            steady = given and not by_values and not lacked_values
            state = TensorState(output.observed, certain=steady)
        output.become(state)


def _has_rule(operator: Operator) -> bool:
    if operator.custom:
        return operator.name in _CUSTOM_RULES
    return operator.name in _RULES or operator.name in _VIEWS


def _by_rule(operator: Operator) -> list[TensorState]:
    """A state for each output, or none."""
    if not _has_rule(operator) or not operator.outputs:
        return []
    try:
        results = _applied(operator)
    except _NO_ANSWER:
        return []
    shapes = [result.shape for result in results]
    if len(results) != len(operator.outputs) or any(min(each, default=0) < 0 for each in shapes):
        return []
    for shape in shapes:
        if len(shape) > MAX_RANK or prod(size or 1 for size in shape) > MAX_ELEMENTS:
            raise GraphError(f"makes a tensor of the absurd shape {shape}")
    return results


def _applied(operator: Operator) -> list[TensorState]:
    if operator.custom:
        return [TensorState(tuple(shape)) for shape in _CUSTOM_RULES[operator.name](operator)]
    if operator.name in _VIEWS:
        index, rule = _VIEWS[operator.name]
        data = operator.operand(index)
        return [
            TensorState(
                part.shape, part if data.values is not None and part.size <= MAX_VALUES else None
            )
            for part in rule(operator, _stand_in(data))
        ]
    shape, values = tuple(_RULES[operator.name](operator)), None
    if prod(shape) <= MAX_VALUES and operator.outputs[0].dtype in VALUE_TYPES:
        values = _computed_values(operator, shape)
    return [TensorState(shape, values)] * len(operator.outputs)


# The shapes that LiteRT gives each operator's outputs. A rule raises ValueError or the like where
# it lacks a value, or where the inputs do not fit.
Sizes = Sequence[int]
Rule = Callable[[Operator], Sizes]


def _shape(operator: Operator, index: int = 0) -> list[int]:
    return list(operator.operand(index).shape)


def _broadcast(operator: Operator) -> Sizes:
    shapes = {tensor.shape for tensor in operator.operands}
    return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)


def _exactly(total: int, parts: int) -> int:
    if total % parts:
        raise ValueError("a size does not divide evenly")
    return total // parts


def _sliding(channels_axis: int | None) -> Rule:
    """The channels are that axis of the weights, or with None the input's."""

    def rule(operator: Operator) -> Sizes:
        batch, *space, depth = _shape(operator)
        places = window_of(operator).places(tuple(space))
        if operator.options is None or min(places) < 1:
            raise ValueError("the window does not fit")
        channels = depth if channels_axis is None else _shape(operator, 1)[channels_axis]
        return batch, *places, channels

    return rule


def _fully_connected(operator: Operator) -> Sizes:
    data, (units, depth) = _shape(operator), _shape(operator, 1)
    rows = _exactly(prod(data), depth)
    return (*data[:-1], units) if operator.option("KeepNumDims", False) else (rows, units)


def _batch_matmul(operator: Operator) -> Sizes:
    left, right = _shape(operator), _shape(operator, 1)
    rows = left[-1 if operator.option("AdjX", False) else -2]
    columns = right[-2 if operator.option("AdjY", False) else -1]
    return *np.broadcast_shapes(tuple(left[:-2]), tuple(right[:-2])), rows, columns


def _recurrent(operator: Operator) -> Sizes:
    (units,) = {tensor.stated[-1] for tensor in operator.outputs}
    return *_shape(operator)[:-1], units


def _reduction(operator: Operator) -> Sizes:
    shape, keep = _shape(operator), operator.option("KeepDims", False)
    axes = {axis % len(shape) for axis in operator.integers(1)} if shape else set()
    return [1 if at in axes else size for at, size in enumerate(shape) if keep or at not in axes]


def _concatenation(operator: Operator) -> Sizes:
    shape, axis = _shape(operator), operator.option("Axis", 0)
    shape[axis] = sum(tensor.shape[axis] for tensor in operator.inputs if tensor)
    return shape


def _with_axis(shape: list[int], axis: int, size: int) -> Sizes:
    shape.insert(axis % (len(shape) + 1), size)
    return shape


def _padded(shape: Sizes, margins: Sizes) -> list[int]:
    return [sum(each) for each in zip(shape, margins[::2], margins[1::2], strict=True)]


def _space_to_batch(operator: Operator) -> Sizes:
    (batch, *rest), blocks = _shape(operator), operator.integers(1)
    space = _padded(rest[: len(blocks)], operator.integers(2))
    return batch * prod(blocks), *map(_exactly, space, blocks), *rest[len(blocks) :]


def _batch_to_space(operator: Operator) -> Sizes:
    (batch, *rest), blocks = _shape(operator), operator.integers(1)
    space = [size * block for size, block in zip(rest, blocks, strict=False)]
    cropped = _padded(space, [-margin for margin in operator.integers(2)])
    return _exactly(batch, prod(blocks)), *cropped, *rest[len(blocks) :]


def _space_to_depth(operator: Operator) -> Sizes:
    (batch, height, width, depth), block = _shape(operator), operator.option("BlockSize", 0)
    return batch, _exactly(height, block), _exactly(width, block), depth * block**2


def _depth_to_space(operator: Operator) -> Sizes:
    (batch, height, width, depth), block = _shape(operator), operator.option("BlockSize", 0)
    return batch, height * block, width * block, _exactly(depth, block**2)


def _gather(operator: Operator) -> Sizes:
    table, indices = _shape(operator), _shape(operator, 1)
    axis = operator.option("Axis", 0) % len(table)
    return *table[:axis], *indices[operator.option("BatchDims", 0) :], *table[axis + 1 :]


def _gather_nd(operator: Operator) -> Sizes:
    *rows, axes = _shape(operator, 1)
    return *rows, *_shape(operator)[axes:]


def _range(operator: Operator) -> Sizes:
    start, end, stride = (operator.values(index).item() for index in range(3))
    return [ceil((end - start) / stride)]


def _real_fourier(operator: Operator) -> Sizes:
    height, width = operator.integers(1)
    return *_shape(operator)[:-2], height, width // 2 + 1


_SAME_SHAPE = """ABS BUCKETIZE CAST CEIL COMPLEX_ABS COS CUMSUM DENSIFY DEQUANTIZE
    DYNAMIC_UPDATE_SLICE ELU EXP FAKE_QUANT FLOOR GELU HARD_SWISH IMAG L2_NORMALIZATION LEAKY_RELU
    LOCAL_RESPONSE_NORMALIZATION LOG LOG_SOFTMAX LOGICAL_NOT LOGISTIC MATRIX_SET_DIAG NEG QUANTIZE
    REAL RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 REVERSE_SEQUENCE ROUND RSQRT SIGN SIN SOFTMAX SQRT
    SQUARE TANH ZEROS_LIKE"""
_BROADCASTING = """ADD ADD_N ATAN2 BITWISE_XOR DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL
    LESS LESS_EQUAL LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL POW PRELU RIGHT_SHIFT
    SELECT_V2 SQUARED_DIFFERENCE SUB"""
_REDUCING = "ARG_MAX ARG_MIN MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM"
REDUCTIONS = frozenset(_REDUCING.split())
_RECURRENT = """BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN LSTM RNN SVDF
    UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN"""
_GIVEN_A_SHAPE = "CONV_3D_TRANSPOSE FILL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM TRANSPOSE_CONV"

_SHARED_RULES: dict[str, Rule] = {
    _SAME_SHAPE: _shape,
    _BROADCASTING: _broadcast,
    _REDUCING: _reduction,
    _RECURRENT: _recurrent,
    _GIVEN_A_SHAPE: lambda op: op.integers(0),
    "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": _sliding(None),
    "CONV_2D": _sliding(0),
    "CONV_3D DEPTHWISE_CONV_2D": _sliding(-1),
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
    "CONCATENATION": _concatenation,
    "PACK": lambda op: _with_axis(_shape(op), op.option("Axis", 0), len(op.inputs)),
    "ONE_HOT": lambda op: _with_axis(_shape(op), op.option("Axis", 0), op.integers(1)[0]),
    "MIRROR_PAD PAD PADV2": lambda op: _padded(_shape(op), op.integers(1)),
    "TILE": lambda op: [a * b for a, b in zip(_shape(op), op.integers(1), strict=True)],
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": lambda op: (
        _shape(op)[:1] + op.integers(1) + _shape(op)[3:]
    ),
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "SPACE_TO_DEPTH": _space_to_depth,
    "DEPTH_TO_SPACE": _depth_to_space,
    "GATHER": _gather,
    "GATHER_ND": _gather_nd,
    "EMBEDDING_LOOKUP": lambda op: _shape(op) + _shape(op, 1)[1:],
    "SCATTER_ND": lambda op: op.integers(2),
    "SPARSE_TO_DENSE": lambda op: op.integers(1),
    "SELECT": lambda op: _shape(op, 1),
    "TOPK_V2": lambda op: _shape(op)[:-1] + op.integers(1),
    "MATRIX_DIAG": lambda op: _shape(op) + _shape(op)[-1:],
    "RANGE": _range,
    "RFFT2D": _real_fourier,
    "SHAPE": lambda op: [len(_shape(op))],
    "RANK": lambda op: [],
    "BROADCAST_ARGS": lambda op: max(_shape(op), _shape(op, 1)),
}
# Operator -> the shape that each of its outputs has
_RULES = {name: rule for names, rule in _SHARED_RULES.items() for name in names.split()}


def _detections(operator: Operator) -> list[Sizes]:
    """Boxes, classes, scores and their number. Converters store all four as scalars."""
    from flatbuffers import flexbuffers

    settings = flexbuffers.GetRoot(operator.options.tobytes()).AsMap
    count = settings["max_detections"].AsInt * settings["max_classes_per_detection"].AsInt
    return [(1, count, 4), (1, count), (1, count), (1,)]


# Custom operators that ship with the runtime -> the shapes of their outputs
_CUSTOM_RULES = {"TFLite_Detection_PostProcess": _detections}


# Operators that only pick or reorder values. numpy gives both their shapes and their values.
View = Callable[[Operator, Values], Sequence[Values]]


def _stand_in(tensor: Tensor) -> Values:
    """Unknown values stand in as one value repeated, which takes no memory."""
    if tensor.values is not None:
        return tensor.values
    return np.ndarray(tensor.shape, bool, b"\0", strides=(0,) * len(tensor.shape))


def _reshape(operator: Operator, data: Values) -> list[Values]:
    given = operator.inputs[1] if len(operator.inputs) > 1 else None
    if given and len(given.shape) == 1:
        return [data.reshape(operator.integers(1))]
    shape = operator.listed_option("NewShape")
    return [data.reshape([] if shape == [0] else shape)]  # old files write a scalar as [0]


def _squeeze(operator: Operator, data: Values) -> list[Values]:
    return [data.squeeze(tuple(operator.listed_option("SqueezeDims")) or None)]


def _slice(operator: Operator, data: Values) -> list[Values]:
    spans = list(zip(operator.integers(1), operator.integers(2), data.shape, strict=True))
    if any(start < 0 or size < -1 or start + max(size, 0) > whole for start, size, whole in spans):
        raise ValueError("a slice lies outside its tensor")
    return [data[(*(slice(at, None if size == -1 else at + size) for at, size, _ in spans), ...)]]


def _strided_slice(operator: Operator, data: Values) -> list[Values]:
    from_start, to_end, ellipsis, new_axis, shrink = (
        operator.option(f"{name}Mask", 0)
        for name in ("Begin", "End", "Ellipsis", "NewAxis", "ShrinkAxis")
    )
    ends_are_lengths = operator.option("Offset", False)
    index: list[Any] = []
    spans = zip(*map(operator.integers, (1, 2, 3)), strict=True)
    for place, (start, end, stride) in enumerate(spans):
        bit, end = 1 << place, end + start * ends_are_lengths
        if (ellipsis | new_axis) & bit:
            index.append(... if ellipsis & bit else None)
        elif shrink & bit:
            index.append(0 if from_start & bit else start)
        else:
            index.append(
                slice(None if from_start & bit else start, None if to_end & bit else end, stride)
            )
    return [np.asarray(data[tuple(index)])]


def _split(operator: Operator, data: Values) -> list[Values]:
    return np.split(data, len(operator.outputs), operator.integers(0)[0])


def _split_unevenly(operator: Operator, data: Values) -> list[Values]:
    sizes, (axis,) = operator.integers(1), operator.integers(2)
    rest = data.shape[axis] - sum(size for size in sizes if size != -1)
    return np.split(data, np.cumsum([rest if size == -1 else size for size in sizes])[:-1], axis)


def _unpack(operator: Operator, data: Values) -> list[Values]:
    rows = np.moveaxis(data, operator.option("Axis", 0), 0)
    return [rows[index, ...] for index in range(len(operator.outputs))]


# Operator -> which input holds its data, and its rule
_VIEWS: dict[str, tuple[int, View]] = {
    "RESHAPE": (0, _reshape),
    "SQUEEZE": (0, _squeeze),
    "EXPAND_DIMS": (0, lambda operator, data: [np.expand_dims(data, operator.integers(1))]),
    "TRANSPOSE": (0, lambda operator, data: [data.transpose(operator.integers(1))]),
    "REVERSE_V2": (0, lambda operator, data: [np.flip(data, tuple(operator.integers(1)))]),
    "BROADCAST_TO": (0, lambda operator, data: [np.broadcast_to(data, operator.integers(1))]),
    "SLICE": (0, _slice),
    "STRIDED_SLICE": (0, _strided_slice),
    "SPLIT": (1, _split),
    "SPLIT_V": (0, _split_unevenly),
    "UNPACK": (0, _unpack),
}


def _computed_values(operator: Operator, shape: Shape) -> Values | None:
    """The small sums that a graph does on shapes and counters, which decide later shapes."""
    if operator.name == "SHAPE":
        result: Any = operator.operand(0).shape
    elif operator.name == "RANK":
        result = len(operator.operand(0).shape)
    else:
        rule = _VALUE_RULES.get(operator.name)
        given = [None if tensor is None else tensor.values for tensor in operator.inputs]
        if rule is None or any(values is None for values in given):
            return None
        if operator.option("FusedActivationFunction", 0):
            return None
        result = rule(operator, *given)
    return np.asarray(result).astype(operator.outputs[0].dtype).reshape(shape)


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, *given: function(*given)


def _reduced_values(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda operator, values, _: function(values, tuple(operator.integers(1)))


_VALUE_RULES: dict[str, Callable[..., Any]] = {
    **{
        name: _elementwise(getattr(np, name.lower()))
        for name in (
            *("ADD", "ABS", "FLOOR", "CEIL", "SQRT", "MINIMUM", "MAXIMUM", "ZEROS_LIKE", "TILE"),
            *("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL"),
            *("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT"),
        )
    },
    "SUB": _elementwise(np.subtract),
    "MUL": _elementwise(np.multiply),
    "DIV": _elementwise(
        np.divide
    ),  # the cast back to integers then cuts towards zero, as LiteRT does
    "NEG": _elementwise(np.negative),
    "ROUND": _elementwise(np.rint),
    "FLOOR_DIV": _elementwise(np.floor_divide),
    "FLOOR_MOD": _elementwise(np.mod),
    "CAST": _elementwise(np.asarray),
    "SELECT_V2": _elementwise(np.where),
    # SELECT's condition may name rows, so it lines up with the first axis and not the last.
    "SELECT": _elementwise(lambda chosen, first, second: np.where(chosen.T, first.T, second.T).T),
    "FILL": _elementwise(np.full),
    "RANGE": _elementwise(np.arange),
    "BROADCAST_ARGS": _elementwise(lambda *shapes: np.broadcast_shapes(*map(tuple, shapes))),
    "SUM": _reduced_values(np.sum),
    "REDUCE_PROD": _reduced_values(np.prod),
    "REDUCE_MAX": _reduced_values(np.max),
    "REDUCE_MIN": _reduced_values(np.min),
    "REDUCE_ALL": _reduced_values(np.all),
    "REDUCE_ANY": _reduced_values(np.any),
    "PACK": lambda operator, *parts: np.stack(parts, operator.option("Axis", 0)),
    "CONCATENATION": lambda operator, *parts: np.concatenate(parts, operator.option("Axis", 0)),
    "GATHER": lambda operator, table, rows: np.take(table, rows, operator.option("Axis", 0)),
}
