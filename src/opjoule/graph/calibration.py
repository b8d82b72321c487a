"""Small seeded graphs that widen a campaign for the cost predictor.

The study's corpus holds few kinds of operator, at few sizes. Each family here leans on other
kinds or shapes, so that a fit can tell their costs apart. Every kind with MACs is in two families,
so that either can be left out. The graphs are untrained, and take no part in the study's analysis.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from opjoule.graph.tflite.builder import Network, Size
from opjoule.graph.tflite.writer import Node


class CalibrationGraph(NamedTuple):
    model: str
    family: str
    precision: str
    path: Path


def write_calibration_graphs(folder: Path) -> list[CalibrationGraph]:
    """Write every graph in FP32 and INT8. The bytes are the same on every call."""
    graphs = []
    for build, variants in _FAMILIES.items():
        family = f"calibration{build.__name__}"
        for number, arguments in enumerate(variants, start=1):
            for precision in ("fp32", "int8"):
                net, model = Network(precision, seed=number), f"{family}_{number}"
                path = net.write(folder / f"{model}.{precision}.tflite", build(net, *arguments))
                graphs.append(CalibrationGraph(model, family, precision, path))
    return graphs


def _classify(net: Network, x: Node, classes: int = 8) -> Node:
    pooled = net.pool(x, (x.shape[1], x.shape[2]), kind="AVERAGE")
    return net.unary("SOFTMAX", net.dense(net.reshape(pooled, 1, x.shape[3]), classes))


def _minimal(net: Network, width: int, layers: int) -> Node:
    """So little work that the fixed costs of an invocation and of an operator show."""
    x = net.input(1, width)
    for _ in range(layers):
        x = net.dense(x, width, relu=True)
    return x


def _perceptron(net: Network, features: int, *widths: int) -> Node:
    x = net.input(1, features)
    for width in widths:
        x = net.dense(x, width, relu=True)
    return net.unary("SOFTMAX", x)


def _plain(net: Network, side: int, colours: int, *layers: tuple[int, int, int]) -> Node:
    x = net.input(1, side, side, colours)
    for channels, kernel, stride in layers:
        x = net.conv(x, channels, kernel, stride)
    return _classify(net, x)


def _separable(net: Network, side: int, kernel: int, stem: int, *widths: int) -> Node:
    x = net.conv(net.input(1, side, side, 3), stem, stride=2)
    for width in widths:
        x = net.depthwise(x, kernel, stride=2 if width > 1.5 * x.shape[-1] else 1)
        x = net.conv(x, width, kernel=1)
    return _classify(net, x)


def _inverted(net: Network, side: int, width: int, kernel: int, blocks: int, gated: bool) -> Node:
    """Inverted residual blocks, with or without squeeze and excitation."""
    x = net.input(1, side, side, width)
    for _ in range(blocks):
        y = net.depthwise(net.conv(x, 4 * width, kernel=1), kernel)
        if gated:
            y = net.unary("HARD_SWISH", y)
            gate = net.conv(net.conv(net.mean(y, keep=True), width, kernel=1), 4 * width, kernel=1)
            y = net.binary("MUL", y, net.unary("LOGISTIC", gate))
        x = net.binary("ADD", x, net.conv(y, width, kernel=1))
    return net.mean(x)


def _temporal(
    net: Network, shape: tuple[int, int, int], kernel: Size, multiplier: int, width: int
) -> Node:
    """Long kernels over a signal, and depthwise filters that fan out."""
    x = net.depthwise(net.input(1, *shape), kernel, multiplier=multiplier)
    x = net.conv(x, width, kernel=1, stride=(2, 1))
    return _classify(net, net.depthwise(x, (3, 1)))


def _pooling(net: Network, side: int, channels: int, kind: str, window: int) -> Node:
    x = net.input(1, side, side, channels)
    for stride in (1, 1, 2):
        x = net.pool(x, window, stride, kind)
    return net.mean(x)


def _attention(net: Network, tokens: int, width: int, hidden: int) -> Node:
    x = net.input(1, tokens, width)
    query, key, value = (net.dense(x, width) for _ in range(3))
    weights = net.unary("SOFTMAX", net.matmul(query, key, transpose_y=True))
    x = net.binary("ADD", x, net.matmul(weights, value))
    return net.mean(net.dense(net.unary("TANH", net.dense(x, hidden)), width), axes=(1,))


def _recurrent(net: Network, steps: int, features: int, *units: int) -> Node:
    x = net.input(1, steps, features)
    for count in units:
        x = net.lstm(x, count)
    return net.unary("LOGISTIC", net.dense(x, 4))


def _listener(net: Network, steps: int, bands: int, multiplier: int, units: int) -> Node:
    """A filter bank that feeds a recurrent layer."""
    x = net.depthwise(net.input(1, steps, bands, 1), (5, 3), multiplier=multiplier)
    x = net.lstm(net.reshape(x, 1, steps, bands * multiplier), units)
    return net.unary("SOFTMAX", net.dense(net.reshape(x, 1, steps * units), 6))


def _decoder(net: Network, side: int, width: int, kernel: int, learned: bool) -> Node:
    x = net.input(1, side, side, width)
    for channels in (width // 2, width // 4):
        if learned:
            x = net.transpose_conv(x, channels, kernel)
        else:
            x = net.upsample(net.conv(x, channels, kernel))
    return net.pool(x, 4)


def _hourglass(net: Network, side: int, width: int) -> Node:
    skip = net.conv(net.input(1, side, side, 3), width)
    low = net.conv(net.pool(skip), 2 * width, kernel=1)
    x = net.concatenate(skip, net.upsample(low), net.transpose_conv(low, width))
    return net.unary("LOGISTIC", net.conv(net.pad(x, 0, 2, 2, 0), 2, kernel=1))


def _elementwise(net: Network, side: int, channels: int, binary: str, *unaries: str) -> Node:
    """Mixes in a filtered copy of the input between unary operators.

    XNNPACK would otherwise fuse the INT8 chain into one table, and on a long chain LiteRT 2.1.6
    then corrupts its heap.
    """
    x = net.input(1, side, side, channels)
    filtered = net.depthwise(x)
    for unary in 3 * unaries:
        x = net.binary(binary, net.unary(unary, x), filtered)
    return x


def _movement(net: Network, side: int, channels: int, reorder: bool) -> Node:
    x = net.input(1, side, side, channels)
    for _ in range(3):
        if reorder:
            x = net.transpose(net.pad(x, 0, 1, 1, 0), 0, 2, 3, 1)
        else:
            x = net.through_float(net.pad(x, 0, 1, 1, 4))
    return net.pool(net.concatenate(x, x), 1, 4)


_FAMILIES: dict[Callable[..., Node], list[tuple[Any, ...]]] = {
    _minimal: [(4, 1), (16, 12)],
    _perceptron: [(48, 40, 24, 6), (400, 200, 200, 30), (3000, 150, 10)],
    _plain: [
        (120, 3, (8, 3, 2), (12, 3, 2), (20, 3, 2)),
        (36, 1, (24, 7, 1), (40, 5, 2)),
        (12, 64, (128, 3, 1), (96, 3, 1), (192, 1, 1)),
    ],
    _separable: [
        (112, 3, 8, 12, 24, 24, 48, 96, 96, 192),
        (64, 5, 16, 20, 40, 40, 80),
        (160, 3, 32, 40, 96, 128, 256, 320),
    ],
    _inverted: [
        (40, 12, 3, 3, False),
        (6, 80, 7, 3, False),
        (20, 24, 5, 3, True),
        (10, 48, 5, 4, False),
    ],
    _temporal: [
        ((100, 1, 48), (9, 1), 1, 96),
        ((60, 24, 1), (7, 5), 12, 16),
        ((30, 30, 3), 3, 6, 24),
    ],
    _pooling: [(48, 24, "MAX", 3), (32, 48, "AVERAGE", 3)],
    _attention: [(96, 32, 64), (24, 160, 480)],
    _recurrent: [(40, 12, 16, 24), (2, 200, 160), (12, 64, 96)],
    _listener: [(20, 16, 4, 48)],
    _decoder: [(10, 96, 4, True), (24, 48, 1, False), (24, 32, 2, True)],
    _hourglass: [(48, 12)],
    _elementwise: [
        (40, 24, "ADD", "RELU"),
        (28, 32, "MUL", "TANH", "LOGISTIC"),
        (24, 16, "SUB", "HARD_SWISH"),
    ],
    _movement: [(36, 20, True), (56, 8, False)],
}
