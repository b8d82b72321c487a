"""Starting a study that has its own copy of the source, so that DVC hashes the code that runs."""

import io
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path

from ruamel.yaml import YAML

from opjoule.common.errors import OpjouleError
from opjoule.study.given import RECORD, SOURCE, Files, packed_record, read_files
from opjoule.study.layout import PACKAGE

# pyproject.toml puts the same paths into the wheel, under opjoule/template/.
STUDY_FILES = (
    ".dvc/.gitignore",
    ".dvcignore",
    ".gitignore",
    "Makefile",
    "README.md",
    "docs",
    "dvc.yaml",
    "data.dvc",
    "examples",
    "firmware",
    "measurements/shared/.gitignore",
    "mlruns/README.md",
    "params.yaml",
    "pyproject.toml",
    "requirements.lock",
    "stage.sh",
)
DATA_POINTER = "data.dvc"
# Written afresh, since a checkout's own may name its owner's remotes.
DVC_CONFIG = """\
[core]
    analytics = false
    check_update = false
[cache]
    type = "hardlink,copy"
"""


def start_study(folder: Path) -> None:
    """The study appears whole or not at all, and only where there is nothing to overwrite."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise OpjouleError(f"{folder} already exists and is not empty. Name a new or empty folder.")
    if not shutil.which("git"):
        raise OpjouleError("A study is a Git repository, and git is not installed. Install it.")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        _lay_out(Path(scratch))
        for path in Path(scratch).iterdir():
            path.rename(folder / path.name)


def missing_packages() -> list[str]:
    """Those that the pipeline needs and this environment lacks."""
    return [name for name in ("dvc", "mlflow", "tensorflow") if not find_spec(name)]


def release_files() -> Files:
    """All that this release gives a study, and that an upgrade may replace."""
    packed = PACKAGE / "template"
    template = packed if packed.is_dir() else PACKAGE.parents[1]
    files = read_files(PACKAGE, SOURCE)
    for name in STUDY_FILES:
        files |= read_files(template / name, name)
    return files | {DATA_POINTER: without_hashes(files[DATA_POINTER])}


def without_hashes(pointer: bytes) -> bytes:
    """They describe one checkout's data, and DVC writes them anew."""
    yaml, text = YAML(), io.BytesIO()
    entries = yaml.load(pointer)
    for entry in (entries, *entries.get("deps", []), *entries.get("outs", [])):
        for key in ("md5", "size", "nfiles", "hash"):
            entry.pop(key, None)
    yaml.dump(entries, text)
    return text.getvalue()


def _lay_out(root: Path) -> None:
    files = release_files()
    for name, content in (files | {RECORD: packed_record(files)}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    (root / ".dvc/config").write_text(DVC_CONFIG)
    # stage.sh looks here, so the study runs without an activated environment.
    (root / ".bin").symlink_to(_scripts_folder())
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", root], check=True)


def _scripts_folder() -> Path:
    """Where this environment's commands are, also after `pip install --user`."""
    command = Path(sys.argv[0])
    if command.name == "opjoule" and os.access(command, os.X_OK):
        return command.resolve().parent
    return Path(sysconfig.get_path("scripts"))
