import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import opjoule
from opjoule import __version__
from opjoule.analysis.findings import StudyTables
from opjoule.analysis.settings import AnalysisSettings
from opjoule.common.files import read_json
from opjoule.common.tables import read_own_table
from opjoule.graph.profile import profile_file
from opjoule.records.campaign import open_campaign
from opjoule.report.publish import publish
from tests.analysis.campaigns import write_campaign, write_freeze
from tests.analysis.corpus import corpus
from tests.graph.tiny import tiny_model
from tests.report.browser import inspect_page

pytestmark = pytest.mark.slow

HOSTILE = '=<img src=x onerror="document.body.remove()">$x^$'
ONE_FAMILY = corpus().query("family == 'std_conv'")


def assert_complete(out):
    for name in ("report.html", "analysis.json", "metrics.json", "plots/held_out_error.csv"):
        assert (out / name).is_file()
    assert (out / "figures").is_dir() and (out / "tables").is_dir()


def prose(out):
    page = re.sub(r"(?s)<(svg|style|script).*?</\1>", "", (out / "report.html").read_text())
    return " ".join(re.sub("<[^>]*>", " ", page).split())


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Two runtimes' latencies, and beside them a simulated rig's energy."""
    folder = tmp_path_factory.mktemp("study")
    models = corpus().replace("resnet8", HOSTILE)

    def spoil(trials):
        trials.loc[3, ["status", "reason"]] = "invalid", "throttling"
        trials.loc[9, "net_power_w"] = 0.001
        return trials

    campaigns = [
        write_campaign(folder / "a", models),
        write_campaign(folder / "b", models, rig="host-tflm", target="tflm", seed=1, noise=0.2),
        write_campaign(
            folder / "c",
            models,
            rig="sim-pi4",
            simulated=True,
            power=lambda _: 1,
            change_trials=spoil,
        ),
    ]
    checks = {"invocations": 120, "failures": 0, "nonfinite": 0, "saturated": 0}
    validation = models[["model", "precision"]].assign(**checks)
    scores = {"stage": "int8", "metric": "accuracy", "value": 0.9, "primary": True, "floor": 0.5}
    quality = models[["model", "family", "task"]].assign(**scores, waiver=None, low=0.85, high=0.93)
    quality["standin"] = quality["task"] != "speech_commands"
    freeze = write_freeze(folder / "freeze", models)
    publish(campaigns, folder / "out", freeze=freeze, study=StudyTables(validation, quality))
    return folder / "out"


def test_a_report_without_energy_says_so_first_and_answers_for_latency(report):
    text = prose(report)
    assert text.index("No energy was measured") < text.index("1. How well")
    assert "These are two runtimes on one machine, not two boards" in text
    assert "host-tflm was noisy" in text and "host was noisy" not in text
    assert "stand-in: meaningless" in text
    assert "of latency in a one-sided test over 6 architectures (p = " in text
    assert "FLOPs are a constant multiple of MACs" in text
    assert "sim-pi4" not in text
    analysis = read_json(report / "analysis.json")
    condition = analysis["conditions"][0]
    assert [
        condition[key] for key in ("rig", "precision", "outcome", "n_models", "n_families")
    ] == [*("host", "int8", "latency_s", 43, 13)]
    fit = condition["primary"]["predictors"]["macs"]
    low, high = fit["slope_ci"]
    assert f"power {fit['slope']:.2f} (95% interval {low:.2f} to {high:.2f})" in text
    assert read_json(report / "metrics.json")["host.int8.latency_s.slope"] == fit["slope"]


def test_the_papers_numbers_stand_beside_ours(report):
    rows = read_own_table(report / "tables/paper.csv").set_index("figure")
    differing = rows[rows["paper"] != rows["ours"]]["ours"].to_dict()
    assert differing == {  # this corpus is INT8 alone, with groups of its own
        "Artifacts": "43",
        "Validation invocations": "5160",
        "Largest proxy increase (%)": "271.1",
        "Activation bytes against proxy, Pearson": "0.751",
        "Activation bytes against proxy, Spearman": "0.794",
    }
    assert "'" not in (report / "tables/paper.csv").read_text()  # a spreadsheet gets numbers


def test_an_accuracy_has_its_interval_and_is_set_against_cost_only_on_real_data(report):
    models = read_own_table(report / "tables/models.csv").dropna(subset="accuracy_low")
    assert set(models["task"]) == {"speech_commands"}
    assert "0.9000 0.8500 to 0.9300" in prose(report) and "accuracy&#39;s 95%" in prose(report)


def test_every_simulated_figure_table_and_metric_is_marked(report):
    for out, simulated in {report: False, report / "simulated": True}.items():
        figures, tables = list(out.glob("figures/*.svg")), list(out.glob("[tp]*/*.csv"))
        assert len(figures) > 15 and len(tables) > 15
        assert {"SIMULATED" in path.read_text() for path in figures} == {simulated}
        assert {mark for path in tables for mark in read_own_table(path)["simulated"]} == {
            simulated
        }
        captions = re.findall(
            r"(?s)<figcaption>.*?</figcaption>", (out / "report.html").read_text()
        )
        assert {"Simulated." in caption for caption in captions} == {simulated}
        assert {key.startswith("simulated.") for key in read_json(out / "metrics.json")} == {
            simulated
        }
    assert "Simulated. Every energy" in prose(report / "simulated")[:200]


def test_a_reading_at_the_detection_limit_is_mentioned_before_the_answers(report):
    text = prose(report / "simulated")
    assert text.index("include 1 model with a net energy at or below") < text.index("1. How well")


def test_every_axis_has_its_unit_and_every_link_its_file(report):
    for path in report.rglob("*.svg"):
        labels = [
            each.text for each in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")
        ]
        lists_rows = path.name.startswith(
            ("paper-1", "paper-2", "paper-3", "errors", "pairs", "rigs")
        )
        with_unit = [label for label in labels if re.fullmatch(r".+ \(.+\)", label)]
        assert len(with_unit) >= (1 if lists_rows else 2), path.name
    page = (report / "report.html").read_text()
    for target in re.findall(r'<a href="([^"]*)"', page):
        assert f'id="{target[1:]}"' in page if target[0] == "#" else (report / target).is_file()


def test_every_point_has_its_own_name_and_the_primary_pairs_are_labelled(report):
    svg = "{http://www.w3.org/2000/svg}"
    drawing = ElementTree.parse(report / "figures/macs-host-int8-latency_s.svg")
    points = {
        use.findtext(f"{svg}title").rpartition(": ")[0]: float(use.get("x"))
        for use in drawing.iter(f"{svg}use")
        if len(use)
    }
    macs = corpus().replace("resnet8", HOSTILE).set_index("model")["macs"]
    assert points.keys() == set(macs.index)
    assert np.corrcoef(np.log(macs), [points[model] for model in macs.index])[0, 1] > 0.999999
    labels = {text.text for text in drawing.iter(f"{svg}text")}
    assert {"std_conv_32", "dw_conv_64", "kws_std_conv_32", "kws_dw_conv_64"} <= labels


def test_a_caveat_stands_once_and_the_methods_state_the_rig(report):
    text = prose(report)
    assert text.count("needs a rig with a meter") == text.count("trained on stand-in data") == 1
    assert "On the rig host-tflm, models ran in TensorFlow Lite Micro" in text
    assert "scheduled 43 files in 5 repetitions" in text
    assert f"version {__version__}" in text
    assert "The boundary of the measurement was board input" in prose(report / "simulated")


def test_a_hostile_name_stays_text_in_tables(report):
    assert r"\textless{}img" in (report / "tables/anchors.tex").read_text()
    assert "Simulated" in (report / "simulated/tables/fits.tex").read_text()
    assert "'=<img" in (report / "tables/models.csv").read_text()
    assert HOSTILE in set(read_own_table(report / "tables/models.csv")["model"])


@pytest.mark.parametrize("part", [".", "simulated"])
def test_in_a_browser_nothing_overlaps_and_names_stay_text(report, part, tmp_path, chromium):
    for view in inspect_page(chromium, report / part / "report.html", tmp_path):
        assert (view["faults"], view["fetched"]) == ([], 0)
        assert view["panels"] == len(list((report / part).glob("figures/*.svg")))
        assert HOSTILE in view["text"]
        assert "img" not in view["elements"] and view["scripts"] == 1
        assert "MACs predict" in view["firstScreen"] and "does better" in view["firstScreen"]
        macs = sorted(corpus()["macs"])
        assert view["sortedMacs"] == [macs, macs[::-1]]
        assert view["fileLinks"] == 0 and "tables/fits.csv" in view["text"]
        assert len(view["scrollsTo"]) == 3 and all(0 <= top < 100 for top in view["scrollsTo"])


def test_one_family_is_reported_as_such_in_the_same_bytes_from_any_folder(tmp_path):
    campaign = write_campaign(tmp_path / "campaign", ONE_FAMILY, rig="my rig (a@b)")
    moved = open_campaign(shutil.copytree(campaign.folder, tmp_path / "elsewhere"))
    contents = []
    for source, out in {campaign.folder: tmp_path / "one", moved.folder: tmp_path / "two"}.items():
        publish([open_campaign(source)], out)
        contents.append({p.relative_to(out): p.read_bytes() for p in out.rglob("*") if p.is_file()})
    assert contents[0] == contents[1]
    assert_complete(out)
    assert not (out / "tables/paper.csv").exists() and "beside the paper" not in prose(out)
    assert "No fit of latency to MACs: there is one family, and a fit needs 3." in prose(out)
    assert "my-rig-a-b.int8.latency_s.wrongly_ranked" in read_json(out / "metrics.json")


def test_a_new_report_removes_the_old_ones_files_and_no_others(report, tmp_path):
    out = shutil.copytree(report, tmp_path / "out")
    (out / "figures/mine.svg").write_text("kept")
    publish([], out)
    assert_complete(out)
    assert [path.name for path in out.glob("figures/*")] == ["mine.svg"]
    assert not (out / "simulated").exists()
    assert prose(out).count("Not answered: it needs usable measurements") == 7
    assert read_json(out / "metrics.json") == {"conditions": 0, "trials": 0}


@pytest.mark.parametrize(
    "change",
    [lambda trials: trials[:0], lambda trials: trials.assign(status="invalid", reason="gaps")],
)
def test_a_campaign_with_no_valid_trial_still_has_a_report(tmp_path, change):
    campaign = write_campaign(tmp_path / "a", ONE_FAMILY.assign(role="user"), change_trials=change)
    publish([campaign], tmp_path / "out")
    assert_complete(tmp_path / "out")
    assert "No usable measurements" in prose(tmp_path / "out")


def test_a_lost_trace_costs_only_its_figure(tmp_path, caplog):
    campaign = write_campaign(tmp_path / "a", ONE_FAMILY[:1].assign(role="user"), power=lambda _: 1)
    shutil.rmtree(campaign.folder / "traces")
    publish([campaign], tmp_path / "out")
    assert "No sample trace is drawn" in caplog.text
    assert "Energy was measured on host." in prose(tmp_path / "out")


def test_calibration_graphs_enter_only_the_comparison_that_names_them(tmp_path):
    rows, operators = [], []
    for width in range(4, 24, 2):
        profile = profile_file(tiny_model(tmp_path / "model.tflite", width))
        named = {"model": f"m{width}", "precision": "int8"}
        family = {"family": f"f{width % 10}", "architecture": f"f{width % 10}", "task": "any"}
        rows.append(
            named
            | family
            | {"role": "calibration" if width % 10 == 0 else "user"}
            | profile.predictors()
        )
        operators += [named | row for row in profile.operator_rows()]
    models, how = pd.DataFrame(rows), {"operators": pd.DataFrame(operators), "noise": 0}
    publish([write_campaign(tmp_path / "a", models, **how)], tmp_path / "out")
    (condition,) = read_json(tmp_path / "out/analysis.json")["conditions"]
    write_campaign(tmp_path / "b", models.query("role == 'user'"), **how)
    (without,) = opjoule.analyze(tmp_path / "b").conditions
    assert condition["held_out"] == without["held_out"] and not without["with_calibration"]
    gain = condition["with_calibration"]
    assert gain["n_calibration_graphs"] == 2
    assert gain["macs_error"] != condition["held_out"]["macs"]["error"]
    assert "They took 10 of 50 trials" in prose(tmp_path / "out")
    costs = condition["held_out"]["per_operator"]
    assert (costs["n_models"], list(costs["by_family"])) == (8, ["f2", "f4", "f6", "f8"])
    assert costs["error"] < 0.1
    assert "the cost model" in prose(tmp_path / "out")


def test_pairs_declared_after_measuring_are_never_called_prespecified(tmp_path):
    models = corpus().query("model in ['std_conv_32', 'dw_conv_64', 'residual_24']")
    late = {"pairs": [["residual_24", "dw_conv_64"]]}
    campaign = write_campaign(tmp_path / "a", models, pairs=[], analysis={"pairs": []})
    freeze = write_freeze(tmp_path / "freeze", models, **late)
    publish([campaign], tmp_path / "out", freeze=freeze, settings=AnalysisSettings(**late))
    text, (pair,) = prose(tmp_path / "out"), read_json(tmp_path / "out/analysis.json")["pairs"]
    assert (pair["standard"], pair["standing"], pair["repetitions"]) == (
        "residual_24",
        "exploratory",
        5,
    )
    assert "pairs is [residual_24, dw_conv_64] and was frozen as none" in text
    assert "prespecified pair" not in text and "Second over first" in text
    assert "prespecified" not in (tmp_path / "out/figures/paper-2-pairs.svg").read_text()
