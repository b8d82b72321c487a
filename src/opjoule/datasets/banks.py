"""The fixed inputs of a task: its measurement bank, and the inputs that calibrate INT8."""

import logging
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from opjoule.common.errors import OpjouleError
from opjoule.common.files import write_json
from opjoule.datasets.formats import BANK_SIZE, generator
from opjoule.datasets.splits import Split, load_split, write_array

logger = logging.getLogger(__name__)


def write_bank(task: str, out: Path, seed: int, path: Path, scaling: str = "standardised") -> None:
    """Write 120 test inputs to `path` (.npy), and where each came from to a .json beside it."""
    test = load_split(out, "test", scaling)
    random = generator(seed, f"{task} bank")
    examples = _balanced_examples(test, random)
    first_rows = np.searchsorted(test.example_of_row, examples)
    windows = random.integers(np.bincount(test.example_of_row)[examples])
    write_array(path, test.inputs(first_rows + windows))
    described = {
        "format_version": 1,
        "task": task,
        "seed": seed,
        "ids": [test.examples.ids[example] for example in examples],
        "strata": [test.examples.strata[example] for example in examples],
    }
    if test.labels is None:
        described["windows"] = windows.tolist()
    else:
        described["labels"] = test.labels[examples].tolist()
    write_json(path.with_suffix(".json"), described)


def _balanced_examples(test: Split, random: np.random.Generator) -> np.ndarray:
    """The groups take turns, so a trial that runs only the bank's start is balanced too."""
    if test.labels is None:
        groups = np.array(test.examples.strata)
        names = sorted(set(test.examples.strata))
    else:
        names = list(test.definition.class_names)
        groups = np.array(names)[test.labels]
    members = [np.flatnonzero(groups == name) for name in names]
    each = -(-BANK_SIZE // len(names))
    if test.examples.class_names:  # the user's own, where common classes make up for rare ones
        while each < BANK_SIZE and sum(min(len(own), each) for own in members) < BANK_SIZE:
            each += 1
    else:
        for name, own in zip(names, members, strict=True):
            if len(own) < each:
                raise OpjouleError(
                    f"The bank of {test.task} takes {each} test examples of {name}, and the source "
                    f"has {len(own)}. Give a larger source."
                )
    columns = [random.choice(own, min(len(own), each), replace=False) for own in members]
    turns = [column[turn] for turn in range(each) for column in columns if turn < len(column)]
    if len(turns) < BANK_SIZE:
        logger.warning(f"{test.task} has only {len(turns)} test examples, so its bank repeats them")
    return np.resize(turns, BANK_SIZE)


def calibration_inputs(fit_split: Split, seed: int, limit: int = 300) -> NDArray[np.float32]:
    if fit_split.name != "fit":
        raise ValueError(f"calibration takes the fit split, not the {fit_split.name} split")
    rows = generator(seed, f"{fit_split.task} calibration").permutation(len(fit_split))[:limit]
    return fit_split.inputs(np.sort(rows))
