import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opjoule.common.errors import OpjouleError
from opjoule.records.campaign import find_campaigns, open_campaign
from opjoule.records.traces import as_stored
from tests.bench.freezes import tiny_freeze
from tests.bench.rigs import quick_sim, run_freeze


@pytest.fixture(scope="module")
def freeze(tmp_path_factory):
    return tiny_freeze(tmp_path_factory.mktemp("freeze"), [4])


@pytest.fixture(scope="module")
def original(freeze, tmp_path_factory):
    return run_freeze(freeze, quick_sim(), tmp_path_factory.mktemp("campaign"), 1).folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "local/copy")


def test_campaigns_are_found_at_any_depth_but_not_half_copied(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "local/.partial-copy")
    assert find_campaigns(tmp_path) == find_campaigns(folder) == [folder]
    assert find_campaigns(tmp_path / "absent") == []
    with pytest.raises(OpjouleError, match="is not a campaign"):
        open_campaign(tmp_path)


def test_a_newer_format_is_refused(folder):
    path = folder / "campaign.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 3}))
    with pytest.raises(OpjouleError, match="Upgrade opjoule"):
        open_campaign(folder)


def test_damage_is_named(folder):
    campaign = open_campaign(folder)
    trace = folder / "traces" / campaign.trials.trace[0]
    trace.write_bytes(trace.read_bytes()[:-30])
    with pytest.raises(OpjouleError, match=f"{trace.name} cannot be read"):
        campaign.read_trace(trace.name)
    (folder / "models.csv").unlink()
    with pytest.raises(OpjouleError, match=r"models\.csv is missing"):
        len(campaign.models)
    (folder / "trials.csv").write_text((folder / "trials.csv").read_text().replace(",", ";"))
    with pytest.raises(OpjouleError, match=r"trials\.csv has no column repetition"):
        len(open_campaign(folder).trials)


@pytest.mark.parametrize(
    ("table", "column", "text", "words"),
    [
        ("trials", "net_power_w", "n/a", "'n/a' in net_power_w, row 3, where a number"),
        ("trials", "latency_s", "0,5", "'0,5' in latency_s"),
        ("trials", "energy_j", "inf", "'inf' in energy_j"),
        ("trials", "status", "", "nothing in status"),
        ("shams", "net_power_w", "#VALUE!", "'#VALUE!' in net_power_w"),
        ("models", "macs", "1,234", "'1,234' in macs"),
        ("suitability", "deployed", "WAHR", "'WAHR' in deployed"),
    ],
)
def test_a_cell_of_the_wrong_kind_is_named(folder, table, column, text, words):
    cells = pd.read_csv(folder / f"{table}.csv", dtype=str)
    cells.loc[1, column] = text
    cells.to_csv(folder / f"{table}.csv", index=False)
    with pytest.raises(OpjouleError, match=rf"{table}\.csv has {words}"):
        getattr(open_campaign(folder), table)


@pytest.mark.slow
def test_a_campaign_that_a_spreadsheet_saved_reads_the_same_and_resumes(freeze, tmp_path):
    with pytest.raises(OpjouleError, match="is full"):
        full = quick_sim(sim={"fault": "full_disk", "fault_trials": [3]})
        run_freeze(freeze, full, tmp_path, 1, in_place=True)
    before = open_campaign(tmp_path).trials
    for path in tmp_path.glob("*.csv"):
        cells = pd.read_csv(path, dtype=str).replace({"True": "TRUE", "False": "FALSE"})
        cells.insert(0, "my notes", "")
        text = cells.to_csv(index=False, lineterminator="\r\n") + "," * (cells.shape[1] - 1)
        path.write_text(text, "utf-8-sig")
    after = open_campaign(tmp_path).trials[list(before)]
    pd.testing.assert_frame_equal(after, before, check_dtype=False)
    assert after.repetition.dtype.kind == "i" and after.simulated.dtype.kind == "b"
    trials = run_freeze(freeze, quick_sim(), tmp_path, 1, in_place=True).trials
    assert list(trials.status) == ["ok"] * 4 and trials.energy_j[0] == before.energy_j[0]


@given(st.lists(st.floats(0, 100), min_size=1, max_size=200))
def test_stored_times_gather_no_error(steps_s):
    time_s = np.cumsum(steps_s)
    stored = as_stored({"time_s": time_s, "raw": np.full(len(time_s), 2**40 + 1)})
    assert stored["time_s"] == pytest.approx(time_s, abs=6e-7) and set(stored["raw"]) == {2**40 + 1}
