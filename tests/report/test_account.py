"""The words must turn with the numbers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import opjoule
from benchmarks.intervals import simulate
from opjoule.analysis.evidence import Evidence
from opjoule.analysis.findings import Findings, analyse
from opjoule.analysis.from_campaigns import gather
from opjoule.analysis.questions.q3_predictors import PER_OPERATOR, CalibrationGain
from opjoule.analysis.questions.trust import Trust
from opjoule.analysis.settings import AnalysisSettings
from opjoule.report.account import account_of, terminal_text
from opjoule.report.words import count, percent
from tests.analysis.campaigns import latency, write_campaign, write_freeze
from tests.analysis.corpus import corpus

pytestmark = pytest.mark.slow

FAMILY, SIZE = np.repeat(np.arange(5), 5), np.tile(np.arange(5), 5)
MACS = 1e6 * 2.0**SIZE * 1.02**FAMILY
OFFSET = np.array([0, 1, -1, 0.5, -0.5])[FAMILY]
NOISE = np.exp(np.random.default_rng(0).normal(0, 0.01, (2, 25)))
ROWS = simulate(corpus(), 0).query("role == 'replicated' and task == 'cifar10'")


def told(outcomes=("energy_j",), **energies):
    """Each rig's energies. Activation bytes follow the family's offset, and latency is noise."""
    models = pd.concat(
        pd.DataFrame({"rig": rig, "model": map(str, range(25)), "energy_j": energy * NOISE[0]})
        for rig, energy in energies.items()
    ).assign(precision="int8", task="one", role="user", below_detection=False)
    family = pd.Series(FAMILY).map("f{}".format)
    models = models.assign(family=family, architecture=family, macs=pd.Series(MACS))
    models = models.assign(activation_bytes=pd.Series(MACS * np.exp(OFFSET)))
    models = models.assign(latency_s=pd.Series(NOISE[1]), gross_energy_j=np.nan)
    models = models.reset_index(drop=True)
    described = models.drop(columns=["energy_j", "gross_energy_j", "latency_s", "below_detection"])
    return account_of(analyse(Evidence(described, models, tables={"t.csv": ""}), outcomes))


def answer(account, anchor):
    (only,) = account.answers[anchor].values()
    return only


def detail(account, anchor):
    return next(iter(answer(account, anchor).details.values()))


def cautions(account):
    return {each.code: each.fields for each in account.opening.cautions}


def with_stratum(findings, **changes):
    return account_of(Findings(findings.evidence, [replace(findings.strata[0], **changes)]))


@pytest.mark.parametrize(
    ("energy", "opening", "better"),
    [
        (MACS, "Yes. MACs predict energy well.", False),
        (MACS * np.exp(0.4 * OFFSET), "MACs predict energy only roughly.", True),
        (MACS * np.exp(2 * OFFSET), "No. MACs predict energy poorly.", True),
        (np.exp(0.02 * OFFSET), "No. MACs predict energy poorly.", None),  # all cost alike
    ],
)
def test_the_first_screen_follows_the_data(energy, opening, better):
    result = told(board=1e-9 * energy)
    summary = result.opening.summary
    assert summary.verdict == opening
    if better is not None:
        assert ("does better" in " ".join(summary.sentences)) == better
        assert ("a test confirms" in answer(result, "memory").verdict) == better
        assert ("mostly differ" in answer(result, "pairs").verdict) == better


def test_the_third_verdict_is_one_sentence_that_holds_an_unconfirmed_gain_and_its_doubt():
    unrelated = np.array([0.6, 0, 0, 0, 0])[FAMILY]
    result = told(board=1e-9 * MACS * np.exp(0.5 * OFFSET + unrelated))
    fits, third = result.findings.strata[0].lead, answer(result, "memory")
    test, errors = fits.memory_test, {name: each.error for name, each in fits.held_out.items()}
    with_bytes = min(errors["additive"], errors["macs_and_activation_bytes"])
    assert test.verdict == "no_evidence" and with_bytes < 0.8 * errors["macs"]
    assert ". " not in third.verdict and "5 architectures cannot confirm" in third.verdict
    assert f"{percent(errors['macs'])} from MACs, {percent(with_bytes)} from" in third.verdict
    assert test.detectable_gain > test.gain and "80% power" in " ".join(third.backing)


def test_the_second_question_names_the_platform_on_which_macs_do_worse():
    plain, uneven = 1e-9 * MACS, 1e-9 * MACS * np.exp(OFFSET)
    assert answer(told(a=plain, b=uneven), "platforms").verdict == "MACs do worse on b."
    assert answer(told(a=uneven, b=plain), "platforms").verdict == "MACs do worse on a."
    assert "about as well on both" in answer(told(a=plain, b=2 * plain), "platforms").verdict


def test_an_answer_from_latency_does_not_pass_for_energy():
    result = told(metered=1e-9 * MACS, unmetered=np.nan * MACS, outcomes=("energy_j", "latency_s"))
    assert [name for name in result.answers if answer(result, name).of_latency] == ["platforms"]
    assert answer(result, "platforms").verdict.startswith("For latency, MACs do")
    assert result.opening.headline.endswith("latency alone, and no energy, from unmetered.")


def test_an_extreme_names_its_rig():
    result = told(a=1e-9 * MACS * np.exp(0.4 * OFFSET), b=1e-9 * MACS * np.exp(OFFSET))
    assert answer(result, "trust").backing[0].endswith("), on b, INT8.")
    assert answer(result, "pairs").backing[1].endswith("×, on b, INT8.")
    assert "of 100 comparisons, of up to 50 pairs" in answer(result, "pairs").backing[0]


@pytest.fixture(scope="module")
def replicated(tmp_path_factory):
    """Two campaigns of steady latency, the second a tenth slower, under another margin."""
    folder, models = tmp_path_factory.mktemp("campaigns"), corpus()[:14]
    freeze = write_freeze(folder / "freeze", models)
    common = {"models": models, "noise": 0.001, "latency_method": "steady"}
    campaigns = [
        write_campaign(folder / "first", **common),
        write_campaign(folder / "second", latency=lambda m: 1.1 * latency(m), seed=1, **common),
    ]
    return analyse(gather(campaigns, freeze, False, AnalysisSettings(margin=0.2)))


def test_replicates_departures_and_the_way_of_timing_are_said(replicated):
    account = account_of(replicated)
    text = " ".join(terminal_text(account).split())
    assert list(cautions(account)) == ["departs", "steady_latency", "standin"]
    assert "The latency in second is 1.10× (95% interval" in text
    assert "±20% margin in 1 of 1 primary comparison, by settings that depart from the" in text
    assert "prespecified pair" not in text


def test_reversals_within_the_noise_are_not_passed_off_as_right(replicated):
    trust = answer(with_stratum(replicated, trust=Trust(100, 17, 4, 0, 0.04, 0.5, 0.9)), "trust")
    assert "at least 4.0% of the time" in trust.verdict and "A further 13%" in trust.backing[1]


def test_a_poor_fit_is_judged_by_the_cost_model_that_would_be_used():
    findings = told(board=1e-9 * MACS).findings
    held_out = findings.strata[0].plain.held_out
    held_out[PER_OPERATOR] = replace(held_out["macs"], error=0.3)
    assert "poor_fit" in cautions(account_of(findings))
    taught = with_stratum(findings, with_calibration=CalibrationGain(9, 0.5, 0.1))
    assert "poor_fit" not in cautions(taught)


def analysed(folder, rows=ROWS, **columns):
    rows = rows[["model", "family", "macs"]].assign(latency_s=np.exp(rows["log_value"]))
    rows.assign(**columns).to_csv(folder / "table.csv", index=False)
    result = opjoule.analyze(folder / "table.csv")
    sentences = {each["anchor"]: " ".join(each["sentences"].values()) for each in result.answers}
    return result, sentences


def test_a_bare_table_claims_nothing_about_meters_or_noise(tmp_path):
    result, _ = analysed(tmp_path)
    assert result.headline.startswith("There is no usable energy in table.csv")
    assert "No repeats rule out noise" in " ".join(result.text.split())


def test_a_predictor_known_for_some_models_is_not_ranked_with_the_rest(tmp_path):
    perfect = np.exp(ROWS["log_value"]).where(ROWS["family"] != "dw_conv")
    flops = ROWS["macs"] + 100 * ROWS["activation_bytes"]
    result, sentences = analysed(tmp_path, file_bytes=perfect, flops=flops)
    assert result.conditions[0]["held_out"]["file_bytes"]["error"] < 1e-6
    assert "(FLOPs)" in sentences["memory"]
    assert "file bytes" not in result.text


@pytest.mark.parametrize(("spread", "undetermined"), [(1, True), (30, False)])
def test_the_slope_between_families_of_like_size_is_undetermined(tmp_path, spread, undetermined):
    scale = float(spread) ** ROWS["family"].factorize()[0]
    rows = ROWS.assign(macs=ROWS["macs"] * scale, log_value=ROWS["log_value"] + np.log(scale))
    assert ("undetermined" in analysed(tmp_path, rows)[1]["tracking"]) == undetermined


def test_noise_and_undeployed_files_are_owned_up_to(tmp_path):
    campaign = write_campaign(tmp_path / "a", corpus()[:14], noise=0.5, repetitions=2)
    findings = analyse(gather([campaign], None, simulated=False))
    findings.health = [replace(findings.health[0], undeployed=2)]
    account, cost = account_of(findings), findings.strata[0].trust
    unsure = percent((cost.reversed - cost.wrong) / cost.pairs)
    assert f"A further {unsure} came out reversed" in " ".join(answer(account, "trust").backing)
    expected = {"standin": {}, "noisy": {"rigs": ["host"]}, "undeployed": {"files": 2}}
    assert cautions(account) == expected


def test_a_model_that_the_meter_cannot_tell_from_idle_is_owned_up_to(tmp_path):
    def power(models):
        return np.where(models["model"] == "dw_conv_64", -0.001, 1.0)

    campaign = write_campaign(tmp_path / "a", corpus()[:14], power=power, repetitions=2)
    account = account_of(analyse(gather([campaign], None, simulated=False)))
    assert cautions(account)["undetected"] == {"models": 1}
    assert detail(account, "pairs").startswith("No repetition has a net energy above zero for both")


def test_a_count_may_be_a_sum_from_numpy():
    assert [count(np.int64(n), "pair") for n in (1, 2)] == ["1 pair", "2 pairs"]
