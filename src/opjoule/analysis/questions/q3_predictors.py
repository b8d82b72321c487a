"""Question 3: do memory metrics or latency predict an outcome better than MACs?

Every predictor of one comparison learns from the same models, and is judged on families that it
never saw. One of them is tested: activation bytes beside MACs. The additive form prices a byte.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from scipy.optimize import least_squares, nnls
from scipy.special import stdtr, stdtrit

from opjoule.analysis import mixed
from opjoule.analysis.evidence import clear_of_noise
from opjoule.analysis.mixed import Codes, NoFit, Sample
from opjoule.analysis.questions.q1_macs import Tracking, track
from opjoule.analysis.scope import Refits, Scope, leave_out, leave_out_mixed
from opjoule.analysis.statistics import (
    MIN_FAMILIES_FOR_INTERVAL,
    Interval,
    family_weights,
    mean_interval,
    median_error,
    side_of_zero,
)
from opjoule.common.arrays import Floats
from opjoule.costs.fitting import held_out_predictions

WITH_ACTIVATIONS = "macs_and_activation_bytes"
ADDITIVE = "additive"
PER_OPERATOR = "per_operator"
POWER = 0.8  # the chance with which the test finds what it is said to be able to detect

BOTH = ("macs", "activation_bytes")
_ROUNDING = 1e-7  # as a share of the median model's cost


@dataclass(frozen=True)
class HeldOut:
    """A predictor's median absolute relative errors on families left out of its fit."""

    n_models: int
    error: float
    error_family_weighted: float  # the median of `by_family`
    # Where one design was built for two tasks, its twin gives it away. Here both are left out.
    error_by_architecture: float | None
    by_family: dict[str, float]
    # The design with the largest median error. Twins count as one and are left out together: where
    # a task has only two families, the error of either alone is just the gap between the two.
    worst: str
    worst_error: float
    log_errors: pd.Series = field(repr=False)  # by model


def track_each(scope: Scope, names: Sequence[str], confidence: float) -> dict[str, Tracking]:
    """The fit to each predictor alone, MACs first."""
    fits: dict[str, Tracking] = {}
    for name in sorted(names, key=lambda name: name != "macs"):
        multiple = (scope.rows[name] / scope.rows["macs"]).to_numpy(float)
        if name in ("flops", "bops") and np.allclose(multiple, multiple[0], rtol=1e-9):
            fits[name] = _as_multiple(fits["macs"], multiple[0])
        else:
            fits[name] = track(scope, name, confidence)
    return fits


def _as_multiple(macs: Tracking, factor: float) -> Tracking:
    """The fit to a constant multiple of MACs is the fit to MACs, with another intercept."""
    if macs.slope is None or macs.intercept is None:
        return replace(macs, same_as="macs")
    return replace(macs, same_as="macs", intercept=macs.intercept - macs.slope * math.log(factor))


def held_out_errors(
    scope: Scope, alone: dict[str, Tracking], operators: pd.DataFrame
) -> dict[str, HeldOut]:
    """The errors of the single predictors `alone`, of bytes beside MACs, and of the cost model."""
    scores = {}
    for name, fit in alone.items():
        if fit.log_errors is not None and not fit.same_as:
            usable = scope.having(name)
            twins_out = _twins_out(usable, usable.log_sample(name), leave_out_mixed)
            scores[name] = _summarise(scope, fit.log_errors, twins_out)
    if "activation_bytes" in scope.rows:
        both = scope.having(*BOTH)
        forms: list[tuple[str, Sample, Callable[[Sample, Codes], Refits]]] = [
            (WITH_ACTIVATIONS, both.log_sample(*BOTH), leave_out_mixed),
            (ADDITIVE, _additive_sample(both), _leave_out_additive),
        ]
        for name, sample, refit in forms:
            with suppress(NoFit):  # the memory test gives the reason
                errors = pd.Series(refit(sample, both.families).log_errors, both.rows["model"])
                scores[name] = _summarise(scope, errors, _twins_out(both, sample, refit))
    if len(errors := _cost_model_errors(scope, operators)):
        scores[PER_OPERATOR] = _summarise(
            scope, errors, _cost_model_twins_out(scope, operators, errors)
        )
    return scores


def _cost_model_errors(scope: Scope, operators: pd.DataFrame) -> pd.Series:
    """Predicted less measured logs, by model. Calibration graphs are only learned from."""
    rows = clear_of_noise(scope.rows) if len(operators) and not scope.unfit else None
    if rows is None or (rows["role"] == "calibration").all():
        return pd.Series(dtype=float)
    outcomes = rows[["model", "family", "role"]].assign(value=np.exp(rows["log_value"]))
    predicted = held_out_predictions(operators, outcomes)
    return (np.log(predicted[predicted > 0]) - rows.set_index("model")["log_value"]).dropna()


def _cost_model_twins_out(
    scope: Scope, operators: pd.DataFrame, errors: pd.Series
) -> pd.Series | None:
    """The errors with twins left out together. Only they are refitted, as each fit is slow."""
    if not scope.has_twins:
        return None
    rows = scope.rows
    twin = rows.groupby("architecture")["family"].transform("nunique") > 1
    rows = rows.assign(family=rows["architecture"], role=rows["role"].where(twin, "calibration"))
    refitted = _cost_model_errors(replace(scope, rows=rows), operators)
    return pd.concat([refitted, errors[~errors.index.isin(rows["model"][twin])]])


def _twins_out(
    scope: Scope, sample: Sample, refit: Callable[[Sample, Codes], Refits]
) -> pd.Series | None:
    if scope.has_twins:
        with suppress(NoFit):
            return pd.Series(refit(sample, scope.architectures).log_errors, scope.rows["model"])
    return None


def _summarise(scope: Scope, log_errors: pd.Series, twins_out: pd.Series | None) -> HeldOut:
    def medians(errors: pd.Series, group: str) -> dict[str, float]:
        groups = dict(zip(scope.rows["model"].tolist(), scope.rows[group].tolist(), strict=True))
        members = defaultdict(list)
        for model, error in zip(errors.index.tolist(), errors.tolist(), strict=True):
            members[groups[model]].append(error)
        return {name: median_error(members[name]) for name in sorted(members)}

    twins = None if twins_out is None else twins_out.reindex(log_errors.index)
    twins = None if twins is None or twins.hasnans else twins
    by_family = medians(log_errors, "family")
    designs = by_family if twins is None else medians(twins, "architecture")
    worst = max(designs, key=designs.__getitem__)
    return HeldOut(
        n_models=len(log_errors),
        error=median_error(log_errors.to_numpy()),
        error_family_weighted=float(np.median(list(by_family.values()))),
        error_by_architecture=None if twins is None else median_error(twins.to_numpy()),
        by_family=by_family,
        worst=worst,
        worst_error=designs[worst],
        log_errors=log_errors,
    )


@dataclass(frozen=True)
class CalibrationGain:
    """A second comparison, in which MACs and the cost model also learn from calibration graphs.

    The errors are on the same left-out families as those of the first comparison.
    """

    n_calibration_graphs: int
    macs_error: float | None
    per_operator_error: float


def calibration_gain(
    scope: Scope, graphs: pd.DataFrame, operators: pd.DataFrame
) -> CalibrationGain | None:
    """What the measured calibration `graphs` add, or None if the cost model cannot be scored."""
    if graphs.empty:
        return None
    wider = replace(scope, rows=pd.concat([scope.rows, graphs], ignore_index=True))
    if (errors := _cost_model_errors(wider, operators)).empty:
        return None
    macs_error, counted = None, wider.having("macs")
    with suppress(NoFit):
        by_macs = leave_out_mixed(counted.log_sample("macs")).log_errors
        macs_error = median_error(by_macs[counted.rows["role"] != "calibration"])
    return CalibrationGain(len(graphs), macs_error, median_error(errors.to_numpy()))


@dataclass
class MemoryTest:
    """The one prespecified test. A family's error is the mean absolute log error of its models.

    Each architecture is one observation, the mean of its families. With task in the fit, leaving
    out either of a task's only two families measures the same gap, which must not count twice.

    The question has a direction, so the test is one-sided at the level 1 − confidence. The
    interval that agrees with it leaves that share out at each end: 90% for a test at 5%.
    """

    verdict: Literal["better", "no_evidence", "untested"] = "untested"
    reason: str = ""
    n_families: int | None = None
    families_improved: int | None = None
    macs_error: float | None = None  # the mean over architectures
    with_activations_error: float | None = None
    gain: float | None = None  # the first less the second
    gain_ci: Interval | None = None
    gain_confidence: float | None = None
    p_one_sided: float | None = None  # none where the gains differ only by rounding
    # Negative favours activation bytes, and often does with no effect there: it only describes.
    aic_change: float | None = None
    n_architectures: int | None = None  # the test's observations
    architectures_improved: int | None = None
    # The smallest true gain that the test finds with a chance of POWER, given this scatter.
    detectable_gain: float | None = None


def compare_with_activations(scope: Scope, confidence: float) -> MemoryTest:
    if "activation_bytes" not in scope.rows:
        return MemoryTest(reason="the data have no activation_bytes")
    scope = scope.having(*BOTH)
    samples = scope.log_sample("macs"), scope.log_sample(*BOTH)
    try:
        errors = pd.DataFrame([leave_out_mixed(sample).log_errors for sample in samples]).T.abs()
    except NoFit as fault:
        return MemoryTest(reason=str(fault))
    families = errors.groupby([scope.architectures, scope.families]).mean()
    alone, both = families.groupby(level=0).mean().to_numpy().T
    gains, both_ends = alone - both, 2 * confidence - 1
    interval = mean_interval(gains, both_ends, MIN_FAMILIES_FOR_INTERVAL)
    if interval is None:
        return MemoryTest(reason=f"the test needs {MIN_FAMILIES_FOR_INTERVAL} architectures")
    freedom, error = len(gains) - 1, gains.std(ddof=1) / np.sqrt(len(gains))
    aic_alone, aic_both = (mixed.aic(sample) for sample in samples)
    return MemoryTest(
        verdict="better" if side_of_zero(interval) > 0 else "no_evidence",
        n_families=len(families),
        families_improved=int(np.sum(families[1] < families[0])),
        n_architectures=len(gains),
        architectures_improved=int(np.sum(gains > 0)),
        macs_error=float(alone.mean()),
        with_activations_error=float(both.mean()),
        gain=float(gains.mean()),
        gain_ci=interval,
        gain_confidence=both_ends,
        detectable_gain=float(stdtrit(freedom, [confidence, POWER]).sum() * error),
        p_one_sided=float(stdtr(freedom, -gains.mean() / error)) if np.ptp(gains) > 1e-9 else None,
        aic_change=None if aic_alone is None or aic_both is None else aic_both - aic_alone,
    )


@dataclass(frozen=True)
class _AdditiveLine:
    coefficients: Floats  # the fixed cost, then the cost of each unit of each predictor

    def predict(self, sample: Sample) -> Floats:
        return np.asarray(np.log(self.coefficients[0] + sample.x @ self.coefficients[1:]))


def _fit_additive(sample: Sample) -> _AdditiveLine:
    """y = a + b·x with no negative cost: least squared relative error, families weighted alike."""
    mixed.require_enough(sample, coefficients=1 + sample.x.shape[1])
    weights = np.sqrt(family_weights(sample.family))
    design = (
        np.column_stack([np.ones(len(weights)), sample.x]) * (weights / np.exp(sample.y))[:, None]
    )
    scales = np.linalg.norm(design, axis=0)
    if np.linalg.cond(design / scales) > 1e7:
        raise NoFit("collinear", "a predictor is constant, or follows from the other")
    return _AdditiveLine(nnls(design / scales, weights)[0] / scales)


def _leave_out_additive(sample: Sample, groups: Codes) -> Refits:
    return leave_out(sample, _fit_additive, groups)


@dataclass(frozen=True)
class _Curve:
    """y = a + b·MACs^p + c·bytes, with each of the three in units of its median."""

    parameters: Floats  # a, b, c, p

    @property
    def coefficients(self) -> Floats:
        """The fixed cost, and the costs of one more MAC and one more byte in the median model."""
        a, b, c, p = self.parameters
        return np.array([a, b * p, c])

    def predict(self, sample: Sample) -> Floats:
        a, b, c, p = self.parameters
        return np.asarray(
            np.log(np.maximum(a + b * sample.x[:, 0] ** p + c * sample.x[:, 1], 1e-9))
        )

    def gradient(self, sample: Sample) -> Floats:
        (_, b, _, p), (macs, size) = self.parameters, sample.x.T
        parts = np.column_stack([np.ones(len(macs)), macs**p, size, b * macs**p * np.log(macs)])
        return np.asarray(parts / np.exp(self.predict(sample))[:, None])


def _fit_curve(sample: Sample, start: Floats) -> _Curve:
    """Least squared log error. Costs may go negative, since a bound would skew the jackknife."""
    mixed.require_enough(sample, coefficients=len(start))
    weights = np.sqrt(family_weights(sample.family))
    with np.errstate(all="ignore"):  # a trial step can overflow, and is then not taken
        found = least_squares(
            lambda each: (_Curve(each).predict(sample) - sample.y) * weights,
            start,
            lambda each: _Curve(each).gradient(sample) * weights[:, None],
            method="lm",
            x_scale=1.0,
            max_nfev=200,
        )
    if np.linalg.cond(found.jac[:, :3]) > 1e6:
        raise NoFit("collinear", "the bytes cannot be told from a power of the MACs")
    return _Curve(found.x)


@dataclass
class AdditiveCosts:
    """A fixed cost, and what one more MAC or activation byte adds, in the outcome's unit.

    MACs enter with an exponent of their own, and `per_mac` holds at the median model. Were the
    exponent held at 1, bytes would be charged for any bend in the cost of MACs, since they too
    grow more slowly than MACs. A cost below zero is given as zero, and if its whole interval is,
    that is left out: "0 to 0" would claim certainty.
    """

    fixed: float
    per_mac: float
    per_activation_byte: float
    fixed_ci: Interval | None = None
    per_mac_ci: Interval | None = None
    per_activation_byte_ci: Interval | None = None
    mac_exponent: float = 1.0
    byte_cost_shown: bool = False  # whether its interval clears zero


def _additive_sample(scope: Scope) -> Sample:
    return scope.sample(*(scope.rows[name] for name in BOTH))


def additive_costs(scope: Scope, confidence: float) -> AdditiveCosts | None:
    """The additive form's costs, or None where the data cannot support the fit."""
    if "activation_bytes" not in scope.rows or (scope := scope.having(*BOTH)).rows.empty:
        return None
    sample, costs = _additive_sample(scope), None
    level, sizes = np.median(sample.y), np.median(sample.x, axis=0)
    sample = replace(sample, y=sample.y - level, x=sample.x / sizes)
    units = np.exp(level) / np.array([1, *sizes])

    def cost(value: float, term: int) -> float:
        return float(value * units[term]) if value > _ROUNDING else 0.0

    with suppress(NoFit):
        curve = _fit_curve(sample, start=np.array([0.0, 1, 0, 1]))
        if abs(curve.parameters[0]) > (dearest := np.exp(sample.y.max())):
            return None  # with an exponent near zero, a vast fixed cost and the MACs' term cancel
        fixed, per_mac, per_byte = map(cost, curve.coefficients, range(3))
        costs = AdditiveCosts(fixed, per_mac, per_byte, mac_exponent=float(curve.parameters[3]))
        refits = leave_out(sample, partial(_fit_curve, start=curve.parameters), scope.architectures)
        # Only architectures tell bytes from MACs, and a line through them uses up two.
        intervals = [
            refits.interval(curve.coefficients, term, confidence, spent=2) for term in range(3)
        ]
        costs.fixed_ci, costs.per_mac_ci, costs.per_activation_byte_ci = (
            (cost(low, term), cost(high, term)) if high > _ROUNDING else None
            for term, (low, high) in enumerate(intervals)
        )
        if intervals[0][1] > dearest:  # which says nothing of a fixed cost
            costs.fixed_ci = None
        costs.byte_cost_shown = intervals[2][0] > _ROUNDING
    return costs
