"""The study's models on boards that it has not measured: its pairs, and why they differ.

Estimates are a cost model's figures. They enter no fit and no test. Where the study has trials on
a board, those replace the estimates, which are then kept only to show how far they missed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from opjoule.analysis.evidence import Evidence
from opjoule.common.tables import read_own_table
from opjoule.records.campaign import Manifest

MODELS, LAYERS, PAIRS = "estimates.csv", "estimates/layers.csv", "estimates/pairs.csv"
OUTCOMES = ("gross_energy_j", "latency_s")
# Each layer belongs to one of these parts, in which two different networks can be compared.
PARTS = ("first layer", "depthwise", "1×1 convolutions", "other convolutions", "dense", "no MACs")
_FILE = ["board", "model", "precision"]
# A rig that departs from its preset in one of these is not the board that was estimated.
_BUILD = {"threads", "frequency_hz", "arena_in", "weights_in"}


@dataclass(frozen=True)
class EstimateTables:
    """What the `estimate` stage wrote."""

    models: pd.DataFrame  # a row for each file and board
    layers: pd.DataFrame  # the layers of each pair's models, on the boards whose cycles are counted
    pairs: pd.DataFrame  # a row for each pair, board and outcome


@dataclass(frozen=True)
class PairEstimate:
    """The depthwise model's cost over the standard one's, both in INT8."""

    board: str
    task: str
    standard: str
    depthwise: str
    primary: bool
    outcome: str
    basis: str  # the cost model's, or else `measured` or `simulated`
    mac_ratio: float
    ratio: float
    ratio_ci: tuple[float, float] | None  # an estimate's 90% interval
    extrapolated: bool  # an estimate rests on sizes or work unlike those measured or emulated
    estimated_ratio: float  # the same as `ratio`, until trials replace that


@dataclass(frozen=True)
class Gap:
    """Where a pair's counted time goes on one microcontroller."""

    board: str
    standard: str
    depthwise: str
    parts: pd.DataFrame  # by part: `macs`, `latency_s` and `stall_s`, each for both models
    first_channels: tuple[int, int]  # that the first layer writes, in each model

    def growth(self, column: str = "latency_s") -> pd.Series:
        """By part, the depthwise model's figure less the standard one's."""
        return self.parts[column]["depthwise"] - self.parts[column]["standard"]


@dataclass(frozen=True)
class Miss:
    """How far the estimates on one board were from its trials."""

    board: str
    precision: str
    outcome: str
    n_models: int
    median_error: float
    worst_error: float
    scale: float  # the geometric mean of trials over estimates
    scaled_error: float  # the median that is left once the estimates are multiplied by `scale`


@dataclass(frozen=True)
class Estimates:
    models: pd.DataFrame
    layers: pd.DataFrame
    pairs: list[PairEstimate]
    gaps: list[Gap]  # of the primary pairs
    misses: list[Miss]


def read_estimates(reports: Path) -> EstimateTables | None:
    """None where the study has no `boards`, or has not run that stage."""
    if not all((reports / name).exists() for name in (MODELS, LAYERS, PAIRS)):
        return None
    tables = EstimateTables(*(read_own_table(reports / name) for name in (MODELS, LAYERS, PAIRS)))
    return None if tables.models.empty else tables


def find_estimates(tables: EstimateTables, evidence: Evidence) -> Estimates:
    trials = _trials(evidence)
    pairs = [_pair(row, trials, evidence.simulated) for row in tables.pairs.to_dict("records")]
    primary = dict.fromkeys((p.board, p.standard, p.depthwise) for p in pairs if p.primary)
    gaps = [_gap(tables.layers, *key) for key in primary if key[0] in set(tables.layers["board"])]
    models = with_trials(tables.models, evidence)
    return Estimates(models, tables.layers, pairs, gaps, list(_misses(models, trials)))


def with_trials(models: pd.DataFrame, evidence: Evidence) -> pd.DataFrame:
    """The table in which a measured file has its trials' figures, and nothing of its estimates'.

    The columns `estimated_*` stay as they are. So a rig with no meter leaves no energy.
    """
    trials = _trials(evidence).reindex(pd.MultiIndex.from_frame(models[_FILE]))
    measured, models = trials.notna().any(axis="columns").to_numpy(), models.copy()
    models.loc[measured, "basis"] = "simulated" if evidence.simulated else "measured"
    models.loc[measured, list(OUTCOMES)] = trials[measured].to_numpy()
    return models


def _trials(evidence: Evidence) -> pd.DataFrame:
    """The OUTCOMES of each file, by board. Of several rigs of one board, the first counts."""
    rigs: dict[str, str] = {}
    for rig, manifests in evidence.manifests.items():
        if _is_as_estimated(manifests[-1]):
            rigs.setdefault(manifests[-1].rig.removeprefix("sim-"), rig)
    boards = {rig: board for board, rig in rigs.items()}
    values: dict[tuple[str, ...], dict[str, float]] = {}
    for outcome in () if evidence.trials.empty else OUTCOMES:
        for row in evidence.values(outcome).to_dict("records"):
            if row["rig"] in boards and row["role"] != "user":
                file = boards[row["rig"]], row["model"], row["precision"]
                values.setdefault(file, {})[outcome] = np.exp(row["log_value"])
    index = pd.MultiIndex.from_tuples(list(values), names=_FILE)
    return pd.DataFrame(list(values.values()), index, list(OUTCOMES), float)


def _is_as_estimated(manifest: Manifest) -> bool:
    plain_kernels = "ansi" in str(manifest.identity.get("kernels", "")).lower()
    return not plain_kernels and not _BUILD & manifest.departures.keys()


def _pair(row: dict[Any, Any], trials: pd.DataFrame, simulated: bool) -> PairEstimate:
    low, high = row.pop("ratio_low"), row.pop("ratio_high")
    row |= {"estimated_ratio": row["ratio"], "ratio_ci": None if pd.isna(low) else (low, high)}
    standard, depthwise = (
        trials[row["outcome"]].get((row["board"], row[side], "int8"), np.nan)
        for side in ("standard", "depthwise")
    )
    if not np.isnan(ratio := depthwise / standard):
        basis = "simulated" if simulated else "measured"
        row |= {"ratio": float(ratio), "ratio_ci": None, "basis": basis, "extrapolated": False}
    return PairEstimate(**row)


def _gap(layers: pd.DataFrame, board: str, standard: str, depthwise: str) -> Gap:
    sides = {standard: "standard", depthwise: "depthwise"}
    own = layers[(layers["board"] == board) & layers["model"].isin(sides)]
    own = own.assign(side=own["model"].map(sides))
    parts = own.groupby(["part", "side"])[["macs", "latency_s", "stall_s"]].sum()
    parts = parts.unstack(fill_value=0).reindex(PARTS).dropna()
    first = own[own["part"] == PARTS[0]].set_index("side")["channels"]
    channels = int(first.get("standard", 0)), int(first.get("depthwise", 0))
    return Gap(board, standard, depthwise, parts, channels)


def _misses(models: pd.DataFrame, trials: pd.DataFrame) -> Iterator[Miss]:
    estimated = models.set_index(_FILE)
    for outcome in OUTCOMES:
        ratios = (
            estimated[f"estimated_{outcome}"] / trials[outcome].reindex(estimated.index)
        ).dropna()
        for (board, precision), own in ratios.groupby(["board", "precision"]):
            errors, scale = (own - 1).abs(), float(np.exp(-np.log(own).mean()))
            scaled = float((own * scale - 1).abs().median())
            typical, worst = float(errors.median()), float(errors.max())
            yield Miss(board, precision, outcome, len(own), typical, worst, scale, scaled)
