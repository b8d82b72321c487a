"""Writes a report's folder. The same inputs always give the same bytes."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from opjoule.analysis.findings import StudyTables, analyse
from opjoule.analysis.from_campaigns import gather
from opjoule.analysis.published import Headline
from opjoule.analysis.settings import AnalysisSettings
from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json
from opjoule.records.campaign import Campaign
from opjoule.records.freeze import Freeze
from opjoule.report.account import Account, account_of, analysis_json, metrics_json
from opjoule.report.folder import ANALYSIS, PAGE, PUBLISHED, SIMULATED, remove_report, save_report
from opjoule.report.page import report_files


def write_report(
    account: Account, out: Path, pdf: bool = False, inputs: Sequence[Path] = ()
) -> None:
    """Draw the report and save it in `out`. No file of `inputs` is ever replaced."""
    link = (f"{PUBLISHED}/{PAGE}", "Published") if account.opening.published else None
    files = report_files(account, pdf, other_report=link)
    save_report(out, files, analysis_json(account), metrics_json(account), inputs)


def publish(
    campaigns: Sequence[Campaign],
    out: Path,
    *,
    freeze: Freeze | None = None,
    study: StudyTables = StudyTables(),  # noqa: B008  # it is frozen
    settings: AnalysisSettings | None = None,
    unreadable: Sequence[str] = (),
) -> None:
    """A study's reports: on its measured campaigns in `out`, and on simulated ones below it.

    The first quotes the headlines of any published report in out/published. `settings` replace
    the frozen ones, and `unreadable` says why other campaigns could not be opened.
    """
    published = _read_headlines(out / PUBLISHED)
    measured = gather(campaigns, freeze, False, settings, unreadable)
    write_report(account_of(analyse(measured, study=study), published), out)
    if any(campaign.manifest.simulated for campaign in campaigns):
        simulated = gather(campaigns, freeze, True, settings)
        write_report(account_of(analyse(simulated, study=study)), out / SIMULATED)
    else:
        remove_report(out / SIMULATED)


def _read_headlines(folder: Path) -> list[Headline]:
    if not (folder / ANALYSIS).is_file():
        return []
    try:
        return TypeAdapter(list[Headline]).validate_python(
            read_json(folder / ANALYSIS)["headlines"]
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise OpjouleError(
            f"The report in {folder} is damaged, or from an older release. Make it again with "
            "`dvc repro --force --single-item published`."
        ) from error
