"""Findings as plain values: the rows of a table, and the numbers of the JSON files."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from opjoule.analysis.findings import Findings, Located
from opjoule.analysis.questions.strata import Fits, Stratum
from opjoule.report.words import slug

Row = Mapping[str, Any]
Metrics = Mapping[str, float | None]
_DIGITS = 7  # beyond these, the last bits of a fit differ from one processor to the next


def frame(rows: Iterable[Any]) -> pd.DataFrame:
    """A table with a row for each finding or mapping, whose nested findings are spread out.

    An interval `x_ci` becomes the columns `x_low` and `x_high`.
    """

    def flat(row: Row) -> Iterator[tuple[str, Any]]:
        for key, value in row.items():
            if isinstance(value, dict):
                yield from flat(value)
            elif key.endswith("_ci"):
                ends = f"{key[:-2]}low", f"{key[:-2]}high"
                yield from zip(ends, value or (None, None), strict=True)
            else:
                yield key, value

    return pd.DataFrame([dict(flat(jsonable(row))) for row in rows])


def where(finding: Located) -> dict[str, str]:
    return {"rig": finding.rig, "precision": finding.precision, "outcome": finding.outcome}


def stratum_rows(
    strata: Iterable[Stratum], rows: Callable[[Stratum], Iterable[Any]]
) -> pd.DataFrame:
    """A table of each stratum's `rows`, but for those that are None."""
    return frame({**where(each), "row": row} for each in strata for row in rows(each) if row)


def fit_rows(strata: Iterable[Stratum], rows: Callable[[Fits], Iterable[Any]]) -> pd.DataFrame:
    """The same for each stratum's primary fit and for its plain one."""

    def both(stratum: Stratum) -> Iterator[Row]:
        for name, fits in {"primary": stratum.primary, "plain": stratum.plain}.items():
            if fits:
                yield from ({"fit": name, "row": row} for row in rows(fits) if row)

    return stratum_rows(strata, both)


def metric_names(findings: Findings) -> dict[str, str]:
    """Each rig and precision under a name of its own that MLflow accepts."""
    taken: set[str] = set()
    names = sorted({name for each in findings.strata for name in (each.rig, each.precision)})
    return {name: slug(name, taken) for name in names}


def stratum_metrics(own: Callable[[Stratum], Metrics]) -> Callable[[Findings], Metrics]:
    """A section's metrics from those of each leading stratum, as RIG.PRECISION.OUTCOME.NAME."""

    def metrics(findings: Findings) -> Metrics:
        safe = metric_names(findings)
        return {
            f"{safe[each.rig]}.{safe[each.precision]}.{each.outcome}.{name}": value
            for each in findings.leading
            for name, value in own(each).items()
        }

    return metrics


def jsonable(value: Any) -> Any:
    """Plain JSON values. A dataclass's bulky fields, those kept from its repr, are left out."""
    if is_dataclass(value):
        return {f.name: jsonable(getattr(value, f.name)) for f in fields(value) if f.repr}
    match value:
        case dict():
            return {key: jsonable(each) for key, each in value.items()}
        case list() | tuple():
            return [jsonable(each) for each in value]
        case float():
            return rounded(value) if math.isfinite(value) else None
        case np.generic():
            return value.item()
    return value


def rounded(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")
