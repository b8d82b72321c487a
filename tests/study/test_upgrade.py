"""`opjoule upgrade`, on the files of release 0.1.0 and on a finished study."""

import hashlib
import json
import subprocess

import pytest
from opjoule.study.given import (
    FIRST_RECORD,
    RECORD,
    packed_record,
    read_record,
    warn_if_source_differs,
)
from opjoule.study.merging import Fate, plan_merge

from opjoule.common.errors import OpjouleError
from opjoule.study import upgrade
from opjoule.study.init import release_files, start_study
from opjoule.study.layout import Study
from opjoule.study.upgrade import upgrade_study
from tests.conftest import ROOT
from tests.study.studies import FAMILIES

TRAINING = "src/opjoule/models/training.py"


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


@pytest.fixture
def first(tmp_path):
    """A study as version 0.1.0 started it."""
    write(tmp_path, read_record(FIRST_RECORD))
    return Study(tmp_path)


def test_the_first_record_is_the_release():
    show = ["git", "-C", ROOT, "ls-tree", "-r", "68662e5", "src/opjoule", "dvc.yaml", "docs"]
    done = subprocess.run(show, capture_output=True, text=True, check=False)
    if done.returncode:
        pytest.skip("this checkout lacks the release's commit")
    given = read_record(FIRST_RECORD)
    for line in done.stdout.splitlines():
        _, _, digest, name = line.split()
        assert hashlib.sha1(b"blob %d\0" % len(given[name]) + given[name]).hexdigest() == digest


def test_a_first_study_gets_the_release_and_keeps_every_edit(first):
    given, release = read_record(FIRST_RECORD), release_files()
    family, note = f"{FAMILIES}/dw_conv.py", b"# my note\n"
    mine = {
        family: given[family].replace(b"range(3)", b"range(2)"),
        f"{FAMILIES}/mine.py": b"mine",
        "params.yaml": given["params.yaml"].replace(b"2026", b"7"),
    }
    assert given[TRAINING] != release[TRAINING]
    write(first.root, mine | {TRAINING: note + given[TRAINING]})
    write(first.root, {"dvc.yaml": given["dvc.yaml"].replace(b"\n", b"\r\n")})
    write(first.root, {"data.dvc": given["data.dvc"] + b"  md5: 21f0.dir\n  hash: md5\n"})
    (first.root / "README.md").unlink()

    done = upgrade_study(first)
    assert not done.conflicts
    wanted = release | mine | {TRAINING: note + release[TRAINING]}
    del wanted["README.md"]
    assert {name: (first.root / name).read_bytes() for name in wanted} == wanted
    assert not any((first.root / name).exists() for name in given.keys() - wanted.keys())
    assert (done.originals / TRAINING).read_bytes() == note + given[TRAINING]
    assert not upgrade_study(first).steps

    write(first.root, given)  # as `git reset --hard` does, which leaves the new files
    upgrade_study(first)
    assert (first.root / TRAINING).read_bytes() == release[TRAINING]


@pytest.mark.parametrize(
    ("old", "mine", "new", "fate", "kept"),
    [
        (b"a\n", b"mine\n", b"new\n", Fate.CONFLICT, b"mine\n"),
        (None, b"mine\n", b"new\n", Fate.CONFLICT, b"mine\n"),
        (b"a\n", b"", b"new\n", Fate.CONFLICT, b"new\n"),
        (b"a\n", b"mine\n", None, Fate.KEPT, None),
        (b"\0a", b"\0mine", b"\0new", Fate.KEPT, None),
    ],
)
def test_an_edit_outlives_whatever_the_release_does(tmp_path, old, mine, new, fate, kept):
    write(tmp_path, {"file": mine})
    given, release = ({"file": each} if each else {} for each in (old, new))
    (step,) = plan_merge(tmp_path, given, release)
    assert step.fate is fate
    assert kept in step.content if kept else step.content is None


@pytest.mark.parametrize("changes_params", [False, True])
def test_checkpoints_are_carried_over_once_a_conflict_is_settled(study, changes_params):
    # It was given, and trained by, other code than this release's, and has an edit in that line.
    release, record = release_files(), study.root / RECORD
    record.write_bytes(packed_record(release | {TRAINING: release[TRAINING] + b"# given\n"}))
    write(study.root, {TRAINING: release[TRAINING] + b"# edited\n"})
    study.run("rm -r .work")
    done = upgrade_study(Study(study.root))
    assert (done.conflicts, done.carried) == ([TRAINING], None)

    write(study.root, {TRAINING: release[TRAINING] + b"print()\n"})  # which changes every key
    for name in ("params.yaml", "dvc.lock"):  # edits that no model depends on
        write(study.root, {name: (study.root / name).read_bytes() + b"# a note\n"})
    if changes_params:
        study.set_params({"seed": 7})
    done = upgrade_study(Study(study.root))
    assert (done.conflicts, len(done.carried)) == ([], 0 if changes_params else 3)
    if not changes_params:
        before = study.hashes("artifacts/checkpoints/*/*.h5")
        old_key = key_of(study)
        assert study.run("sh stage.sh train").count(": 0 to train") == 2
        assert key_of(study) != old_key
        assert study.hashes("artifacts/checkpoints/*/*.h5") == before


def test_other_libraries_do_not_cost_the_checkpoints(study):
    record = packed_record(release_files() | {"README.md": b"older"})
    metadata = ".venv/lib/python3.11/site-packages/keras-3.0.0.dist-info/METADATA"
    write(study.root, {RECORD: record, metadata: b"Name: keras\nVersion: 3.0.0\n"})
    study.set_params({"seed": 7})  # which changes every key, as another Keras does
    with pytest.raises(OpjouleError, match=r"pip install keras==3\.0\.0`"):
        upgrade_study(Study(study.root))
    assert (study.root / RECORD).read_bytes() == record


@pytest.mark.parametrize("last", ["data.dvc", "src/opjoule/__init__.py", TRAINING])
def test_an_interrupted_upgrade_ends_as_a_whole_one_does(first, monkeypatch, last):
    given, release, note = read_record(FIRST_RECORD), release_files(), b"# my note\n"
    pointer = given["data.dvc"].replace(b"data/vww", b"data/mine")
    write(first.root, {TRAINING: note + given[TRAINING], "data.dvc": pointer})
    (first.root / TRAINING).chmod(0o750)
    apply = upgrade._apply

    def interrupted(study, step, originals):
        apply(study, step, originals)
        if step.name == last:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(upgrade, "_apply", interrupted)
        upgrade_study(first)
    done = upgrade_study(first)
    assert done.conflicts == ["data.dvc"]
    assert (done.originals / "data.dvc").read_bytes() == pointer
    assert (done.originals / TRAINING).read_bytes() == note + given[TRAINING]
    assert (first.root / TRAINING).stat().st_mode & 0o777 == 0o750
    wanted = release | {TRAINING: note + release[TRAINING], "params.yaml": given["params.yaml"]}
    assert [n for n, c in wanted.items() if (first.root / n).read_bytes() != c] == ["data.dvc"]


def key_of(study):
    record = study.root / "artifacts/checkpoints/dw_conv/dw_conv_32.json"
    return json.loads(record.read_text())["key"]


def test_what_cannot_be_upgraded_is_left_alone(first):
    with pytest.raises(OpjouleError, match="study's own copy"):
        upgrade_study(Study(ROOT))
    write(first.root, {"dvc.lock": b"path: artifacts/checkpoints/std_conv"})
    with pytest.raises(OpjouleError, match="dvc pull"):
        upgrade_study(first)
    assert all((first.root / n).read_bytes() == c for n, c in read_record(FIRST_RECORD).items())

    write(first.root, release_files())
    with pytest.raises(OpjouleError, match="Restore it from Git"):
        upgrade_study(first)
    for record, message in (
        (packed_record({"src/opjoule/__init__.py": b'__version__ = "99.0.0"'}), "version 99"),
        (packed_record({"../outside": b""}), "outside the study"),
        (b"torn", "damaged"),
    ):
        write(first.root, {RECORD: record})
        with pytest.raises(OpjouleError, match=message):
            upgrade_study(first)


def test_a_command_says_when_the_study_has_other_code(first, tmp_path, monkeypatch, caplog):
    def warning(root):
        monkeypatch.chdir(root)
        caplog.clear()
        warn_if_source_differs()
        return caplog.text

    assert "opjoule upgrade" in warning(first.root)
    start_study(new := tmp_path / "new")
    write(new, {f"{FAMILIES}/dw_conv.py": b"mine"})
    assert not warning(new)
    write(new, {TRAINING: b"mine"})
    assert f"edits to {TRAINING}" in warning(new)
