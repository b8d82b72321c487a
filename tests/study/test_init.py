"""What `opjoule init` gives a study."""

import json
import shutil

import pytest

from opjoule.common.errors import OpjouleError
from opjoule.study.init import TEMPLATE, start_study
from opjoule.study.layout import RELEASE, Study
from opjoule.study.params import load_params
from tests.conftest import ROOT
from tests.study.studies import Checkout


@pytest.fixture
def started(tmp_path):
    start_study(tmp_path / "我的 study")
    return Study(tmp_path / "我的 study")


def test_a_study_holds_its_families_and_no_copy_of_the_program(started, tmp_path):
    files = set(Checkout(started.root).run("git ls-files").split())
    families = {family.file for family in load_params(started).families.values()}
    assert files == {*TEMPLATE, *families, RELEASE, "README.md", ".dvc/config"}
    assert {name.split("/")[0] for name in families} == {"families"}
    start_study(tmp_path / "study")
    assert load_params(started).name != load_params(Study(tmp_path / "study")).name


@pytest.mark.slow
def test_a_new_study_runs_an_experiment_although_git_knew_no_author(tmp_path):
    study = Checkout(tmp_path)
    author = {name: study.env.pop(name) for name in list(study.env) if name.endswith("_EMAIL")}
    study.run("EMAIL= opjoule init .")
    study.env |= author
    study.run("dvc exp run --temp --name first check -S seed=7")
    assert "first" in study.run("dvc exp list")


def test_a_study_says_which_release_it_needs(started, caplog):
    shutil.copy(ROOT / "tests/fixtures/v3/opjoule.json", path := started.root / RELEASE)
    stored = json.loads(path.read_text())
    assert started.release == ("i-5f3a07", "0.3.0", stored["given"])
    path.write_text(json.dumps(stored | {"opjoule": "0.0.1"}))
    load_params(started)
    assert "opjoule upgrade" in caplog.text
    for text, message in ((json.dumps({"opjoule": "99.0"}), "needs opjoule 99"), ("{", "damaged")):
        path.write_text(text)
        with pytest.raises(OpjouleError, match=message):
            load_params(started)


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    for target in (tmp_path, tmp_path / "params.yaml"):
        with pytest.raises(OpjouleError, match="already exists"):
            start_study(target)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("params.yaml", "mine")]
