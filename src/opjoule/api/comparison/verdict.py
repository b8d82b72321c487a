"""A comparison in sentences, for the terminal, Markdown and the page alike."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import permutations

from opjoule.api.comparison.rows import Comparison, Row
from opjoule.common.notices import Notice
from opjoule.common.text import joined
from opjoule.common.units import OUTCOME_NAMES, OUTCOME_UNITS, si_text
from opjoule.costs.prediction import LATENCY, without_repeats
from opjoule.published.credit import UNVERIFIED

_MOST_NAMED = 4  # in one sentence; the table has them all
_EQUAL_MACS = 1.1  # as in the study's pairs
_SAME_LIFE = 0.98  # as where sleep takes most of the battery
_NOTABLE_GAP = 1.15  # in cost per MAC
# The row's failures, or its place in the ranking, already tell what these mean for the choice.
_MINOR = ("unmeasured_size", "unread_table")


def headline(comparison: Comparison) -> str:
    """What to take, and what to drop."""
    mark = "SIMULATED: " * any(board.simulated for board in comparison.boards)
    ranked, outcome = comparison.ranked(), comparison.outcome
    taken = [row for row in ranked if row.recommended]
    if not (taken and outcome):
        return mark + _no_choice(comparison)
    sentences = [_take(comparison, taken, outcome)]
    others = [row for row in ranked if not (row.recommended or row.baseline)]
    if len(comparison.boards) == 1 and (dropped := [row for row in others if row.ruled_out]):
        sentences.append(f"Drop {_names(comparison, dropped)}.")
    if undecided := [row for row in others if not row.ruled_out and row.figure(outcome)]:
        sentences.append(f"The figures do not rule out {_names(comparison, undecided, 'or')}.")
    return mark + " ".join(sentences)


def _take(comparison: Comparison, taken: list[Row], outcome: str) -> str:
    def offer(row: Row, virtue: str = "", first: bool = False) -> str:
        cost = si_text(row.figure(outcome) or 0, OUTCOME_UNITS[outcome])
        cost = f"{days_text(row.battery_days)} days" if row.battery_days else cost
        facts = ["about " * (first and outcome not in row.measured_outcomes) + cost]
        if row.accuracy is not None:
            facts.append(f"{round(100 * row.accuracy, 1):g}%" + " accurate" * first)
        name = "the baseline " * row.baseline + comparison.label(row)
        return f"{name}{virtue and f' for {virtue}'} ({', '.join(facts)})"

    best, last = taken[0], taken[-1]
    thrift = "battery life" if best.battery_days else "speed" if outcome == LATENCY else "energy"
    if best.failures:
        return f"None is sure to do the job. The likeliest is {offer(best, first=True)}."
    if len(taken) == 1:
        return f"Take {offer(best, thrift * (len(comparison.ranked()) > 1), first=True)}."
    if best.battery_days and (last.battery_days or 0) > _SAME_LIFE * best.battery_days:
        return f"Take {offer(last, 'accuracy', True)}: no other would last notably longer."
    if last.accuracy == best.accuracy:
        twins = _names(comparison, taken[1:], "or")
        return f"Take {offer(best, thrift, True)}, or {twins} at the same cost."
    between = f", with {_names(comparison, taken[1:-1])} in between" * (len(taken) > 2)
    return f"Take {offer(best, thrift, True)} or {offer(last, 'accuracy')}{between}."


def _no_choice(comparison: Comparison) -> str:
    where = comparison.boards[0].name if len(comparison.boards) == 1 else "these boards"
    if all(row.ruled_out for row in comparison.ranked()):
        return f"Take none: no model here can do the job on {where}."
    fitting = [row for row in comparison if row.fits and not row.ruled_out]
    fit = f" {_names(comparison, fitting)} {'fits' if len(fitting) == 1 else 'fit'}."
    return f"No choice can be made, as no whole cost is known on {where}.{fit * bool(fitting)}"


def findings(comparison: Comparison) -> Iterator[str]:
    """What else bears on the choice. Where there is a gate, its own lines give the failures."""
    if not comparison.limits:
        yield from _failures(comparison, comparison.ranked())
    if macs := _where_macs_mislead(comparison):
        yield macs
    outcome = comparison.outcome
    unranked = [row for row in comparison.ranked() if row.latency_s and not row.figure(outcome)]
    if outcome and unranked:
        yield (
            f"No {OUTCOME_NAMES[outcome]} is known for {_names(comparison, unranked, 'or')}, so "
            "the choice leaves that out."
        )
    if outcome != LATENCY and len({row.boundary for row in comparison if row.figure(outcome)}) > 1:
        yield "The meters took in different things, from a chip's supply to a wall socket."
    if outcome == LATENCY and any(row.recommended for row in comparison.ranked()):
        lack = "Not every" if any(row.gross_energy_j for row in comparison) else "No"
        yield f"{lack} energy is known, so the choice rests on latency."


def gate_lines(comparison: Comparison) -> list[str]:
    if comparison.passed is None:
        return []
    failed = [row for row in comparison if row.passed is False]
    if failed:
        return [f"FAILED: {line}" for line in _failures(comparison, failed)]
    judged = [row for row in comparison if row.passed]
    kept = f"{_names(comparison, judged)} {'is' if len(judged) == 1 else 'are'} within"
    unknown = " The RAM is not known: --ram-bytes has it judged." * any(not r.fits for r in judged)
    return [f"Passed: {kept} {joined(comparison.limits)}.{unknown}"]


def _failures(comparison: Comparison, rows: Iterable[Row]) -> Iterator[str]:
    told = _by_sentence((row, row.failures) for row in rows)
    for failure, own in told.items():
        who = _names(comparison, own)
        yield f"{who} {failure}." if len(own) == 1 else f"Each of {who} {failure}."


def warnings(comparison: Comparison, verbose: bool = False) -> list[str]:
    """Each is said once, with the rows that it holds for."""
    rows = [row for row in comparison.ranked() if verbose or row.failures or not row.ruled_out]
    told = _by_sentence((row, without_repeats(row.warnings)) for row in rows)
    lines = []
    for notice, own in told.items():
        who = "every model" if len(own) == len(comparison.ranked()) > 1 else _names(comparison, own)
        if verbose or notice.code not in _MINOR:
            lines.append(notice if notice.code == "no_estimate" else f"{who}: {notice}")
    return lines


def _where_macs_mislead(comparison: Comparison) -> str | None:
    """The pair that counting MACs judges worst, on the board of the first choice."""
    outcome, board = comparison.outcome, comparison.ranked()[0].board
    costs = [
        (cost, row)
        for row in comparison.ranked()
        if row.board == board and row.macs and not row.incomplete and (cost := row.figure(outcome))
    ]
    gaps = [
        (high / low * cheap.macs / dear.macs, high / low, dear, cheap)
        for (high, dear), (low, cheap) in permutations(costs, 2)
        if high > low and dear.macs <= _EQUAL_MACS * cheap.macs
    ]
    if not (outcome and gaps):
        return None
    gap, times, dear, cheap = max(gaps, key=lambda each: each[0])
    if gap < _NOTABLE_GAP:
        return None
    share = dear.macs / cheap.macs - 1
    macs = f"{abs(share):.0%} {'more' if share > 0 else 'fewer'} MACs than"
    macs = "the same MACs as" if abs(share) < 0.005 else macs
    close = " (too close to call)" * (cheap.name in dear.too_close_to)
    return (
        f"MACs mislead here: {comparison.label(dear)} has {macs} {cheap.name}, and "
        f"{times:.2f} times its {OUTCOME_NAMES[outcome]}{close}."
    )


def basis(comparison: Comparison) -> str:
    """What the figures rest on, with their credit."""
    return " ".join(filter(None, [_costs_basis(comparison), comparison.accuracy_note]))


def _costs_basis(comparison: Comparison) -> str:
    if len(comparison.boards) == 1:
        notes = [row.basis_note for row in comparison.ranked() if row.basis_note]
        credit = comparison.boards[0].short_credit or ""
        bare = dict.fromkeys(note.removesuffix(credit).strip() for note in notes)
        return " ".join([*bare, credit]).strip()
    labs = list(
        dict.fromkeys(board.measured_by for board in comparison.boards if board.measured_by)
    )
    credit = f"The figures rest on measurements by {'; '.join(labs).rstrip('.')}. " * bool(labs)
    notice = f" {UNVERIFIED}" * any(board.mlperf for board in comparison.boards)
    return f"{credit}--verbose gives each build and boundary.{notice}"


def legend(comparison: Comparison) -> list[str]:
    """What the columns mean."""
    notes = ["MACs are multiply-accumulate operations."]
    if outcome := comparison.outcome:
        against = "the baseline's" if comparison.baselines else "the cheapest's"
        notes.append(
            f"Below each figure is its 90% interval. The ratio is {OUTCOME_NAMES[outcome]} over "
            f"{against}. Its interval is narrower, since a board's unknown scale cancels, and two "
            "models are too close to call where it holds 1."
        )
    if any(row.gross_energy_j for row in comparison):
        notes.append("Gross energy is all that the board draws during one inference.")
    if any(row.extrapolated for row in comparison):
        notes.append("An extrapolated model has a size or work that no price rests on.")
    kinds = _by_sentence((row, [Notice("ram", row.ram_kind)]) for row in comparison)
    for kind, own in kinds.items():
        notes.append(f"{f'For {_names(comparison, own)}, ' * (len(kinds) > 1)}RAM is {kind}.")
    notes.append(
        "Flash is the file and, in TFLite Micro, the runtime's code. Neither it nor RAM counts "
        "your own program."
    )
    return [*notes, *filter(None, [comparison.battery_note])]


def provenance(comparison: Comparison) -> list[str]:
    return list(dict.fromkeys(each for board in comparison.boards for each in board.provenance()))


def hints(comparison: Comparison) -> list[str]:
    return [f"{row.name}: {hint}" for row in comparison.ranked() for hint in row.hints or ()]


def days_text(days: float) -> str:
    return f"{days:,.0f}" if days >= 10 else f"{days:.2g}"


def _by_sentence(notices: Iterable[tuple[Row, Sequence[Notice]]]) -> dict[Notice, list[Row]]:
    told: dict[Notice, list[Row]] = {}
    for row, own in notices:
        for notice in dict.fromkeys(own):
            told.setdefault(notice, []).append(row)
    return told


def _names(comparison: Comparison, rows: Sequence[Row], last: str = "and") -> str:
    names = [comparison.label(row) for row in rows]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1} more"]
    return joined(names, last)
