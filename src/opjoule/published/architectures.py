"""The networks that ran on Linux boards, written out from their published descriptions.

Only shapes matter here, since the graphs are counted and never run. Batch normalisation and ReLU
are folded into the layers, as the converter folds them.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import ceil
from typing import NamedTuple

from opjoule.graph.tflite.builder import Network
from opjoule.graph.tflite.writer import Node

_CLASSES = 1001  # ImageNet's thousand, and a background class


class Architecture(NamedTuple):
    model: str
    family: str
    build: Callable[[Network], Node]
    precisions: tuple[str, ...] = ("fp32", "int8")


def imagenet_architectures() -> Iterator[Architecture]:
    """The 50 classifiers of MLPerf Inference's edge submissions."""
    for number, scaling in enumerate(_LITE_SCALINGS):
        build = partial(_efficientnet_lite, *scaling)
        yield Architecture(f"efficientnet-lite{number}", "efficientnet-lite", build)
    sides = (128, 160, 192, 224)
    for alpha, side in ((a, s) for a in (0.25, 0.5, 0.75, 1.0) for s in sides):
        build = partial(_mobilenet_v1, alpha, side)
        yield Architecture(f"mobilenet-v1-{alpha}-{side}", "mobilenet-v1", build)
    narrow = [(a, s) for a in (0.35, 0.5, 0.75, 1.0) for s in (96, *sides)]
    for alpha, side in (*narrow, (1.3, 224), (1.4, 224)):
        build = partial(_mobilenet_v2, alpha, side)
        yield Architecture(f"mobilenet-v2-{alpha}-{side}", "mobilenet-v2", build)
    for size in _V3_SIZES:
        for form, alpha in (("", 0.75), ("", 1.0), ("-minimalistic", 1.0)):
            build = partial(_mobilenet_v3, size, alpha, bool(form))
            yield Architecture(f"mobilenet-v3-{size}{form}_224_{alpha}", "mobilenet-v3", build)
    yield Architecture("resnet50", "resnet", _resnet50, ("fp32",))


def _rounded(width: float) -> int:
    """To a multiple of 8, but never more than a tenth below the width asked for."""
    nearest = max(8, int(width + 4) // 8 * 8)
    return nearest + 8 * (nearest < 0.9 * width)


def _global_pool(net: Network, x: Node) -> Node:
    return net.pool(x, (x.shape[1], x.shape[2]), kind="AVERAGE")


def _convolutional_head(net: Network, pooled: Node) -> Node:
    return net.unary("SOFTMAX", net.reshape(net.conv(pooled, _CLASSES, 1), 1, _CLASSES))


def _separable_stack(net: Network, alpha: float, side: int) -> Node:
    x = net.conv(net.input(1, side, side, 3), int(32 * alpha), stride=2)
    pairs = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *5 * [(512, 1)]]
    for width, stride in (*pairs, (1024, 2), (1024, 1)):
        x = net.conv(net.depthwise(x, stride=stride), int(width * alpha), kernel=1)
    return x


def _mobilenet_v1(alpha: float, side: int, net: Network) -> Node:
    return _convolutional_head(net, _global_pool(net, _separable_stack(net, alpha, side)))


def _block(
    net: Network, x: Node, inner: int, width: int, kernel: int, stride: int, extras: str = ""
) -> Node:
    """An inverted residual. In `extras`, h adds hard swishes and s a squeeze-and-excite gate."""

    def activated(y: Node) -> Node:
        return net.unary("HARD_SWISH", y) if "h" in extras else y

    y = activated(net.conv(x, inner, kernel=1)) if inner > x.shape[-1] else x
    y = activated(net.depthwise(y, kernel, stride))
    if "s" in extras:
        channels = y.shape[-1]
        gate = net.conv(net.conv(_global_pool(net, y), _rounded(channels / 4), 1), channels, 1)
        gate = net.binary("MUL", net.binary("ADD", gate, net.scalar(3)), net.scalar(1 / 6))
        y = net.binary("MUL", y, gate)
    y = net.conv(y, width, kernel=1)
    return net.binary("ADD", y, x) if y.shape == x.shape else y


def _stages(net: Network, x: Node, stages: Sequence[tuple[int, int, int, int, int]]) -> Node:
    for expansion, width, repeats, kernel, stride in stages:
        for repeat in range(repeats):
            x = _block(net, x, expansion * x.shape[-1], width, kernel, 1 if repeat else stride)
    return x


# Stages, as (expansion, width, repeats, kernel, first stride).
_V2_STAGES = (
    *((1, 16, 1, 3, 1), (6, 24, 2, 3, 2), (6, 32, 3, 3, 2), (6, 64, 4, 3, 2)),
    *((6, 96, 3, 3, 1), (6, 160, 3, 3, 2), (6, 320, 1, 3, 1)),
)
_LITE_STAGES = (
    *((1, 16, 1, 3, 1), (6, 24, 2, 3, 2), (6, 40, 2, 5, 2), (6, 80, 3, 3, 2)),
    *((6, 112, 3, 5, 1), (6, 192, 4, 5, 2), (6, 320, 1, 3, 1)),
)
# (width factor, depth factor, side)
_LITE_SCALINGS = ((1, 1, 224), (1, 1.1, 240), (1.1, 1.2, 260), (1.2, 1.4, 280), (1.4, 1.8, 300))


def _mobilenet_v2(alpha: float, side: int, net: Network) -> Node:
    x = net.conv(net.input(1, side, side, 3), _rounded(32 * alpha), stride=2)
    x = _stages(net, x, [(e, _rounded(alpha * w), n, k, s) for e, w, n, k, s in _V2_STAGES])
    x = net.conv(x, _rounded(1280 * max(alpha, 1)), kernel=1)
    return _convolutional_head(net, _global_pool(net, x))


def _efficientnet_lite(wider: float, deeper: float, side: int, net: Network) -> Node:
    # The first and last stage, which alone have one block, are never deepened.
    stages = [
        (e, _rounded(wider * w), ceil(deeper * n) if n > 1 else 1, k, s)
        for e, w, n, k, s in _LITE_STAGES
    ]
    x = _stages(net, net.conv(net.input(1, side, side, 3), 32, stride=2), stages)
    features = net.reshape(_global_pool(net, net.conv(x, 1280, kernel=1)), 1, 1280)
    return net.unary("SOFTMAX", net.dense(features, _CLASSES - 1))


# Blocks, as (expansion, width, kernel, stride, extras), and then the last two widths.
_V3_LARGE = (
    *((1, 16, 3, 1, ""), (4, 24, 3, 2, ""), (3, 24, 3, 1, ""), (3, 40, 5, 2, "s")),
    *(*2 * [(3, 40, 5, 1, "s")], (6, 80, 3, 2, "h"), (2.5, 80, 3, 1, "h")),
    *(*2 * [(2.3, 80, 3, 1, "h")], *2 * [(6, 112, 3, 1, "hs")], (6, 160, 5, 2, "hs")),
    *2 * [(6, 160, 5, 1, "hs")],
)
_V3_SMALL = (
    *((1, 16, 3, 2, "s"), (4.5, 24, 3, 2, ""), (88 / 24, 24, 3, 1, ""), (4, 40, 5, 2, "hs")),
    *(*2 * [(6, 40, 5, 1, "hs")], *2 * [(3, 48, 5, 1, "hs")], (6, 96, 5, 2, "hs")),
    *2 * [(6, 96, 5, 1, "hs")],
)
_V3_SIZES = {"large": (_V3_LARGE, 960, 1280), "small": (_V3_SMALL, 576, 1024)}


def _mobilenet_v3(size: str, alpha: float, minimalistic: bool, net: Network) -> Node:
    def activated(y: Node) -> Node:
        return y if minimalistic else net.unary("HARD_SWISH", y)

    blocks, last_width, head_width = _V3_SIZES[size]
    x = activated(net.conv(net.input(1, 224, 224, 3), _rounded(16 * alpha), stride=2))
    for expansion, width, kernel, stride, extras in blocks:
        if minimalistic:
            kernel, extras = 3, ""
        inner = _rounded(expansion * x.shape[-1])
        x = _block(net, x, inner, _rounded(alpha * width), kernel, stride, extras)
    x = _global_pool(net, activated(net.conv(x, _rounded(last_width * alpha), kernel=1)))
    x = activated(net.conv(x, head_width, kernel=1))
    return _convolutional_head(net, _global_pool(net, x))  # the files do pool a single pixel here


def _resnet50(net: Network) -> Node:
    """Version 1.5, which strides in the 3×3 layer, and pads before it by an operator."""

    def halved(x: Node, width: int, kernel: int) -> Node:
        padded = net.pad(x, 0, kernel - 1, kernel - 1, 0)
        return net.conv(padded, width, kernel, stride=2, same=False)

    x = net.pool(halved(net.input(1, 224, 224, 3), 64, 7), 3, 2, same=True)
    for width, repeats in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for repeat in range(repeats):
            strided = repeat == 0 and width > 64
            y = net.conv(x, width, kernel=1)
            y = net.conv(halved(y, width, 3) if strided else net.conv(y, width), 4 * width, 1)
            shortcut = x if repeat else net.conv(x, 4 * width, kernel=1, stride=1 + strided)
            x = net.binary("ADD", y, shortcut)
    return net.unary("SOFTMAX", net.dense(net.mean(x), _CLASSES))
