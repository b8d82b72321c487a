"""Finds the cost model that a board's name, a saved file, a campaign or a table stands for."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from opjoule.api.results import AnyPath, Model, several, source_of
from opjoule.common.errors import OpjouleError
from opjoule.costs.boards import shipped_board
from opjoule.costs.model import CostModel
from opjoule.costs.saved import load
from opjoule.graph.profile import profile_file

if TYPE_CHECKING:
    from opjoule.costs.from_evidence import Direct

Source = AnyPath | CostModel
ScaleBy = Mapping[Model, float] | Sequence[tuple[Model, float]]
_RECORDS = ("campaign.json", "trials.csv")


class Basis(NamedTuple):
    model: CostModel
    direct: "dict[str, Direct]"  # the files that were themselves measured, by SHA-256
    label: str | None = None  # of the user's own campaigns or tables

    def priced(self) -> CostModel:
        """The cost model, for a caller that cannot do without costs."""
        if self.model.costs or self.label is None:
            return self.model
        from opjoule.costs.from_evidence import refuse_without_costs

        return refuse_without_costs(self.model, self.label)


def fit(sources: AnyPath | Sequence[AnyPath], *, credit: str = "", **options: Any) -> CostModel:
    """A cost model from campaigns of one rig, or from tables with a `file` column.

    The `options` are for tables: `column`, `unit`, `where` and `pool`, as in `opjoule.analyze`.
    """
    return _learned([Path(each) for each in several(sources)], credit, **options).priced()


def basis_of(board: str | None, source: Source | None, scale_by: ScaleBy = ()) -> Basis:
    if (board is None) == (source is None):
        raise OpjouleError("Give either a board or a source of measurements, and not both.")
    if board is not None:
        basis = Basis(shipped_board(board), {})
    elif isinstance(source, CostModel):
        basis = Basis(source, {})
    else:
        path = Path(source or "")
        if not path.exists():
            raise OpjouleError(f"{path} does not exist. Name a campaign, a table or a cost model.")
        basis = _opened(path, frozenset(_stamps(path)))
    pairs = list(scale_by.items() if isinstance(scale_by, Mapping) else scale_by)
    if pairs:  # what the source measured directly is then another board's
        measured = [(profile_file(source_of(model)), energy_j) for model, energy_j in pairs]
        return Basis(basis.priced().scaled_by(measured), {})
    return basis


def _stamps(path: Path) -> Iterator[tuple[int, int, int]]:
    """They change when a table or saved model does, or a campaign gains a trial."""
    files: list[AnyPath] = []
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = [name for name in subfolders if name != "traces"]  # a file for each trial
        files += [f"{folder}/{name}" for name in _RECORDS if name in names]
    return ((each.st_ino, each.st_mtime_ns, each.st_size) for each in map(os.stat, files or [path]))


@lru_cache(maxsize=8)
def _opened(path: Path, _state: frozenset[tuple[int, int, int]]) -> Basis:
    """Kept while the files stay as they are, so that a search loop fits only once."""
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix == ".tflite" or path.name == "campaign.json":
        raise OpjouleError(
            f"{path} is not a campaign, a table or a cost model. Name a campaign's folder, a CSV "
            "file, or what `opjoule fit` saved."
        )
    if suffix == ".json":
        return Basis(load(path), {})
    try:
        return _learned([path])
    except OpjouleError as error:
        if "opjoule fit" in str(error) or not re.search("--(column|unit|where|pool)", str(error)):
            raise
        raise OpjouleError(
            f"{error} That flag belongs to `opjoule fit`, which saves a cost model to use instead."
        ) from error


def _learned(paths: list[Path], credit: str = "", **options: Any) -> Basis:
    # These load pandas and SciPy, which a saved cost model does without.
    from dataclasses import replace

    from opjoule.analysis.from_paths import log_remarks, read_sources
    from opjoule.costs.from_evidence import cost_model_of, measured_directly, one_rig

    label = ", ".join(map(str, paths))
    evidence = one_rig(read_sources(paths, **options), label)
    log_remarks(evidence if evidence.tables else replace(evidence, notes=evidence.warnings))
    model = cost_model_of(evidence)
    return Basis(replace(model, credit=credit or model.credit), measured_directly(evidence), label)
