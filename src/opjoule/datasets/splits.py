"""A split of a task: its examples, its files on disk, and the network inputs that it gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json, replacing, write_json
from opjoule.datasets.tasks import TASKS, Task

SPLIT_NAMES = ("fit", "validation", "test")
WINDOW_FRAMES = 5  # of a spectrogram, in one input
_CHUNK_VALUES = 2**22
# The mean and deviation that give the inputs which a model trained elsewhere may expect.
_FIXED_SCALINGS = {"raw": (0, 1), "unit": (0, 255), "signed": (127.5, 127.5)}


class Values(Protocol):
    """An array, or what stands for one that is too large for memory."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __getitem__(self, rows: Any, /) -> Any: ...


@dataclass(frozen=True)
class Examples:
    """Examples before normalisation. The last axis of `values` is the one that is normalised."""

    values: Values
    ids: list[str]
    strata: list[str]
    labels: list[int] | None = None
    frames: list[int] | None = None
    """For spectrograms, which lie end to end in `values`: each clip's length."""
    class_names: list[str] | None = None
    """For a task of the user's own, whose classes only its data tell."""
    subjects: list[str] | None = None
    """Whom each example is of. Only the test split stores them, for the intervals of its scores."""


class Split:
    """Rows of network input: one per example, or one per window of a clip's spectrogram."""

    def __init__(self, task: str, name: str, examples: Examples, mean: Any, std: Any) -> None:
        self.task, self.name, self.examples = task, name, examples
        self._mean, self._std = np.float32(mean), np.float32(std)
        self.labels = None if examples.labels is None else np.array(examples.labels, np.int64)
        windows = np.array(examples.frames or [WINDOW_FRAMES] * len(examples.ids))
        self.example_of_row = np.repeat(np.arange(len(windows)), windows - (WINDOW_FRAMES - 1))

    def __len__(self) -> int:
        return len(self.example_of_row)

    @cached_property
    def definition(self) -> Task:
        names, shape = self.examples.class_names, self.examples.values.shape[1:]
        return Task(self.task, self.task, shape, tuple(names)) if names else TASKS[self.task]

    @cached_property
    def ids(self) -> list[str]:
        """The source example of each row."""
        return [self.examples.ids[example] for example in self.example_of_row]

    def inputs(self, indices: Sequence[int] | NDArray[Any] | slice) -> NDArray[np.float32]:
        if isinstance(indices, slice):
            indices = range(len(self))[indices]
        rows = np.asarray(indices, np.intp)
        if self.examples.frames:
            # No window spans two clips, so each earlier clip leaves a few frames that start none.
            first_frames = rows + self.example_of_row[rows] * (WINDOW_FRAMES - 1)
            rows = first_frames[:, None] + np.arange(WINDOW_FRAMES)
        normalised = (np.asarray(self.examples.values[rows], np.float32) - self._mean) / self._std
        return normalised.reshape(len(rows), *self.definition.input_shape)


def write_array(path: Path, values: Values) -> None:
    """The file that `np.save` would write, a chunk at a time."""
    header = {"descr": values.dtype.str, "fortran_order": False, "shape": values.shape}
    step = _CHUNK_VALUES // math.prod(values.shape[1:]) + 1
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, values.shape[0], step):
            file.write(values[start : start + step].tobytes())


def write_split(out: Path, name: str, task: str, examples: Examples) -> None:
    """The bytes of `values.npy` and `examples.json` name checkpoints, so their form must stay."""
    write_array(out / name / "values.npy", examples.values)
    described = {key: getattr(examples, key) for key in ("ids", "strata", "labels", "frames")}
    if examples.class_names:
        described["class_names"] = examples.class_names
    write_json(out / name / "examples.json", {"task": task, **described})
    if name == "test" and examples.subjects:
        write_json(out / name / "subjects.json", examples.subjects)


def load_split(out: Path, name: str, scaling: str = "standardised") -> Split:
    """Read out/<name>/ and the normalisation, and nothing of any other split."""
    try:
        described = read_json(out / name / "examples.json")
        task = described.pop("task")
        if (subjects := out / name / "subjects.json").exists():
            described["subjects"] = read_json(subjects)
        examples = Examples(np.load(out / name / "values.npy", mmap_mode="r"), **described)
        normalisation = read_json(out / "normalisation.json")
    except (OSError, ValueError, EOFError) as error:
        raise OpjouleError(
            f"Cannot read the {name} split in {out} ({error}). Run `dvc pull` or `dvc repro`."
        ) from error
    standardising = normalisation["mean"], normalisation["std"]
    return Split(task, name, examples, *_FIXED_SCALINGS.get(scaling, standardising))
