"""A model as a value: this file, at this signature and these input shapes."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from opjoule.common.files import sha256_file
from opjoule.graph.tflite import c_array
from opjoule.graph.tflite.reader import errors_naming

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
        """From a .tflite file's content or path, or the path of a C array."""
        sizes = tuple(tuple(map(int, shape)) for shape in shapes)
        if isinstance(model, bytes | bytearray | memoryview):
            return cls(bytes(model), signature, sizes)
        if (path := Path(model)).suffix.lower() not in c_array.SUFFIXES or not path.is_file():
            return cls(path, signature, sizes)
        with errors_naming(path):
            return cls(c_array.array_content(path), signature, sizes, str(path))

    @property
    def path(self) -> Path:
        return Path(self.label) if isinstance(self.source, bytes) else self.source

    def content(self) -> bytes:
        with errors_naming(self.path):
            return self.source if isinstance(self.source, bytes) else self.source.read_bytes()

    def sha256(self) -> str:
        if isinstance(self.source, bytes):
            return hashlib.sha256(self.source).hexdigest()
        return sha256_file(self.source)
