"""What users may pass as a model."""

import json

import numpy as np
import pytest

import opjoule
from opjoule.api.inputs import each_model, model_file
from opjoule.cli import main
from opjoule.graph.profile import load_model
from opjoule.graph.tflite.builder import Network
from opjoule.runtimes.fits import faults
from tests.graph.graphs import loaded, two_signatures
from tests.graph.tiny import tiny_model


def test_profile_gives_what_its_command_prints_for_a_path_or_its_bytes(tmp_path, capsys):
    path = tiny_model(tmp_path / "m.tflite", width=4)
    assert main(["profile", "--json", "--per-op", str(path)]) == 0
    (printed,) = json.loads(capsys.readouterr().out)
    assert json.loads(json.dumps(vars(opjoule.profile(path)))) == printed
    for model in (str(path), path.read_bytes(), bytearray(path.read_bytes())):
        assert opjoule.profile(model).macs == 11_552 and each_model(model) == [model]


@pytest.mark.parametrize(
    ("model", "shapes"),
    [(None, ()), ("absent.h", ()), (b"TFL", ()), (b"", (1, 8, 8, 3)), (b"", [(1, 0.5)])],
)
def test_bad_input_raises_only_opjoules_error(model, shapes):
    with pytest.raises(opjoule.OpjouleError):
        opjoule.profile(model, shapes=shapes)


@pytest.mark.slow
def test_an_open_height_and_width_must_be_given(tmp_path):
    net = Network()
    path = net.write(tmp_path / "m.tflite", net.unary("RELU", net.input(-1, -1, -1, 3)))
    assert [warning.code for warning in opjoule.profile(path).warnings] == ["open_shape"]
    with pytest.raises(opjoule.OpjouleError, match="--shape 1,N,N,3"):
        loaded(path).profile.require_shapes()
    loaded(path, [(1, 5, 5, 3)]).profile.require_shapes()


@pytest.mark.slow
def test_a_later_signature_takes_another_shape():
    counts = opjoule.profile(two_signatures(4, 10), signature="second", shapes=[(3, 10)])
    assert counts.output_bytes == 3 * 10 * 4


@pytest.fixture(scope="module")
def keras():
    return pytest.importorskip("keras")


@pytest.mark.slow
def test_an_untrained_keras_model_is_counted_as_a_trained_one_and_left_as_it_was(keras):
    layers = keras.layers
    fading = [layers.DepthwiseConv2D(3, padding="same", use_bias=False) for _ in range(12)]
    head = [layers.GlobalAveragePooling2D(), layers.Dense(4), layers.Softmax()]
    model = keras.Sequential([keras.Input((6, 6, 64)), *fading, *head], name="faint")
    before = model.get_weights()
    found = load_model(model_file(model))
    profile = found.profile
    assert (profile.precision, profile.totals["macs"]) == ("int8", 12 * 36 * 64 * 9 + 64 * 4)
    assert (str(profile.path), profile.inputs[0].dynamic_axes) == ("faint", ())
    assert faults(found, "cmsis-nn") == []
    assert all(found.operators[-2].inputs)  # the dense layer has its bias
    assert all(map(np.array_equal, before, model.get_weights()))


@pytest.mark.slow
def test_a_recurrent_keras_layer_is_counted_in_silence_and_stays_a_loop(keras, capfd):
    model = keras.Sequential([keras.Input((3, 4)), recurrent := keras.layers.GRU(2)])
    capfd.readouterr()
    assert opjoule.profile(model).macs >= 3 * 3 * 4 * 2
    assert (capfd.readouterr().err, recurrent.unroll) == ("", False)


@pytest.mark.slow
def test_a_keras_model_with_open_sizes_and_named_inputs_needs_their_shapes(keras):
    inputs = {"sound": keras.Input((None, 3), name="sound"), "tag": keras.Input((2,), name="tag")}
    heard = keras.layers.GlobalMaxPooling1D()(keras.layers.Conv1D(2, 3)(inputs["sound"]))
    model = keras.Model(inputs, heard + inputs["tag"])
    with pytest.raises(opjoule.OpjouleError, match="shapes="):
        opjoule.profile(model)
    assert opjoule.profile(model, shapes=[(1, 12, 3), (1, 2)]).macs == 10 * 2 * 9
