import numpy as np
import pandas as pd
import pytest

from opjoule.analysis.findings import analyse
from opjoule.analysis.from_campaigns import gather
from opjoule.analysis.health import compare_replicates, unbridged
from opjoule.analysis.settings import AnalysisSettings
from tests.analysis.campaigns import digest, latency, write_campaign, write_freeze
from tests.analysis.corpus import corpus

pytestmark = pytest.mark.slow

MATCHED = corpus().query("family in ['std_conv', 'dw_conv']")
OLD = MATCHED.query("family == 'std_conv'")


def slower(factor):
    return lambda models: factor * latency(models)


def over_truth(evidence):
    rows = evidence.values("latency_s")
    return (np.exp(rows["log_value"]) / latency(rows)).tolist()


def test_a_shift_between_days_is_the_campaigns_and_not_noise(tmp_path):
    days = [
        write_campaign(tmp_path / "a", MATCHED),
        write_campaign(tmp_path / "b", MATCHED, seed=1, latency=slower(1.44)),
    ]
    evidence = gather(days, None, simulated=False)
    assert evidence.values("latency_s")["log_sd"].max() < 0.02
    assert over_truth(evidence) == pytest.approx([1.2] * 14, rel=0.015)
    (day,) = compare_replicates(evidence)
    assert (day.kind, day.name, day.against, day.n_models) == ("campaign", "b", ["a"], 14)
    assert day.shift_ci[0] < 1.44 < day.shift_ci[1] < 1.46
    assert 0.001 < day.median_disagreement < day.p90_disagreement < 0.02


def test_a_top_up_joins_an_older_freezes_trials_across_its_bridge(tmp_path):
    def stray(trials):
        trials.loc[trials["model"].eq("std_conv_16").idxmax(), "latency_s"] *= 1000
        return trials

    first = write_campaign(tmp_path / "a", OLD, freeze_id="older")
    added = pd.concat([OLD[:3], MATCHED.query("family == 'dw_conv'")[:3]])
    top_up = write_campaign(
        tmp_path / "b", added, seed=1, latency=slower(1.3), extends=["a"], change_trials=stray
    )
    freeze = write_freeze(tmp_path / "freeze", pd.concat([OLD, added[3:]]))
    evidence = gather([first, top_up], freeze, simulated=False)
    assert (len(evidence.trials), evidence.left_out, evidence.warnings) == (65, [], [])
    levels = np.delete(over_truth(evidence), 3)  # the model with the stray trial
    assert levels == pytest.approx(levels.mean(), rel=0.02)
    (drift,) = compare_replicates(evidence)
    assert (drift.kind, drift.n_models, drift.shift) == ("top_up", 2, pytest.approx(1.3, rel=0.02))


def test_campaigns_with_no_model_in_common_are_not_levelled_and_say_so(tmp_path):
    first = write_campaign(tmp_path / "a", OLD, noise=0)
    second = write_campaign(tmp_path / "b", MATCHED[7:9], noise=0, seed=1, latency=slower(2))
    evidence = gather([first, second], None, simulated=False)
    assert over_truth(evidence) == pytest.approx([2] * 2 + [1] * 7)
    assert compare_replicates(evidence) == []
    assert [each.fields for each in unbridged(evidence)] == [{"campaign": "b"}]


def test_other_training_seeds_are_replicates_and_never_more_models(tmp_path):
    copies = MATCHED.assign(model=MATCHED["model"] + "_seed7", replicate_of=MATCHED["model"])
    campaign = write_campaign(
        tmp_path / "a",
        pd.concat([MATCHED, copies]),
        latency=lambda models: latency(models) * np.where(models["replicate_of"].isna(), 1, 1.1),
    )
    evidence = gather([campaign], None, simulated=False)
    assert over_truth(evidence) == pytest.approx([1] * 14, rel=0.02)
    assert not any("seed" in pair.standard + pair.depthwise for pair in evidence.pairs)
    (seed,) = compare_replicates(evidence)
    assert (seed.kind, seed.name, seed.n_models) == ("weights", "seed7", 14)
    assert seed.shift == pytest.approx(1.1, rel=0.01)


def test_files_trained_again_are_compared_if_their_graph_is_the_same(tmp_path):
    before = OLD.assign(sha256=digest("before"), macs=OLD["macs"] + (OLD.index == 0))
    old = write_campaign(tmp_path / "old", before, latency=slower(0.9))
    evidence = gather([old, write_campaign(tmp_path / "new", OLD, seed=1)], None, simulated=False)
    (again,) = compare_replicates(evidence)
    assert (again.kind, again.name, again.n_models) == ("weights", "old", 6)
    assert again.shift == pytest.approx(0.9, rel=0.01)


def test_other_settings_analyse_the_same_trials_and_are_marked(tmp_path):
    def cost(models):
        return 1e-10 * models["macs"] * np.where(models["family"] == "dw_conv", 1.2, 1)

    campaigns = [write_campaign(tmp_path / "a", MATCHED, latency=cost)]
    freeze = write_freeze(tmp_path / "freeze", MATCHED)
    frozen, checked = (
        analyse(gather(campaigns, freeze, False, AnalysisSettings(**changes)))
        for changes in ({}, {"margin": 0.3, "pair_mac_difference": 0.2})
    )
    assert {(p.verdict, p.departs) for p in frozen.pairs} == {("different", False)}
    listed = [p for p in checked.pairs if p.standing != "exploratory"]
    assert {(p.verdict, p.departs) for p in listed} == {("equivalent", True)}
    assert [p.ratio for p in listed] == [p.ratio for p in frozen.pairs]
    assert len(checked.pairs) > len(listed)
    assert frozen.warnings == []
    assert "margin is 0.3 and was frozen as 0.1" in checked.warnings[0]


def test_no_later_freeze_or_top_up_makes_a_late_choice_prespecified(tmp_path):
    late = {"margin": 0.3, "pairs": [["std_conv_16", "dw_conv_32"], ["std_conv", "dw_conv"]]}
    settings, freeze = AnalysisSettings(**late), write_freeze(tmp_path / "freeze", MATCHED, **late)
    first = write_campaign(tmp_path / "a", MATCHED)
    terms = {"pairs": freeze.manifest.pairs, "analysis": freeze.manifest.analysis}
    top_up = write_campaign(tmp_path / "b", OLD[:2], seed=1, extends=["a"], **terms)
    found = analyse(gather([first, top_up], freeze, False, settings))
    assert [each.setting for each in found.evidence.departures] == ["pairs", "margin"]
    assert [each.code for each in found.warnings] == ["departs"]
    standings = {(p.standard, p.depthwise): (p.standing, p.departs) for p in found.pairs}
    assert standings["std_conv_16", "dw_conv_32"] == ("exploratory", False)
    assert standings["std_conv_32", "dw_conv_64"] == ("primary", True)
    assert found.corpus.pairs["standing"].tolist().count("exploratory") == 1
    alone = analyse(
        gather([write_campaign(tmp_path / "c", MATCHED, **terms)], freeze, False, settings)
    )
    assert (alone.warnings, {p.standing for p in alone.pairs}) == ([], {"primary", "prespecified"})
