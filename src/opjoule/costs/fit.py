"""Chooses how fine the prices can be, and finds how far to trust what they predict.

Every tile is tried with every recipe of `solve`, on families left out in turn, and the prices are
the mean of all these, weighted by how well each did. The same left-out errors give the interval,
as in conformal prediction. `pricing.doubt` widens it for a model that is unlike the measured ones.
"""

from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opjoule.analysis.folds import folds
from opjoule.analysis.intervals import t_multiplier
from opjoule.common.arrays import Floats
from opjoule.costs.doubt import Experience, interval_factor, shares
from opjoule.costs.model import MOST_MODELS_FOR_MACS_ALONE
from opjoule.costs.solve import RECIPES, solve
from opjoule.runtimes.litert import ANY, INVOCATION, TILES, Work

LEVEL = 0.9
MIN_FAMILIES = 3
MIN_FAMILIES_FOR_INTERVAL = 4
_MODELS_FOR_INTERVAL_ANYWAY = 15

_MOST_FOLDS = 10
_SHARPNESS_PER_FAMILY = 1.5
# Left-out errors alone would accept prices that miss a rare kind of operator even where it was
# measured. They are mixed with the fit's own errors in the proportion of Efron's .632 estimator.
_UNSEEN_WEIGHT = 0.632
_FEWEST_FOR_QUANTILE = 9
_FAMILIAR, _ENOUGH_FAMILIAR = 0.1, 30
_TINY, _ROUNDING = 1e-100, 1e-9
# No model has these terms, so they get the shared prices, which an unmeasured kind pays.
_SHARED_TERMS = [(ANY, "macs"), (ANY, "results"), (ANY, "elements")]

Rows = NDArray[np.bool_]


@dataclass(frozen=True)
class Measurements:
    """The measured models of one rig, precision and outcome."""

    terms: dict[int, Floats]  # tile -> a row per model and a column per term
    names: pd.MultiIndex  # of the terms
    units: NDArray[np.str_]
    values: Floats
    families: NDArray[np.intp]
    sizes: Floats  # a row per model and a column per entry of SIZES

    @classmethod
    def of(
        cls, operators: pd.DataFrame, outcomes: pd.DataFrame, unmeasured: pd.DataFrame | None = None
    ) -> Self:
        """The work in the operators `unmeasured` gets columns too, so that it gets a cost."""
        operators = operators[operators["model"].isin(outcomes["model"])]
        if unmeasured is not None:
            operators = pd.concat([operators, unmeasured.assign(model=None)], ignore_index=True)
        work = Work.of(operators)
        names, amounts = work.by_term

        def by_model(values: Floats) -> Floats:
            sums = pd.DataFrame(values).groupby(operators["model"].to_numpy()).sum()
            return np.asarray(sums.reindex(outcomes["model"].to_numpy(), fill_value=0.0), float)

        rest = np.tile([0.0] * len(_SHARED_TERMS) + [1.0], (len(outcomes), 1))
        names += [*_SHARED_TERMS, INVOCATION]
        return cls(
            terms={
                tile: np.hstack([by_model(each), rest])
                for tile, each in zip(TILES, amounts, strict=True)
            },
            names=pd.MultiIndex.from_tuples(names),
            units=np.array([unit for _, unit in names]),
            values=outcomes["value"].to_numpy(float),
            families=pd.factorize(outcomes["family"], sort=True)[0],
            sizes=by_model(work.sizes),
        )

    def work(self, rows: Rows) -> Floats:
        """By tile, model and term."""
        return np.stack([self.terms[tile][rows] for tile in TILES])

    def candidates(self, rows: Rows) -> Floats:
        """Prices by tile, recipe and term, from the models in `rows`."""
        relative = self.work(rows) / self.values[rows, None]
        if rows.sum() > MOST_MODELS_FOR_MACS_ALONE or not (relative[0] @ self._macs).all():
            return np.stack([solve(each, self.units, RECIPES) for each in relative])
        prices = np.zeros((len(TILES), len(RECIPES), len(self.units)))
        prices[0] = self._macs / np.exp(np.log(relative[0] @ self._macs).mean())  # with no tile
        return prices

    @property
    def _macs(self) -> Floats:
        return np.asarray(self.units == "macs", float)

    def costs(self, tile: int, rows: Rows) -> Floats:
        """The finest prices for one tile."""
        return np.asarray(self.candidates(rows)[TILES.index(tile), 0])

    def experience(self, rows: Rows, prices: Floats) -> Experience:
        sizes = self.sizes[rows]
        return Experience(
            shares(_by_term(prices, self.work(rows))).max(0), sizes.min(0), sizes.max(0)
        )

    def spread(self, tile: int, rows: Rows, costs: Floats, terms: Floats) -> Floats:
        """The factor that unfamiliar work alone puts on an interval, for one tile's prices."""
        prices = np.outer(np.equal(TILES, tile), costs)
        return np.exp(self.experience(rows, prices).doubt(_by_term(prices, terms)))


@dataclass(frozen=True)
class CostFit:
    """`terms` are by tile, model and term. Those of one tile stand for all tiles."""

    prices: Floats  # by tile and term. A cost is the sum over both
    tile_weights: Floats
    usual_width: float | None  # of the interval's logarithm, either way, for a familiar model
    experience: Experience

    @property
    def tile(self) -> int:
        """The one that the measurements favour."""
        return TILES[int(self.tile_weights.argmax())]

    @property
    def costs(self) -> Floats:
        return np.asarray(self.prices.sum(axis=0))

    def predict(self, terms: Floats) -> Floats:
        return np.asarray(_by_term(self.prices, terms).sum(axis=1))

    def interval(self, terms: Floats, sizes: Floats | None = None) -> tuple[Floats, Floats] | None:
        if self.usual_width is None:
            return None
        doubts = self.experience.doubt(_by_term(self.prices, terms), sizes)
        factor = interval_factor(self.usual_width, doubts)
        return self.predict(terms) / factor, self.predict(terms) * factor


def fit_costs(data: Measurements, rows: Rows) -> CostFit:
    """Choose the weights, the prices and the interval from the models in `rows` alone."""
    families = len(set(data.families[rows]))
    left_out = np.zeros((min(families, _MOST_FOLDS), len(rows)), bool)
    left_out[:, rows] = folds(data.families[rows], _MOST_FOLDS)
    refits = [data.candidates(rows & ~fold) for fold in left_out]
    work = data.work(np.ones_like(rows)).transpose(0, 2, 1)

    def root_errors(candidates: Floats) -> Floats:
        """The root keeps a few wild misses, on kinds that one family alone holds, from deciding."""
        return np.sqrt(np.abs(_log_errors(candidates @ work, data.values)))

    errors = [root_errors(each) for each in refits]
    unseen = np.einsum("ftrm,fm->trm", errors, left_out)
    misses, doubts = [], []
    for fold, candidates, seen in zip(left_out, refits, errors, strict=True):
        # The weights that a fold is scored with have not seen its errors.
        prices = _blend(_weights(unseen, seen, rows & ~fold, families), candidates)
        parts = _by_term(prices, data.work(fold))
        misses.append(_log_errors(parts.sum(axis=1), data.values[fold]))
        doubts.append(data.experience(rows & ~fold, prices).doubt(parts, data.sizes[fold]))
    owners = np.concatenate([data.families[fold] for fold in left_out])
    candidates = data.candidates(rows)
    weights = _weights(unseen, root_errors(candidates), rows, families)
    prices = _blend(weights, candidates)
    return CostFit(
        prices=prices,
        tile_weights=weights.sum(axis=1),
        usual_width=_usual_width(np.concatenate(misses), np.concatenate(doubts), owners),
        experience=data.experience(rows, prices),
    )


def _weights(unseen: Floats, seen: Floats, rows: Rows, families: int) -> Floats:
    """By tile and recipe. As with a likelihood, more families make a lead count for more."""
    errors = _UNSEEN_WEIGHT * unseen + (1 - _UNSEEN_WEIGHT) * seen
    typical = np.maximum(errors[..., rows].mean(axis=2) ** 2, _TINY)
    weights = (typical.min() / typical) ** (_SHARPNESS_PER_FAMILY * families)
    return np.asarray(weights / weights.sum())


def _blend(weights: Floats, candidates: Floats) -> Floats:
    return np.asarray((weights[:, :, None] * candidates).sum(axis=1))


def _by_term(prices: Floats, terms: Floats) -> Floats:
    return np.asarray((prices[:, None, :] * terms).sum(axis=0))


def _log_errors(predicted: Floats, measured: Floats) -> Floats:
    return np.log(np.maximum(predicted / measured, 1e-6))


def _usual_width(misses: Floats, doubts: Floats, owners: NDArray[np.intp]) -> float | None:
    """The least that, with each model's doubt, would have held nine in ten of the misses.

    Each family of `owners` counts once, since the interval is for a new design, and the sizes of
    one design miss alike.
    """
    families = len(set(owners))
    if families < MIN_FAMILIES_FOR_INTERVAL and len(misses) < _MODELS_FOR_INTERVAL_ANYWAY:
        return None
    if len(misses) < _FEWEST_FOR_QUANTILE:  # so they are taken to be normal, and none is excused
        return float(t_multiplier(families - 1, LEVEL) * np.sqrt(np.mean(misses**2)))
    needed = np.sqrt(np.maximum(misses**2 - doubts**2, 0))
    # Calibration graphs are odd on purpose, and say little about a familiar model's error.
    if np.sum(doubts < _FAMILIAR) >= _ENOUGH_FAMILIAR:
        needed, owners = needed[doubts < _FAMILIAR], owners[doubts < _FAMILIAR]
    order = np.argsort(needed)
    weights = 1 / np.bincount(owners)[owners[order]]
    level = ceil(LEVEL * (len(needed) + 1)) / len(needed)
    enough = np.cumsum(weights) / weights.sum() >= level - _ROUNDING
    return float(needed[order][enough.argmax()])
