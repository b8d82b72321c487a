import numpy as np
import pandas as pd
import pytest

from opjoule.analysis.questions.trust import cost_of_trust


def trust(models, log_sd=0.01, trials=5):
    rows = pd.DataFrame(models, columns=["model", "task", "macs", "value"])
    rows = rows.assign(
        family=rows["model"], log_value=np.log(rows["value"]), log_sd=log_sd, trials=trials
    )
    return cost_of_trust(rows, 0.95)


MODELS = [("a", "x", 100, 3.0), ("b", "x", 200, 2.0), ("c", "x", 300, 2.99), ("d", "y", 400, 1.0)]


def test_only_reversals_beyond_the_noise_within_a_task_count():
    cost = trust(MODELS)
    assert (cost.pairs, cost.wrong, cost.worst_chosen, cost.worst_better) == (3, 1, "a", "b")
    assert cost.reversed == 2
    assert (cost.wrong_share, cost.median_loss) == pytest.approx((1 / 3, 0.5))


def test_single_trials_cannot_rule_out_noise_and_say_so():
    cost = trust(MODELS, log_sd=np.nan, trials=1)
    assert (cost.wrong, cost.wrong_unrepeated) == (2, 2)


def test_identical_trials_have_no_noise():
    cost = trust(MODELS, log_sd=0.0)
    assert (cost.wrong, cost.wrong_unrepeated) == (2, 0)


def test_equal_macs_give_no_ranking():
    cost = trust([("a", "x", 100, 3.0), ("b", "x", 100, 2.0)])
    assert (cost.pairs, cost.wrong_share) == (0, None)
