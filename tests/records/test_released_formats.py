"""What users stored with a released version must open whole. Never regenerate these fixtures."""

import json
import platform
import shutil
from importlib import metadata
from pathlib import Path

import pytest

import opjoule
from opjoule.analysis.measured import measured_models
from opjoule.bench.rigs import resolve_rig
from opjoule.bench.system import System, machine_id
from opjoule.graph.file import ModelKey
from opjoule.records.campaign import open_campaign, open_campaigns
from opjoule.records.freeze import open_freeze
from opjoule.records.identity import measured_key
from opjoule.study.corpus import members
from opjoule.study.layout import Study
from opjoule.study.params import load_params
from opjoule.traces.integration import net_energy_j
from opjoule.traces.trace import Trace
from tests.bench.rigs import quick_host, run_freeze
from tests.conftest import ROOT

V1 = ROOT / "tests/fixtures/v1"
V2_OWN = ROOT / "tests/fixtures/v2-own-file"  # one resized file, by each release of format 2


def test_params(tmp_path):
    shutil.copy(V1 / "params.yaml", tmp_path)
    (tmp_path / "src").symlink_to(ROOT / "src")
    params = load_params(Study(tmp_path))
    assert len(members(Study(tmp_path), params)) == 43
    assert (params.seed, params.measure) == (2026, ["host", "host-tflm"])
    assert params.scales["full"].train["toycar"].batch_size == 512


@pytest.mark.slow
def test_a_freeze_keeps_its_id_and_can_be_measured(tmp_path):
    freeze = open_freeze(V1 / "freeze")
    assert freeze.id == "16fe8695f22699b3"
    assert [pair.depthwise for pair in freeze.manifest.pairs] == ["kws_dw_conv_40"]
    campaign = run_freeze(freeze, quick_host(repetitions=1), tmp_path)
    assert campaign.trials["status"].tolist() == ["ok"] * 8


@pytest.mark.parametrize(("rig", "trials", "shams"), [("host", 16, 0), ("sim-pi4", 8, 2)])
def test_a_campaign(rig, trials, shams):
    campaign = open_campaign(V1 / "campaigns" / rig)
    assert campaign.finished
    assert campaign.manifest.freeze_id == open_freeze(V1 / "freeze").id
    assert (len(campaign.trials), len(campaign.shams)) == (trials, shams)
    assert len(campaign.models) == len(campaign.suitability) == trials / 2
    assert campaign.operators["macs"].sum() == campaign.models["macs"].sum()


def test_stored_traces_give_the_stored_energies():
    campaign = open_campaign(V1 / "campaigns/sim-pi4")
    for trial in campaign.trials.itertuples():
        time_s, power_w = campaign.read_trace(trial.trace)[["time_s", "power_w"]].to_numpy().T
        idles = [
            (trial.idle_before_start_s, trial.idle_before_end_s),
            (trial.idle_after_start_s, trial.idle_after_end_s),
        ]
        active = (trial.active_start_s, trial.active_end_s)
        net_j = net_energy_j(Trace(time_s[0], time_s[1:], power_w[1:]), active, idles)
        assert net_j / trial.inferences == pytest.approx(trial.energy_j)


@pytest.mark.slow
def test_campaigns_can_be_analysed_and_predicted_from(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert [each["n_models"] for each in opjoule.analyze(V1 / "campaigns").conditions] == [4, 4]
    model = V1 / "freeze/models/kws_dw_conv_40.int8.tflite"
    prediction = opjoule.predict(model, source=V1 / "campaigns/sim-pi4")
    assert prediction.simulated and prediction.energy_j > 0


def test_format_2_with_steady_trials_layers_and_a_top_up():
    v2 = ROOT / "tests/fixtures/v2"
    freeze = open_freeze(v2 / "freeze")
    assert [each.replicate_of for each in freeze.manifest.artifacts] == [None, "tiny_4"]
    (host, first, top_up), unreadable = open_campaigns([v2 / "campaigns"])
    for campaign in (host, first, top_up):
        assert (campaign.manifest.freeze_id, campaign.damage, unreadable) == (freeze.id, [], [])
    (model,) = measured_models(host)
    assert model.latency_method == "steady" and model.latency_s < model.mean_latency_s
    assert sum(layer.macs for layer in model.layers) == model.macs and model.layers_latency_s > 0
    assert (top_up.manifest.extends, top_up.manifest.bridge) == ([first.id], ["tiny_4.int8"])
    assert set(top_up.traces().model) == {"tiny_4", "tiny_6"}


def test_older_campaigns_tell_the_shapes_of_all_but_a_users_own_files():
    for folder in [V1 / "campaigns/host", ROOT / "tests/fixtures/v2/campaigns/host"]:
        for row in open_campaign(folder).models.to_dict("records"):
            assert measured_key(row) == ModelKey(row["sha256"])
    own, resized = (open_campaign(V2_OWN / name).models.iloc[0] for name in ("0.2.0", "0.3.0"))
    assert measured_key(own) is None and own.input_bytes == resized.input_bytes
    assert measured_key(resized) == ModelKey(own.sha256, shapes=((1, 96, 96, 3),))


@pytest.mark.slow
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_stopped_campaign_of_either_release_resumes(version, tmp_path):
    """As if it had been measured on this computer, with today's libraries."""
    fixtures = ROOT / "tests/fixtures" / version
    old = open_campaign(shutil.copytree(fixtures / "campaigns/host", tmp_path / "c"))
    then = old.manifest
    settings = then.departures | {"timing": then.latency_method}
    request = {"per_op": True, "only": ["tiny_4"]} if version == "v2" else {}
    rig, freeze = resolve_rig("host", settings), open_freeze(fixtures / "freeze")
    stored = json.loads((old.folder / "campaign.json").read_text())
    here = {"machine": machine_id(System(Path("/sys")))}
    versions = {name: metadata.version(name) for name in ("numpy", "ai-edge-litert")}
    stored |= here | {"finished_utc": None}
    stored["software"] |= versions | {"python": platform.python_version()}
    stored.get("identity", {}).update(here)
    (old.folder / "campaign.json").write_text(json.dumps(stored))
    before, path = old.trials, old.folder / "trials.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    after = run_freeze(freeze, rig, old.folder, then.seed, in_place=True, **request)
    assert after.finished and after.id == old.id and after.damage == []
    assert list(after.trials.latency_s[:-1]) == list(before.latency_s[:-1])
