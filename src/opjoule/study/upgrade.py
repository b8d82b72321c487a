"""Bringing a study up to the installed release, with its owner's edits and its finished work.

A study of 0.1 or 0.2 holds a copy of the program. Its upgrade has three steps, and a second run
finishes one that was killed:

1. The old program says which checkpoints are valid, and they are copied to their new keys in
   .work/. Nothing else changes.
2. One rename takes the old program out of src/.
3. The families are written, the files that the study was given are renewed or removed, and the old
   program is deleted. Each of these can be repeated.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distributions
from itertools import count, islice
from pathlib import Path

from filelock import FileLock, Timeout

from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json, write_bytes, write_json
from opjoule.study.campaigns import local_folder
from opjoule.study.convert import adopt_artifacts, find_exports
from opjoule.study.corpus import Model, members
from opjoule.study.families import pretrained_models
from opjoule.study.init import (
    Files,
    link_environment,
    pipeline_files,
    release_record,
    text_hash,
    unique_name,
    with_own_families,
)
from opjoule.study.layout import PACKAGE, RELEASE, SHIPPED_FAMILIES, SOURCE, Study
from opjoule.study.params import Params, parse_params
from opjoule.study.syntax import family_imports, versions
from opjoule.study.train import adopt_checkpoint, find_trainings

SET_ASIDE = "set-aside"
_OLD = ".opjoule"  # 0.2 kept given.zip there, and an upgrade under way its journal and old program
_MODELS = f"{SOURCE}/models"
_OWN_LINES = (".gitignore", ".dvcignore")  # lists, to which the release's lines are added
# Run by the old program: the keys under which it takes each model as trained and as converted.
_OLD_KEYS = """
import json, pathlib
from opjoule import __version__
from opjoule.pipeline.layout import Study
from opjoule.pipeline.params import load_params
study = Study(pathlib.Path.cwd())
params, keys = load_params(study), {"training": {}, "conversion": {}}
if __version__ == "0.1.0":
    from opjoule.pipeline.convert import _result_folders
    from opjoule.pipeline.corpus import members
    from opjoule.pipeline.train import find_trainings
    prepared = [m for m in members(study, params) if study.splits(m.recipe.task).is_dir()]
    for model, training in find_trainings(study, prepared).items():
        keys["training"][model.name] = training.folder.name
        family = params.families[model.family].model_copy(update={"widths": [model.recipe.width]})
        alone = {"families": {model.family: family}, "tasks": [family.task]}
        if study.weights(model.family, model.name).exists():
            (folder,) = _result_folders(study, params.model_copy(update=alone)).values()
            keys["conversion"][model.name] = folder.name
else:
    from opjoule.pipeline.carry_over import valid_work
    from opjoule.pipeline.convert import result_folders
    from opjoule.pipeline.corpus import Pretrained, models
    for name, valid in valid_work(study, params).items():
        keys["training"][name], keys["conversion"][name] = valid.training, valid.conversion
    given = [m for m in models(study, params) if isinstance(m, Pretrained)]
    sources = {m: m.files for m in given if study.scores(m.name).exists()}
    for model, folder in result_folders(study, params, sources).items():
        keys["conversion"][model.name] = folder.name
print(json.dumps(keys))
"""


@dataclass(frozen=True)
class Upgrade:
    changed: bool  # false for a study that was at this release already
    families: list[str]  # the files that now hold its families, their blocks and their helpers
    set_aside: dict[str, str]  # each edited file that no longer runs, and where it is now
    carried: int | None  # the models that keep their checkpoints; None where no key changed form


def upgrade_study(study: Study) -> Upgrade:
    study.work.mkdir(exist_ok=True)
    try:
        with FileLock(study.work / "upgrade.lock", timeout=0):
            return _upgrade(study)
    except Timeout:
        raise OpjouleError("Another `opjoule upgrade` is at work on this study.") from None


def _upgrade(study: Study) -> Upgrade:
    root, old, release = study.root, study.root / _OLD, study.release
    journal, new = old / "upgrade.json", pipeline_files()
    carried: int | None
    if study.holds_old_program:
        given = _given_by_old_release(study)
        carried = _carry_over(study, _family_files(study, root, given))
        shutil.rmtree(old / "src", ignore_errors=True)  # left by an upgrade that Git has undone
        write_json(journal, {"given": given, "carried": carried})
        (old / "src").mkdir()
        (root / SOURCE).rename(old / SOURCE)
    if journal.exists():
        given, carried = read_json(journal)["given"], read_json(journal)["carried"]
        families = _family_files(study, old, given)
        for name, content in families.items():
            write_bytes(root / name, content)
        write_bytes(study.params, with_own_families(study.params.read_bytes()))
        aside = {
            name: _set_aside(root, name, content)
            for name, content in _edited(old, given).items()
            if not _family_path(name, given)
        }
    elif release:
        given, carried, families, aside = release.given, None, {}, {}
    else:
        raise OpjouleError(
            f"This folder has no {RELEASE}. A clone of opjoule has none, and takes `git pull`. "
            "In a study, restore it from Git."
        )

    record = release_record(release.name if release else unique_name(root), new)
    changed = journal.exists() or text_hash((root / RELEASE).read_bytes()) != text_hash(record)
    if changed:
        aside |= _renew(root, given, new)
        write_bytes(root / RELEASE, record)
    link_environment(root)
    local_folder(study)
    journal.unlink(missing_ok=True)
    shutil.rmtree(old, ignore_errors=True)
    with suppress(OSError):
        (root / "src").rmdir()
    return Upgrade(changed, sorted(families), aside, carried)


def _given_by_old_release(study: Study) -> dict[str, str]:
    """A hash of each file that the study was given, which tells those that its owner edited."""
    if not (study.root / SOURCE / "pipeline/given.py").exists():  # 0.1.0 left no record
        return dict(read_json(Path(__file__).with_name("given-0.1.0.json")))
    record = study.root / _OLD / "given.zip"
    try:
        with zipfile.ZipFile(record) as archive:
            return {name: text_hash(archive.read(name)) for name in archive.namelist()}
    except (OSError, zipfile.BadZipFile, zlib.error) as error:
        raise OpjouleError(
            f"{record} tells your edits from the files that the study was given, and cannot be "
            f"read ({error}). Restore it from Git. A clone of opjoule takes `git pull` instead."
        ) from error


def _edited(top: Path, given: Mapping[str, str]) -> Files:
    """The files of the old program under `top` that its owner changed or added."""
    return {n: c for n, c in _read(top, SOURCE).items() if text_hash(c) != given.get(n)}


def _read(top: Path, folder: str) -> Files:
    paths = (path for path in sorted((top / folder).rglob("*")) if path.is_file())
    kept = (path for path in paths if "__pycache__" not in path.parts)
    return {path.relative_to(top).as_posix(): path.read_bytes() for path in kept}


def _family_path(name: str, given: Mapping[str, str]) -> str | None:
    """Where a file of the old program goes if it is a family, the blocks, or a helper of those."""
    if name.startswith(f"{SHIPPED_FAMILIES}/"):
        return f"families/{name.removeprefix(f'{SHIPPED_FAMILIES}/')}"
    if name == f"{_MODELS}/blocks.py" or (name.startswith(f"{_MODELS}/") and name not in given):
        return f"families/{name.removeprefix(f'{_MODELS}/')}"
    return None


def _family_files(study: Study, top: Path, given: Mapping[str, str]) -> Files:
    """The families' code as it will be, from the old program under `top` and the study's files.

    If blocks.py was edited or has helpers beside it, the study keeps its own, and imports follow.
    """
    root, edited = study.root, _edited(top, given)
    own_blocks = any(
        _family_path(name, given) and not name.startswith(SHIPPED_FAMILIES) for name in edited
    )
    named = [family.file for family in parse_params(study).families.values()]
    files: Files = {}
    for name, content in _read(top, _MODELS).items():
        is_family = name.startswith(SHIPPED_FAMILIES)
        if not (target := _family_path(name, given)) or not (is_family or own_blocks):
            continue
        if name.endswith("/__init__.py") and name not in edited:
            continue
        moved = _with_new_imports(content, own_blocks, was_family=is_family)
        there = root / target
        taken = files.get(target) or (there.read_bytes() if there.exists() else moved)
        if taken == moved:
            files[target] = moved
        elif name in edited or not is_family or name in map(os.path.normpath, named):
            raise OpjouleError(
                f"{name} would become {target}, and the study has another file of that name. "
                "Rename one of them, and run `opjoule upgrade` again."
            )
    for path in _own_code(study, named):
        content = path.read_bytes()
        if (moved := _with_new_imports(content, own_blocks, was_family=False)) != content:
            files[path.relative_to(root).as_posix()] = moved
    return files


def _own_code(study: Study, named: list[str]) -> Iterator[Path]:
    """The families that lie in the study but outside the old program, with their helpers."""
    for path in (Path(os.path.normpath(study.root / file)) for file in named):
        if path.suffix == ".py" and path.is_file():
            for file in family_imports(path, study.import_folders(path)).files:
                program = file.is_relative_to(study.root / SOURCE) or file.is_relative_to(PACKAGE)
                if file.is_relative_to(study.root) and not program:
                    yield file


def _with_new_imports(source: bytes, own_blocks: bool, was_family: bool) -> bytes:
    source = re.sub(rb"\bopjoule\.models\.families\b", b"families", source)
    if own_blocks:
        source = re.sub(rb"\bopjoule\.models\b", b"families", source)
    if was_family:  # its parent package was opjoule.models
        parent = b"families" if own_blocks else b"opjoule.models"
        source = re.sub(rb"\bfrom \.\.(?=\w)", b"from %s." % parent, source)
        source = re.sub(rb"\bfrom \.\. ", b"from %s " % parent, source)
    return source


def _carry_over(study: Study, families: Files) -> int:
    """Copy valid checkpoints and their artifacts to their new keys in .work/, and count them."""
    lock, prepared = study.root / "dvc.lock", (study.artifacts / "splits").is_dir()
    trained = lock.exists() and b"artifacts/checkpoints" in lock.read_bytes()
    if trained and not (prepared and study.checkpoints.is_dir()):
        raise OpjouleError(
            "This clone lacks the study's checkpoints or splits, so an upgrade could not keep "
            "them. Run `dvc pull` first. To train everything anew instead, delete dvc.lock."
        )
    if not prepared:
        return 0
    keys, params = _old_keys(study), parse_params(study)
    with tempfile.TemporaryDirectory(dir=study.work) as scratch:
        corpus = members(*_as_upgraded(study, params, families, Path(scratch)))
    sources: dict[Model, Sequence[Path]] = {}
    known = [member for member in corpus if member.name in keys["training"]]
    for member, training in find_trainings(study, known).items():
        if not training.weights.exists():
            adopt_checkpoint(study, member, keys["training"][member.name], training)
        if training.weights.exists():
            sources[member] = [training.weights]
    if not (carried := len(sources)) and trained:
        _refuse_other_libraries(study)

    for name, family in params.families.items():
        if family.pretrained:
            sources |= {model: model.files for model in pretrained_models(study, name, family)}
    converted = {model: own for model, own in sources.items() if model.name in keys["conversion"]}
    for model, export in find_exports(study, params, converted).items():
        if not export.out.exists():
            adopt_artifacts(study, model.name, keys["conversion"][model.name], export.out)
    return carried


def _old_keys(study: Study) -> dict[str, dict[str, str]]:
    done = subprocess.run(
        [sys.executable, "-B", "-P", "-c", _OLD_KEYS],
        cwd=study.root,
        env=os.environ | {"PYTHONPATH": "src"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        cause = "".join(done.stderr.strip().splitlines()[-1:])
        raise OpjouleError(
            f"The study's own program could not say which checkpoints are valid ({cause}). Nothing "
            "was changed. Mend that, so that `dvc repro train` works, and upgrade again."
        )
    return dict(json.loads(done.stdout.splitlines()[-1]))


def _as_upgraded(study: Study, params: Params, families: Files, root: Path) -> tuple[Study, Params]:
    """A stand-in for the study under `root`, with the built families' code as it will be."""
    built = {name: family for name, family in params.families.items() if not family.pretrained}
    own = _own_code(study, [family.file for family in built.values()])
    files = {path.relative_to(study.root).as_posix(): path.read_bytes() for path in own}
    for name, content in (files | families).items():
        write_bytes(root / name, content)
    for name, family in built.items():
        path = Path(os.path.normpath(study.root / family.file))
        inside = path.is_relative_to(study.root)
        file = path.relative_to(study.root) if inside else path
        built[name] = family.model_copy(update={"file": str(file)})
    return Study(root), params.model_copy(update={"families": built})


def _refuse_other_libraries(study: Study) -> None:
    """Keys hold the libraries' versions, so under other ones every checkpoint looks stale."""
    environments = (study.root / ".venv", (study.root / ".bin").resolve().parent)
    folders = [str(path) for each in environments for path in each.glob("lib/*/site-packages")]
    pins = [
        f"{name}=={used.version}"
        for name, installed in versions(["tensorflow", "keras", "ai-edge-litert"]).items()
        for used in islice(distributions(name=name, path=folders), 1)
        if used.version != installed
    ]
    if pins:
        raise OpjouleError(
            "The study runs on other libraries than this command, so an upgrade could not keep "
            f"its checkpoints. Run `pip install {' '.join(pins)}` in this command's environment "
            "first. To train everything anew instead, delete dvc.lock."
        )


def _renew(root: Path, given: Mapping[str, str], new: Files) -> dict[str, str]:
    """Replace or remove what the study was given. Return the edited files that were set aside."""
    aside = {}
    for name in sorted({*given, *new} - {"params.yaml"}):
        path, wanted = root / name, new.get(name)
        if name.startswith(SOURCE) or not path.resolve().is_relative_to(root.resolve()):
            continue
        content = path.read_bytes() if path.is_file() else None
        found = None if content is None else text_hash(content)
        if wanted and found and text_hash(wanted) in (given.get(name), found):
            continue  # the release has nothing new for it
        # DVC rewrites data.dvc, which is no edit.
        if content is not None and found != given.get(name) and name != "data.dvc":
            if name == "README.md":
                continue
            if wanted and path.name in _OWN_LINES:
                lines = dict.fromkeys([*content.splitlines(), *wanted.splitlines()])
                wanted = b"\n".join([*lines, b""])
            else:
                aside[name] = _set_aside(root, name, content)
        if wanted:
            write_bytes(path, wanted)
        else:
            path.unlink(missing_ok=True)
            with suppress(OSError):  # it stops at the first folder that holds anything
                os.removedirs(path.parent)
    return aside


def _set_aside(root: Path, name: str, content: bytes) -> str:
    """Never over another file, such as one from an earlier upgrade."""
    places = (f"{SET_ASIDE}/{name}{f'.{n}' if n else ''}" for n in count())
    free = (p for p in places if not (root / p).exists() or (root / p).read_bytes() == content)
    write_bytes(root / (place := next(free)), content)
    return place
