"""Opens a .tflite file without reading it, or says what else the file is."""

import mmap
from pathlib import Path
from typing import Any

from opjoule.common.manual import page
from opjoule.graph.model import GraphError

_MAX_NAME_BYTES = 512

_RECIPE = f"To convert it, see {page('convert')}"
_NOT_OURS = f"not a .tflite file. {_RECIPE}"
_OTHER_FORMATS = {
    b"\x89HDF": f"is a Keras HDF5 file, {_NOT_OURS}#keras",
    b"\x80\x02": f"looks like a PyTorch file, {_NOT_OURS}#pytorch",
    b"PK\x03\x04": "is a zip archive, such as a Keras, PyTorch or MediaPipe task file, not a "
    f".tflite file. Take the .tflite file out of it, if it holds one. {_RECIPE}",
    b"\x1f\x8b": "is compressed with gzip. Unpack it first",
    b"version https://git-lfs": "is a Git LFS pointer. Fetch the model with `git lfs pull`",
    b"\x08\x01\x12": f"looks like a TensorFlow SavedModel, {_NOT_OURS}#keras",
    b"\x08": f"looks like an ONNX file, {_NOT_OURS}#onnx",
}
# Keras and PyTorch both save zip archives. The name of the first member tells them apart.
_ARCHIVES = {
    **dict.fromkeys((b"/data.pkl", b"/data/"), f"is a PyTorch file, {_NOT_OURS}#pytorch"),
    **dict.fromkeys((b"metadata.json", b"config.json"), f"is a Keras file, {_NOT_OURS}#keras"),
}


class _ShortSlices:
    """The schema slices the file only to copy a name, whose stated length may be absurd."""

    def __getitem__(self, span: Any) -> Any:
        start = span.start or 0
        short = slice(start, min(span.stop, start + _MAX_NAME_BYTES))
        return super().__getitem__(short)  # type: ignore[misc]


class _Mapping(_ShortSlices, mmap.mmap):
    pass


class _Bytes(_ShortSlices, bytes):
    pass


Content = _Mapping | _Bytes


def _map_file(path: Path) -> Content:
    if path.is_dir():
        raise GraphError(
            "is a folder. Name the .tflite files in it. For a SavedModel, see "
            + page("convert", "keras")
        )
    if not path.is_file():
        fault = "is not a regular file" if path.exists() else "does not exist"
        raise GraphError(f"{fault}. Check the path")
    if path.stat().st_size == 0:
        return _Bytes()  # which cannot be mapped
    with path.open("rb") as file:
        return _Mapping(file.fileno(), 0, access=mmap.ACCESS_READ)


def open_content(source: Path | bytes) -> Content:
    content = _Bytes(source) if isinstance(source, bytes) else _map_file(source)
    if not len(content):
        raise GraphError("is empty. Export or download it again")
    if content[4:8] == b"TFL3":
        return content
    for member, cause in _ARCHIVES.items():
        if content[:2] == b"PK" and member in content[:_MAX_NAME_BYTES]:
            raise GraphError(cause)
    if content[8:10] == b'{"':
        raise GraphError(f"looks like PyTorch weights in safetensors, {_NOT_OURS}#pytorch")
    for magic, cause in _OTHER_FORMATS.items():
        if content[: len(magic)] == magic:
            raise GraphError(cause)
    raise GraphError("is not a .tflite file: it lacks the TFL3 mark. Export or download it again")
