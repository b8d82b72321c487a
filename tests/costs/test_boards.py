"""The boards that ship, and the Linux boards' predictions."""

import json
import re

import numpy as np
import pytest

import opjoule
from opjoule.api.sources import cost_model
from opjoule.cli import main
from opjoule.costs import saved
from opjoule.costs.model import CostModel
from opjoule.costs.operator_costs import OperatorCosts
from opjoule.costs.shipped import refitted
from opjoule.graph.file import ModelFile
from opjoule.graph.tflite.builder import Network
from opjoule.published import tables
from opjoule.published.architectures import imagenet_architectures
from opjoule.published.rebuild import write_graph
from tests.costs.planted import DEPTHWISE, SMALL, STANDARD, codes, ratio_of
from tests.graph.graphs import one_operator


@pytest.fixture(scope="module")
def mobilenets(tmp_path_factory):
    """Two measured architectures, and the energy that each took on Krai's Pi 4."""
    folder, results = tmp_path_factory.mktemp("nets"), tables.board_results()
    results = results.query("rig == @tables.FIRST_RIG and precision == 'int8'").set_index("model")
    return {
        write_graph(each, "int8", folder / each.model): results["gross_energy_j"][each.model]
        for each in imagenet_architectures()
        if each.model in ("mobilenet-v1-0.25-128", "mobilenet-v2-0.5-160")
    }


def assert_alike(fresh, shipped, where):
    if isinstance(fresh, dict):
        assert list(fresh) == list(shipped), where
        for key in fresh:
            assert_alike(fresh[key], shipped[key], f"{where}/{key}")
    elif isinstance(fresh, list) and fresh and all(isinstance(each, float) for each in fresh):
        assert fresh == pytest.approx(shipped, abs=1e-3 * max(map(abs, fresh)) + 1e-20), where
    elif isinstance(fresh, list):
        assert_alike(dict(enumerate(fresh)), dict(enumerate(shipped)), where)
    elif isinstance(fresh, float):
        assert fresh == pytest.approx(shipped, rel=1e-3, abs=1e-6), where
    else:
        assert fresh == shipped, where


@pytest.mark.slow
def test_the_shipped_boards_are_what_the_fit_gives_today(tmp_path):
    for name in saved.board_names():
        saved.save(refitted(saved.shipped_board(name)), tmp_path / "fresh.json")
        files = (tmp_path / "fresh.json", saved.BOARDS / f"{name}.json")
        fresh, shipped = (json.loads(file.read_bytes()) for file in files)
        assert shipped["board"]["name"] == name
        assert_alike(fresh, shipped, f"stale, so run `opjoule boards --rebuild`: {name}")


def test_a_new_board_is_one_file(tmp_path, monkeypatch):
    board = {"name": "mine", "device": {"runtime": "cmsis-nn", "core": "cortex-m4"}}
    board |= {"clock_hz": 48e6, "power": {"watts": 0.01}}
    content = {"format": saved.FORMAT, "format_version": 2, "board": board, "kernel_costs": {}}
    (tmp_path / "mine.json").write_text(json.dumps(content))
    monkeypatch.setattr(saved, "BOARDS", tmp_path)
    assert [each.name for each in opjoule.boards()] == ["mine"]
    result = opjoule.predict(SMALL, board="mine")
    assert result.gross_energy_j == pytest.approx(0.01 * result.cycles / 48e6)


def test_the_pi_gives_what_krai_measured_and_says_whose_it_is(mobilenets):
    for path, energy_j in mobilenets.items():
        result = opjoule.predict(path, board="pi4")
        low, high = result.gross_energy_interval_j
        assert low < energy_j < high < 1.5 * low
        assert (result.extrapolated, result.warnings, result.energy_j) == (False, [], None)
    assert (result.basis, result.measured_by, result.cycles) == ("fitted", "Krai", None)
    assert "wall" in result.boundary and "trademarks" in result.credit
    assert result.basis_note.endswith("Result not verified by MLCommons Association.")


def test_the_interval_widens_below_the_measured_range(tmp_path):
    def predicted(side):
        net = Network()
        x = net.conv(net.input(1, side, side, 3), 32, stride=2)
        for width in (64, 128, 256, 512):
            x = net.conv(net.depthwise(x, stride=2), width, kernel=1)
        return opjoule.predict(net.write(tmp_path / "m", net.conv(x, 1000, 1)), board="pi4")

    results = [predicted(side) for side in (224, 48, 16)]
    assert [each.extrapolated for each in results] == [False, True, True]
    factors = [each.gross_energy_interval_j[1] / each.gross_energy_j for each in results]
    assert np.all(np.diff(factors) > 0.1)


def test_two_models_that_are_extrapolated_alike_have_a_narrower_ratio():
    own = opjoule.predict(STANDARD, board="pi4").gross_energy_interval_j
    low, high = ratio_of(STANDARD, SMALL, "gross_energy_j", board="pi4").interval
    assert 1.2 < high / low < 0.6 * own[1] / own[0]


@pytest.mark.parametrize(("unit", "factors"), [("mJ", (1, 2)), ("ms", (2, 2))])
def test_an_energy_scales_energy_and_a_latency_scales_both(mobilenets, unit, factors):
    first, second = mobilenets
    known, plain = (opjoule.predict(each, board="pi4") for each in mobilenets)
    twice = 2e3 * (known.gross_energy_j if unit == "mJ" else known.latency_s)
    scaled = opjoule.predict(second, board="PI4", scale_by={first: f"{twice} {unit}"})
    ratios = scaled.latency_s / plain.latency_s, scaled.gross_energy_j / plain.gross_energy_j
    assert ratios == pytest.approx(factors)


def test_a_doubtful_measurement_passes_its_doubt_on_but_not_to_a_ratio(mobilenets):
    (known, energy_j), (other, _) = mobilenets.items()
    sure, unsure = (
        opjoule.predict(other, board="pi4", scale_by=pair)
        for pair in ({known: energy_j}, {SMALL: 0.002})
    )
    assert sure.gross_energy_interval_j[1] < 1.3 * sure.gross_energy_j
    assert unsure.gross_energy_interval_j[1] > 2 * unsure.gross_energy_j
    plain, scaled = (
        ratio_of(known, other, "gross_energy_j", board="pi4", scale_by=pairs)
        for pairs in ({}, {SMALL: 0.002})
    )
    assert scaled.interval == pytest.approx(plain.interval)


def test_operators_that_name_or_move_data_pay_no_operators_price(tmp_path):
    def latency_s(moves):
        net = Network()
        x = net.input(1, 32)
        for _ in range(moves):
            x = net.transpose(net.reshape(net.concatenate(x), 1, 32), 0, 1)
        return opjoule.predict(net.write(tmp_path / "m", net.dense(x, 8)), board="pi4").latency_s

    pi = saved.shipped_board("pi4").operator_costs.prices["int8"]["latency_s"]
    assert 0 < latency_s(20) - latency_s(0) < sum(pi.prices["any"]["operators"].by_tile)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_tiny_model_does_not_pay_the_fixed_cost_of_imagenet_models(tmp_path, precision):
    net = Network(precision)
    path = net.write(tmp_path / "m", net.dense(net.input(1, 32), 8))
    tiny, larger = (opjoule.predict(each, board="pi4") for each in (path, SMALL))
    fixed = saved.shipped_board("pi4").operator_costs.prices[precision]["latency_s"].prices["any"]
    assert sum(tiny.latency_by_operator_s.values()) == pytest.approx(tiny.latency_s)
    assert tiny.latency_s < larger.latency_s / 50
    assert tiny.latency_interval_s[1] > sum(fixed["invocations"].by_tile)


def test_a_model_that_plainly_outgrows_the_board_draws_a_warning(tmp_path):
    net = Network()
    path = net.write(tmp_path / "m", net.conv(net.input(1, 128, 128, 3), 8))
    assert "too_large" in codes(opjoule.predict(path, board="stm32f446"))
    assert "too_large" not in codes(opjoule.predict(path, board="stm32h753"))


def test_a_precision_with_no_price_is_incomplete():
    pi = saved.shipped_board("pi4")
    costs = CostModel(pi.board, OperatorCosts({"fp32": pi.operator_costs.prices["fp32"]}))
    result = opjoule.predict(SMALL, source=costs)
    assert result.incomplete and "unmeasured_precision" in codes(result)
    assert result.latency_interval_s[1] > 3 * result.latency_s


@pytest.mark.parametrize("board", ["pi4", "esp32s3", "stm32u575"])
def test_a_custom_operator_gives_no_figure(tmp_path, board):
    path = one_operator("ethos-u", [(1, 4)], (1, 4)).write(tmp_path / "m.tflite")
    with pytest.raises(opjoule.OpjouleError, match=r"no figure.*ethos-u"):
        opjoule.predict(path, board=board)


@pytest.mark.slow
def test_an_open_size_needs_a_shape_which_the_scale_takes_too(reference_data, tmp_path, caplog):
    caplog.set_level("INFO", "opjoule")
    cases = reference_data.parent / "cases/graphs"
    file, fixed, shapes = cases / "open_size.tflite", cases / "fixed_size.tflite", [(1, 96, 96, 3)]
    with pytest.raises(opjoule.OpjouleError, match="--shape"):
        opjoule.predict(file, board="pi4")
    scaled = opjoule.predict(file, board="pi4", shapes=shapes, scale_by={file: 0.03})
    assert scaled.gross_energy_j == pytest.approx(0.03)
    # Another file of a fixed size was measured at that size.
    twice = {fixed: 2 * opjoule.predict(fixed, board="pi4").gross_energy_j}
    plain, scaled = (
        opjoule.predict(file, board="pi4", shapes=shapes, scale_by=pair) for pair in ({}, twice)
    )
    assert scaled.gross_energy_j == pytest.approx(2 * plain.gross_energy_j)
    (tmp_path / "t.csv").write_text(f"file,gross_energy_mj\n{file},30\n")
    costs = opjoule.fit(tmp_path / "t.csv", board="pi4", shapes=shapes)
    assert opjoule.predict(file, source=costs, shapes=shapes).gross_energy_j == pytest.approx(0.03)
    assert "--shape" not in caplog.text


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--board esp32-s3", "nearest (is|are) esp32s3"),
        ("--board STM32L4", "stm32l4r5, stm32l4r5-tflm"),
        ("--board rp2040", "nearest (is|are) pico"),
        ("--board gap9", "gets no estimate. It is an accelerator"),
        ("--board pi4 --board pico", "opjoule compare"),
        ("--board cortex-m4", "bare core.*--clock-mhz"),
        ("--board cortex-m4 --clock-mhz 80000000", "in MHz"),
        ("--board pico --clock-mhz 1330", "far above the 133 MHz"),
        ("--board pico --power-w 50", "in watts"),
        ("--board pico --power-w 0", "in watts"),
        ("--board pico --weights-in psram", "flash or ram"),
        ("--board pi4 --clock-mhz 1500", "takes no --clock-mhz"),
        ("--board pi4 --scale-by MODEL", "write it as in"),
        ("--board pi4 --scale-by MODEL=1,5", "MODEL=182ms"),
        ("--board pi4 --scale-by MODEL=0", "above zero"),
        ("--board pi4 --scale-by MODEL=2", "over 10 times"),
        ("--board esp32s3 --scale-by MODEL=12s", "over 10 times"),
        ("--board pico --scale-by MODEL=39", "over 10 times"),
        ("--board pico --scale-by lost.tflite=1ms", "lost.tflite does not exist"),
    ],
)
def test_mistakes_get_a_message(capsys, flags, words):
    arguments = [each.replace("MODEL", str(SMALL)) for each in flags.split()]
    assert main(["predict", str(SMALL), *arguments]) == 1
    assert re.search(words, capsys.readouterr().err)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"source": 3},
        {"source": "lost.json"},
        {"board": "pico", "clock_mhz": "fast"},
        {"board": "pico", "weights_in": "disk"},
        {"board": "pico", "scale_by": 0.1},
        {"board": "pico", "scale_by": {SMALL: None}},
        {"board": "pico", "scale_by": {SMALL: float("nan")}},
    ],
)
def test_a_programs_mistakes_raise_our_error(arguments):
    with pytest.raises(opjoule.OpjouleError):
        opjoule.predict(SMALL, **arguments)


def test_a_file_is_measured_only_at_the_signature_that_ran(reference_data):
    file = reference_data / "tflite/mediapipe_two_signatures.tflite"
    first, second = opjoule.profile(file).signatures
    ran = {file: f"{opjoule.predict(file, board='pi4', signature=second).latency_s}s"}
    costs = cost_model("pi4", scale_by=ran, models=[ModelFile(file, second)])
    bases = [opjoule.predict(file, source=costs, signature=each).basis for each in (first, second)]
    assert bases == ["fitted", "measured"]


def test_content_is_taken_in_any_container():
    content = bytearray(SMALL.read_bytes())
    result = opjoule.predict(content, board="pico", scale_by=[(memoryview(content), "0.3 s")])
    assert (result.basis, result.latency_s) == ("measured", pytest.approx(0.3))


def test_boards_keeps_variants_and_accelerators_behind_a_flag(capsys):
    plain, every = (
        {each.name: each for each in opjoule.boards(all=all_)} for all_ in (False, True)
    )
    assert {"pi4-armnn", "gap9"} <= every.keys() - plain.keys()
    pi, chip = plain["pi4"], plain["rx65n"]
    assert pi.measured_macs[0] == 11_935_408 and max(pi.left_out_error.values()) < 0.08
    assert every["odroid-n2plus-armnn-opencl"].fits_badly and not pi.fits_badly
    assert (pi.ram_bytes, plain["agx-orin"].ram_bytes) == (8 * 2**30, 32 * 2**30)
    assert (chip.core, chip.clock_hz, chip.largest_block_bytes) == ("rxv2", 120e6, 393_216)
    assert plain["esp32s3"].left_out_error == {"int8": None}  # that rig had other settings
    assert main(["boards", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == [vars(each) for each in every.values()]
    for flags, listed in (([], plain), (["--all", "--verbose"], every)):
        assert main(["boards", *flags]) == 0
        lines = capsys.readouterr().out.partition("\n\n")[0].splitlines()[1:]
        assert [line.split()[0] for line in lines] == list(listed)


@pytest.mark.slow
def test_a_board_needs_no_heavy_library(opjoule):
    done = opjoule("predict", DEPTHWISE, "--board", "esp32s3", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "by Malik and Ahmad" in " ".join(done.stdout.split())
    assert not {"pandas", "scipy"} & set(re.findall(r"\| +(\w+)", done.stderr))
