"""What names finished work, and what makes DVC rerun a stage, against the real import graph."""

import shutil

import grimp
import pytest
from opjoule.study.fingerprints import (
    CONVERSION_CODE,
    PACKAGE,
    TRAINING_CODE,
    code_fingerprint,
    reached_code,
)
from ruamel.yaml import YAML

from opjoule.cli.stage import STAGES
from tests.conftest import ROOT

DVC_STAGES = {
    name: stage.get("do", stage)
    for name, stage in YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"].items()
}
# The first two compute nothing, and an edit must never replace a measurement.
WATCH_NO_CODE = {"check", "watch", "measure"}
# What the first reads reaches DVC as params, and the second holds the version.
NO_DEP = {"opjoule.study.params", "opjoule"}
STD_CONV = (PACKAGE / "models/families/std_conv.py").read_text()


@pytest.fixture(scope="module")
def imported():
    graph = grimp.build_graph("opjoule", exclude_type_checking_imports=True, cache_dir=None)
    for module in NO_DEP:
        for importer in graph.find_modules_that_directly_import(module):
            graph.remove_import(importer=importer, imported=module)
    return lambda module: {module, *graph.find_upstream_modules(module)}


def watches(dep, module):
    path = f"src/{module.replace('.', '/')}"
    return dep == f"{path}.py" or f"{path}/".startswith(f"{dep}/")


def code_deps(stage):
    return [dep for dep in DVC_STAGES[stage].get("deps", []) if dep.startswith("src/")]


@pytest.mark.parametrize("stage", sorted(DVC_STAGES.keys() - WATCH_NO_CODE))
def test_a_stage_watches_the_code_that_it_imports_and_no_other(imported, stage):
    modules, deps = imported(f"opjoule.study.{STAGES[stage][0]}"), code_deps(stage)
    unwatched = [m for m in sorted(modules) if not any(watches(dep, m) for dep in deps)]
    assert not unwatched, f"add these to the deps of {stage} in dvc.yaml"
    assert [dep for dep in deps if not any(watches(dep, m) for m in modules)] == []


@pytest.mark.parametrize(
    ("stage", "code"), [("train", TRAINING_CODE), ("convert", CONVERSION_CODE)]
)
def test_dvc_watches_all_code_that_names_finished_work(imported, stage, code):
    assert reached_code(code).keys() <= imported(f"opjoule.study.{stage}")
    for module in reached_code(code) | reached_code(STD_CONV):
        assert any(watches(dep, module) for dep in code_deps(stage)), module


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("models/blocks.py", "# Keras's default", "# The default", ""),
        ("models/blocks.py", "Class probabilities", "Probabilities", ""),
        ("models/blocks.py", "\n", "\r\n", ""),
        ("models/blocks.py", "def pool(", "def mine(x):\n    return x\n\n\ndef pool(", ""),
        ("models/blocks.py", "DepthwiseConv2D(3", "DepthwiseConv2D(5", ""),  # not in std_conv
        ("models/blocks.py", "MOMENTUM = 0.9", "MOMENTUM = 0.8", "family"),
        ("models/blocks.py", "use_bias=False", "use_bias=0", "family"),
        ("models/blocks.py", "def pool(", "layers.ReLU = layers.ELU\n\n\ndef pool(", "family"),
        ("models/adam.py", "iterations + 1", "iterations + 2", "training"),
        ("models/settings.py", "dense: bool = True", "dense: bool = False", "conversion"),
        ("datasets/seeds.py", "crc32", "adler32", "conversion"),
        ("datasets/quality.py", "argmax", "argmin", "conversion"),
        ("bench/inputs.py", "0.5", "0.4", "conversion"),
        ("study/export.py", "num_threads=1", "num_threads=2", "conversion"),
        ("datasets/splits.py", "- self._mean", "+ self._mean", "training conversion"),
        ("datasets/vww.py", "quality=90", "quality=80", ""),  # it counts through the data
    ],
)
def test_an_edit_changes_only_the_fingerprints_that_it_bears_on(tmp_path, file, old, new, changed):
    for folder in ("bench", "datasets", "models", "study", "records"):
        shutil.copytree(PACKAGE / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.pyc"))
    text = (PACKAGE / file).read_text()
    assert old in text
    (tmp_path / file).write_bytes(text.replace(old, new).encode())
    sources = {"family": STD_CONV, "training": TRAINING_CODE, "conversion": CONVERSION_CODE}
    differing = [
        n for n, s in sources.items() if code_fingerprint(s, tmp_path) != code_fingerprint(s)
    ]
    assert differing == changed.split()


def test_a_familys_own_comments_and_layout_do_not_count():
    reworded = STD_CONV.replace("Standard", "Plain").replace("x = inputs", "x = (inputs)  # start")
    assert code_fingerprint(reworded) == code_fingerprint(STD_CONV)
    assert code_fingerprint(STD_CONV.replace("2 *", "3 *")) != code_fingerprint(STD_CONV)
