"""The prices of one rig, precision and outcome, and what they make of a graph."""

from dataclasses import dataclass, field, replace
from math import hypot, log
from typing import Self

import numpy as np

from opjoule.common.arrays import Floats
from opjoule.costs.doubt import Experience, interval_factor
from opjoule.runtimes.litert import ANY, INVOCATION, SIZES, TILES, Term, Work

OVERHEAD = "(invocation)"  # in a breakdown, the cost that belongs to no operator
_NO_PRICE = (0.0,) * len(TILES)


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None  # 90%
    by_operator: dict[str, float]  # sums to `value`
    models: int  # that the costs were learned from
    families: int
    by_step: list[float] = field(default_factory=list)  # sums to `value` less the OVERHEAD
    unmeasured_share: float = 0.0  # of `value`, in work that no measured model had so much of

    @property
    def width(self) -> float:
        """Of the interval's logarithm, either way."""
        return log(self.interval[1] / self.value) if self.interval else 0.0


@dataclass(frozen=True)
class Price:
    by_tile: tuple[float, ...]  # the cost is the sum over TILES of price times amount
    largest_share: float  # that this term had of any measured model's cost


@dataclass(frozen=True)
class Costs:
    prices: dict[str, dict[str, Price]]  # by kind, then by unit
    tile_weights: tuple[float, ...]
    usual_width: float | None  # of the interval's logarithm, either way, for a familiar model
    left_out_error: float | None  # the median, with each family left out in turn
    models: int
    families: int
    operators: tuple[str, ...]
    kinds: tuple[str, ...]
    sizes: dict[str, tuple[int, int]]  # the least and the most of each of SIZES

    def estimate(self, work: Work, operators: list[str]) -> Estimate:
        terms, amounts = work.by_term
        prices = [self._price(term) for term in (*terms, INVOCATION)]
        by_tile = np.array([price.by_tile for price in prices]).T
        parts: Floats = (amounts * by_tile[:, None, :-1]).sum(axis=0)  # by step and term
        by_step, overhead = parts.sum(axis=1).tolist(), float(by_tile[:, -1].sum())
        by_operator = {OVERHEAD: overhead}
        for name, cost in zip(operators, by_step, strict=True):
            by_operator[name] = by_operator.get(name, 0.0) + cost

        by_term = np.concatenate((parts.sum(axis=0), (overhead,)))
        least, most = np.array([self.sizes[name] for name in SIZES], float).T
        experience = Experience(np.array([price.largest_share for price in prices]), least, most)
        value, interval = float(by_term.sum()), None
        if self.usual_width is not None:
            doubt = experience.doubt(by_term, work.total_sizes)
            factor = float(interval_factor(self.usual_width, doubt))
            interval = (value / factor, value * factor)
        return Estimate(
            value=value,
            interval=interval,
            by_operator=dict(sorted(by_operator.items(), key=lambda item: -item[1])),
            models=self.models,
            families=self.families,
            by_step=by_step,
            unmeasured_share=float(experience.unmeasured_share(by_term)),
        )

    def widened(self, width: float) -> Self:
        """With a further doubt in every interval, which is independent of the others."""
        usual = self.usual_width
        return replace(self, usual_width=None if usual is None else hypot(usual, width))

    def scaled(self, factor: float) -> Self:
        prices = {
            kind: {
                unit: replace(price, by_tile=tuple(factor * each for each in price.by_tile))
                for unit, price in units.items()
            }
            for kind, units in self.prices.items()
        }
        return replace(self, prices=prices)

    def _price(self, term: Term) -> Price:
        """An unmeasured kind pays the price that all kinds share, if its unit has one."""
        kind, unit = term
        own = self.prices.get(kind, {}).get(unit)
        return own or self.prices.get(ANY, {}).get(unit) or Price(_NO_PRICE, 0.0)
