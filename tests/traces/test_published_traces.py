"""Traces that others measured, against the results that their own tools printed."""

import json
import re
import shutil

import pandas as pd
import pytest

from opjoule.api.integrating import integrate
from opjoule.common.errors import OpjouleError

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "name",
    [
        "v1.2_stm32l4r5_kws/trace1-energy.bin",
        "v1.2_stm32u575_ic/trace1-energy.bin",
        "esp32s3_kws/results.json",
    ],
)
def test_every_window_and_the_median_match_the_runner(reference_data, name):
    path = reference_data / "energy" / "traces" / name
    printed = path.with_name("results.txt").read_text()
    totals_uj = re.findall(r"Energy +: +(\S+) uJ", printed)
    median_uj = re.search(r"Median energy cost is (\S+)", printed)[1]

    summary = integrate(path)

    expected_j = [
        None if total == "nan" else pytest.approx(float(total) / 1e6, rel=1e-3)
        for total in totals_uj
    ]
    assert [window.total_j for window in summary.windows] == expected_j
    assert summary.gross_energy_j == pytest.approx(float(median_uj) / 1e6, rel=1e-3)
    assert len(summary.warnings) == totals_uj.count("nan")


@pytest.mark.parametrize("name", ["idle_measurements.csv", "scen1_1.csv"])
def test_joulescope_matches_its_own_accumulator_at_every_row(reference_data, name):
    path = reference_data / "energy" / "traces" / "pi3_joulescope" / name
    rows = pd.read_csv(path)[1:]
    summary = integrate(path, window=[(0, end_s) for end_s in rows["#time"]])
    totals_j = [window.total_j for window in summary.windows]
    assert totals_j == pytest.approx(rows["energy"].tolist(), rel=1e-3)


@pytest.mark.parametrize(
    ("name", "inferences"), [("v1.2_stm32l4r5_kws", 300), ("v1.2_stm32u575_ic", 100)]
)
def test_auto_agrees_with_marks_that_it_does_not_see(reference_data, tmp_path, name, inferences):
    path = reference_data / "energy" / "traces" / name / "trace1-energy.bin"
    found = integrate(shutil.copy(path, tmp_path), auto=True, inferences=inferences)
    assert found.gross_energy_j == pytest.approx(integrate(path).gross_energy_j, rel=0.02)


def test_auto_cannot_tell_where_a_board_has_three_levels(reference_data):
    with pytest.raises(OpjouleError, match="cannot tell"):
        integrate(reference_data / "energy/traces/esp32s3_kws/results.json", auto=True)


def test_auto_gives_no_median_where_warm_up_runs_join_the_bursts(reference_data, tmp_path):
    trials = json.loads((reference_data / "energy/traces/esp32s3_kws/results.json").read_text())
    (path := tmp_path / "results.json").write_text(json.dumps(trials[1:]))
    found = integrate(path, auto=True, inferences=300)
    assert found.gross_energy_j is None
    assert "no_median" in [each.code for each in found.warnings]
