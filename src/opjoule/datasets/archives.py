"""Reads releases straight from zip and tar archives, a file at a time. Nothing is unpacked."""

import gzip
import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

from opjoule.common.errors import OpjouleError
from opjoule.common.progress import Progress

ARCHIVE_SUFFIXES = (".zip", ".tar.gz", ".tgz", ".tar")
# A stand-in archive holds this file, and so stays a stand-in when it is copied or unpacked.
STANDIN_MARK = "STANDIN.txt"
MAX_FILE_BYTES = 2**30  # three times COCO's largest annotation file
_ZIP_MAGIC, _GZIP_MAGIC = b"PK", b"\x1f\x8b"
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError),
    *(NotImplementedError, UnicodeDecodeError),  # a zip directory's version or name is garbled
)
_LEAVES_FOLDER = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")


@dataclass(frozen=True)
class Member:
    path: str
    size_bytes: int
    read: Callable[[], bytes]
    """Call it before taking the next member: a tar archive only reads forwards."""


def is_archive(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(ARCHIVE_SUFFIXES) and not name.startswith(".") and path.is_file()


def archives_in(folder: Path) -> list[Path]:
    return sorted(filter(is_archive, folder.glob("*")))


def starts_like_archive(head: bytes) -> bool:
    return head.startswith((_ZIP_MAGIC, _GZIP_MAGIC)) or head[257:262] == b"ustar"


def members(archive: Path) -> Iterator[Member]:
    """The archive's files in stored order. Reaching the end proves that it is not cut off."""
    with archive.open("rb") as file:
        head = file.read(tarfile.BLOCKSIZE)
    if not starts_like_archive(head):
        raise OpjouleError(
            f"{archive} is not a zip or tar archive: it starts with {head[:16]!r}. If that is a "
            "server's error page, fetch the archive again; if it is another format, unpack it and "
            "give its folder as the source."
        )
    with _reporting_damage(archive):
        if head.startswith(_ZIP_MAGIC):
            yield from _zip_members(archive)
        else:
            yield from _tar_members(archive, compressed=head.startswith(_GZIP_MAGIC))


@contextmanager
def _reporting_damage(archive: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise OpjouleError(
            f"{archive} is cut off or damaged ({error}). Fetch or copy it again."
        ) from error


def _inside(archive: Path, path: str) -> str:
    path = path.replace("\\", "/")  # as Windows PowerShell writes zip archives
    if _LEAVES_FOLDER.search(path):
        raise OpjouleError(
            f"{archive} holds {path!r}, which leads outside the archive's folder. No release "
            "does that: fetch the archive again from its publisher."
        )
    return path


def _zip_members(archive: Path) -> Iterator[Member]:
    def read(entry: zipfile.ZipInfo) -> bytes:
        with _reporting_damage(archive):
            try:
                return opened.read(entry)
            except RuntimeError as error:  # a password, or a compression that Python lacks
                raise OpjouleError(
                    f"Cannot read {entry.filename} in {archive}: it is encrypted or compressed in "
                    "an unusual way. Unpack the archive and give its folder as the source."
                ) from error

    with zipfile.ZipFile(archive) as opened:
        for entry in opened.infolist():
            if entry.header_offset < 0:  # zipfile would fail on it as if the disk were at fault
                raise zipfile.BadZipFile("bytes are missing before its directory")
            path = _inside(archive, entry.filename)
            if not path.endswith("/"):
                yield Member(path, entry.file_size, partial(read, entry))


def _tar_members(archive: Path, compressed: bool) -> Iterator[Member]:
    def read(entry: tarfile.TarInfo) -> bytes:
        with _reporting_damage(archive):
            if entry.isfile() and (content := opened.extractfile(entry)):
                return content.read()
        raise OpjouleError(
            f"{entry.name} in {archive} is a link, not a file. Unpack the archive and give its "
            "folder as the source."
        )

    with (
        gzip.open(archive) if compressed else archive.open("rb") as file,
        tarfile.open(fileobj=file, mode="r:") as opened,
    ):
        for entry in opened:
            path = _inside(archive, entry.name)
            if not entry.isdir():
                yield Member(path, entry.size, partial(read, entry))
        # tarfile takes a cut between two files for the end, and gzip checks its sum only there.
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("its end marker is missing")
        while file.read(2**20):
            pass


@dataclass(frozen=True)
class Layout:
    """Which files make up a release, recognised by the ends of their paths."""

    title: str
    required: dict[str, str]
    """A pattern for each part of the release, by the name that messages give it."""
    advice: str
    optional: tuple[str, ...] = ()
    whole_paths: bool = False
    """Whether folders carry meaning, so that a file's name is its whole path in the source."""

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        parts = (*self.required.values(), *self.optional, re.escape(STANDIN_MARK))
        return re.compile(f"(?:^|/)({'|'.join(parts)})$")

    def name_of(self, path: str) -> str | None:
        """The path without its wrapping folders, or None for a file that is not data."""
        if path.rpartition("/")[2].startswith(".") or "__MACOSX/" in path:
            return None
        found = self._pattern.search(path)
        if found and self.whole_paths:
            parts = PurePosixPath(path).parts
            return None if any(part.startswith(".") for part in parts) else "/".join(parts)
        return found[1] if found else None

    def missing(self, names: Collection[str]) -> list[str]:
        return [
            part
            for part, pattern in self.required.items()
            if not any(map(re.compile(f"(?:.*/)?(?:{pattern})").fullmatch, names))
        ]


@dataclass(frozen=True)
class Release:
    """The files of one task across its archives, under the names that its layout gives them."""

    task: str
    archives: Sequence[Path]
    layout: Layout

    def scan(self, keep: Callable[[str], bool]) -> tuple[set[str], dict[str, bytes]]:
        """Every file's name and the kept files' contents, once the release is found complete."""
        names: set[str] = set()
        kept = {}
        for name, member in self._files():
            names.add(name)
            if keep(name):
                kept[name] = member.read()
        self._require_parts(names)
        return names, kept

    def verify(self) -> set[str]:
        """Check every file against the archives' own checksums, and return the names."""
        names = set()
        total_mb = sum(archive.stat().st_size for archive in self.archives) // 10**6
        progress, read_bytes = Progress(f"Checking {self.task} (MB)", total_mb), 0
        for name, member in self._files():
            names.add(name)
            read_bytes += len(member.read())
            progress.advance(steps=min(read_bytes // 10**6, total_mb) - progress.done)
        self._require_parts(names)
        return names

    def read(self, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """The named files, in stored order."""
        wanted = set(names)
        progress = Progress(f"Reading {self.task}", len(wanted))
        for name, member in self._files():
            if name in wanted:
                yield name, member.read()
                progress.advance()

    def _files(self) -> Iterator[tuple[str, Member]]:
        places: dict[str, tuple[Path, str]] = {}
        for archive in self.archives:
            for member in members(archive):
                if not (name := self.layout.name_of(member.path)):
                    continue
                if name in places:
                    first_archive, first_path = places[name]
                    raise two_copies(
                        f"{first_path} in {first_archive.name}", f"{member.path} in {archive.name}"
                    )
                refuse_oversized(f"{member.path} in {archive}", member.size_bytes)
                places[name] = archive, member.path
                yield name, member

    def _require_parts(self, names: Collection[str]) -> None:
        if missing := self.layout.missing(names):
            read = ", ".join(archive.name for archive in self.archives)
            raise OpjouleError(
                f"The source of {self.task} ({read}) is not a whole {self.layout.title} "
                f"release: it lacks {', '.join(missing)}. {self.layout.advice}."
            )


def two_copies(first: str, second: str) -> OpjouleError:
    return OpjouleError(
        f"The source holds the same file twice: {first} and {second}. "
        "Set `source` to the one archive or folder that you mean."
    )


def refuse_oversized(place: str, size_bytes: int) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise OpjouleError(
            f"{place} holds {size_bytes:,} bytes, and no file of a release is above "
            f"{MAX_FILE_BYTES:,}. Check that this is the right source."
        )


def write_archive(path: Path, files: Iterable[tuple[str, bytes]]) -> None:
    """Write a zip, tar or tar.gz with no dates and no compression.

    The bytes of the first two never vary. Python versions cut a gzip stream into different blocks.
    """
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as zipped:
            for name, content in files:
                zipped.writestr(zipfile.ZipInfo(name), content)
        return
    with (
        path.open("wb") as file,
        file if path.suffix == ".tar" else gzip.GzipFile("", "wb", 0, file, mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w") as tar,
    ):
        for name, content in files:
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
