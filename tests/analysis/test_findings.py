import numpy as np
import pandas as pd
import pytest
from scipy import stats

from opjoule.analysis.findings import analyse
from opjoule.analysis.from_campaigns import gather
from opjoule.analysis.questions.q4_pairs import judge
from opjoule.report.rows import jsonable
from tests.analysis.campaigns import latency, write_campaign, write_freeze
from tests.analysis.corpus import corpus

pytestmark = pytest.mark.slow

CORPUS = corpus()
PAIR = CORPUS.query("model in ['std_conv_32', 'dw_conv_64']")


def findings_of(*campaigns, freeze=None):
    return analyse(gather(campaigns, freeze, simulated=False))


def depthwise(models, factor):
    return np.where(models["architecture"] == "dw_conv", factor, 1.0)


def numbers(value):
    """Every number in nested results, in order."""
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return [number for part in parts for number in numbers(part)]
    return [value] if isinstance(value, float) else []


def test_repeating_every_trial_ten_times_changes_no_fit(tmp_path):
    def fits(name, copies):
        def repeat(trials):
            numbered = (trials["repetition"] + 5 * copy for copy in range(copies))
            return pd.concat(trials.assign(repetition=each) for each in numbered)

        found = findings_of(
            write_campaign(tmp_path / name / "a", change_trials=repeat),
            write_campaign(
                tmp_path / name / "b", change_trials=repeat, rig="other", seed=1, noise=0.1
            ),
        )
        parts = [[c.plain, c.primary] for c in found.strata], found.platforms
        return found.strata[0].n_trials, numbers(jsonable(parts))

    (trials, once), (more_trials, ten_times) = fits("once", 1), fits("ten", 10)
    assert (trials, more_trials) == (215, 2150)
    assert len(once) > 500
    assert ten_times == pytest.approx(once, rel=1e-4, abs=1e-6)


def test_calibration_graphs_move_no_fit(tmp_path):
    graphs = CORPUS.head(4).assign(model=list("abcd"), family="probe", role="calibration", macs=1)
    alone = findings_of(write_campaign(tmp_path / "a", noise=0)).strata
    beside = findings_of(
        write_campaign(tmp_path / "b", pd.concat([CORPUS, graphs]), noise=0)
    ).strata
    assert jsonable(beside) == jsonable(alone)
    assert (alone[0].plain.n_models, alone[0].primary.n_models, alone[0].primary.n_families) == (
        43,
        38,
        8,
    )
    assert alone[0].plain.predictors["bops"].same_as == "macs"
    assert "flops" not in alone[0].plain.held_out
    errors = alone[0].primary.held_out["macs"]
    assert errors.error_by_architecture not in (None, errors.error)


def test_calibration_graphs_give_the_slope_between_families(tmp_path):
    graphs = CORPUS.head(6).assign(
        model=list("abcdef"),
        family=list("abcdef"),
        role="calibration",
        macs=[0, *np.logspace(3, 9, 5)],
    )
    models = pd.concat([CORPUS.query("role == 'replicated'"), graphs], ignore_index=True)
    offsets = np.exp(np.random.default_rng(0).normal(0, 0.5, 14))[pd.factorize(models["family"])[0]]
    found = findings_of(
        write_campaign(tmp_path / "a", models, latency=lambda m: (1 + m["macs"]) ** 0.7 * offsets)
    )
    assert found.strata[0].primary.slopes.between is None
    wide = found.strata[0].calibrated_slopes
    assert (wide.n_models, wide.n_calibration_graphs) == (43, 5)
    assert 0.5 < wide.slopes.between_ci[0] < 0.7 < wide.slopes.between_ci[1] < 0.9


def test_each_other_precision_is_compared_with_int8(tmp_path):
    costs, bits = {"int8": 1, "fp32": 4, "fp16": 3, "int16": 2}, {"fp16": 8, "int16": 2}
    models = pd.concat(PAIR.assign(precision=p, bops=PAIR["bops"] * bits.get(p, 1)) for p in costs)
    campaign = write_campaign(
        tmp_path / "a", models, latency=lambda m: latency(m) * m["precision"].map(costs), noise=0
    )
    found = [(c.precision, c.level.ratio, c.bops_ratio) for c in findings_of(campaign).precisions]
    expected = [("fp32", 4, 16), ("fp16", 3, 8), ("int16", 2, 2)]
    assert found == [pytest.approx(each) for each in expected]


def test_platforms_are_compared_model_by_model_on_those_they_share(tmp_path):
    """Each model's own large offset is the same on both rigs, and so must cancel."""
    quirk = dict(
        zip(CORPUS["model"], np.exp(np.random.default_rng(0).normal(0, 1, 43)), strict=True)
    )

    def rig(name, exponent, models, seed):
        def cost(models):
            return 1e-9 * models["macs"] ** exponent * models["model"].map(quirk)

        return write_campaign(tmp_path / name, models, latency=cost, rig=name, seed=seed)

    found = findings_of(
        rig("a", 0.9, CORPUS, 0), rig("b", 0.95, CORPUS[2:], 1), rig("c", 0.9, CORPUS, 2)
    )
    steeper, same, _ = found.platforms
    assert (steeper.first, steeper.second, steeper.verdict, steeper.level.n_models) == (
        "a",
        "b",
        "differs",
        41,
    )
    assert steeper.lead.slope == pytest.approx(0.05, abs=0.005)
    assert (same.second, same.verdict) == ("c", "no_evidence")
    assert (same.level.ratio, same.spearman) == pytest.approx((1, 1), abs=0.005)


def test_the_precision_ratio_weighs_families_equally(tmp_path):
    models = CORPUS.query("model == 'resnet8' or family == 'dw_conv'")
    both = pd.concat([models, models.assign(precision="fp32")])

    def cost(models):
        return latency(models) * np.where(
            models["precision"] == "fp32", 2 * depthwise(models, 4), 1
        )

    (contrast,) = findings_of(
        write_campaign(tmp_path / "a", both, latency=cost, noise=0)
    ).precisions
    level = contrast.level
    assert (level.ratio, level.lowest, level.highest) == pytest.approx((4, 2, 8))
    assert (level.ratio_ci, contrast.bops_ratio) == (None, 16)


def test_a_pair_is_paired_by_repetition_and_split_into_latency_and_power(tmp_path):
    def drift(trials):  # large, and shared by both models within a repetition
        scaled = ["latency_s", "energy_j", "gross_energy_j"]
        trials[scaled] = trials[scaled].mul(trials["repetition"], axis=0)
        return trials

    campaign = write_campaign(
        tmp_path / "a",
        PAIR,
        latency=lambda models: 1e-10 * models["macs"] * depthwise(models, 2),
        power=lambda models: depthwise(models, 0.75),
        change_trials=drift,
    )
    net, _, time = findings_of(campaign).pairs
    assert (net.outcome, net.standing, net.verdict, net.repetitions) == (
        "energy_j",
        "primary",
        "different",
        5,
    )
    assert (net.ratio, net.latency_ratio, net.power_ratio) == pytest.approx(
        (1.5, 2, 0.75), rel=0.02
    )
    assert net.ratio == pytest.approx(net.latency_ratio * net.power_ratio)
    logs = np.log(campaign.trials.pivot(index="repetition", columns="model", values="latency_s"))
    expected = stats.ttest_rel(logs["dw_conv_64"], logs["std_conv_32"]).confidence_interval()
    assert time.ratio_ci == pytest.approx(tuple(np.exp(expected) * 7_963_264 / 8_049_280))


def test_a_pair_keeps_the_standing_and_margin_of_its_own_campaigns_freeze(tmp_path):
    def cost(models):
        return 1e-10 * models["macs"] * depthwise(models, 1.2)

    listed = write_campaign(tmp_path / "a", PAIR, latency=cost, analysis={"margin": 0.3})
    unlisted = write_campaign(tmp_path / "b", PAIR, latency=cost, seed=1, pairs=[], repetitions=3)
    pairs = findings_of(unlisted, listed, freeze=write_freeze(tmp_path / "freeze", PAIR)).pairs
    assert [(p.standing, p.repetitions, p.margin, p.verdict) for p in pairs] == [
        ("primary", 5, 0.3, "equivalent"),
        ("exploratory", 3, 0.1, "different"),
    ]


@pytest.mark.parametrize(("kept", "verdict"), [(0, "not_measured"), (1, "inconclusive")])
def test_a_pair_with_too_few_valid_repetitions_has_no_interval(tmp_path, kept, verdict):
    def spoil(trials):
        bad = (trials["model"] == "dw_conv_64") & (trials["repetition"] > kept)
        return trials.assign(
            status=np.where(bad, "invalid", "ok"), reason=np.where(bad, "gaps", "")
        )

    found = findings_of(write_campaign(tmp_path / "a", PAIR, change_trials=spoil))
    assert [(p.verdict, p.repetitions, p.ratio_ci) for p in found.pairs] == [(verdict, kept, None)]
    assert found.health[0].invalid == {"gaps": 5 - kept}


@pytest.mark.parametrize(
    ("interval", "verdict"),
    [
        ((1.11, 1.5), "different"),
        ((0.5, 0.89), "different"),
        ((1.02, 1.09), "equivalent"),
        ((1.05, 1.5), "inconclusive"),
        ((0.8, 1.2), "inconclusive"),
    ],
)
def test_the_margin_decides_and_not_the_ratio_of_one(interval, verdict):
    assert judge(interval, 0.1) == verdict


def test_health_shows_drift_through_a_campaign(tmp_path):
    def slow_down(trials):
        return trials.assign(latency_s=trials["latency_s"] * (1 + trials.index / 100))

    steady = write_campaign(tmp_path / "a", CORPUS[:7])
    slowing = write_campaign(tmp_path / "b", CORPUS[:7], rig="slow", change_trials=slow_down)
    first, second = findings_of(steady, slowing).health
    assert abs(first.order_spearman) < 0.3
    assert second.order_spearman > 0.9
    assert first.below_detection is None  # it has no meter
