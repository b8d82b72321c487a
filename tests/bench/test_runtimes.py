import numpy as np
import pytest

from opjoule.bench.rigs import resolve_rig
from opjoule.bench.targets.litert import LiteRtRunner
from opjoule.bench.targets.tflm import tflm_outputs
from opjoule.graph.tflite.builder import Network
from opjoule.records.campaign import open_campaign
from tests.bench.freezes import tiny_freeze
from tests.graph.tiny import tiny_model


@pytest.fixture
def measure(command, tflm_binding, tmp_path):
    def run(*args):
        flags = ["--rig", "host-tflm", "--out", "c", "--repetitions", 2, "--window", 0.01]
        command("measure", *flags, *args)
        return open_campaign(tmp_path / "c")

    return run


def test_an_addition_by_hand(tflm_binding, tmp_path):
    net = Network()
    x = net.input(1, 3)
    path = net.write(tmp_path / "double.tflite", net.binary("ADD", x, x))
    outputs = tflm_outputs(path, np.int8([[1, -20, 100], [0, 5, -100]]))
    assert outputs.tolist() == [[[2, -40, 127]], [[0, 10, -128]]]


def test_each_output_of_a_recurrent_model_starts_from_a_fresh_state(tflm_binding, tmp_path):
    net = Network("fp32")
    path = net.write(tmp_path / "lstm.tflite", net.lstm(net.input(1, 2, 4), 3))
    first, second = tflm_outputs(path, np.ones((2, 2, 4), np.float32))
    assert first.any()
    assert np.array_equal(first, second)


@pytest.mark.slow
def test_a_freeze_gives_int8_latencies_and_arena_sizes(measure, tmp_path):
    campaign = measure("--freeze", tiny_freeze(tmp_path / "freeze").folder)
    valid = campaign.trials.query("status == 'ok'")
    assert valid.model.value_counts().to_dict() == {"tiny_4": 2, "tiny_8": 2}
    assert set(zip(valid.precision, valid.runtime, strict=True)) == {("int8", "tflm")}
    assert valid.latency_s.gt(0).all() and valid.energy_j.isna().all()
    arena_bytes = campaign.suitability.set_index("model").arena_bytes
    assert 8 * 8 * 4 < arena_bytes["tiny_4"] < arena_bytes["tiny_8"] < 10_000


@pytest.mark.slow
def test_an_unknown_operator_spares_the_other_models(measure, tmp_path):
    net = Network()
    custom = net.write(tmp_path / "custom.tflite", net.unary("Mystery", net.input(1, 4)))
    campaign = measure(custom, tiny_model(tmp_path / "good.tflite"))
    assert campaign.suitability.set_index("model").reason["custom"] == "operator"
    assert set(campaign.trials.model) == {"good"}


def test_the_rig_says_when_its_wheel_is_missing(monkeypatch):
    monkeypatch.setattr("opjoule.bench.targets.host.find_spec", lambda name: None)
    assert "tflite-micro is not installed" in resolve_rig("host-tflm").target.unavailable()
    assert resolve_rig("sim-esp32s3").target.unavailable() is None


def test_the_share_of_nodes_that_xnnpack_took_is_counted(tmp_path):
    net = Network("fp32")
    x = net.dense(net.dense(net.input(1, 8), 8), 8)
    output = net.dense(net.dense(net.unary("ZEROS_LIKE", x), 8), 4)  # which XNNPACK lacks
    path = net.write(tmp_path / "split.tflite", output)
    controls = LiteRtRunner().load(path, [np.zeros((1, 1, 8), np.float32)]).controls
    assert (controls["delegate"], controls["delegated_share"]) == ("xnnpack", 4 / 5)
