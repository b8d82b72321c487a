import shutil

import numpy as np
import pytest

from opjoule.common.errors import OpjouleError
from opjoule.graph.calibration import write_calibration_graphs
from opjoule.graph.profile import profile_file
from opjoule.records.campaign import find_campaigns, open_campaign
from opjoule.records.freeze import open_freeze
from tests.bench.freezes import tiny_freeze
from tests.bench.rigs import quick_host, quick_sim, run_freeze

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def host(freeze, tmp_path_factory):
    rig = quick_host(repetitions=3)
    return run_freeze(freeze, rig, tmp_path_factory.mktemp("host"), seed=7)


def test_trials_follow_the_stored_schedule(host):
    schedule = host.manifest.schedule
    assert len({tuple(order) for order in schedule}) > 1
    for repetition, rows in host.trials.groupby("repetition"):
        assert list(rows.model + "." + rows.precision) == schedule[repetition - 1]
        assert list(rows.order) == [1, 2, 3, 4]
    assert host.finished and set(host.trials.status) == {"ok"}


def test_windows_are_long_enough_and_hold_whole_passes(host):
    trials = host.trials
    assert (trials.active_s >= 0.005).all() and (trials.inferences >= 10).all()
    assert (trials.inferences % trials.examples == 0).all()
    assert (trials.examples == np.minimum(trials.inferences, 12)).all()
    assert np.allclose(trials.mean_latency_s * trials.inferences, trials.active_s)
    assert (trials.copy_s > 0).all()
    assert set(zip(trials.runtime, trials.delegate, trials.threads, strict=True)) == {
        ("litert", "xnnpack", 1)
    }


def test_a_rig_without_a_meter_leaves_energy_empty(host):
    assert host.trials[["energy_j", "gross_energy_j", "idle_s", "trace"]].isna().all().all()
    assert host.shams.empty and host.detection_limit_w is None and host.manifest.boundary is None


def test_a_campaign_is_complete_in_itself(host, freeze, tmp_path):
    copy = open_campaign(shutil.copytree(host.folder, tmp_path / "renamed"))
    assert copy.id == host.id == host.folder.name
    assert copy.manifest.freeze_id == freeze.id and copy.manifest.standin
    row = copy.models.set_index(["model", "precision"]).loc["tiny_8", "int8"]
    assert row.macs == profile_file(freeze.folder / "models/tiny_8.int8.tflite").totals["macs"]
    assert row.sha256 == freeze.manifest.sha256["models/tiny_8.int8.tflite"]
    assert copy.operators.macs.sum() == copy.models.macs.sum()
    assert copy.suitability.deployed.all() and len(copy.suitability) == 4


def test_a_finished_campaign_is_never_carried_on(host, freeze, tmp_path):
    earlier = shutil.copytree(host.folder, tmp_path / host.id)
    fresh = run_freeze(freeze, quick_host(repetitions=3), tmp_path)
    assert fresh.folder != earlier and fresh.manifest.schedule != host.manifest.schedule


def test_a_named_folder_that_holds_something_else_is_left_alone(host, freeze, tmp_path):
    (tmp_path / "models.csv").write_text("mine")
    with pytest.raises(OpjouleError, match="holds other files"):
        run_freeze(freeze, quick_host(), tmp_path, 7, in_place=True)
    assert (tmp_path / "models.csv").read_text() == "mine"
    with pytest.raises(OpjouleError, match="holds a campaign whose"):
        run_freeze(freeze, quick_host(), host.folder, 7, in_place=True)


def test_a_later_freeze_leaves_the_unfinished_campaign_intact(freeze, tmp_path, caplog):
    caplog.set_level("INFO")
    with pytest.raises(OpjouleError, match="is full"):
        full = quick_sim(sim={"fault": "full_disk", "fault_trials": [3]})
        run_freeze(freeze, full, tmp_path / "all", 7)
    (first,) = find_campaigns(tmp_path / "all")
    before = (first / "trials.csv").read_bytes()
    later = tiny_freeze(tmp_path / "later", widths=[4])
    assert run_freeze(later, quick_sim(), tmp_path / "all", 7).folder != first
    assert f"Leaving the unfinished {first}" in caplog.text
    assert (first / "trials.csv").read_bytes() == before and not open_campaign(first).finished


def test_a_file_changed_after_the_freeze_is_refused(freeze, tmp_path):
    copy = open_freeze(shutil.copytree(freeze.folder, tmp_path / "freeze"))
    np.save(copy.folder / "banks/cifar10.npy", np.zeros((12, 8, 8, 3), np.float32))
    with pytest.raises(OpjouleError, match=r"cifar10\.npy has changed"):
        run_freeze(copy, quick_host(), tmp_path / "out", 7)
    assert not (tmp_path / "out").exists()


def test_the_freeze_sets_the_thresholds(tmp_path):
    strict = tiny_freeze(tmp_path / "freeze", [4], ["int8"], validity={"max_temperature_c": 40})
    campaign = run_freeze(strict, quick_sim(retries=0), tmp_path / "out", 7)
    assert set(campaign.trials.reason) == {"throttling"}
    assert campaign.manifest.validity["max_temperature_c"] == 40


def test_outputs_are_held_to_the_references_within_the_tolerance(tmp_path):
    def spoil(folder):
        for name, shift in {"4.fp32": 1e-5, "4.int8": 3, "8.fp32": 0.05, "8.int8": 60}.items():
            path = folder / f"references/tiny_{name}.litert.npy"
            outputs = np.load(path)
            np.save(path, (outputs - shift * np.sign(outputs)).astype(outputs.dtype))

    spoilt = tiny_freeze(tmp_path / "freeze", spoil=spoil)
    campaign = run_freeze(spoilt, quick_host(), tmp_path / "out", 7)
    verdicts = campaign.trials.fillna({"reason": "none"}).groupby("model").reason.agg(list)
    assert verdicts.to_dict() == {"tiny_4": ["none"] * 4, "tiny_8": ["wrong_outputs"] * 2}
    assert campaign.trials.query("model == 'tiny_8'").latency_s.isna().all()
    assert set(campaign.suitability.query("not deployed").model) == {"tiny_8"}


def test_calibration_graphs_join_at_the_rigs_precisions(freeze, tmp_path):
    rig = quick_host(calibration=True, precisions=["int8"], repetitions=1, window_s=1e-3)
    campaign = run_freeze(freeze, rig, tmp_path / "out", 7)
    graphs = {g.model for g in write_calibration_graphs(tmp_path) if g.precision == "int8"}
    assert set(campaign.models.query("role == 'calibration'").model) == graphs
    assert set(campaign.trials.query("status == 'ok'").model) == graphs | {"tiny_4", "tiny_8"}
