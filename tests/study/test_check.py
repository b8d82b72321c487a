"""Which edits make which stages stale, and which change a model's keys."""

import shutil

import pytest
from ruamel.yaml import YAML

from opjoule.study import check, syntax
from opjoule.study.check import check_study, read_stamp
from opjoule.study.corpus import family_code
from opjoule.study.layout import PACKAGE, Study
from opjoule.study.stages import STAGES
from tests.conftest import ROOT
from tests.study.studies import ONE_MODEL, Checkout, edit

STATEMENT = "\nEDITED = True\n"


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program") / "opjoule"
    return shutil.copytree(PACKAGE, folder, ignore=shutil.ignore_patterns("__pycache__"))


@pytest.fixture
def program(copied, monkeypatch):
    """Appends to a file of the copy of the program that is hashed, until the test ends."""
    for module in (check, syntax):
        monkeypatch.setattr(module, "PACKAGE", copied)
    originals = {}

    def append(name, text=STATEMENT):
        path = copied / name
        originals.setdefault(path, path.read_bytes() if path.exists() else None)
        with path.open("a") as file:
            file.write(text)

    yield append
    for path, content in originals.items():
        path.unlink() if content is None else path.write_bytes(content)


@pytest.fixture
def study(tmp_path):
    shutil.copy(ROOT / "params.yaml", tmp_path)
    shutil.copytree(PACKAGE / "models/families", tmp_path / "families")
    Checkout(tmp_path).set_params(ONE_MODEL)
    return Study(tmp_path)


def stamps(study):
    check_study(study)
    return {name: read_stamp(study, name) for name in STAGES}


def stale(study, change):
    before = stamps(study)
    change()
    return {name for name, stamp in stamps(study).items() if stamp != before[name]}


def test_each_stage_depends_on_its_stamp_and_on_no_source():
    text = (ROOT / "dvc.yaml").read_text()
    stages = YAML(typ="safe").load(text)["stages"]
    assert stages.keys() == {"check", *STAGES} and "src/" not in text
    for name in STAGES:
        assert f"artifacts/watched/{name}.json" in stages[name].get("do", stages[name])["deps"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "text", "reached", "spared"),
    [
        ("bench/inputs.py", "# A remark\n'A docstring'\n", "", " ".join(STAGES)),
        ("bench/inputs.py", STATEMENT, "convert validate measure", "acquire train published"),
        ("models/blocks.py", STATEMENT, "train convert", "acquire measure published"),
        ("models/training/loop.py", STATEMENT, "train", "prepare measure analyze"),
        ("datasets/splits.py", STATEMENT, "prepare banks train convert", "measure published"),
        ("report/templates/added.html", "<p>", "analyze published", "train convert measure"),
    ],
)
def test_an_edit_to_the_program_makes_its_stages_stale(study, program, file, text, reached, spared):
    found = stale(study, lambda: program(file, text))
    assert {*reached.split()} <= found and not {*spared.split()} & found


def test_a_helper_of_the_training_code_counts_however_it_is_imported(program):
    def digest():
        return syntax.program_imports("models/training", within="models").digest

    program("models/training/loop.py", "\nfrom .. import helper\n")
    program("models/helper.py")
    before = digest()
    for unrelated in ("models/conversion.py", "common/files.py"):
        program(unrelated)
    assert digest() == before
    program("models/helper.py")
    assert digest() != before


@pytest.mark.parametrize(
    ("statement", "helper"),
    [
        ("import helper", "families/helper.py"),
        ("from . import helper", "families/helper.py"),
        ("from . import VALUE", "families/__init__.py"),
        ("from families.helper import VALUE", "families/helper.py"),
        ("def late():\n    from ..lib import helper", "lib/helper.py"),
        ("import lib", "lib/__init__.py"),
        ("import helper", "src/helper.py"),
        ("import helper", "on the path/helper.py"),
    ],
)
def test_a_familys_key_covers_what_it_imports_and_no_comment(study, monkeypatch, statement, helper):
    def digest():
        return family_code(study, "families/std_conv.py").digest

    monkeypatch.syspath_prepend(study.root / "on the path")
    family, path = study.root / "families/std_conv.py", study.root / helper
    edit(family, "def build", f"{statement}\ndef build")
    path.parent.mkdir(exist_ok=True)
    path.write_text("VALUE = 1\n")
    before = digest()
    path.write_bytes(b'\xef\xbb\xbf"""A docstring."""\r\nVALUE = (1)  # a remark\r\n')
    edit(family, "Standard", "Plain")
    assert digest() == before
    path.write_text("VALUE = 1.0\n")
    assert digest() != before


@pytest.mark.slow
def test_own_examples_count_and_keep_their_hash_where_they_are_absent(study):
    for name in ("cat/1.png", "dog/2.png"):
        (study.root / "photos" / name).parent.mkdir(parents=True)
        (study.root / "photos" / name).write_text(name)
    own, photos = Checkout(study.root), study.root / "photos"
    own.set_params({"scales.demo.data.cifar10.source": "photos"})
    (photos / "cat/loop").symlink_to(photos)
    assert stale(study, lambda: (photos / ".DS_Store").touch()) == set()
    assert stale(study, lambda: (photos / "cat/1.png").rename(photos / "dog/1.png")) == {"acquire"}
    assert stale(study, lambda: shutil.rmtree(photos)) == set()
    assert stale(study, lambda: own.set_params({"calibration_graphs": True})) == {"measure"}
