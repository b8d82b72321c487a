"""Campaigns inside a study: its stage's top-ups, its commit, and what `git clean` spares."""

import json
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML

from opjoule.bench.system import System, machine_id
from opjoule.records.campaign import find_campaigns, open_campaign
from opjoule.records.freeze import open_freeze, seal_freeze
from opjoule.study import measure as stage
from opjoule.study.campaigns import git_commit, study_campaigns, unshared_campaigns
from opjoule.study.layout import Study
from opjoule.study.params import load_params
from tests.bench.rigs import quick_host
from tests.campaign.test_selection import PAIR, int8_freeze, names
from tests.conftest import ROOT
from tests.graph.tiny import tiny_model

pytestmark = pytest.mark.slow


def make_study(folder):
    shutil.copy(ROOT / "params.yaml", folder)
    (folder / "src").symlink_to(ROOT / "src")


def test_the_stage_measures_only_what_a_new_freeze_adds(tmp_path, monkeypatch):
    study, rig = Study(tmp_path), quick_host(window_s=1e-3)
    monkeypatch.setattr(stage, "study_rig", lambda *_: rig)

    def run(widths, **changes):
        shutil.rmtree(study.freeze, ignore_errors=True)
        int8_freeze(study.freeze, widths, **changes)
        stage.measure_rig(study, SimpleNamespace(seed=1, rig_settings=lambda name: {}), "host")
        return study_campaigns(study)

    old = [4, 6, 8, 10, 12]
    (first,) = run(old)
    assert [each.id for each in run(old, analysis={"margin": 0.2})] == [first.id]
    _, added = run([*old, 14], pairs=[PAIR])
    assert added.manifest.extends == [first.id] and len(added.manifest.bridge) == 2
    assert {"tiny_14", "tiny_4"} < names(added) and len(added.trials) == 4 * 2
    assert unshared_campaigns(study) == []

    (forced,) = run([*old, 14], pairs=[PAIR])
    assert len(names(forced)) == 6 and len(find_campaigns(study.local_campaigns)) == 3
    assert [each.id for each in unshared_campaigns(study)] == [first.id, added.id]
    rig = quick_host(window_s=2e-3)
    (longer,) = run(old)
    assert len(names(longer)) == 5 and not longer.manifest.extends


def test_the_stage_keeps_a_released_campaign_for_a_new_freeze_of_the_same_files(tmp_path):
    study, v1 = Study(tmp_path), ROOT / "tests/fixtures/v1"
    old = open_campaign(shutil.copytree(v1 / "campaigns/host", study.stage_campaigns / "host"))
    here = {"machine": machine_id(System(Path("/sys")))}
    stored = json.loads((old.folder / "campaign.json").read_text())
    stored["software"]["ai-edge-litert"] = version("ai-edge-litert")  # another would measure anew
    (old.folder / "campaign.json").write_text(json.dumps(stored | here))
    contents = open_freeze(v1 / "freeze").manifest.model_dump(exclude={"sha256"})
    seal_freeze(shutil.copytree(v1 / "freeze", study.freeze), **contents | {"waivers": {"a": "b"}})
    params = YAML().load(v1 / "params.yaml")
    params["scales"]["demo"]["rigs"]["host"] = old.manifest.departures
    make_study(tmp_path)
    YAML().dump(params, study.params)
    stage.measure_rig(study, load_params(study), "host")
    assert [each.id for each in study_campaigns(study)] == [old.id]


def test_in_a_study_the_commit_is_kept_and_sharing_is_urged(command, freeze, tmp_path):
    make_study(tmp_path)
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for words in (["init"], ["commit", "--allow-empty", "-m", "Start"], ["rev-parse", "HEAD"]):
        commit = subprocess.check_output([*git, *words], text=True).strip()
    quick = ["--window", 1e-3, "--repetitions", 1, "--no-calibration", "--json"]
    done = command("measure", "--rig", "host", "--freeze", freeze.folder, *quick)
    folder = json.loads(done.stdout)[0]["campaign"]
    assert f"opjoule share {folder}" in done.stderr
    subprocess.run(["git", "clean", "-qfdx"], check=True)
    assert open_campaign(folder).manifest.git_commit == commit


@pytest.mark.parametrize(
    ("changed", "suffix"),
    [("dvc.lock", ""), ("reports/quality.csv", ""), ("params.yaml", "-dirty")],
)
def test_only_an_edit_makes_the_commit_dirty(tmp_path, changed, suffix):
    (tmp_path / "reports").mkdir()
    (tmp_path / changed).write_text("before")
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"], ["rev-parse", "HEAD"]):
        commit = subprocess.check_output([*git, *words], cwd=tmp_path, text=True).strip()
    (tmp_path / changed).write_text("after")
    assert git_commit(Study(tmp_path)) == commit + suffix


def test_sharing_is_not_urged_for_a_campaign_that_share_refuses(command, tmp_path):
    make_study(tmp_path)
    model = tiny_model(tmp_path / "m.tflite")
    done = command("measure", "--rig", "host", model, "--window", 1e-3, "--repetitions", 1)
    assert done.returncode == 0 and "opjoule share" not in done.stderr
