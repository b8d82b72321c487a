"""The stage that puts the study's questions to the energy that others measured."""

import logging

from opjoule.analysis.published import analyse_published
from opjoule.report.folder import PAGE, PUBLISHED
from opjoule.report.published import write_published_report
from opjoule.study.layout import Study
from opjoule.study.params import Params

_log = logging.getLogger(__name__)


def analyze_published(study: Study, params: Params) -> None:
    """It reads only the tables that opjoule ships, so no setting of the study changes it."""
    _log.info("Fitting the published energies and drawing their report")
    out = study.reports / PUBLISHED
    write_published_report(analyse_published(), out)
    _log.info("The report is %s", (out / PAGE).relative_to(study.root))
