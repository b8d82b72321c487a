"""Intervals, correlations and errors. Their unit is the family or the repetition."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from opjoule.common.arrays import Floats

Interval = tuple[float, float]

MIN_FAMILIES_FOR_INTERVAL = 4


def t_multiplier(freedom: ArrayLike, confidence: float) -> Floats:
    """How many standard errors a two-sided interval reaches to either side."""
    return np.asarray(stdtrit(freedom, (1 + confidence) / 2))


def mean_interval(values: ArrayLike, confidence: float, at_least: int = 2) -> Interval | None:
    """The t interval of a mean."""
    values = np.asarray(values, dtype=float)
    if len(values) < at_least:
        return None
    error = values.std(ddof=1) / np.sqrt(len(values))
    return _around(values.mean(), error, len(values) - 1, confidence)


def geometric_mean(
    logs: pd.Series, confidence: float, at_least: int = 2
) -> tuple[float, Interval | None]:
    """A geometric mean and its t interval. For a ratio, `logs` are paired differences."""
    ends = mean_interval(logs, confidence, at_least)
    return float(np.exp(logs.mean())), ends and (float(np.exp(ends[0])), float(np.exp(ends[1])))


def jackknife_interval(
    estimate: float, refits: ArrayLike, confidence: float, spent: int = 1
) -> Interval:
    """The jackknife's t interval, from the same estimate with each family left out in turn.

    A mixed model's own interval assumes that families share one slope, and is far too narrow
    when they do not. `spent` is the number of degrees of freedom that the estimate uses up.
    """
    refits = np.asarray(refits, dtype=float)
    error = np.sqrt((len(refits) - 1) * refits.var())
    return _around(estimate, error, len(refits) - spent, confidence)


def side_of_zero(interval: Interval) -> int:
    """+1 or −1 if the interval clears zero by more than rounding, else 0."""
    return int(interval[0] > 1e-9) - int(interval[1] < -1e-9)


def _around(centre: float, error: float, freedom: int, confidence: float) -> Interval:
    reach = t_multiplier(freedom, confidence) * error
    return float(centre - reach), float(centre + reach)


def pearson(x: Floats, y: Floats, weights: Floats | None = None) -> float | None:
    """Pearson's correlation, or None below three points or with a constant."""
    if len(x) < 3 or min(np.ptp(x), np.ptp(y)) < 1e-12:
        return None
    covariance = np.cov(x, y, aweights=weights)
    return float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))


def spearman(x: Floats, y: Floats, weights: Floats | None = None) -> float | None:
    weights = np.ones(len(x)) if weights is None else weights
    return pearson(_ranks(x, weights), _ranks(y, weights), weights)


def _ranks(values: Floats, weights: Floats) -> Floats:
    """The weight below each value plus half of its own, so that ties share a rank."""
    # Means of equal readings can differ in their last bits, and are ties all the same.
    _, codes = np.unique(values.round(12), return_inverse=True)
    mass = np.bincount(codes, weights)
    return np.asarray((mass.cumsum() - mass / 2)[codes])


def relative_errors(log_errors: ArrayLike) -> Floats:
    """|predicted / measured − 1|. A wild extrapolation stays finite, so that JSON can hold it."""
    return np.asarray(np.abs(np.expm1(np.minimum(log_errors, 100))))


def median_error(log_errors: ArrayLike) -> float:
    """The median absolute relative error."""
    return float(np.median(relative_errors(log_errors)))


def family_weights(family: ArrayLike) -> Floats:
    """Weights that give each family the same total, however many models it has."""
    _, codes, sizes = np.unique(np.asarray(family), return_inverse=True, return_counts=True)
    return np.asarray(1 / sizes[codes])
