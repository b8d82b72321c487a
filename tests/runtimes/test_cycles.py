"""The dispatches, the cache rule and the layers that have no price."""

import random
from math import isfinite

import pytest

from benchmarks.fit_kernel_prices import layer_samples
from benchmarks.kernel_errors import emulated_models
from opjoule.graph.file import ModelFile
from opjoule.graph.profile import load_model
from opjoule.graph.tflite.builder import Network
from opjoule.runtimes.cycles import RUNTIMES, Cache, Processor, count_cycles
from opjoule.runtimes.hints import cycle_hints
from opjoule.runtimes.layers import Layer, layers_of
from opjoule.runtimes.prices import STAND_INS, fitted_prices
from opjoule.runtimes.work import Axis

M4 = Processor("cortex-m4", "cmsis-nn")
M0 = Processor("cortex-m0plus", "cmsis-nn")
S3 = Processor("esp32s3", "esp-nn")
CACHE = Cache(64 * 1024, 64, 473)


def layer(operator, inputs, outputs, options=""):
    return Layer.from_row(
        {"operator": operator, "inputs": inputs, "outputs": outputs, "options": options}
    )


def conv(channels, kernel=3, side=8, filters=16, options="", dtype="int8", weights="int8"):
    inputs = (
        f"{dtype}[1x{side}x{side}x{channels}];{weights}[{filters}x{kernel}x{kernel}x{channels}]c"
    )
    options = ";".join(filter(None, (f"window={kernel}x{kernel}", options)))
    return layer("CONV_2D", inputs, f"{dtype}[1x{side}x{side}x{filters}]", options)


def depthwise(channels, kernel=3, side=8, multiplier=1):
    filters = channels * multiplier
    inputs = f"int8[1x{side}x{side}x{channels}];int8[1x{kernel}x{kernel}x{filters}]c"
    outputs = f"int8[1x{side}x{side}x{filters}]"
    return layer("DEPTHWISE_CONV_2D", inputs, outputs, f"window={kernel}x{kernel}")


def dense(depth, units=16, rows="1", options=""):
    inputs = f"int8[{rows}x{depth}];int8[{units}x{depth}]c"
    return layer("FULLY_CONNECTED", inputs, f"int8[{rows}x{units}]", options)


def priced(one, processor):
    return count_cycles([one], processor).layers[0]


@pytest.mark.parametrize(
    ("one", "on_m4", "on_s3"),
    [
        (conv(16, 1), "arm_convolve_1x1_s8_fast", "conv_1x1"),
        (conv(12, 1), "arm_convolve_1x1_s8_fast", "conv_1x1_c"),
        (conv(3), "arm_convolve_s8", "conv_im2col"),
        (conv(1), "arm_convolve_s8", "conv_general"),
        (conv(8, options="dilation=2x2"), "arm_convolve_s8", "reference_conv_2d_int8"),
        (conv(8, dtype="int16"), "arm_convolve_s16", "reference_conv_2d_int16"),
        (depthwise(16), "arm_depthwise_conv_3x3_s8", "dw_3x3"),
        (depthwise(48, side=32), "arm_depthwise_conv_3x3_s8", "dw_3x3_rows"),
        (depthwise(24), "arm_depthwise_conv_3x3_s8", "dw_3x3_widened"),
        (depthwise(8), "arm_depthwise_conv_3x3_s8", "dw_3x3_s16"),
        (depthwise(12), "arm_depthwise_conv_3x3_s8", "dw_s16_widened"),
        (depthwise(3), "arm_depthwise_conv_3x3_s8", "dw_c_mult1"),
        (depthwise(8, 5), "arm_depthwise_conv_s8_opt", "dw_s16"),
        (depthwise(32, 5, side=32), "arm_depthwise_conv_s8_opt", "dw_s16_rows"),
        (depthwise(2, 5, multiplier=8), "depthwise_conv_s8_mult_4", "dw_mult8"),
        (depthwise(2, multiplier=12), "depthwise_conv_s8_mult_4", "dw_mult4"),
        (depthwise(8, multiplier=2), "arm_depthwise_conv_s8", "dw_c"),
        (dense(16), "arm_fully_connected_s8", "fc"),
        (dense(15), "arm_fully_connected_s8", "fc_s16"),
        (dense(16, rows="1x4"), "arm_convolve_1x1_s8_fast", "fc"),
        (layer("ADD", "int8[4x8];int8[4x8]", "int8[4x8]"), "arm_elementwise_add_s8", "add"),
        (layer("ADD", "int8[4x8];int8[8]", "int8[4x8]"), *["reference_add_broadcast_int8"] * 2),
    ],
)
def test_the_kernel_is_the_one_that_the_library_picks(one, on_m4, on_s3):
    assert (priced(one, M4).kernel_path, priced(one, S3).kernel_path) == (on_m4, on_s3)


def test_a_core_without_dsp_lacks_the_fast_depthwise_kernel():
    assert priced(depthwise(8, 5), M0).kernel_path == "arm_depthwise_conv_s8"


def test_the_taps_inside_an_input_equal_a_count_one_by_one():
    choose = random.Random(0).randint
    for _ in range(300):
        size, kernel, stride, dilation = choose(1, 20), choose(1, 7), choose(1, 3), choose(1, 3)
        stride = stride if dilation == 1 else 1  # as TensorFlow demands
        axis = Axis.of(size, kernel, stride, -(-size // stride), dilation)
        starts = [at * stride - axis.lead for at in range(axis.outputs)]
        taps = [[0 <= at + k * dilation < size for k in range(kernel)] for at in starts]
        assert axis.inner == sum(map(all, taps))
        if dilation == 1:
            assert axis.inside == sum(map(sum, taps))
        elif size > kernel * dilation:
            assert axis.inside == pytest.approx(sum(map(sum, taps)), abs=1)


def test_a_graph_gives_the_layers_that_were_emulated(reference_data):
    for name, model in emulated_models("esp32s3", "mlperf").items():
        loaded = load_model(ModelFile.of(reference_data / "mcu/graphs/mlperf" / f"{name}.tflite"))
        assert layers_of(loaded) == model.layers


def test_a_graphs_layers_survive_a_row(tmp_path):
    net = Network()
    x = net.pad(net.depthwise(net.conv(net.input(1, 9, 9, 3), 8, 3, 2)), 0, 1, 1, 0)
    path = net.write(tmp_path / "m.tflite", net.dense(net.mean(net.concatenate(x, x)), 4))
    layers = layers_of(load_model(ModelFile.of(path)))
    as_text = [{key: str(cell) for key, cell in each.row().items()} for each in layers]
    assert list(map(Layer.from_row, as_text)) == layers
    assert not count_cycles(layers, M4).unpriced


def test_a_loop_counts_every_pass_at_every_shape():
    small, large = dense(16)._replace(repeats=3), dense(64)._replace(repeats=2)
    looped = count_cycles([small, large], M4)
    once = [priced(dense(depth), M4).cycles for depth in (16, 64)]
    assert [step.cycles for step in looped.layers] == [pytest.approx(3 * once[0] + 2 * once[1])]
    assert looped.interpreter_cycles == 135 + 5 * 85


@pytest.mark.parametrize(
    "one",
    [
        layer("GATHER", "int8[100x8]c;int32[4]", "int8[4x8]"),
        layer("CONV_2D", "int8[32]", "int8[32]", "custom=1"),
        layer("CONV_2D", "int8[32]", "int8[32]"),
        conv(8, 1, 2, 8, dtype="float32"),  # hybrid
    ],
)
def test_a_layer_that_no_kernel_runs_is_neither_free_nor_guessed(one):
    for build in RUNTIMES:
        (step,) = count_cycles([one], Processor(*build)).unpriced
        assert (step.cycles, step.values_written, step.custom) == (None, 32, one.custom)


@pytest.mark.parametrize(
    ("one", "processor"),
    [
        (conv(8, dtype="float32", weights="float32"), S3),
        (conv(8), Processor("esp32s3", "esp-nn-ansi")),
        (conv(8), Processor("cortex-m0plus", "reference")),
        (conv(8, weights="int4"), M4),
        (layer("CONV_2D", "int8[1x4x4x8];int8[8x1x1x4]c", "int8[1x4x4x8]"), M4),
        (depthwise(2, multiplier=7), S3),
        (conv(128, filters=128, options="aligned=1"), S3._replace(cache=CACHE)),
    ],
)
def test_a_price_that_no_emulated_layer_backs_is_marked(one, processor):
    assert priced(one, processor).extrapolated
    assert priced(one, processor).cycles > one.output.elements


@pytest.mark.slow
def test_every_emulated_operator_has_a_price_with_all_its_loops_on_every_build():
    kinds = {(sample.kernel, *sample.amounts): sample.layer for sample in layer_samples()}
    for build in RUNTIMES:
        for one in kinds.values():
            step = priced(one, Processor(*build))
            assert step.cycles > 0 and "left out" not in step.extrapolated, (build, one)


def test_every_stand_in_was_emulated():
    emulated = {kernel for kernels in fitted_prices().values() for kernel in kernels}
    assert set(STAND_INS.values()) - emulated == set()


def test_weights_miss_once_the_model_outgrows_the_cache_and_again_once_a_layer_does():
    def misses(count, depth, **where):
        layers = [dense(depth, 256)._replace(step=step) for step in range(count)]
        counted = count_cycles(layers, S3._replace(cache=CACHE, **where)).layers
        assert counted[0].stall_cycles == counted[0].misses * 473
        return counted[0].misses

    assert misses(2, 128) == 0
    assert misses(3, 128) == misses(3, 128, weights_in="psram") == 128 * 256 / 64
    assert misses(1, 512) == 2 * 512 * 256 / 64  # once for the sums, and once for the products
    assert misses(1, 512, weights_in="ram") == 0


def test_a_flash_accelerator_misses_each_word_of_a_dense_layer_unless_it_lies_in_ram():
    flash = M4._replace(flash_wait_cycles=4)
    in_flash = priced(dense(512, 64), flash)
    in_ram = priced(dense(512, 64), flash._replace(weights_in="ram"))
    assert in_flash.misses - in_ram.misses == pytest.approx(512 * 64 / 8, rel=0.1)
    assert in_flash.core_cycles == priced(dense(512, 64), M4).cycles


def test_a_file_off_a_boundary_makes_esp_nn_copy_its_weights():
    one = conv(16, options="aligned=1")
    assert priced(one, S3._replace(file_aligned=False)) == priced(conv(16), S3)
    assert priced(one, S3).cycles < priced(conv(16), S3).cycles


@pytest.mark.parametrize(
    ("name", "measured_s"),
    [("mnist_cnn_int8", 1.113), ("mnist_cnn_dw_int8", 0.3628), ("mnist_cnn_dw_fp32", 0.1664)],
)
def test_reference_code_on_an_esp32s3_is_near_netkits_board(reference_data, name, measured_s):
    loaded = load_model(ModelFile.of(reference_data / "mcu/graphs/netkit" / f"{name}.tflite"))
    processor = Processor("esp32s3", "reference", cache=Cache(32 * 1024, 32, 425))
    seconds = count_cycles(layers_of(loaded), processor).cycles / 240e6
    assert seconds == pytest.approx(measured_s, rel=0.15)


@pytest.mark.slow
def test_damaged_layers_get_a_finite_price_or_none():
    choose = random.Random(0)
    kinds = list({sample.kernel: sample.layer for sample in layer_samples()}.values())

    def damaged(operands):
        kept = [x for x in operands if choose.random() > 0.1]
        shapes = [(), (0,), (1, 0, 3, 0), (2, 3), (1, 2**30, 1, 1)]
        return tuple(x and x.shaped(choose.choice([x.shape] * 9 + shapes)) for x in kept)

    for _ in range(600):
        layers = []
        for step, one in enumerate(choose.sample(kinds, 3)):
            inputs, stride = damaged(one.inputs), choose.choice([one.stride] * 5 + [(0, -1)])
            sources = tuple(-1 if x is None or x.constant else step - 1 for x in inputs)
            changes = {"inputs": inputs, "outputs": damaged(one.outputs), "stride": stride}
            layers.append(one._replace(step=step, sources=sources, **changes))
        processor = Processor(*choose.choice(list(RUNTIMES)), cache=CACHE, flash_wait_cycles=4)
        counted = count_cycles(layers, processor)
        assert all(isfinite(x.cycles) and x.cycles >= 0 for x in counted.layers if x.priced), (
            counted
        )
        assert all(0 < hint.saved_share < 1 for hint in cycle_hints(layers, processor))
