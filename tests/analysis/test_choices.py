"""Accuracy against cost, and the exploratory pairs, each against a search by brute force."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from opjoule.analysis.questions.accuracy import accuracy_choices
from opjoule.analysis.questions.q4_pairs import near_pairs
from opjoule.analysis.settings import AnalysisSettings


def condition(seed):
    """With many ties, in MACs and in accuracy."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "model": [f"m{n}" for n in range(30)],
            "family": rng.choice(list("abc"), 30),
            "task": rng.choice(["one", "two"], 30),
            "macs": rng.integers(20, 40, 30),
            "log_value": rng.normal(0, 0.3, 30),
            "accuracy": rng.integers(5, 10, 30) / 10,
        }
    )
    return SimpleNamespace(rig="rig", precision="int8", outcome="energy_j", rows=rows)


@pytest.mark.parametrize("seed", range(5))
def test_the_waste_at_each_target(seed):
    measured = condition(seed)
    choices = accuracy_choices([measured])
    for choice, (task, rows) in zip(choices, measured.rows.groupby("task"), strict=True):
        wastes = []
        for target in sorted(set(rows["accuracy"])):
            enough = rows[rows["accuracy"] >= target]
            fewest = enough[enough["macs"] == enough["macs"].min()]
            wastes.append(np.expm1(fewest["log_value"].min() - enough["log_value"].min()))
        assert choice.task == task
        assert choice.steps["waste"].tolist() == pytest.approx(wastes)
        assert (choice.worst_waste or 0) == pytest.approx(max(wastes))


def test_a_studys_scores_count_only_at_that_precision_and_on_real_data():
    measured = condition(0)
    scores = measured.rows[["model"]].assign(metric="auc", primary=True, standin=False)
    quality = pd.concat(
        [scores.assign(stage="int8", value=0.7), scores.assign(stage="fp32", value=1)]
    )
    choice = accuracy_choices([measured], quality)[0]
    assert (choice.metric, choice.steps["target"].tolist()) == ("auc", [0.7])
    assert accuracy_choices([measured], quality.assign(standin=True)) == []


@pytest.mark.parametrize("seed", range(5))
def test_near_pairs_join_other_families_of_one_task(seed):
    measured = condition(seed)
    expected = {}
    for pair in combinations(measured.rows.itertuples(), 2):
        cheaper, dearer = sorted(pair, key=lambda each: np.exp(each.log_value) / each.macs)
        close = abs(cheaper.macs - dearer.macs) < 0.1 * ((cheaper.macs + dearer.macs) / 2)
        if close and cheaper.task == dearer.task and cheaper.family != dearer.family:
            ratio = np.exp(dearer.log_value - cheaper.log_value) * cheaper.macs / dearer.macs
            expected[dearer.model, cheaper.model] = ratio
    (found,) = near_pairs([measured], AnalysisSettings())
    listed = {(pair.dearer, pair.cheaper): pair.ratio for pair in found.closest.itertuples()}
    assert listed == pytest.approx(expected)
    assert found.beyond_margin == sum(ratio > 1.1 for ratio in expected.values())
