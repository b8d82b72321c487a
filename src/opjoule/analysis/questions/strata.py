"""A stratum is one outcome of one rig at one precision. Each is fitted apart from the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from opjoule.analysis.evidence import AIDS, UNIT, Evidence, clear_of_noise
from opjoule.analysis.mixed import NoFit
from opjoule.analysis.questions import q1_macs, q3_predictors
from opjoule.analysis.questions.trust import Trust, cost_of_trust
from opjoule.analysis.scope import Scope
from opjoule.analysis.statistics import MIN_FAMILIES_FOR_INTERVAL, Interval, geometric_mean
from opjoule.analysis.suspect_readings import why_unfit
from opjoule.common.units import OUTCOMES


@dataclass(frozen=True)
class Fits:
    """Everything that is fitted to one scope."""

    n_models: int
    n_families: int
    predictors: dict[str, q1_macs.Tracking]
    slopes: q1_macs.SplitSlopes
    held_out: dict[str, q3_predictors.HeldOut]
    memory_test: q3_predictors.MemoryTest
    additive: q3_predictors.AdditiveCosts | None

    @property
    def macs(self) -> q1_macs.Tracking:
        return self.predictors["macs"]


@dataclass(frozen=True, eq=False)
class Stratum:
    """One entry of `conditions` in analysis.json, which holds the fields that have a repr."""

    rig: str
    precision: str
    outcome: str
    n_trials: int
    technical_sd: float | None  # of one trial's log about its model's mean; the median model's
    latency_method: str | None  # "mean" or "steady"; a table does not say
    plain: Fits  # all models
    primary: Fits | None  # the replicated families, with task as a fixed effect
    anchors: list[q1_macs.AnchorCheck]
    trust: Trust
    with_calibration: q3_predictors.CalibrationGain | None  # beside the lead fits
    calibrated_slopes: q1_macs.CalibratedSlopes | None = field(repr=False)
    rows: pd.DataFrame = field(repr=False)  # its models, with their predictors and `log_value`
    unfit: NoFit | None = field(repr=False)  # each fit gives it as its reason

    @property
    def lead(self) -> Fits:
        """The fits that the answers quote."""
        return self.primary or self.plain

    def miss(self, predictor: str = "macs") -> float:
        """The left-out error of a predictor that the lead fits scored."""
        return self.lead.held_out[predictor].error

    @property
    def in_noise(self) -> bool:
        """Whether noise has biased its models' values too far for them to be compared."""
        return _in_noise(self.unfit)


def fit_strata(evidence: Evidence, outcomes: Sequence[str] = OUTCOMES) -> list[Stratum]:
    """The strata in the order of `outcomes`, then by rig, with INT8 first."""
    timed = evidence.values("latency_s")
    latency = timed[UNIT].assign(latency_s=np.exp(timed["log_value"]))
    strata = []
    for outcome in outcomes:
        rows = evidence.reduced(outcome)
        if outcome != "latency_s":
            rows = rows.merge(latency, how="left", on=UNIT)
        groups = dict(iter(rows.groupby(["rig", "precision"])))
        for rig, precision in sorted(groups, key=lambda key: (key[0], key[1] != "int8", key[1])):
            group = groups[rig, precision]
            if group["trials"][~group["role"].isin(AIDS)].any():
                strata.append(_fit_stratum(evidence, rig, precision, outcome, group))
    return strata


def _fit_stratum(
    evidence: Evidence, rig: str, precision: str, outcome: str, reduced: pd.DataFrame
) -> Stratum:
    confidence, manifests = evidence.settings.confidence, evidence.manifests.get(rig)
    unfit = why_unfit(reduced[~reduced["role"].isin(AIDS)], outcome)
    measured = reduced[(reduced["trials"] > 0) & (reduced["role"] != "layer")]
    rows = measured[measured["role"] != "calibration"].dropna(axis=1, how="all")
    rows = rows.assign(log_sd=measured["log_sd"])
    clear = clear_of_noise(measured)
    operators = evidence.operators
    if not operators.empty:
        own = operators["model"].isin(measured["model"]) & (operators["precision"] == precision)
        operators = operators[own]

    def fit(scope: Scope) -> Fits:
        names = [name for name in (*evidence.predictors, "latency_s") if name in rows]
        alone = q3_predictors.track_each(scope, names, confidence)
        return Fits(
            n_models=len(scope.rows),
            n_families=scope.rows["family"].nunique(),
            predictors=alone,
            slopes=q1_macs.split_slopes(scope, confidence),
            held_out=q3_predictors.held_out_errors(scope, alone, operators),
            memory_test=q3_predictors.compare_with_activations(scope, confidence),
            additive=q3_predictors.additive_costs(scope, confidence),
        )

    plain, primary = Scope(rows, unfit=unfit), Scope.primary(rows, unfit)
    graphs, spreads = clear[clear["role"] == "calibration"], rows["log_sd"].dropna()
    return Stratum(
        rig=rig,
        precision=precision,
        outcome=outcome,
        n_trials=int(rows["trials"].sum()),
        technical_sd=float(spreads.median()) if len(spreads) else None,
        latency_method=manifests[-1].latency_method if manifests else None,
        plain=fit(plain),
        primary=fit(primary) if primary else None,
        anchors=q1_macs.check_anchors(rows) if primary and not unfit else [],
        trust=Trust(reason=str(unfit)) if _in_noise(unfit) else cost_of_trust(rows, confidence),
        with_calibration=q3_predictors.calibration_gain(primary or plain, graphs, operators),
        calibrated_slopes=q1_macs.calibrated_slopes(Scope(clear, unfit=unfit), confidence),
        rows=rows,
        unfit=unfit,
    )


def _in_noise(unfit: NoFit | None) -> bool:
    return unfit is not None and unfit.status == "in_noise"


@dataclass(frozen=True)
class Ratio:
    """One stratum over another: a geometric mean over families, and the range over models."""

    n_models: int
    n_families: int
    ratio: float
    ratio_ci: Interval | None
    lowest: float
    highest: float


def log_ratios(numerator: Stratum, denominator: Stratum) -> pd.DataFrame:
    """The models that two strata share, each with the log of its ratio as `log_value`."""
    above = numerator.rows[["model", "log_value"]].rename(columns={"log_value": "log_numerator"})
    below = denominator.rows[["model", "family", "task", "role", "macs", "log_value"]]
    rows = below.rename(columns={"log_value": "log_denominator"}).merge(above, on="model")
    return rows.assign(log_value=rows["log_numerator"] - rows["log_denominator"])


def mean_ratio(rows: pd.DataFrame, confidence: float) -> Ratio:
    by_family = rows.groupby("family")["log_value"].mean()
    ratio, ratio_ci = geometric_mean(by_family, confidence, MIN_FAMILIES_FOR_INTERVAL)
    return Ratio(
        n_models=len(rows),
        n_families=len(by_family),
        ratio=ratio,
        ratio_ci=ratio_ci,
        lowest=np.exp(rows["log_value"].min()),
        highest=np.exp(rows["log_value"].max()),
    )
