import socket

import pandas as pd
import pytest

import opjoule
from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json
from opjoule.published import tables
from opjoule.report.publish import publish
from opjoule.report.words import percent
from opjoule.study.layout import Study
from opjoule.study.mlflow.result_runs import Report, published_runs
from opjoule.study.published import analyze_published
from tests.analysis.campaigns import write_campaign, write_freeze
from tests.analysis.corpus import corpus
from tests.report.browser import inspect_page
from tests.report.test_publish import prose

pytestmark = pytest.mark.slow
CHIPS = ["edgemark-stm32l4r5", "csi-esp32s3", "csi-esp32"]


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
    assert rigs == tables.board_rigs().query("chosen")["rig"].tolist() + CHIPS
    timed = {each["rig"] for each in analysis["conditions"] if each["outcome"] == "latency_s"}
    assert timed == set(CHIPS)
    assert all(each["verdict"] and not each["caveat"] for each in analysis["answers"])
    assert {each["standing"] for each in analysis["near_pairs"]} == {"exploratory"}
    pi = analysis["conditions"][0]["held_out"]
    assert pi["per_operator"]["error"] < pi["macs"]["error"] / 2


def test_a_repeated_microcontroller_submission_counts_once(out):
    tiny = read_json(out / "analysis.json")["microcontrollers"]
    assert tiny["repeats"] and not set(tiny["repeats"]) & {rig["rig"] for rig in tiny["rigs"]}
    assert (tiny["depthwise_rigs"], tiny["depthwise_dearer"]) == (28, 28)
    assert tiny["median_depthwise_ratio"] == pytest.approx(1.46, abs=0.005)
    assert tiny["median_macs_error"] == pytest.approx(0.16, abs=0.005)
    first = tiny["rigs"][0]  # 11,200.203 µJ for 12,501,632 MACs
    assert first["energy_per_mac_j"]["resnet-8"] == pytest.approx(895.9e-12, rel=1e-4, abs=0)


def test_no_verdict_claims_a_test_or_a_pair_that_the_data_lack(out):
    answers = {each["anchor"]: each for each in read_json(out / "analysis.json")["answers"]}
    assert "not tested" in answers["platforms"]["verdict"]
    assert "3.15×). Those two are no matched" in answers["pairs"]["others"][-1]["backing"]
    assert "cannot confirm" in answers["memory"]["verdict"]
    assert "inferred from these" in answers["memory"]["others"][0]["backing"]
    assert (out / "figures/headlines.svg").read_text().count("inferred from these") == 1
    latency = answers["tracking"]["others"][-1]
    assert latency["about"] == "Latency on the STM32L4R5" and "energy" not in str(latency)


def test_microcontrollers_are_compared_like_with_like_and_the_two_esp32s_are_tested(out):
    analysis = read_json(out / "analysis.json")
    fits = {(each["rig"], each["outcome"]): each["fit"] for each in analysis["like_with_like"]}
    assert ("edgemark-stm32l4r5", "gross_energy_j") not in fits
    for rig in ("pi4_tflite-ruy_v2.0", "edgemark-stm32l4r5"):
        results = pd.concat([tables.board_results(), tables.micro_results()])
        own = results.query("rig == @rig and precision == 'int8'")
        own[["model", "family", "macs", "latency_s"]].to_csv(out.parent / "own.csv", index=False)
        (alone,) = opjoule.analyze(out.parent / "own.csv").conditions
        assert fits[rig, "latency_s"] == alone["predictors"]["macs"]
    chips = [each for each in analysis["platforms"] if each["first"] in CHIPS]
    assert [(each["second"], each["level"]["n_models"]) for each in chips] == 2 * [
        ("csi-esp32", 12)
    ]
    assert "untested" not in {each["verdict"] for each in chips}
    assert "model-labelled" in prose(out)


def test_every_figure_and_table_names_who_measured_it(out):
    for path in [*out.glob("figures/*"), *out.glob("tables/*.tex")]:
        assert "Measured by" in path.read_text(), path.name
    for path in out.glob("tables/*.csv"):
        credits = pd.read_csv(path)["credit"]
        assert credits.str.startswith("Measured by").all()
        assert (credits.str.contains("MLPerf") == credits.str.contains("not verified")).all()
    models = pd.read_csv(out / "tables/models.csv")
    assert (models["credit"].str.contains("cTuning") == models["rig"].str.contains("ctuning")).all()


def test_the_first_screen_answers_the_title_and_nothing_is_cut_off(out, tmp_path, chromium):
    views = inspect_page(chromium, out / "report.html", tmp_path)
    for view in views:
        assert (view["faults"], view["fetched"]) == ([], 0)
        for words in ("multiply-accumulate", "Linux boards", "ESP32-S3", "does better", "Krai"):
            assert words in view["firstScreen"]
    assert views[0]["figuresInView"] == 1
    assert '<a href="../report.html">' in (out / "report.html").read_text()


@pytest.mark.parametrize(
    ("papers", "power", "published_first"),
    [(True, None, True), (True, lambda _: 1, False), (False, None, False)],
)
def test_only_the_papers_corpus_with_no_energy_opens_with_what_others_measured(
    out, tmp_path, papers, power, published_first
):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/published").symlink_to(out)
    freeze = write_freeze(tmp_path / "freeze", corpus() if papers else corpus()[:2])
    campaign = write_campaign(tmp_path / "a", corpus()[:2], power=power)
    publish([campaign], tmp_path / "out", freeze=freeze)
    text = prose(tmp_path / "out")
    ours = text.index("Energy was measured on host" if power else "No energy was measured")
    assert (text.index("Measured by Krai") < ours) == published_first
    for headline in read_json(out / "analysis.json")["headlines"]:
        assert f"by {percent(headline['misses']['macs'])}" in text
    assert "Krai" not in (tmp_path / "out/analysis.json").read_text()


def test_a_damaged_published_report_is_named(tmp_path):
    (tmp_path / "published").mkdir()
    (tmp_path / "published/analysis.json").write_text("{")
    with pytest.raises(OpjouleError, match="is damaged"):
        publish([], tmp_path)


def test_mlflow_gets_each_rig_with_its_credit_and_apart_from_our_trials(out):
    page, *rigs = published_runs(Report.find(out))
    assert {run.experiment for run in (page, *rigs)} == {"published energy"}
    assert all({"measured_by", "runtime", "boundary"} <= run.tags.keys() for run in rigs)
    assert (rigs[0].tags["board"], rigs[0].tags["measured_by"]) == ("pi4", "Krai")
    known = tables.tiny_rigs().query("not repeat").set_index("rig")["runtime"].dropna().to_dict()
    assert known and known.items() <= {run.name: run.tags["runtime"] for run in rigs}.items()
    assert "not verified by MLCommons" in rigs[0].note and "macs_error" in rigs[0].metrics
