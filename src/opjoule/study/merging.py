"""Bringing a release into a study, by a three-way merge with the files that it was given."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from ruamel.yaml.error import YAMLError

from opjoule.common.errors import OpjouleError
from opjoule.study.given import SOURCE, Files, unix_text
from opjoule.study.init import DATA_POINTER, without_hashes

_LABELS = ("yours", "as it was given", "the new release")
_MARKER = re.compile(rf"^(<{{7}} {_LABELS[0]}|>{{7}} {_LABELS[2]})\r?$".encode(), re.MULTILINE)
# Its defaults are the study's choices by now, and changing one would train or measure again.
_THE_OWNERS = {"params.yaml"}


class Fate(Enum):
    REPLACED = auto()  # added, replaced or removed, as it had no edits
    KEPT = auto()  # edited, and the release brings nothing that could be merged into it
    MERGED = auto()
    CONFLICT = auto()  # both changed the same lines, and it holds both between markers


@dataclass(frozen=True)
class Step:
    name: str
    fate: Fate
    content: bytes | None = None  # None removes a REPLACED file


def plan_merge(root: Path, given: Files, release: Files) -> list[Step]:
    """It only reads. A file that is already as it should be needs no step."""
    steps = []
    for name in sorted((given.keys() | release.keys()) - _THE_OWNERS):
        old, new, mine = (
            content and unix_text(content)
            for content in (given.get(name), release.get(name), _read(root, name))
        )
        if mine == new or (mine is None and old is not None and not _is_needed(name, old, new)):
            continue
        if mine is None or mine == old:
            steps.append(Step(name, Fate.REPLACED, release.get(name)))
        elif has_conflict(mine):  # from a run that was interrupted
            steps.append(Step(name, Fate.CONFLICT, mine))
        elif new is None or new == old or b"\0" in mine + new:
            steps.append(Step(name, Fate.KEPT))
        else:
            merged = _merge(name, mine, old or b"", new)
            steps.append(Step(name, Fate.CONFLICT if has_conflict(merged) else Fate.MERGED, merged))
    return steps


def has_conflict(content: bytes) -> bool:
    return bool(_MARKER.search(content))


def _read(root: Path, name: str) -> bytes | None:
    if not (path := root / name).exists():
        return None
    content = path.read_bytes()
    try:
        return without_hashes(content) if name == DATA_POINTER else content
    except (YAMLError, AttributeError):  # empty, or holding the markers of an interrupted run
        return content


def _is_needed(name: str, old: bytes, new: bytes | None) -> bool:
    """A file that its owner deleted stays deleted, unless it is code that the release changed."""
    return name.startswith(f"{SOURCE}/") and new != old


def _merge(name: str, *versions: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, label) for label in _LABELS]
        for path, content in zip(paths, versions, strict=True):
            path.write_bytes(content)
        command = ["git", "merge-file", "--stdout", "--diff3", *_LABELS]
        done = subprocess.run(command, cwd=scratch, capture_output=True, check=False)
    if not 0 <= done.returncode < 128:  # below that, it counts the conflicts
        cause = done.stderr.decode(errors="replace").strip()
        raise OpjouleError(f"git could not merge {name}: {cause}. Nothing was changed.")
    return done.stdout
