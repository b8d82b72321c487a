"""A format says how one kind of source is set, recognised and read. settings.py lists them."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

import numpy as np
from pydantic import Field, field_validator, model_validator

from opjoule.common.settings import Settings
from opjoule.datasets.archives import ARCHIVE_SUFFIXES, Layout, Release
from opjoule.datasets.splits import Examples

BANK_SIZE = 120  # the test examples that a task's models are measured on
_SOURCE_WORDS = ("standin", "official")

ValidationFraction = Annotated[float, Field(gt=0, le=0.5)]
Files = Iterator[tuple[str, bytes]]


class Download(Settings):
    """An archive to fetch, and how to recognise it."""

    url: str
    bytes: int = Field(gt=0)
    sha256: str | None = Field(default=None, pattern=r"^[0-9a-fA-F]{64}$")
    md5: str | None = Field(default=None, pattern=r"^[0-9a-fA-F]{32}$")

    @model_validator(mode="after")
    def _verifiable_archive(self) -> Self:
        if urlsplit(self.url).scheme not in ("http", "https"):
            raise ValueError("url must start with http:// or https://")
        if not self.name.lower().endswith(ARCHIVE_SUFFIXES) or self.name.startswith("."):
            raise ValueError(f"url must name a file that ends in {', '.join(ARCHIVE_SUFFIXES)}")
        if not (self.sha256 or self.md5):
            raise ValueError("give the archive's sha256 or md5")
        return self

    @property
    def name(self) -> str:
        return PurePosixPath(urlsplit(self.url).path).name

    @property
    def checksum(self) -> tuple[str, str]:
        """The strongest algorithm given, and its digest."""
        return ("sha256", self.sha256.lower()) if self.sha256 else ("md5", str(self.md5).lower())


class TaskSettings(Settings):
    source: str | tuple[str, ...] = "standin"
    """`standin`, `official`, the path of an archive or a folder, or a list of such paths."""
    downloads: tuple[Download, ...]
    """What `official` fetches. Replace it to use a mirror."""
    standin_examples: int

    @property
    def paths(self) -> tuple[str, ...]:
        """As typed. `standin` and `official` have none."""
        if self.source in _SOURCE_WORDS:
            return ()
        return (self.source,) if isinstance(self.source, str) else self.source

    @field_validator("source", mode="before")
    @classmethod
    def _word_or_paths(cls, source: Any) -> str | tuple[str, ...]:
        entries = source if isinstance(source, list | tuple) else [source]
        if not entries or not all(isinstance(entry, str) and entry.strip() for entry in entries):
            raise ValueError(f"give standin, official, a path or a list of paths, not {source!r}")
        entries = [entry.strip() for entry in entries]
        if any("://" in entry for entry in entries):
            raise ValueError("an address goes under `downloads`, with `source: official`")
        if len(entries) > 1:
            return tuple(entries)
        word = entries[0].lower().replace("-", "").replace("_", "")
        return word if word in _SOURCE_WORDS else str(entries[0])

    @field_validator("downloads")
    @classmethod
    def _distinct_names(cls, downloads: tuple[Download, ...]) -> tuple[Download, ...]:
        if not downloads or len({download.name for download in downloads}) < len(downloads):
            raise ValueError("list at least one archive, each with a file name of its own")
        return downloads


@dataclass(frozen=True)
class Format:
    settings: type[TaskSettings]
    layout: Layout
    read_splits: Callable[[Release, Any, int], dict[str, Examples]]
    """From a release, the task's `settings` and the seed."""
    standin_files: Callable[[int, np.random.Generator], Files] | None = None
    """Small seeded data in the official layout, which any network learns in a few steps."""
    standin_suffix: str = ".zip"


def generator(seed: int, purpose: str) -> np.random.Generator:
    """Streams are independent by purpose, so that no split's draws shift another's."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


def shuffled(names: Iterable[str], seed: int, purpose: str) -> list[str]:
    """Sorted first, so that the order of the files in an archive changes nothing."""
    ordered = sorted(names)
    return [ordered[index] for index in generator(seed, purpose).permutation(len(ordered))]
