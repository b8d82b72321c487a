"""Question 4: do models with matched MACs cost the same?

A pair is prespecified only for the trials of a campaign whose own freeze listed it, so no later
freeze can change that. Where none lists any, models with nearly equal MACs are described instead.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from opjoule.analysis.evidence import Evidence, PooledCampaign
from opjoule.analysis.pairs import mac_difference
from opjoule.analysis.questions.strata import Stratum
from opjoule.analysis.settings import AnalysisSettings
from opjoule.analysis.statistics import Interval, geometric_mean
from opjoule.records.freeze import Pair

Standing = Literal["primary", "prespecified", "exploratory"]
Verdict = Literal["different", "equivalent", "inconclusive", "not_measured"]

MAX_LISTED = 100


class _Terms(NamedTuple):
    """How a pair is judged on one campaign's trials."""

    standing: Standing
    margin: float
    confidence: float
    departs: bool = False


@dataclass
class PairRatio:
    """A pair's second model over its first. `ratio` and `latency_ratio` are per MAC."""

    rig: str
    outcome: str
    task: str
    standard: str
    depthwise: str
    standing: Standing
    margin: float
    confidence: float
    departs: bool  # its margin or confidence is not the one that was frozen for these trials
    verdict: Verdict = "not_measured"
    repetitions: int = 0
    mac_ratio: float | None = None
    ratio: float | None = None
    ratio_ci: Interval | None = None
    # For energy: ratio = latency_ratio × power_ratio.
    latency_ratio: float | None = None
    latency_ratio_ci: Interval | None = None
    power_ratio: float | None = None
    power_ratio_ci: Interval | None = None
    below_detection: bool = False  # some of its net energies are at or below the meter's limit

    @property
    def precision(self) -> str:
        return "int8"


def judge(interval: Interval | None, margin: float) -> Verdict:
    if interval is not None:
        low, high = interval
        if low > 1 + margin or high < 1 - margin:
            return "different"
        if low >= 1 - margin and high <= 1 + margin:
            return "equivalent"
    return "inconclusive"


def pair_ratios(evidence: Evidence, strata: list[Stratum]) -> list[PairRatio]:
    """Each pair's ratio. Campaigns pool only on equal terms, so hindsight is never a plan."""
    results = []
    for stratum in (each for each in strata if each.precision == "int8" and evidence.pairs):
        by_repetition = _by_repetition(evidence.trials, stratum)
        for pair in evidence.pairs:
            campaigns = defaultdict(list)
            for source in evidence.sources:
                if source.rig == stratum.rig:
                    campaigns[_terms(pair, source, evidence)].append(source.name)
            ratios = [
                _ratio(stratum, pair, terms, by_repetition, names)
                for terms, names in campaigns.items()
            ]
            results += [ratio for ratio in ratios if ratio.repetitions] or ratios[:1]
    return results


def _terms(pair: Pair, source: PooledCampaign, evidence: Evidence) -> _Terms:
    used, frozen = evidence.settings, source.frozen_settings
    for listed in source.campaign.manifest.pairs:
        if frozen and (listed.standard, listed.depthwise) == (pair.standard, pair.depthwise):
            own = used if evidence.departures else frozen
            departs = (own.margin, own.confidence) != (frozen.margin, frozen.confidence)
            standing: Standing = "primary" if listed.primary else "prespecified"
            return _Terms(standing, own.margin, own.confidence, departs)
    return _Terms("exploratory", used.margin, used.confidence)


def _by_repetition(trials: pd.DataFrame, stratum: Stratum) -> dict[str, pd.DataFrame]:
    """For each model, its mean logs in each repetition of each campaign."""
    own = trials[(trials["rig"] == stratum.rig) & (trials["precision"] == "int8")]
    logs = pd.DataFrame(
        {
            "value": np.log(own[stratum.outcome]),
            "latency": np.log(own["latency_s"]),
            "below_detection": own["below_detection"].astype(float),
        }
    )
    means = logs.groupby([own["model"], own["campaign"], own["repetition"]]).mean()
    return {model: rows.droplevel("model") for model, rows in means.groupby("model")}


def _ratio(
    stratum: Stratum,
    pair: Pair,
    terms: _Terms,
    by_repetition: dict[str, pd.DataFrame],
    campaigns: list[str],
) -> PairRatio:
    result = PairRatio(
        stratum.rig, stratum.outcome, pair.task, pair.standard, pair.depthwise, *terms
    )
    if not {pair.standard, pair.depthwise} <= by_repetition.keys():
        return result
    standard, depthwise = (
        rows[rows.index.isin(campaigns, level="campaign")]
        for rows in (by_repetition[pair.standard], by_repetition[pair.depthwise])
    )
    if stratum.outcome == "energy_j":
        result.below_detection = bool(pd.concat([standard, depthwise])["below_detection"].any())
    shared = standard["value"].dropna().index.intersection(depthwise["value"].dropna().index)
    if shared.empty:
        return result
    standard, depthwise = standard.loc[shared], depthwise.loc[shared]
    macs = stratum.rows.set_index("model")["macs"]
    result.repetitions = len(shared)
    result.mac_ratio = float(macs[pair.depthwise] / macs[pair.standard])

    estimate = partial(geometric_mean, confidence=terms.confidence)
    value, latency = (depthwise[key] - standard[key] for key in ("value", "latency"))
    result.ratio, result.ratio_ci = estimate(value - np.log(result.mac_ratio))
    result.verdict = judge(result.ratio_ci, terms.margin)
    if stratum.outcome != "latency_s":
        result.latency_ratio, result.latency_ratio_ci = estimate(latency - np.log(result.mac_ratio))
        result.power_ratio, result.power_ratio_ci = estimate(value - latency)
    return result


@dataclass(frozen=True)
class NearPairs:
    """Models of different families with nearly equal MACs, found after measuring and not tested.

    A pair's `ratio` is the dearer model's outcome per MAC over the cheaper one's.
    """

    rig: str
    precision: str
    outcome: str
    pairs: int
    beyond_margin: int
    median_ratio: float
    largest_ratio: float
    closest: pd.DataFrame = field(repr=False)  # dearer, cheaper, mac_difference, ratio
    standing: str = "exploratory"


def near_pairs(strata: list[Stratum], settings: AnalysisSettings) -> list[NearPairs]:
    found = []
    for each in strata:
        tasks = (_of_one_task(rows, settings) for _, rows in each.rows.groupby("task"))
        pairs = pd.concat(tasks, ignore_index=True)
        if len(pairs):
            found.append(
                NearPairs(
                    rig=each.rig,
                    precision=each.precision,
                    outcome=each.outcome,
                    pairs=len(pairs),
                    beyond_margin=int((pairs["ratio"] > 1 + settings.margin).sum()),
                    median_ratio=float(pairs["ratio"].median()),
                    largest_ratio=float(pairs["ratio"].max()),
                    closest=pairs.nsmallest(MAX_LISTED, "mac_difference").reset_index(drop=True),
                )
            )
    return found


def _of_one_task(rows: pd.DataFrame, settings: AnalysisSettings) -> pd.DataFrame:
    rows = rows.sort_values(["macs", "model"])
    macs, family = rows["macs"].to_numpy(float), pd.factorize(rows["family"])[0]
    partners = []
    for small in range(len(rows)):
        close = mac_difference(macs[small:], macs[small]) < settings.pair_mac_difference
        partners.append(small + np.flatnonzero(close & (family[small:] != family[small])))
    one, other = np.repeat(range(len(rows)), list(map(len, partners))), np.concatenate(partners)
    per_mac, model = rows["log_value"].to_numpy() - np.log(macs), rows["model"].to_numpy()
    gap = per_mac[one] - per_mac[other]
    return pd.DataFrame(
        {
            "dearer": pd.Categorical.from_codes(np.where(gap > 0, one, other), model),
            "cheaper": pd.Categorical.from_codes(np.where(gap > 0, other, one), model),
            "mac_difference": mac_difference(macs[one], macs[other]),
            "ratio": np.exp(np.abs(gap)),
        }
    )
