"""Campaigns and freezes in their real formats, holding numbers that a test chooses."""

import hashlib

import numpy as np
import pandas as pd

from opjoule.analysis.pairs import matched_pairs
from opjoule.analysis.settings import AnalysisSettings
from opjoule.common.files import write_bytes, write_json
from opjoule.common.tables import write_table
from opjoule.records import campaign as campaigns
from opjoule.records.freeze import PREDICTORS, Artifact, seal_freeze
from opjoule.records.tables import COLUMNS
from opjoule.records.traces import write_trace
from tests.analysis.corpus import corpus


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def latency(models):
    return 1e-10 * models["macs"] + 4e-9 * models["activation_bytes"]


def write_freeze(folder, models=None, **settings):
    """Each file's content is its name, which is what `write_campaign` hashes too."""
    models = corpus() if models is None else models
    fields = models[
        [name for name in Artifact.model_fields if name in models and name != "standin"]
    ]
    artifacts = [Artifact(**row, standin=True) for row in fields.to_dict("records")]
    for artifact in artifacts:
        write_bytes(folder / artifact.file, artifact.name.encode())
        write_bytes(folder / artifact.bank, artifact.task.encode())
    write_table(models, folder / PREDICTORS)
    analysis = AnalysisSettings(**settings)
    return seal_freeze(
        folder,
        artifacts=artifacts,
        pairs=matched_pairs(models, analysis),
        analysis=analysis.model_dump(),
        validity={},
        waivers={},
    )


def write_campaign(
    folder,
    models=None,
    *,
    latency=latency,
    power=None,
    repetitions=5,
    noise=0.01,
    change_trials=lambda trials: trials,
    operators=None,
    seed=0,
    target="litert",
    **manifest,
):
    """`latency` and `power` map the models to their true values. No `power` means no meter."""
    models = (corpus() if models is None else models).reset_index(drop=True)
    names = models["model"] + "." + models["precision"]
    defaults = {
        "standin": True,
        "sha256": names.map(digest),
        "bank_sha256": models["task"].map(digest),
    }
    models = models.assign(**{key: each for key, each in defaults.items() if key not in models})
    rng = np.random.default_rng(seed)
    schedule = [rng.permutation(len(models)) for _ in range(repetitions)]
    trials = models.loc[np.concatenate(schedule), ["model", "family", "precision"]].assign(
        repetition=np.repeat(np.arange(1, repetitions + 1), len(models)),
        latency_s=latency(models),
        net_power_w=pd.Series(power(models) if power else np.nan, models.index, float),
        status="ok",
        reason=None,
    )
    trials = trials.reset_index(drop=True)
    trials["latency_s"] *= np.exp(rng.normal(0, noise, len(trials)))
    trials["energy_j"] = trials["net_power_w"] * trials["latency_s"]
    trials["gross_energy_j"] = (trials["net_power_w"] + 2.5) * trials["latency_s"]
    if power:
        trials = trials.assign(**_write_trace(folder, rng), temperature_c=50 + trials.index / 100)
    shams = [{"net_power_w": 0.01, "status": "ok"}] if power else []
    tables = {
        "models": models,
        "operators": pd.DataFrame() if operators is None else operators,
        "suitability": models[["model", "precision"]].assign(deployed=True),
        "trials": change_trials(trials),
        "shams": pd.DataFrame(shams),
    }
    for name, table in tables.items():
        columns = list(dict.fromkeys([*COLUMNS[name], *table]))
        write_table(table.reindex(columns=columns), folder / f"{name}.csv")
    rig = manifest.get("rig", "host")
    usual = {
        "id": folder.name,
        "rig": rig,
        "rig_settings": {"base": rig, "target": target, "window_s": 0.1},
        "departures": {},
        "simulated": False,
        "metered": bool(power),
        "boundary": "board input" if power else None,
        "machine": "one",
        "hardware": {},
        "software": {},
        "seed": seed,
        "schedule": [list(names[order]) for order in schedule],
        "started_utc": f"2026-01-{1 + seed:02}T00:00:00Z",
        "finished_utc": "2026-02-01T00:00:00Z",
        "plan_sha256": "",
        "order_utc": manifest.get("started_utc", f"2026-01-{1 + seed:02}T00:00:00Z"),
        "freeze_id": "earlier",
        "pairs": matched_pairs(models, AnalysisSettings()),
        "analysis": AnalysisSettings().model_dump(),
        "validity": {},
        "waivers": {},
        "standin": True,
    }
    write_json(
        folder / campaigns.MANIFEST, campaigns.Manifest(**usual | manifest).model_dump(mode="json")
    )
    return campaigns.open_campaign(folder)


def _write_trace(folder, rng):
    """One trace, which every trial names."""
    time_s = np.arange(100, 124, 0.01)
    power_w = 2.5 + ((time_s > 107) & (time_s < 117)) + rng.normal(0, 0.02, len(time_s))
    write_trace(folder / "traces/trial.npz", {"time_s": time_s, "power_w": power_w})
    windows = {"idle_before": (102, 107), "active": (107, 117), "idle_after": (119, 124)}
    return {"trace": "trial.npz"} | {
        f"{window}_{edge}_s": value
        for window, edges in windows.items()
        for edge, value in zip(("start", "end"), edges, strict=True)
    }
