"""`opjoule analyze` as a function: from campaigns or tables to findings and their report."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from opjoule.analysis.evidence import Evidence
from opjoule.analysis.findings import Findings, analyse
from opjoule.analysis.from_paths import log_remarks, read_sources
from opjoule.common.options import listed
from opjoule.report.exports import analysis_json
from opjoule.report.folder import refuse_clashes
from opjoule.report.publish import PAGE, SIMULATED, remove_report, write_report
from opjoule.tabular.table import Where

logger = logging.getLogger(__name__)
AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Analysis:
    """Each key of `analysis.json` is an attribute too, such as `headline` or `conditions`."""

    report: Path | None  # the page, if one was written
    findings: Findings = field(repr=False)
    json: dict[str, Any] = field(repr=False)
    simulated_part: "Analysis | None" = None  # where simulated trials lie beside measured ones

    def __getattr__(self, key: str) -> Any:
        try:
            return self.__dict__["json"][key]
        except KeyError:
            raise AttributeError(f"an analysis has no {key!r}") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.json]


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
    paths = [Path(source) for source in listed(sources)]
    parts = read_sources(
        paths, column=column, predictor=predictor, unit=unit, where=where, pool=pool
    )
    first, *rest = (replace(evidence, credit=credit) for evidence in parts)
    folder = None if out is None else Path(out)
    inputs = paths + [
        file for part in parts for file in part.models.get("path", []) if isinstance(file, Path)
    ]
    if folder and rest:  # before the first report is written
        refuse_clashes(folder / SIMULATED, inputs)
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
    findings = write_report(evidence, out, pdf=pdf, inputs=inputs) if out else analyse(evidence)
    # The analysis's own warnings are among its cautions, so only those of the reading are logged.
    log_remarks(evidence, out and out / "tables/left_out.csv")
    return Analysis(out and out / PAGE, findings, analysis_json(findings))
