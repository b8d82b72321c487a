"""What one campaign found for each of its models, and for each layer that it measured alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from opjoule.analysis.evidence import reduce_trials
from opjoule.records.campaign import LAYER, NEVER_LOADED, Campaign

_KEY = ["model", "precision"]
_OUTCOMES = ("latency_s", "mean_latency_s", "energy_j", "gross_energy_j")
Row = dict[str, Any]


@dataclass(frozen=True)
class MeasuredLayer:
    """Its figures are for one inference of its model, and None if it was not measured."""

    step: int
    name: str | None
    operator: str
    macs: int
    alone_latency_s: float | None  # as measured, with a call and an input's copy of its own
    latency_s: float | None  # without those
    energy_j: float | None  # net, and without those
    below_detection: bool


@dataclass(frozen=True)
class Measured:
    """Each figure is the geometric mean of the valid trials, and None where there is none."""

    model: str
    precision: str
    family: str
    role: str
    macs: int
    trials: int
    latency_s: float | None
    mean_latency_s: float | None
    energy_j: float | None  # net; the plain mean if it is below detection
    gross_energy_j: float | None
    below_detection: bool
    delegated_share: float | None
    arena_bytes: int | None
    reason: str | None  # why it does not run on this rig
    rig: str
    latency_method: str
    simulated: bool
    boundary: str | None
    campaign: str
    layers: list[MeasuredLayer] | None = None
    # The measured layers together, with the one call and copy that the whole model pays too.
    layers_latency_s: float | None = None
    layers_energy_j: float | None = None


def measured_models(campaign: Campaign) -> list[Measured]:
    manifest, rows = campaign.manifest, _reduced(campaign)
    layers = {
        (row["layer_of"], row["precision"], row["layer_step"]): row
        for row in rows
        if row["role"] == LAYER and row["layer_of"]
    }
    cut = {(model, precision) for model, precision, _ in layers}
    empty_calls = [row for row in rows if row["role"] == LAYER and not row["layer_of"]]
    results = []
    for row in (row for row in rows if row["role"] != LAYER):
        own = {name: row[name] for name in Measured.__annotations__ if name in row}
        if (row["model"], row["precision"]) in cut:
            own |= _by_layer(row, campaign.operators, layers, empty_calls)
        results.append(
            Measured(
                **own,
                rig=manifest.rig,
                latency_method=manifest.latency_method,
                simulated=manifest.simulated,
                boundary=manifest.boundary,
                campaign=str(campaign.folder),
            )
        )
    return results


def is_complete(results: Sequence[Measured]) -> bool:
    """A frozen model that a rig cannot run is a result, and a user's own is a gap."""
    lacking = [each for each in results if not each.trials]
    gaps = (each.role == "user" or each.reason in (None, NEVER_LOADED) for each in lacking)
    return len(lacking) < len(results) and not any(gaps)


def _reduced(campaign: Campaign) -> list[Row]:
    """A row for each condition, in plain Python values."""
    valid = campaign.trials[campaign.trials["status"] == "ok"]
    groups = valid.groupby(_KEY)
    table = campaign.models.set_index(_KEY)
    for outcome in _OUTCOMES:
        reduced = reduce_trials(valid, outcome, _KEY).set_index(_KEY)
        faint = reduced["below_detection"] + reduced["not_positive"] > 0
        table[outcome] = np.exp(reduced["log_value"]).mask(faint, groups[outcome].mean())
        if outcome == "energy_j":
            table["below_detection"] = faint.reindex(table.index, fill_value=False)
    table["trials"] = groups.size().reindex(table.index, fill_value=0)
    table["delegated_share"] = groups["delegated_share"].first()
    suitability = campaign.suitability.drop_duplicates(_KEY).set_index(_KEY)
    table["reason"] = suitability["reason"]
    table["arena_bytes"] = suitability["arena_bytes"].astype("Int64")
    table = table.reset_index().astype(object)
    rows: list[Row] = table.where(table.notna(), None).to_dict("records")
    return rows


def _overhead(row: Row, outcome: str, empty_calls: list[Row]) -> float:
    """What a call with this row's inputs costs, by their bytes and their number."""
    known = [call for call in empty_calls if call[outcome] is not None]
    single = sorted((c["input_bytes"], c[outcome]) for c in known if c["layer_inputs"] == 1)
    sizes_bytes, costs = np.transpose(single or [(0, 0.0)])
    further = next((c[outcome] - costs[0] for c in known if c["layer_inputs"] == 2), 0.0)
    inputs = row["layer_inputs"] or 1
    return float(np.interp(row["input_bytes"], sizes_bytes, costs) + (inputs - 1) * further)


def _by_layer(
    whole: Row, operators: pd.DataFrame, layers: dict[Any, Row], empty_calls: list[Row]
) -> Row:
    def inside(row: Row | None, outcome: str, repeats: int) -> float | None:
        if row is None or row[outcome] is None:
            return None
        return repeats * max(float(row[outcome]) - _overhead(row, outcome, empty_calls), 0.0)

    model, precision = whole["model"], whole["precision"]
    steps = operators[(operators["model"] == model) & (operators["precision"] == precision)]
    found = []
    for step in steps.to_dict("records"):
        row = layers.get((model, precision, step["step"]))
        alone_s = row["latency_s"] if row else None
        found.append(
            MeasuredLayer(
                step=step["step"],
                name=row["layer_name"] if row else None,
                operator=step["operator"],
                macs=step["macs"],
                alone_latency_s=alone_s and alone_s * step["repeats"],
                latency_s=inside(row, "latency_s", step["repeats"]),
                energy_j=inside(row, "energy_j", step["repeats"]),
                below_detection=bool(row and row["below_detection"]),
            )
        )
    result: Row = {"layers": found}
    for outcome in ("latency_s", "energy_j"):
        if parts := [part for layer in found if (part := getattr(layer, outcome)) is not None]:
            result[f"layers_{outcome}"] = sum(parts) + _overhead(whole, outcome, empty_calls)
    return result
