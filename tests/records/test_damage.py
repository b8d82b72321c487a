"""Campaigns that a power cut damaged, and campaigns and freezes that a stranger made."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest

from opjoule.campaign.workloads import frozen_workloads
from opjoule.common.errors import OpjouleError
from opjoule.records.campaign import open_campaign, open_campaigns
from opjoule.records.freeze import open_freeze, seal_freeze
from opjoule.records.register import Register
from opjoule.records.tables import read_table
from tests.bench.rigs import quick_sim, run_freeze
from tests.conftest import ROOT

V1 = ROOT / "tests/fixtures/v1"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(V1 / "campaigns/sim-pi4", tmp_path / "all/one")


@pytest.fixture
def frozen(tmp_path):
    return shutil.copytree(V1 / "freeze", tmp_path / "freeze")


def edit(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


def test_a_last_row_cut_at_any_byte_is_left_out_and_the_rest_are_whole(folder):
    path = folder / "trials.csv"
    whole = read_table(path, required=True).rows
    content = path.read_bytes().rstrip().replace(b",ok,,,", ',ok,,"5 µA,\nor so",'.encode())
    start = content.rindex(b"\n2,") + 1
    inside_quotes = content.rindex("µ".encode())
    ends = [*range(start + 1, len(content), 37), *range(len(content) - 5, len(content))]
    for end in [*ends, inside_quotes + 1, content.rindex(b"or so")]:
        path.write_bytes(content[:end] + b"\0" * (end % 2 * 50))
        rows, torn = read_table(path, required=True)
        assert torn and list(rows.energy_j) == list(whole.energy_j[:-1])
    path.write_bytes(content)
    assert not read_table(path, required=True).torn


def test_each_kind_of_damage_is_named(folder, caplog):
    assert open_campaign(str(folder)).damage == []
    (folder / "traces/r1-002.npz").write_bytes(b"")
    (folder / "trials.csv").write_bytes((folder / "trials.csv").read_bytes()[:-40])
    campaign = open_campaign(folder)
    torn, trace, short = campaign.damage
    assert "trials.csv is cut off" in torn and "r1-002.npz" in trace
    assert "fewer rows than its schedule" in short and "in repetition 2" in short
    assert len(campaign.trials) == 7 and "torn last row" in caplog.text
    assert set(campaign.traces().trace) == set(campaign.trials.trace) - {"r1-002.npz"}


@pytest.mark.slow
def test_what_was_damaged_is_measured_again_and_nothing_else(tmp_path):
    freeze, rig = open_freeze(V1 / "freeze"), quick_sim(precisions=["int8"])
    before = run_freeze(freeze, rig, tmp_path, 1, in_place=True).trials
    edit(tmp_path / "campaign.json", lambda manifest: manifest | {"finished_utc": None})
    (tmp_path / "traces" / before.trace[1]).write_bytes(b"")
    (tmp_path / "trials.csv").write_bytes((tmp_path / "trials.csv").read_bytes()[:-90])
    after = run_freeze(freeze, rig, tmp_path, 1, in_place=True)
    assert after.finished and after.damage == [] and len(after.trials) == 8
    assert list(after.trials.started_utc[:6]) == list(before.started_utc.drop([1, 7]))
    assert after.trials.trace.is_unique and len(list(tmp_path.glob("damaged/trials-*.csv"))) == 1


def test_one_unreadable_campaign_spares_the_others(folder, caplog):
    for name in ("empty", "copy"):
        shutil.copytree(folder, folder.with_name(name))
    (folder.with_name("empty") / "campaign.json").write_bytes(b"")
    campaigns, (cause,) = open_campaigns([folder.parent])
    assert len(campaigns) == 1 and "empty/campaign.json is damaged (it is empty)" in cause
    assert cause in caplog.text
    with pytest.raises(OpjouleError, match="it is empty"):
        open_campaigns([folder.with_name("empty")])


def test_an_old_campaign_takes_new_columns_and_refuses_unknown_ones(folder):
    old = open_campaign(folder)
    assert old.trials.mean_latency_s.isna().all() and set(old.operators.repeats) == {1}
    register = Register(folder, old.models, old.operators)
    row = {"repetition": 3, "model": "m", "precision": "int8", "status": "ok", "simulated": True}
    register.add_trial(row | {"load": 0.5}, None)
    with pytest.raises(KeyError, match="lode"):
        register.add_trial(row | {"lode": 0.5}, None)
    trials = open_campaign(folder).trials
    assert list(trials.load.dropna()) == [0.5]
    pd.testing.assert_series_equal(trials.energy_j[:8], old.trials.energy_j, check_exact=True)


@pytest.mark.parametrize("key", ["id", "rig"])
@pytest.mark.parametrize("name", ["../../x", "/x", "..", "a\\b", "C:x", "-f", "", "a\x1b[2J"])
def test_a_name_that_could_lead_elsewhere_is_refused(folder, key, name):
    edit(folder / "campaign.json", lambda manifest: manifest | {key: name})
    with pytest.raises(OpjouleError, match=f"{key}: .* is not a plain name"):
        open_campaign(folder)


def test_a_trace_is_never_read_from_elsewhere(folder):
    path = folder / "trials.csv"
    path.write_text(path.read_text().replace("r1-002.npz", "../../other.npz"))
    with pytest.raises(OpjouleError, match=r"'\.\./\.\./other\.npz' in trace"):
        len(open_campaign(folder).trials)
    with pytest.raises(OpjouleError, match="names no trace"):
        open_campaign(folder).read_trace("../traces/r1-002.npz")


def test_links_and_pipes_are_refused(folder, frozen, tmp_path):
    for kept, opener in [(folder, open_campaign), (frozen, open_freeze)]:
        odd = next(path for path in kept.iterdir() if path.is_dir()) / "odd"
        for make in (lambda path: path.symlink_to(tmp_path), os.mkfifo):
            make(odd)
            with pytest.raises(OpjouleError, match=r"odd is (a link|not a plain file)"):
                opener(kept)
            odd.unlink()


@pytest.mark.slow
def test_links_that_dvc_made_into_its_cache_are_followed(folder, frozen, tmp_path):
    repo = pytest.importorskip("dvc.repo").Repo
    settings = {"cache": {"type": "symlink", "dir": str(tmp_path / "elsewhere")}}
    settings["core"] = {"analytics": False, "site_cache_dir": str(tmp_path / "site")}
    before = open_campaign(folder).traces()
    repo.init(tmp_path, no_scm=True).close()
    with repo(str(tmp_path), config=settings) as dvc:
        dvc.add([str(folder), str(frozen)])
    assert (folder / "campaign.json").is_symlink() and (frozen / "manifest.json").is_symlink()
    pd.testing.assert_frame_equal(open_campaigns([folder.parent]).campaigns[0].traces(), before)
    assert open_freeze(frozen).id == open_freeze(V1 / "freeze").id

    (folder / "trials.csv").resolve().unlink()
    with pytest.raises(
        OpjouleError, match=r"trials\.csv is a link to a file that DVC's cache lacks"
    ):
        open_campaign(folder)
    (cached := (frozen / "predictors.csv").resolve()).unlink()
    cached.symlink_to(V1 / "params.yaml")
    with pytest.raises(OpjouleError, match=r"predictors\.csv is a link, which"):
        open_freeze(frozen)


def test_rows_that_two_writers_doubled_count_once_and_are_named(folder):
    before, path = open_campaign(folder), folder / "trials.csv"
    trials, lines = before.trials, path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:4] + lines[1:]))
    doubled = open_campaign(folder)
    pd.testing.assert_frame_equal(doubled.trials, trials)
    assert "rows that repeat an earlier trial are left out (3)" in doubled.damage[0]
    Register(folder, before.models, before.operators)
    assert open_campaign(folder).damage == [] and list(folder.glob("damaged/trials-*.csv"))


@pytest.mark.parametrize("part", ["models/", "banks/speech_commands.npy", "references/", "pred"])
def test_a_freeze_that_lacks_a_hash_names_the_file(frozen, part):
    manifest = json.loads((frozen / "manifest.json").read_text())
    name = next(name for name in manifest["sha256"] if name.startswith(part))
    del manifest["sha256"][name]
    edit(frozen / "manifest.json", lambda _: manifest)
    with pytest.raises(OpjouleError, match=f"has no hash for {name}"):
        open_freeze(frozen)


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m | {"sha256": m["sha256"] | {"../outside": "0"}},
        lambda m: m | {"sha256": m["sha256"] | {"/outside": "0"}},
        lambda m: m | {"artifacts": [m["artifacts"][0] | {"model": "../../x"}]},
        lambda m: m | {"artifacts": [m["artifacts"][0] | {"task": "../x"}]},
    ],
)
def test_a_freeze_names_nothing_outside_itself(frozen, change):
    edit(frozen / "manifest.json", change)
    with pytest.raises(OpjouleError, match=r"not a (plain name|path inside)"):
        open_freeze(frozen)


def test_a_freeze_keeps_format_1_and_its_id_until_it_needs_more(frozen):
    before = open_freeze(frozen)
    old_id, contents = before.id, before.manifest.model_dump(exclude={"sha256", "format_version"})
    assert seal_freeze(frozen, **contents).id == old_id
    contents["artifacts"][0]["replicate_of"] = "other"
    seal_freeze(frozen, **contents)
    manifest = open_freeze(frozen).manifest
    assert (manifest.format_version, manifest.artifacts[0].replicate_of) == (2, "other")


@pytest.mark.parametrize("array", [np.zeros((2, 5)), np.array(["a"]), np.float32(1), [{}]])
def test_a_sealed_freeze_with_a_senseless_bank_gives_a_message(frozen, array):
    contents = open_freeze(frozen).manifest.model_dump(exclude={"sha256"})
    np.save(frozen / "banks/speech_commands.npy", array)
    with pytest.raises(OpjouleError, match=r"speech_commands\.npy"):
        frozen_workloads(seal_freeze(frozen, **contents), ["int8"])
