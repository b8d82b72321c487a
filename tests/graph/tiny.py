"""A real, runnable model that takes milliseconds to write."""

from pathlib import Path

from opjoule.graph.tflite.builder import Network


def tiny_model(path, width=8, precision="int8"):
    """A conv net from 1x8x8x3 to 4 classes, with 1,736 × width + 288 × width² MACs."""
    net = Network(precision, seed=width)
    x = net.conv(net.input(1, 8, 8, 3), width)
    x = net.conv(net.pool(x), 2 * width)
    return net.write(Path(path), net.unary("SOFTMAX", net.dense(net.mean(x), 4)))
