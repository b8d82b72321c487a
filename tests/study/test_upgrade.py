"""`opjoule upgrade`, on studies that the older releases make, from their commits."""

import json
import subprocess

import pytest

from opjoule.common.errors import OpjouleError
from opjoule.study import upgrade
from opjoule.study.convert import find_exports
from opjoule.study.corpus import members
from opjoule.study.init import pipeline_files, start_study, text_hash
from opjoule.study.layout import RELEASE, Study
from opjoule.study.params import load_params
from opjoule.study.train import corpus_trainings, unfinished
from opjoule.study.upgrade import upgrade_study
from tests.conftest import ROOT
from tests.study.studies import Checkout, edit

pytestmark = pytest.mark.slow

RELEASES = ("68662e5", "424223e")
MODELS = "src/opjoule/models"
METER = "src/opjoule/bench/meters/base.py"
OWN_FAMILY = """\
from opjoule.models.blocks import classify, conv

def build(inputs, width, classes):
    return classify(conv(inputs, width), classes)
"""


def start_old_study(release, folder):
    """With an edited family, edited blocks, a family of its own and an edited meter."""
    program = Checkout(folder / release, {"CHECKOUT": ROOT, "PYTHONPATH": "src"})
    program.run(f'git -C "$CHECKOUT" archive {release} -- . :!reports :!tests | tar -x')
    program.run("python -m opjoule init ../study")
    study = Checkout(folder / "study")
    edit(study.root / MODELS / "families/dw_conv.py", "range(3)", "range(2)")
    edit(study.root / MODELS / "blocks.py", "MOMENTUM = 0.9", "MOMENTUM = 0.8")
    edit(study.root / METER, "\n", "\n# My meter\n")
    (study.root / "mine.py").write_text(OWN_FAMILY)
    files = {"dw_conv": f"{MODELS}/families/dw_conv.py", "mine": "mine.py"}
    families = {n: {"task": "cifar10", "file": f, "widths": [8]} for n, f in files.items()}
    study.set_params({"tasks": ["cifar10"], "families": families, "workers": 1})
    study.set_params({"convert.calibration_examples": 10, "scales.demo.train.cifar10.epochs": 1})
    return study


@pytest.fixture(scope="module", params=RELEASES)
def untrained(request, tmp_path_factory):
    known = subprocess.run(["git", "-C", ROOT, "cat-file", "-e", request.param], check=False)
    if known.returncode:
        pytest.skip("this checkout lacks the release's commit")
    return start_old_study(request.param, tmp_path_factory.mktemp("old"))


def copy_of(study, folder):
    subprocess.run(["cp", "-a", study.root, folder], check=True)
    return Checkout(folder)


@pytest.fixture
def old(untrained, tmp_path):
    return copy_of(untrained, tmp_path / "my study")


def contents(study):
    """Of the files that Git would keep. A study's name is random."""
    names = study.run("git ls-files --cached --others --exclude-standard").splitlines()
    files = {name: path.read_bytes() for name in names if (path := study.root / name).exists()}
    return files | {RELEASE: json.loads(files.get(RELEASE, "{}")) | {"name": None}}


def test_it_keeps_every_edit_and_no_copy_of_the_program(old):
    edit(old.root / "dvc.yaml", "stages:", "# My note\nstages:")
    (old.root / "README.md").write_text("Mine")
    (old.root / "docs/notes.md").write_text("Mine")
    (old.root / MODELS / "helper.py").write_text("from .blocks import conv\n")
    old.run("echo /photos >> .gitignore; sed -i 's/$/\\r/' Makefile")
    before = contents(old)

    done = upgrade_study(Study(old.root))
    after = contents(old)
    assert done.set_aside == {name: f"set-aside/{name}" for name in (METER, "dvc.yaml")}
    assert all(after[place] == before[name] for name, place in done.set_aside.items())
    others = {"params.yaml", "mine.py", "docs/notes.md", ".dvc/config", RELEASE}
    assert after.keys() == {*pipeline_files(), *done.families, *done.set_aside.values(), *others}
    assert after["README.md"] == b"Mine" and b"/photos\n" in after[".gitignore"]
    assert after["dvc.yaml"] == (ROOT / "dvc.yaml").read_bytes()
    assert after["families/helper.py"] == before[f"{MODELS}/helper.py"]

    study = Study(old.root)
    edited, own = (member.recipe.code.sources for member in members(study, load_params(study)))
    assert b"range(2)" in edited["families/dw_conv.py"]
    assert all(b"MOMENTUM = 0.8" in each["families/blocks.py"] for each in (edited, own))
    assert not upgrade_study(study).changed and contents(old) == after


def test_it_trains_and_converts_nothing_that_was_valid(old):
    train = "train" if (old.root / ".opjoule").exists() else "'train dw_conv' 'train mine'"
    stages = f"acquire 'prepare cifar10' {train} convert"
    old.run(f"for stage in {stages}; do sh stage.sh $stage; done; rm -r .work")
    edit(old.root / "mine.py", "width), classes", "2 * width), classes")  # which makes it stale
    study = Study(old.root)
    assert upgrade_study(study).carried == 1

    old.run("sh stage.sh acquire; sh stage.sh prepare cifar10")
    trainings = corpus_trainings(study, params := load_params(study))
    kept, stale = trainings
    assert list(unfinished(study, trainings)) == [stale]
    export = find_exports(study, params, {kept: [trainings[kept].weights]})[kept]
    assert export.artifact("int8").read_bytes() == study.tflite(kept.name, "int8").read_bytes()


@pytest.mark.parametrize("untrained", RELEASES[1:], indirect=True)
def test_an_interrupted_upgrade_ends_as_a_whole_one_does(untrained, tmp_path, monkeypatch):
    whole, write = copy_of(untrained, tmp_path / "whole"), upgrade.write_bytes
    upgrade_study(Study(whole.root))
    for last in ("families/blocks.py", "mine.py", "params.yaml", "dvc.yaml", RELEASE):
        study = copy_of(untrained, tmp_path / last.replace("/", " "))

        def interrupted(path, content, stop=study.root / last):
            write(path, content)
            if path == stop:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(upgrade, "write_bytes", interrupted)
            upgrade_study(Study(study.root))
        assert list(upgrade_study(Study(study.root)).set_aside) == [METER]
        assert contents(study) == contents(whole)


def test_what_cannot_be_upgraded_is_left_alone(old):
    def refusal():
        before = contents(old)
        with pytest.raises(OpjouleError) as raised:
            upgrade_study(Study(old.root))
        assert contents(old) == before
        return str(raised.value)

    (old.root / "dvc.lock").write_text("path: artifacts/checkpoints")
    assert "dvc pull" in refusal()

    old.run("mkdir -p artifacts/splits artifacts/checkpoints")
    (keras := old.root / ".venv/lib/python3.11/site-packages/keras-3.0.dist-info").mkdir(
        parents=True
    )
    (keras / "METADATA").write_text("Name: keras\nVersion: 3.0\n")
    assert "pip install keras==3.0`" in refusal()

    old.run("mkdir families; echo 'another' > families/dw_conv.py")
    assert "would become families/dw_conv.py" in refusal()


def test_a_clone_of_opjoule_is_no_study_to_upgrade(tmp_path):
    with pytest.raises(OpjouleError, match="git pull"):
        upgrade_study(Study(tmp_path))


def test_a_later_release_renews_the_pipeline_alone(tmp_path):
    start_study(tmp_path)
    study, record = Checkout(tmp_path), json.loads((tmp_path / RELEASE).read_text())
    edit(tmp_path / "families/dw_conv.py", "range(3)", "range(2)")
    edit(tmp_path / "stage.sh", "home=", "# My note\nhome=")
    current = contents(study)
    (tmp_path / "dvc.yaml").write_bytes(b"older")
    record["given"] |= {"dvc.yaml": text_hash(b"older"), "../outside": text_hash(b"")}
    (tmp_path / RELEASE).write_text(json.dumps(record))
    done = upgrade_study(Study(tmp_path))
    assert done.changed and not done.set_aside and contents(study) == current
