"""The record of what a study was given, which tells its owner's edits from a release's files."""

import io
import logging
import os
import zipfile
import zlib
from pathlib import Path

from opjoule.common.errors import OpjouleError
from opjoule.study.layout import PACKAGE, Study

logger = logging.getLogger(__name__)

Files = dict[str, bytes]  # by their path in a study
SOURCE = "src/opjoule"
RECORD = ".opjoule/given.zip"
# Version 0.1.0 left no record, so this holds what its `opjoule init` wrote.
FIRST_RECORD = Path(__file__).with_name("given-0.1.0.zip")
_BUILT = {"__pycache__", "template", "build", "managed_components"}


def read_files(path: Path, name: str) -> Files:
    """A file, or all that a folder holds, as a study would have them under `name`."""
    if not path.is_dir():
        return {name: path.read_bytes()}
    files: Files = {}
    for child in sorted(os.scandir(path), key=lambda entry: entry.name):
        if child.name not in _BUILT:
            files |= read_files(Path(child), f"{name}/{child.name}")
    return files


def packed_record(files: Files) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def read_record(path: Path) -> Files:
    try:
        with zipfile.ZipFile(path) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
    except (zipfile.BadZipFile, zlib.error) as error:
        raise OpjouleError(f"{path} is damaged: {error}. Restore it from Git.") from error
    if not all(_is_inner_path(name) for name in files):
        raise OpjouleError(f"{path} names files outside the study. Restore it from Git.")
    return files


def _is_inner_path(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def unix_text(content: bytes) -> bytes:
    """Git or an editor may have changed the line ends, which is no edit."""
    return content if b"\0" in content else content.replace(b"\r\n", b"\n")


def warn_if_source_differs() -> None:
    """Stages run the study's copy of the source, and other commands run the installed one."""
    study = Study.find()
    if study is None or study.package.samefile(PACKAGE):
        return
    installed = read_files(PACKAGE, SOURCE)
    differing = [
        name
        for name, content in installed.items()
        if "/models/families/" not in name  # every command reads those from the study
        and not holds(study.root / name, content)
    ]
    if not differing:
        return
    record = study.root / RECORD
    given = read_record(record) if record.exists() else {}
    if all(given.get(name) == installed[name] for name in differing):
        more = f" and {len(differing) - 1} more" if differing[1:] else ""
        logger.warning(
            f"this command lacks the study's edits to {differing[0]}{more}, which `dvc repro` "
            "runs. To use them, run `make install`, and then .venv/bin/opjoule."
        )
    else:
        logger.warning(
            "this command is another version of opjoule than the study's copy in src/, which "
            "`dvc repro` runs. If the study's is the older one, run `opjoule upgrade`."
        )


def holds(path: Path, content: bytes) -> bool:
    return path.is_file() and unix_text(path.read_bytes()) == unix_text(content)
