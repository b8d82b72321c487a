"""Question 1: how well do MACs track an outcome? By `log y ~ log MACs + (1 | family)`."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from opjoule.analysis import mixed
from opjoule.analysis.mixed import NoFit, Sample, Status
from opjoule.analysis.scope import Scope, leave_out_mixed
from opjoule.analysis.statistics import Interval, family_weights, median_error, pearson, spearman


@dataclass
class Tracking:
    """The fit of an outcome to one predictor. `reason` says why anything is None."""

    n_models: int
    n_families: int
    status: Status = "ok"
    reason: str = ""
    same_as: str | None = None  # the predictor of which this one is a constant multiple
    pearson_log: float | None = None
    spearman: float | None = None
    pearson_log_family_weighted: float | None = None
    spearman_family_weighted: float | None = None
    slope: float | None = None
    slope_ci: Interval | None = None
    intercept: float | None = None
    family_variance: float | None = None
    residual_variance: float | None = None
    marginal_r2: float | None = None
    held_out_error: float | None = None
    # By model: the fixed effects' prediction, and the error of the fit without its family.
    log_fitted: pd.Series | None = field(default=None, repr=False)
    log_errors: pd.Series | None = field(default=None, repr=False)


def track(scope: Scope, predictor: str, confidence: float) -> Tracking:
    scope = scope.having(predictor)
    sample = scope.log_sample(predictor)
    x, weights = sample.x[:, 0], family_weights(sample.family)
    result = Tracking(
        n_models=len(x),
        n_families=len(np.unique(sample.family)),
        pearson_log=pearson(x, sample.y),
        spearman=spearman(x, sample.y),
        pearson_log_family_weighted=pearson(x, sample.y, weights),
        spearman_family_weighted=spearman(x, sample.y, weights),
    )
    try:
        fit = mixed.fit(sample)
    except NoFit as fault:
        result.status, result.reason = fault.status, str(fault)
        return result
    result.status, result.reason = fit.status, fit.reason
    result.slope, result.intercept = float(fit.line.coefficients[0]), fit.line.intercept
    result.family_variance, result.residual_variance = fit.family_variance, fit.residual_variance
    result.marginal_r2 = fit.marginal_r2
    result.log_fitted = pd.Series(fit.line.predict(sample), scope.rows["model"])
    try:
        refits = leave_out_mixed(sample)
    except NoFit as fault:
        result.reason = "; ".join(filter(None, [result.reason, str(fault)]))
        return result
    result.slope_ci = refits.interval(fit.line.coefficients, 0, confidence)
    result.held_out_error = median_error(refits.log_errors)
    result.log_errors = pd.Series(refits.log_errors, scope.rows["model"])
    return result


@dataclass
class SplitSlopes:
    """The slope within families, as in widening a model, and that between architectures."""

    within: float | None = None
    within_ci: Interval | None = None
    between: float | None = None
    between_ci: Interval | None = None
    reason: str = ""


def split_slopes(scope: Scope, confidence: float) -> SplitSlopes:
    """Mundlak's form: log MACs enters as its family's mean, and as the distance from that."""
    log_macs = np.log(scope.rows["macs"])
    family_mean = log_macs.groupby(scope.rows["family"]).transform("mean")
    sample = scope.sample(log_macs - family_mean, family_mean)
    result = SplitSlopes()
    try:
        fit = mixed.fit(sample)
        result.within, result.between = fit.line.coefficients.tolist()
        result.reason = fit.reason
        refits = leave_out_mixed(sample)
        result.within_ci = refits.interval(fit.line.coefficients, 0, confidence)
        result.between_ci = low, high = refits.interval(fit.line.coefficients, 1, confidence)
        # It says nothing if it allows both no dependence on MACs and a proportional one.
        says_nothing = (low < 0 and high > 1) or high - low > 2
        if _overlap(sample) or says_nothing:
            result.between = result.between_ci = None
            result.reason = "the families overlap too much in MACs to give a slope between them"
    except NoFit as fault:
        constant = "MACs do not vary both within and between families"
        result.reason = constant if fault.status == "constant" else str(fault)
    return result


def _overlap(sample: Sample) -> bool:
    """Whether the families of a task differ less in MACs than their own models do.

    This looks at no outcome. A rule that passed such a design's few narrow intervals would pass
    those that are narrow by luck, and they often miss.
    """
    within, between = sample.x.T
    task_means = np.bincount(sample.task, between) / np.bincount(sample.task)
    return bool(np.std(between - task_means[sample.task]) < np.std(within))


@dataclass(frozen=True)
class AnchorCheck:
    model: str
    measured: float
    predicted: float
    error: float  # predicted over measured, less 1
    task_in_fit: bool  # if not, it is given the mean of the fitted tasks' effects


def check_anchors(rows: pd.DataFrame) -> list[AnchorCheck]:
    """Predict the anchors and the control from the primary fit, which never saw them."""
    sample = Scope(rows, by_task=True).log_sample("macs")
    inside = (rows["role"] == "replicated").to_numpy()
    with suppress(NoFit):  # the primary fit reports its own failure
        line, outside = mixed.fit(sample.where(inside)).line, sample.where(~inside)
        return [
            AnchorCheck(
                model, np.exp(y), np.exp(guess), np.expm1(guess - y), task in line.intercepts
            )
            for model, y, guess, task in zip(
                rows["model"][~inside], outside.y, line.predict(outside), outside.task, strict=True
            )
        ]
    return []


@dataclass(frozen=True)
class CalibratedSlopes:
    """The slopes with the calibration graphs among the models, which is exploratory.

    Those graphs span far more MACs than a study's families, and so can show a slope between
    families. But they were made to teach costs, and are no sample of real models.
    """

    n_models: int
    n_families: int
    n_calibration_graphs: int
    slopes: SplitSlopes


def calibrated_slopes(scope: Scope, confidence: float) -> CalibratedSlopes | None:
    """The slopes of a scope that includes calibration graphs, or None if it has none."""
    scope = scope.having("macs")
    if not (graphs := int((scope.rows["role"] == "calibration").sum())):
        return None
    families = scope.rows["family"].nunique()
    return CalibratedSlopes(len(scope.rows), families, graphs, split_slopes(scope, confidence))
