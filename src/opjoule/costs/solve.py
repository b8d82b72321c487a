"""Non-negative prices of least relative error, each drawn towards what its unit costs overall.

With a strong pull, all kinds of operator pay one price for a MAC and one for a value, which is the
coarse model: it is rough, but safe on an unfamiliar graph. With a weak pull, each kind has its own
prices. In between, a kind leaves the shared price only as far as the measurements insist, so a
layer that is a sliver of every measured model cannot soak up their noise. A kind that no measured
model has pays the shared price.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from opjoule.common.arrays import Floats


class Recipe(NamedTuple):
    pull: float
    # Weights cost extra where they outgrow the cache, and elsewhere only mimic the MACs.
    prices_weights: bool


RECIPES = tuple(Recipe(pull, weights) for pull in (0.03, 0.3, 3.0) for weights in (False, True))

# Units that share a price. The others refine a kind, and are drawn towards zero.
_SHARED = {"macs": "macs", "results": "values", "elements": "values"} | {
    unit: unit for unit in ("invocations", "operators", "weight bytes")
}
_REFINEMENT_PULL = 3.0
# A departure is weighed between the whole unit's amount (0) and the kind's own (1).
_OWN_SCALE = 0.75
_RIDGE = 1e-6  # among prices that fit equally well, this picks those that spread the work


def solve(relative: Floats, units: NDArray[np.str_], recipes: Sequence[Recipe]) -> Floats:
    """Prices by recipe and term. `relative` is each model's amounts over its measured cost."""
    groups = np.array([_SHARED.get(unit, unit) for unit in units])
    shared, mean = np.isin(units, list(_SHARED)), relative.mean(axis=0)
    alike = groups[:, None] == groups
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
    prices = np.zeros((len(recipes), len(units)))
    for row, recipe in zip(prices, recipes, strict=True):
        free = recipe.prices_weights | (units[seen] != "weight bytes")
        normal = (fit + recipe.pull**2 * pull)[free][:, free]
        row[np.flatnonzero(seen)[free]] = _nnls(normal, design.sum(axis=0)[free]) / scale[free]
    return np.where(seen, prices, prices @ towards.T)


def _nnls(normal: Floats, target: Floats) -> Floats:
    """From the normal equations, whose size does not grow with the number of models."""
    root = np.linalg.cholesky(normal + _RIDGE * np.eye(len(normal)))
    projected = solve_triangular(root, target, lower=True, check_finite=False)
    return np.asarray(nnls(root.T, projected, maxiter=50 * len(target))[0])
