"""The report on what others measured: a study's report, with each answer for each kind of board."""

from pathlib import Path

from opjoule.analysis.published import PublishedFindings
from opjoule.published.credit import MLCOMMONS_NOTICE
from opjoule.report.account import account_of, analysis_json, metrics_json
from opjoule.report.folder import save_report
from opjoule.report.page import report_files
from opjoule.report.section import jsonable


def write_published_report(published: PublishedFindings, out: Path) -> None:
    account = account_of(published.whole)
    more = {
        "notice": MLCOMMONS_NOTICE,
        "rigs": published.rigs.to_dict("records"),
        "microcontrollers": published.tiny,
        "headlines": published.headlines,
    }
    save_report(
        out, report_files(account), analysis_json(account) | jsonable(more), metrics_json(account)
    )
