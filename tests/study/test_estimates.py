"""The study's models on its `boards`: the stage's files, and the report's section."""

import pandas as pd
import pytest

import opjoule
from opjoule.analysis.estimates import read_estimates
from opjoule.cli import main
from opjoule.common.files import read_json, write_json
from opjoule.records.campaign import MANIFEST

pytestmark = pytest.mark.slow

PAIR = "std_conv_16", "dw_conv_32"


def estimates_of(study):
    return pd.read_csv(study.root / "reports/estimates.csv", index_col=[2, 1, 0]).sort_index()


def test_every_file_is_priced_as_predict_prices_it(finished):
    table = estimates_of(finished)
    assert len(table) == 6 * 3 and table["fits"].all() and "measured" not in set(table["basis"])
    for board in ("esp32s3", "stm32l4r5-tflm", "pi4"):
        file = finished.root / "artifacts/converted/dw_conv_32.int8.tflite"
        row, predicted = table.loc[board, "int8", "dw_conv_32"], opjoule.predict(file, board=board)
        assert row["basis"] == predicted.basis
        for outcome in ("latency_s", "gross_energy_j"):
            assert row[outcome] == pytest.approx(getattr(predicted, outcome), rel=1e-5)

    metrics = read_json(finished.root / "reports/estimates/metrics.json")
    row = table.loc["esp32s3", "int8", "dw_conv_32"]
    assert list(metrics) == ["std_conv", "dw_conv"]
    assert metrics["dw_conv"]["standin_accuracy"] == pytest.approx(row["score"], abs=1e-4)
    energy_uj = metrics["dw_conv"]["esp32s3_estimated_energy_uj"]
    assert energy_uj == pytest.approx(1e6 * row["gross_energy_j"], rel=1e-3)


@pytest.fixture
def paired(study, monkeypatch):
    monkeypatch.chdir(study.root)
    study.set_params({"analysis.pair_mac_difference": 0.2})
    assert main(["stage", "freeze"]) == main(["stage", "estimate"]) == 0
    return study


def test_layers_add_up_and_are_given_only_where_cycles_are_counted(paired):
    layers, table = read_estimates(paired.root / "reports").layers, estimates_of(paired)
    assert set(layers["board"]) == {"esp32s3", "stm32l4r5-tflm"}
    for (board, model), own in layers.groupby(["board", "model"]):
        row = table.loc[board, "int8", model]
        assert own["macs"].sum() == row["macs"]
        assert own["latency_s"].sum() == pytest.approx(row["latency_s"], rel=1e-4)
    first = layers[layers["part"] == "first layer"].groupby("model")["channels"].first()
    assert first[list(PAIR)].tolist() == [16, 32]


def test_trials_replace_estimates_and_simulated_ones_stay_apart(paired):
    def reported(folder):
        found = read_json(study.root / folder / "analysis.json")["estimates"]
        pairs = {(each["board"], each["outcome"]): each for each in found["pairs"]}
        assert not any("p" in each or "verdict" in each for each in pairs.values())
        return pairs, {(m["basis"], m["precision"], m["outcome"]): m for m in found["misses"]}

    study = paired
    before = estimates_of(study)
    assert main(["measure", "--rig", "sim-pi4"]) == 0
    (simulated,) = study.root.glob("measurements/local/sim-pi4-*")
    shared = study.root / "measurements/shared"
    study.run(f"cp -r '{simulated}' '{shared}/simulated'; cp -r '{simulated}' '{shared}/real'")
    manifest = read_json(shared / "real" / MANIFEST)
    as_a_board = {"id": "real", "rig": "pi4", "simulated": False}
    write_json(shared / "real" / MANIFEST, manifest | as_a_board)
    assert main(["stage", "estimate"]) == main(["stage", "analyze"]) == 0

    after, trials = estimates_of(study), pd.read_csv(simulated / "trials.csv")
    assert set(after.loc["pi4", "basis"]) == {"measured"}
    pd.testing.assert_frame_equal(after.drop("pi4"), before.drop("pi4"))
    int8 = trials[(trials["status"] == "ok") & (trials["precision"] == "int8")]
    energy_j = int8.groupby("model")["gross_energy_j"].mean()
    replaced, estimated = (each.loc["pi4", "int8"]["gross_energy_j"] for each in (after, before))
    assert replaced.to_dict() == pytest.approx(energy_j.to_dict(), rel=1e-3)
    assert "pi4_measured_energy_uj" in (study.root / "reports/estimates/metrics.json").read_text()
    assert "writes 32 channels against 16" in (study.root / "reports/report.html").read_text()

    for folder, basis in (("reports", "measured"), ("reports/simulated", "simulated")):
        pairs, misses = reported(folder)
        pair = pairs["pi4", "gross_energy_j"]
        assert (pair["basis"], pair["ratio_low"]) == (basis, None)
        assert pair["ratio"] == pytest.approx(energy_j[PAIR[1]] / energy_j[PAIR[0]], rel=1e-3)
        assert pair["estimated_ratio"] == pytest.approx(
            estimated[PAIR[1]] / estimated[PAIR[0]], 1e-4
        )
        assert pairs["esp32s3", "latency_s"]["basis"] == "calibrated"
        miss = misses[basis, "int8", "gross_energy_j"]["median_error"]
        assert miss == pytest.approx((estimated / energy_j - 1).abs().median(), rel=0.01)


def test_no_boards_leave_no_section_and_a_wrong_one_is_named(study, monkeypatch, capsys):
    monkeypatch.chdir(study.root)
    for board, cause in (("esp32", "The nearest"), ("cortex-m4", "bare core")):
        study.set_params({"boards": [board]})
        assert main(["stage", "estimate"]) != 0
        assert cause in capsys.readouterr().err
    study.set_params({"boards": []})
    assert main(["stage", "estimate"]) == 0
    assert read_estimates(study.root / "reports") is None
