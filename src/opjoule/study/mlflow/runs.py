"""The experiments, and a run as the study's files describe it, before MLflow is involved."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

NOTE = "mlflow.note.content"  # the description that the UI shows
COMMIT = "mlflow.source.git.commit"
MODEL_FOLDER = "model"  # among a training's artifacts, which the registry links to

MODELS, ARTIFACTS, ESTIMATES, PUBLISHED = "models", "artifacts", "estimates", "published energy"
SIMULATED = "simulated "

_MEASURED = {
    "reports": "A run for each report, with its headline figures, page, figures and tables.",
    "fits": "A run for each predictor of a rig's outcome. The lowest held_out_error is the best: "
    "it is the median relative error on families that were left out of the fit.",
    "results": "A run for each model, rig and precision, reduced as in the report. Chart "
    "latency_us, or with a meter energy_uj, against macs.",
    "trials": "A run for each trial or sham, with its row of trials.csv and the static predictors "
    "of its file. An invalid trial is a failed run.",
    "calibration trials": "A run for each trial of a graph that serves only the cost model: "
    "a calibration graph, or a layer that was measured alone.",
}
# In the order of writing: a run links only to those above it.
EXPERIMENTS = {
    MODELS: "A run for each trained model, with its settings, curves, test scores and data set. "
    "The model registry leads to its checkpoint and .tflite files.",
    ARTIFACTS: "A run for each .tflite file, with the file itself, its static predictors, "
    "validation counts and test scores.",
    ESTIMATES: "Estimated, and no measurement. A run for each .tflite file on each of the study's "
    "boards. Chart estimated_gross_energy_uj against a test score.",
    **_MEASURED,
    **{
        SIMULATED + name: f"Simulated, and no measurement. {text}"
        for name, text in _MEASURED.items()
    },
    PUBLISHED: "Energy that others measured and published, under their protocol and not this "
    "study's. Each rig's tags say who measured it, with which runtime and at which boundary. "
    "Energies that are derived from MLPerf™ submissions are no official scores. Result not "
    "verified by MLCommons Association.",
}


def marked(experiment: str, simulated: bool) -> str:
    return SIMULATED + experiment if simulated else experiment


@dataclass(frozen=True)
class Run:
    experiment: str
    key: str  # the same in every clone, which is what prevents duplicates
    name: str
    tags: dict[str, str]
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)  # a value for each epoch
    files: dict[str, Path] = field(default_factory=dict)  # by their path among the artifacts
    status: str = "FINISHED"
    start_ms: int | None = None
    duration_s: float | None = None
    note: str = ""
    data: tuple[str, str, str] | None = None  # the name, digest and path of its data set
    links: dict[str, tuple[str, str]] = field(default_factory=dict)  # by kind: experiment and key

    @property
    def last_values(self) -> dict[str, float]:
        return self.metrics | {name: curve[-1] for name, curve in self.curves.items()}


def milliseconds(moment: str) -> int:
    return round(1000 * datetime.fromisoformat(moment).timestamp())


def commit_tags(described: str | None, moment: str) -> dict[str, str]:
    """From a commit as `git_commit` gives it, and what was happening at that commit."""
    if not described:
        return {}
    commit = described.removesuffix("-dirty")
    shown = {"git_commit": commit, "git_dirty": commit != described, "git_commit_at": moment}
    return texts(shown | {COMMIT: commit})  # the UI hides its own tag on a run's page


def texts(values: Mapping[Any, Any]) -> dict[str, str]:
    """For tags and params. A missing value is left out, and truth is in lower case."""
    return {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in values.items()
        if pd.isna(value) is not True  # a list gives an array
    }


def numbers(values: Mapping[Any, Any]) -> dict[str, float]:
    """For metrics. A missing reading is left out, never logged as zero."""
    return {
        key: float(value)
        for key, value in values.items()
        if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    }
