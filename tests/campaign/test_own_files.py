import platform
import re
import shutil

import numpy as np
import pytest

from opjoule.campaign.measure import run_campaign
from opjoule.campaign.own_files import own_workloads
from opjoule.campaign.plan import Request
from opjoule.common.errors import OpjouleError
from opjoule.graph.tflite.builder import Network
from opjoule.graph.tflite.writer import GraphWriter
from opjoule.records.campaign import find_campaigns, open_campaign
from tests.bench.rigs import SHORT_SIM, quick_host, run_files
from tests.graph.tiny import tiny_model

pytestmark = pytest.mark.slow


def one_operator(path, name, shapes, dtype, output_dtype=None):
    graph = GraphWriter()
    inputs = [graph.tensor(shape, dtype) for shape in shapes]
    output = graph.tensor(shapes[0], output_dtype or dtype)
    graph.operator(name, inputs, [output])
    graph.ports(inputs, [output])
    return graph.write(path)


def test_it_ends_with_a_comparison_and_a_bad_file_spares_the_rest(command, tmp_path):
    tiny_model(tmp_path / "small.tflite", 4)
    tiny_model(tmp_path / "large.tflite", 32)
    (tmp_path / "empty.tflite").touch()
    names = ["large.tflite", "empty.tflite", "small.tflite"]
    done = command("measure", "--rig", "sim-pi4", *names, *SHORT_SIM, "--repetitions", 3)
    assert done.returncode == 1 and "error: empty.tflite" in done.stderr
    assert "seeded random" in done.stderr and "INFO" not in done.stderr
    *_, header, small, large, verdict = done.stdout.splitlines()
    assert "simulated net energy" in header and small.split()[:2] == ["small", "3"]
    assert large.startswith("large") and verdict == "Every difference exceeds the noise."
    (folder,) = find_campaigns(tmp_path / "measurements/local")
    campaign = open_campaign(folder)
    assert set(campaign.models.role) == {"user"} and campaign.manifest.freeze_id is None


def test_a_runtime_that_cannot_resize_refuses_another_shape(command, tmp_path):
    model = tiny_model(tmp_path / "small.tflite")
    done = command("measure", "--rig", "sim-esp32s3", model, "--shape", "1,4,16,3")
    assert done.returncode == 1 and "cannot resize" in done.stderr
    assert not (tmp_path / "measurements").exists()


def test_a_model_that_crashes_the_runtime_spares_the_others(command, tmp_path, missing):
    if platform.machine() != "x86_64":
        missing("dividing the least integer by -1 traps only on x86")
    graph = GraphWriter()
    given, output = graph.tensor([1], "int32"), graph.tensor([1], "int32")
    least, minus_one = (graph.constant(np.array([n], np.int32)) for n in (-(2**31), -1))
    graph.operator("DIV", [least, minus_one], [output])
    graph.ports([given], [output])
    models = [graph.write(tmp_path / "crash.tflite"), tiny_model(tmp_path / "sound.tflite")]
    done = command("measure", "--rig", "host", *models, "--window", 0.005, "--out", tmp_path / "c")
    assert done.returncode == 1 and "The runtime died (Floating point exception)" in done.stdout
    campaign = open_campaign(tmp_path / "c")
    assert campaign.suitability.set_index("model").reason["crash"] == "crash"
    assert list(campaign.trials.model) == ["sound"] * 5


def test_several_inputs_and_any_type(tmp_path):
    models = [
        one_operator(tmp_path / "bool.tflite", "LOGICAL_OR", [(1, 4)] * 2, "bool"),
        one_operator(tmp_path / "int64.tflite", "MAXIMUM", [(2, 3), ()], "int64"),
        one_operator(tmp_path / "half.tflite", "DEQUANTIZE", [(1, 4)], "float16", "float32"),
        one_operator(tmp_path / "complex.tflite", "REAL", [(1, 4)], "complex64", "float32"),
        one_operator(tmp_path / "text.tflite", "EQUAL", [(2,)] * 2, "string", "bool"),
        one_operator(tmp_path / "custom.tflite", "Mystery", [(1, 4)], "float32"),
    ]
    campaign = run_files(models, tmp_path / "out", repetitions=1)
    assert set(campaign.trials.model) == {"bool", "int64", "half", "complex", "text"}
    (refused,) = campaign.suitability.query("not deployed").itertuples()
    assert refused.reason == "operator" and "Mystery" in refused.detail


def test_the_users_examples_and_shape_reach_the_runtime(tmp_path):
    model = one_operator(tmp_path / "power.tflite", "POW", [(1, -1)] * 2, "int32")
    ones = np.ones((7, 5), int)
    np.savez(tmp_path / "positive.npz", t0=-ones, t1=ones)
    np.savez(tmp_path / "negative.npz", t1=-ones, t0=ones)
    inputs = [tmp_path / "positive.npz", tmp_path / "negative.npz"]
    campaign = run_files([model, model], tmp_path / "out", inputs, [(1, 5)] * 2)
    assert set(campaign.trials.examples) == {7} and set(campaign.models.input_bytes) == {40}
    assert campaign.suitability.set_index("model").deployed.to_dict() == {
        "power": True,
        "power (2)": False,  # LiteRT refuses negative powers of integers
    }


def test_inputs_that_do_not_suit_spare_the_other_models(tmp_path, caplog):
    net = Network("fp32")
    model = net.write(tmp_path / "dense.tflite", net.dense(net.input(1, 6), 2))
    np.save(tmp_path / "wide.npy", np.zeros((3, 7)))
    suited = one_operator(tmp_path / "suited.tflite", "ABS", [(1, 7)], "float32")
    for inputs, words in [
        (["wide.npy"], r"ERROR .*wide\.npy does not suit .*dense\.tflite.*\(N, 6\)"),
        (["absent.npy", "wide.npy"], r"ERROR .*absent\.npy cannot be read"),
    ]:
        workloads, left_out = own_workloads([model, suited], [tmp_path / n for n in inputs], 1)
        assert ([each.model for each in workloads], left_out) == (["suited"], 1)
        assert re.search(words, caplog.text)


def test_names_stay_text_and_distinct(tmp_path):
    names = ["a/model", "b/model", "=1+1", "007", "NA", 'x,"y"', "two\nlines", "caf\udce9"]
    paths = [tmp_path / f"{name}.tflite" for name in names]
    model = tiny_model(tmp_path / "tiny.tflite")
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        shutil.copy(model, path)
    campaign = run_files(paths, tmp_path / "out", repetitions=1)
    assert (
        set(campaign.trials.model)
        == set(campaign.models.model)
        == {*names[:-2], r"two\nlines", r"caf\udce9"}
    )
    assert ",=1+1" not in (campaign.folder / "trials.csv").read_text()


def test_a_file_replaced_in_mid_campaign_stops_it(tmp_path):
    workloads, _ = own_workloads([tiny_model(tmp_path / "m.tflite", 4)], [], 1)
    tiny_model(tmp_path / "m.tflite", 8)
    with pytest.raises(OpjouleError, match="has changed since the campaign began"):
        run_campaign(Request(quick_host(), tmp_path / "out", 1, workloads=workloads))


def test_each_third_party_model_is_measured_or_has_the_runtimes_reason(reference_data, tmp_path):
    models = sorted((reference_data / "tflite").glob("*.tflite"))
    campaign = run_files(models, tmp_path, repetitions=1, min_inferences=1)
    refused = campaign.suitability.query("not deployed")
    assert len(models) == 30 and len(campaign.trials.query("status == 'ok'")) >= 25
    assert sorted([*campaign.trials.model, *refused.model]) == sorted(path.stem for path in models)
    assert refused.detail.str.contains("custom op|quantized_dimension|TRANSPOSE_CONV").all()


def test_a_model_that_takes_a_shape_runs_once_it_is_given_one(reference_data, tmp_path, caplog):
    model = reference_data / "tflite/tflm_seanet_transpose_conv0.tflite"
    (workload,), _ = own_workloads([model], [], 1)
    assert "give real values with --inputs" in caplog.text
    profile = workload.profile
    np.savez(tmp_path / "x.npz", profile.outputs[0].shape, np.zeros(profile.inputs[1].shape))
    campaign = run_files([model], tmp_path / "out", [tmp_path / "x.npz"], repetitions=1)
    assert list(campaign.trials.status) == ["ok"]
