import json
import shutil

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opjoule
from opjoule.cli import main
from opjoule.graph.tflite.builder import Network
from tests.conftest import ROOT
from tests.report.browser import inspect_page
from tests.report.conftest import chromium  # noqa: F401

FILES = ["small.tflite", "standard.tflite", "depthwise.tflite"]
BATTERY = ["--rate", "2", "--sleep-w", "1e-4", "--battery-wh", "0.7"]
M4 = ["--board", "stm32l4r5-tflm"]


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples/keywords", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(*args):
        status, (output, errors) = main(["compare", *map(str, args)]), capsys.readouterr()
        run.lines = (output + errors).splitlines()
        text = json.loads(output) if "--json" in args and output else " ".join(output.split())
        return status, text, " ".join(errors.split())

    return run


def codes(notices):
    return [each.code for each in notices]


def dense(path, precision):
    net = Network(precision)
    net.write(path, net.dense(net.input(1, 128), 128))


def test_the_choice_leads_and_is_short(compare):
    status, text, _ = compare(*FILES, *M4, "--accuracy", "accuracy.csv", *BATTERY)
    assert status == 0 and len(compare.lines) <= 18
    assert text.startswith("Take small for battery life (about ")
    assert "88% accurate) or standard for accuracy (" in text and "92%). Drop depthwise." in text
    assert "depthwise has the same MACs as standard" in text
    assert "column 'accuracy'" in compare(*FILES, *M4, "--accuracy", "accuracy.csv")[1]


def test_the_command_prints_what_the_function_gives(compare):
    flags = ["--baseline", FILES[0], "--max-increase", "200%", "--deadline-ms", 500]
    _, printed, _ = compare(*FILES, *M4, "--board", "pi4", *flags, *BATTERY, "--json")
    rows = opjoule.compare(
        FILES,
        board=[M4[1], "pi4"],
        baseline=FILES[0],
        max_increase=2,
        deadline_ms=500,
        **{"rate_hz": 2, "sleep_w": 1e-4, "battery_wh": 0.7},
    )
    assert printed == json.loads(json.dumps([vars(row) for row in rows]))
    assert [(row.file, row.board) for row in rows] == [
        (file, board) for file in FILES for board in (M4[1], "pi4")
    ]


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
        assert (row["fits"], row["accuracy"], row["passed"]) == (True, None, None)


def test_a_rate_rules_out_only_what_its_whole_interval_does(compare):
    standard = opjoule.predict(FILES[1], board=M4[1])
    duty = {"board": M4[1], "sleep_w": 0, "battery_wh": 1}
    rate_hz = 2 / (standard.latency_s + standard.latency_interval_s[0])
    rows = opjoule.compare(FILES, rate_hz=rate_hz, accuracy="accuracy.csv", **duty)
    assert [row.keeps_rate for row in rows] == [True, None, False]
    assert [row.ruled_out for row in rows] == [False, False, True]
    assert [row.recommended for row in rows] == [True, False, False]
    with pytest.raises(opjoule.OpjouleError, match="No model can keep a rate of 500 Hz"):
        opjoule.compare(FILES, rate_hz=500, **duty)


def test_a_board_with_no_power_gives_no_battery_life_until_it_is_given(compare):
    flags = [FILES[0], "--board", "cortex-m4", "--clock-mhz", 80, *BATTERY, "--json"]
    _, (row,), errors = compare(*flags)
    assert row["latency_s"] and row["battery_days"] is None and "no battery life" in errors
    (row,) = compare(*flags, "--power-w", 0.05)[1]
    assert row["gross_energy_j"] == pytest.approx(0.05 * row["latency_s"]) and row["battery_days"]


def test_every_board_for_one_model(compare):
    rows = opjoule.compare(FILES[0], board="all")
    assert {"esp32s3", "pi4", "pico"} <= {row.board for row in rows}
    thriftiest = min((row for row in rows if row.gross_energy_j), key=lambda r: r.gross_energy_j)
    assert [row for row in rows if row.recommended] == [thriftiest] and thriftiest.ratio == 1
    assert compare(FILES[0], "--board", "all")[1].startswith(f"Take {thriftiest.board} for energy")
    slow = {row.board: row for row in opjoule.compare(FILES[0], board="all", clock_mhz=10)}
    assert slow["cortex-m4"].clock_hz == slow["pico"].clock_hz == 1e7 and "pi4" not in slow


def test_two_boards_share_no_doubt(compare):
    m4, s3 = opjoule.compare(FILES[0], board=[M4[1], "esp32s3"])
    low, high = s3.ratio_interval
    assert high / low > s3.gross_energy_interval_j[1] / s3.gross_energy_interval_j[0]
    assert low < 1 and m4.recommended and not s3.ruled_out


def test_a_better_baseline_is_kept(compare):
    _, text, _ = compare(FILES[2], *M4, "--baseline", FILES[1], "--accuracy", "accuracy.csv")
    assert text.startswith("Take the baseline standard") and "Drop depthwise" in text
    assert compare(FILES[0], *M4, "--baseline", FILES[0], "--deadline-ms", 1)[0] == 3


def test_a_ratio_is_surer_than_its_figures(compare):
    small, standard, _ = opjoule.compare(FILES, board="nrf5340")
    assert small.latency_interval_s[1] > standard.latency_interval_s[0]
    assert standard.ratio == pytest.approx(standard.latency_s / small.latency_s)
    assert standard.ratio_interval[0] > 1 and standard.ruled_out and not small.too_close_to


@pytest.mark.parametrize(
    ("limits", "failed"),
    [
        ({"baseline": FILES[0], "max_increase": 0.05}, "over_increase"),
        ({"baseline": FILES[0], "max_increase": 3}, None),
        ({"deadline_ms": 1}, "over_deadline"),
        ({"deadline_ms": 1000}, None),
        ({"ram_bytes": 8000}, "does_not_fit"),
        ({"ram_bytes": 200_000, "flash_bytes": 900_000}, None),
        ({"flash_bytes": 60_000}, "does_not_fit"),
        ({"accuracy": "accuracy.csv", "min_accuracy": 0.93}, "under_accuracy"),
        ({"accuracy": "accuracy.csv", "min_accuracy": 0.92}, None),
        ({"accuracy": {"small": 0.99}, "min_accuracy": 0.5}, "unjudged"),
    ],
)
def test_each_limit_is_judged(compare, limits, failed):
    result = opjoule.compare(FILES[1], board=M4[1], **limits)
    assert (result.passed, codes(result[0].failures)) == (not failed, [failed] * bool(failed))


@pytest.mark.parametrize(
    ("model", "limit", "status"),
    [("standard", "5%", 3), ("standard", "300%", 0), ("small", "0", 0), ("absent", "0.05", 1)],
)
def test_the_gate_has_a_status_of_its_own(compare, model, limit, status):
    found, _, errors = compare(
        f"{model}.tflite", *M4, "--baseline", FILES[0], "--max-increase", limit
    )
    assert (found, "FAILED" in errors, "Passed" in errors) == (status, status == 3, status == 0)


def test_a_share_that_may_be_a_percentage_is_refused(compare):
    with pytest.raises(SystemExit):
        compare(FILES[1], *M4, "--baseline", FILES[0], "--max-increase", "5")


def test_the_baseline_is_not_judged_but_its_copy_is(compare):
    flags = [*M4, "--baseline", FILES[1], "--deadline-ms", 70]
    assert compare(*FILES[:2], *flags)[0] == 0
    assert compare(shutil.copy(FILES[1], "copy.tflite"), *flags)[0] == 3


def test_the_gate_fails_closed(compare, tmp_path):
    for precision in ("fp32", "int8"):
        dense(tmp_path / f"{precision}.tflite", precision)
    net = Network()
    net.write(tmp_path / "big.tflite", net.conv(net.conv(net.input(1, 256, 256, 3), 16), 16))

    def failed(model, board, **limits):
        limits = limits or {"baseline": "int8.tflite", "max_increase": 0.05}
        result = opjoule.compare(f"{model}.tflite", board=board, **limits)
        assert result.passed is False
        return codes(result[0].failures)

    assert failed("fp32", "ra6m4") == ["over_increase"]  # an export that lost its quantisation
    rows = [f"{file},{file},{ms}" for file, ms in zip(FILES, (1, 2, 6), strict=True)]
    (tmp_path / "t.csv").write_text("\n".join(["file,family,latency_ms", *rows]))
    assert failed("fp32", None, source="t.csv", deadline_ms=1e9) == ["unjudged"]  # INT8 only
    assert "unjudged" in failed("small", "gap9")  # which gets no estimate
    assert failed("big", "stm32f446", deadline_ms=1e9) == ["does_not_fit"]


def test_a_custom_operator_has_no_place_in_the_ranking(compare, reference_data):
    npu = reference_data.parent / "cases/graphs/compiled_for_npu.tflite"
    custom, small = result = opjoule.compare([npu, FILES[0]], board="pi4", deadline_ms=1000)
    assert (custom.gross_energy_j, custom.ratio, custom.recommended) == (None, None, False)
    assert (custom.passed, small.passed, small.recommended, result.passed) == (
        False,
        True,
        True,
        False,
    )


def test_a_retrained_model_does_not_pay_for_the_fits_miss(compare, tmp_path):
    rows = [f"{file},{file},{ms}" for file, ms in zip(FILES, (1, 2, 6), strict=True)]
    (tmp_path / "t.csv").write_text("\n".join(["file,family,latency_ms", *rows]))
    (tmp_path / "new.tflite").write_bytes((tmp_path / FILES[1]).read_bytes() + bytes(4))
    (row,) = opjoule.compare("new.tflite", source="t.csv", baseline=FILES[1], max_increase=0.01)
    assert row.latency_s > 1.2 * 2e-3 and not row.measured
    assert (row.passed, row.increase) == (True, 0) and "both_predicted" in codes(row.warnings)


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
        "name,val_acc\n.\\small.tflite,88%\n./standard.tflite,92 %\ndepthwise,91%\nx,\n",
    ],
)
def test_accuracies_as_people_save_them(compare, tmp_path, table):
    (tmp_path / "a.csv").write_text(table, encoding="utf-8")
    _, rows, _ = compare(*FILES, *M4, "--accuracy", "a.csv", "--json")
    assert [row["accuracy"] for row in rows] == pytest.approx([0.88, 0.92, 0.91])
    assert [row["unbeaten"] for row in rows] == [True, True, False]


@pytest.mark.parametrize(
    "table",
    [
        "file,accuracy\nsmall,0.9\nstandard,92",
        "file,accuracy\nsmall,0.9\nsmall.tflite,0.8",
        "file,accuracy\nsmall,0.9\nstandard,good",
        *(
            f"file,{h}\nsmall,0.1"
            for h in ("top-1 error", "accuracy drop", "acc_std", "Δ accuracy")
        ),
    ],
)
def test_what_may_be_no_accuracy_is_refused(compare, tmp_path, table):
    (tmp_path / "a.csv").write_text(table + "\n", encoding="utf-8")
    status, output, errors = compare(*FILES, *M4, "--accuracy", "a.csv")
    assert (status, output) == (1, "") and errors.startswith("error:")


def test_a_row_for_another_folder_is_not_given_to_a_file(compare, tmp_path, monkeypatch):
    for version in ("v1", "v2"):
        (tmp_path / version).mkdir()
        shutil.copy(FILES[0], f"{version}/model.tflite")

    def accuracies(files, given):
        return [row.accuracy for row in opjoule.compare(files, board="pico", accuracy=given)]

    both = ["v1/model.tflite", "v2/model.tflite"]
    assert accuracies(both[1:], {both[0]: 0.88}) == [None]
    assert accuracies(both, pd.Series({both[0]: 0.88, both[1]: None})) == [0.88, None]
    with pytest.raises(opjoule.OpjouleError, match="Write its folder too"):
        accuracies(both, {"model": 0.88})
    monkeypatch.chdir("v2")
    assert accuracies(["model.tflite"], {both[0]: 0.88, both[1]: 0.5}) == [0.5]


@pytest.mark.parametrize(
    "arguments",
    [
        {"models": ["absent.tflite"]},
        {"models": [bytearray(b"no model")]},
        {"accuracy": "absent.csv"},
        {"accuracy": {"small": 88}},
        {"max_increase": 0.05},
        {"min_accuracy": 0.5},
        {"deadline_ms": float("nan")},
        {"ram_bytes": "64k"},
        {"rate_hz": 1},
        {"board": []},
        {"board": ["pico", "esp32s3"], "power_w": 0.1},
        {"out": "choice.pdf"},
    ],
    ids=str,
)
def test_bad_arguments_raise_the_declared_error(compare, arguments):
    with pytest.raises(opjoule.OpjouleError):
        opjoule.compare(**{"models": FILES[:1], "board": "pico"} | arguments)


@pytest.mark.slow
def test_a_file_that_the_campaign_measured_keeps_its_own_figures(compare):
    settings = {"repetitions": 3, "window_s": 0.3, "idle_s": 0.2, "guard_s": 0}
    done = opjoule.measure(FILES[:2], rig="sim-pi4", out="rig", settings=settings)
    rows = opjoule.compare(FILES, source="rig")
    assert [row.measured for row in rows] == [True, True, False]
    assert rows[0].gross_energy_j == pytest.approx(done.results[0].gross_energy_j)
    assert rows[2].gross_energy_j is None and "no_estimate" in codes(rows[2].warnings)
    assert compare(*FILES, "--from", "rig")[1].startswith("SIMULATED: Take small")
    (other_shape,) = opjoule.compare(FILES[0], source="rig", shapes=[(1, 98, 10, 1)])
    assert not other_shape.measured


def test_markdown_keeps_names_as_text(compare):
    name = "a|b <img> [x](y) @all"
    shutil.copy(FILES[0], f"{name}.tflite")
    status, text, _ = compare(f"{name}.tflite", FILES[1], *M4, "--deadline-ms", 70, "--markdown")
    assert status == 3 and text.startswith("**FAILED: standard takes")
    assert not any(markup in text for markup in ("<img>", "[x]", "@all", "a|b"))
    assert len({line.count("|") for line in compare.lines if line.startswith("|")}) == 1


@pytest.mark.slow
def test_the_page_keeps_names_as_text_and_replaces_only_itself(compare, tmp_path, chromium):  # noqa: F811
    name = '<img src=x onerror="alert(1)">&amp;'
    shutil.copy(FILES[0], f"{name}.tflite")
    (tmp_path / "mine.html").write_text("my own page")
    command = [f"{name}.tflite", *FILES[1:], "--board", "pi4", *BATTERY, "--out"]
    assert [compare(*command, out)[0] for out in ("p.html", "p.html", "mine.html")] == [0, 0, 1]
    assert (tmp_path / "mine.html").read_text() == "my own page"
    for view in inspect_page(chromium, tmp_path / "p.html", tmp_path):
        assert (view["faults"], view["fetched"]) == ([], 0)
        assert view["text"].startswith(f"Take {name}") and "img" not in view["elements"]
        assert "Krai" in view["firstScreen"]


@pytest.fixture(scope="module")
def widths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("widths")
    for width in (32, 33, 34, 64, 128):
        net = Network()
        net.write(folder / f"{width}.tflite", net.dense(net.input(1, 64), width))
    return sorted(folder.iterdir())


@given(st.lists(st.sampled_from([0.7, 0.8, 0.9]), min_size=5, max_size=5))
def test_no_model_is_ruled_out_that_its_interval_lets_in(widths, accuracies):
    given = {file.name: each for file, each in zip(widths, accuracies, strict=True)}
    rows = opjoule.compare(widths, board="stm32f446", accuracy=given)
    taken = [row for row in rows if row.recommended]
    for row in rows:
        rivals = [r for r in taken if r.accuracy >= row.accuracy and r.latency_s <= row.latency_s]
        assert rivals and (rivals == [row]) == row.recommended
        surely = [
            rival for rival in rivals if rival is not row and rival.name not in row.too_close_to
        ]
        assert row.ruled_out == bool(surely)
