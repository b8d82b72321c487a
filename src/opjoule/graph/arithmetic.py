"""The multiply-accumulates of each operator, as matrix products.

Bias, pooling and element-wise work do not count. Padded positions do.
"""

from collections.abc import Callable, Iterable
from math import prod
from typing import NamedTuple

from opjoule.graph.model import GraphError, Operator, Tensor


class Product(NamedTuple):
    """Each of `channels` results at each of `positions` sums `depth` values over `taps` places."""

    positions: int
    channels: int
    depth: int
    taps: int
    weights: Tensor
    data: Tensor

    @property
    def macs(self) -> int:
        return self.positions * self.channels * self.depth * self.taps

    @property
    def bops(self) -> int:
        return self.macs * self.weights.bits * self.data.bits


def products(operator: Operator) -> list[Product]:
    rule = None if operator.custom else _RULES.get(operator.name)
    return [] if rule is None or lacks_shapes(operator) else rule(operator)


def has_macs(operator: Operator) -> bool:
    return not operator.custom and operator.name in _RULES


def lacks_shapes(operator: Operator) -> bool:
    """Whether an operator with MACs has tensors whose shapes the file leaves to the runtime."""
    if not has_macs(operator):
        return False
    if not operator.outputs:
        raise GraphError(f"is corrupt: a {operator.name} has no output")
    return not all(tensor.shape for tensor in (*operator.operands, operator.outputs[0]))


def _rows(tensor: Tensor, row_length: int) -> int:
    if not row_length:
        return 0
    rows, rest = divmod(tensor.elements, row_length)
    if rest and tensor.certain and tensor.fixed:
        raise GraphError(f"is corrupt: a tensor of shape {tensor.shape} does not fit its weights")
    return rows + bool(rest)  # an open axis is stored as 1, so it may fall short of a row


def _convolution(layout: str, transposed: bool = False) -> Callable[[Operator], list[Product]]:
    """`layout` names the weights' axes: o outputs, i inputs of one group, k kernel, - unused."""

    def rule(operator: Operator) -> list[Product]:
        weights = operator.operand(1, len(layout))
        channels, depth, taps = (
            prod(size for axis, size in zip(layout, weights.shape, strict=True) if axis == kind)
            for kind in "oik"
        )
        data = operator.operand(2, len(layout)) if transposed else operator.operand(0)
        positions = prod(data.shape[:-1]) if transposed else _rows(operator.outputs[0], channels)
        return [Product(positions, channels, depth, taps, weights, data)]

    return rule


def _fully_connected(operator: Operator) -> list[Product]:
    data, weights = operator.operand(0), operator.operand(1, 2)
    channels, depth = weights.shape
    return [Product(_rows(data, depth), channels, depth, 1, weights, data)]


def _matrix_product(operator: Operator, depth: int) -> list[Product]:
    data, weights, result = operator.operand(0), operator.operand(1), operator.outputs[0]
    if data.constant:
        data, weights = weights, data
    channels = result.shape[-1]
    return [Product(_rows(result, channels), channels, depth, 1, weights, data)]


def _batch_matmul(operator: Operator) -> list[Product]:
    transposed = operator.option("AdjX", False)
    return _matrix_product(operator, _size(operator, 0, -2 if transposed else -1))


def _dot_general(operator: Operator) -> list[Product]:
    options, rank = operator.options, len(operator.operand(0).shape)
    count = min(options.LhsContractingDimensionsLength(), rank)
    axes = {options.LhsContractingDimensions(i) for i in range(count)}
    return _matrix_product(operator, prod(_size(operator, 0, axis) for axis in axes))


def _stablehlo_convolution(operator: Operator) -> list[Product]:
    weights = operator.operand(1)
    channels = _size(operator, 1, operator.options.KernelOutputFeatureDimension())
    depth = _size(operator, 1, operator.options.KernelInputFeatureDimension())
    positions, taps = _rows(operator.outputs[0], channels), _rows(weights, channels * depth)
    return [Product(positions, channels, depth, taps, weights, operator.operand(0))]


def _size(operator: Operator, index: int, axis: int) -> int:
    shape = operator.operand(index).shape
    if not -len(shape) <= axis < len(shape):
        raise GraphError(f"is corrupt: input {index} of a {operator.name} has no axis {axis}")
    return shape[axis]


def _recurrent(operator: Operator, matrices: Iterable[int]) -> list[Product]:
    """Each matrix that is present meets one vector per time step and example.

    Peepholes and diagonal recurrent weights are vectors, which act element by element.
    """
    data = operator.operand(0, 2, 3, 4)
    steps = prod(data.shape[:-1])
    present = (operator.inputs[i] for i in matrices if i < len(operator.inputs))
    return [
        Product(steps, weights.shape[0], weights.shape[1], 1, weights, data)
        for weights in present
        if weights is not None and len(weights.shape) == 2
    ]


_LSTM = (*range(1, 9), 16)  # four input matrices, four recurrent ones, and the projection
_BIDIRECTIONAL_LSTM = (*_LSTM, *(index + 17 for index in _LSTM), *range(40, 48))
_BASIC_LSTM_INPUTS = 5  # that kernel holds all its gates in one matrix


def _lstm(operator: Operator) -> list[Product]:
    return _recurrent(operator, (2,) if len(operator.inputs) == _BASIC_LSTM_INPUTS else _LSTM)


def _svdf(operator: Operator) -> list[Product]:
    """Each filter weighs the input, and then its own memory of earlier results."""
    state = operator.operand(4)
    features, memory = _recurrent(operator, (1,)), _recurrent(operator, (2,))
    return features + [product._replace(data=state) for product in memory]


_RULES: dict[str, Callable[[Operator], list[Product]]] = {
    "CONV_2D": _convolution("okki"),
    "DEPTHWISE_CONV_2D": _convolution("-kko"),
    "CONV_3D": _convolution("kkkio"),
    "TRANSPOSE_CONV": _convolution("okki", transposed=True),
    "CONV_3D_TRANSPOSE": _convolution("kkkoi", transposed=True),
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
    "STABLEHLO_DOT_GENERAL": _dot_general,
    "STABLEHLO_CONVOLUTION": _stablehlo_convolution,
    "LSTM": _lstm,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
    "BIDIRECTIONAL_SEQUENCE_LSTM": lambda operator: _recurrent(operator, _BIDIRECTIONAL_LSTM),
    "RNN": lambda operator: _recurrent(operator, (1, 2)),
    "UNIDIRECTIONAL_SEQUENCE_RNN": lambda operator: _recurrent(operator, (1, 2)),
    "BIDIRECTIONAL_SEQUENCE_RNN": lambda operator: _recurrent(operator, (1, 2, 5, 6, 10, 11)),
    "SVDF": _svdf,
}
