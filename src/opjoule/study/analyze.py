"""The stage that turns the study's campaigns into its report."""

import logging
from collections import defaultdict

from opjoule.analysis.estimates import read_estimates
from opjoule.analysis.findings import StudyTables
from opjoule.common.files import json_bytes, read_json, write_bytes, write_folder
from opjoule.common.tables import read_own_table
from opjoule.records.campaign import open_campaigns
from opjoule.records.freeze import open_freeze
from opjoule.report.folder import METRICS, PAGE
from opjoule.report.publish import publish
from opjoule.study.campaigns import retire
from opjoule.study.layout import Study
from opjoule.study.params import Params

_log = logging.getLogger(__name__)


def analyze_study(study: Study, params: Params) -> None:
    study.stage_campaigns.mkdir(exist_ok=True)
    for folder in study.stage_campaigns.iterdir():
        if folder.is_dir() and folder.name not in params.measure:
            retire(study, folder)
    freeze = open_freeze(study.freeze)
    _log.info("Fitting the models and drawing the report")
    found = open_campaigns([study.stage_campaigns, study.shared_campaigns])
    publish(
        found.campaigns,
        study.reports,
        freeze=freeze,
        study=StudyTables(
            validation=read_own_table(study.reports / "validation.csv"),
            quality=read_own_table(study.reports / "quality.csv"),
            estimates=read_estimates(study.reports),
        ),
        settings=params.analysis,
        unreadable=found.unreadable,
    )
    _write_headlines(study)
    if not any(study.simulated_reports.glob("*")):  # DVC needs every output
        write_bytes(study.simulated_reports / "none.txt", b"No simulated campaign is shared.\n")
    _log.info("The report is %s", (study.reports / PAGE).relative_to(study.root))


def _write_headlines(study: Study) -> None:
    """`dvc metrics show` prints a row for each file, so each condition gets its own."""
    rows: dict[str, dict[str, float]] = defaultdict(dict)
    for key, value in read_json(study.reports / METRICS).items():
        condition, _, name = key.rpartition(".")
        if condition:
            rows[condition][name] = value
    files = {f"{condition}.json": json_bytes(row) for condition, row in rows.items()}
    write_folder(study.reports / "headlines", files)
