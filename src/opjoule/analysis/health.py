"""Whether a rig's campaigns can be trusted: losses, drift, heat, and how well results repeat."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from opjoule.analysis.evidence import (
    Evidence,
    PooledCampaign,
    by_rig,
    logs_by,
    shifts_between,
    without_shifts,
)
from opjoule.analysis.statistics import Interval, geometric_mean, relative_errors, spearman
from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.common.units import OUTCOMES

_log = logging.getLogger(__name__)

Kind = Literal["campaign", "top_up", "weights"]
# A replicate's kind, the campaigns that it is set against, its logs, and its log ratios to them.
_Compared = tuple[Kind, list[str], pd.Series, pd.Series]


@dataclass(frozen=True)
class SampleTrace:
    """The valid trial of median net power, which is a rule and so cannot flatter."""

    trial: pd.Series  # its row of the register
    samples: pd.DataFrame


@dataclass(frozen=True)
class Health:
    rig: str
    outcome: str  # the one whose drift is followed
    trials: int
    invalid: dict[str, int]  # by reason
    below_detection: int | None  # None with no detection limit
    detection_limit_w: float | None  # the highest of its campaigns'
    undeployed: int
    order_spearman: float | None  # between a trial's place in time and its deviation
    temperature_spearman: float | None
    # Every trial in the order run, with `log_deviation` from its model's mean where it is valid.
    register: pd.DataFrame = field(repr=False)
    trace: SampleTrace | None = field(default=None, repr=False)


def check_health(evidence: Evidence) -> list[Health]:
    rigs = sorted(by_rig(evidence.sources).items())
    return [_check(rig, own) for rig, own in rigs if any(len(s.campaign.trials) for s in own)]


def _check(rig: str, sources: list[PooledCampaign]) -> Health:
    campaigns = [source.campaign for source in sources if len(source.campaign.trials)]
    register = pd.concat([each.trials.assign(campaign=each.id) for each in campaigns])
    register = register.reset_index(drop=True).astype({"temperature_c": float})
    valid = register["status"] == "ok"
    outcome = next((name for name in OUTCOMES if register[name].notna().any()), "latency_s")
    values = register[outcome].astype(float)
    logs = np.log(values.where(valid & (values > 0)))
    repeats = logs.groupby([register[key] for key in ("campaign", "model", "precision")])
    deviation = (logs - repeats.transform("mean")).where(repeats.transform("count") > 1)
    register = register.assign(valid=valid, log_deviation=deviation, place=register.index + 1)
    limits = [each.detection_limit_w for each in campaigns if each.detection_limit_w is not None]

    def drift_with(column: str) -> float | None:
        both = register[[column, "log_deviation"]].dropna().to_numpy(float)
        return spearman(both[:, 0], both[:, 1])

    return Health(
        rig=rig,
        outcome=outcome,
        trials=len(register),
        invalid=dict(Counter(register["reason"][~valid].fillna("no reason given")).most_common()),
        below_detection=int((register["below_detection"] & valid).sum()) if limits else None,
        detection_limit_w=max(limits, default=None),
        undeployed=len(undeployed(sources)),
        order_spearman=drift_with("place"),
        temperature_spearman=drift_with("temperature_c"),
        register=register,
        trace=_sample_trace(register[valid], sources),
    )


def _sample_trace(trials: pd.DataFrame, sources: list[PooledCampaign]) -> SampleTrace | None:
    traced = trials.dropna(subset=["trace", "net_power_w"])
    if traced.empty:
        return None
    trial = traced.sort_values("net_power_w", kind="stable").iloc[len(traced) // 2]
    source = next(each for each in sources if each.name == trial["campaign"])
    try:
        return SampleTrace(trial, source.campaign.read_trace(trial["trace"]))
    except OpjouleError as error:  # the register holds all that the answers need
        _log.warning("No sample trace is drawn for %s. %s", source.rig, error)
        return None


def undeployed(sources: list[PooledCampaign]) -> pd.DataFrame:
    """The models that did not run on a rig at their latest attempt, with the reason."""
    columns = ["rig", "model", "precision", "reason", "detail"]
    attempts = [source.campaign.suitability.assign(rig=source.rig) for source in sources]
    if not attempts:
        return pd.DataFrame(columns=columns)
    latest = pd.concat(attempts).drop_duplicates(columns[:3], keep="last")
    return latest.loc[~latest["deployed"].astype(bool), columns]


@dataclass(frozen=True)
class Replicate:
    """One campaign, or one other set of weights, over the rest, on the files that they share."""

    rig: str
    outcome: str
    kind: Kind
    name: str
    against: list[str]  # campaigns
    n_models: int  # counting each precision
    shift: float  # the geometric mean of the ratios
    shift_ci: Interval | None
    # How far the ratios lie from that shift, which is how far a comparison of models would move.
    median_disagreement: float | None
    p90_disagreement: float | None
    spearman: float | None
    rows: pd.DataFrame = field(repr=False)  # precision, model, log_value and log_ratio


def compare_replicates(evidence: Evidence) -> list[Replicate]:
    """Each campaign, top-up and retraining against the rest, by outcome and then by rig."""
    if not evidence.sources:
        return []
    return [
        _replicate(rig, outcome, found, evidence.settings.confidence)
        for outcome in OUTCOMES
        for rig, trials in evidence.trials.dropna(subset=outcome).groupby("rig")
        for compare in (_campaigns, _weights)
        for found in compare(evidence, outcome, trials)
    ]


def unbridged(evidence: Evidence) -> list[Notice]:
    """A warning for each campaign whose level cannot be tied to its rig's other campaigns."""
    if not evidence.sources:
        return []
    return [
        Notice(
            "unbridged",
            f"{name} shares no model with the larger campaigns of {rig}, so any drift between "
            "them passes for a difference between models. Measure a few models in both.",
            campaign=name,
        )
        for rig, trials in evidence.trials.groupby("rig")
        if trials["campaign"].nunique() > 1
        for name, shared in shifts_between(logs_by(trials, "latency_s")).items()
        if shared.empty
    ]


def _campaigns(evidence: Evidence, outcome: str, trials: pd.DataFrame) -> Iterator[_Compared]:
    top_ups = {each.name for each in evidence.sources if each.campaign.manifest.extends}
    logs = logs_by(trials, outcome)
    for place, (name, ratios) in enumerate(shifts_between(logs).items(), 1):
        if len(ratios):
            kind: Kind = "top_up" if name in top_ups else "campaign"
            yield kind, list(logs.columns[:place]), logs[name], ratios


def _weights(evidence: Evidence, outcome: str, trials: pd.DataFrame) -> Iterator[_Compared]:
    if evidence.retrained.empty:
        return
    others = evidence.retrained[evidence.retrained["rig"].isin(trials["rig"])]
    own = without_shifts(trials, outcome).assign(weights="")
    logs = logs_by(pd.concat([own, others], ignore_index=True), outcome, "weights")
    for name in others["weights"].unique():
        if len(ratios := (logs[name] - logs[""]).dropna()):
            yield "weights", list(trials["campaign"].unique()), logs[name], ratios


def _replicate(rig: str, outcome: str, compared: _Compared, confidence: float) -> Replicate:
    kind, against, logs, ratios = compared
    rows = pd.DataFrame({"log_value": logs[ratios.index], "log_ratio": ratios}).reset_index()
    own, ratio = rows["log_value"].to_numpy(), ratios.to_numpy()
    shift, shift_ci = geometric_mean(ratios, confidence)
    median, p90 = np.quantile(relative_errors(ratio - ratio.mean()), [0.5, 0.9]).tolist()
    return Replicate(
        rig=rig,
        outcome=outcome,
        kind=kind,
        name=str(logs.name),
        against=against,
        n_models=len(rows),
        shift=shift,
        shift_ci=shift_ci,
        median_disagreement=median if len(rows) > 1 else None,
        p90_disagreement=p90 if len(rows) > 1 else None,
        spearman=spearman(own, own - ratio),
        rows=rows,
    )
