"""Fits the prices of `operator_costs`, and scores them on families that they have not seen.

Prices cannot be negative, minimise the squared relative error, and are each drawn towards what
their unit costs overall. With a strong pull, all kinds of operator pay one price for a MAC and one
for a value, which is rough, but safe on an unfamiliar graph. With a weak pull, each kind has its
own prices. In between, a kind leaves the shared price only as far as the measurements insist, so a
layer that is a sliver of every measured model cannot soak up their noise.

Every tile is tried with every pull, on families left out in turn, and the prices are the mean of
all these, weighted by how well each did. The same left-out errors give the interval, as in
conformal prediction.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.optimize import nnls
from scipy.special import stdtrit

from opjoule.common.arrays import Floats
from opjoule.common.units import OUTCOMES
from opjoule.costs.folds import folds
from opjoule.costs.operator_costs import (
    MOST_MODELS_FOR_MACS_ALONE,
    Coverage,
    OperatorCosts,
    Price,
    Prices,
    shares,
)
from opjoule.costs.prediction import LEVEL
from opjoule.runtimes.litert import ANY, FIXED, INVOCATION, SIZES, TILES, Term, Work

MIN_FAMILIES = 3
_MIN_FAMILIES_FOR_INTERVAL, _MODELS_FOR_INTERVAL_ANYWAY = 4, 15
# Past this many families, several are left out together: to choose the prices, and to score them.
_MOST_INNER_FOLDS, _MOST_OUTER_FOLDS = 10, 20
_SHARPNESS_PER_FAMILY = 1.5
# Left-out errors alone would accept prices that miss a rare kind of operator even where it was
# measured. They are mixed with the fit's own errors in the proportion of Efron's .632 estimator.
_UNSEEN_WEIGHT = 0.632
_FEWEST_FOR_QUANTILE = 9
_FAMILIAR, _ENOUGH_FAMILIAR = 0.1, 30
_HALF = 0.5
_TINY, _ROUNDING = 1e-100, 1e-9
# No model has these terms, so they get the shared prices, which an unmeasured kind pays.
_SHARED_TERMS = [(ANY, "macs"), (ANY, "results"), (ANY, "elements")]
# Units that share a price. The others refine a kind, and are drawn towards zero.
_SHARED = {"macs": "macs", "results": "values", "elements": "values"} | {
    unit: unit for unit in ("invocations", "operators", "weight bytes")
}
_REFINEMENT_PULL = 3.0
# A departure is weighed between the whole unit's amount (0) and the kind's own (1).
_OWN_SCALE = 0.75
_RIDGE = 1e-6  # among prices that fit equally well, this picks those that spread the work

Rows = NDArray[np.bool_]


class _Recipe(NamedTuple):
    pull: float
    # Weights cost extra where they outgrow the cache, and elsewhere only mimic the MACs.
    prices_weights: bool


class _Units(NamedTuple):
    names: NDArray[np.str_]  # by term
    shared: Rows  # whether the unit has a price that all kinds share
    alike: Rows  # by two terms, whether that is the same price


_RECIPES = tuple(_Recipe(pull, weights) for pull in (0.03, 0.3, 3.0) for weights in (False, True))


def fit_operator_costs(operators: pd.DataFrame, outcomes: pd.DataFrame) -> OperatorCosts | None:
    """Prices for each precision, the best measured first, and for each outcome.

    `outcomes` has model, precision, family, role and any of OUTCOMES, which may have gaps, and
    `operators` has those models' rows. Fewer than MIN_FAMILIES families give no prices.
    """
    costs: dict[str, dict[str, Prices]] = {}
    names = tuple(name for name in OUTCOMES if name in outcomes and outcomes[name].notna().any())
    families = outcomes.groupby("precision")["family"].nunique()
    for precision in families.sort_values(ascending=False, kind="stable").index:
        own = operators[operators["precision"] == precision]
        for outcome in names:
            rows = outcomes[outcomes["precision"] == precision].rename(columns={outcome: "value"})
            if (rows := _usable(own, rows))["family"].nunique() >= MIN_FAMILIES:
                data = Measurements.of(own, rows)
                errors = (_held_out(data, rows)["predicted"] / data.values - 1).abs().dropna()
                costs.setdefault(precision, {})[outcome] = replace(
                    data.fit(np.ones(len(rows), bool)),
                    left_out_error=float(errors.median()) if len(errors) else None,
                )
    return OperatorCosts(costs, names) if costs else None


def held_out_table(operators: pd.DataFrame, outcomes: pd.DataFrame) -> pd.DataFrame:
    """`predicted`, `low` and `high` by model, from a fit that never saw the model's family.

    `outcomes` has model, family, role and value for one rig, precision and outcome, and `operators`
    their rows at that precision. Calibration graphs are learned from and not predicted, unless
    there is nothing else. The table is empty if too few families remain for a fit, and has no
    interval if too few remain for that.
    """
    if (outcomes := _usable(operators, outcomes)).empty:
        return pd.DataFrame(columns=["predicted", "low", "high"], dtype=float)
    return _held_out(Measurements.of(operators, outcomes), outcomes).dropna(subset="predicted")


def held_out_predictions(operators: pd.DataFrame, outcomes: pd.DataFrame) -> pd.Series:
    return held_out_table(operators, outcomes)["predicted"]


@dataclass(frozen=True)
class Measurements:
    """The measured models of one rig, precision and outcome."""

    works: list[Work]
    operators: list[set[str]]
    terms: list[Term]
    amounts: Floats  # by tile, model and term
    sizes: Floats  # by model and entry of SIZES
    values: Floats
    families: NDArray[np.intp]
    # By the rows that they were fitted to. Nested folds leave out each pair of families twice.
    _solved: dict[bytes, Floats] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, operators: pd.DataFrame, outcomes: pd.DataFrame) -> Self:
        operators = operators[operators["model"].isin(outcomes["model"])]
        work, places = Work.of(operators), operators.groupby("model").indices
        rows = [places[model] for model in outcomes["model"]]
        terms, by_step = work.by_term
        by_model = np.stack([by_step[:, each].sum(axis=1) for each in rows], axis=1)
        rest = np.tile([0.0] * len(_SHARED_TERMS) + [1.0], (*by_model.shape[:2], 1))
        names = operators["operator"].to_numpy()
        return cls(
            works=[work.only(each) for each in rows],
            operators=[set(names[each]) for each in rows],
            terms=[*terms, *_SHARED_TERMS, INVOCATION],
            amounts=np.concatenate([by_model, rest], axis=2),
            sizes=np.array([work.sizes[each].sum(axis=0) for each in rows]),
            values=outcomes["value"].to_numpy(float),
            families=pd.factorize(outcomes["family"], sort=True)[0],
        )

    def fit(self, rows: Rows) -> Prices:
        """Choose the weights, the prices and the interval from the models in `rows` alone."""
        families = len(set(self.families[rows]))
        left_out = np.zeros((min(families, _MOST_INNER_FOLDS), len(rows)), bool)
        left_out[:, rows] = folds(self.families[rows], _MOST_INNER_FOLDS)
        refits = [self._candidates(rows & ~fold) for fold in left_out]
        errors = [self._root_errors(each) for each in refits]
        unseen = np.einsum("ftrm,fm->trm", errors, left_out)
        misses, widths = [], []
        for fold, candidates, seen in zip(left_out, refits, errors, strict=True):
            # The weights that a fold is scored with have not seen its errors.
            prices = _blend(_weights(unseen, seen, rows & ~fold, families), candidates)
            parts = _by_term(prices, self.amounts[:, fold])
            misses.append(_log_errors(parts.sum(axis=1), self.values[fold]))
            coverage = self._coverage(rows & ~fold, prices)
            widths.append(coverage.extrapolation_width(parts, self.sizes[fold]))
        owners = np.concatenate([self.families[fold] for fold in left_out])
        candidates = self._candidates(rows)
        weights = _weights(unseen, self._root_errors(candidates), rows, families)
        prices = _blend(weights, candidates)

        largest_shares, least, most = self._coverage(rows, prices)
        by_kind: dict[str, dict[str, Price]] = {}
        for (kind, unit), by_tile, share in zip(self.terms, prices.T, largest_shares, strict=True):
            by_kind.setdefault(kind, {})[unit] = Price(tuple(by_tile.tolist()), float(share))
        # A fixed cost is known to be one only if it was the greater part of some model's cost.
        fixed = largest_shares[[self.terms.index(term) for term in FIXED]]
        fitted = np.flatnonzero(rows)
        return Prices(
            prices=by_kind,
            tile_weights=tuple(weights.sum(axis=1).tolist()),
            usual_width=_usual_width(np.concatenate(misses), np.concatenate(widths), owners),
            left_out_error=None,
            models=len(fitted),
            families=families,
            operators=tuple(sorted({name for row in fitted for name in self.operators[row]})),
            kinds=tuple(sorted({kind for row in fitted for kind in self.works[row].kinds})),
            sizes={name: (int(a), int(b)) for name, a, b in zip(SIZES, least, most, strict=True)},
            most_fixed_share=1.0 if fixed.max() > _HALF else float(max(fixed.sum(), _HALF)),
        )

    def predict(self, learned: Rows, asked: Rows) -> Floats:
        """A row of prediction, low and high for each model `asked`, as `predict` would give it."""
        costs = self.fit(learned)
        estimates = (costs.estimate(self.works[row]) for row in np.flatnonzero(asked))
        return np.array([(each.value, *(each.interval or (np.nan, np.nan))) for each in estimates])

    def _candidates(self, rows: Rows) -> Floats:
        """Prices by tile, recipe and term, from the models in `rows`."""
        if (key := rows.tobytes()) not in self._solved:
            self._solved[key] = self._solve_tiles(rows)
        return self._solved[key]

    def _solve_tiles(self, rows: Rows) -> Floats:
        relative = self.amounts[:, rows] / self.values[rows, None]
        macs = np.asarray(self._units.names == "macs", float)
        if rows.sum() > MOST_MODELS_FOR_MACS_ALONE or not (relative[0] @ macs).all():
            return np.stack([_solve(each, self._units) for each in relative])
        prices = np.zeros((len(TILES), len(_RECIPES), len(macs)))
        prices[0] = macs / np.exp(np.log(relative[0] @ macs).mean())  # with no tile
        return prices

    @cached_property
    def _units(self) -> _Units:
        names = np.array([unit for _, unit in self.terms])
        groups = np.array([_SHARED.get(unit, unit) for unit in names])
        return _Units(names, np.isin(names, list(_SHARED)), groups[:, None] == groups)

    def _root_errors(self, candidates: Floats) -> Floats:
        """The root keeps a few wild misses, on kinds that one family alone holds, from deciding."""
        predicted = candidates @ self.amounts.transpose(0, 2, 1)
        return np.sqrt(np.abs(_log_errors(predicted, self.values)))

    def _coverage(self, rows: Rows, prices: Floats) -> Coverage:
        parts, sizes = _by_term(prices, self.amounts[:, rows]), self.sizes[rows]
        return Coverage(shares(parts).max(0), sizes.min(0), sizes.max(0))


def _usable(operators: pd.DataFrame, outcomes: pd.DataFrame) -> pd.DataFrame:
    """The outcomes that are above zero, and whose model's operators are known."""
    known = outcomes["model"].isin(operators["model"].unique() if len(operators) else [])
    return outcomes[known & (outcomes["value"] > 0)]


def _held_out(data: Measurements, outcomes: pd.DataFrame) -> pd.DataFrame:
    table = np.full((len(outcomes), 3), np.nan)
    if len(set(data.families)) > MIN_FAMILIES:
        scored = (outcomes["role"] != "calibration").to_numpy(bool)
        scored = scored | ~scored.any()
        for fold in folds(data.families[scored], _MOST_OUTER_FOLDS):
            left_out = np.isin(data.families, data.families[scored][fold])
            table[left_out & scored] = data.predict(~left_out, left_out & scored)
    return pd.DataFrame(table, pd.Index(outcomes["model"]), ["predicted", "low", "high"])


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


def _usual_width(misses: Floats, widths: Floats, owners: NDArray[np.intp]) -> float | None:
    """The least width that, with each model's own `widths`, holds nine in ten of the misses.

    Each family of `owners` counts once, since the interval is for a new design, and the sizes of
    one design miss alike.
    """
    families = len(set(owners))
    if families < _MIN_FAMILIES_FOR_INTERVAL and len(misses) < _MODELS_FOR_INTERVAL_ANYWAY:
        return None
    if len(misses) < _FEWEST_FOR_QUANTILE:  # so they are taken to be normal, and none is excused
        return float(stdtrit(families - 1, (1 + LEVEL) / 2) * np.sqrt(np.mean(misses**2)))
    needed = np.sqrt(np.maximum(misses**2 - widths**2, 0))
    # Calibration graphs are odd on purpose, and say little about a familiar model's error.
    if np.sum(widths < _FAMILIAR) >= _ENOUGH_FAMILIAR:
        needed, owners = needed[widths < _FAMILIAR], owners[widths < _FAMILIAR]
    order = np.argsort(needed)
    weights = 1 / np.bincount(owners)[owners[order]]
    level = ceil(LEVEL * (len(needed) + 1)) / len(needed)
    enough = np.cumsum(weights) / weights.sum() >= level - _ROUNDING
    return float(needed[order][enough.argmax()])


def _solve(relative: Floats, terms: _Units) -> Floats:
    """Prices by recipe and term. `relative` is each model's amounts over its measured cost."""
    (units, shared, alike), mean = terms, relative.mean(axis=0)
    # Row by row, these weights turn the prices into the one that a term is drawn towards.
    towards = alike * mean * shared
    towards /= np.maximum(towards.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    seen = mean > 0
    overall = np.sqrt(np.mean((relative @ alike) ** 2, axis=0))
    scale = (overall ** (1 - _OWN_SCALE) * relative.max(axis=0) ** _OWN_SCALE)[seen]
    design = relative[:, seen] / scale
    departures = (np.eye(len(units)) - towards)[np.ix_(seen, seen)] * scale[:, None] / scale
    departures *= np.where(shared[seen], 1, _REFINEMENT_PULL)[:, None]
    fit, pull = design.T @ design, departures.T @ departures
    prices = np.zeros((len(_RECIPES), len(units)))
    for row, recipe in zip(prices, _RECIPES, strict=True):
        free = recipe.prices_weights | (units[seen] != "weight bytes")
        normal = (fit + recipe.pull**2 * pull)[free][:, free]
        row[np.flatnonzero(seen)[free]] = _nnls(normal, design.sum(axis=0)[free]) / scale[free]
    return np.where(seen, prices, prices @ towards.T)


def _nnls(normal: Floats, target: Floats) -> Floats:
    """From the normal equations, whose size does not grow with the number of models."""
    root = np.linalg.cholesky(normal + _RIDGE * np.eye(len(normal)))
    projected = solve_triangular(root, target, lower=True, check_finite=False)
    return np.asarray(nnls(root.T, projected, maxiter=50 * len(target))[0])
