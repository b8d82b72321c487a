"""Lays out each section's blocks as the page, and as the files beside it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import pandas as pd

from opjoule import __version__
from opjoule.analysis.findings import Findings
from opjoule.report import words
from opjoule.report.account import Account
from opjoule.report.draw import Canvas, Panel
from opjoule.report.folder import PAGE
from opjoule.report.markup import render
from opjoule.report.section import Block, Bullets, Figure, Fold, Plot, SideBySide, Statistics, Table
from opjoule.report.tables import Sheet, csv_text, latex_table, lay_out


@dataclass(frozen=True)
class DrawnFigure:
    source: Figure
    label: str
    panels: list[Panel]


def report_files(
    account: Account,
    pdf: bool = False,
    subtitle: str = "",
    other_report: tuple[str, str] | None = None,
) -> dict[str, bytes]:
    """The page with its figures, tables and plots, by their paths in the report's folder.

    `other_report` is the address and the name of a report that the navigation links to.
    """
    findings = account.findings
    canvas = Canvas(findings, pdf)
    opening_figure = account.opening.figure(canvas)
    bodies = [section.body(findings, canvas) for section in account.sections]
    layout = _Layout(findings, canvas.panels)
    context: dict[str, Any] = {"opening_figure": layout.place([opening_figure]), "sections": []}
    for section, body in zip(account.sections, bodies, strict=True):
        answers = account.answers.get(section.anchor, {}).values()
        details = dict.fromkeys(item for each in answers for item in each.details.items())
        context["sections"].append((section, layout.place(body, list(details))))
    page = render(
        "report.html",
        findings=findings,
        evidence=findings.evidence,
        opening=account.opening,
        answers=account.answers,
        words=words,
        subtitle=subtitle,
        other_report=other_report,
        software={"opjoule": __version__} | {name: version(name) for name in ("numpy", "scipy")},
        **context,
    )
    return layout.files | {PAGE: page.encode()}


class _Layout:
    """Numbers the figures and tables, drops the empty ones, and collects their files."""

    def __init__(self, findings: Findings, panels: list[Panel]) -> None:
        self.files: dict[str, bytes] = {}
        self._findings = findings
        self._numbers = Counter[str]()
        self._unplaced = defaultdict[str, list[Panel]](list)  # a figure stands only once
        for panel in panels:
            self._unplaced[panel.figure].append(panel)
            self.files[f"figures/{panel.name}.svg"] = panel.svg.encode()
            if panel.pdf:
                self.files[f"figures/{panel.name}.pdf"] = panel.pdf

    def place(self, blocks: Sequence[Block], details: Sequence[tuple[str, str]] = ()) -> list[Any]:
        return [placed for block in blocks if (placed := self._place(block, details))]

    def _place(self, block: Block, details: Sequence[tuple[str, str]]) -> object:
        match block:
            case Figure():
                panels = [each for name in block.names for each in self._unplaced.pop(name, [])]
                return panels and DrawnFigure(block, self._label("Figure"), panels)
            case Table():
                return self._table(block)
            case Plot():
                self._add_csv(f"plots/{block.name}.csv", block.rows)
                return None
            case Statistics():
                return self._place(Fold("The statistics", [Bullets(details), *block.blocks]), ())
            case Fold() | SideBySide():
                inner = self.place(block.blocks, details)
                return inner and replace(block, blocks=inner)
            case Bullets():
                return block.items and block
        return block

    def _table(self, table: Table) -> Sheet | None:
        if len(table.rows) and not table.file:
            self._add_csv(f"tables/{table.csv}", table.rows)
        if not (sheet := lay_out(table, self._findings)):
            return None
        caption = [
            "Simulated, and no measurement." * self._findings.evidence.simulated,
            table.mark,
            f"{table.title}.",
            f"{table.csv} has more rows." * bool(sheet.omitted or sheet.others),
            sheet.credit,
        ]
        latex = latex_table(sheet.leading, " ".join(filter(None, caption)), table.name)
        self.files[f"tables/{table.name}.tex"] = latex.encode()
        return replace(sheet, label=self._label("Table"))

    def _add_csv(self, path: str, rows: pd.DataFrame) -> None:
        self.files[path] = csv_text(rows, self._findings.evidence).encode()

    def _label(self, kind: str) -> str:
        self._numbers[kind] += 1
        return f"{kind} {self._numbers[kind]}"
