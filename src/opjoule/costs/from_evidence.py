"""A cost model from the user's own campaigns or tables, and what they measured directly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from opjoule.analysis.evidence import Evidence
from opjoule.analysis.intervals import t_multiplier
from opjoule.analysis.reduction import clear_of_noise
from opjoule.common.errors import OpjouleError
from opjoule.costs.costs import Estimate
from opjoule.costs.fit import LEVEL, MIN_FAMILIES
from opjoule.costs.learn import fit
from opjoule.costs.model import OUTCOMES, CostModel, Memory
from opjoule.records.campaign import LAYER, Campaign, Manifest
from opjoule.runtimes import esp32s3
from opjoule.runtimes.litert import NUMBERS

_KEY = ["model", "precision"]
_RUNTIMES = {"litert": "LiteRT", "tflm": "TFLite Micro"}
_STEADY = "Latency is the steady estimate, which leaves out what other programs add to it."


@dataclass(frozen=True)
class Direct:
    """What a source knows of one file, with no fit between."""

    estimates: dict[str, Estimate]
    deployed: bool = True
    detail: str = ""  # why it did not run
    arena_bytes: int | None = None


def one_rig(parts: Sequence[Evidence], label: str) -> Evidence:
    rigs = [rig for part in parts for rig in part.models["rig"].unique()]
    if len(parts) == 1 and len(rigs) <= 1:
        return parts[0]
    if sources := [source for part in parts for source in part.sources]:
        listed = "".join(f"\n  {each.campaign.folder}  ({each.rig})" for each in sources)
        raise OpjouleError(
            f"{label} holds {len(sources)} campaigns, and they are not all of one rig. "
            f"Name those of one:{listed}"
        )
    raise OpjouleError(
        f"{label} mixes several rigs, or measured and simulated rows ({', '.join(rigs)}). Choose "
        f"one, as in `opjoule fit {label} --where rig={rigs[0]} --out costs.json`."
    )


def cost_model_of(evidence: Evidence) -> CostModel:
    """For one rig. It has no costs if too few families were measured."""
    for source in evidence.sources:
        _refuse_damaged_operators(source.campaign)
    if evidence.tables and evidence.operators.empty:
        raise OpjouleError(
            f"{', '.join(evidence.tables)} has no `file` column. Costs are learned from each "
            "model's operators, so name its .tflite file there."
        )
    outcomes = evidence.models.loc[evidence.models["role"] != LAYER, [*_KEY, "family", "role"]]
    for outcome in OUTCOMES:
        rows = clear_of_noise(evidence.reduced(outcome))
        values = rows[_KEY].assign(**{outcome: np.exp(rows["log_value"].astype(float))})
        outcomes = outcomes.merge(values, on=_KEY, how="left")
    about = _about_campaigns(evidence) if evidence.sources else _about_tables(evidence)
    model = fit(evidence.operators, outcomes, simulated=evidence.simulated, **about)
    metered = any(source.campaign.manifest.metered for source in evidence.sources)
    return replace(model, outcomes=OUTCOMES) if metered else model


def refuse_without_costs(model: CostModel, label: str) -> CostModel:
    if not model.costs:
        raise OpjouleError(
            f"{label} has valid trials of fewer than {MIN_FAMILIES} families at any one precision, "
            "too few to learn costs from. Measure more, or add the calibration graphs with "
            "`opjoule measure --calibration`."
        )
    return model


def measured_directly(evidence: Evidence) -> dict[str, Direct]:
    """By the file's SHA-256. An interval is that of the mean of its trials."""
    files = [source.campaign.models for source in evidence.sources] or [evidence.models]
    hashes = {
        (row.model, row.precision): row.sha256 for each in files for row in each.itertuples()
    }  # the newest campaign's, which is the one whose trials count
    estimates: dict[str, dict[str, Estimate]] = {}
    for outcome in OUTCOMES:
        for row in clear_of_noise(evidence.reduced(outcome)).itertuples():
            value, interval = float(np.exp(row.log_value)), None
            if row.trials > 1:
                reach = t_multiplier(row.trials - 1, LEVEL) * row.log_sd / np.sqrt(row.trials)
                interval = (value / float(np.exp(reach)), value * float(np.exp(reach)))
            own = estimates.setdefault(hashes[row.model, row.precision], {})
            own[outcome] = Estimate(value, interval, {}, 1, 1)
    direct = {digest: Direct(own) for digest, own in estimates.items()}
    for campaign in (source.campaign for source in evidence.sources):
        for row in campaign.suitability.merge(campaign.models[[*_KEY, "sha256"]]).itertuples():
            if row.deployed or row.sha256 not in estimates:
                direct[row.sha256] = Direct(
                    estimates.get(row.sha256, {}),
                    bool(row.deployed),
                    "" if pd.isna(row.detail) else row.detail,
                    None if pd.isna(row.arena_bytes) else int(row.arena_bytes),
                )
    return direct


def _about_campaigns(evidence: Evidence) -> dict[str, Any]:
    campaigns = [source.campaign for source in evidence.sources]
    newest = campaigns[-1].manifest
    runtimes = pd.concat([each.trials["runtime"] for each in campaigns]).dropna().unique()
    cautions = [_STEADY] if newest.latency_method == "steady" else []
    cautions += [
        f"{each.id} is unfinished; the costs come from its trials so far."
        for each in campaigns
        if not each.finished
    ]
    return {
        "rig": evidence.sources[-1].rig,
        "campaign": " ".join(each.id for each in campaigns),
        "runtime": ", ".join(_RUNTIMES.get(each, each) for each in runtimes) or None,
        "boundary": newest.boundary,
        "cautions": tuple(cautions),
        "memory": _memory(newest),
    }


def _about_tables(evidence: Evidence) -> dict[str, Any]:
    given = f"As given in {', '.join(evidence.tables)}. opjoule did not measure it."
    return {"rig": evidence.models["rig"].iloc[0], "credit": evidence.credit or given}


def _memory(manifest: Manifest) -> Memory:
    settings = manifest.rig_settings
    if settings.get("target", "litert") == "litert":
        return Memory("litert")
    kernels = manifest.software.get("kernels", "")
    if "esp-nn" not in kernels and "esp32s3" not in settings.get("base", ""):
        return Memory("tflite-micro")
    ram_bytes = esp32s3.PSRAM_BYTES if settings.get("arena_in") == "psram" else esp32s3.SRAM_BYTES
    return Memory("esp-nn-ansi" if "ansi" in kernels else "esp-nn", ram_bytes, esp32s3.FLASH_BYTES)


def _refuse_damaged_operators(campaign: Campaign) -> None:
    operators = campaign.operators.reindex(columns=["operator", "dtype", *NUMBERS])
    numbers = operators[list(NUMBERS)].apply(pd.to_numeric, errors="coerce").astype(float)
    sound = (np.isfinite(numbers) & (numbers >= 0)).all(axis=None)
    if not (sound and (numbers["groups"] > 0).all() and operators["operator"].notna().all()):
        raise OpjouleError(
            f"{campaign.folder / 'operators.csv'} lacks some operators' sizes. Restore the "
            "campaign from your copy or with `dvc checkout`."
        )
