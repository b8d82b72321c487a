import re
import shutil

import pytest

from opjoule.analysis.pairs import matched_pairs
from opjoule.common.errors import OpjouleError
from opjoule.common.tables import read_own_table
from opjoule.datasets.tasks import TASKS
from opjoule.study.corpus import members
from opjoule.study.layout import Study
from opjoule.study.params import QualityCriteria, load_params, study_rig, study_seed
from opjoule.study.quality import judge
from tests.conftest import ROOT
from tests.study.studies import Checkout

CLEAN = (ROOT / "params.yaml").read_text()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "params.yaml").write_text(CLEAN)
    return Checkout(tmp_path)


@pytest.mark.parametrize("scale", ["demo", "full"])
def test_each_scale_is_the_papers_corpus(folder, scale):
    folder.set_params({"scale": scale})
    study = Study(folder.root)
    corpus = members(study, load_params(study))
    assert len({member.name for member in corpus}) == 43
    assert len({member.family for member in corpus}) == 13
    assert {"std_conv_32", "kws_dw_conv_64", "resnet8"} <= {member.name for member in corpus}


def test_stand_in_floors_are_halfway_between_chance_and_perfect():
    params = load_params(Study(ROOT))
    for task, floor in params.scales["demo"].quality.floors.items():
        assert 0 <= floor - (1 + TASKS[task].chance) / 2 < 0.001


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sead": 1}, "sead: no such setting"),
        ({"seed": -1}, "seed: Input should be greater than or equal to 0, not -1"),
        ({"scale": "huge"}, "scale: 'huge' is not among demo, full"),
        ({"format_version": 2}, "Upgrade opjoule"),
        ({"tasks": ["cifar10"]}, "families.kws_std_conv.task: 'speech_commands' is not among"),
        ({"families.std_conv.widths": [16, 16]}, "hold one width twice"),
        ({"families.std_conv.widths": [0]}, "families.std_conv.widths.0"),
        ({"families.std_conv.widths": [True]}, "families.std_conv.widths.0"),
        ({"families.std_conv.file": "nowhere.py"}, "nowhere.py, which does not exist"),
        ({"scales.demo.train.cifar10.epoch": 3}, "scales.demo.train.cifar10.epoch: no such"),
        ({"scales.demo.quality.floors.vww": 75}, "scales.demo.quality.floors.vww"),
        ({"scales.demo.rigs.host.windows": 1}, "scales.demo.rigs.host"),
        ({"scales.full.rigs.host.repetitons": 5}, "scales.full.rigs.host"),
        ({"analysis": {"standard_architecture": "stdconv"}}, "'stdconv' is not among"),
        ({"analysis.pairs": [["std_conv_16", "dw_conv_1"]]}, "'dw_conv_1' is not among"),
        ({"measure": ["host", "pi5"]}, "'pi5' is not among"),
        ({"waivers": {"resnet9": "why"}}, "waivers: 'resnet9' is not among"),
        ({"waivers": {"resnet8": ""}}, "waivers.resnet8"),
        ({"convert.calibration_examples": 301}, "convert.calibration_examples"),
        (
            {"families.a; rm": {"task": "vww", "file": "std_conv.py", "widths": [8]}},
            "families.a; rm",
        ),
    ],
)
def test_a_mistake_is_named(folder, changes, message):
    folder.set_params(changes)
    with pytest.raises(OpjouleError, match=re.escape(message)) as raised:
        load_params(Study(folder.root))
    assert "params.yaml" in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "seed: 1\n", 'duplicate key "seed"'),
        (CLEAN + "\tseed: 1\n", "line"),
        (CLEAN.replace("waivers: {}", "waivers: {resnet8: 2026-13-45}"), "month"),
        ("", "empty"),
    ],
)
def test_broken_yaml_is_named(folder, text, message):
    (folder.root / "params.yaml").write_text(text)
    with pytest.raises(OpjouleError, match=message):
        load_params(Study(folder.root))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("0.003", "3e-3"),
        CLEAN.replace("waivers: {}", "waivers:"),
    ],
)
def test_the_file_as_people_save_it(folder, text):
    (folder.root / "params.yaml").write_bytes(text.encode())
    assert load_params(Study(folder.root)) == load_params(Study(ROOT))


def test_a_board_needs_no_familys_file(folder):
    folder.set_params({"families.mine": {"task": "vww", "file": "not-pulled.tflite"}})
    study = Study(folder.root)
    assert (study_rig(study, "host", {}).window_s, study_seed(study)) == (0.02, 2026)


def test_flags_win_over_params_which_win_over_the_preset(folder):
    folder.set_params({"scales.demo.rigs.lab": {"base": "pi4", "shunt_ohm": 0.01, "retries": 5}})
    rig = study_rig(Study(folder.root), "lab", {"retries": 1})
    assert (rig.board.governor, rig.meter.shunt_ohm, rig.retries) == ("performance", 0.01, 1)


@pytest.mark.parametrize(
    ("accuracies", "passed"),
    [
        ((0.9, 0.9, 0.85), [True, True, True]),
        ((0.9, 0.9, 0.84), [True, True, False]),
        ((0.6, 0.61, 0.61), [False, True, True]),
    ],
)
def test_the_floor_must_be_beaten_and_the_int8_loss_not_exceeded(accuracies, passed):
    stages = ("checkpoint", "fp32", "int8")
    scores = {stage: {"accuracy": value} for stage, value in zip(stages, accuracies, strict=True)}
    criteria = QualityCriteria(floors={"cifar10": 0.6}, max_int8_loss=0.05)
    assert [row["passed"] for row in judge(TASKS["cifar10"], scores, criteria)] == passed


def test_an_older_file_gets_the_default_boards_and_calibration_graphs(folder):
    shutil.copy(ROOT / "tests/fixtures/v1/params.yaml", folder.root)
    study = Study(folder.root)
    assert load_params(study).boards == ["esp32s3", "stm32l4r5-tflm", "pi4"]
    assert study_rig(study, "host", {}).calibration


def test_one_key_turns_calibration_graphs_off_where_a_rig_does_not_ask_for_them(folder):
    folder.set_params({"calibration_graphs": False, "scales.demo.rigs.pi4": {"calibration": True}})
    rigs = [study_rig(Study(folder.root), name, {}) for name in ("host", "pi4")]
    assert [rig.calibration for rig in rigs] == [False, True]


@pytest.mark.parametrize("file", ["params.yaml", "tests/fixtures/v1/params.yaml"])
def test_the_papers_corpus_has_its_nine_pairs_declared_or_not(folder, file):
    shutil.copy(ROOT / file, folder.root)
    predictors = read_own_table(ROOT / "reports/predictors.csv")
    pairs = matched_pairs(predictors, load_params(Study(folder.root)).analysis)
    assert (len(pairs), sum(pair.primary for pair in pairs)) == (9, 2)
