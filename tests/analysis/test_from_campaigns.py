import shutil

import numpy as np
import pandas as pd
import pytest

from opjoule.analysis.findings import analyse
from opjoule.analysis.from_campaigns import gather
from opjoule.analysis.settings import AnalysisSettings
from opjoule.common.errors import OpjouleError
from opjoule.records.campaign import open_campaign, open_campaigns
from tests.analysis.campaigns import digest, write_campaign, write_freeze
from tests.analysis.corpus import corpus

FEW = corpus().query("family in ['std_conv', 'kws_std_conv']")


def measured(*campaigns, freeze=None):
    return gather(campaigns, freeze, simulated=False)


def codes(evidence):
    return [note.code for note in evidence.notes]


def trials_by_rig(evidence):
    return evidence.trials.groupby("rig").size().to_dict()


def test_campaigns_of_one_rig_and_machine_pool_into_the_same_models(tmp_path):
    evidence = measured(
        write_campaign(tmp_path / "a", FEW),
        write_campaign(tmp_path / "b", FEW, seed=1, repetitions=2, departures={"repetitions": 2}),
    )
    assert evidence.values("latency_s")["trials"].tolist() == [7] * 11


PI = {"target": "litert", "frequency_hz": 1.8e9, "machine": "one"}


@pytest.mark.parametrize(
    ("other", "labels"),
    [
        ({"identity": PI | {"frequency_hz": 6e8}}, ["pi4, 0.6 GHz", "pi4, 1.8 GHz"]),
        ({"identity": PI | {"machine": "two"}}, ["pi4, machine one", "pi4, machine two"]),
        ({"latency_method": "steady"}, ["pi4, mean timing", "pi4, steady timing"]),
        ({"boundary": "reworded", "departures": {"cooling": "Fan"}}, ["pi4"]),
    ],
)
def test_rigs_pool_by_their_identity_and_are_labelled_by_its_difference(tmp_path, other, labels):
    usual = {"rig": "pi4", "identity": PI}
    evidence = measured(
        write_campaign(tmp_path / "a", FEW, **usual),
        write_campaign(tmp_path / "b", FEW, **usual | other),
    )
    assert trials_by_rig(evidence) == dict.fromkeys(labels, 110 // len(labels))
    assert ("analysed_apart" in codes(evidence)) == (len(labels) > 1)


@pytest.mark.slow
def test_the_findings_name_the_steady_method(tmp_path):
    found = analyse(measured(write_campaign(tmp_path / "a", FEW, latency_method="steady")))
    assert found.strata[0].latency_method == "steady"


def test_a_copy_of_a_campaign_counts_once_and_the_fuller_one_is_used(tmp_path):
    whole = write_campaign(tmp_path / "a", FEW)
    copy = open_campaign(shutil.copytree(whole.folder, tmp_path / "copy"))
    early = write_campaign(tmp_path / "early", FEW, id="a", repetitions=1, finished_utc=None)
    assert trials_by_rig(measured(whole, copy, early)) == {"host": 55}
    assert codes(measured(early)) == ["unfinished"]


def test_simulated_and_measured_campaigns_never_meet(tmp_path):
    both = [
        write_campaign(tmp_path / "a", FEW),
        write_campaign(tmp_path / "b", FEW, rig="sim-pi4", simulated=True),
    ]
    assert trials_by_rig(gather(both, None, simulated=False)) == {"host": 55}
    assert trials_by_rig(gather(both, None, simulated=True)) == {"sim-pi4": 55}


def test_after_a_new_freeze_only_unchanged_files_and_banks_count(tmp_path):
    old = FEW.assign(
        sha256=(FEW["model"] + ".int8").replace("std_conv_16.int8", "retrained").map(digest),
        bank_sha256=FEW["task"].replace("speech_commands", "other clips").map(digest),
    )
    freeze = write_freeze(tmp_path / "freeze", FEW.query("model != 'std_conv_40'"))
    evidence = measured(write_campaign(tmp_path / "a", old), freeze=freeze)
    assert set(evidence.trials["model"]) == {f"std_conv_{w}" for w in (20, 24, 28, 32, 36)}
    reasons = {each.what: (each.rows, each.reason) for each in evidence.left_out}
    assert len(reasons) == 6
    assert reasons["std_conv_16 (int8)"] == (5, "its file differs from that of the freeze")
    assert reasons["std_conv_40 (int8)"] == (5, "it is not in the freeze")
    assert "input bank differs" in reasons["kws_std_conv_20 (int8)"][1]


def test_without_a_freeze_two_files_of_one_name_are_never_averaged(tmp_path):
    old = write_campaign(tmp_path / "old", FEW.assign(sha256=digest("before")))
    evidence = measured(write_campaign(tmp_path / "new", FEW, seed=1), old)
    assert set(evidence.trials["campaign"]) == {"new"}
    assert sum(each.rows for each in evidence.left_out) == 55


@pytest.mark.slow
def test_a_clock_set_back_does_not_drop_the_newer_file(tmp_path):
    old = write_campaign(tmp_path / "one/old", FEW.assign(sha256=digest("before")))
    early = {"started_utc": "1970-01-01T00:00:00Z"}
    beside = write_campaign(tmp_path / "one/new", FEW, order_utc="2026-01-01T00:00:01Z", **early)
    assert set(measured(old, beside).trials["campaign"]) == {"new"}

    elsewhere = measured(old, write_campaign(tmp_path / "two/new", FEW, **early))
    assert elsewhere.values("latency_s")["trials"].tolist() == [5] * 22
    assert (elsewhere.left_out, codes(elsewhere)) == ([], ["namesakes"])


@pytest.mark.slow
def test_format_1_campaigns_in_one_folder_keep_both_files(tmp_path):
    first = {"format_version": 1, "order_utc": None}
    old = write_campaign(tmp_path / "old", FEW.assign(sha256=digest("before")), **first)
    new = write_campaign(tmp_path / "new", FEW, started_utc="1970-01-01T00:00:00Z", **first)
    evidence = measured(old, new)
    assert evidence.values("latency_s")["trials"].tolist() == [5] * 22
    assert (evidence.left_out, codes(evidence)) == ([], ["namesakes"])


def test_the_costs_of_two_simulators_are_not_pooled(tmp_path):
    both = [
        write_campaign(tmp_path / f"{each}", FEW, rig="sim", simulated=True, format_version=each)
        for each in (1, 2)
    ]
    assert trials_by_rig(gather(both, None, simulated=True)) == {
        "sim, costs planted by name": 55,
        "sim, costs planted by file": 55,
    }


def test_a_frozen_model_with_no_trials_on_a_rig_is_named(tmp_path):
    both = pd.concat([FEW, FEW.assign(precision="fp32")])
    campaign = write_campaign(tmp_path / "a", FEW[1:])
    evidence = measured(campaign, freeze=write_freeze(tmp_path / "freeze", both))
    assert [(each.source, each.what, each.rows) for each in evidence.left_out] == [
        ("host", "std_conv_16 (int8)", 0)
    ]
    assert "1 of 11 files" in evidence.warnings[0]


def test_damage_is_named_and_stops_nothing(tmp_path):
    write_campaign(tmp_path / "short", FEW, change_trials=lambda trials: trials[:-3])
    (write_campaign(tmp_path / "empty", FEW).folder / "campaign.json").write_text("")
    found = open_campaigns([tmp_path])
    evidence = gather(found.campaigns, None, simulated=False, unreadable=found.unreadable)
    assert trials_by_rig(evidence) == {"host": 52}
    unreadable, short = evidence.warnings
    assert "empty" in unreadable and "fewer rows than its schedule" in short


def test_invalid_trials_are_named_and_faint_ones_are_kept(tmp_path):
    def spoil(trials):
        own = trials.index[trials["model"] == "std_conv_16"]
        trials.loc[own[0], ["status", "reason", "latency_s"]] = "invalid", "throttling", 99.0
        trials.loc[own[1], ["net_power_w", "energy_j"]] = -0.01, -1e-6
        trials.loc[own[2], "net_power_w"] = 0.02
        return trials

    evidence = measured(
        write_campaign(tmp_path / "a", FEW, power=lambda _: 1.0, change_trials=spoil)
    )
    energy, latency = (
        evidence.values(name).set_index("model").loc["std_conv_16"]
        for name in ("energy_j", "latency_s")
    )
    assert (energy["trials"], energy["below_detection"]) == (3, 2)
    assert (latency["trials"], latency["below_detection"]) == (4, 0)
    assert np.exp(latency["log_value"]) < 1e-3
    assert [each.reason[:28] for each in evidence.left_out] == [
        "invalid: throttling",
        "energy_j is zero or negative",
    ]


def test_a_register_edited_into_text_is_refused(tmp_path):
    campaign = write_campaign(
        tmp_path / "a", FEW, change_trials=lambda t: t.assign(latency_s="2 ms")
    )
    with pytest.raises(OpjouleError, match="has '2 ms' in latency_s"):
        measured(campaign)


def test_a_model_with_no_counted_macs_is_named(tmp_path):
    models = FEW.assign(macs=FEW["macs"].mask(FEW["model"] == "std_conv_16", 0))
    evidence = measured(write_campaign(tmp_path / "a", models))
    assert [(each.what, each.reason) for each in evidence.left_out] == [
        ("std_conv_16 (int8)", "it has no counted MACs")
    ]


@pytest.mark.slow
def test_settings_come_from_the_latest_campaign_or_else_the_freeze(tmp_path):
    freeze = write_freeze(tmp_path / "freeze", FEW, confidence=0.9)
    older = write_campaign(tmp_path / "a", FEW)
    newer = write_campaign(tmp_path / "b", FEW, seed=1, analysis={"margin": 0.2})
    both = measured(older, newer, freeze=freeze)
    assert (both.settings, codes(both)) == (AnalysisSettings(margin=0.2), ["other_settings"])
    assert measured(freeze=freeze).settings == AnalysisSettings(confidence=0.9)


@pytest.mark.slow
def test_one_file_at_two_shapes_is_never_averaged(tmp_path):
    stored = write_campaign(tmp_path / "one/a", FEW[:1].assign(role="user", shapes="stored"))
    resized = write_campaign(tmp_path / "two/b", FEW[:1].assign(role="user", shapes="[[1,9,9,3]]"))
    assert measured(stored, resized).values("latency_s")["trials"].tolist() == [5, 5]


def test_calibration_graphs_are_kept_beside_a_freeze_but_are_not_its_corpus(tmp_path):
    graphs = FEW.head(2).assign(model=["c1", "c2"], family="calibration", role="calibration")
    campaign = write_campaign(tmp_path / "a", pd.concat([FEW, graphs]))
    evidence = measured(campaign, freeze=write_freeze(tmp_path / "freeze", FEW))
    assert (evidence.left_out, len(evidence.values("latency_s"))) == ([], 13)
    assert len(measured(campaign).corpus) == 11
