"""Cost models from the user's own campaigns."""

import pandas as pd
import pytest

import opjoule
from opjoule.common.files import sha256_file
from opjoule.graph.tflite.builder import Network
from opjoule.graph.tflite.writer import GraphWriter
from tests.conftest import ROOT
from tests.costs.planted import (
    DEPTHWISE,
    MAC_S,
    POWER_W,
    SMALL,
    STANDARD,
    campaign,
    codes,
    network,
    operators_of,
    true_latency_s,
)

pytestmark = pytest.mark.slow  # nearly every test fits a campaign


@pytest.fixture(scope="module")
def costs(tables, tmp_path_factory):
    return opjoule.fit(campaign(tmp_path_factory.mktemp("rig") / "c", tables, metered=True).folder)


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    """An unmeasured model inside the measured range, and its true latency."""
    path = network(tmp_path_factory.mktemp("new") / "new.tflite", design=11, width=11)
    return path, true_latency_s(operators_of(path))["new"]


def test_latency_and_energy_with_intervals_and_a_breakdown(costs, new):
    path, latency_s = new
    result = opjoule.predict(path, source=costs)
    assert (result.basis, result.warnings) == ("fitted", [])
    assert result.latency_s == pytest.approx(latency_s, rel=0.02)
    assert result.energy_interval_j[0] < POWER_W * latency_s < result.energy_interval_j[1]
    assert result.gross_energy_j == pytest.approx((POWER_W + 2.5) * latency_s, rel=0.02)
    assert sum(result.energy_by_operator_j.values()) == pytest.approx(result.energy_j)
    macs = operators_of(path).query("operator == 'DEPTHWISE_CONV_2D'")["macs"].sum()
    depthwise_s = result.latency_by_operator_s["DEPTHWISE_CONV_2D"]
    assert depthwise_s == pytest.approx(macs * MAC_S["DEPTHWISE_CONV_2D"], rel=0.1)


def test_an_unmeasured_operator_is_named_priced_and_widens_the_interval(costs, new, tmp_path):
    net = Network()
    path = net.write(tmp_path / "m.tflite", net.lstm(net.input(1, 30, 20), 20))
    odd, usual = (opjoule.predict(each, source=costs) for each in (path, new[0]))
    assert odd.warnings[0].fields["operators"] == ["UNIDIRECTIONAL_SEQUENCE_LSTM"]
    assert min(MAC_S.values()) < odd.latency_s / opjoule.profile(path).macs < max(MAC_S.values())
    wide, narrow = (each.latency_interval_s[1] / each.latency_s - 1 for each in (odd, usual))
    assert wide > 3 * narrow


def test_a_known_operator_in_an_unmeasured_form_is_named(costs, tmp_path):
    net = Network()
    path = net.write(tmp_path / "m.tflite", net.depthwise(net.input(1, 9, 9, 2), multiplier=8))
    warning = opjoule.predict(path, source=costs).warnings[0]
    assert warning.fields["operators"] == ["DEPTHWISE_CONV_2D as grouped convolution"]


@pytest.mark.parametrize(
    ("width", "precision", "code"),
    [(2000, "int8", "size"), (1, "int8", "size"), (14, "fp32", "precision")],
)
def test_an_unmeasured_size_or_precision_is_named(costs, tmp_path, width, precision, code):
    result = opjoule.predict(network(tmp_path / "m.tflite", 0, width, precision), source=costs)
    assert result.extrapolated and f"unmeasured_{code}" in codes(result)


def test_a_graph_with_no_operators_costs_an_invocation(costs, tmp_path):
    writer = GraphWriter()
    x = writer.tensor((1,), "int8")
    writer.ports([x], [x])
    assert opjoule.predict(writer.write(tmp_path / "m.tflite"), source=costs).latency_s > 0


def test_invalid_trials_are_ignored_and_no_meter_gives_no_energy(tables, new, tmp_path):
    def spoil(trials):
        trials.loc[::3, ["status", "latency_s"]] = ["invalid", 9.0]
        return trials

    campaign(tmp_path / "c", tables, change_trials=spoil)
    result = opjoule.predict(new[0], source=tmp_path / "c")
    assert (result.latency_s, result.gross_energy_j) == (pytest.approx(new[1], rel=0.02), None)


def test_energy_below_the_detection_limit_is_not_learned_from(tables, new, tmp_path):
    def fade(trials):
        faint = (trials["repetition"] == 1) & (trials["family"] > "design1")
        return trials.assign(net_power_w=trials["net_power_w"].mask(faint, 0.001))

    campaign(tmp_path / "c", (tables[0][:20], tables[1]), metered=True, change_trials=fade)
    result = opjoule.predict(new[0], source=tmp_path / "c")
    assert result.gross_energy_j and result.energy_j is None and "undetected" in codes(result)


def test_three_families_give_no_interval_and_two_no_prediction(tables, new, tmp_path):
    models, operators = tables
    campaign(tmp_path / "three", (models[:12], operators))
    result = opjoule.predict(new[0], source=tmp_path / "three")
    assert (result.latency_interval_s, codes(result)[-1]) == (None, "no_interval")
    with pytest.raises(opjoule.OpjouleError, match="--calibration"):
        opjoule.fit(campaign(tmp_path / "two", (models[:8], operators)).folder)


@pytest.mark.parametrize(
    "damage", [lambda t: t.drop(columns="taps"), lambda t: t.assign(depth="x")]
)
def test_a_damaged_operator_table_is_refused(tables, tmp_path, damage):
    with pytest.raises(opjoule.OpjouleError, match=r"operators\.csv (lacks some|has 'x' in depth)"):
        opjoule.fit(campaign(tmp_path / "c", (tables[0], damage(tables[1]))).folder)


def test_two_versions_of_one_model_both_count(tables, tmp_path):
    models, operators = tables[0][:12], tables[1]
    folders = [tmp_path / "a/c", tmp_path / "b/c"]
    for seed, folder in enumerate(folders):
        digests = [f"{seed if at == 0 else 9}{at:063}" for at in range(12)]
        campaign(folder, (models.assign(sha256=digests), operators), seed=seed, id=f"c{seed}")
    costs = opjoule.fit(folders)
    assert costs.operator_costs.prices["int8"]["latency_s"].models == len(costs.measurements) == 13


@pytest.mark.parametrize("recorded", [True, False])
def test_a_file_is_measured_only_at_the_shape_that_ran(tables, tmp_path, recorded):
    """Campaigns of the first two formats did not record their shapes."""
    net = Network()
    path = net.write(tmp_path / "own.tflite", net.conv(net.input(1, 8, 8, 3), 8))
    ran = [(1, 40, 10, 3)]
    counts = opjoule.profile(path, shapes=ran)
    row = tables[0].iloc[[0]].assign(model="own", macs=counts.macs, sha256=sha256_file(path))
    row = row.assign(shapes="[[1,40,10,3]]") if recorded else row
    steps = pd.DataFrame(counts.operators).assign(model="own", precision="int8")
    others = tables[0][:12].assign(sha256=[f"{at:064}" for at in range(12)])
    campaign(tmp_path / "c", (pd.concat([others, row]), pd.concat([tables[1], steps])))
    bases = [
        opjoule.predict(path, source=tmp_path / "c", shapes=shapes).basis
        for shapes in (ran, [(1, 20, 20, 3)], ())
    ]
    assert bases == ["measured", "fitted", "fitted"]


def test_a_released_campaigns_own_files_are_still_measured():
    folder = ROOT / "tests/fixtures/v1"
    file = folder / "freeze/models/kws_dw_conv_40.int8.tflite"
    assert opjoule.predict(file, source=folder / "campaigns/host").basis == "measured"


def test_a_campaign_on_the_esp32s3_starts_from_its_kernels(tmp_path):
    opjoule.measure([SMALL], rig="sim-esp32s3", out=tmp_path / "c", settings={"repetitions": 2})
    own, other = (opjoule.predict(each, source=tmp_path / "c") for each in (SMALL, DEPTHWISE))
    assert (own.basis, other.basis, other.simulated) == ("measured", "calibrated", True)
    chip = {"board": "esp32s3", "weights_in": "psram"}
    small_s, large_s = (opjoule.predict(each, **chip).latency_s for each in (SMALL, DEPTHWISE))
    assert other.latency_s / own.latency_s == pytest.approx(large_s / small_s)
    assert other.energy_j / own.energy_j == pytest.approx(large_s / small_s)
    named = opjoule.fit(tmp_path / "c", **chip)
    assert opjoule.predict(STANDARD, source=named).simulated
