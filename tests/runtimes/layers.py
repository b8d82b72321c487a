"""Single INT8 layers by name, such as dw_12x12x16_k3_s2_valid, fc_4x10_to_8 or softmax_10."""

import re

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from opjoule.graph.tflite.builder import Network
from opjoule.graph.tflite.writer import GraphWriter


def named_layer(path, name):
    """A convolution has 8 output channels, and a layer with no size in its name works on 8×8."""
    net, numbers = Network(), [int(number) for number in re.findall(r"\d+", name)]
    kind = name.split("_")[0]
    if kind in ("conv", "dw"):
        *shape, kernel, stride = numbers
        x = net.input(1, *shape)
        y = net.conv(x, 8, kernel, stride) if kind == "conv" else net.depthwise(x, kernel, stride)
        if name.endswith("valid"):
            net.writer.subgraph.operators[0].builtinOptions.padding = schema.Padding.VALID
            sides = [(size - kernel) // stride + 1 for size in shape[:2]]
            net.writer.subgraph.tensors[y.position].shape[1:3] = sides
    elif kind == "fc":
        y = net.dense(net.input(*numbers[:2]), numbers[2])
        _scale_by_channel(net, numbers[2])
    else:
        x = net.input(1, 8, 8, numbers[-1])
        if kind in ("add", "mul"):
            y = net.binary(kind.upper(), x, x)
        else:
            y = net.unary("SOFTMAX", x) if kind == "softmax" else net.pool(x, kind=kind.upper())
    return net.write(path, y)


def _scale_by_channel(net, units):
    """As today's converter does."""
    for position in net.writer.subgraph.operators[0].inputs[1:]:
        quantization = net.writer.subgraph.tensors[position].quantization
        quantization.scale = np.resize(quantization.scale, units)
        quantization.zeroPoint = np.zeros(units, np.int64)


def hybrid_layer(path):
    """A dense layer with INT8 weights on FP32 data, which TFLite Micro refuses."""
    writer = GraphWriter()
    x, y = writer.tensor([1, 4]), writer.tensor([1, 4])
    weights = writer.constant(np.ones((4, 4), np.int8), [1 / 64])
    writer.operator("FULLY_CONNECTED", [x, weights], [y], schema.FullyConnectedOptionsT())
    writer.ports([x], [y])
    return writer.write(path)
