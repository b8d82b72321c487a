"""The measurements that the analysis works on, and how a model's trials become one value.

That value is the mean of their logarithms, once each campaign's common shift is taken out. A warmer
day or another supply moves every model alike. Left in, that would pass for noise between trials,
or, where a top-up measures only some models, for a difference between models.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from opjoule.analysis.settings import AnalysisSettings
from opjoule.records.campaign import Campaign, Manifest
from opjoule.records.freeze import Freeze, Pair

PREDICTORS = (
    "macs",
    "flops",
    "bops",
    "parameters",
    "parameter_bytes",
    "input_bytes",
    "output_bytes",
    "file_bytes",
    "activation_bytes",
    "intermediate_bytes",
    "byte_access_proxy",
    "arithmetic_intensity",
    "peak_live_bytes",
)
UNIT = ["rig", "precision", "model"]  # what counts once, however often it was measured
DESCRIPTION = ["family", "architecture", "task", "role"]
AIDS = ("calibration", "layer")  # roles of graphs that are measured, but are not under study
_STEADY_LOG_SD = 0.5  # a model whose trials scatter more has a stray one, and shows no shift


@dataclass(frozen=True)
class LeftOut:
    """Rows of a table or a register that enter no answer."""

    source: str
    what: str
    rows: int
    reason: str


@dataclass(frozen=True)
class PooledCampaign:
    """A campaign, with the label of the rig that it is pooled under."""

    name: str
    rig: str
    campaign: Campaign

    @property
    def frozen_settings(self) -> AnalysisSettings | None:
        """The analysis settings that were fixed before its trials ran, if it had a freeze."""
        manifest = self.campaign.manifest
        if not manifest.freeze_id:
            return None
        return AnalysisSettings.parse(manifest.analysis, f"the analysis settings of {self.name}")


@dataclass(frozen=True)
class Departure:
    """An analysis setting that is not the one that was frozen for some of the trials."""

    setting: str
    frozen: str | float
    used: str | float


@dataclass(frozen=True)
class Evidence:
    """Trials and their models, either measured or simulated and never both.

    `models` has a row per UNIT, with DESCRIPTION and the predictors. `trials` has a row per
    trial that counts: UNIT, the OUTCOMES (each positive or missing) and `below_detection`, and
    from campaigns also `campaign` and `repetition`. An optional `not_positive` is true where the
    net energy is missing because it read zero or less.
    """

    models: pd.DataFrame
    trials: pd.DataFrame
    simulated: bool = False
    settings: AnalysisSettings = field(default_factory=AnalysisSettings)
    predictors: tuple[str, ...] = PREDICTORS
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # the notes that bear on every answer
    # From campaigns.
    sources: list[PooledCampaign] = field(default_factory=list)
    freeze: Freeze | None = None
    pairs: list[Pair] = field(default_factory=list)
    operators: pd.DataFrame = field(default_factory=pd.DataFrame)
    corpus: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row per artifact of the study
    # The trials of the same graphs with other `weights`, by model. They enter no fit.
    retrained: pd.DataFrame = field(default_factory=pd.DataFrame)
    departures: list[Departure] = field(default_factory=list)
    # From tables.
    tables: dict[str, str] = field(default_factory=dict)  # file name -> SHA-256
    credit: str = ""
    rig_names: dict[str, str] = field(default_factory=dict)  # for readers, where a rig has one
    rig_credits: dict[str, str] = field(default_factory=dict)  # where `credit` names too many
    _reduced: dict[str, pd.DataFrame] = field(default_factory=dict, init=False, repr=False)

    @property
    def manifests(self) -> dict[str, list[Manifest]]:
        """Each rig's campaigns' manifests, oldest first."""
        rigs = by_rig(self.sources).items()
        return {rig: [each.campaign.manifest for each in own] for rig, own in rigs}

    def values(self, outcome: str) -> pd.DataFrame:
        """A row per UNIT that has the outcome, with the mean of its trials' logs."""
        reduced = self.reduced(outcome)
        return reduced[reduced["trials"] > 0].reset_index(drop=True)

    def undetected(self) -> pd.DataFrame:
        """A row per UNIT that was metered, but whose net energy was never above zero."""
        return self.reduced("energy_j").query("trials == 0 and below_detection > 0")

    def reduced(self, outcome: str) -> pd.DataFrame:
        """A row per UNIT that has trials, even if none gave the outcome."""
        if outcome not in self._reduced:
            values = reduce_trials(without_shifts(self.trials, outcome), outcome, UNIT)
            self._reduced[outcome] = values.merge(self.models, on=UNIT)
        return self._reduced[outcome].copy()


def by_rig(sources: list[PooledCampaign]) -> dict[str, list[PooledCampaign]]:
    rigs: dict[str, list[PooledCampaign]] = {}
    for source in sources:
        rigs.setdefault(source.rig, []).append(source)
    return rigs


def reduce_trials(trials: pd.DataFrame, outcome: str, keys: Sequence[str]) -> pd.DataFrame:
    """A row for each combination of `keys` among the valid `trials`.

    `log_value`, `log_sd` and `trials` describe the readings above zero. Net energy is a difference,
    so noise can swamp it: `below_detection` counts its readings at or below the meter's limit, and
    `not_positive` those that have no logarithm. A value that lost such readings reads high.
    """
    values, net = trials[outcome].astype(float), outcome == "energy_j"
    marks = trials.reindex(columns=["below_detection", "not_positive"]).eq(True)
    readings = trials[list(keys)].assign(
        log=np.log(values.where(values > 0)),
        faint=marks["below_detection"] & net,
        lost=(marks["not_positive"] | (values <= 0)) & net,
    )
    return readings.groupby(list(keys), as_index=False).agg(
        log_value=("log", "mean"),
        log_sd=("log", "std"),
        trials=("log", "count"),
        below_detection=("faint", "sum"),
        not_positive=("lost", "sum"),
    )


def clear_of_noise(reduced: pd.DataFrame) -> pd.DataFrame:
    """The rows whose every reading stands above the noise. Costs are learned from these alone."""
    faint = reduced["below_detection"] + reduced["not_positive"]
    return reduced[(reduced["trials"] > 0) & (faint == 0)]


def logs_by(trials: pd.DataFrame, outcome: str, group: str = "campaign") -> pd.DataFrame:
    """One rig's log values: a row per precision and model, and a column per `group`.

    The group with most models comes first, and among equals the oldest.
    """
    cells = clear_of_noise(reduce_trials(trials, outcome, [group, "precision", "model"]))
    cells = cells[~(cells["log_sd"] > _STEADY_LOG_SD)]
    logs = cells.pivot(index=["precision", "model"], columns=group, values="log_value")
    logs = logs.reindex(columns=trials[group].unique())
    return logs[logs.count().sort_values(ascending=False, kind="stable").index]


def shifts_between(logs: pd.DataFrame) -> dict[str, pd.Series]:
    """Each later column of `logs_by` less those before it, on the models that they share.

    The earlier ones are first brought to the level of the very first.
    """
    levelled, ratios = logs.iloc[:, :1].copy(), {}
    for name in logs.columns[1:]:
        ratios[name] = shared = (logs[name] - levelled.mean(axis="columns")).dropna()
        levelled[name] = logs[name] - (shared.mean() if len(shared) else 0)
    return ratios


def without_shifts(trials: pd.DataFrame, outcome: str) -> pd.DataFrame:
    """The trials of each rig, brought to the mean level of its campaigns."""
    if "campaign" not in trials or trials["campaign"].nunique() == trials["rig"].nunique():
        return trials
    shifts = {
        name: shared.mean()
        for _, own in trials.groupby("rig")
        for name, shared in shifts_between(logs_by(own, outcome)).items()
    }
    shift = trials["campaign"].map(shifts).astype(float).fillna(0)
    shift -= shift.groupby(trials["rig"]).transform("mean")
    return trials.assign(**{outcome: trials[outcome] / np.exp(shift)})
