"""A hint's saving is the difference between two real files, and it goes once it is followed."""

import pytest

from benchmarks.kernel_errors import emulated_models
from opjoule.graph.file import ModelFile
from opjoule.graph.profile import load_model
from opjoule.graph.tflite.builder import Network
from opjoule.runtimes.channels import channel_groups, with_channels
from opjoule.runtimes.cycles import Cache, Processor, count_cycles
from opjoule.runtimes.hints import cycle_hints
from opjoule.runtimes.layers import layers_of
from tests.runtimes.test_cycles import M4, conv, dense, layer

S3 = Processor("esp32s3", "esp-nn", cache=Cache(64 * 1024, 64, 473), file_aligned=False)


@pytest.fixture
def built(tmp_path):
    def build(body, *args, precision="int8"):
        net = Network(precision)
        path = net.write(tmp_path / f"{len(list(tmp_path.iterdir()))}.tflite", body(net, *args))
        layers = layers_of(load_model(ModelFile.of(path)))
        return [each._replace(zero_offset=False) for each in layers]  # as after a converted ReLU

    return build


def separable(net, width):
    x = net.depthwise(net.conv(net.input(1, 16, 16, 3), width, 3))
    return net.conv(x, 16, 1)


def residual(net, width):
    x = net.conv(net.input(1, 8, 8, 8), width, 1)
    x = net.pool(net.binary("ADD", x, net.conv(net.depthwise(x), width, 1)))
    return net.dense(net.reshape(x, 1, 16 * width), 8)


def averaged(net, by_pool):
    x = net.conv(net.input(1, 8, 8, 8), 16, 1)
    pooled = net.reshape(net.pool(x, 8, kind="AVERAGE"), 1, 16) if by_pool else net.mean(x)
    return net.dense(pooled, 4)


def one_channel(net, standard):
    x = net.input(1, 16, 16, 1)
    return net.conv(x, 6, 5) if standard else net.depthwise(x, 5, multiplier=6)


def spectrogram(net, depthwise):
    x = net.input(1, 49, 10, 1)
    return net.depthwise(x, 3, multiplier=16) if depthwise else net.conv(x, 16, 3)


def flattened(net, by_conv):
    x = net.input(1, 512)
    if by_conv:
        return net.reshape(net.conv(net.reshape(x, 1, 1, 1, 512), 256, 1), 1, 256)
    return net.dense(x, 256)


def hint_of(code, layers, processor):
    return next((hint for hint in cycle_hints(layers, processor) if hint.code == code), None)


@pytest.mark.parametrize(
    ("code", "body", "before", "after", "processor", "steps"),
    [
        ("channels", separable, 28, 32, S3, (0,)),
        ("channels", separable, 40, 32, S3, (0,)),
        ("channels", separable, 15, 16, M4, (0,)),
        ("channels", residual, 14, 16, S3, (0, 2)),
        ("pool", averaged, False, True, M4, (1,)),
        ("pool", averaged, False, True, S3, (1,)),
        ("standard_conv", one_channel, False, True, S3, (0,)),
        ("depthwise", spectrogram, False, True, S3, (0,)),
        ("pointwise", flattened, False, True, S3, (0,)),
    ],
)
def test_a_saving_is_that_of_the_changed_file(built, code, body, before, after, processor, steps):
    old, new = built(body, before), built(body, after)
    hint, cycles = hint_of(code, old, processor), count_cycles(old, processor).cycles
    assert hint.steps == steps
    assert hint.saved_cycles == pytest.approx(cycles - count_cycles(new, processor).cycles, 1e-3)
    assert hint.saved_share == pytest.approx(hint.saved_cycles / cycles)
    assert hint_of(code, new, processor) is None


def test_quantising_saves_what_the_int8_file_does(built):
    fp32, int8 = built(separable, 16, precision="fp32"), built(separable, 16)
    saving = count_cycles(fp32, M4).cycles - count_cycles(int8, M4).cycles
    assert hint_of("quantize", fp32, M4).saved_cycles == pytest.approx(saving)


def test_int8_ports_save_both_ends():
    models = emulated_models("cortex-m4", "edgemark")
    floats, plain = models["FC_2_int8_float_io"].layers, models["FC_2_int8"].layers
    hint = hint_of("ports", floats, M4)
    assert hint.steps == (0, len(floats) - 1)
    saving = count_cycles(floats, M4).cycles - count_cycles(plain, M4).cycles
    assert hint.saved_cycles == pytest.approx(saving)


def test_dilation_matters_only_where_it_leaves_the_vector_kernels():
    dilated = [conv(16, options="dilation=2x2")]
    assert hint_of("dilation", dilated, S3).saved_share > 0.9
    assert hint_of("dilation", dilated, M4) is None


def test_no_hint_leads_into_a_fault_of_esp_nn(built):
    def strided(net, side):
        x = net.conv(net.input(1, side, side, 8), 28, 1)
        return net.conv(net.depthwise(x, 3, 2), 16, 1)

    # At 32 channels, the larger input overruns the scratch of the fast depthwise kernel.
    assert "Use 32 " in hint_of("channels", built(strided, 16), S3).change
    assert "Use 24 " in hint_of("channels", built(strided, 48), S3).change


def test_the_channels_of_inputs_and_outputs_stay(built):
    def ends(net):
        x = net.input(1, 8, 8, 14)
        return net.depthwise(net.conv(net.binary("ADD", x, net.conv(x, 14, 1)), 14, 1))

    layers = built(ends)
    assert channel_groups(layers, layers) == []


def test_a_family_is_its_first_member_at_other_widths():
    models = emulated_models("cortex-m4", "study")
    for family in ("residual", "std_conv", "dense_head"):
        old, new = (models[f"{family}_{width}.int8"].layers for width in (24, 32))
        groups = channel_groups(old, old)
        changed = with_channels([(x, new[x.members[0].step].output.shape[-1]) for x in groups])
        assert [changed.get(each.step, [each])[0] for each in old] == new


def test_a_model_that_shrinks_into_the_cache_saves_every_layers_misses():
    wide = dense(16, 40)._replace(sources=(-1, -1))
    layers = [wide, dense(40, 1900)._replace(step=1, sources=(0, -1))]
    hint = hint_of("channels", layers, S3)
    narrow = [dense(16, 32), dense(32, 1900)._replace(step=1)]
    assert not any(step.misses for step in count_cycles(narrow, S3).layers)
    saving = count_cycles(layers, S3).cycles - count_cycles(narrow, S3).cycles
    assert hint.saved_cycles == pytest.approx(saving)


def test_a_custom_operator_leaves_no_share_to_give():
    custom = layer("Mine", "int8[8]", "int8[8]", "custom=1")._replace(step=1)
    assert cycle_hints([conv(16, options="dilation=2x2"), custom], S3) == []
