"""A model as a value: this file, at this signature and these input shapes."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from opjoule.common.files import sha256_file

Shapes = tuple[tuple[int, ...], ...]


class ModelKey(NamedTuple):
    """What a measurement was made of. Two models with equal keys do the same work."""

    sha256: str
    signature: str | None = None
    shapes: Shapes = ()


class ModelFile(NamedTuple):
    source: Path | bytes
    signature: str | None = None  # None is the first subgraph, which is what runtimes run
    shapes: Shapes = ()  # one for each input; none keeps the stored ones
    label: str = "<bytes>"  # what messages call a source that has no path

    @classmethod
    def of(
        cls,
        model: str | os.PathLike[str] | bytes | bytearray | memoryview,
        signature: str | None = None,
        shapes: Sequence[Sequence[int]] = (),
    ) -> "ModelFile":
        source = bytes(model) if isinstance(model, bytes | bytearray | memoryview) else Path(model)
        return cls(source, signature, tuple(tuple(map(int, shape)) for shape in shapes))

    @property
    def path(self) -> Path:
        return Path(self.label) if isinstance(self.source, bytes) else self.source

    def content(self) -> bytes:
        return self.source if isinstance(self.source, bytes) else self.source.read_bytes()

    def sha256(self) -> str:
        if isinstance(self.source, bytes):
            return hashlib.sha256(self.source).hexdigest()
        return sha256_file(self.source)
