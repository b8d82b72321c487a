"""A section's table as the page, LaTeX and its CSV file show it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from opjoule.analysis.evidence import Evidence
from opjoule.analysis.findings import Findings
from opjoule.analysis.suspect_readings import setup_name
from opjoule.common.tables import table_text
from opjoule.report import section, words
from opjoule.report.markup import MISSING, Cell, Column, Grid, grid
from opjoule.report.rows import Row, rounded
from opjoule.report.section import Table

MAX_ROWS = 100  # of a table in the page, unless it chooses its rows; its CSV file has them all
_HEADINGS = {
    key: (heading, form)
    for key, heading, form in pd.read_csv(Path(__file__).with_name("columns.csv")).to_numpy()
}
_NUMBERS: dict[str, Callable[[Any], str]] = {
    "count": lambda value: f"{value:,.0f}",
    "number": words.number,
    "precise": lambda value: words.number(value, 3),
    "score": lambda value: f"{value:#.4g}",
    "variance": lambda value: words.number(value, 4),
    "p": words.p_value,
    "percent": words.percent,
    "signed": words.signed_percent,
    "times": words.times,
    "watts": lambda value: f"{1e3 * value:.3g} mW",
    "joules": lambda value: words.quantity(value, "energy_j"),
    "seconds": lambda value: words.quantity(value, "latency_s"),
}
_TEXTS: dict[str, Callable[[Any], str]] = {
    "predictor": words.predictor_name,
    "task": words.task_name,
    "word": lambda value: str(value).replace("_", " "),
    "flag": lambda value: "yes" if value else "no",
    "remark": lambda value: "yes" if value else "",  # so its column is dropped where none has it
    "text": str,
}

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # Braces keep a row that starts with one of these from passing as an option of the `\\` before.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "–": "--",
        "×": r"$\times$",
        "·": r"$\cdot$",
        "±": r"$\pm$",
        "µ": r"$\mu$",
        "²": "$^2$",
        "™": r"\texttrademark{}",
    }
)


@dataclass(frozen=True)
class Sheet:
    """A table's cells, written out."""

    source: Table
    leading: Grid  # the rows of the outcomes that the answers use
    others: Grid | None
    omitted: int  # rows that only the CSV file has
    credit: str
    label: str = ""  # its number in the page


def lay_out(table: Table, findings: Findings) -> Sheet | None:
    """The table's cells, or None if it has nothing to show."""
    shown = table.rows if table.shown is None else table.shown
    if shown.empty or not table.columns:
        return None
    leading, others = _split(findings, shown.to_dict("records"))
    if not leading:
        leading, others = others, []
    most = MAX_ROWS if table.shown is None else None
    leading, others = leading[:most], others[:most]
    columns = list(_columns(table))
    return Sheet(
        table,
        _grid(findings, leading, columns),
        _grid(findings, others, columns) if others else None,
        len(table.rows) - len(leading) - len(others),
        table.credit or findings.evidence.credit,
    )


def _columns(table: Table) -> Iterator[section.Column]:
    """Each column's heading and form: its table's own in columns.csv, or else its key's."""
    for each in [table.columns] if isinstance(table.columns, str) else table.columns:
        if not isinstance(each, str):
            yield each
            continue
        for key in each.split():
            unlisted = words.capital(key.replace("_", " ")), "text"
            heading, form = _HEADINGS.get(f"{table.file or table.name}.{key}") or _HEADINGS.get(
                key, unlisted
            )
            yield heading, key, form


def _split(findings: Findings, rows: list[Row]) -> tuple[list[Row], list[Row]]:
    platforms = {(each.first, each.second, each.outcome) for each in findings.lead_platforms}
    outcomes = {(each.rig, each.outcome) for each in findings.leading}
    parts: tuple[list[Row], list[Row]] = [], []
    for row in rows:
        if "outcome" not in row:
            leads = True
        elif "rig" in row:
            leads = (row["rig"], row["outcome"]) in outcomes
        else:
            leads = (row["first"], row["second"], row["outcome"]) in platforms
        parts[not leads].append(row)
    return parts


def _grid(findings: Findings, rows: list[Row], columns: list[section.Column]) -> Grid:
    return grid(
        [
            Column(heading, [_cell(findings, row, key, form) for row in rows], _is_number(form))
            for heading, key, form in columns
            if key in rows[0]
        ]
    )


def _is_number(form: str) -> bool:
    return form in _NUMBERS or form == "quantity"


def _cell(findings: Findings, row: Row, key: str, form: str) -> Cell:
    """A value's cell, with its interval below if the row has one."""
    value, evidence = row[key], findings.evidence
    if pd.isna(value) or value == "":
        return Cell(MISSING if _is_number(form) else "")
    forms: dict[str, Callable[[Any], str]] = {
        **_NUMBERS,
        **_TEXTS,
        "quantity": lambda value: words.quantity(value, row["outcome"]),
        "outcome": lambda value: words.outcome_name(value, evidence),
        "rig": lambda value: words.rig_name(value, evidence),
        "setup": lambda value: setup_name(
            words.rig_name(value, evidence), row.get("precision", "unspecified")
        ),
    }
    write, interval = forms[form], (row.get(f"{key}_low"), row.get(f"{key}_high"))
    ends = "" if pd.isna(interval[0]) else " to ".join(map(write, interval))
    return Cell(write(value), ends, float(value) if _is_number(form) else None)


def csv_text(rows: pd.DataFrame, evidence: Evidence) -> str:
    """The rows as CSV, each saying whether it is simulated and who measured it."""
    floats = {
        name: rows[name].map(rounded) for name in rows.select_dtypes("float") if name != "macs"
    }
    marks: dict[str, bool | list[str]] = {"simulated": evidence.simulated}
    if evidence.credit and "credit" not in rows:
        rigs = rows.get("rig", [""] * len(rows))
        marks["credit"] = [words.credit_of(rig, evidence) for rig in rigs]
    return table_text(rows.assign(**floats, **marks))


def latex_table(table: Grid, caption: str, label: str) -> str:
    """A LaTeX float, for a paper that loads booktabs and graphicx."""

    def row(texts: list[str]) -> str:
        return " & ".join(map(_escape, texts)) + r" \\"

    constants = "".join(f" {heading}: {_text(cell)}." for heading, cell in table.constants)
    alignment = "".join("r" if column.numeric else "l" for column in table.columns)
    lines = [
        r"% Needs \usepackage{booktabs, graphicx}.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escape(caption + constants)}}}",
        rf"\label{{tab:{label}}}",
        r"% Shrinks it only if it would not fit the page.",
        r"\resizebox*{!}{\ifdim\totalheight>.85\textheight.85\textheight\else\totalheight\fi}{%",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        row([column.heading for column in table.columns]),
        r"\midrule",
        *(row([_text(cell) for cell in cells]) for cells in table.rows),
        r"\bottomrule",
        r"\end{tabular}}}",
        r"\end{table}",
    ]
    return "".join(f"{line}\n" for line in lines)


def _text(cell: Cell) -> str:
    return f"{cell.text} ({cell.note})" if cell.note else cell.text


def _escape(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return printable.translate(_LATEX)
