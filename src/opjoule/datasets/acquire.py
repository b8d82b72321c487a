"""Fills a task's data folder with whole, checked archives, from whichever source is set.

New archives are made in a scratch folder, and move in only when the whole release has passed its
check. A receipt remembers what they were made from, so that an unchanged task costs no reading.
"""

import logging
import math
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json, sha256_file, sha256_json, write_json
from opjoule.common.progress import Progress
from opjoule.datasets import downloads
from opjoule.datasets.archives import (
    STANDIN_MARK,
    Layout,
    Release,
    archives_in,
    is_archive,
    members,
    refuse_oversized,
    two_copies,
    write_archive,
)
from opjoule.datasets.disk import locked, reporting_disk_faults, require_space
from opjoule.datasets.formats import Download, Files, Format, TaskSettings, generator
from opjoule.datasets.settings import FORMATS, DataSettings

logger = logging.getLogger(__name__)

_MAX_DEPTH = 4  # of the search for a built-in task's files, so that a home folder ends soon
_PEEKED_MEMBERS = 50


@dataclass(frozen=True)
class _Archive:
    """One archive of a source."""

    name: str
    recipe: Any
    """Changes whenever the archive's content could."""
    needed_bytes: int
    write: Callable[[Path], object]
    original: Path | None = None
    """The user's own archive, which is checked where it lies so that messages name it."""


def acquire(
    task: str,
    settings: DataSettings,
    seed: int,
    folder: Path,
    work: Path,
    base: Path,
    earlier: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Fill `folder` and return its manifest. `work` is scratch; `base` anchors relative paths.

    `earlier`, the last manifest, lets the archives in `folder` serve where their source is absent.
    """
    own, kind = settings.of(task), settings.format_of(task)
    source = own.source if isinstance(own.source, str) else list(own.source)
    work = work / task
    # Experiments that run side by side share the scratch folder, and would mix their archives.
    with reporting_disk_faults(f"Acquiring {task}"), locked(work / "lock"):
        if earlier and earlier["source"] == source and _outlives_source(own, folder, base, earlier):
            logger.warning(
                f"the source of {task} is not on this machine, so its copy in {folder} is used"
            )
            return earlier
        if own.source == "standin":
            archives = [_standin(task, kind, own, seed)]
        elif own.source == "official":
            downloads.probe_all(_to_fetch(own, folder, work))
            archives = [_official(each, folder, work) for each in own.downloads]
        else:
            archives = _users_files(task, kind, own, folder, base)
        recipe = sha256_json([(archive.name, archive.recipe) for archive in archives])
        receipt_path = work / "receipt.json"
        receipt = read_json(receipt_path) if receipt_path.is_file() else {}
        if receipt.get("recipe") != recipe or not _still_holds(folder, receipt):
            contents = _install(task, kind, archives, folder, work)
            _clear_away(folder, contents["files"], receipt.get("stamps", {}), own, work)
            receipt = {"recipe": recipe, "contents": contents}
        write_json(receipt_path, receipt | {"stamps": _stamps(folder)})
    return {"source": source, **receipt["contents"]}


def probe_sources(settings: DataSettings, folders: Mapping[str, Path], work: Path) -> None:
    """Try every address that acquiring these tasks into their folders would download from."""
    pending = [_to_fetch(settings.of(task), folders[task], work / task) for task in folders]
    downloads.probe_all([download for own in pending for download in own])


def _outlives_source(own: TaskSettings, folder: Path, base: Path, manifest: dict[str, Any]) -> bool:
    """As on a teammate's machine, where `dvc pull` brought the copy of another's files."""
    absent = not all(_locate(typed, base).exists() for typed in own.paths)
    return absent and _still_holds(folder, {"contents": manifest, "stamps": {}})


def _stamps(folder: Path) -> dict[str, list[int]]:
    stats = {archive.name: archive.stat() for archive in archives_in(folder)}
    return {name: [stat.st_size, stat.st_mtime_ns, stat.st_ino] for name, stat in stats.items()}


def _still_holds(folder: Path, receipt: dict[str, Any]) -> bool:
    """DVC may have put the same bytes back as a new file, so a changed stamp calls for a hash."""
    stamps, files = _stamps(folder), receipt["contents"]["files"]
    return stamps.keys() == files.keys() and all(
        stamp == receipt["stamps"].get(name) or sha256_file(folder / name) == files[name]["sha256"]
        for name, stamp in stamps.items()
    )


def _install(
    task: str, kind: Format, archives: list[_Archive], folder: Path, work: Path
) -> dict[str, Any]:
    staging = work / "staging"
    shutil.rmtree(staging, ignore_errors=True)
    require_space(staging, sum(archive.needed_bytes for archive in archives), f"Acquiring {task}")
    try:
        for archive in archives:
            archive.write(staging / archive.name)
        checked = [archive.original or staging / archive.name for archive in archives]
        standin = STANDIN_MARK in Release(task, checked, kind.layout).verify()
        files = {
            path.name: {"bytes": path.stat().st_size, "sha256": sha256_file(path)}
            for path in archives_in(staging)
        }
        folder.mkdir(parents=True, exist_ok=True)
        for name, file in files.items():
            if not (folder / name).is_file() or sha256_file(folder / name) != file["sha256"]:
                _move(staging / name, folder / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    logger.info(f"{task}: {', '.join(files)}" + (" (stand-in data)" if standin else ""))
    return {"standin": standin, "files": files}


def _clear_away(
    folder: Path, current: Collection[str], ours: Collection[str], own: TaskSettings, work: Path
) -> None:
    """Take out all but the current archives, keeping those that would be slow or hard to regain."""
    official = {(download.name, download.bytes): download for download in own.downloads}
    for leftover in folder.glob(".partial-*"):
        leftover.unlink()
    for archive in archives_in(folder):
        if archive.name in current:
            continue
        stat = archive.stat()
        download = official.get((archive.name, stat.st_size))
        if download and not (kept := downloads.stored_paths(download, work)[0]).exists():
            _move(archive, kept)
        elif archive.name in ours or stat.st_nlink > 1:  # a link is DVC's, or a download's
            archive.unlink()
        else:
            aside = work / "set-aside" / archive.name
            _move(archive, aside)
            logger.warning(
                f"{archive} is not from the source that is set, and was moved to {aside}"
            )


def _move(staged: Path, target: Path) -> None:
    """In two steps, as the data folder may be on another disk, where a move is a slow copy."""
    target.parent.mkdir(parents=True, exist_ok=True)
    arriving = target.with_name(f".partial-{target.name}")
    try:
        shutil.move(staged, arriving)
        arriving.replace(target)
    finally:
        arriving.unlink(missing_ok=True)


def _standin(task: str, kind: Format, own: TaskSettings, seed: int) -> _Archive:
    name = f"{task}-standin{kind.standin_suffix}"
    code = [sha256_file(file) for file in sorted(Path(__file__).parent.glob("*.py"))]
    recipe = seed, own.standin_examples, code
    mark = STANDIN_MARK, b"Generated by opjoule. Not real data: accuracy on it means nothing.\n"

    def write(path: Path) -> None:
        write_archive(path, chain([mark], standin_files(task, own.standin_examples, seed)))

    return _Archive(name, recipe, 0, write)


def standin_files(task: str, examples: int, seed: int) -> Files:
    make = FORMATS[task].standin_files
    assert make, f"{task} has no stand-in"
    return make(examples, generator(seed, f"{task} stand-in"))


def _official(download: Download, folder: Path, work: Path) -> _Archive:
    present = folder / download.name
    kept, _ = downloads.stored_paths(download, work)

    def write(path: Path) -> None:
        # What `dvc pull` brought is as good as a download.
        whole = (file for file in (present, kept) if downloads.matches(download, file))
        _link(next(whole, None) or downloads.fetch(download, work), path)

    return _Archive(download.name, download.checksum, _bytes_lacking(download, folder, work), write)


def _bytes_lacking(download: Download, folder: Path, work: Path) -> int:
    present = folder / download.name
    held = present.is_file() and present.stat().st_size == download.bytes
    return 0 if held else downloads.bytes_to_fetch(download, work)


def _to_fetch(own: TaskSettings, folder: Path, work: Path) -> list[Download]:
    wanted = own.downloads if own.source == "official" else ()
    return [download for download in wanted if _bytes_lacking(download, folder, work)]


def _link(source: Path, target: Path) -> None:
    """Downloads stay in the scratch folder to outlive a change of source, but take no room."""
    try:
        os.link(source, target)
    except OSError:  # another disk, or a file system without hard links
        shutil.copyfile(source, target)


def _users_files(
    task: str, kind: Format, own: TaskSettings, folder: Path, base: Path
) -> list[_Archive]:
    paths = [_resolve(task, typed, base, folder) for typed in own.paths]
    official_names = [download.name for download in own.downloads]
    packed, unpacked = _find_files(kind.layout, paths, official_names, folder)
    archives = [_copied(path) for path in packed]
    if unpacked:
        recipe = {name: _version(path) for name, path in unpacked.items()}
        size_bytes = sum(size_bytes for size_bytes, *_ in recipe.values())
        archives.append(
            _Archive(f"{task}-folder.zip", recipe, size_bytes, partial(_pack, unpacked))
        )
    names = [archive.name for archive in archives]
    if twice := {name for name in names if names.count(name) > 1}:
        raise OpjouleError(
            f"The source of {task} has two archives named {min(twice)}. Leave one out or rename it."
        )
    return archives


def _version(path: Path) -> tuple[int, ...]:
    """The change time also tells of a file that was replaced and given its old date."""
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino


def _copied(archive: Path) -> _Archive:
    """A copy and never a link, as DVC makes what it tracks read-only."""

    def write(path: Path) -> None:
        logger.info(f"Copying {archive}")
        shutil.copyfile(archive, path)

    # The readers go by content, so any known suffix does for a name such as `x.zip?download=1`.
    name = archive.name if is_archive(archive) else f"{archive.name.lstrip('.')}.tar"
    return _Archive(name, _version(archive), archive.stat().st_size, write, archive)


def _pack(files: dict[str, Path], archive: Path) -> None:
    progress = Progress(f"Packing {archive.name}", len(files))

    def read(name: str) -> tuple[str, bytes]:
        progress.advance()
        return name, files[name].read_bytes()

    write_archive(archive, map(read, files))


def _locate(typed: str, base: Path) -> Path:
    return base / os.path.expanduser(typed)  # noqa: PTH111 (Path's raises on an unknown ~user)


def _resolve(task: str, typed: str, base: Path, managed: Path) -> Path:
    path = _locate(typed, base)
    if not path.exists():
        raise OpjouleError(
            f"The source of {task}, {typed}, does not exist (looked for {path}). Set it to "
            "`standin`, `official`, or the path of an archive or a folder."
        )
    if path.resolve().is_relative_to(managed.resolve()):
        raise OpjouleError(
            f"The source of {task}, {typed}, lies in {managed}, whose files are replaced when the "
            "source changes. Move it elsewhere and give its new path."
        )
    return path


def _find_files(
    layout: Layout, paths: Sequence[Path], official_names: Sequence[str], managed: Path
) -> tuple[list[Path], dict[str, Path]]:
    """The archives to copy, and the unpacked files by their names in the release."""
    archives = []
    unpacked: dict[str, Path] = {}
    for path in paths:
        official = [path / name for name in official_names]
        if not path.is_dir():
            archives.append(path)
        elif official and all(archive.is_file() for archive in official):
            archives += official
        else:
            own = _unpacked(layout, path, managed)
            if twice := (own.keys() & unpacked.keys()) - {STANDIN_MARK}:
                raise two_copies(str(unpacked[min(twice)]), str(own[min(twice)]))
            unpacked |= own
            if layout.missing(own):
                archives += [file for file in archives_in(path) if _holds(layout, file)]
    if not archives and not unpacked.keys() - {STANDIN_MARK}:
        raise OpjouleError(
            f"Found no {layout.title} archive or unpacked release in "
            f"{', '.join(map(str, paths))}. {layout.advice}."
        )
    return archives, unpacked


def _holds(layout: Layout, archive: Path) -> bool:
    """A folder of downloads also holds other archives, whose first files tell them apart."""
    first = (member.path for member in islice(members(archive), _PEEKED_MEMBERS))
    try:
        return any(layout.name_of(path) not in (None, STANDIN_MARK) for path in first)
    except OpjouleError as error:
        logger.warning(f"passed over an archive: {error}")
        return False


def _unpacked(layout: Layout, folder: Path, managed: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    folder = folder.resolve()
    depth = math.inf if layout.whole_paths else _MAX_DEPTH
    for path in _walk(folder, {managed.resolve(), folder}, depth):
        seen = path.relative_to(folder) if layout.whole_paths else path
        if name := layout.name_of(seen.as_posix()):
            if name in found and name != STANDIN_MARK:
                raise two_copies(str(found[name]), str(path))
            refuse_oversized(str(path), path.stat().st_size)
            found[name] = path
    return dict(sorted(found.items()))


def _walk(folder: Path, skipped: set[Path], depth: float) -> Iterator[Path]:
    """Links are followed, but not back to a folder above them."""
    for path in sorted(folder.iterdir()):
        if not path.is_dir():
            yield path
        elif (real := path.resolve()) in skipped or path.name.startswith("."):
            continue
        elif depth and os.access(path, os.R_OK):
            yield from _walk(path, skipped | {real}, depth - 1)
