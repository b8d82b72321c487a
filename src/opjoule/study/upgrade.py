"""Bringing a study up to the installed release, with its owner's edits and its finished work.

Which checkpoints are valid can be told only from the old source, so that is saved first. Every
later step can be repeated, and a second run finishes one that a conflict or a kill has stopped.
"""

import re
import shutil
from collections.abc import Container
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib.metadata import distributions, version
from itertools import islice
from pathlib import Path
from typing import Any

from opjoule import __version__
from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json, replacing, sha256_json, write_bytes, write_json
from opjoule.records.lock import held
from opjoule.study.carry_over import Keys, carry_over, valid_work
from opjoule.study.corpus import members
from opjoule.study.fingerprints import data_fingerprint
from opjoule.study.given import (
    FIRST_RECORD,
    RECORD,
    SOURCE,
    Files,
    holds,
    packed_record,
    read_record,
)
from opjoule.study.init import release_files
from opjoule.study.layout import PACKAGE, Study
from opjoule.study.merging import Fate, Step, has_conflict, plan_merge
from opjoule.study.params import Params, load_params
from opjoule.study.train import TRAINING_SPLITS


@dataclass(frozen=True)
class Upgrade:
    steps: list[Step]  # of this run
    originals: Path  # a folder with each merged file as it was
    conflicts: list[str]  # the files that still hold markers. Until none does, it is unfinished
    carried: list[str] | None  # the models that keep their checkpoints; None if it never came to it


def upgrade_study(study: Study) -> Upgrade:
    if study.package.samefile(PACKAGE):
        raise OpjouleError(
            "This command runs the study's own copy of the source, so it has nothing newer to "
            "give. Install the new release in another environment, and run its `opjoule upgrade`."
        )
    if not shutil.which("git"):
        raise OpjouleError("Merging your edits needs git, which is not installed. Install it.")
    folder = study.work / "upgrade"
    folder.mkdir(parents=True, exist_ok=True)
    with held(folder / "lock", "Another `opjoule upgrade` is at work on this study."):
        return _upgrade(study, folder / "unfinished.json", folder / "originals")


def _upgrade(study: Study, unfinished: Path, originals: Path) -> Upgrade:
    given, release = _given(study, unfinished.exists()), release_files()
    steps = []
    if given != release:
        steps = plan_merge(study.root, given, release)
        # After a kill the source is half new, and only the earlier run could tell what is valid.
        if not (unfinished.exists() and _is_half_new(study, given, release)):
            write_json(unfinished, _finished_work(study))
        for step in steps:
            _apply(study, step, originals)
        write_bytes(study.root / RECORD, packed_record(release))

    paths = {name: study.root / name for name in release}
    conflicts = [name for name, p in paths.items() if p.is_file() and has_conflict(p.read_bytes())]
    carried = None
    if unfinished.exists() and not any(name.startswith(SOURCE) for name in conflicts):
        carried = _carry_over(study, read_json(unfinished))
        unfinished.unlink()
    return Upgrade(steps, originals, conflicts, carried)


def _given(study: Study, under_way: bool) -> Files:
    given, record = read_record(FIRST_RECORD), study.root / RECORD
    telling = (f"{SOURCE}/__init__.py", f"{SOURCE}/pipeline/init.py")
    # `git reset --hard` undoes a first upgrade, but leaves its new files, the record among them.
    if not any(holds(study.root / name, given[name]) for name in telling):
        if record.exists():
            given = read_record(record)
        elif (study.package / "pipeline/given.py").exists() and not under_way:
            raise OpjouleError(
                f"This study has no {RECORD}, which tells your edits from the files that it was "
                "given. Restore it from Git. A clone of opjoule has none, and takes `git pull`."
            )
    stated = re.search(rb'__version__ = "(.*)"', given.get(f"{SOURCE}/__init__.py", b""))
    if stated and _numbers(theirs := stated[1].decode()) > _numbers(__version__):
        raise OpjouleError(
            f"The study is at version {theirs}, and this command is only {__version__}. "
            "Upgrade the command, or run the study's own: `make install`, then .venv/bin/opjoule."
        )
    return given


def _is_half_new(study: Study, given: Files, release: Files) -> bool:
    changed = (name for name in given.keys() & release.keys() if given[name] != release[name])
    return any(holds(study.root / name, release[name]) for name in changed)


def _numbers(text: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", text)[:3]]


def _apply(study: Study, step: Step, originals: Path) -> None:
    path = study.root / step.name
    if step.fate in (Fate.MERGED, Fate.CONFLICT) and path.read_bytes() != step.content:
        write_bytes(originals / step.name, path.read_bytes())
    if step.content is not None:
        with replacing(path) as scratch:
            scratch.write_bytes(step.content)
            if path.exists():
                shutil.copymode(path, scratch)
    elif step.fate is Fate.REPLACED:
        path.unlink()


def _finished_work(study: Study) -> dict[str, Any]:
    lock = study.root / "dvc.lock"
    trained = lock.exists() and b"artifacts/checkpoints" in lock.read_bytes()
    if trained and not (study.checkpoints.is_dir() and (study.artifacts / "splits").is_dir()):
        raise OpjouleError(
            "This clone lacks the study's checkpoints or splits, so an upgrade could not keep "
            "them. Run `dvc pull` first. To train everything anew instead, delete dvc.lock."
        )
    params = load_params(study)
    valid = valid_work(study, params) if (study.artifacts / "splits").is_dir() else {}
    if trained and not valid:
        _refuse_other_libraries(study)
    inputs = _inputs(study, params, valid)
    return {model: {"keys": asdict(keys), "inputs": inputs[model]} for model, keys in valid.items()}


def _refuse_other_libraries(study: Study) -> None:
    """Keys hold the libraries' versions, so under other ones every checkpoint looks stale."""
    environments = (study.root / ".venv", (study.root / ".bin").resolve().parent)  # as in stage.sh
    folders = [str(path) for each in environments for path in each.glob("lib/*/site-packages")]
    pins = [
        f"{name}=={used.version}"
        for name in ("tensorflow", "keras", "ai-edge-litert")
        for used in islice(distributions(name=name, path=folders), 1)
        if used.version != version(name)
    ]
    if pins:
        raise OpjouleError(
            "The study runs on other libraries than this command, so an upgrade could not keep "
            f"its checkpoints. Run `pip install {' '.join(pins)}` in this command's environment "
            "first. To train everything anew instead, delete dvc.lock."
        )


def _carry_over(study: Study, work: dict[str, Any]) -> list[str]:
    """Not what depends on settings, data or a family that changed while a conflict was open."""
    if not work:
        return []
    params, valid = load_params(study), {}
    for model, now in _inputs(study, params, work).items():
        then, keys = work[model]["inputs"], Keys(**work[model]["keys"])
        if now["training"] == then["training"]:
            valid[model] = keys if now == then else replace(keys, conversion="")
    try:
        return carry_over(study, params, valid)
    except SyntaxError as error:
        raise OpjouleError(
            f"{error.filename} is no longer valid Python (line {error.lineno}: {error.msg}). "
            "Correct it, and run `opjoule upgrade` again to keep the checkpoints."
        ) from error


def _inputs(study: Study, params: Params, models: Container[str]) -> dict[str, dict[str, str]]:
    """By model, hashes of all that its training and conversion depend on, but opjoule's code."""
    data = cache(lambda task, *splits: data_fingerprint(study.splits(task), *splits))
    return {
        m.name: {
            "training": sha256_json([repr(m.recipe), data(m.task, *TRAINING_SPLITS)]),
            "conversion": sha256_json(
                [repr(params.convert), params.families[m.family].inputs, data(m.task, "test")]
            ),
        }
        for m in members(study, params)
        if m.name in models
    }
