"""What a section of the report is made of. Each file in sections/ declares one as `SECTION`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from opjoule.analysis.findings import Findings
from opjoule.report.canvas import Canvas

Row = Mapping[str, Any]
Field = tuple[str, str, str]  # a heading, its key in the CSV file, and a form of tables.FORMS


@dataclass(frozen=True)
class Answer:
    """A question's answer in words, for the page, the terminal and analysis.json alike."""

    verdict: str = ""  # one quotable sentence; empty where the data give no answer
    backing: Sequence[str] = ()  # sentences with the figures that it rests on
    details: Mapping[str, str] = field(default_factory=dict)  # a sentence for each rig
    needs: str = ""  # what the data lack, where there is no verdict
    of_latency: bool = False  # it is about time, even if other answers are about energy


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
    file: str = ""  # the CSV file's name, where several tables share one
    mark: str = ""  # such as "Estimated.", which then opens the caption
    credit: str = ""  # in place of the evidence's


@dataclass(frozen=True)
class Figure:
    """The panels that the canvas drew under any of `names`. With none, it is left out."""

    names: Sequence[str]
    title: str
    caption: str = ""
    mark: str = ""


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


# A string is a paragraph. It is escaped, unless it is a markupsafe.Markup.
Block = str | Table | Figure | Plot | Bullets | Fold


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
    metrics: Callable[[Findings], Mapping[str, float | None]] = lambda findings: {}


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
