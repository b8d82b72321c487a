"""A report's folder. Only an earlier report's own files are ever replaced or removed."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from opjoule.common.errors import OpjouleError
from opjoule.common.files import json_bytes, read_json, write_bytes

PAGE, ANALYSIS, METRICS = "report.html", "analysis.json", "metrics.json"
SIMULATED, PUBLISHED = "simulated", "published"  # the folders of the reports below a study's
FOLDERS = ("figures", "tables", "plots")
_NAMED_CLASHES = 5

_log = logging.getLogger(__name__)


def refuse_clashes(
    out: Path, inputs: Sequence[Path] = (), names: Iterable[str] = (PAGE, ANALYSIS, METRICS)
) -> None:
    """Raise unless a report can write `names` in `out` and lose nothing."""
    earlier = _earlier_files(out)
    present = [out / name for name in names if os.path.lexists(out / name)]
    if lost := _inputs_among([*earlier, *present], inputs):
        raise OpjouleError(
            f"A report in {out} would replace its own input, {lost[0]}. "
            "Choose another folder for the report. Nothing was changed."
        )
    folders = [out, *(out / name for name in FOLDERS)]
    clashes = [path for path in folders if os.path.lexists(path) and not path.is_dir()]
    clashes += sorted(set(present) - set(earlier))
    if clashes:
        named = ", ".join(map(str, clashes[:_NAMED_CLASHES]))
        more = f" and {n} more" if (n := len(clashes[_NAMED_CLASHES:])) else ""
        raise OpjouleError(
            f"A report in {out} would replace {named}{more}, which no earlier report there wrote. "
            "Choose another folder for the report, or move what is in its way. Nothing was changed."
        )


def save_report(
    out: Path,
    files: Mapping[str, bytes],
    analysis: Mapping[str, Any],
    metrics: Mapping[str, Any],
    inputs: Sequence[Path] = (),
) -> None:
    """Replace the report in `out`. Its analysis.json lists its `files`."""
    listing = json_bytes({**analysis, "files": sorted(files)})
    files = {**files, METRICS: json_bytes(metrics), ANALYSIS: listing}
    refuse_clashes(out, inputs, files)
    for path in _earlier_files(out):
        if path.relative_to(out).as_posix() not in files:
            path.unlink()
    for folder in FOLDERS:
        (out / folder).mkdir(parents=True, exist_ok=True)
    # The list goes first, so that the next run knows the files of one that was interrupted.
    for name in sorted(files, key=lambda name: name != ANALYSIS):
        write_bytes(out / name, files[name])


def remove_report(out: Path, inputs: Sequence[Path] = ()) -> None:
    """Remove an earlier report that would now mislead, and nothing else."""
    earlier = _earlier_files(out)
    if kept := _inputs_among(earlier, inputs):
        _log.warning("The older report in %s is kept, as %s is an input.", out, kept[0])
    elif earlier:
        for path in earlier:
            path.unlink()
        for folder in (*(out / name for name in FOLDERS), out):
            with suppress(OSError):  # it holds something of the user's
                folder.rmdir()


def _earlier_files(out: Path) -> list[Path]:
    """The files that the report in `out` lists as its own, with the list last."""
    try:
        analysis = read_json(out / ANALYSIS)
        ours = {"format_version", "conditions"} <= analysis.keys()
        listed = {*analysis["files"], METRICS, ANALYSIS} if ours else set()
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return []
    patterns = [PAGE, *(f"{folder}/*" for folder in FOLDERS), METRICS, ANALYSIS]
    present = (path for pattern in patterns for path in out.glob(pattern) if path.is_file())
    return [path for path in present if path.relative_to(out).as_posix() in listed]


def _inputs_among(paths: Sequence[Path], inputs: Sequence[Path]) -> list[Path]:
    """The inputs that are among `paths`, also through a link or in another letter case."""

    def identity(path: Path) -> tuple[int, int]:
        status = path.stat()
        return status.st_dev, status.st_ino

    targets = {identity(path) for path in paths if path.exists()}
    return [path for path in map(Path, inputs) if path.exists() and identity(path) in targets]
