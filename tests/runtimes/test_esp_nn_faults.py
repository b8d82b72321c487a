"""Each of ESP-NN's faults beside its nearest sound layer, and the scratch by hand."""

import pytest

from opjoule.graph.tflite.builder import Network
from opjoule.runtimes.fits import arena_bytes, faults
from tests.graph.graphs import loaded
from tests.runtimes.layers import named_layer


@pytest.fixture
def built(tmp_path):
    def build(make, precision="int8"):
        if isinstance(make, str):
            return loaded(named_layer(tmp_path / "m.tflite", make).read_bytes())
        net = Network(precision)
        return loaded(net.write(tmp_path / "m.tflite", make(net)).read_bytes())

    return build


def stock(model):
    return faults(model, "esp-nn", stack_bytes=16384)


def average_pool(*shape):
    return lambda net: net.pool(net.input(1, *shape), kind="AVERAGE")


def softmax(*shape):
    return lambda net: net.unary("SOFTMAX", net.input(*shape))


def depthwise(shape, *window):
    return lambda net: net.depthwise(net.input(1, *shape), *window)


@pytest.mark.parametrize(
    ("faulty", "sound", "words"),
    [
        ("conv_49x10x1_k3_s2_same", "conv_48x10x1_k3_s2_same", "1 above, 1 below, 0 left, 1 right"),
        ("conv_20x20x4_k5_s2_same", "conv_20x20x3_k5_s2_same", "1 above, 2 below"),
        ("conv_9x9x8_k4_s1_same", "conv_9x9x8_k2_s1_same", "uneven"),
        ("conv_2x9x3_k3_s2_same", "conv_4x9x3_k3_s2_same", "uneven"),
        ("dw_49x20x32_k3_s2_same", "dw_49x20x24_k3_s2_same", "overruns its scratch"),
        ("dw_56x55x8_k5_s1_same", "dw_55x55x8_k5_s1_same", "large depthwise"),
        ("dw_64x64x8_k2_s1_same", "dw_64x64x8_k2_s2_same", "large depthwise"),
        (depthwise((64, 64, 8), (5, 1)), depthwise((64, 64, 8), (1, 5)), "large depthwise"),
        ("dw_64x64x8_k7_s1_same", "dw_64x64x12_k7_s1_same", "padding='valid'"),
        ("dw_4x4x1208_k3_s1_same", "dw_4x4x1216_k3_s1_same", "bytes of stack"),
        ("fc_2x12_to_5", "fc_2x24_to_5", "such as 16"),
        ("fc_3x9_to_5", "fc_3x7_to_5", "rows of 9"),
        ("fc_1x16_to_4096", "fc_1x15_to_4096", "STACK_SIZE=20480"),
        ("fc_1x65536_to_2", "fc_1x65535_to_2", "16 bits"),
        ("dw_48x48x48_k3_s2_same", "dw_24x24x48_k3_s2_same", "esp_nn_fixes.c"),
        (average_pool(4, 8, 8), average_pool(2, 8, 8), "2×4 is not square"),
        (average_pool(8, 4, 12), average_pool(8, 4, 6), "4×2 is not square"),
        (softmax(3, 40), softmax(3, 48), "rows of 40"),
        (softmax(1, 1, 1, 48), softmax(1, 48), None),  # it overruns, but into free memory
    ],
)
def test_a_faulty_layer_is_named_and_its_neighbour_is_not(built, faulty, sound, words):
    assert stock(built(sound)) == []
    assert [words in str(fault) for fault in stock(built(faulty))] == [True] * bool(words)


def test_a_softmax_whose_scratch_lies_under_a_tensor(built):
    def make(net):
        x = net.conv(net.input(1, 1, 1, 64), 48, 1)
        return net.concatenate(net.unary("SOFTMAX", x), net.unary("SOFTMAX", x), x)

    assert "Reshape its input" in stock(built(make))[-1]


def test_the_ways_out_work(built):
    def padded_first(net):
        y = net.depthwise(net.pad(net.input(1, 49, 20, 32), 0, 2, 1, 0), 3, 2)
        net.writer.subgraph.operators[-1].builtinOptions.padding = 1
        net.writer.subgraph.tensors[y.position].shape[1:3] = 25, 10
        return y

    assert stock(built(padded_first)) == []
    assert faults(built("dw_49x20x32_k3_s2_same"), "esp-nn-ansi") == []
    assert faults(built("fc_1x16_to_4096"), "esp-nn", stack_bytes=20480) == []
    assert faults(built("dw_48x48x48_k3_s2_same"), "esp-nn", patched=True) == []


def test_a_grouped_convolution_crashes_either_build_but_not_another_chip(built):
    def make(net):
        y = net.conv(net.input(1, 8, 8, 4), 8)
        net.writer.subgraph.tensors[0].shape[3] = 8
        return y

    assert [fault.code for fault in faults(built(make), "esp-nn-ansi")] == ["crash"]
    assert faults(built(make), "tflm") == []


@pytest.mark.parametrize(
    ("name", "scratch_bytes"),
    [
        ("dw_48x48x48_k3_s2_same", 7648),  # what the image asked for in mobilenet_v2_vww
        ("dw_10x10x16_k3_s1_same", 144 + 12 * 12 * 16 + 16),
        ("dw_10x10x16_k3_s1_valid", 144 + 16),
        ("dw_10x10x24_k3_s1_same", (9 + 14 * 14 + 100) * 32 + 64),
        ("dw_10x10x8_k5_s1_same", 2 * (200 + 800) + 32),
        ("dw_10x10x6_k3_s1_same", 2 * (72 + 800) + 800 + 96 + 16),
        ("conv_10x10x12_k1_s1_same", 1600 + 128 + 256 + 64),
        ("conv_10x10x3_k3_s1_same", 32 + 8 * 32 + 32 + 96),
        ("conv_10x10x16_k3_s1_same", 2 * 12 * 12 * 16 + 2 * 1152 + 32 + 64),
    ],
)
def test_scratch_adds_to_the_arena(built, name, scratch_bytes):
    assert arena_bytes(built(name), "esp-nn") - arena_bytes(built(name), "tflm") == scratch_bytes


def test_esp_nn_leaves_fp32_and_dilated_layers_to_plain_code(built):
    def dilated(net):
        y = net.depthwise(net.input(1, 64, 64, 8), 5)
        net.writer.subgraph.operators[0].builtinOptions.dilationHFactor = 2
        return y

    assert stock(built(depthwise((64, 64, 8), 5), "fp32")) == stock(built(dilated)) == []


def test_a_fault_that_repeats_is_explained_once(built):
    def three_alike(net):
        x = net.input(1, 56, 55, 8)
        for _ in range(3):
            x = net.depthwise(x, 5)
        return x

    (notice,) = stock(built(three_alike))
    assert (notice.code, notice.fields["steps"]) == ("wrong_outputs", [0, 1, 2])
