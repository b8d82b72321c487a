"""The accuracies that a user gives, matched to the files that they compare."""

import os
import re
from collections.abc import Mapping, Sequence
from math import isnan
from numbers import Real
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from opjoule.api.sources import pairs_of
from opjoule.common.errors import OpjouleError
from opjoule.common.text import printable

Accuracy = str | os.PathLike[str] | Mapping[str, float]


class Accuracies(NamedTuple):
    by_name: list[tuple[str, float]]  # as fractions
    note: str = ""  # which column of which table they are
    folder: Path = Path()  # that a relative name may start from

    def of(self, files: Sequence[Path]) -> list[float | None]:
        """For each file, from the rows that name the most of its path, whatever its ending."""
        places = [_parts(os.path.abspath(file)) for file in files]  # noqa: PTH100, keeps links
        matches: list[list[tuple[int, str, float]]] = [[] for _ in files]
        for name, value in self.by_name:
            tail = _parts(name)
            whole = _parts(os.path.abspath(self.folder / name))  # noqa: PTH100
            named = [at for at, place in enumerate(places) if place[-len(tail) :] == tail]
            if len({places[at] for at in named}) != 1:
                exact = [at for at, place in enumerate(places) if place == whole]
                if named and not exact:
                    twins = " or ".join(printable(files[at]) for at in named)
                    raise OpjouleError(
                        f"The accuracy of {printable(name)} could be that of {twins}. Write its "
                        "folder too."
                    )
                named = exact
            for at in named:
                matches[at].append((len(tail), name, value))
        return list(map(_closest, files, matches))


def read_accuracies(given: Accuracy) -> Accuracies:
    if isinstance(given, str | os.PathLike):
        return _from_table(Path(given))
    pairs = pairs_of(given, "accuracy")
    known = [
        (str(name), v) for name, v in pairs if not (v is None or (isinstance(v, Real) and isnan(v)))
    ]
    if not all(isinstance(value, Real) and 0 <= float(value) <= 1 for _, value in known):
        raise OpjouleError("Give each accuracy as a fraction, such as 0.91.")
    return Accuracies([(name, float(value)) for name, value in known])


def _from_table(path: Path) -> Accuracies:
    from opjoule.tabular.columns import open_columns  # loads pandas

    naming = ("file", "model", "name")
    columns = open_columns(path, needs=[naming, ("accuracy",)])
    names = columns.table.text(columns.require(*naming).name)
    by_name = [(names[line], value) for line, value in columns.fractions("accuracy").items()]
    note = f"Accuracy is the column {columns.heading('accuracy')!r} of {path}."
    return Accuracies(by_name, note, path.parent)


def _closest(file: Path, matches: list[tuple[int, str, float]]) -> float | None:
    best = [(name, value) for length, name, value in matches if length == max(matches)[0]]
    if len({value for _, value in best}) > 1:
        values = " and ".join(f"{value:g} as {printable(name)}" for name, value in best)
        raise OpjouleError(f"{printable(file)} has several accuracies: {values}. Keep one.")
    return best[0][1] if best else None


def _parts(path: str) -> tuple[str, ...]:
    return PureWindowsPath(re.sub(r"\.(tflite|h|hpp|c|cc|cpp)$", "", path.strip().casefold())).parts
