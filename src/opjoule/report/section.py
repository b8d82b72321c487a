"""What a section of the report is made of. Each file in sections/ declares one as `SECTION`."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from opjoule.analysis.findings import Findings
from opjoule.analysis.strata import Fits, Stratum
from opjoule.report.canvas import Canvas
from opjoule.report.words import Located, setup_of, slug

Row = Mapping[str, Any]
Metrics = Mapping[str, float | None]
Field = tuple[str, str, str]  # a heading, its key in the CSV file, and a form in tables.py
WHERE = [("Rig", "rig", "setup"), ("Outcome", "outcome", "outcome")]
FITTED = [*WHERE, ("Fit", "fit", "text")]
MODELS, NOTE = ("Models", "n_models", "count"), ("Note", "reason", "text")
_DIGITS = 7  # beyond these, the last bits of a fit differ from one processor to the next


@dataclass(frozen=True)
class Answer:
    """A question's answer in words, for the page, the terminal and analysis.json alike."""

    verdict: str = ""  # one quotable sentence; empty where the data give no answer
    backing: Sequence[str] = ()  # sentences with the figures that it rests on
    details: Mapping[str, str] = field(default_factory=dict)  # a sentence for each rig
    needs: str = ""  # what the data lack, where there is no verdict
    of_latency: bool = False  # it is about time, even if other answers are about energy

    @property
    def caveat(self) -> str:
        return f"Not answered: it needs {self.needs}." if self.needs else ""


@dataclass(frozen=True)
class Table:
    """`rows` go to tables/NAME.csv, and the `fields` among them to the page and to LaTeX.

    The first field that varies names the row. A table with no rows is left out.
    """

    name: str
    rows: pd.DataFrame
    title: str = ""
    fields: Sequence[Field] = ()  # with none, there is only the CSV file
    note: str = ""
    shown: pd.DataFrame | None = None  # the rows for the page, where those are not all
    file: str = ""  # the name of another table, whose CSV file holds these rows too
    mark: str = ""  # such as "Estimated.", which then opens the caption
    credit: str = ""  # in place of the evidence's

    @property
    def csv(self) -> str:
        return f"{self.file or self.name}.csv"


@dataclass(frozen=True)
class Figure:
    """The panels that the canvas drew under any of `names`. With none, it is left out."""

    names: Sequence[str]
    title: str
    caption: str = ""
    mark: str = ""


@dataclass(frozen=True)
class SideBySide:
    """Figures of one panel each, in a grid."""

    blocks: Sequence[Figure]


@dataclass(frozen=True)
class Plot:
    """The rows of plots/NAME.csv, which `dvc plots show` draws."""

    name: str
    rows: pd.DataFrame


@dataclass(frozen=True)
class Bullets:
    """A list under an optional heading. An item is a sentence, or a bold lead and a sentence."""

    items: Sequence[str | tuple[str, str]]
    heading: str = ""


@dataclass(frozen=True)
class Fold:
    """Blocks that the page shows once their summary is pressed."""

    summary: str
    blocks: Sequence["Block"]
    open: bool = False


@dataclass(frozen=True)
class Statistics:
    """A fold that opens with the answer's details."""

    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Template:
    """A file of templates/, for what needs markup of its own."""

    name: str


# A string is a paragraph. There and in a list, what stands in backticks is set as code.
Block = str | Table | Figure | SideBySide | Plot | Bullets | Fold | Statistics | Template


@dataclass(frozen=True)
class Section:
    """Only `body` draws, and it runs only when a report is written."""

    anchor: str
    title: str
    link: str  # its name in the page's navigation, if it has one
    body: Callable[[Findings, Canvas], Sequence[Block]]
    answer: Callable[[Findings], Answer] | None = None
    applies: Callable[[Findings], bool] = lambda findings: True
    # Sentences for the first screen, and keys for analysis.json and metrics.json.
    opening: Callable[[Findings], Sequence[str]] = lambda findings: ()
    json: Callable[[Findings], Mapping[str, Any]] = lambda findings: {}
    metrics: Callable[[Findings], Metrics] = lambda findings: {}


def frame(rows: Iterable[Row]) -> pd.DataFrame:
    """A table's rows, in which an interval `x_ci` becomes the columns `x_low` and `x_high`."""

    def flat(row: Row) -> Iterator[tuple[str, Any]]:
        for key, value in row.items():
            if key.endswith("_ci"):
                ends = f"{key[:-2]}low", f"{key[:-2]}high"
                yield from zip(ends, value or (None, None), strict=True)
            else:
                yield key, value

    return pd.DataFrame([dict(flat(row)) for row in rows])


def where(finding: Located) -> dict[str, str]:
    return {"rig": finding.rig, "precision": finding.precision, "outcome": finding.outcome}


def fit_rows(strata: Iterable[Stratum], rows: Callable[[Fits], Iterable[Row]]) -> pd.DataFrame:
    """A table of the `rows` of each stratum's primary fit and of its plain one."""
    return frame(
        {**where(stratum), "fit": name, **row}
        for stratum in strata
        for name, fits in {"primary": stratum.primary, "plain": stratum.plain}.items()
        if fits
        for row in rows(fits)
    )


def details(findings: Findings, word: Callable[[Stratum], str]) -> dict[str, str]:
    """A sentence for each featured rig and precision, about the outcome that leads there."""
    return {
        setup_of(each, findings.evidence): sentence
        for each in findings.leading
        if findings.features(each.rig) and (sentence := word(each))
    }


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
