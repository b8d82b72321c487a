"""Which differences between a campaign's models exceed its noise.

Two models are compared by their log ratios, paired by repetition, so that slow changes in the
rig cancel. They differ if the 95% t interval leaves out a ratio of 1. Each pair is judged alone:
among many equal models, about one pair in twenty will seem to differ.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from opjoule.analysis.statistics import Interval, geometric_mean, t_multiplier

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
        own, paired = logs[model].dropna(), (logs[model] - logs[ranked[0]]).dropna()
        ratio, interval = geometric_mean(paired, CONFIDENCE) if len(paired) else (None, None)
        spread = float(own.std()) if len(own) > 1 else None
        interval = None if model == ranked[0] else interval
        ranking.entries.append(
            Entry(model, len(own), math.exp(own.mean()), spread, ratio, interval)
        )
    for model in ranking.undetected:
        ranking.entries.append(Entry(model, int(values[model].count()), values[model].mean()))
    for index, first in enumerate(ranked):
        log_ratios = logs[ranked[index + 1 :]].sub(logs[first], axis="index")
        tested = log_ratios.loc[:, log_ratios.count() > 1]
        differs = tested.mean().abs() > t_multiplier(tested.count() - 1, CONFIDENCE) * tested.sem()
        ranking.untested += log_ratios.shape[1] - tested.shape[1]
        for second, verdict in differs.items():
            (ranking.different if verdict else ranking.within_noise).append((first, second))
    return ranking
