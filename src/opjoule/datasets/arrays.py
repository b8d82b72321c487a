"""A task of the user's own: NumPy arrays with labels, such as windows of an accelerometer."""

import io

import numpy as np

from opjoule.common.errors import OpjouleError
from opjoule.datasets.archives import Layout, Release
from opjoule.datasets.formats import (
    Format,
)
from opjoule.datasets.own import Labelled, OwnSettings, draw_splits
from opjoule.datasets.splits import Examples


class ArraysSettings(OwnSettings):
    """Each names an array of the source, with one entry for each example."""

    inputs: str = "x"
    labels: str = "y"
    subject: str | None = None


def read_splits(release: Release, settings: ArraysSettings, seed: int) -> dict[str, Examples]:
    task = release.task
    wanted = {
        key: name for key in ("inputs", "labels", "subject") if (name := getattr(settings, key))
    }
    names, kept = release.scan(keep=lambda name: name.removesuffix(".npy") in wanted.values())
    arrays = {}
    for key, name in wanted.items():
        if f"{name}.npy" not in kept:
            present = ", ".join(sorted(each.removesuffix(".npy") for each in names))
            raise OpjouleError(
                f"The source of {task} has no array {name}. Set its `{key}` to one of {present}."
            )
        arrays[key] = _load(f"The array {name} of {task}", kept[f"{name}.npy"])
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = ", ".join(f"{wanted[key]} has {len(array):,}" for key, array in arrays.items())
        raise OpjouleError(f"The arrays of {task} need one entry for each example, but {lengths}.")
    values = _inputs(f"The array {settings.inputs} of {task}", arrays.pop("inputs"))
    words = {key: _words(f"The array {wanted[key]} of {task}", arrays[key]) for key in arrays}
    ids = [f"{settings.inputs}[{row}]" for row in range(len(values))]
    data = Labelled(values, ids, words["labels"], words.get("subject"))
    return draw_splits(task, data, settings, seed)


def _load(what: str, content: bytes) -> np.ndarray:
    try:
        array = np.atleast_1d(np.load(io.BytesIO(content)))
    except (ValueError, EOFError) as error:
        raise OpjouleError(
            f"{what} cannot be read ({error}). Save it as numbers, or as text with `.astype(str)`."
        ) from error
    if not array.size:
        raise OpjouleError(f"{what} is empty. Save it again.")
    return array


def _inputs(what: str, array: np.ndarray) -> np.ndarray:
    if array.ndim < 2 or array.dtype.kind not in "biuf":
        raise OpjouleError(
            f"{what} is {array.dtype} of shape {array.shape}. Give real numbers, with the examples "
            "along the first axis and the channels along the last."
        )
    values = np.ascontiguousarray(array, np.uint8 if array.dtype == np.uint8 else np.float32)
    if len(faulty := np.flatnonzero(~np.isfinite(values).reshape(len(values), -1).all(axis=1))):
        raise OpjouleError(
            f"{what} has values that are not finite in {len(faulty):,} examples, the first at "
            f"index {faulty[0]}. Fill them in, or take those examples out."
        )
    return values


def _words(what: str, array: np.ndarray) -> np.ndarray:
    """One name or whole number for each example, also from a column or from one-hot rows."""
    rows = array.reshape(len(array), -1)
    if rows.dtype.kind in "SU" and rows.shape[1] == 1:
        names = rows[:, 0]
        return np.char.decode(names, errors="replace") if rows.dtype.kind == "S" else names
    if rows.dtype.kind in "biuf":
        if rows.shape[1] == 1 and np.isfinite(rows).all() and (rows == np.rint(rows)).all():
            return rows[:, 0].astype(np.int64)
        if np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all():
            return np.asarray(rows.argmax(axis=1))
    raise OpjouleError(
        f"{what} is {array.dtype} of shape {array.shape}, and does not give each example one name "
        "or whole number. Save it as such; only classification is supported."
    )


FORMAT = Format(
    ArraysSettings,
    Layout("NumPy", {"*.npy": r"[^/]+\.npy"}, "Give a .npz file, or a folder of .npy files"),
    read_splits,
)
