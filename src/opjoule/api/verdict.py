"""A comparison in words and cells, for the terminal and the page alike."""

from collections.abc import Iterator
from typing import NamedTuple

from opjoule.api.comparing import Comparison, Row, usable
from opjoule.api.predicting import outcome_keys
from opjoule.common.units import OUTCOME_NAMES, OUTCOME_UNITS, si_text
from opjoule.costs.model import OUT_OF_RANGE, OUTCOMES
from opjoule.report.markup import MISSING, Cell, Column

_FITS = {True: "yes", False: "no", None: "unknown"}
_MOST_REVERSALS = 3


class Finding(NamedTuple):
    topic: str
    text: str


def ranked(comparison: Comparison) -> list[Row]:
    """The usable models first, from the cheapest."""
    key = comparison.outcome or "ram_bytes"
    return sorted(comparison.rows, key=lambda r: (not usable(r), r[key] is None, r[key] or 0))


def contenders(comparison: Comparison) -> list[Row]:
    outcome = comparison.outcome
    return [row for row in ranked(comparison) if outcome and row[outcome] and usable(row)]


def headline(comparison: Comparison) -> str:
    rows, rig = contenders(comparison), comparison.costs.rig
    mark = "SIMULATED: " * comparison.costs.simulated
    if not (rows and comparison.outcome):
        fitting = [row["name"] for row in comparison.rows if row["fits"]]
        if not any(map(usable, comparison.rows)):
            return f"{mark}None of these models can do the job on {rig}."
        fit = f"{_listed(fitting)} {'fits' if len(fitting) == 1 else 'fit'}. " * bool(fitting)
        return f"{mark}{fit}No energy or latency is known for these models on {rig}."
    best, quantity = rows[0], OUTCOME_NAMES[comparison.outcome]
    figure = f"{_figure(best, comparison.outcome).text} an inference, {_basis(best)}"
    unknown = [r["name"] for r in comparison.rows if usable(r) and r[comparison.outcome] is None]
    rest = f" No {quantity} is known for {_listed(unknown, 'or')}." * bool(unknown)
    if len(rows) == 1:
        only = " is the only one that can do the job. It" * (len(comparison.rows) > 1 and not rest)
        return f"{mark}{best['name']}{only} has a {quantity} of {figure}.{rest}"
    lead = f"{mark}{best['name']} has the lowest {quantity}: {figure}."
    if rivals := best["too_close_to"]:
        return f"{lead} Against {_listed(rivals)}, it is too close to call.{rest}"
    gap = rows[1][comparison.outcome] / best[comparison.outcome] - 1
    return f"{lead} The next, {rows[1]['name']}, takes {gap:.0%} more.{rest}"


def findings(comparison: Comparison) -> Iterator[Finding]:
    rows, outcome = contenders(comparison), comparison.outcome
    if best := [f"{row['name']} ({row['accuracy']:.1%})" for row in rows if row["unbeaten"]]:
        quantity = OUTCOME_NAMES[outcome or ""]
        yield Finding(
            "Accuracy", f"No model beats {_listed(best, 'or')} on both accuracy and {quantity}."
        )
    if (duty := comparison.duty) and (lasting := [row for row in rows if row["battery_days"]]):
        longest = max(lasting, key=lambda row: row["battery_days"])
        yield Finding(
            "Battery",
            f"At {duty.rate_hz:g} Hz, with {si_text(duty.sleep_w, 'W')} in sleep, "
            f"{duty.battery_wh:g} Wh last {_days(longest['battery_days'])} days with "
            f"{longest['name']}. That leaves out sensors, radio, waking up and self-discharge.",
        )
    if outcome and len(rows) > 1:
        yield Finding("MACs", _about_macs(comparison, rows, outcome))
    if outcome == "latency_s":
        some = any(row["gross_energy_j"] or row["energy_j"] for row in comparison.rows)
        lack = "Not every model's energy is known" if some else "No energy is known on this rig"
        yield Finding("Energy", f"{lack}, so the choice rests on latency.")
    for row in comparison.rows:
        if row["obstacles"]:
            yield Finding(f"{row['name']} does not fit", " ".join(row["obstacles"]))


def columns(comparison: Comparison) -> list[Column]:
    """Only those that say something."""
    rows = ranked(comparison)
    made = [Column("model", [Cell(row["name"]) for row in rows])]
    made.append(_numbers("MACs", [Cell(f"{r['macs']:,}", value=r["macs"]) for r in rows]))
    made += [_numbers(OUTCOME_NAMES[o], [_figure(r, o) for r in rows]) for o in OUTCOMES[::-1]]
    made.append(Column("figures are", [Cell(_basis(row)) for row in rows]))
    for heading, key in (("RAM", "ram_bytes"), ("flash", "flash_bytes")):
        sizes = [Cell(f"{row[key] / 1024:,.0f} KiB", value=row[key]) for row in rows]
        made.append(_numbers(heading, sizes))
    made.append(Column("fits", [Cell(_FITS[row["fits"]]) for row in rows]))
    made.append(_numbers("accuracy", list(map(_accuracy, rows))))
    made.append(_numbers("battery days", list(map(_battery, rows))))
    made.append(_numbers("against baseline", [_percent(row["increase"], "+") for row in rows]))
    return [column for column in made if any(cell.text != MISSING for cell in column.cells)]


def legend(comparison: Comparison) -> list[str]:
    """What the columns mean."""
    rows, notes = comparison.rows, []
    if comparison.outcome:
        notes.append(
            "Below each figure is its 90% interval. Two that overlap are too close to call."
        )
    if any(row["gross_energy_j"] for row in rows):
        notes.append("Gross energy is all that the rig draws during one inference, idle power too.")
    if (baseline := comparison.baseline) and (outcome := comparison.outcome):
        figure = f"{OUTCOME_NAMES[outcome]} of {_figure(baseline, outcome).text}"
        notes.append(f"The baseline is {baseline['name']}, with a {figure}, {_basis(baseline)}.")
    if any(row["extrapolated"] for row in rows):
        notes.append("An extrapolated model is unlike those that were measured on this rig.")
    for kind in (kinds := dict.fromkeys(row["ram_kind"] for row in rows)):
        whose = [row["name"] for row in rows if row["ram_kind"] == kind]
        notes.append(f"{f'For {_listed(whose)}, ' * (len(kinds) > 1)}RAM is {kind}.")
    return [
        *notes,
        "MACs are multiply-accumulate operations.",
        "Flash is the file alone, without the runtime and your own code.",
    ]


def warnings(comparison: Comparison) -> dict[str, list[str]]:
    """By the model's name. What holds for all of them is said once, under "every model"."""
    told = {row["name"]: _one_size(row["warnings"]) for row in ranked(comparison)}
    first, *others = told.values()
    shared = [warning for warning in first if others and all(warning in each for each in others)]
    own = {name: [w for w in each if w not in shared] for name, each in told.items()}
    return {name: each for name, each in {"every model": shared, **own}.items() if each}


def _one_size(warnings: list[str]) -> list[str]:
    """A small model is small by every count, and one of them says enough."""
    further = [each for each in warnings if OUT_OF_RANGE in each][1:]
    return [each for each in warnings if each not in further]


def _about_macs(comparison: Comparison, rows: list[Row], outcome: str) -> str:
    by_name, quantity = {row["name"]: row for row in rows}, OUTCOME_NAMES[outcome]
    pairs = [(row, by_name[name]) for row in rows for name in row["dearer_than"]]
    if not pairs:
        if comparison.costs.prices_macs_alone and not any(row["measured"] for row in rows):
            return "This estimate rests on MACs alone, so it cannot show where they mislead."
        return f"Counting MACs gives the same order as {quantity}."
    leanest = min(rows, key=lambda row: row["macs"])
    pairs.sort(key=lambda pair: (pair != (leanest, rows[0]), pair[1][outcome] / pair[0][outcome]))
    told = [
        f"{lean['name']} has {1 - lean['macs'] / other['macs']:.1%} fewer MACs than "
        f"{other['name']}, and {lean[outcome] / other[outcome] - 1:.0%} more {quantity}"
        + " (too close to call)" * (other["name"] in lean["too_close_to"])
        + "."
        for lean, other in pairs[:_MOST_REVERSALS]
    ]
    if len(pairs) > _MOST_REVERSALS:
        told.append(f"They misorder {len(pairs)} pairs in all.")
    chosen = (
        f"would have chosen {leanest['name']}"
        if leanest["dearer_than"]
        else "misorders some models"
    )
    return " ".join([f"Counting MACs {chosen}.", *told])


def _basis(row: Row) -> str:
    if not any(row[outcome] for outcome in OUTCOMES):
        return MISSING
    kind = "measured" if row["measured"] else "extrapolated" if row["extrapolated"] else "predicted"
    kind = "simulated" if row["measured"] and row["simulated"] else kind
    return kind + ", incomplete" * bool(row["uncounted_ops"] and not row["measured"])


def _figure(row: Row, outcome: str) -> Cell:
    if row[outcome] is None:
        return Cell(MISSING)
    unit, ends = OUTCOME_UNITS[outcome], row[outcome_keys(outcome)[1]] or ()
    note = " to ".join(si_text(end, unit, 2 + row["measured"]) for end in ends)
    return Cell(si_text(row[outcome], unit), note, row[outcome])


def _accuracy(row: Row) -> Cell:
    cell = _percent(row["accuracy"])
    return Cell(cell.text, "unbeaten" * bool(row["unbeaten"]), cell.value)


def _battery(row: Row) -> Cell:
    if row["battery_days"] is None:
        return Cell("too slow" if row["keeps_rate"] is False else MISSING)
    note = " to ".join(map(_days, row["battery_interval_days"] or ()))
    return Cell(_days(row["battery_days"]), note, row["battery_days"])


def _days(days: float) -> str:
    return f"{days:,.0f}" if days >= 10 else f"{days:.2g}"


def _percent(share: float | None, sign: str = "") -> Cell:
    return Cell(MISSING) if share is None else Cell(f"{share:{sign}.1%}", value=share)


def _numbers(heading: str, cells: list[Cell]) -> Column:
    return Column(heading, cells, numeric=True)


def _listed(names: list[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
