"""Which models to take: the Pareto front of cost and accuracy, among those that keep the limits.

Costs are uncertain, so a model is ruled out only where the 90% interval of its ratio to a rival
that is as accurate lies above 1. With no accuracies, all count as equally accurate.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import exp, hypot, log
from typing import NamedTuple

import numpy as np

from opjoule.api.comparison.rows import Row
from opjoule.common.units import OUTCOMES
from opjoule.costs.prediction import (
    GROSS_ENERGY,
    Prediction,
    Ratio,
    leading_outcome,
    ratio,
    ratio_widths,
)


class Candidate(NamedTuple):
    row: Row
    prediction: Prediction | None


class _Priced(NamedTuple):
    cost: float
    row: Row
    prediction: Prediction  # of a measured file, the measurement alone


def outcome_of(rows: Sequence[Row], on_battery: bool = False) -> str | None:
    """The outcome to choose by: the best that every priced row has.

    A battery calls for energy wherever it is known, and so does a choice between metered boards.
    """
    if len({row.board for row in rows if row.gross_energy_j}) >= (1 if on_battery else 2):
        return GROSS_ENERGY
    known = [own for row in rows if (own := {each for each in OUTCOMES if row.figure(each)})]
    shared = set.intersection(*known) if known else set()
    return leading_outcome(dict.fromkeys(shared)) if shared else None


def choose(candidates: Sequence[Candidate], outcome: str | None, against_cheapest: bool) -> None:
    """Fills in each row's standing."""
    by_board: dict[str, list[Candidate]] = {}
    for each in candidates:
        each.row.ruled_out = any(failure.fields["certain"] for failure in each.row.failures)
        by_board.setdefault(each.row.board, []).append(each)
    one_model = len(by_board) == len(candidates)
    for group in [candidates] if one_model else by_board.values():
        if own := outcome_of([each.row for each in group]):
            if against_cheapest:
                _hold_to_cheapest(group, own)
            if not one_model:
                _compare_pairs(_contenders(group, own), own)
    if outcome:
        _recommend(_contenders(candidates, outcome), outcome)


def _by_cost(candidates: Sequence[Candidate], outcome: str) -> list[_Priced]:
    priced = [
        _Priced(cost, row, replace(prediction, modelled=None))
        for row, prediction in candidates
        if prediction and (cost := row.figure(outcome))
    ]
    return sorted(priced, key=lambda each: (each.cost, -(each.row.accuracy or 0)))


def _contenders(candidates: Sequence[Candidate], outcome: str) -> list[_Priced]:
    """An incomplete figure is a lower bound, which must not win."""
    able = [each for each in candidates if not (each.row.ruled_out or each.row.incomplete)]
    return _by_cost(able, outcome)


def _hold_to_cheapest(candidates: Sequence[Candidate], outcome: str) -> None:
    priced = _by_cost(candidates, outcome)
    cheapest = next((each for each in priced if not each.row.incomplete), priced[0])
    for each in priced:
        set_ratio(each.row, _ratio(each, cheapest, outcome), outcome)


def _recommend(contenders: Sequence[_Priced], outcome: str) -> None:
    front = _pareto_front([each for each in contenders if not each.row.failures] or contenders)
    scored = any(each.row.accuracy is not None for each in contenders)
    for each in contenders:
        row = each.row
        row.recommended = any(each is best for best in front)
        row.unbeaten = None if row.accuracy is None else row.recommended
        rivals = [best for best in front if not scored or _as_accurate(best.row, row)]
        row.ruled_out = any(_surely_dearer(each, rival, outcome) for rival in rivals)


def set_ratio(row: Row, found: Ratio, outcome: str) -> None:
    row.ratio, row.ratio_of = found.value, outcome
    row.ratio_interval = list(found.interval) if found.interval else None


def _ratio(one: _Priced, other: _Priced, outcome: str) -> Ratio:
    """That of the two figures as shown. Two boards share no doubt, so all of both remains."""
    if one.row.board == other.row.board:
        return ratio(one.prediction, other.prediction, outcome)
    value = one.cost / other.cost
    low, high = one.row.interval(outcome) or (one.cost, one.cost)
    other_low, other_high = other.row.interval(outcome) or (other.cost, other.cost)
    below = hypot(log(low / one.cost), log(other_high / other.cost))
    above = hypot(log(high / one.cost), log(other_low / other.cost))
    return Ratio(value, (value / exp(below), value * exp(above)))


def _pareto_front(by_cost: Sequence[_Priced]) -> list[_Priced]:
    front = list(by_cost[:1])
    for each in by_cost[1:]:
        last = front[-1]
        tied = (each.cost, each.row.accuracy) == (last.cost, last.row.accuracy)
        if tied or (each.row.accuracy or 0) > (last.row.accuracy or 0):
            front.append(each)
    return front


def _as_accurate(one: Row, other: Row) -> bool:
    return (
        one.accuracy is not None and other.accuracy is not None and one.accuracy >= other.accuracy
    )


def _surely_dearer(one: _Priced, other: _Priced, outcome: str) -> bool:
    """With no interval, nothing shows that they differ."""
    if one.cost <= other.cost:
        return False
    interval = _ratio(one, other, outcome).interval
    return interval is not None and interval[0] > 1


def _compare_pairs(priced: Sequence[_Priced], outcome: str) -> None:
    """All pairs on one board at once, as their number grows with the square of the models'."""
    if not priced:
        return
    names = np.array([each.row.name for each in priced], object)
    costs, macs = np.log([each.cost for each in priced]), np.array([p.row.macs for p in priced])
    widths = ratio_widths([each.prediction.estimates[outcome] for each in priced])
    np.fill_diagonal(widths, -1)
    for each, cost, own in zip(priced, costs, widths, strict=True):
        each.row.too_close_to = names[abs(costs - cost) <= own].tolist()
        each.row.dearer_than = names[(macs > each.row.macs) & (costs < cost)].tolist()
