"""The study's models on boards that it has not measured.

Estimates are a cost model's figures. They enter no fit and no test. Where the study has trials on
a board, those replace the estimates, which are then kept only to show how far they missed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from opjoule.analysis.evidence import Evidence
from opjoule.common.tables import read_own_table

MODELS, LAYERS, PAIRS = "estimates.csv", "estimates/layers.csv", "estimates/pairs.csv"
OUTCOMES = ["gross_energy_j", "latency_s"]
TRIED = ("measured", "simulated")  # the bases that are trials
# Each layer belongs to one of these parts, in which two different networks can be compared.
PARTS = ("first layer", "depthwise", "1×1 convolutions", "other convolutions", "dense", "no MACs")
_FILE = ["board", "model", "precision"]
# A rig that departs from its preset in one of these is not the board that was estimated.
_BUILD = {"threads", "frequency_hz", "arena_in", "weights_in"}


@dataclass(frozen=True)
class EstimateTables:
    models: pd.DataFrame  # a row for each file and board
    layers: pd.DataFrame  # of the pairs' INT8 files, on the boards whose cycles are counted
    pairs: pd.DataFrame  # depthwise over standard in INT8, for each pair, board and outcome
    misses: pd.DataFrame = field(default_factory=pd.DataFrame)  # of the boards that have trials


def read_estimates(reports: Path) -> EstimateTables | None:
    """What the `estimate` stage wrote, or None where the study has no `boards`."""
    tables = EstimateTables(*(read_own_table(reports / name) for name in (MODELS, LAYERS, PAIRS)))
    return None if tables.models.empty else tables


def find_estimates(tables: EstimateTables, evidence: Evidence) -> EstimateTables:
    models = with_trials(tables.models, evidence)
    tried = models[models["basis"].isin(TRIED)]
    int8 = tried[tried["precision"] == "int8"].set_index(["board", "model"]).to_dict("index")
    pairs = []
    for pair in tables.pairs.assign(estimated_ratio=tables.pairs["ratio"]).to_dict("records"):
        first, second = (int8.get((pair["board"], pair[key])) for key in ("standard", "depthwise"))
        if first and second:
            pair |= {
                "basis": first["basis"],
                "ratio": second[pair["outcome"]] / first[pair["outcome"]],
            }
            pair |= {"ratio_low": np.nan, "ratio_high": np.nan, "extrapolated": False}
        if pd.notna(pair["ratio"]):
            pairs.append(pair)
    misses = pd.DataFrame(_misses(tried))
    return replace(tables, models=models, pairs=pd.DataFrame(pairs), misses=misses)


def with_trials(models: pd.DataFrame, evidence: Evidence) -> pd.DataFrame:
    """The table in which a measured file has its trials' figures alone: with no meter, no energy.

    The columns `estimated_*` stay. Of several rigs of one board, the first counts.
    """
    models, boards = models.astype({"basis": object}), set(models["board"])
    for rig, (*_, manifest) in evidence.manifests.items():
        board = manifest.rig.removeprefix("sim-")
        plain_kernels = "ansi" in str(manifest.identity.get("kernels"))
        if board not in boards or plain_kernels or _BUILD & manifest.departures.keys():
            continue
        boards.remove(board)
        files, logs = pd.MultiIndex.from_frame(models[_FILE]), pd.DataFrame(index=models.index)
        for outcome in OUTCOMES:
            values = evidence.values(outcome)
            own = values[(values["rig"] == rig) & (values["role"] != "user")].assign(board=board)
            logs[outcome] = own.set_index(_FILE)["log_value"].reindex(files).to_numpy(float)
        measured = logs.notna().any(axis="columns")
        models.loc[measured, "basis"] = TRIED[evidence.simulated]
        models.loc[measured, OUTCOMES] = np.exp(logs[measured])
    return models


def _misses(tried: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """`scale` is the geometric mean of trials over estimates."""
    for (board, basis, precision), own in tried.groupby(["board", "basis", "precision"]):
        for outcome in OUTCOMES:
            if len(ratios := (own[f"estimated_{outcome}"] / own[outcome]).dropna()):
                scale = np.exp(-np.log(ratios).mean())
                yield {
                    **{"board": board, "basis": basis, "precision": precision, "outcome": outcome},
                    "n_models": len(ratios),
                    "median_error": (ratios - 1).abs().median(),
                    "worst_error": (ratios - 1).abs().max(),
                    "scale": scale,
                    "scaled_error": (ratios * scale - 1).abs().median(),
                }
