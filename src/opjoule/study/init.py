"""Starting a study. It gets settings, a pipeline and families, and no copy of the program."""

import hashlib
import logging
import os
import re
import secrets
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path

from opjoule import __version__
from opjoule.common.errors import OpjouleError
from opjoule.common.files import json_bytes
from opjoule.study.layout import PACKAGE, RELEASE, SHIPPED_FAMILIES

logger = logging.getLogger(__name__)

Files = dict[str, bytes]  # by their path in a study

# The repository's root holds these, being a study itself. The wheel has them under template/.
TEMPLATE = (
    ".dvc/.gitignore",
    ".dvc/plots/panels_of_dots.json",
    ".dvc/plots/panels_of_points.json",
    ".dvcignore",
    ".gitignore",
    "data.dvc",
    "dvc.yaml",
    "measurements/shared/.gitignore",
    "params.yaml",
    "stage.sh",
)
# Written afresh, since a checkout's own may name its owner's remotes.
_DVC_CONFIG = b"""\
[core]
    analytics = false
    check_update = false
[cache]
    type = "hardlink,copy"
"""
_DVC_HASHES = re.compile(rb"^ *(md5|size|nfiles|hash):.*\n", re.MULTILINE)


def start_study(folder: Path) -> None:
    """The study appears whole or not at all, and only where there is nothing to overwrite."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise OpjouleError(f"{folder} already exists and is not empty. Name a new or empty folder.")
    if not shutil.which("git"):
        raise OpjouleError("A study is a Git repository, and git is not installed. Install it.")
    files = pipeline_files()
    files |= {RELEASE: release_record(unique_name(folder), files), ".dvc/config": _DVC_CONFIG}
    files["params.yaml"] = with_own_families(_template("params.yaml"))
    for path in (PACKAGE / "models/families").glob("[!_]*.py"):
        files[f"families/{path.name}"] = path.read_bytes()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        for file, content in files.items():
            (scratch / file).parent.mkdir(parents=True, exist_ok=True)
            (scratch / file).write_bytes(content)
        link_environment(scratch)
        _commit(scratch)
        for path in scratch.iterdir():
            path.rename(folder / path.name)


def missing_packages() -> list[str]:
    """Those that the pipeline needs and this environment lacks."""
    return [name for name in ("dvc", "mlflow", "tensorflow") if not find_spec(name)]


def pipeline_files() -> Files:
    """What a release gives a study and an upgrade renews. params.yaml and families are its own."""
    files = {name: _template(name) for name in TEMPLATE if name != "params.yaml"}
    files["data.dvc"] = _DVC_HASHES.sub(b"", files["data.dvc"])  # they are of one checkout's data
    return files | {"README.md": Path(__file__).with_name("study_readme.md").read_bytes()}


def release_record(name: str, given: Files) -> bytes:
    hashes = {file: text_hash(content) for file, content in sorted(given.items())}
    return json_bytes({"format_version": 1, "name": name, "opjoule": __version__, "given": hashes})


def text_hash(content: bytes) -> str:
    """Git or an editor may have changed the line ends, which is no edit."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def unique_name(folder: Path) -> str:
    """Two studies on one MLflow server need two names, also if their folders share one."""
    word = re.sub(r"[^A-Za-z0-9]+", "-", folder.resolve().name).strip("-") or "study"
    return f"{word[:40]}-{secrets.token_hex(3)}"


def with_own_families(params: bytes) -> bytes:
    """That params.yaml, naming the families in the study and not those in the program."""
    return params.replace(f"{SHIPPED_FAMILIES}/".encode(), b"families/")


def link_environment(root: Path) -> None:
    """stage.sh looks in .bin, so that the study runs without an activated environment."""
    command = Path(sys.argv[0])
    if command.name == "opjoule" and os.access(command, os.X_OK):
        scripts = command.resolve().parent  # also after `pip install --user`
    else:
        scripts = Path(sysconfig.get_path("scripts"))
    (root / ".bin").unlink(missing_ok=True)
    (root / ".bin").symlink_to(scripts)


def _template(name: str) -> bytes:
    packed = PACKAGE / "template"
    return ((packed if packed.is_dir() else PACKAGE.parents[1]) / name).read_bytes()


def _commit(root: Path) -> None:
    """`dvc exp run` needs a first commit. Git needs an author, whom a new machine does not know."""

    def git(*words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(["git", *words], cwd=root, capture_output=True, text=True)

    unknown = git("var", "GIT_COMMITTER_IDENT").returncode
    author = ["-c", "user.name=opjoule init", "-c", "user.email="] if unknown else []
    commit = [*author, "commit", "--message", "Start the study"]
    for words in (["init", "--initial-branch=main"], ["add", "--all"], commit):
        if (done := git(*words)).returncode:
            cause = " ".join(done.stderr.split())
            if words is not commit:
                raise OpjouleError(f"`git {words[0]}` failed: {cause}")
            logger.warning(f"Git made no first commit ({cause}). Make one before `dvc exp run`.")
