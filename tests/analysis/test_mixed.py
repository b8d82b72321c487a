import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.regression.mixed_linear_model import MixedLM

from opjoule.analysis import mixed
from opjoule.analysis.mixed import NoFit, Sample
from opjoule.analysis.scope import leave_out, leave_out_mixed
from opjoule.costs.folds import folds


def sample(seed=0, sizes=(5, 4, 6, 3, 1), family_sd=0.3, residual_sd=0.05, tasks=1):
    rng = np.random.default_rng(seed)
    family = np.repeat(np.arange(len(sizes)), sizes)
    x, task = rng.normal(15, 1, (len(family), 1)), family % tasks
    noise = rng.normal(0, family_sd, len(sizes))[family] + rng.normal(0, residual_sd, len(family))
    return Sample(-20 + 0.8 * x[:, 0] + task + noise, x, family, task)


def from_default_start(data, reml):
    design = np.column_stack([data.x, data.task[:, None] == np.unique(data.task)])
    with warnings.catch_warnings(action="ignore"):
        return MixedLM(data.y, design, data.family).fit(
            reml=reml, method="powell", xtol=1e-8, ftol=1e-12
        )


def reml_deviance(data, ratio):
    """From the textbook's dense matrices, which share no code with the search."""
    design = np.column_stack([data.x, data.task[:, None] == np.unique(data.task)])
    covariance = np.eye(len(data.y)) + ratio * (data.family[:, None] == data.family)
    information = design.T @ np.linalg.solve(covariance, design)
    estimates = np.linalg.solve(information, design.T @ np.linalg.solve(covariance, data.y))
    residuals = data.y - design @ estimates
    squares = residuals @ np.linalg.solve(covariance, residuals)
    logs = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
    return (len(data.y) - len(estimates)) * np.log(squares) + logs, design @ estimates


DESIGNS = {
    "seed": st.integers(0, 1000),
    "sizes": st.lists(st.integers(2, 7), min_size=4, max_size=9),
    "family_sd": st.sampled_from([0, 0.01, 0.3, 3]),
    "residual_sd": st.sampled_from([0.002, 0.05, 0.5]),
    "tasks": st.integers(1, 2),
}


@pytest.mark.parametrize(("seed", "family_sd", "tasks"), [(0, 0.3, 1), (1, 0.05, 2), (2, 1, 2)])
def test_our_solver_and_statsmodels_give_one_line(seed, family_sd, tasks):
    """statsmodels starts from its own default, and the line is far from the plain regression's."""
    data = sample(seed, (5, 4, 6, 3, 1, 4), family_sd, tasks=tasks)
    theirs = from_default_start(data, reml=True).predict()
    assert np.abs(theirs - reml_deviance(data, 0)[1]).max() > 1e-3
    assert mixed.fit(data).line.predict(data) == pytest.approx(theirs, abs=1e-5)


@settings(max_examples=15)
@given(**DESIGNS)
def test_no_variance_ratio_is_likelier_than_the_one_found(**design):
    data = sample(**design)
    fit = mixed.fit(data)
    found, line = reml_deviance(data, fit.family_variance / fit.residual_variance)
    others = [reml_deviance(data, ratio)[0] for ratio in (0, *np.exp(np.arange(-8, 16, 0.5)))]
    assert found <= min(others) + 1e-4
    assert fit.line.predict(data) == pytest.approx(line, abs=1e-4)


@settings(max_examples=15)
@given(**DESIGNS)
def test_folds_fitted_together_equal_folds_fitted_one_by_one(**design):
    data = sample(**design)
    data = replace(data, task=np.where(data.family == 0, 5, data.task))  # one fold lacks a task
    together, apart = leave_out_mixed(data), leave_out(data, lambda kept: mixed.fit(kept).line)
    assert together.coefficients == pytest.approx(apart.coefficients, abs=1e-5)
    assert together.log_errors == pytest.approx(apart.log_errors, abs=1e-4)


def test_many_families_are_dealt_whole_into_fewer_folds():
    families = np.repeat(list("abcdefg"), 2)
    left_out = folds(families, most=3)
    assert ["".join(families[fold]) for fold in left_out] == ["aaddgg", "bbee", "ccff"]
    assert len(folds(families)) == 7


@pytest.mark.parametrize("tasks", [1, 2])
def test_statsmodels_alone_reaches_the_same_optimum_and_aic(tasks):
    data = sample(tasks=tasks)
    ours, theirs = mixed.fit(data), from_default_start(data, reml=True)
    assert ours.status == "ok"
    assert ours.line.coefficients[0] == pytest.approx(theirs.fe_params[0], abs=1e-6)
    assert ours.family_variance == pytest.approx(theirs.cov_re[0, 0], rel=1e-3)
    assert ours.residual_variance == pytest.approx(theirs.scale, rel=1e-3)
    assert mixed.aic(data) == pytest.approx(from_default_start(data, reml=False).aic, abs=1e-4)


def test_a_task_outside_the_fit_gets_the_mean_of_the_others():
    line = mixed.fit(sample(family_sd=0, residual_sd=0, tasks=2)).line
    unseen = Sample(np.zeros(3), np.full((3, 1), 10.0), np.zeros(3, int), np.array([0, 1, 7]))
    assert line.predict(unseen) == pytest.approx([-12, -11, -11.5])


def test_families_with_equal_means_are_singular_and_get_the_plain_regression():
    x = np.tile([1.0, 2.0, 3.0], 4)
    y = 2 * x + np.repeat([1, -1, 1, -1], 3) * np.tile([0.1, -0.2, 0.1], 4)
    fit = mixed.fit(Sample(y, x[:, None], np.repeat(np.arange(4), 3), np.zeros(12, int)))
    assert (fit.status, fit.family_variance) == ("singular", 0)
    assert fit.line.coefficients[0] == pytest.approx(2)
    assert fit.residual_variance == pytest.approx(4 * 0.06 / 10)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (sample(family_sd=0, residual_sd=0), "fits exactly"),
        (sample(residual_sd=0), "residual variance is estimated as zero"),
        (sample(sizes=[1] * 6), "each family has one model"),
    ],
)
def test_other_singular_fits_say_why(data, reason):
    fit = mixed.fit(data)
    assert fit.status == "singular"
    assert reason in fit.reason


def with_x(data, x):
    return Sample(data.y, np.asarray(x, float).reshape(-1, 1), data.family, data.task)


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (sample(sizes=[9]), "too_few_families"),
        (sample(sizes=[5, 5]), "too_few_families"),
        (sample(sizes=[1, 1, 1]), "too_few_models"),
        (with_x(sample(), np.ones(19)), "constant"),
        (with_x(sample(tasks=2), sample(tasks=2).task), "collinear"),
    ],
)
def test_data_that_cannot_support_a_fit(data, status):
    with pytest.raises(NoFit) as fault:
        mixed.fit(data)
    assert fault.value.status == status
