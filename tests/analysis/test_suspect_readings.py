import numpy as np
import pytest

from benchmarks.intervals import noisy_slope, noisy_trials
from opjoule.analysis.findings import analyse
from opjoule.analysis.from_campaigns import gather
from opjoule.analysis.suspect_readings import check_readings
from tests.analysis.campaigns import write_campaign
from tests.analysis.corpus import corpus

FEW = corpus().query("task == 'cifar10' and role == 'replicated'").groupby("family").head(2)


def findings_of(folder, outcome="latency_s", **how):
    return analyse(gather([write_campaign(folder / "a", FEW, **how)], None, False), [outcome])


def test_readings_lost_in_noise_give_no_slope():
    assert [noisy_slope(noisy_trials(seed, noise=5)) for seed in range(5)] == [None] * 5


@pytest.mark.parametrize("seed", [6, 271, 323, 352])
def test_the_few_survivors_of_noise_do_not_pass_for_clear_readings(seed):
    assert noisy_slope(noisy_trials(seed, noise=5, repetitions=1)) is None


def test_readings_that_noise_takes_near_zero_give_no_slope():
    trials = noisy_trials(0, noise=1.2)
    assert noisy_slope(trials.assign(energy_j=trials["energy_j"].abs())) is None


@pytest.mark.parametrize("repetitions", [1, 5])
def test_a_few_placeholders_among_clear_readings_leave_the_slope(repetitions):
    trials = noisy_trials(0, noise=0.02, repetitions=repetitions)
    trials.loc[[0, 7, 13], "energy_j"] = 0, -1, 0
    assert noisy_slope(trials) == pytest.approx((1, 1), abs=0.02)


@pytest.mark.slow
def test_a_campaign_in_the_noise_says_why_it_has_no_fit(tmp_path):
    def swamp(trials):
        noise = np.random.default_rng(0).normal(0, trials["energy_j"].median(), len(trials))
        return trials.assign(energy_j=trials["energy_j"] + noise)

    found = findings_of(tmp_path, "energy_j", power=lambda _: 1.0, change_trials=swamp, pairs=[])
    fits = found.strata[0].lead
    assert (fits.macs.status, fits.macs.slope, fits.slopes.within) == ("in_noise", None, None)
    assert (fits.held_out, fits.additive, fits.memory_test.verdict) == ({}, None, "untested")
    assert (found.strata[0].trust.wrong_share, found.near_pairs) == (None, [])
    (warning,) = found.warnings
    assert warning.code == "in_noise" and warning in found.notes


@pytest.mark.parametrize(
    ("factor", "repetitions", "said"),
    [
        (1e3, 5, "1,000 times higher"),
        (1e-3, 3, "1,000 times lower"),
        (1e3, 2, "1,000 times higher"),
    ],
)
@pytest.mark.slow
def test_a_trial_far_from_its_fellows_is_named(tmp_path, factor, repetitions, said):
    def slip(trials):
        trials.loc[trials["model"].eq("residual_16").idxmax(), "latency_s"] *= factor
        return trials

    found = findings_of(tmp_path, change_trials=slip, repetitions=repetitions, noise=0.001)
    (warning,) = found.warnings
    assert f"residual_16 ({said})" in warning


@pytest.mark.slow
def test_sound_trials_draw_no_warning(tmp_path):
    assert findings_of(tmp_path, noise=0.3).warnings == []


@pytest.mark.slow
def test_an_outcome_that_does_not_vary_is_not_a_perfect_prediction(tmp_path):
    found = findings_of(tmp_path, latency=lambda _: 0.002, noise=0)
    fit = found.strata[0].lead.macs
    assert (fit.status, fit.slope, fit.held_out_error) == ("constant", None, None)
    assert found.warnings[0].code == "constant"


@pytest.mark.parametrize("factor", [1e3, 1e-3])
def test_a_models_only_trial_far_from_its_family_is_named(tmp_path, factor):
    def slip(trials):
        trials.loc[trials["model"] == "residual_16", "latency_s"] *= factor
        return trials

    campaign = write_campaign(tmp_path / "a", change_trials=slip, repetitions=1)
    (warning,) = check_readings(gather([campaign], None, False))
    assert warning.code == "stray_model"
    assert warning.fields["factors"] == {"residual_16": pytest.approx(factor, rel=0.7)}
