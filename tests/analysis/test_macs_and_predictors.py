import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.intervals import claims, coverage, primary, simulate, table
from opjoule.analysis.from_tables import read_tables
from opjoule.analysis.questions.q1_macs import check_anchors, split_slopes, track
from opjoule.analysis.questions.q3_predictors import (
    additive_costs,
    compare_with_activations,
    held_out_errors,
)
from opjoule.analysis.scope import Scope
from opjoule.analysis.statistics import family_weights, pearson, spearman
from tests.analysis.corpus import corpus

CORPUS = corpus()


def assert_like_lme4(rows, n, slope, family, residual, pearson_log, rank):
    """The references are REML fits in R's lme4 1.1.31."""
    fit = track(Scope(rows), "macs", 0.95)
    assert (fit.status, fit.n_models) == ("ok", n)
    assert fit.slope == pytest.approx(slope, abs=1e-5)
    assert (fit.family_variance, fit.residual_variance) == pytest.approx(
        (family, residual), rel=1e-4
    )
    assert (fit.pearson_log, fit.spearman) == pytest.approx((pearson_log, rank), abs=1e-5)


@pytest.mark.parametrize(
    ("precision", "expected"),
    [
        ("fp32", (49, 0.71942, 0.025181, 0.009215, 0.98304, 0.97477)),
        ("int8", (45, 0.67816, 0.073875, 0.012192, 0.96694, 0.96268)),
    ],
)
def test_krais_raspberry_pi_energy_matches_lme4(precision, expected, reference_data):
    (evidence,) = read_tables(
        [reference_data / "energy/krai_singlestream.csv"], {"rig": "system", "model": "arch"}
    )
    rows = evidence.values("energy_j")
    rows = rows[rows["rig"].str.match("rpi4.*tflite") & (rows["precision"] == precision)]
    assert_like_lme4(rows, *expected)


def test_heims_microcontroller_energy_matches_lme4(reference_data):
    (evidence,) = read_tables([reference_data / "energy/heim_models.csv"], {"rig": "kernels"})
    rows = evidence.values("energy_j").query("rig == 'cmsis-nn'")
    assert_like_lme4(rows, 239, 0.59913, 0.689685, 0.041677, 0.89310, 0.91990)
    assert any("energy_j is negative" in each.reason for each in evidence.left_out)


@pytest.mark.parametrize("slope_sd", [0, 0.12])
@pytest.mark.slow
def test_the_slope_interval_and_the_memory_test_keep_their_levels(slope_sd):
    """A small version of benchmarks/intervals.py, with the slack that 60 studies need."""
    studies = [primary(simulate(CORPUS, seed, slope_sd)) for seed in range(60)]
    assert 0.88 <= coverage(studies) < 1
    by_test, by_aic = claims(studies)
    assert by_test <= 0.07 < by_aic


@pytest.mark.slow
def test_the_memory_test_usually_finds_a_large_effect():
    studies = [
        primary(simulate(CORPUS, seed, memory_share=0.5, family_sd=0.1)) for seed in range(20)
    ]
    assert claims(studies)[0] >= 0.6


def test_the_memory_tests_p_is_one_sided_and_agrees_with_its_verdict_and_interval():
    studies = [primary(simulate(CORPUS, seed, memory_share=0.4)) for seed in range(10)]
    tests = [compare_with_activations(study, 0.95) for study in studies]
    assert {test.verdict for test in tests} == {"better", "no_evidence"}
    for test in tests:
        error = (test.gain - test.gain_ci[0]) / stats.t.ppf(0.95, 5)
        assert test.p_one_sided == pytest.approx(stats.t.sf(test.gain / error, 5))
        assert (test.p_one_sided < 0.05) == (test.verdict == "better")


def test_the_gain_that_the_test_could_detect_is_found_four_times_in_five():
    test = compare_with_activations(primary(simulate(CORPUS, 0)), 0.95)
    error = (test.gain - test.gain_ci[0]) / stats.t.ppf(0.95, 5)
    gains = np.random.default_rng(0).normal(test.detectable_gain, error * 6**0.5, (6, 4000))
    found = stats.ttest_1samp(gains, 0, alternative="greater").pvalue < 0.05
    assert found.mean() == pytest.approx(0.8, abs=0.03)


def test_a_family_is_predicted_without_its_own_measurements():
    rows = CORPUS.assign(
        log_value=np.log(CORPUS["macs"]) + np.log(2) * (CORPUS["family"] == "dw_conv")
    )
    errors = track(Scope(rows), "macs", 0.95).log_errors
    assert errors.filter(regex="^dw_conv").tolist() == pytest.approx([-np.log(2)] * 7)


def test_three_families_give_a_fit_and_no_interval():
    rows = simulate(CORPUS, 0).query("family in ['std_conv', 'dw_conv', 'residual']")
    fit = track(Scope(rows), "macs", 0.95)
    assert fit.slope == pytest.approx(0.8, abs=0.1)
    assert (fit.slope_ci, fit.held_out_error) == (None, None)
    assert "need 4 families" in fit.reason


def test_slopes_within_and_between_families_are_told_apart():
    log_macs = np.log(CORPUS["macs"])
    mean = log_macs.groupby(CORPUS["family"]).transform("mean")
    noise = np.random.default_rng(0).normal(0, 0.01, len(CORPUS))
    slopes = split_slopes(Scope(CORPUS.assign(log_value=log_macs - 0.7 * mean + noise)), 0.95)
    assert (slopes.within, slopes.between) == pytest.approx((1, 0.3), abs=0.01)
    assert slopes.within_ci[0] < 1 < slopes.within_ci[1]


def test_anchors_check_the_primary_fit_and_never_move_it():
    rows = CORPUS.assign(
        log_value=np.log(CORPUS["macs"] * np.where(CORPUS["role"] == "replicated", 1, 4))
    )
    checks = {check.model: check for check in check_anchors(rows)}
    assert [check.error for check in checks.values()] == pytest.approx([-0.75] * 5)
    assert (checks["resnet8"].task_in_fit, checks["autoencoder"].task_in_fit) == (True, False)


def test_the_additive_form_recovers_its_costs():
    cost = 2e-5 + 2e-10 * CORPUS["macs"] + 6e-9 * CORPUS["activation_bytes"]
    costs = additive_costs(Scope(CORPUS.assign(log_value=np.log(cost))), 0.95)
    found = costs.fixed, costs.per_mac, costs.per_activation_byte
    assert found == pytest.approx((2e-5, 2e-10, 6e-9), rel=1e-6, abs=0)


def test_a_fixed_cost_above_every_models_cost_is_not_given():
    rows = table(0)
    cost = 100 - 99 * (rows["macs"] / 1e6) ** -0.01
    assert additive_costs(Scope(rows.assign(log_value=np.log(cost))), 0.95) is None


def test_a_cost_held_at_zero_claims_no_interval():
    costs = additive_costs(Scope(CORPUS.assign(log_value=1.3 * np.log(CORPUS["macs"]))), 0.95)
    assert (costs.fixed, costs.fixed_ci) == (0, None)
    assert (costs.per_activation_byte, costs.per_activation_byte_ci) == (0, None)
    assert costs.mac_exponent == pytest.approx(1.3)


@pytest.mark.parametrize("share", [0, 0.4])
@pytest.mark.slow
def test_a_bend_in_the_cost_of_macs_is_not_charged_to_bytes(share):
    held, shown = [], []
    for seed in range(20):
        rows = simulate(table(seed), seed, memory_share=share, family_sd=0)
        costs = additive_costs(Scope(rows), 0.95)
        low, high = costs.per_activation_byte_ci or (0, 0)
        held.append(low <= share / rows["activation_bytes"].median() <= high)
        shown.append(costs.byte_cost_shown)
    assert sum(held) >= 17
    assert sum(shown) >= 18 if share else sum(shown) <= 2


def test_the_gap_between_a_tasks_only_two_families_counts_once():
    """Speech Commands' two families differ by a factor of 3, and one other design by 2."""
    offsets = CORPUS["family"].map({"kws_std_conv": 3, "residual": 2}).fillna(1)
    scope = primary(CORPUS.assign(log_value=np.log(CORPUS["macs"] * offsets)))
    test = compare_with_activations(scope, 0.95)
    assert (test.n_families, test.n_architectures) == (8, 6)
    errors = held_out_errors(scope, {"macs": track(scope, "macs", 0.95)}, pd.DataFrame())["macs"]
    assert max(errors.by_family, key=errors.by_family.get).startswith("kws")
    assert (errors.worst, errors.worst_error) == ("residual", pytest.approx(0.5, abs=0.01))


def test_four_families_of_two_architectures_are_too_few_to_test():
    rows = simulate(CORPUS, 0).query("architecture in ['std_conv', 'dw_conv']")
    test = compare_with_activations(Scope(rows), 0.95)
    assert (test.verdict, test.reason) == ("untested", "the test needs 4 architectures")


@pytest.mark.parametrize("family_sd", [0, 1])
def test_families_of_one_size_give_no_slope_between_them(family_sd):
    rows = simulate(CORPUS, 0, family_sd=family_sd)
    rows["log_value"] /= 1 if family_sd else 10  # an interval that looks narrow
    slopes = split_slopes(primary(rows), 0.95)
    assert (slopes.between, slopes.between_ci) == (None, None)
    assert "overlap" in slopes.reason
    assert slopes.within == pytest.approx(0.8 if family_sd else 0.08, rel=0.125)


def test_family_weights_undo_the_copying_of_a_model():
    x, y = np.array([1.0, 2, 2, 4, 7]), np.array([3.0, 1, 5, 4, 9])
    copies = np.array([0, 0, 0, 0, 1, 2, 3, 4])
    weights = family_weights(copies)
    assert pearson(x[copies], y[copies], weights) == pytest.approx(stats.pearsonr(x, y)[0])
    assert spearman(x[copies], y[copies], weights) == pytest.approx(stats.spearmanr(x, y)[0])
