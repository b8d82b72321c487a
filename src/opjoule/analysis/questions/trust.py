"""What does it cost to choose between two models of one task by their MACs?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from opjoule.analysis.statistics import t_multiplier
from opjoule.common.arrays import Floats


@dataclass
class Trust:
    """The pairs that MACs rank wrongly. A loss is the excess cost of the one with fewer."""

    pairs: int = 0  # of one task, with unequal MACs
    reversed: int = 0  # where fewer MACs cost more, by any amount
    wrong: int = 0  # where they do so beyond technical variation
    wrong_unrepeated: int = 0  # those of them with a single trial, whose variation is unknown
    wrong_share: float | None = None
    median_loss: float | None = None
    worst_loss: float | None = None
    worst_chosen: str | None = None
    worst_better: str | None = None
    reason: str = ""  # why the models were not compared


def cost_of_trust(rows: pd.DataFrame, confidence: float) -> Trust:
    result, losses = Trust(), [np.empty(0)]
    for _, task in rows.sort_values("macs", kind="stable").groupby("task"):
        macs, value, trials = (task[key].to_numpy(float) for key in ("macs", "log_value", "trials"))
        variance = task["log_sd"].to_numpy() ** 2 / trials
        model = task["model"].tolist()
        for small in range(len(task) - 1):
            larger = np.flatnonzero(macs > macs[small])
            cheaper = larger[value[larger] < value[small] - 1e-12]
            noise = _noise(variance, trials, small, cheaper, confidence)
            beyond = value[small] - value[cheaper] > np.nan_to_num(noise)
            loss = np.expm1(value[small] - value[cheaper[beyond]])
            result.pairs += len(larger)
            result.reversed += len(cheaper)
            result.wrong_unrepeated += int(np.isnan(noise).sum())
            losses.append(loss)
            if loss.max(initial=0) > (result.worst_loss or 0):
                result.worst_loss, result.worst_chosen = float(loss.max()), model[small]
                result.worst_better = model[cheaper[beyond][loss.argmax()]]
    loss = np.concatenate(losses)
    result.wrong = len(loss)
    if result.pairs:
        result.wrong_share = result.wrong / result.pairs
    if result.wrong:
        result.median_loss = float(np.median(loss))
    return result


def _noise(
    variance: Floats, trials: Floats, one: int, others: np.ndarray, confidence: float
) -> Floats:
    """Half the width of Welch's interval for each difference. NaN where a model has one trial."""
    total = variance[one] + variance[others]
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = variance**2 / (trials - 1)
        freedom = total**2 / (spread[one] + spread[others])
    return np.where(total == 0, 0, t_multiplier(freedom, confidence) * np.sqrt(total))
