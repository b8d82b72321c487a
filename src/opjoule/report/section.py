"""What a section of the report is made of. Each file in sections/ declares one as `SECTION`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from opjoule.analysis.findings import Findings
from opjoule.report.draw import Canvas
from opjoule.report.rows import Metrics

Column = tuple[str, str, str]  # a heading, its key in the CSV file, and a form in tables.py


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
    """`rows` go to tables/NAME.csv, and some `columns` of them to the page and to LaTeX.

    `columns` are keys with spaces between. columns.csv gives the heading and form of any that is
    not plain text under its own name, and a `Column` gives them in place. The first that varies
    names the row. A table with no rows is left out.
    """

    name: str
    rows: pd.DataFrame
    title: str = ""
    columns: str | Sequence[str | Column] = ()  # with none, there is only the CSV file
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
