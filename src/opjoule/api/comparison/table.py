"""A comparison as a table, for the terminal, Markdown and the page alike."""

from opjoule.api.comparison.rows import Comparison, Row
from opjoule.api.comparison.verdict import days_text
from opjoule.common.units import OUTCOME_NAMES, OUTCOME_UNITS, OUTCOMES, si_text
from opjoule.costs.prediction import GROSS_ENERGY, LATENCY, NET_ENERGY
from opjoule.report.markup import MISSING, Cell, Column

_FITS = {True: "yes", False: "no", None: "unknown"}


def columns(comparison: Comparison) -> list[Column]:
    """Only those that say something."""
    rows = comparison.ranked()
    made, numbers = [], {}
    if not comparison.one_model:
        made.append(
            Column(
                "model",
                [Cell(row.name + " (baseline)" * row.baseline, _standing(row)) for row in rows],
            )
        )
        numbers["MACs"] = [Cell(f"{row.macs:,}", value=row.macs) for row in rows]
    if len(comparison.boards) > 1:
        bases = [("" if made else _standing(row)) or row.basis or "" for row in rows]
        made.append(Column("board", list(map(Cell, (row.board for row in rows), bases))))
    for outcome in (GROSS_ENERGY, NET_ENERGY, LATENCY):
        numbers[OUTCOME_NAMES[outcome]] = [_figure(row, outcome) for row in rows]
    if len(rows) > 1:
        numbers["ratio"] = list(map(_ratio, rows))
    numbers["RAM"] = [_size(row.ram_bytes) for row in rows]
    numbers["flash"] = [_size(row.flash_bytes) for row in rows]
    numbers["fits"] = [Cell(_FITS[row.fits]) for row in rows]
    numbers["accuracy"] = list(map(_accuracy, rows))
    numbers["battery days"] = list(map(_battery, rows))
    made += [Column(heading, cells, numeric=True) for heading, cells in numbers.items()]
    return [column for column in made if any(cell.text != MISSING for cell in column.cells)]


def _standing(row: Row) -> str:
    """How far its figures can be trusted, where that is not as the line of basis says."""
    if row.measured:
        word = "simulated" if row.simulated else "measured"
        partly = any(row.figure(each) for each in OUTCOMES if each not in row.measured_outcomes)
        return f"{OUTCOME_NAMES[row.measured_outcomes[0]]} {word}" if partly else word
    return "incomplete" if row.incomplete else "extrapolated" * row.extrapolated


def _figure(row: Row, outcome: str) -> Cell:
    if (value := row.figure(outcome)) is None:
        return Cell(MISSING)
    unit = OUTCOME_UNITS[outcome]
    ends = [
        si_text(end, unit, 2 + (outcome in row.measured_outcomes))
        for end in row.interval(outcome) or ()
    ]
    if ends and ends[0].split()[1] == ends[1].split()[1]:
        ends[0] = ends[0].split()[0]
    return Cell(si_text(value, unit), " to ".join(ends), value)


def _ratio(row: Row) -> Cell:
    if row.ratio is None:
        return Cell(MISSING)
    ends = row.ratio_interval if row.ratio != 1 else None
    note = " to ".join(f"{end:,.{(end < 10) + (end < 1.2)}f}" for end in ends or ())
    return Cell(f"{row.ratio:,.2f}", note, row.ratio)


def _size(size_bytes: int) -> Cell:
    return Cell(
        f"{size_bytes / 1024:,.0f} KiB" if size_bytes > 1024 else f"{size_bytes} B",
        value=size_bytes,
    )


def _accuracy(row: Row) -> Cell:
    return Cell(MISSING if row.accuracy is None else f"{row.accuracy:.1%}", value=row.accuracy)


def _battery(row: Row) -> Cell:
    if row.battery_days is None:
        return Cell("too slow" if row.keeps_rate is False else MISSING)
    note = " to ".join(map(days_text, row.battery_interval_days or ()))
    return Cell(days_text(row.battery_days), note, row.battery_days)
