import json
import re

import numpy as np
import pytest

import opjoule
from opjoule.cli import main
from opjoule.common.errors import OpjouleError
from opjoule.costs import boards, saved
from opjoule.costs.shipped import fit_boards
from opjoule.graph.tflite.builder import Network
from opjoule.published import tables
from opjoule.published.architectures import imagenet_architectures
from opjoule.published.rebuild import write_graph
from tests.conftest import ROOT

SMALL = ROOT / "examples/keywords/small.tflite"
FIXTURE = ROOT / "tests/fixtures/v2/costs.json"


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
    elif isinstance(fresh, list) and fresh and isinstance(fresh[0], float):
        assert fresh == pytest.approx(shipped, abs=1e-3 * max(fresh) + 1e-20), where
    elif isinstance(fresh, float):
        assert fresh == pytest.approx(shipped, rel=1e-3, abs=1e-6), where
    else:
        assert fresh == shipped, where


def test_the_shipped_boards_are_what_the_fit_gives_today(tmp_path):
    fresh = {}
    for model in fit_boards():
        saved.save(model, tmp_path / "board.json")
        fresh[model.rig] = json.loads((tmp_path / "board.json").read_text())
    assert set(fresh) == set(boards.board_names())
    for name, content in fresh.items():
        shipped = json.loads((boards.FOLDER / f"{name}.json").read_text())
        assert_alike(content, shipped, f"stale, so run `opjoule boards --rebuild`: {name}")


def test_the_pi_gives_what_krai_measured_and_says_whose_it_is(mobilenets):
    for path, energy_j in mobilenets.items():
        result = opjoule.predict(path, board="pi4")
        low, high = result.gross_energy_interval_j
        assert low < energy_j < high < 1.5 * low
        assert (result.extrapolated, result.warnings, result.energy_j) == (False, [], None)
    assert (result.measured_by, result.campaign) == ("Krai", tables.FIRST_RIG)
    assert "ruy" in result.runtime and "wall" in result.boundary and "not verified" in result.credit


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


def test_one_measurement_scales_the_energy_and_not_the_latency(mobilenets, capsys):
    first, second = mobilenets
    plain = opjoule.predict(second, board="pi4")
    twice_mj = 2e3 * opjoule.predict(first, board="pi4").gross_energy_j
    flags = ["--board", "PI4", "--scale-by", f"{first}={twice_mj} mJ", "--json"]
    assert main(["predict", str(second), *flags]) == 0
    (scaled,) = json.loads(capsys.readouterr().out)
    assert scaled["gross_energy_j"] == pytest.approx(2 * plain.gross_energy_j)
    assert scaled["latency_s"] == plain.latency_s and "by 2 for int8" in scaled["cautions"][-1]


def test_a_microcontroller_is_coarse_and_says_so():
    result = opjoule.predict(SMALL, board="stm32u575")
    per_mac_j = (
        tables.tiny_results().query("rig == 'NUCLEO_U575ZI_Q_v1.2'").eval("gross_energy_j / macs")
    )
    expected_j = np.exp(np.log(per_mac_j).mean()) * opjoule.profile(SMALL).macs
    assert result.gross_energy_j == pytest.approx(expected_j, rel=1e-4)
    assert result.gross_energy_interval_j[1] > 1.5 * expected_j and "coarse" in result.cautions[0]


def test_an_unmeasured_precision_is_said_aloud(tmp_path):
    net = Network("fp32")
    path = net.write(tmp_path / "m.tflite", net.dense(net.input(1, 640), 640))
    result = opjoule.predict(path, board="stm32u575")
    assert result.extrapolated and any("no costs for fp32" in each for each in result.warnings)
    low_j, high_j = result.gross_energy_interval_j  # floats can take several times as long
    assert low_j < result.gross_energy_j / 3 and high_j > 3 * result.gross_energy_j


def test_a_doubtful_measurement_passes_its_doubt_on(mobilenets):
    (known, energy_j), (other, _) = mobilenets.items()
    sure, unsure = (
        opjoule.predict(other, board="pi4", scale_by=pair)
        for pair in ({known: energy_j}, {SMALL: 2.0})
    )
    assert sure.gross_energy_interval_j[1] < 1.3 * sure.gross_energy_j
    assert unsure.gross_energy_interval_j[1] > 2 * unsure.gross_energy_j
    assert "is in joules" in unsure.cautions[-1] and "is in joules" not in sure.cautions[-1]


def test_the_shipped_files_pass_the_checks_that_their_loader_skips():
    for name in boards.board_names():
        assert boards.shipped_board(name) == saved.load(boards.FOLDER / f"{name}.json")


def test_a_graph_with_no_priced_work_is_not_free(tmp_path):
    net = Network()
    path = net.write(tmp_path / "m.tflite", net.pool(net.input(1, 8, 8, 8)))
    with pytest.raises(OpjouleError, match="none of the work"):
        opjoule.predict(path, board="stm32u575")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--board", "pi9"], "The boards are pi4, .*stm32u575"),
        (["--board", "gap9"], "gets no estimate. It is an accelerator"),
        (["--board", "pi4", "--scale-by", f"{SMALL}=1,5"], "write MODEL=JOULES"),
        (["--board", "pi4", "--scale-by", f"{SMALL}=0"], "above zero"),
    ],
)
def test_mistakes_get_a_message(capsys, flags, words):
    assert main(["predict", str(SMALL), *flags]) == 1
    assert re.search(words, capsys.readouterr().err)


def test_boards_lists_credit_range_and_error(capsys):
    assert main(["boards", "--json"]) == 0
    listed = {each["name"]: each for each in json.loads(capsys.readouterr().out)}
    pi = listed["pi4"]
    assert pi["measured_macs"][0] == 11_935_408 and max(pi["left_out_error"].values()) < 0.08
    assert listed["odroid-n2plus-armnn-opencl"]["fits_badly"] and not pi["fits_badly"]
    assert main(["boards"]) == 0
    assert set(listed) <= set(capsys.readouterr().out.split())


def test_a_board_needs_no_heavy_library(opjoule):
    done = opjoule("predict", SMALL, "--board", "pi4", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "extrapolated" in done.stdout and "Krai" in done.stdout
    assert not {"pandas", "scipy", "pydantic"} & set(re.findall(r"\| +(\w+)", done.stderr))


def test_the_first_saved_format_still_opens(mobilenets):
    path, energy_j = next(iter(mobilenets.items()))
    assert opjoule.predict(path, source=FIXTURE).gross_energy_j == pytest.approx(energy_j, rel=0.15)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format_version": 1', '"format_version": 2', "Upgrade opjoule"),
        ('"by_tile": [', '"by_tile": [-1, ', "damaged"),
        ('"models": ', '"models": "many", "x": ', "damaged .*models"),
        ('"format": "opjoule', '"format": "other', "not a cost model"),
        ("}\n", "", "damaged"),
    ],
)
def test_a_newer_or_damaged_cost_model_is_refused(tmp_path, old, new, words):
    (tmp_path / "costs.json").write_text(FIXTURE.read_text().replace(old, new))
    with pytest.raises(OpjouleError, match=words):
        opjoule.predict(SMALL, source=tmp_path / "costs.json")
