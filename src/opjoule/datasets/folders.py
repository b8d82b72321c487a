"""A source with a folder of files for each class: what its folders mean, and reading its files.

Images and sounds share all of this, and differ only in how one file is decoded.
"""

import logging
import math
import re
import tempfile
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from os.path import commonpath
from pathlib import Path, PurePath
from typing import Annotated, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import ConfigDict, Field

from opjoule.common.errors import OpjouleError
from opjoule.datasets.archives import STANDIN_MARK, Release
from opjoule.datasets.disk import require_space
from opjoule.datasets.own import Labelled, OwnSettings, Rows

logger = logging.getLogger(__name__)

_NAMED_FILES = 20  # in one message
# A source that is split already stays so, since a model trained elsewhere has seen its `train`.
_SPLIT_WORD = re.compile(
    r"(?:(?P<fit>train|training)|(?P<validation>val|valid|validation|dev)"
    r"|(?P<test>test|testing|eval|evaluation|holdout))(?:set|data|dataset|split|images|imgs)?"
)


class FolderSettings(OwnSettings):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # classes may be named 0 to 9

    subject: re.Pattern[str] | None = None
    """Finds the subject in a file's path: the pattern's first group, or else its whole match."""
    class_folder: Annotated[int, Field(ge=1)] | None = None
    """Which of a file's folders is its class, counted from the top without the splits' folders."""
    classes: tuple[str, ...] = ()
    """The classes to use, where not all are wanted."""


@dataclass(frozen=True)
class File:
    name: str  # in the release
    id: str  # without the folders that wrap all files
    label: str
    subject: str | None
    split: str | None  # where the source itself is split


def list_files(release: Release, unread_endings: str, convert_to: str) -> list[str]:
    """The release's files in order, without those in formats that no installed library reads."""
    found, _ = release.scan(keep=lambda name: False)
    names = sorted(name for name in found if not name.endswith(STANDIN_MARK))
    if unread := [name for name in names if re.search(f"{unread_endings}$", name)]:
        logger.warning(
            f"{release.task}: files are left out for their format, such as {unread[0]} "
            f"({len(unread):,} in all). To use them, convert them to {convert_to}"
        )
    return sorted(set(names) - set(unread))


def label_files(release: Release, names: Sequence[str], settings: FolderSettings) -> list[File]:
    """Each file's class, subject and split, from its path."""
    task, paths = release.task, _unwrapped([name.split("/") for name in names])
    ids = ["/".join(path) for path in paths]
    splits: Sequence[str | None] = [None] * len(names)
    for level in reversed(range(min(map(len, paths)) - 1)):
        if given := _given_splits(task, paths, level):
            splits, paths = given, [path[:level] + path[level + 1 :] for path in paths]
    paths = _unwrapped(paths)
    subjects = [_subject(task, settings.subject, id_) if settings.subject else None for id_ in ids]
    level = (settings.class_folder or _class_folder(task, paths, subjects)) - 1
    files = []
    for name, id_, path, subject, split in zip(names, ids, paths, subjects, splits, strict=True):
        if len(path) < level + 2:
            raise OpjouleError(
                f"{name} of {task} is not in one of several classes. {release.layout.advice}."
            )
        if level and not settings.subject:
            subject = path[0]
        files.append(File(name, id_, path[level], subject, split))
    labels = {file.label for file in files}
    if absent := set(settings.classes) - labels:
        raise OpjouleError(
            f"The `classes` of {task} name {min(absent)}, and its source has only "
            f"{_some(sorted(labels))}."
        )
    return [file for file in files if file.label in (settings.classes or labels)]


def _unwrapped(paths: list[list[str]]) -> list[list[str]]:
    wrapping = len(PurePath(commonpath(["/".join(path[:-1]) for path in paths])).parts)
    return [path[wrapping:] for path in paths]


def _given_splits(task: str, paths: list[list[str]], level: int) -> list[str] | None:
    """By a word of each file's folder, as in `training_set`. A lone `train` is a class."""
    folders = [path[level] for path in paths]
    splits = {
        folder: str(found.lastgroup)
        for folder in set(folders)
        for word in re.findall("[a-z]+", folder.lower())
        if (found := _SPLIT_WORD.fullmatch(word))
    }
    if len(set(splits.values())) < 2:
        return None
    if others := set(folders) - splits.keys():
        if level + 2 == max(map(len, paths)):
            return None  # classes, such as `bullet train` and `test tube`
        raise OpjouleError(
            f"The source of {task} is split into {', '.join(sorted(splits))}, but also holds "
            f"{min(others)}. Move that into one of them, name it `train`, or take it out."
        )
    if "fit" not in splits.values():
        raise OpjouleError(
            f"The source of {task} is split into {', '.join(sorted(splits))}, and has no `train`."
        )
    return [splits[folder] for folder in folders]


def _subject(task: str, pattern: re.Pattern[str], path: str) -> str:
    if not (found := pattern.search(path)):
        raise OpjouleError(
            f"The `subject` pattern of {task}, {pattern.pattern}, finds nothing in {path}. "
            "Correct the pattern, or rename the file."
        )
    return found[min(pattern.groups, 1)] or ""


def _class_folder(task: str, paths: list[list[str]], subjects: list[str | None]) -> int:
    """The top folder, unless the same folders recur below it: those may as well be the classes.

    `subject` settles it where it shows one of the two levels to be the subjects.
    """
    levels = {}
    for level in range(max(map(len, paths)) - 1):
        nested = [row for row, path in enumerate(paths) if len(path) > level + 1]
        tops = Counter(name for _, name in {(paths[row][0], paths[row][level]) for row in nested})
        names = sorted(name for name, count in tops.items() if count > 1 or not level)
        pairs = {(paths[row][level], subjects[row]) for row in nested}
        of_subjects = len(pairs) == len(tops) == len({subject for _, subject in pairs})
        if names[1:] and not of_subjects:
            levels[level + 1] = names
    if len(levels) > 1:
        choices = " or ".join(f"`class_folder: {n}` ({_some(own, 5)})" for n, own in levels.items())
        raise OpjouleError(
            f"The same folders recur inside the top folders of {task}, so either could be its "
            f"classes. Set {choices}."
        )
    return min(levels, default=1)


def _some(names: Sequence[str], limit: int = _NAMED_FILES) -> str:
    return ", ".join(names[:limit]) + (", …" if names[limit:] else "")


class ScratchArray:
    """An array in a nameless file, so that a source of any size is prepared in little memory."""

    def __init__(self, folder: Path, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self.row_bytes = math.prod(shape[1:]) * self.dtype.itemsize
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (closed with the array)
        weakref.finalize(self, self._file.close)

    def __setitem__(self, row: int, example: NDArray[Any]) -> None:
        self._file.seek(row * self.row_bytes)
        self._file.write(example.tobytes())

    def __getitem__(self, rows: Collection[int]) -> NDArray[Any]:
        examples = np.empty((len(rows), *self.shape[1:]), self.dtype)
        for row, example in zip(rows, examples, strict=True):
            self._file.seek(int(row) * self.row_bytes)
            self._file.readinto(example.data)
        return examples


def read_files(
    release: Release,
    files: Sequence[File],
    blank: NDArray[Any],
    decode: Callable[[bytes], NDArray[Any]],
    sketch: Callable[[NDArray[Any]], NDArray[Any]],
) -> Labelled:
    """`decode` gives an example like `blank`, or raises a `ValueError` that completes "The file …".

    `sketch` reduces an example to a few hundred values that lossy compression hardly changes.
    """
    folder = release.archives[0].parent  # not the system's, which may be memory
    purpose = f"Preparing {len(files):,} examples of shape {blank.shape} for {release.task}"
    require_space(folder, 2 * len(files) * blank.nbytes, purpose)  # here, and again in the splits
    values = ScratchArray(folder, (len(files), *blank.shape), blank.dtype)
    rows = {file.name: row for row, file in enumerate(files)}
    broken = {}
    for name, content in release.read(rows):
        try:
            values[rows[name]] = decode(content)
        except ValueError as error:
            broken[name] = error
    if broken:
        first = min(broken)
        raise OpjouleError(
            f"Of the files of {release.task}, {len(broken):,} cannot be used: "
            f"{_some(sorted(broken))}. The first {broken[first]}. Replace them, or take them out."
        )
    return Labelled(
        values,
        [file.id for file in files],
        np.array([file.label for file in files]),
        None if files[0].subject is None else np.array([file.subject for file in files]),
        [file.split for file in files if file.split],
        _originals(files, lambda row: sketch(values[[row]][0]).ravel()),
    )


def _originals(files: Sequence[File], sketch_of: Callable[[int], NDArray[Any]]) -> Rows:
    """For each file, the row of the same example in a commoner file format, or else its own.

    Lossy compression changes the values a little. But so does a fixed camera's noise, so a close
    file must also have the same name and class, or be three times closer than any other.
    """
    originals, by_ending = np.arange(len(files)), defaultdict(list)
    for row, file in enumerate(files):
        by_ending[PurePath(file.name).suffix.lower()].append(row)
    if len(by_ending) < 2:
        return originals
    from sklearn.neighbors import NearestNeighbors  # a slow import

    sketches = np.array([sketch_of(row) for row in range(len(files))], np.float32)
    titles = [(file.label, PurePath(file.name).stem) for file in files]
    known, *rarer = sorted(by_ending.values(), key=len, reverse=True)
    for rows in rarer:
        distinct, first = np.unique(sketches[known], axis=0, return_index=True)
        search = NearestNeighbors(n_neighbors=min(2, len(distinct))).fit(distinct)
        namesakes = {titles[row]: row for row in known}
        for row, distances, nearest in zip(rows, *search.kneighbors(sketches[rows]), strict=True):
            candidates = [namesakes[titles[row]]] if titles[row] in namesakes else []
            if 3 * distances[0] < distances[-1]:
                candidates.append(known[first[nearest[0]]])
            close = (other for other in candidates if _is_close(sketches[row], sketches[other]))
            originals[row] = next(close, row)
        known = known + [row for row in rows if originals[row] == row]
    return originals


def _is_close(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Within a quarter of the sketch's own contrast, and a step of rounding."""
    return bool(np.sqrt(np.mean(np.square(first - second))) <= first.std() / 4 + 1)
