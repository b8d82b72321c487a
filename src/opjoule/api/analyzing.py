"""`opjoule analyze` as a function: from campaigns or tables to findings and their report."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from opjoule.analysis.evidence import Evidence
from opjoule.analysis.findings import analyse
from opjoule.analysis.from_paths import log_remarks, read_sources
from opjoule.common.errors import OpjouleError
from opjoule.common.options import listed
from opjoule.report.account import account_of, analysis_json, terminal_text
from opjoule.report.folder import PAGE, SIMULATED, refuse_clashes, remove_report
from opjoule.report.publish import write_report
from opjoule.tabular.table import Where

logger = logging.getLogger(__name__)
AnyPath = str | os.PathLike[str]
Records = list[dict[str, Any]]


@dataclass(frozen=True, repr=False)
class Analysis:
    """What `analyze` found. The fields down to `credit` are the keys of analysis.json."""

    format_version: int
    simulated: bool
    headline: str  # whose figures these are
    summary: dict[str, Any] | None  # the first screen's `verdict` and `sentences`
    cautions: list[str]  # every reason to quote the answers with care
    warnings: list[str]  # those of the cautions that concern the readings
    answers: Records  # each question's `verdict`, `backing` and `caveat`
    settings: dict[str, Any]
    departures: Records  # the settings that are not the frozen ones
    conditions: Records  # questions 1 and 3, for each rig, precision and outcome
    calibrated_slopes: Records
    platforms: Records  # question 2
    pairs: Records  # question 4
    near_pairs: Records  # question 4, where no pairs were prespecified
    precisions: Records
    accuracy: Records
    replicates: Records
    health: Records
    left_out: Records
    notes: list[str]
    methods: dict[str, str]  # a paragraph for each rig
    freeze_id: str | None
    campaigns: dict[str, str]  # each one's rig
    tables: dict[str, str]  # each one's SHA-256
    credit: str
    text: str  # the answers as the command prints them
    report: Path | None  # the page, if one was written
    simulated_part: "Analysis | None" = None  # where simulated trials lie beside measured ones

    def __repr__(self) -> str:
        return self.text


def analyze(
    sources: AnyPath | Sequence[AnyPath],
    out: AnyPath | None = None,
    *,
    column: Mapping[str, str] | None = None,
    predictor: str | Sequence[str] = (),
    unit: Mapping[str, str] | None = None,
    where: Where | None = None,
    pool: str | Sequence[str] = (),
    credit: str = "",
    pdf: bool = False,
) -> Analysis:
    """Answer the study's questions from campaign folders or tables, and report in `out`.

    The options are the command's flags, so `--column rig=board` is `column={"rig": "board"}`.
    Without `out`, nothing is drawn or written.
    """
    try:
        paths = [Path(source) for source in listed(sources)]
        folder = None if out is None else Path(out)
    except TypeError as error:
        raise OpjouleError(
            "`sources` and `out` are paths, of campaigns or tables and of a folder."
        ) from error
    parts = read_sources(
        paths, column=column, predictor=predictor, unit=unit, where=where, pool=pool
    )
    first, *rest = (replace(evidence, credit=credit) for evidence in parts)
    inputs = paths + [
        file for part in parts for file in part.models.get("path", []) if isinstance(file, Path)
    ]
    if folder:  # before any work is done
        for each in [folder, folder / SIMULATED][: len(parts)]:
            refuse_clashes(each, inputs)
    result = _analyze(first, folder, pdf, inputs)
    if rest:
        simulated = _analyze(rest[0], folder and folder / SIMULATED, pdf, inputs)
        return replace(result, simulated_part=simulated)
    if folder:
        remove_report(folder / SIMULATED, inputs)
    return result


def _analyze(evidence: Evidence, out: Path | None, pdf: bool, inputs: list[Path]) -> Analysis:
    kind = "simulated trials" if evidence.simulated else "measurements"
    logger.info("Analysing the %s (%s)", kind, f"{len(evidence.trials):,}")
    account = account_of(analyse(evidence))
    if out:
        write_report(account, out, pdf, inputs)
    # The analysis's own warnings are among its cautions, so only those of the reading are logged.
    log_remarks(evidence, out and out / "tables/left_out.csv")
    return Analysis(
        **analysis_json(account), text=terminal_text(account), report=out and out / PAGE
    )
