"""The self-contained HTML page. Its fixed prose is in templates/, and states no result."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from opjoule import __version__
from opjoule.analysis.findings import Findings
from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json
from opjoule.report import rigs, verdicts
from opjoule.report.answers import Account, account
from opjoule.report.canvas import MAX_PANELS, Panel
from opjoule.report.figures.overview import OVERVIEW
from opjoule.report.folder import ANALYSIS
from opjoule.report.layouts import LAYOUTS
from opjoule.report.markup import render
from opjoule.report.scores import subject
from opjoule.report.sheets import MAX_ROWS as MAX_ROWS
from opjoule.report.sheets import Sheet, lay_out, model_sheets
from opjoule.report.summary import Summary


@dataclass(frozen=True)
class PublishedLead:
    """What a study's report shows of the one on published energy, in its folder `published`."""

    summary: Summary
    headline: str
    notice: str
    cautions: list[str]
    verdicts: dict[str, tuple[str, str]]  # with their backing, by the question's anchor
    panel: Panel


def read_published_lead(folder: Path) -> PublishedLead | None:
    if not (folder / ANALYSIS).is_file():
        return None
    try:
        analysis = read_json(folder / ANALYSIS)
        svg = (folder / f"figures/{OVERVIEW}.svg").read_text(encoding="utf-8")
        return PublishedLead(
            Summary(**analysis["summary"]),
            analysis["headline"],
            analysis["notice"],
            analysis["cautions"],
            {each["anchor"]: (each["verdict"], each["backing"]) for each in analysis["answers"]},
            Panel(OVERVIEW, OVERVIEW, "Predicted against published energy", True, svg, None),
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise OpjouleError(
            f"The report in {folder} is damaged ({error}). Delete that folder and make it again."
        ) from error


def render_page(
    findings: Findings,
    tables: dict[str, pd.DataFrame],
    panels: list[Panel],
    published: PublishedLead | None = None,
    sheets: dict[str, Sheet] | None = None,
) -> str:
    sheets = sheets or lay_out(findings, tables, LAYOUTS) | model_sheets(findings, tables)
    context = page_context(findings, account(findings), sheets, panels)
    return render("report.html", **context | {"published": published})


def page_context(
    findings: Findings, told: Account, sheets: dict[str, Sheet], panels: list[Panel]
) -> dict[str, Any]:
    evidence = findings.evidence
    return {
        "findings": findings,
        "evidence": evidence,
        "told": told,
        "answers": {each.anchor: each for each in told.answers},
        "published": None,
        "microcontrollers": None,
        "notice": evidence.credit,
        "sheets": sheets,
        "panels": panels,
        "subject": subject(findings),
        "has_primary": any(each.primary for each in findings.conditions),
        "has_twins": any(
            held_out.error_by_architecture is not None
            for each in findings.conditions
            for held_out in each.lead.held_out.values()
        ),
        "flops_follow_macs": all(
            each.plain.predictors["flops"].same_as
            for each in findings.conditions
            if "flops" in each.plain.predictors
        ),
        "methods_paragraphs": rigs.methods_paragraphs(findings),
        "max_panels": MAX_PANELS,
        "margin": f"{100 * evidence.settings.margin:g}%",
        "rough_error": f"{100 * verdicts.ROUGH_ERROR:g}%",
        "weak_correlation": verdicts.WEAK_CORRELATION,
        "level": f"{100 * evidence.settings.confidence:g}%",
        "test_level": f"{100 * (1 - evidence.settings.confidence):g}%",
        "gain_level": f"{100 * (2 * evidence.settings.confidence - 1):g}%",
        "software": {"opjoule": __version__} | {n: version(n) for n in ("statsmodels", "scipy")},
        "numbering": {"Figure": [], "Table": []},
    }
