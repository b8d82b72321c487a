"""Finds the cost model that a board's name, a saved file, a campaign or a table stands for."""

import os
from collections.abc import Iterable, Mapping, Sequence
from math import inf
from numbers import Real
from pathlib import Path
from typing import Any

from opjoule.api.inputs import AnyModel, model_file
from opjoule.common.errors import OpjouleError
from opjoule.common.text import printable
from opjoule.costs.model import CostModel
from opjoule.costs.prediction import GROSS_ENERGY, LATENCY, Result
from opjoule.costs.saved import load, shipped_board
from opjoule.graph.file import ModelFile
from opjoule.graph.profile import LoadedModel, load_model
from opjoule.tabular.units import parse_quantity

Source = str | os.PathLike[str] | CostModel
# A number is in joules. Text carries its unit, as in "182ms" or "3.9mJ".
ScaleBy = Mapping[AnyModel, float | str] | Sequence[tuple[AnyModel, float | str]]
_Stamps = dict[Path, tuple[int, int, int] | None]

_MOST_KEPT = 8
_kept: dict[Path, tuple[CostModel, _Stamps]] = {}  # so that a search loop fits only once


def cost_model(
    board: str | None = None,
    source: Source | None = None,
    clock_mhz: float | None = None,
    power_w: float | None = None,
    weights_in: str | None = None,
    scale_by: ScaleBy = (),
    models: Sequence[ModelFile] = (),
) -> CostModel:
    """That of a shipped `board` or of the user's `source`, as the other arguments change it.

    `models` are those to be priced. A file of `scale_by` that is among them is taken at their
    signature and shapes, and one that leaves its sizes open at their shapes.
    """
    if (board is None) == (source is None):
        raise OpjouleError("Give either a board or a source of measurements, and not both.")
    if board is not None:
        found = shipped_board(str(board))
    else:
        found = source if isinstance(source, CostModel) else _opened(path_of(source))
    found = found.configured(
        number_of(clock_mhz, "clock_mhz"), number_of(power_w, "power_w"), weights_in
    )
    results = [
        Result(_scale_model(model, models), *_reading(value))
        for model, value in pairs_of(scale_by, "scale_by")
    ]
    return found.scaled_by(results) if results else found


def path_of(given: object) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise OpjouleError(f"Name a file or a folder by its path, not by {type(given).__name__}.")
    return Path(given)


def pairs_of(given: Any, name: str) -> list[tuple[Any, Any]]:
    """The items of a mapping or a pandas Series, or a list of pairs."""
    items = given.items() if hasattr(given, "items") else given
    pairs = list(items) if isinstance(items, Iterable) else [items]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise OpjouleError(f"Give {name} as a dict whose keys are models, or as a list of pairs.")
    return pairs


def number_of(value: object, name: str) -> float | None:
    if value is not None and not isinstance(value, Real):
        raise OpjouleError(f"Give {name} as a number, not {value!r}.")
    return None if value is None else float(value)


def _reading(given: object) -> tuple[str, float]:
    quantity = parse_quantity(str(given), ("energy", "time"))
    if quantity is None or not 0 < quantity[1] < inf:
        raise OpjouleError(
            f"--scale-by takes a latency or an energy above zero, not {printable(str(given))!r}. "
            "Write MODEL=182ms, MODEL=3.9mJ, or MODEL=0.0039 in joules."
        )
    return LATENCY if quantity[0] == "time" else GROSS_ENERGY, quantity[1]


def as_measured(model: AnyModel, shapes: Sequence[Sequence[int]]) -> LoadedModel:
    """A file ran at its stored shapes, unless it leaves them open."""
    stored = load_model(file := model_file(model))
    if shapes and stored.profile.open_inputs:
        return load_model(file._replace(shapes=model_file(file.source, None, shapes).shapes))
    return stored


def _scale_model(model: AnyModel, models: Sequence[ModelFile]) -> LoadedModel:
    file = model_file(model)
    asked = [each for each in models if each.signature or each.shapes]
    if same := next((each for each in asked if each.content() == file.content()), None):
        return load_model(same)
    return as_measured(file, asked[0].shapes if asked else ())


def _opened(path: Path) -> CostModel:
    """Kept while the source, and every file that it names, stays as it is."""
    if not os.path.exists(path):  # noqa: PTH110, as pathlib raises on too long a name
        raise OpjouleError(f"{path} does not exist. Name a campaign, a table or a cost model.")
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix == ".tflite" or path.name == "campaign.json":
        raise OpjouleError(
            f"{path} is not a campaign, a table or a cost model. Name a campaign's folder, a CSV "
            "file, or what `opjoule fit` saved."
        )
    place = path.absolute()
    stamps, kept = _stamps(_records(place)), _kept.pop(place, None)
    if kept is None or kept[1] != _stamps(kept[1]) | stamps:
        if suffix == ".json":
            kept = load(path), stamps
        else:
            from opjoule.analysis.cost_model import fit_source  # loads pandas and SciPy

            model, named = fit_source(path)
            kept = model, _stamps(named) | stamps
    _kept[place] = kept
    if len(_kept) > _MOST_KEPT:
        del _kept[next(iter(_kept))]
    return kept[0]


def _records(path: Path) -> list[Path]:
    """The file itself, or the manifests and tables of the campaigns in a folder."""
    files = []
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = [name for name in subfolders if name != "traces"]  # a file for each trial
        files += [Path(folder, name) for name in names if name.endswith((".json", ".csv"))]
    return files or [path]


def _stamps(files: Iterable[Path]) -> _Stamps:
    found = {file: file.stat() if file.exists() else None for file in files}
    return {file: at and (at.st_ino, at.st_mtime_ns, at.st_size) for file, at in found.items()}
