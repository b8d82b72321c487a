import numpy as np
import pandas as pd
import pytest
from ai_edge_litert.interpreter import Interpreter

from opjoule.graph.profile import profile_file
from opjoule.published import tables
from opjoule.published.architectures import imagenet_architectures
from opjoule.published.rebuild import count_files, count_graphs, write_graph
from tests.conftest import ROOT

KEY = ["model", "precision"]


@pytest.mark.slow
def test_the_shipped_counts_are_those_of_the_rebuilt_graphs():
    models, operators = count_graphs(imagenet_architectures())
    advice = "stale: run `opjoule boards --rebuild`"
    pd.testing.assert_frame_equal(models, tables.models(), obj=advice)
    pd.testing.assert_frame_equal(operators, tables.operators(), obj=advice)


@pytest.mark.slow
def test_the_microcontrollers_counts_are_those_of_their_files(reference_data):
    counted = count_files(tables.micro_models(), reference_data)
    for fresh, shipped in zip(
        counted, (tables.micro_models(), tables.micro_operators()), strict=True
    ):
        stale = "stale: run `opjoule boards --rebuild`"
        pd.testing.assert_frame_equal(fresh, shipped.fillna(""), check_dtype=False, obj=stale)


def test_the_microcontrollers_results_are_the_published_ones(reference_data):
    folder = reference_data / "mcu/measured"
    names = ("edgemark", "csi_har_esp32", "other_models")
    theirs = pd.concat(pd.read_csv(folder / f"{name}.csv") for name in names)
    ours = tables.micro_results()
    assert len(ours) == 103 and ours["latency_s"].isin(theirs["latency_s"]).all()
    assert ours["gross_energy_j"].dropna().isin(theirs["gross_energy_j"]).sum() == 24


def test_only_sts_later_rigs_ran_less_of_mobilenet_and_all_have_latencies():
    results = tables.tiny_results().merge(tables.tiny_rigs())
    pruned = results.query("macs != file_macs")
    assert set(zip(pruned["measured_by"], pruned["model"], pruned["macs"], strict=True)) == {
        ("STMicroelectronics", "mobilenet-v1-0.25-96", 4_646_932)
    }
    assert set(pruned["round"]) == {"v1.1", "v1.2", "v1.3"}
    assert results.query("not accelerator")["latency_s"].notna().all()


def test_the_counts_agree_with_an_independent_rebuilding(reference_data):
    theirs = pd.read_csv(reference_data / "energy/boards/imagenet_models.csv").set_index(KEY)
    assert len(theirs) == 99
    columns = ["macs", "operators", "parameter_bytes", "activation_bytes", "peak_live_bytes"]
    ours = tables.models().set_index(KEY).loc[theirs.index]
    pd.testing.assert_frame_equal(ours[columns], theirs[columns])


@pytest.mark.parametrize(
    ("file", "model"),
    [
        ("mobilenet_v1_0.25_128_float", "mobilenet-v1-0.25-128"),
        ("mobilenet_v2_1.0_224_uint8", "mobilenet-v2-1.0-224"),
    ],
)
def test_real_files_have_the_rebuilt_macs_layer_by_layer(reference_data, file, model):
    real = profile_file(reference_data / f"tflite/{file}.tflite")
    rebuilt = tables.operators().query("model == @model and precision == 'int8' and macs > 0")
    assert [step.macs for step in real.steps if step.macs] == list(rebuilt["macs"])


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_rebuilt_graph_with_gates_runs(tmp_path, precision):
    (small,) = (a for a in imagenet_architectures() if a.model == "mobilenet-v3-small_224_0.75")
    interpreter = Interpreter(str(write_graph(small, precision, tmp_path / "small.tflite")))
    interpreter.allocate_tensors()
    interpreter.tensor(interpreter.get_input_details()[0]["index"])().fill(1)
    interpreter.invoke()
    scores = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    assert scores.shape == (1, 1001) and np.isfinite(scores).all()


def test_the_shipped_energies_are_the_published_ones(reference_data):
    theirs = pd.read_csv(reference_data / "energy/boards/board_energy.csv")
    both = tables.board_results().merge(theirs, on=["rig", *KEY], validate="1:1")
    assert len(both) == len(tables.board_results()) == 2223
    assert np.allclose(both["gross_energy_j_x"], both["gross_energy_j_y"], rtol=1e-12)
    tiny = pd.read_csv(reference_data / "energy/tiny_energy.csv")
    assert np.allclose(tables.tiny_results()["gross_energy_j"], tiny["energy_uj"] * 1e-6, atol=0)


def test_the_newest_round_of_each_rig_is_chosen_and_the_pi_is_first():
    chosen = list(tables.board_rigs().query("chosen")["rig"])
    assert chosen[0] == tables.FIRST_RIG
    assert "agx-xavier_tflite-ruy_v2.0" in chosen and "agx-xavier_tflite-ruy_v1.1" not in chosen
    assert len(chosen) == 15


def test_a_submission_that_repeats_an_earlier_round_is_marked():
    repeats = tables.tiny_rigs().query("repeat")
    assert set(repeats["measured_by"]) == {"Syntiant"}
    assert set(repeats["round"]) == {"v1.1", "v1.2", "v1.3"}


def test_the_example_table_holds_the_rebuilt_counts():
    example = pd.read_csv(ROOT / "examples/krai/singlestream.csv")
    macs = tables.models().drop_duplicates("model").set_index("model")["macs"]
    assert list(example["macs"]) == list(example["arch"].map(macs))
