"""Saved cost models of every format. The fixtures are never made again."""

import pytest

import opjoule
from tests.conftest import ROOT
from tests.costs.planted import DEPTHWISE, SMALL, STANDARD

FIXTURES = ROOT / "tests/fixtures"
FIRST, FIRST_CHIP = FIXTURES / "v2/costs.json", FIXTURES / "v2/costs-stm32u575.json"
FITTED, CALIBRATED = FIXTURES / "v3/costs-fitted.json", FIXTURES / "v3/costs-calibrated.json"


@pytest.mark.parametrize(
    ("file", "latency_s", "interval_s"),
    [
        (FIRST, 0.000409186, [0.000194877, 0.000859173]),
        (FIRST_CHIP, 0.0321745, [0.0177021, 0.0584786]),
        (FITTED, 0.00317861, [0.00279619, 0.00361333]),
    ],
)
def test_a_saved_fit_gives_the_figures_that_it_gave(file, latency_s, interval_s):
    result = opjoule.predict(STANDARD, source=file)
    assert result.latency_s == pytest.approx(latency_s, rel=1e-5)
    assert result.latency_interval_s == pytest.approx(interval_s, rel=1e-5)


def test_the_first_format_keeps_its_credit_and_memory():
    result, (row,) = (
        opjoule.predict(SMALL, source=FIRST_CHIP),
        opjoule.compare(SMALL, source=FIRST_CHIP),
    )
    assert (result.rig, result.measured_by) == ("stm32u575", "STMicroelectronics")
    assert result.credit.count("not verified") == 1 and row.ram_bytes < 786_432


def test_a_saved_calibration_keeps_its_readings_and_its_scale():
    own, other = (opjoule.predict(each, source=CALIBRATED) for each in (DEPTHWISE, STANDARD))
    assert (own.basis, own.latency_s, own.gross_energy_j) == ("measured", 0.3, 0.009)
    assert (other.basis, other.clock_hz) == ("calibrated", 80e6)
    assert other.latency_s == pytest.approx(0.198, rel=0.05)  # the kernels' prices may be refitted


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        (FIRST, '"format_version": 1', '"format_version": 3', "Upgrade opjoule"),
        (FIRST, '"by_tile": [', '"by_tile": [-1, ', "damaged"),
        (FIRST, '"models": ', '"models": "many", "x": ', "damaged .*models"),
        (FIRST, '"costs": ', '"other": ', "damaged"),
        (FIRST, '"memory": ', '"memory": 3, "x": ', "damaged"),
        (FIRST, '"format": "opjoule', '"format": "other', "not a cost model"),
        (FIRST, "}\n", "", "damaged"),
        (FITTED, '"latency_s"', '"speed"', "damaged"),
        (CALIBRATED, '"board": 1', '"board": -1', "damaged"),
        (CALIBRATED, '"covariance": [', '"covariance": [[1], ', "damaged"),
        (CALIBRATED, '"clock_hz": 8', '"clock_hz": -8', "damaged"),
        (CALIBRATED, "[0.3, null]", "[0, null]", "damaged"),
        (CALIBRATED, '"core": "cortex-m4"', '"core": "esp32s3"', "no model of the kernels"),
    ],
)
def test_a_newer_or_damaged_cost_model_is_refused(tmp_path, file, old, new, words):
    (tmp_path / "costs.json").write_text(file.read_text().replace(old, new))
    with pytest.raises(opjoule.OpjouleError, match=words):
        opjoule.predict(SMALL, source=tmp_path / "costs.json")
