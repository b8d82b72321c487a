import json
import re
from pathlib import Path

import pytest

import opjoule
from opjoule.cli import main
from tests.costs import planted


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predict")
    tables = planted.corpus(folder / "models")
    planted.campaign(folder / "rigs/host", tables)
    planted.campaign(folder / "rigs/sim", tables, metered=True, rig="sim-pi4", simulated=True)
    planted.network(folder / "new.tflite", design=11, width=11)
    return folder


@pytest.fixture
def predict(folder, monkeypatch, capsys):
    """In this process, which spares each case the import of pandas and SciPy."""
    monkeypatch.chdir(folder)
    return lambda *args: (main(["predict", *args]), *capsys.readouterr())


def test_json_from_a_rig_with_no_meter_despite_a_bad_file(predict, folder):
    status, output, errors = predict("no.tflite", "new.tflite", "--from", "rigs/host", "--json")
    assert (status, "no.tflite does not exist" in errors) == (1, True)
    (result,) = json.loads(output)
    true_s = planted.true_latency_s(planted.operators_of(folder / "new.tflite"))["new"]
    assert result["latency_s"] == pytest.approx(true_s, rel=0.02)
    assert result["latency_interval_s"][0] < true_s < result["latency_interval_s"][1]
    assert (result["file"], result["simulated"], result["warnings"]) == ("new.tflite", False, [])
    assert not any("energy" in key for key in result)


@pytest.mark.slow
def test_a_simulated_campaign_gives_energy_that_is_marked(predict):
    status, output, errors = predict("new.tflite", "--from", "rigs/sim", "--json")
    (result,) = json.loads(output)
    assert (status, result["simulated"], "simulated" in errors) == (0, True, True)
    assert result["energy_j"] == pytest.approx(planted.POWER_W * result["latency_s"])
    assert result["energy_interval_j"][0] < result["energy_j"] < result["energy_interval_j"][1]
    lines = predict("new.tflite", "--from", "rigs/sim", "--verbose")[1].splitlines()
    assert lines[0] == "new.tflite on SIMULATED sim-pi4"
    assert lines[1].split() == ["latency", "net", "energy", "gross", "energy"]
    assert lines[5].split() == ["operator", *lines[1].split()]
    assert any(line.startswith("DEPTHWISE_CONV_2D") for line in lines)
    assert result["boundary"] == "board input" and "Boundary: board input." in lines


def test_the_default_is_the_answer_and_one_line_of_credit(predict):
    _, output, errors = predict(str(planted.SMALL), "--board", "pi4")
    assert len(output.splitlines()) == 7 and len(errors.splitlines()) == 2
    assert "Result not verified by MLCommons" in " ".join(output.split())
    _, output, errors = predict(str(planted.SMALL), "--board", "pi4", "--verbose")
    assert len(errors.splitlines()) == 4 and "trademarks" in output and "Boundary:" in output


def test_the_command_prints_what_the_function_gives(predict):
    flags = ["--board", "esp32s3", "--clock-mhz", "80", "--power-w", "0.1", "--weights-in", "ram"]
    flags += ["--scale-by", f"{planted.SMALL}=40 ms", "--per-op"]
    result = opjoule.predict(
        "new.tflite",
        **{"board": "esp32s3", "clock_mhz": 80, "power_w": 0.1, "weights_in": "ram"},
        scale_by={planted.SMALL: "40ms"},
        per_op=True,
    )
    assert json.loads(predict("new.tflite", *flags, "--json")[1]) == [result.as_json()]
    output = predict("new.tflite", *flags)[1]
    assert f"{result.cycles:,.0f}" in output and result.operators[0]["kernel_path"] in output


@pytest.mark.parametrize(
    ("source", "words"),
    [("rigs", "holds 2 campaigns"), ("models", "not a campaign"), ("new.tflite", "not a campaign")],
)
def test_from_must_name_one_campaign(predict, source, words):
    status, output, errors = predict("new.tflite", "--from", source)
    assert (status, output, words in errors) == (1, "", True)


@pytest.fixture(scope="module")
def table(folder):
    """The same models, on a rig that rounds channels up to 16."""
    paths = sorted((folder / "models").iterdir())
    lines = [
        f"models/{p.name},{p.stem.partition('_')[0]},{1e3 * latency_s}"
        for p in paths
        for latency_s in planted.true_latency_s(planted.operators_of(p), tile=16)
    ]
    (folder / "table.csv").write_text("\n".join(["file,family,latency_ms", *lines]))
    return "table.csv"


@pytest.mark.slow
def test_a_saved_model_predicts_as_its_table_does(predict, table, capsys):
    assert main(["fit", table, "--out", "costs.json", "--credit", "Measured in our lab."]) == 0
    assert re.search(r"int8 +latency +28 +7 +\d\.\d%", capsys.readouterr().out)
    (direct,), (kept,) = (
        json.loads(predict("new.tflite", "--from", source, "--json")[1])
        for source in (table, "costs.json")
    )
    true_s = planted.true_latency_s(planted.operators_of(Path("new.tflite")), tile=16)["new"]
    assert direct["latency_s"] == pytest.approx(true_s, rel=0.1)
    assert kept["latency_interval_s"] == pytest.approx(direct["latency_interval_s"], rel=1e-4)
    assert kept["credit"] == "Measured in our lab." and "did not measure" in direct["credit"]


def test_fit_replaces_nothing_but_a_cost_model(predict, capsys):
    manifest = Path("rigs/host/campaign.json")
    before = manifest.read_bytes()
    assert main(["fit", "rigs/host", "--out", str(manifest)]) == 1
    assert "is no cost model" in capsys.readouterr().err and manifest.read_bytes() == before


def test_a_tables_missing_file_is_named_with_its_line(predict, table):
    Path("gap.csv").write_text(Path(table).read_text() + "\nlost.tflite,design0,1")
    status, _, errors = predict("new.tflite", "--from", "gap.csv")
    assert status == 1 and "line 30" in errors and "lost.tflite" in errors


@pytest.mark.slow
def test_a_source_is_read_again_once_it_changes(predict, table):
    header, *rows = Path(table).read_text().splitlines()
    results = []
    for unit in ("latency_ms", "latency_s"):
        Path("own.csv").write_text("\n".join([header.replace("latency_ms", unit), *rows[:12]]))
        results.append(json.loads(predict("new.tflite", "--from", "own.csv", "--json")[1]))
    assert results[1][0]["latency_s"] == pytest.approx(1000 * results[0][0]["latency_s"])


def test_a_flag_that_predict_lacks_is_placed(predict, table):
    Path("own.csv").write_text(Path(table).read_text().replace("family", "kin"))
    assert "belongs to `opjoule fit`" in predict("new.tflite", "--from", "own.csv")[2]


@pytest.mark.slow
def test_layers_add_up_and_a_hint_needs_the_fits_backing(predict, table):
    def layers(source):
        flags = ["--from", source, "--per-op", "--json"]
        return json.loads(predict("models/design3_17.tflite", *flags)[1])[0]

    tiled = layers(table)
    parts = [row["latency_s"] for row in tiled["operators"]]
    overhead = tiled["latency_by_operator_s"]["(invocation)"]
    assert sum(parts) + overhead == pytest.approx(tiled["latency_s"])
    assert sum(row["mac_share"] for row in tiled["operators"]) == pytest.approx(1)
    assert (tiled["operators"][0]["kernel"], tiled["operators"][0]["stride"]) == ("3x3", "1x1")
    assert "works on 16 channels at a time" in tiled["hints"][0]
    assert layers("rigs/host")["hints"] == []


@pytest.mark.slow
def test_a_source_is_read_again_once_a_file_that_it_names_changes(predict, table):
    header, _, *rows = Path(table).read_text().splitlines()
    Path("named.csv").write_text("\n".join([header, "own.tflite,design0,0.05", *rows[:11]]))
    planted.network(Path("own.tflite"), design=0, width=7)
    assert opjoule.predict("own.tflite", source="named.csv").basis == "measured"
    planted.network(Path("own.tflite"), design=0, width=9)
    assert opjoule.predict("own.tflite", source="named.csv").basis == "measured"
    Path("own.tflite").unlink()
    assert "no file" in predict("new.tflite", "--from", "named.csv")[2]


def test_a_table_with_no_family_is_sent_to_a_board(predict):
    Path("two.csv").write_text(f"file,latency_ms\n{planted.SMALL},30\n{planted.STANDARD},60\n")
    assert "`opjoule fit --board`" in predict("new.tflite", "--from", "two.csv")[2]


def test_a_row_says_which_of_its_figures_were_read(predict):
    output = predict("new.tflite", "--board", "pico", "--scale-by", "new.tflite=1mJ")[1]
    assert output.splitlines()[2].startswith("gross energy measured")


def test_a_table_scales_a_linux_board(predict):
    twice_s = 2 * opjoule.predict(planted.SMALL, board="pi4").latency_s
    Path("one.csv").write_text(f"file,latency_s\n{planted.SMALL},{twice_s}")
    assert main(["fit", "one.csv", "--board", "pi4", "--out", "pi.json"]) == 0
    plain_j = opjoule.predict("new.tflite", board="pi4").gross_energy_j
    scaled_j = opjoule.predict("new.tflite", source="pi.json").gross_energy_j
    assert scaled_j == pytest.approx(2 * plain_j, rel=1e-4)
