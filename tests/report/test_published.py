import socket

import pandas as pd
import pytest

from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json
from opjoule.published import tables
from opjoule.report.page import read_published_lead
from opjoule.report.publish import publish
from opjoule.study.layout import Study
from opjoule.study.mlflow.report_runs import Report, published_runs
from opjoule.study.published import analyze_published
from tests.analysis.campaigns import write_campaign
from tests.analysis.corpus import corpus
from tests.report.browser import inspect_page
from tests.report.test_publish import prose


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("study"))
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(socket, "socket")
        analyze_published(study, None)
    return study.reports / "published"


def test_the_newest_rig_of_each_kind_is_analysed_with_the_pi_first(out):
    analysis = read_json(out / "analysis.json")
    rigs = list(dict.fromkeys(each["rig"] for each in analysis["conditions"]))
    assert rigs[0] == "pi4_tflite-ruy_v2.0" and "pi4_tflite-ruy_v1.0" not in rigs
    assert rigs == tables.board_rigs().query("chosen")["rig"].tolist()
    assert {each["outcome"] for each in analysis["conditions"]} == {"gross_energy_j"}
    assert all(each["verdict"] and not each["caveat"] for each in analysis["answers"])
    assert {each["standing"] for each in analysis["near_pairs"]} == {"exploratory"}
    pi = analysis["conditions"][0]["held_out"]
    assert pi["per_operator"]["error"] < pi["macs"]["error"] / 2


def test_a_repeated_microcontroller_submission_counts_once(out):
    tiny = read_json(out / "analysis.json")["microcontrollers"]
    assert tiny["repeats"] and not set(tiny["repeats"]) & {rig["rig"] for rig in tiny["rigs"]}
    assert (tiny["depthwise_rigs"], tiny["depthwise_dearer"]) == (28, 28)
    assert tiny["median_depthwise_ratio"] == pytest.approx(1.46, abs=0.005)
    assert tiny["median_macs_error"] == pytest.approx(0.17, abs=0.01)
    first = tiny["rigs"][0]  # 11,200.203 µJ for 12,501,632 MACs
    assert first["energy_per_mac_j"]["resnet-8"] == pytest.approx(895.9e-12, rel=1e-4, abs=0)


def test_no_verdict_claims_a_test_or_a_pair_that_the_data_lack(out):
    answers = {each["anchor"]: each for each in read_json(out / "analysis.json")["answers"]}
    assert "not tested" in answers["platforms"]["verdict"]
    assert "1.46× (from 1.01× to 3.15×). Those two are no matched" in answers["pairs"]["backing"]
    assert "no more than chance" in answers["memory"]["backing"]


def test_every_figure_and_table_names_who_measured_it(out):
    for path in [*out.glob("figures/*"), *out.glob("tables/*.tex")]:
        assert "Measured by" in path.read_text(), path.name
    for path in out.glob("tables/*.csv"):
        assert pd.read_csv(path)["credit"].str.contains("Measured by.*not verified").all()
    models = pd.read_csv(out / "tables/models.csv")
    assert (models["credit"].str.contains("cTuning") == models["rig"].str.contains("ctuning")).all()


def test_the_first_screen_answers_the_title_and_nothing_is_cut_off(out, tmp_path, chromium):
    desktop, phone = inspect_page(chromium, out / "report.html", tmp_path)
    for view in (desktop, phone):
        assert (view["faults"], view["fetched"]) == ([], 0)
        for words in ("multiply-accumulate", "MACs predict energy", "does better", "Krai", "wall"):
            assert words in view["firstScreen"]
    assert desktop["figuresInView"] == 1


@pytest.mark.parametrize("power", [None, lambda _: 1])
def test_a_study_leads_with_published_energy_until_it_has_its_own(out, tmp_path, power):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/published").symlink_to(out)
    campaign = write_campaign(tmp_path / "a", corpus()[:2].assign(role="user"), power=power)
    publish([campaign], tmp_path / "out")
    text = prose(tmp_path / "out")
    ours = text.index("Energy was measured on host" if power else "No energy was measured")
    assert (text.index("Krai and cTuning measured this energy") < ours) == (power is None)
    for caveat in ("cost model fits badly", "only ImageNet classifiers", "ran as uint8"):
        assert text.count(caveat) == prose(out).count(caveat) == 1
    assert "Krai" not in (tmp_path / "out/analysis.json").read_text()


def test_a_damaged_published_report_is_named(tmp_path):
    (tmp_path / "analysis.json").write_text("{")
    with pytest.raises(OpjouleError, match="is damaged"):
        read_published_lead(tmp_path)


def test_mlflow_gets_each_rig_with_its_credit_and_apart_from_our_trials(out):
    page, *rigs = published_runs(Report.find(out))
    assert {run.experiment for run in (page, *rigs)} == {"published energy"}
    assert all({"measured_by", "runtime", "boundary"} <= run.tags.keys() for run in rigs)
    assert (rigs[0].tags["board"], rigs[0].tags["measured_by"]) == ("pi4", "Krai")
    known = tables.tiny_rigs().query("not repeat").set_index("rig")["runtime"].dropna().to_dict()
    assert known and known.items() <= {run.name: run.tags["runtime"] for run in rigs}.items()
    assert "not verified by MLCommons" in rigs[0].note and "macs_error" in rigs[0].metrics
