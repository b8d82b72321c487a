"""Which columns of which tables the page shows, and how their values are written."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from opjoule.analysis.findings import Findings
from opjoule.report import words
from opjoule.report.canvas import MAX_PANELS
from opjoule.report.markup import MISSING, Cell, Column, Grid, grid

Row = dict[str, Any]
Field = tuple[str, str, str]  # a heading, its key in the CSV file, and the form of its values

MAX_ROWS = 100  # of a table in the page; its CSV file has them all
MAX_MODELS = 1000  # of each rig and precision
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


@dataclass(frozen=True)
class Layout:
    table: str  # its CSV file
    title: str
    fields: list[Field]
    only: str = ""  # a query that chooses its rows
    featured_only: bool = False
    credit: str = ""  # in place of the evidence's


@dataclass(frozen=True)
class Sheet:
    """A table as the page and LaTeX show it."""

    table: str
    title: str
    leading: Grid  # the rows of the outcomes that the answers use
    others: Grid | None
    omitted: int  # rows that only the CSV file has
    credit: str


def lay_out(
    findings: Findings, tables: Mapping[str, pd.DataFrame], layouts: Mapping[str, Layout]
) -> dict[str, Sheet]:
    sheets = {}
    for name, layout in layouts.items():
        if (table := tables.get(layout.table)) is None:
            continue
        table = table.query(layout.only) if layout.only else table
        shown = table[table["rig"].map(findings.features)] if layout.featured_only else table
        leading, others = _split(findings, shown.to_dict("records"))
        if not leading:
            leading, others = others, []
        leading, others = leading[:MAX_ROWS], others[:MAX_ROWS]
        if leading:
            sheets[name] = Sheet(
                layout.table,
                layout.title,
                _grid(findings, leading, layout.fields),
                _grid(findings, others, layout.fields) if others else None,
                len(table) - len(leading) - len(others),
                layout.credit or findings.evidence.credit,
            )
    return sheets


def model_sheets(findings: Findings, tables: Mapping[str, pd.DataFrame]) -> dict[str, Sheet]:
    """A table of models for each featured rig and precision."""
    evidence, sheets = findings.evidence, {}
    taken: set[str] = set()
    featured = [each for each in findings.lead_conditions if findings.features(each.rig)]
    for each in featured[:MAX_PANELS] if "models" in tables else []:
        where = {"rig": each.rig, "precision": each.precision, "outcome": each.outcome}
        own = tables["models"][(tables["models"][list(where)] == pd.Series(where)).all(axis=1)]
        fields = [
            ("Model", "model", "text"),
            ("Family", "family", "text"),
            ("Task", "task", "task"),
            ("MACs", "macs", "count"),
            (words.capital(words.outcome_name(each.outcome, evidence)), "value", "quantity"),
            ("Simulated latency" if evidence.simulated else "Latency", "latency_s", "seconds"),
            ("Accuracy", "accuracy", "score"),
            ("Miss by MACs", "macs_miss", "signed"),
            ("Miss by cost model", "per_operator_miss", "signed"),
        ]
        rows = own.sort_values("macs", kind="stable")[:MAX_MODELS].to_dict("records")
        sheets[words.slug(f"models-{each.rig}-{each.precision}", taken)] = Sheet(
            "models",
            f"Each model on {words.setup_of(each, evidence)}",
            _grid(findings, rows, fields),
            None,
            len(own) - len(rows),
            words.credit_of(each.rig, evidence),
        )
    return sheets


def _split(findings: Findings, rows: list[Row]) -> tuple[list[Row], list[Row]]:
    platforms = {(each.first, each.second, each.outcome) for each in findings.lead_platforms}
    outcomes = {(each.rig, each.outcome) for each in findings.lead_conditions}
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


def _grid(findings: Findings, rows: list[Row], fields: list[Field]) -> Grid:
    return grid(
        [
            Column(heading, [_cell(findings, row, key, form) for row in rows], _is_number(form))
            for heading, key, form in fields
            if key in rows[0]
        ]
    )


def _is_number(form: str) -> bool:
    return form in _NUMBERS or form == "quantity"


def _cell(findings: Findings, row: Row, key: str, form: str) -> Cell:
    """With the interval below, if the row has one."""
    value, evidence = row[key], findings.evidence
    if pd.isna(value) or value == "":
        return Cell(MISSING if _is_number(form) else "")
    forms: dict[str, Callable[[Any], str]] = {
        **_NUMBERS,
        **_TEXTS,
        "quantity": lambda value: words.quantity(value, row["outcome"]),
        "outcome": lambda value: words.outcome_name(value, evidence),
        "rig": lambda value: words.rig_name(value, evidence),
        "setup": lambda value: words.setup_name(
            words.rig_name(value, evidence), row.get("precision", "unspecified")
        ),
    }
    write, interval = forms[form], (row.get(f"{key}_low"), row.get(f"{key}_high"))
    ends = "" if pd.isna(interval[0]) else " to ".join(map(write, interval))
    return Cell(write(value), ends, float(value) if _is_number(form) else None)
