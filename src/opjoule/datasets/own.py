"""Seeded splits for a task of the user's own, whatever its format."""

import logging
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from opjoule.common.errors import OpjouleError
from opjoule.datasets.formats import Download, TaskSettings, ValidationFraction, generator
from opjoule.datasets.splits import SPLIT_NAMES, Examples, Values

logger = logging.getLogger(__name__)

Rows = NDArray[np.intp]
MIN_EXAMPLES = 3  # of a class, so that each split can have one


class OwnSettings(TaskSettings):
    format: str
    downloads: tuple[Download, ...] = ()
    standin_examples: int = 0
    test_fraction: ValidationFraction = 0.2
    validation_fraction: ValidationFraction = 0.1
    """The share of what the test split leaves."""

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not self.paths and not (self.source == "official" and self.downloads):
            raise ValueError("a task of your own has no stand-in: give its path as `source`")
        return self


@dataclass(frozen=True)
class Labelled:
    """All the examples of a source, in an order that does not depend on how it was packed."""

    values: Values
    ids: list[str]
    labels: NDArray[Any]
    """Names or whole numbers. The classes are these in sorted order."""
    subjects: NDArray[Any] | None = None
    given: Sequence[str] | None = None
    """The split that the source itself puts each example in."""
    original: Rows | None = None
    """For each example, the row that it repeats in another file format, or else its own."""


@dataclass(frozen=True)
class _Selection:
    """Some rows of an array, which are read only when they are written."""

    values: Values
    rows: Rows

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), *self.values.shape[1:]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def __getitem__(self, rows: Any) -> Any:
        return self.values[self.rows[rows]]


def draw_splits(task: str, data: Labelled, settings: OwnSettings, seed: int) -> dict[str, Examples]:
    """Stratified by class, with no example and no subject in two splits."""
    classes, labels = np.unique(data.labels, return_inverse=True)
    names = [str(name) for name in classes]
    given = np.array(data.given or ["fit"] * len(labels))
    rows = _distinct(task, data, labels, given)
    _require_enough(task, names, labels[rows])
    chosen = {split: rows[given[rows] == split] for split in SPLIT_NAMES}
    for split in ("test", "validation"):
        if not len(chosen[split]):
            share = getattr(settings, f"{split}_fraction")
            state = int(generator(seed, f"{task} {split}").integers(2**31))
            try:
                chosen[split] = _hold_out(chosen["fit"], labels, data.subjects, share, state)
            except ValueError as error:
                raise OpjouleError(
                    f"Cannot draw the {split} split of {task} ({error}). Give it more examples"
                    f"{'' if data.subjects is None else ' and subjects'}."
                ) from error
            chosen["fit"] = np.setdiff1d(chosen["fit"], chosen[split])
    _check_splits(task, chosen, names, labels, data.subjects)
    logger.info(
        f"{task}: {len(names)} classes: {', '.join(names[:12])}{', …' if names[12:] else ''}"
    )
    return {
        split: Examples(
            values=_Selection(data.values, own),
            ids=[data.ids[row] for row in own],
            strata=[names[label] for label in labels[own]],
            labels=labels[own].tolist(),
            class_names=names,
            subjects=None if data.subjects is None else data.subjects[own].astype(str).tolist(),
        )
        for split, own in chosen.items()
    }


def _distinct(task: str, data: Labelled, labels: Rows, given: NDArray[Any]) -> Rows:
    """A copy could lie in another split than its original, and be tested on after training.

    The copy in the earliest split stays, since a model trained elsewhere has seen that one.
    """
    copies = defaultdict(list)
    for row in range(len(labels)):
        example = data.values[[row if data.original is None else data.original[row]]]
        copies[sha256(example.tobytes()).digest()].append(row)
    kept = sorted(
        min(rows, key=lambda row: SPLIT_NAMES.index(given[row]))
        for rows in copies.values()
        if len(set(labels[rows])) == 1
    )
    if repeated := next((rows for rows in copies.values() if rows[1:]), None):
        logger.warning(
            f"{task}: repeated examples are left out ({len(labels) - len(kept):,} in all), such as "
            f"{data.ids[repeated[1]]}, which repeats {data.ids[repeated[0]]}. Of copies whose "
            "classes differ, none is kept"
        )
    return np.array(kept, np.intp)


def _require_enough(task: str, names: list[str], labels: Rows) -> None:
    if len(names) < 2:
        raise OpjouleError(f"{task} has only the class {names[0]}. Give it at least two.")
    counts = Counter(labels.tolist())
    for label, name in enumerate(names):
        if counts[label] < MIN_EXAMPLES:
            raise OpjouleError(
                f"{task} has {counts[label]} distinct examples of the class {name}, and three "
                f"splits need {MIN_EXAMPLES}. Add more, or take the class out."
            )


def _hold_out(
    rows: Rows, labels: Rows, subjects: NDArray[Any] | None, share: float, state: int
) -> Rows:
    from sklearn.model_selection import train_test_split  # a slow import

    if subjects is not None:
        return rows[_hold_out_subjects(labels[rows], subjects[rows], share, state)]
    count = max(round(share * len(rows)), len(set(labels[rows])))
    _, held = train_test_split(rows, test_size=count, stratify=labels[rows], random_state=state)
    return np.sort(held)


def _hold_out_subjects(labels: Rows, subjects: NDArray[Any], share: float, state: int) -> Rows:
    """A fold that leaves every class to learn from, and holds as many of the classes as it can.

    Where a subject has one class, as a patient has one diagnosis, that can take larger folds.
    """
    from sklearn.model_selection import StratifiedGroupKFold

    if (people := len(set(subjects))) < 2:
        raise ValueError("each of the three splits needs a subject of its own")
    most = min(round(1 / share), people, np.bincount(labels).max())
    candidates = []
    for count in range(max(most, 2), 1, -1):
        splitter = StratifiedGroupKFold(count, shuffle=True, random_state=state)
        with warnings.catch_warnings(action="ignore"):  # of a rare class, which is reported later
            folds = [fold for fold in splitter.split(labels, labels, subjects) if len(fold[1])]
        start = state % len(folds)
        candidates += folds[start:] + folds[:start]
    _, held = max(candidates, key=lambda fold: [len(np.unique(labels[part])) for part in fold])
    return np.asarray(held)


def _check_splits(
    task: str,
    chosen: dict[str, Rows],
    names: list[str],
    labels: Rows,
    subjects: NDArray[Any] | None,
) -> None:
    for split, rows in chosen.items():
        if absent := ", ".join(names[n] for n in np.setdiff1d(range(len(names)), labels[rows])):
            lack = f"the {split} split of {task} has no example of {absent}"
            if split == "fit":
                raise OpjouleError(f"Nothing can be learnt where {lack}. Add more of them.")
            logger.warning(lack)
    if subjects is not None:
        seen = Counter(subject for rows in chosen.values() for subject in set(subjects[rows]))
        if shared := [subject for subject, splits in seen.items() if splits > 1]:
            raise OpjouleError(
                f"The source of {task} has the subject {min(shared)} in two of its own splits. "
                "Move each subject into one, or pool them all and let them be drawn."
            )
