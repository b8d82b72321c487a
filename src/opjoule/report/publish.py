"""Writes a report's folder. The same inputs always give the same bytes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from opjoule.analysis.corpus import StudyTables
from opjoule.analysis.evidence import Evidence
from opjoule.analysis.findings import Findings, analyse
from opjoule.analysis.from_campaigns import gather
from opjoule.analysis.settings import AnalysisSettings
from opjoule.common.files import json_bytes
from opjoule.common.tables import read_own_table, table_text
from opjoule.records.campaign import Campaign
from opjoule.records.freeze import Freeze
from opjoule.report.canvas import Canvas, Panel
from opjoule.report.exports import analysis_json, metrics_json, plot_tables, rounded
from opjoule.report.figures.choices import draw_choices
from opjoule.report.figures.corpus import draw_corpus
from opjoule.report.figures.health import draw_health
from opjoule.report.figures.outcomes import draw_outcomes
from opjoule.report.figures.overview import draw_overview
from opjoule.report.folder import ANALYSIS as ANALYSIS
from opjoule.report.folder import FOLDERS as FOLDERS
from opjoule.report.folder import METRICS as METRICS
from opjoule.report.folder import PAGE as PAGE
from opjoule.report.folder import refuse_clashes, replace_report
from opjoule.report.folder import remove_report as remove_report
from opjoule.report.latex import latex_table
from opjoule.report.layouts import LAYOUTS
from opjoule.report.page import PublishedLead, read_published_lead, render_page
from opjoule.report.sheets import Sheet, lay_out, model_sheets
from opjoule.report.tables import build_tables
from opjoule.report.words import credit_of

SIMULATED, PUBLISHED = "simulated", "published"


def publish(
    campaigns: Sequence[Campaign],
    out: Path,
    *,
    freeze: Freeze | None = None,
    study_tables: Path | None = None,
    settings: AnalysisSettings | None = None,
    unreadable: Sequence[str] = (),
) -> None:
    """Report on the measured campaigns in `out`, and on any simulated ones in out/simulated.

    If out/published holds the report on published energy, the first one quotes it. `settings`
    replace the frozen ones, and `unreadable` says why other campaigns could not be opened.
    """
    study = StudyTables()
    if study_tables:
        names = "validation.csv", "quality.csv"
        study = StudyTables(*(read_own_table(study_tables / name) for name in names))
    published = read_published_lead(out / PUBLISHED)
    measured = gather(campaigns, freeze, False, settings, unreadable)
    write_report(measured, out, study, published=published)
    if any(campaign.manifest.simulated for campaign in campaigns):
        write_report(gather(campaigns, freeze, True, settings), out / SIMULATED, study)
    else:
        remove_report(out / SIMULATED)


def write_report(
    evidence: Evidence,
    out: Path,
    study: StudyTables | None = None,
    pdf: bool = False,
    *,
    inputs: Sequence[Path] = (),
    published: PublishedLead | None = None,
) -> Findings:
    """Analyses the evidence, and only then draws. No file of `inputs` is ever replaced."""
    refuse_clashes(out, inputs)
    out.mkdir(parents=True, exist_ok=True)  # first, so that a bad path fails before the work
    findings = analyse(evidence, study=study)
    tables, panels = build_tables(findings), draw(findings, pdf).panels
    sheets = lay_out(findings, tables, LAYOUTS) | model_sheets(findings, tables)
    files = attachments(findings, tables, sheets, panels)
    files[PAGE] = render_page(findings, tables, panels, published, sheets).encode()
    save(out, files, analysis_json(findings), metrics_json(findings), inputs)
    return findings


def draw(findings: Findings, pdf: bool = False) -> Canvas:
    canvas = Canvas(findings.evidence, pdf)
    draw_overview(canvas, findings)
    if findings.corpus:
        draw_corpus(canvas, findings.evidence, findings.corpus)
    draw_outcomes(canvas, findings)
    draw_choices(canvas, findings)
    draw_health(canvas, findings)
    return canvas


def attachments(
    findings: Findings,
    tables: dict[str, pd.DataFrame],
    sheets: dict[str, Sheet],
    panels: list[Panel],
) -> dict[str, bytes]:
    """The tables and figures as files of their own, by their paths in the report's folder."""
    evidence = findings.evidence
    files: dict[str, bytes] = {}
    for folder, frames in {"tables": tables, "plots": plot_tables(findings)}.items():
        files |= {f"{folder}/{name}.csv": _csv(frame, evidence) for name, frame in frames.items()}
    for name, sheet in sheets.items():
        mark = "Simulated, and no measurement. " if evidence.simulated else ""
        rest = f" {sheet.table}.csv has more rows." if sheet.omitted or sheet.others else ""
        caption = f"{mark}{sheet.title}.{rest} {sheet.credit}".strip()
        files[f"tables/{name}.tex"] = latex_table(sheet.leading, caption, name).encode()
    for panel in panels:
        files[f"figures/{panel.name}.svg"] = panel.svg.encode()
        if panel.pdf:
            files[f"figures/{panel.name}.pdf"] = panel.pdf
    return files


def save(
    out: Path,
    files: dict[str, bytes],
    analysis: dict[str, Any],
    metrics: dict[str, Any],
    inputs: Sequence[Path] = (),
) -> None:
    listed = analysis | {"files": sorted(files)}
    replace_report(
        out, files | {METRICS: json_bytes(metrics), ANALYSIS: json_bytes(listed)}, inputs
    )


def _csv(frame: pd.DataFrame, evidence: Evidence) -> bytes:
    floats = {
        name: frame[name].map(rounded) for name in frame.select_dtypes("float") if name != "macs"
    }
    marks: dict[str, bool | list[str]] = {"simulated": evidence.simulated}
    if evidence.credit and "credit" not in frame:
        rigs = frame.get("rig", [""] * len(frame))
        marks["credit"] = [credit_of(rig, evidence) for rig in rigs]
    return table_text(frame.assign(**floats, **marks)).encode()
