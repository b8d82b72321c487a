import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import opjoule
from opjoule.cli import main
from opjoule.costs.choice import Candidate, too_close, unbeaten
from opjoule.costs.costs import Estimate
from opjoule.graph.tflite.builder import Network
from tests.conftest import ROOT
from tests.report.browser import inspect_page
from tests.report.conftest import chromium  # noqa: F401

FILES = ["small.tflite", "standard.tflite", "depthwise.tflite"]
BATTERY = ["--rate", "2", "--sleep-w", "1e-4", "--battery-wh", "0.7"]


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples/keywords", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(*args):
        status, (output, errors) = main(["compare", *args]), capsys.readouterr()
        text = json.loads(output) if "--json" in args and output else " ".join(output.split())
        return status, text, " ".join(errors.split())

    return run


def test_battery_life_follows_the_stated_formula(compare):
    status, rows, _ = compare(*FILES, "--board", "stm32u575", *BATTERY, "--json")
    assert status == 0 and [row["file"] for row in rows] == FILES
    for row in rows:
        predicted = opjoule.predict(row["file"], board="stm32u575")
        assert (row["gross_energy_j"], row["energy_j"]) == (predicted.gross_energy_j, None)
        power_w = 2 * row["gross_energy_j"] + 1e-4 * (1 - 2 * row["latency_s"])
        assert row["battery_days"] == pytest.approx(0.7 / power_w / 24)
        assert row["battery_interval_days"][0] < row["battery_days"]
        assert row["ram_bytes"] >= opjoule.profile(row["file"]).peak_live_bytes
        assert (row["fits"], row["accuracy"]) == (True, None)


def test_a_rate_that_cannot_be_kept_is_refused(compare):
    duty = ["--board", "stm32u575", "--sleep-w", "0", "--battery-wh", "1", "--json"]
    status, rows, errors = compare(*FILES, *duty, "--rate", "50")
    assert [row["battery_days"] is None for row in rows] == [False, True, True]
    assert status == 0 and "cannot keep a rate of 50 Hz" in errors
    status, output, errors = compare(*FILES, *duty, "--rate", "500")
    assert (status, output) == (1, "") and "No model can keep a rate of 500 Hz" in errors


def test_a_board_with_no_latency_gives_no_battery_life(compare):
    _, (row,), errors = compare(FILES[0], "--board", "stm32u385", *BATTERY, "--json")
    assert row["gross_energy_j"] and row["battery_days"] is None and "its latency is" in errors


def test_the_esp32s3_says_what_fits_with_no_energy(compare, tmp_path):
    net = Network()
    net.write(tmp_path / "big.tflite", net.conv(net.conv(net.input(1, 128, 128, 3), 16), 16))
    _, (small, big), _ = compare(FILES[0], "big.tflite", "--board", "esp32s3", "--json")
    assert (small["fits"], big["fits"], small["gross_energy_j"]) == (True, False, None)
    assert big["ram_bytes"] > 2 * 128 * 128 * 16 and "PSRAM" in big["obstacles"][0]
    assert small["flash_bytes"] == (tmp_path / FILES[0]).stat().st_size


def test_macs_that_mislead_are_named(compare, tmp_path):
    net = Network()  # a tenth fewer MACs than `standard`, over far larger tensors
    x = net.conv(net.input(1, 96, 96, 1), 8)
    net.write(tmp_path / "wide.tflite", net.depthwise(net.depthwise(net.depthwise(x))))
    _, text, _ = compare("standard.tflite", "wide.tflite", "--board", "pi4")
    assert text.startswith("standard has the lowest gross energy")
    assert "Counting MACs would have chosen wide" in text and "Krai" in text


@pytest.mark.parametrize(
    ("model", "limit", "status"),
    [("standard", "5%", 3), ("standard", "200%", 0), ("small", "0", 0), ("absent", "0.05", 1)],
)
def test_the_gate_has_a_status_of_its_own(compare, model, limit, status):
    flags = ["--board", "stm32u575", "--baseline", "small.tflite", "--max-increase", limit]
    found, _, errors = compare(f"{model}.tflite", *flags)
    assert (found, "FAILED" in errors) == (status, status == 3)


def test_a_gate_with_nothing_to_judge_does_not_pass(compare):
    flags = ["--board", "esp32s3", "--baseline", FILES[0], "--max-increase", "0.1"]
    assert compare(FILES[1], *flags)[0] == 1


def test_the_gate_says_when_a_change_of_precision_has_no_price(compare, tmp_path):
    for precision in ("fp32", "int8"):
        net = Network(precision)
        net.write(tmp_path / f"{precision}.tflite", net.dense(net.input(1, 640), 640))
    flags = ["--board", "ra6m4", "--baseline", "int8.tflite", "--max-increase", "5%"]
    assert (
        "change of precision, which this rig has no costs for. It does not fit."
        in compare("fp32.tflite", *flags)[2]
    )


def test_a_retrained_model_does_not_pay_for_the_fits_miss(compare, tmp_path):
    rows = [f"{file},{file},{ms}" for file, ms in zip(FILES, (1, 2, 6), strict=True)]
    (tmp_path / "t.csv").write_text("\n".join(["file,family,latency_ms", *rows]))
    (tmp_path / "new.tflite").write_bytes((tmp_path / FILES[1]).read_bytes() + bytes(4))
    flags = ["--from", "t.csv", "--baseline", FILES[1], "--max-increase", "1%", "--json"]
    status, (row,), errors = compare("new.tflite", *flags)
    assert row["latency_s"] > 1.2 * 2e-3 and not row["measured"]
    assert (status, row["increase"]) == (0, 0) and "predictions of both" in errors


def test_another_shape_is_not_given_the_stored_shapes_arena(compare, tmp_path):
    net = Network()
    net.write(tmp_path / "m.tflite", net.conv(net.input(1, 8, 8, 3), 16))
    _, (row,), _ = compare("m.tflite", "--board", "ra6m4", "--shape", "1,200,200,3", "--json")
    assert row["ram_bytes"] >= 200 * 200 * 19 and row["fits"] is False


@pytest.mark.parametrize(
    "table",
    [
        "file,accuracy\nsmall.tflite,0.88\nstandard.tflite,0.92\ndepthwise.tflite,0.91\n",
        "\ufeffScores\n\nModel;Accuracy (%)\nSmall;88,0\n standard ;92\ndepthwise;91\n;\n",
        "name,val_acc\nout\\small.tflite,88%\nout/standard.tflite,92 %\ndepthwise,91%\nx,\n",
    ],
)
def test_accuracies_as_people_save_them(compare, tmp_path, table):
    (tmp_path / "a.csv").write_text(table, encoding="utf-8")
    _, rows, _ = compare(*FILES, "--board", "stm32u575", "--accuracy", "a.csv", "--json")
    assert [row["accuracy"] for row in rows] == pytest.approx([0.88, 0.92, 0.91])
    assert [row["unbeaten"] for row in rows] == [True, True, False]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("small,0.9\nstandard,92", "mixes fractions and percentages"),
        ("small,0.9\nsmall.tflite,0.8", "several accuracies"),
        ("small,0.9\nstandard,good", "line 3: 'good' is no accuracy"),
    ],
)
def test_ambiguous_accuracies_are_refused(compare, tmp_path, rows, words):
    (tmp_path / "a.csv").write_text(f"file,accuracy\n{rows}\n")
    status, _, errors = compare(*FILES, "--board", "pi4", "--accuracy", "a.csv")
    assert status == 1 and words in errors


def test_a_file_that_the_campaign_measured_keeps_its_own_figures(compare):
    settings = {"repetitions": 3, "window_s": 0.3, "idle_s": 0.2, "guard_s": 0}
    done = opjoule.measure(FILES[:2], rig="sim-pi4", out="rig", settings=settings)
    _, rows, errors = compare(*FILES, "--from", "rig", "--json")
    assert [row["measured"] for row in rows] == [True, True, False]
    assert rows[0]["gross_energy_j"] == pytest.approx(done.results[0].gross_energy_j)
    assert rows[2]["gross_energy_j"] is None and "too few to learn costs from" in errors
    assert compare(*FILES, "--from", "rig")[1].startswith("SIMULATED: small has the lowest")
    lead = compare(*FILES[1:], "--from", "rig")[1]
    assert "No gross energy is known for depthwise" in lead and "only one" not in lead


def test_the_page_keeps_names_as_text_and_replaces_only_itself(compare, tmp_path, chromium):  # noqa: F811
    name = '<img src=x onerror="alert(1)">&amp;'
    shutil.copy(FILES[0], f"{name}.tflite")
    command = [f"{name}.tflite", *FILES[1:], "--board", "pi4", *BATTERY, "--out"]
    assert [compare(*command, out)[0] for out in ("p.html", "p.html", "accuracy.csv")] == [0, 0, 1]
    assert (tmp_path / "accuracy.csv").read_text().startswith("file,accuracy")
    for view in inspect_page(chromium, tmp_path / "p.html", tmp_path):
        assert (view["faults"], view["fetched"]) == ([], 0)
        assert name in view["text"] and "img" not in view["elements"]
        assert "Krai" in view["firstScreen"]


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5)), min_size=1, max_size=6))
def test_every_model_is_unbeaten_or_matched_by_one_that_is(pairs):
    candidates = [
        Candidate(str(at), 1, Estimate(cost, (cost - 0.6, cost + 0.6), {}, 1, 1), accuracy)
        for at, (cost, accuracy) in enumerate(pairs)
    ]
    best = [(each.cost.value, each.accuracy) for each in unbeaten(candidates)]
    assert all(any(c <= cost and a >= accuracy for c, a in best) for cost, accuracy in pairs)
    assert all((c < cost) == (a < accuracy) for c, a in best for cost, accuracy in best)
    assert too_close(candidates[0], candidates[-1]) == (abs(pairs[0][0] - pairs[-1][0]) < 2)
