"""Converted graphs against the paper's published figures and MLPerf Tiny's MAC counts."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from opjoule.graph.profile import profile_file
from opjoule.models.conversion import convert
from opjoule.models.training.network import build_network

pytestmark = pytest.mark.slow


@pytest.fixture
def int8(recipe, tmp_path):
    def make(architecture, width, task, **settings):
        network = build_network(recipe(architecture, width, task))
        random = np.random.default_rng(0)
        # As after training: the converter would merge equal biases and drop zero ones.
        network.set_weights([random.uniform(0.01, 0.1, w.shape) for w in network.get_weights()])
        inputs = random.normal(size=(2, *network.input_shape[1:])).astype(np.float32)
        path = tmp_path / f"{architecture}.tflite"
        path.write_bytes(convert(network, inputs, ["int8"], **settings)["int8"])
        return path

    return make


@pytest.mark.parametrize(
    ("task", "published"),
    [("cifar10", (1.074, 288.9, 178.4)), ("speech_commands", (0.203, 297.5, 120.2))],
)
def test_the_closest_pair_is_the_papers(int8, task, published):
    standard = profile_file(int8("std_conv", 32, task)).predictors()
    depthwise = profile_file(int8("dw_conv", 64, task)).predictors()
    macs = np.array([standard["macs"], depthwise["macs"]])
    increases = [depthwise[n] / standard[n] - 1 for n in ("activation_bytes", "byte_access_proxy")]
    difference = np.ptp(macs) / macs.mean()
    assert (round(100 * difference, 3), *(round(100 * x, 1) for x in increases)) == published


@pytest.mark.parametrize(
    ("architecture", "width", "task", "macs"),
    [
        ("resnet8", 16, "cifar10", 12_501_632),
        ("ds_cnn", 64, "speech_commands", 2_656_768),
        ("autoencoder", 128, "toycar", 264_192),
    ],
)
def test_an_anchor_has_its_references_macs(int8, architecture, width, task, macs):
    profile = profile_file(int8(architecture, width, task))
    assert profile.predictors()["macs"] == macs
    assert profile.tensor_types == {"int8"}


@pytest.mark.parametrize(("per_channel", "scales"), [(True, 64), (False, 1)])
def test_dense_layers_are_quantised_as_the_settings_say(int8, per_channel, scales):
    path = int8("dense_bottleneck", 64, "speech_commands", per_channel_dense=per_channel)
    tensors = Interpreter(str(path)).get_tensor_details()
    (weights,) = [tensor for tensor in tensors if tuple(tensor["shape"]) == (64, 490)]
    assert len(weights["quantization_parameters"]["scales"]) == scales
