"""Builds runnable networks layer by layer, in FP32 or INT8, with seeded weights and no TensorFlow.

Weights are scaled to keep activations near 1, so INT8 does not saturate and FP32 does not slow
down on denormal numbers.
"""

from collections.abc import Sequence
from math import ceil, prod, sqrt
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from opjoule.common.files import write_bytes
from opjoule.graph.tflite.writer import GraphWriter, Node

_SCALE = 1 / 32  # of INT8 activations, which then span ±4
_UNIFORM_INT8_SD = 127 / sqrt(3)
# The INT8 kernels of these operators insist on an output scale and zero point.
_FIXED_OUTPUT = {"SOFTMAX": (1 / 256, -128), "LOGISTIC": (1 / 256, -128), "TANH": (1 / 128, 0)}
_RELU, _LINEAR = schema.ActivationFunctionType.RELU, schema.ActivationFunctionType.NONE
_PADDING = {True: schema.Padding.SAME, False: schema.Padding.VALID}

Size = int | tuple[int, int]  # one number for both, or height and width


class Network:
    def __init__(self, precision: str = "int8", seed: int = 0) -> None:
        self.writer = GraphWriter()
        self.quantized = {"fp32": False, "int8": True}[precision]
        self._random = np.random.default_rng(seed)
        self._inputs: list[Node] = []
        self._scales: dict[Node, float] = {}

    def input(self, *shape: int) -> Node:
        self._inputs.append(self._activation(shape))
        return self._inputs[-1]

    def content(self, *outputs: Node) -> bytes:
        self.writer.ports(self._inputs, outputs)
        return self.writer.content()

    def write(self, path: Path, *outputs: Node) -> Path:
        write_bytes(path, self.content(*outputs))
        return path

    def scalar(self, value: float) -> Node:
        """A constant, for `binary`."""
        if not self.quantized:
            return self.writer.constant(np.array([value], np.float32))
        return self.writer.constant(np.array([np.sign(value)], np.int8), [abs(value) or 1.0])

    def conv(
        self, x: Node, channels: int, kernel: Size = 3, stride: Size = 1, same: bool = True
    ) -> Node:
        """With ReLU, as is `depthwise`. Its padding is "same", or else "valid"."""
        fan_in = prod(_pair(kernel)) * x.shape[-1]
        weights = self._weights(x, (channels, *_pair(kernel), x.shape[-1]), fan_in / 2)
        options = schema.Conv2DOptionsT(
            _PADDING[same], fusedActivationFunction=_RELU, **_strides(stride)
        )
        shape = _strided(x, stride, channels, 1 if same else kernel)
        return self._add("CONV_2D", [x, *weights], shape, options)

    def depthwise(self, x: Node, kernel: Size = 3, stride: Size = 1, multiplier: int = 1) -> Node:
        channels = x.shape[-1] * multiplier
        weights = self._weights(x, (1, *_pair(kernel), channels), prod(_pair(kernel)) / 2, axis=3)
        options = schema.DepthwiseConv2DOptionsT(
            depthMultiplier=multiplier, fusedActivationFunction=_RELU, **_strides(stride)
        )
        return self._add("DEPTHWISE_CONV_2D", [x, *weights], _strided(x, stride, channels), options)

    def transpose_conv(self, x: Node, channels: int, kernel: int = 2, stride: int = 2) -> Node:
        batch, height, width, depth = x.shape
        shape = (batch, height * stride, width * stride, channels)
        fan_in = depth * (kernel / stride) ** 2
        weights, bias = self._weights(x, (channels, kernel, kernel, depth), fan_in)
        options = schema.TransposeConvOptionsT(**_strides(stride))
        return self._add("TRANSPOSE_CONV", [self._ints(shape), weights, x, bias], shape, options)

    def dense(self, x: Node, units: int, relu: bool = False) -> Node:
        """Acts on the last axis."""
        weights = self._weights(x, (units, x.shape[-1]), x.shape[-1] / (1 + relu), axis=None)
        options = schema.FullyConnectedOptionsT(
            fusedActivationFunction=_RELU if relu else _LINEAR, keepNumDims=len(x.shape) > 2
        )
        return self._add("FULLY_CONNECTED", [x, *weights], (*x.shape[:-1], units), options)

    def matmul(self, x: Node, y: Node, transpose_y: bool = False) -> Node:
        shape = (*x.shape[:-1], y.shape[-2 if transpose_y else -1])
        return self._add(
            "BATCH_MATMUL", [x, y], shape, schema.BatchMatMulOptionsT(adjY=transpose_y)
        )

    def lstm(self, x: Node, units: int) -> Node:
        """Takes and gives (batch, steps, features)."""
        batch, steps, features = x.shape
        gates = [self._weights(x, (units, features), features, axis=None) for _ in range(4)]
        recurrent = [self._weights(x, (units, units), 4 * units, axis=None)[0] for _ in range(4)]
        hidden = self._activation((batch, units), isVariable=True)
        cell = self._activation((batch, units), 2**-11, dtype="int16", isVariable=True)
        inputs = [x, *(weights for weights, _ in gates), *recurrent, None, None, None]
        inputs += [*(bias for _, bias in gates), None, None, hidden, cell, None, None, None, None]
        tanh = schema.ActivationFunctionType.TANH
        options = schema.UnidirectionalSequenceLSTMOptionsT(fusedActivationFunction=tanh)
        y = self._add("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, (batch, steps, units), options)
        if self.quantized:  # the integer kernel reads its hidden state's scale from the fifth
            scratch = [self._activation((0,)).position for _ in range(5)]
            self.writer.subgraph.operators[-1].intermediates = scratch
        return y

    def pool(
        self,
        x: Node,
        size: Size = 2,
        stride: Size | None = None,
        kind: str = "MAX",
        same: bool = False,
    ) -> Node:
        """`kind` is MAX or AVERAGE."""
        window, step = _pair(size), _pair(stride or size)
        options = schema.Pool2DOptionsT(
            _PADDING[same], filterHeight=window[0], filterWidth=window[1], **_strides(step)
        )
        shape = _strided(x, step, x.shape[3], 1 if same else window)
        return self._add(f"{kind}_POOL_2D", [x], shape, options)

    def mean(self, x: Node, axes: Sequence[int] = (1, 2), keep: bool = False) -> Node:
        sizes = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        shape = [size for axis, size in enumerate(sizes) if keep or axis not in axes]
        return self._add("MEAN", [x, self._ints(axes)], shape, schema.ReducerOptionsT(keep))

    def binary(self, name: str, x: Node, y: Node) -> Node:
        """ADD, SUB or MUL, with broadcasting."""
        options = getattr(schema, f"{name.title()}OptionsT")()
        return self._add(name, [x, y], np.broadcast_shapes(x.shape, y.shape), options)

    def unary(self, name: str, x: Node) -> Node:
        """Such as RELU, HARD_SWISH, LOGISTIC, TANH or SOFTMAX."""
        options = schema.SoftmaxOptionsT(beta=1.0) if name == "SOFTMAX" else None
        return self._add(name, [x], x.shape, options)

    def through_float(self, x: Node) -> Node:
        """The conversions at the edges of an INT8 network with float ports. FP32 has none."""
        if not self.quantized:
            return x
        real = self.writer.tensor(x.shape)
        self.writer.operator("DEQUANTIZE", [x], [real])
        return self._add("QUANTIZE", [real], x.shape)

    def reshape(self, x: Node, *shape: int) -> Node:
        return self._add("RESHAPE", [x, self._ints(shape)], shape)

    def transpose(self, x: Node, *order: int) -> Node:
        return self._add("TRANSPOSE", [x, self._ints(order)], [x.shape[axis] for axis in order])

    def pad(self, x: Node, *after: int) -> Node:
        shape = [size + extra for size, extra in zip(x.shape, after, strict=True)]
        return self._add("PAD", [x, self._ints([(0, extra) for extra in after])], shape)

    def concatenate(self, *xs: Node) -> Node:
        shape = (*xs[0].shape[:-1], sum(x.shape[-1] for x in xs))
        return self._add("CONCATENATION", xs, shape, schema.ConcatenationOptionsT(len(shape) - 1))

    def upsample(self, x: Node) -> Node:
        batch, height, width, channels = x.shape
        size = self._ints((2 * height, 2 * width))
        shape = (batch, 2 * height, 2 * width, channels)
        return self._add("RESIZE_BILINEAR", [x, size], shape, schema.ResizeBilinearOptionsT())

    def _add(
        self, name: str, inputs: Sequence[Node | None], shape: Sequence[int], options: Any = None
    ) -> Node:
        output = self._activation(shape, *_FIXED_OUTPUT.get(name, (_SCALE, 0)))
        self.writer.operator(name, inputs, [output], options)
        return output

    def _activation(
        self,
        shape: Sequence[int],
        scale: float = _SCALE,
        zero_point: int = 0,
        dtype: str = "int8",
        **fields: Any,
    ) -> Node:
        if not self.quantized:
            return self.writer.tensor(shape, **fields)
        node = self.writer.tensor(shape, dtype, [scale], zero_point, **fields)
        self._scales[node] = scale
        return node

    def _weights(
        self, x: Node, shape: tuple[int, ...], fan_in: float, axis: int | None = 0
    ) -> tuple[Node, Node]:
        """Weights and bias. In INT8 they have a scale per index of `axis`, or one with None."""
        channels = shape[axis or 0]
        levels = self._random.integers(-127, 128, shape, dtype=np.int8)
        bias = self._random.uniform(-0.1, 0.1, channels)
        scale = 1 / (sqrt(fan_in) * _UNIFORM_INT8_SD)
        constant = self.writer.constant
        if not self.quantized:
            return constant(levels * np.float32(scale)), constant(bias.astype(np.float32))
        count, bias_scale = 1 if axis is None else channels, scale * self._scales[x]
        return (
            constant(levels, [scale] * count, axis or 0),
            constant(np.round(bias / bias_scale).astype(np.int32), [bias_scale] * count),
        )

    def _ints(self, values: Sequence[Any]) -> Node:
        return self.writer.constant(np.array(values, np.int32))


def _pair(size: Size) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


def _strides(stride: Size) -> dict[str, int]:
    return dict(zip(("strideH", "strideW"), _pair(stride), strict=True))


def _strided(x: Node, stride: Size, channels: int, unpadded_window: Size = 1) -> tuple[int, ...]:
    axes = zip(x.shape[1:3], _pair(unpadded_window), _pair(stride), strict=True)
    sides = [ceil((side - window + 1) / step) for side, window, step in axes]
    return x.shape[0], *sides, channels
