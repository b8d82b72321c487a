"""Evidence from whatever a user names: campaign folders, or tables."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from opjoule.analysis.evidence import Evidence
from opjoule.analysis.from_campaigns import gather
from opjoule.analysis.from_tables import read_tables
from opjoule.common.errors import OpjouleError
from opjoule.common.options import listed
from opjoule.records.campaign import find_campaigns, open_campaign, open_campaigns
from opjoule.tabular.table import Where

logger = logging.getLogger(__name__)
_NAMED_ROWS = 10


def read_sources(
    sources: Sequence[Path],
    *,
    column: Mapping[str, str] | None = None,
    predictor: str | Sequence[str] = (),
    unit: Mapping[str, str] | None = None,
    where: Where | None = None,
    pool: str | Sequence[str] = (),
    needs_family: bool = True,
) -> list[Evidence]:
    """The evidence of what was measured, then of what was simulated. Options are for tables."""
    if not sources:
        raise OpjouleError("Name a campaign folder or a CSV table.")
    for source in sources:
        if not source.exists():
            raise OpjouleError(f"{source} does not exist. Name a campaign folder or a CSV table.")
    folders = [source for source in sources if source.is_dir()]
    if not folders:
        return read_tables(
            sources,
            column,
            listed(predictor),
            units=unit,
            where=where,
            pool=listed(pool),
            needs_family=needs_family,
        )
    if len(folders) < len(sources):
        raise OpjouleError("Give either campaign folders or tables, and analyse the others apart.")
    if column or predictor or unit or where or pool:
        raise OpjouleError(
            "--column, --predictor, --unit, --where and --pool are for tables. Leave them out for "
            "campaigns."
        )
    for folder in folders:
        if not find_campaigns(folder):
            open_campaign(folder)  # which says what a campaign is
    found = open_campaigns(folders)
    kinds = sorted({campaign.manifest.simulated for campaign in found.campaigns})
    return [
        gather(found.campaigns, None, simulated, unreadable=found.unreadable) for simulated in kinds
    ]


def log_remarks(evidence: Evidence, full_list: Path | None = None) -> None:
    """Log the evidence's notes and what was left out, all of which the file `full_list` names."""
    for note in evidence.notes:
        if note in evidence.warnings:
            logger.warning("%s", note)
        else:
            logger.info("note: %s", note)
    if evidence.left_out:
        lines = [f"{each.source}, {each.what}: {each.reason}" for each in evidence.left_out]
        if len(lines) > _NAMED_ROWS:
            lines[_NAMED_ROWS:] = [
                "and more" + (f", all named in {full_list}" if full_list else "")
            ]
        total = sum(each.rows for each in evidence.left_out)
        what = "row or reading" if total == 1 else "rows or readings"
        heading = f"{total:,} {what} left out:" if total else "Left out:"
        logger.warning("%s", "\n  ".join([heading, *lines]))
