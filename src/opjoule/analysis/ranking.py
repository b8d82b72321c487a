"""Which differences between a campaign's models exceed its noise.

Two models are compared by their log ratios, paired by repetition, so that slow changes in the
rig cancel. They differ if the 95% t interval leaves out a ratio of 1. Each pair is judged alone:
among many equal models, about one pair in twenty will seem to differ.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opjoule.analysis.statistics import Interval, geometric_mean, t_multiplier
from opjoule.common.arrays import Floats

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Entry:
    model: str
    trials: int
    value: float  # the geometric mean; the plain mean if it is below detection
    spread: float | None = None  # the standard deviation of its logs
    ratio: float | None = None  # to the cheapest model
    ratio_interval: Interval | None = None


@dataclass
class Ranking:
    entries: list[Entry] = field(default_factory=list)  # cheapest first
    undetected: list[str] = field(default_factory=list)
    within_noise: list[tuple[str, str]] = field(default_factory=list)
    different: list[tuple[str, str]] = field(default_factory=list)
    untested: int = 0  # pairs that share fewer than two repetitions


def rank(trials: pd.DataFrame, outcome: str) -> Ranking:
    """`trials` are valid rows of a register, with one precision to each model."""
    values = trials.pivot(index="repetition", columns="model", values=outcome)
    faint = (trials["below_detection"] & (outcome == "energy_j")) | (trials[outcome] <= 0)
    ranking = Ranking(undetected=sorted(set(trials.loc[faint, "model"])))
    logs = np.log(values.drop(columns=ranking.undetected))
    ranked = list(logs.mean().sort_values().index)
    for model in ranked:
        own = logs[model].dropna()
        ratio, interval = _ratio(logs[model] - logs[ranked[0]])
        ranking.entries.append(
            Entry(
                model,
                len(own),
                math.exp(own.mean()),
                float(own.std()) if len(own) > 1 else None,
                ratio,
                None if model == ranked[0] else interval,
            )
        )
    for model in ranking.undetected:
        ranking.entries.append(Entry(model, int(values[model].count()), values[model].mean()))
    matrix = logs[ranked].to_numpy(float)
    for index, first in enumerate(ranked):
        later = np.array(ranked[index + 1 :], dtype=object)
        tested, differs = _paired_tests(matrix[:, index + 1 :] - matrix[:, [index]])
        ranking.untested += int(np.sum(~tested))
        ranking.within_noise += [(first, second) for second in later[tested & ~differs]]
        ranking.different += [(first, second) for second in later[tested & differs]]
    return ranking


def _paired_tests(log_ratios: Floats) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """For each column, whether it has a t interval, and whether that leaves out zero."""
    n = np.isfinite(log_ratios).sum(axis=0)
    multipliers = t_multiplier(np.arange(len(log_ratios) + 1) - 1, CONFIDENCE)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.nansum(log_ratios, axis=0) / n
        error = np.sqrt(np.nansum((log_ratios - mean) ** 2, axis=0) / (n - 1) / n)
    return n > 1, np.abs(mean) > multipliers[n] * error


def _ratio(log_ratios: pd.Series) -> tuple[float | None, Interval | None]:
    paired = log_ratios.dropna()
    return geometric_mean(paired, CONFIDENCE) if len(paired) else (None, None)
