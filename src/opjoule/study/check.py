"""The stage that checks params.yaml, and tells DVC of the changes that it cannot see.

Those are in the installed program and its libraries, the families' files with what they import,
and the user's own examples. It writes their hashes to a file for each stage, on which that stage
depends. It runs in every `dvc repro`, so it imports little and remembers its slow answers.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from opjoule.common.files import json_bytes, read_json, sha256_file, sha256_json, write_bytes
from opjoule.study.layout import PACKAGE, Study
from opjoule.study.stages import STAGES
from opjoule.study.syntax import LIBRARIES, family_imports, program_imports, versions

logger = logging.getLogger(__name__)

# An edit here measures again. What else the stage imports only reads, writes or words results.
_MEASURING_CODE = ("bench", "campaign")
_NOT_PROGRAM = {"__pycache__", "docs", "firmware", "template"}  # the last three, in a wheel


def check_study(study: Study) -> None:
    study.check_release()
    program = sha256_json([sha256_file(path) for path in _files(PACKAGE, _NOT_PROGRAM)])
    code = _remembered(study, "code", program, _stage_code)
    key = [program, sha256_file(study.params), study.release]
    settings = _remembered(study, "params", key, partial(_checked_params, study))
    logger.info(f"{study.params.name}: {settings['summary']}")
    for pointer in study.shared_campaigns.glob("*.dvc"):  # DVC would only call its data missing
        if (study.local_campaigns / pointer.stem).is_dir() and not pointer.with_suffix("").exists():
            logger.warning(
                f"{pointer.stem} has lost its shared copy. Run `opjoule share --restore`."
            )

    families = {name: _family(study, **each) for name, each in settings["families"].items()}
    sources = {task: _source(study, paths) for task, paths in settings["sources"].items() if paths}
    files: dict[str, Any] = {"acquire": sources, "train": families, "convert": families}
    stamps = {}
    for name, stage in STAGES.items():
        # What this machine lacks keeps its value, so that a teammate works from pulled results.
        earlier = read_stamp(study, name)
        libraries = dict.fromkeys(code[name]["libraries"]) | versions(code[name]["libraries"])
        stamps[f"{name}.json"] = {
            "code": code[name]["digest"],
            "libraries": _or_earlier(libraries, earlier.get("libraries", {})),
            "files": _or_earlier(files.get(name, {}), earlier.get("files", {})),
            "params": {key: settings["optional"][key] for key in stage.optional_keys},
        }
    for path in study.watched.glob("*"):
        if path.name not in stamps:
            path.unlink()
    for name, stamp in stamps.items():
        _write_if_changed(study.watched / name, stamp)


def read_stamp(study: Study, stage: str) -> dict[str, Any]:
    """What `check` last wrote for a stage, if anything."""
    with suppress(OSError, ValueError):
        return dict(read_json(study.watched / f"{stage}.json"))
    return {}


def _or_earlier(now: dict[str, Any], earlier: dict[str, Any]) -> dict[str, Any]:
    return {key: value or earlier.get(key) for key, value in now.items()}


def _checked_params(study: Study) -> dict[str, Any]:
    from opjoule.study.estimates import cost_models  # these two are slow to import
    from opjoule.study.params import load_params

    params = load_params(study)
    cost_models(params)  # so that a misspelt board stops the run before any training
    optional = {key for stage in STAGES.values() for key in stage.optional_keys}
    return {
        "summary": f"scale {params.scale}, {len(params.families)} families, seed {params.seed}",
        "families": {
            name: {"file": family.file, "pretrained": family.pretrained}
            for name, family in params.families.items()
        },
        "sources": {task: params.current.data.of(task).paths for task in params.tasks},
        "optional": params.model_dump(mode="json", include=optional),
    }


def _stage_code() -> dict[str, dict[str, Any]]:
    """By stage, a hash of the modules that it imports and the data beside them, and its libraries.

    params.py imports every layer's settings, whose values reach DVC as params.
    """
    stages = {}
    for name, stage in STAGES.items():
        if name == "measure":
            parts = [program_imports(folder, within=folder) for folder in _MEASURING_CODE]
        else:
            module = f"study/{stage.module.replace('.', '/')}.py"
            parts = [program_imports(module, stop_at="study/params.py")]
        folders = {file.parent for part in parts for file in part.files} - {PACKAGE / "study"}
        data = [sha256_file(file) for folder in sorted(folders) for file in _data_files(folder)]
        imported = {module for part in parts for module in part.libraries}
        stages[name] = {
            "digest": sha256_json([[part.digest for part in parts], data]),
            "libraries": [LIBRARIES[module] for module in LIBRARIES if module in imported],
        }
    return stages


def _data_files(package: Path) -> list[Path]:
    """A package's tables and templates, less those of the packages in it."""
    inner = {path.parent.name for path in package.glob("*/__init__.py")}
    return [file for file in _files(package, _NOT_PROGRAM | inner) if file.suffix != ".py"]


def _family(study: Study, file: str, pretrained: bool) -> str:
    path = study.family_file(file)
    if pretrained or not path.is_file():
        return sha256_json({each.name: sha256_file(each) for each in _files(path, set())})
    return family_imports(path, study.import_folders(path)).digest


def _source(study: Study, typed: list[str]) -> str | None:
    """A hash of the listing of a task's own files, or None on a machine that lacks them."""
    paths = [study.home / os.path.expanduser(each) for each in typed]  # noqa: PTH111
    if not all(map(Path.exists, paths)):
        return None
    # A source may be the study's own folder, in which every run changes these.
    results = {study.home / name for name in ("artifacts", "data", "measurements", "reports")}
    stats = ((file.relative_to(top), file.stat()) for top in paths for file in _files(top, results))
    # The change time also tells of a file that was replaced and given its old date.
    return sha256_json([(str(name), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats])


def _files(path: Path, skipped: set[str] | set[Path]) -> Iterator[Path]:
    """A file, or the visible and readable ones in a folder at any depth, through links too."""
    if path.is_file():
        yield path
    seen = set()
    for top, folders, names in os.walk(path, followlinks=True):
        folder = Path(top)
        seen.add(folder.resolve())
        folders[:] = [
            name
            for name in sorted(folders)
            if name[0] != "." and not {name, folder / name} & skipped
            if (folder / name).resolve() not in seen  # a link may lead back
        ]
        files = (folder / name for name in sorted(names) if name[0] != ".")
        yield from (file for file in files if file.is_file() and os.access(file, os.R_OK))


def _remembered(study: Study, name: str, key: object, compute: Callable[[], Any]) -> Any:
    """The last answer if it was computed under this key, or else a new one."""
    path, digest = study.work / "check" / f"{name}.json", sha256_json(key)
    with suppress(OSError, ValueError, KeyError):
        return read_json(path)[digest]
    answer = compute()
    write_bytes(path, json_bytes({digest: answer}))
    return answer


def _write_if_changed(path: Path, value: object) -> None:
    if not path.exists() or path.read_bytes() != json_bytes(value):
        write_bytes(path, json_bytes(value))
