"""The pipeline through real DVC: what runs, what is kept, and what comes back."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from opjoule.records.freeze import open_freeze
from opjoule.study.campaigns import study_campaigns
from opjoule.study.corpus import members
from opjoule.study.layout import PACKAGE, Study
from opjoule.study.params import load_params
from opjoule.study.train import find_trainings
from tests.study.studies import ONE_MODEL, edit, kill_when, stages_run

pytestmark = pytest.mark.slow

VERSIONED = (
    "data/cifar10/*",
    "artifacts/splits/cifar10/indices.json",
    "artifacts/checkpoints/*/*.weights.h5",
    "artifacts/freeze/models/*.tflite",
)


def test_a_run_reaches_the_report_and_leaves_nothing_to_do(study):
    assert stages_run(study.run("dvc repro")) == []
    assert study.run("git status --porcelain") == ""

    validation = pd.read_csv(study.root / "reports/validation.csv")
    assert validation["invocations"].tolist() == [120] * 6
    assert not validation[["failures", "nonfinite", "saturated"]].any(axis=None)
    trials = pd.read_csv(study.root / "artifacts/campaigns/host/trials.csv")
    assert (trials["status"] == "ok").sum() == 12
    assert (trials["latency_s"] > 0).all()
    assert trials["energy_j"].isna().all()
    assert "stand-in" in (study.root / "reports/report.html").read_text()


def test_dvc_shows_the_metrics_and_plots(study):
    rows = json.loads(study.run("dvc metrics show --json"))[""]["data"]
    assert rows.pop("reports/estimates/metrics.json")["data"].keys() == {"std_conv", "dw_conv"}
    shown = {
        f"{Path(file).stem}.{name}": value
        for file, row in rows.items()
        for name, value in row["data"].items()
    }
    assert shown
    assert shown.items() < json.loads((study.root / "reports/metrics.json").read_text()).items()
    study.run("dvc plots show")
    assert "std_conv_16" in (study.root / "dvc_plots/index.html").read_text()


def test_an_earlier_commit_comes_back_byte_for_byte_with_no_training(study):
    first = study.hashes(*VERSIONED)
    study.set_params({"seed": 7, "families": ONE_MODEL["families"]})
    study.run("dvc repro train; git commit -am 'Another seed'")
    second = study.hashes(*VERSIONED[:-1])
    assert all(first[name] != digest for name, digest in second.items())

    study.run("rm -r .work; git checkout HEAD~; dvc checkout")
    assert study.hashes(*VERSIONED) == first
    assert not study.stale_stages()


def test_a_new_family_costs_only_itself_and_makes_no_later_setting_prespecified(study):
    family = {"task": "cifar10", "file": "deep.py", "widths": [8]}
    study.run("cp families/highres_conv.py deep.py; echo '# A remark' >> families/std_conv.py")
    # Settings that were changed once the trials were known must not pass as prespecified.
    later = {"analysis.margin": 0.25, "analysis.pairs": [["std_conv_12", "dw_conv_32"]]}
    study.set_params({"families.deep": family} | later)
    kept = study.hashes("artifacts/converted/*", "artifacts/freeze/*/*")

    output = study.run("rm -r .work; dvc repro analyze")  # as in a clone that pulled its results
    assert re.findall(r"(\w+): [1-9] to train", output) == ["deep"]
    assert "1 models to convert, 3 unchanged" in output
    assert kept.items() <= study.hashes("artifacts/converted/*", "artifacts/freeze/*/*").items()

    first, top_up = study_campaigns(Study(study.root))
    measured = Counter(top_up.trials["model"] + "." + top_up.trials["precision"])
    assert 0 < len(top_up.manifest.bridge) < 6
    assert measured == dict.fromkeys(["deep_8.fp32", "deep_8.int8", *top_up.manifest.bridge], 2)
    assert len(first.trials) == 12
    analysed = pd.read_csv(study.root / "reports/tables/models.csv")
    assert set(analysed["model"]) == {"deep_8", "dw_conv_32", "std_conv_12", "std_conv_16"}

    assert [each.manifest.analysis["margin"] for each in (first, top_up)] == [0.1, 0.25]
    assert_departs(study)
    # The first campaign's row. The top-up's own trials were measured after the pair was frozen.
    assert pd.read_csv(study.root / "reports/tables/pairs.csv")["standing"][0] == "exploratory"


def assert_departs(study):
    departures = json.loads((study.root / "reports/analysis.json").read_text())["departures"]
    assert {"setting": "margin", "frozen": 0.1, "used": 0.25} in departures
    assert "departs from the freeze" in (study.root / "reports/report.html").read_text()


def test_another_margin_analyses_the_same_trials_and_says_so(study):
    study.set_params({"analysis.margin": 0.25})
    trials = study.hashes("artifacts/campaigns/**/trials.csv")
    assert {*stages_run(study.run("dvc repro analyze"))} >= {"freeze", "analyze"}
    assert study.hashes("artifacts/campaigns/**/trials.csv") == trials
    assert_departs(study)


def test_another_release_of_opjoule_or_litert_reaches_the_study_and_loses_no_trial(study, tmp_path):
    packages = study.env["PYTHONPATH"] = tmp_path / "packages"
    shutil.copytree(PACKAGE, packages / "opjoule")
    first = study.hashes("measurements/local/host-*/*")
    with (packages / "opjoule/campaign/plan.py").open("a") as code:
        code.write("EDITED = True\n")
    assert stages_run(study.run("dvc repro measure")) == ["measure@host"]
    (campaign,) = study_campaigns(Study(study.root))
    assert len(campaign.trials) == 12 and not any(campaign.id in name for name in first)
    assert first.items() <= study.hashes("measurements/local/host-*/*").items()

    (litert := packages / "ai_edge_litert-99.dist-info").mkdir()
    (litert / "METADATA").write_text("Name: ai-edge-litert\nVersion: 99\n")
    stale = study.stale_stages()
    assert {"convert", "validate", "measure@host"} <= stale
    assert not {"acquire", "prepare@cifar10", "banks"} & stale


def test_an_edit_to_a_familys_helper_trains_that_family_again(study):
    (study.root / "families/depth.py").write_text("BLOCKS = 3\n")
    edit(study.root / "families/dw_conv.py", "def build", "from .depth import BLOCKS\ndef build")
    edit(study.root / "families/dw_conv.py", "range(3)", "range(BLOCKS)")
    study.run("dvc repro check; dvc commit --force")  # as if it had been trained so
    own = Study(study.root)
    before = find_trainings(own, members(own, load_params(own)))

    (study.root / "families/depth.py").write_text("BLOCKS = 2\n")
    assert study.stale_stages() == {"train", "convert"}
    after = find_trainings(own, members(own, load_params(own)))
    assert [each.name for each in after if after[each] not in before.values()] == ["dw_conv_32"]


def test_a_kill_in_training_loses_no_model_and_changes_no_byte(study):
    expected = study.hashes("artifacts/checkpoints/std_conv/*")
    study.run("rm -rf .work/training artifacts/checkpoints/std_conv")
    command = "dvc repro --force --single-item train"

    def finished():
        return {p: p.stat().st_mtime_ns for p in study.root.glob(".work/training/*/best.*")}

    kill_when(study, command, finished)
    before = finished()
    study.run(command)
    assert before.items() <= finished().items()
    assert study.hashes("artifacts/checkpoints/std_conv/*") == expected


def test_a_kill_in_measurement_loses_no_trial(study):
    (earlier,) = study.root.glob("measurements/local/host-*")
    study.set_params({"scales.demo.rigs.host.window_s": 0.2})

    def register():
        paths = set(study.root.glob("measurements/local/*/trials.csv")) - {earlier / "trials.csv"}
        return pd.read_csv(paths.pop()) if paths else pd.DataFrame()

    kill_when(study, "dvc repro measure", lambda: len(register()) >= 3)
    before = register()
    study.run("dvc repro measure")
    after = pd.read_csv(study.root / "artifacts/campaigns/host/trials.csv")
    assert after["latency_s"].tolist()[: len(before)] == before["latency_s"].tolist()
    assert len(after) == len(after.drop_duplicates(["repetition", "model", "precision"])) == 12
    assert len(list(study.root.glob("measurements/local/host-*"))) == 2


def test_no_dvc_command_deletes_or_replays_a_local_campaign(study):
    first = study.hashes("measurements/local/host-*/*")
    study.run("dvc repro --force --single-item measure")
    study.run("git checkout .; dvc checkout --force")
    study.run("dvc exp run --temp measure -S scales.demo.rigs.host.repetitions=1")
    study.run("dvc gc --workspace --force")
    assert first.items() <= study.hashes("measurements/local/host-*/*").items()
    assert len(list(study.root.glob("measurements/local/host-*"))) == 3


def test_a_missed_floor_blocks_the_freeze_until_it_is_waived(study):
    study.set_params({"scales.demo.quality.floors.cifar10": 1})
    output = study.run("dvc repro freeze", fails=True)
    assert "std_conv_12 int8 (stand-in data): accuracy" in output
    assert "does not beat the floor of 1" in output
    assert not (study.root / "artifacts/freeze").exists()

    study.set_params({"waivers": {"std_conv": "a dry run", "dw_conv_32": "the same"}})
    study.set_params({"analysis.pairs": []})
    output = study.run("dvc repro freeze")
    assert stages_run(output) == ["quality", "freeze"]
    assert "warning: This freeze has no pairs" in output
    manifest = json.loads((study.root / "artifacts/freeze/manifest.json").read_text())
    assert manifest["waivers"]["std_conv_12"] == "a dry run"


def test_bad_input_stops_with_its_name_and_keeps_finished_work(study):
    before = study.hashes(*VERSIONED)
    study.set_params({"sead": 3})
    assert "sead: no such setting" in study.run("dvc repro", fails=True)

    study.run("git checkout params.yaml; head -c 9000 data/cifar10/* > cut.tar.gz")
    for source, cause in (("cut.tar.gz", "cut off"), ("absent.tar.gz", "does not exist")):
        study.set_params({"scales.demo.data.cifar10.source": source})
        output = study.run("dvc repro", fails=True)
        assert source in output
        assert cause in output
    assert study.hashes(*VERSIONED) == before


def test_a_file_changed_after_the_freeze_is_refused(study):
    path = "artifacts/freeze/models/std_conv_12.int8.tflite"
    study.run(f"rm {path}; cp artifacts/converted/std_conv_16.int8.tflite {path}")
    output = study.run("opjoule measure --rig host", fails=True)
    assert f"{path} has changed since the freeze" in output
    study.run("dvc checkout --force freeze")
    open_freeze(study.root / "artifacts/freeze")


def test_an_edit_that_reaches_dvcs_cache_is_refused_and_its_advice_works(study):
    path = "artifacts/freeze/models/std_conv_12.int8.tflite"
    before = study.hashes(path)
    study.run(f"dvc checkout --relink; chmod +w {path}; echo >> {path}; chmod -w {path}")
    advice = re.search("`(find .*?)`", study.run("opjoule measure --rig host", fails=True))
    study.run(f"{advice[1]}; dvc repro freeze; dvc checkout --force freeze")
    assert study.hashes(path) == before
