import json
import os
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from opjoule.api.measuring import measure
from opjoule.campaign.own_files import own_workloads
from opjoule.cli import main
from opjoule.common.errors import OpjouleError
from opjoule.graph.profile import profile_file
from opjoule.graph.tflite.builder import Network
from opjoule.records.campaign import open_campaign
from opjoule.records.identity import measured_key
from tests.bench.rigs import SHORT_SIM
from tests.campaign.test_own_files import one_operator
from tests.conftest import ROOT
from tests.graph.generated import recurrent_network
from tests.graph.tiny import tiny_model

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def outside_the_study(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(*args):
        status = main(["measure", *map(str, args)])
        return status, capsys.readouterr().out

    return run


def test_json_and_the_table_give_gross_energy_beside_net_for_paired_files(run, tmp_path):
    files = [tiny_model(tmp_path / f"kws.{kind}.tflite", 4, kind) for kind in ("fp32", "int8")]
    command = ["--rig", "sim-pi4", *files, *SHORT_SIM, "--repetitions", 2, "--family", "small"]
    status, text = run(*command, "--out", "c", "--json")
    truth = pd.read_csv(tmp_path / "c/truth.csv")
    for result, planted in zip(json.loads(text), truth.itertuples(), strict=True):
        assert (result["model"], result["family"], result["simulated"]) == ("kws", "small", True)
        assert result["energy_j"] == pytest.approx(planted.energy_j, rel=0.03)
        assert result["gross_energy_j"] > 3 * result["energy_j"]
    _, text = run(*command, "--out", "c")
    assert status == 0 and "simulated net energy  gross energy" in text and "\nkws.fp32 " in text


def test_families_come_by_order_or_by_pattern(tmp_path):
    files = [tiny_model(tmp_path / f"{name}.tflite") for name in ("a_1", "a_2", "b.int8")]

    def families(*given):
        return [each.family for each in own_workloads(files, [], 1, families=given)[0]]

    assert families() == ["a_1", "a_2", "b.int8"]
    assert families("x", "x", "y") == families("x=a_*", "y = b*") == ["x", "x", "y"]
    for given, words in [
        (["x", "y"], "2 times for 3"),
        (["x=c*"], "No file matches"),
        (["x=a*", "y=*1*"], "both x and y"),
        (["x=a*", "y"], "every one"),
    ]:
        with pytest.raises(OpjouleError, match=words):
            families(*given)


def test_a_board_with_a_marker_has_valid_shams(run, tmp_path):
    model = tiny_model(tmp_path / "m.tflite")
    status, text = run("--rig", "sim-esp32s3", model, *SHORT_SIM, "--repetitions", 1, "--out", "c")
    assert status == 0 and list(open_campaign("c").shams.status) == ["ok"], text
    assert "Sham trials, which run nothing and set that limit: 1." in text


def test_calibration_needs_no_model_and_no_freeze(run):
    quick = ["--window", 1e-4, "--repetitions", 1, "--set", "precisions=[int8]"]
    status, text = run("--rig", "host", "--calibration", *quick, "--out", "c")
    assert status == 0 and "35 calibration graphs" in text and "Next: opjoule predict" in text
    assert set(open_campaign("c").models.role) == {"calibration"}


def test_layers_sum_to_the_whole_where_the_planted_costs_add_up(run, tmp_path):
    """Most of each layer's own figure is the planted cost of a call, which must come off."""
    net = Network("int8")
    model = net.write(tmp_path / "m.tflite", net.conv(net.conv(net.input(1, 12, 12, 3), 8), 16))
    even = ["mac_exponent=1", "family_scatter=0", "model_scatter=0", "current_scatter=0"]
    command = ["--rig", "sim-pi4", model, "--per-op", *SHORT_SIM, "--repetitions", 2, "--out", "c"]
    command += [f"--set=sim.{each}" for each in even]
    (result,) = json.loads(run(*command, "--json")[1])
    assert [layer["macs"] for layer in result["layers"]] == [144 * 27 * 8, 144 * 72 * 16]
    assert result["layers_energy_j"] == pytest.approx(result["energy_j"], rel=0.02)
    assert result["layers_latency_s"] == pytest.approx(result["latency_s"], rel=0.005)
    assert sum(layer["alone_latency_s"] for layer in result["layers"]) > 1.2 * result["latency_s"]
    assert "the layers and one call sum to" in run(*command)[1]


def test_a_given_shape_reaches_a_loop_and_its_layers(tmp_path):
    quick = {"window_s": 1e-4, "repetitions": 1}
    model = recurrent_network(-1).content()
    done = measure(model, shapes=[(1, 100, 3)], per_op=True, out=tmp_path, settings=quick)
    (result,) = done.results
    assert done.complete and result.macs == sum(layer.macs for layer in result.layers) == 2808
    assert all(layer.alone_latency_s for layer in result.layers if layer.macs)
    assert "empty call, two inputs" in set(done.campaign.trials.model)


def test_many_models_print_little_and_the_library_prints_nothing(tmp_path, capfd):
    files = [tiny_model(tmp_path / "m.tflite")] * 60
    done = measure(files, out=tmp_path / "c", settings={"window_s": 1e-4, "repetitions": 2})
    assert capfd.readouterr() == ("", "") and len(done.results) == 60
    same = ["--window", "1e-4", "--repetitions", "2", "--out", str(tmp_path / "c")]
    status = main(["measure", "--rig", "host", *map(str, files), *same])
    text = capfd.readouterr().out
    assert status == 0 and "10 dearer models" in text and len(text) < 6000


def test_calibration_that_is_switched_off_in_words_is_off(tmp_path):
    settings = {"calibration": "false", "repetitions": 1}
    file = tiny_model(tmp_path / "mine.tflite", 4, "int8")
    done = measure(file, only="mine", out=tmp_path / "c", settings=settings)
    assert [each.model for each in done.results] == ["mine"]


def test_the_function_and_the_command_give_the_same_beside_a_file_of_rigs(run, tmp_path):
    (tmp_path / "rigs.yaml").write_text("sim-pi4: {shunt_ohm: 0.01, idle_s: 0.3, guard_s: 0}")
    model = tiny_model(tmp_path / "m.tflite")
    done = measure(model, rig="sim-pi4", out="a/c", settings={"window_s": 0.5, "repetitions": 1})
    assert done.campaign.manifest.identity["shunt_ohm"] == 0.01
    _, text = run(
        "--rig", "sim-pi4", model, "--window", 0.5, "--repetitions", 1, "--out=b/c", "--json"
    )
    assert json.loads(text) == [asdict(each) | {"campaign": "b/c"} for each in done.results]


def test_the_function_leaves_the_callers_environment_alone(tmp_path):
    script = (
        "import os, opjoule; before = dict(os.environ)\n"
        "opjoule.measure('m.tflite', out='c', settings={'window_s': 1e-3, 'repetitions': 1})\n"
        "assert dict(os.environ) == before"
    )
    tiny_model(tmp_path / "m.tflite")
    env = os.environ | {"KERAS_BACKEND": "jax", "PYTHONPATH": str(ROOT / "src")}
    subprocess.run([sys.executable, "-c", script], env=env, check=True)


@pytest.mark.parametrize(
    "arguments",
    [
        {"models": "absent.tflite"},
        {"models": bytearray(b"no model")},
        {"models": 7},
        {"out": "m.tflite"},
        {"out": 7},
        {"rigs": "absent.yaml"},
        {"inputs": np.zeros((2, 8, 8, 3))},
        {"shapes": (1, 8, 8, 3)},
        {"settings": ["threads=2"]},
        {"families": [1]},
        {"only": [1]},
        {"bridge": "3"},
        {"seed": "x"},
        {"meter": 5},
    ],
    ids=str,
)
def test_a_bad_argument_is_an_opjoule_error(arguments, tmp_path):
    with pytest.raises(OpjouleError):
        measure(**{"models": tiny_model(tmp_path / "m.tflite"), "out": "c"} | arguments)


def test_a_measurement_is_kept_under_the_shape_that_it_was_made_at(tmp_path):
    """One array suits both shapes here, as many short examples or as one long one."""
    model = one_operator(tmp_path / "open.tflite", "ABS", [(1, -1, 3)], "float32")
    np.save("x.npy", np.ones((40, 3)))
    quick = {"inputs": "x.npy", "settings": {"window_s": 1e-4, "repetitions": 1}}
    with pytest.raises(OpjouleError, match="None of the files"):  # and it names --shape
        measure(model, out="c", **quick)
    (row,) = measure(model, shapes=[(1, 40, 3)], out="c", **quick).campaign.models.to_dict(
        "records"
    )
    assert measured_key(row) == profile_file(model, shapes=[(1, 40, 3)]).key()
    assert measured_key(row) != profile_file(model).key()
    with pytest.raises(OpjouleError, match="shapes or inputs that changed: open"):
        measure(model, shapes=[(1, 1, 3)], out="c", **quick)


def test_two_files_with_names_in_chinese_stay_two_models(tmp_path):
    files = [tiny_model(tmp_path / f"{name}.tflite") for name in ("小模型", "大模型")]
    done = measure(files, out="c", settings={"window_s": 1e-4, "repetitions": 1})
    assert [each.model for each in done.results] == ["小模型", "大模型"] and done.complete
