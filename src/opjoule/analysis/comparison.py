"""Question 3: every way to predict an outcome, judged on families that it never saw."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from opjoule.analysis.memory import BOTH, additive_sample, fit_additive
from opjoule.analysis.mixed import Codes, NoFit, Sample
from opjoule.analysis.reduction import clear_of_noise
from opjoule.analysis.scope import (
    Refits,
    Scope,
    leave_out,
    leave_out_mixed,
    median_error,
    relative_errors,
)
from opjoule.costs import held_out_predictions

WITH_ACTIVATIONS = "macs_and_activation_bytes"
ADDITIVE = "additive"
PER_OPERATOR = "per_operator"

_LeaveOut = Callable[[Sample, Codes], Refits]


@dataclass(frozen=True)
class HeldOut:
    """Median absolute relative errors."""

    n_models: int
    error: float
    error_family_weighted: float  # the median of `by_family`
    # Where one design was built for two tasks, its twin gives it away. Here both are left out.
    error_by_architecture: float | None
    by_family: dict[str, float]
    # The design with the largest median error. Twins count as one and are left out together: where
    # a task has only two families, the error of either alone is just the gap between the two.
    worst: str = ""
    worst_error: float | None = None
    log_errors: pd.Series | None = field(default=None, repr=False)  # by model


@dataclass(frozen=True)
class LogErrors:
    """Predicted less measured, by model."""

    by_family: pd.Series
    by_architecture: pd.Series | None = None


def has_twins(rows: pd.DataFrame) -> bool:
    return bool(rows["architecture"].nunique() < rows["family"].nunique())


def per_operator_errors(operators: pd.DataFrame, rows: pd.DataFrame) -> LogErrors | None:
    """`rows` includes the calibration graphs, which this predictor alone may learn from."""
    rows = clear_of_noise(rows)
    study = rows[rows["role"] != "calibration"]
    if operators.empty or study["family"].nunique() < 2:
        return None
    measured = study.set_index("model")["log_value"]

    def errors(group: str) -> pd.Series:
        outcomes = rows[["model", "role"]].assign(
            family=rows[group], value=np.exp(rows["log_value"])
        )
        predicted = held_out_predictions(operators, outcomes)
        return (np.log(predicted[predicted > 0]) - measured).dropna()

    return LogErrors(errors("family"), errors("architecture") if has_twins(study) else None)


def compare(
    scope: Scope, alone: dict[str, pd.Series], per_operator: LogErrors | None
) -> dict[str, HeldOut]:
    """`alone` has the log errors of single predictors, from the refits already made."""
    errors = {}
    for name, by_family in alone.items():
        usable = scope.having(name)
        twins_out = _twins_out(usable, usable.log_sample(name), leave_out_mixed)
        errors[name] = LogErrors(by_family, twins_out)
    if "activation_bytes" in scope.rows:
        both = scope.having(*BOTH)
        forms: list[tuple[str, Sample, _LeaveOut]] = [
            (WITH_ACTIVATIONS, both.log_sample(*BOTH), leave_out_mixed),
            (ADDITIVE, additive_sample(both), _leave_out_additive),
        ]
        for name, sample, refit in forms:
            with suppress(NoFit):  # the memory test gives the reason
                by_family = pd.Series(refit(sample, both.families).log_errors, both.rows["model"])
                errors[name] = LogErrors(by_family, _twins_out(both, sample, refit))
    if per_operator and per_operator.by_family.index.isin(scope.rows["model"]).any():
        errors[PER_OPERATOR] = per_operator
    described = scope.rows.set_index("model")[["family", "architecture"]]
    return {name: _summarise(log_errors, described) for name, log_errors in errors.items()}


def _leave_out_additive(sample: Sample, groups: Codes) -> Refits:
    return leave_out(sample, fit_additive, groups)


def _twins_out(scope: Scope, sample: Sample, refit: _LeaveOut) -> pd.Series | None:
    if not np.array_equal(scope.architectures, scope.families):
        with suppress(NoFit):
            return pd.Series(refit(sample, scope.architectures).log_errors, scope.rows["model"])
    return None


def _summarise(errors: LogErrors, described: pd.DataFrame) -> HeldOut:
    own = errors.by_family[errors.by_family.index.isin(described.index)]
    twins = None if errors.by_architecture is None else errors.by_architecture.reindex(own.index)
    twins = None if twins is None or twins.hasnans else twins
    by_family = _medians(own, described["family"])
    designs = by_family if twins is None else _medians(twins, described["architecture"])
    worst = max(designs, key=designs.__getitem__)
    return HeldOut(
        n_models=len(own),
        error=median_error(own.to_numpy()),
        error_family_weighted=float(np.median(list(by_family.values()))),
        error_by_architecture=None if twins is None else median_error(twins.to_numpy()),
        by_family=by_family,
        worst=worst,
        worst_error=designs[worst],
        log_errors=own,
    )


def _medians(log_errors: pd.Series, groups: pd.Series) -> dict[str, float]:
    errors = pd.Series(relative_errors(log_errors.to_numpy()))
    return dict(errors.groupby(groups.reindex(log_errors.index).to_numpy()).median().items())
