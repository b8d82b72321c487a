"""Each of ESP-NN's faults beside its nearest sound layer, and the scratch and hints by hand."""

import pytest

from opjoule.graph.tflite.builder import Network
from opjoule.runtimes.assess import assess, fault_sentences
from tests.runtimes.layers import named_layer


@pytest.fixture
def built(tmp_path):
    def build(make, precision="int8", kernels="esp-nn"):
        if isinstance(make, str):
            return assess(named_layer(tmp_path / "m.tflite", make), kernels)
        net = Network(precision)
        return assess(net.write(tmp_path / "m.tflite", make(net)), kernels)

    return build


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
        ("dw_4x4x1208_k3_s1_same", "dw_4x4x1216_k3_s1_same", "12 bytes of stack"),
        ("fc_2x12_to_5", "fc_2x24_to_5", "such as 16"),
        ("fc_3x9_to_5", "fc_3x7_to_5", "rows of 9"),
        ("fc_1x16_to_4096", "fc_1x15_to_4096", "STACK_SIZE=20480"),
        ("fc_1x65536_to_2", "fc_1x65535_to_2", "16 bits"),
        (softmax(3, 40), softmax(3, 48), "rows of 40"),
        (softmax(1, 1, 1, 48), softmax(1, 48), None),  # it overruns, but into free memory
    ],
)
def test_a_faulty_layer_is_named_and_its_neighbour_is_not(built, faulty, sound, words):
    assert built(sound).faults == []
    assert [words in str(fault) for fault in built(faulty).faults] == [True] * bool(words)


def test_a_softmax_whose_scratch_lies_under_a_tensor(built):
    def make(net):
        x = net.conv(net.input(1, 1, 1, 64), 48, 1)
        return net.concatenate(net.unary("SOFTMAX", x), net.unary("SOFTMAX", x), x)

    assert "Reshape its input" in str(built(make).faults[0])


def test_the_ways_out_work(built, tmp_path):
    def padded_first(net):
        y = net.depthwise(net.pad(net.input(1, 49, 20, 32), 0, 2, 1, 0), 3, 2)
        net.writer.subgraph.operators[-1].builtinOptions.padding = 1
        net.writer.subgraph.tensors[y.position].shape[1:3] = 25, 10
        return y

    assert built(padded_first).faults == []
    assert built("dw_49x20x32_k3_s2_same", kernels="esp-nn-ansi").faults == []
    wide = named_layer(tmp_path / "wide.tflite", "fc_1x16_to_4096")
    assert assess(wide, "esp-nn", stack_bytes=20480).faults == []


def test_a_grouped_convolution_crashes_either_build_but_not_another_chip(built):
    def make(net):
        y = net.conv(net.input(1, 8, 8, 4), 8)
        net.writer.subgraph.tensors[0].shape[3] = 8
        return y

    assert [fault.effect for fault in built(make, kernels="esp-nn-ansi").faults] == ["crash"]
    assert built(make, kernels="reference").faults == []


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
    assert built(name).arena_bytes - built(name, kernels="reference").arena_bytes == scratch_bytes


@pytest.mark.parametrize(
    ("slow", "fast", "words"),
    [
        ("dw_10x10x24_k3_s1_same", "dw_10x10x32_k3_s1_same", "from 9,824 to 4,912 bytes"),
        ("dw_10x10x12_k5_s1_same", "dw_10x10x16_k5_s1_same", "Use 8 or 16 channels"),
        ("conv_10x10x12_k1_s1_same", "conv_10x10x16_k1_s1_same", "33% of its MACs"),
        ("max_pool_2d_10", "max_pool_2d_12", "7.8 times"),
        (depthwise((8, 8, 4), 3, 1, 2), depthwise((8, 8, 4), 3, 1, 4), "multiplier of 2"),
    ],
)
def test_a_hint_goes_once_it_is_followed(built, slow, fast, words):
    assert [words in str(hint) for hint in built(slow).hints] == [True]
    assert built(fast).hints == built(slow, kernels="reference").hints == []


def test_esp_nn_leaves_fp32_and_dilated_layers_to_plain_code(built):
    def dilated(net):
        y = net.depthwise(net.input(1, 64, 64, 8), 5)
        net.writer.subgraph.operators[0].builtinOptions.dilationHFactor = 2
        return y

    for found in built(depthwise((64, 64, 8), 5), "fp32"), built(dilated):
        assert found.faults == [] and "plain C" in found.hints[0].cause


def test_a_fault_that_repeats_is_explained_once(built):
    def three_alike(net):
        x = net.input(1, 56, 55, 8)
        for _ in range(3):
            x = net.depthwise(x, 5)
        return x

    (sentence,) = fault_sentences(built(three_alike).faults)
    assert sentence.startswith("Layer 0 ") and sentence.endswith("Do the same for layer 1, 2.")
