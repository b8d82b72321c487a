"""The models that a fit rests on, and cross-validation that leaves each family out in turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from opjoule.analysis.mixed import MIN_FAMILIES, Codes, NoFit, Sample, fit_lines
from opjoule.analysis.statistics import MIN_FAMILIES_FOR_INTERVAL, Interval, jackknife_interval
from opjoule.common.arrays import Floats
from opjoule.costs.folds import folds

MAX_FOLDS = 200  # with more families, several are left out at a time


@dataclass(frozen=True)
class Scope:
    """The models of one fit, each with its name, family, task, predictors and `log_value`."""

    rows: pd.DataFrame
    by_task: bool = False
    unfit: NoFit | None = None  # why the readings can support no fit at all

    @classmethod
    def primary(cls, rows: pd.DataFrame, unfit: NoFit | None = None) -> Self | None:
        """The study's replicated families with a fixed effect of task, if enough are there."""
        replicated = rows[rows["role"] == "replicated"]
        enough = replicated["family"].nunique() >= MIN_FAMILIES
        return cls(replicated, True, unfit) if enough else None

    def having(self, *predictors: str) -> Self:
        """The models whose predictors all have a logarithm."""
        usable = np.all([self.rows[name].to_numpy() > 0 for name in predictors], axis=0)
        return self if usable.all() else replace(self, rows=self.rows[usable])

    @cached_property
    def families(self) -> Codes:
        return np.asarray(pd.factorize(self.rows["family"])[0])

    @cached_property
    def architectures(self) -> Codes:
        """Twins, which are families that build one design for different tasks, share a code."""
        named = self.rows.get("architecture", self.rows["family"]).fillna(self.rows["family"])
        firsts = np.unique(self.families, return_index=True)[1]
        return np.asarray(pd.factorize(named.iloc[firsts])[0][self.families])

    @property
    def has_twins(self) -> bool:
        return not np.array_equal(self.architectures, self.families)

    @cached_property
    def _tasks(self) -> Codes:
        return pd.factorize(self.rows["task"])[0] if self.by_task else np.zeros_like(self.families)

    def sample(self, *terms: ArrayLike) -> Sample:
        x = np.column_stack([np.asarray(term, dtype=float) for term in terms])
        y = self.rows["log_value"].to_numpy()
        return Sample(y, x, self.families, self._tasks, self.unfit)

    def log_sample(self, *predictors: str) -> Sample:
        return self.sample(*(np.log(self.rows[name].to_numpy()) for name in predictors))


class Fitted(Protocol):
    @property
    def coefficients(self) -> Floats: ...

    def predict(self, sample: Sample) -> Floats: ...


@dataclass(frozen=True)
class Refits:
    coefficients: Floats  # a row per group left out
    log_errors: Floats  # per model, predicted less measured, from the fit without its group

    def interval(self, estimates: Floats, term: int, confidence: float, spent: int = 1) -> Interval:
        return jackknife_interval(estimates[term], self.coefficients[:, term], confidence, spent)


def leave_out(
    sample: Sample, fit: Callable[[Sample], Fitted], groups: ArrayLike | None = None
) -> Refits:
    """Refit without each group in turn: each family, unless others are given."""
    return _refit(sample, groups, lambda kept: [fit(sample.where(each)) for each in kept])


def leave_out_mixed(sample: Sample, groups: ArrayLike | None = None) -> Refits:
    """`leave_out` with the mixed model, on all folds at once. A group holds whole families."""
    return _refit(sample, groups, partial(fit_lines, sample))


def _refit(
    sample: Sample,
    groups: ArrayLike | None,
    fit_each: Callable[[NDArray[np.bool_]], Sequence[Fitted]],
) -> Refits:
    left_out = folds(sample.family if groups is None else groups, MAX_FOLDS)
    if len(left_out) < MIN_FAMILIES_FOR_INTERVAL:
        raise NoFit(
            "too_few_families",
            f"an interval and left-out errors need {MIN_FAMILIES_FOR_INTERVAL} families",
        )
    try:
        fits = fit_each(~left_out)
    except NoFit as fault:
        raise NoFit(fault.status, f"with a family left out, {fault}") from fault
    log_errors = np.empty_like(sample.y)
    for out, fitted in zip(left_out, fits, strict=True):
        log_errors[out] = fitted.predict(sample.where(out)) - sample.y[out]
    return Refits(np.array([fitted.coefficients for fitted in fits]), log_errors)
