"""A comparison as one printable page."""

from pathlib import Path
from typing import NamedTuple

from opjoule import __version__
from opjoule.api.comparison import verdict
from opjoule.api.comparison.rows import Comparison
from opjoule.api.comparison.table import columns
from opjoule.common.errors import OpjouleError
from opjoule.common.files import write_bytes
from opjoule.common.units import OUTCOME_NAMES, OUTCOME_UNITS, si_text
from opjoule.report.markup import Grid, render

_MARK = b'id="opjoule-comparison"'


class _Bar(NamedTuple):
    """Lengths are percentages of an axis that starts at zero."""

    name: str
    text: str
    kind: str
    length: float
    low: float
    high: float


def refuse_to_replace(path: Path) -> None:
    """Only an earlier comparison may be written over."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise OpjouleError(
            f"--out writes an HTML page, so end its name in .html, not as in {path.name}. For a "
            "PDF, print that page from a browser."
        )
    if path.exists() and not (path.is_file() and _MARK in path.read_bytes()):
        raise OpjouleError(f"{path} exists and is no earlier comparison. Choose another name.")


def write_page(comparison: Comparison, path: Path) -> None:
    refuse_to_replace(path)
    boards = comparison.boards
    page = render(
        "comparison.html",
        where=boards[0].hardware or boards[0].name if len(boards) == 1 else f"{len(boards)} boards",
        simulated=any(board.simulated for board in boards),
        headline=verdict.headline(comparison),
        basis=verdict.basis(comparison),
        findings=[*verdict.gate_lines(comparison), *verdict.findings(comparison)],
        quantity=OUTCOME_NAMES.get(comparison.outcome or ""),
        bars=_bars(comparison),
        table=Grid(columns(comparison), []),
        legend=verdict.legend(comparison),
        hints=verdict.hints(comparison),
        warnings=verdict.warnings(comparison, verbose=True),
        provenance=verdict.provenance(comparison),
        version=__version__,
    )
    try:
        write_bytes(path, page.encode(errors="replace"))
    except OSError as error:
        raise OpjouleError(f"{path} cannot be written: {error.strerror}.") from error


def _bars(comparison: Comparison) -> list[_Bar]:
    outcome = comparison.outcome or ""
    known = [(row, value) for row in comparison.ranked() if (value := row.figure(outcome))]
    ends = [row.interval(outcome) or (value, value) for row, value in known]
    longest = max((high for _, high in ends), default=1)
    return [
        _Bar(
            comparison.label(row),
            si_text(value, OUTCOME_UNITS[outcome]),
            "taken" if row.recommended else "out" if row.ruled_out else "",
            *(100 * each / longest for each in (value, *interval)),
        )
        for (row, value), interval in zip(known, ends, strict=True)
    ]
