"""One MLflow run as the files describe it, before MLflow is involved."""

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


@dataclass(frozen=True)
class Data:
    """A data set, as the input of a run."""

    name: str
    digest: str
    path: str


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
    # The same for stages' outputs, which are replaced and never edited, so a hard link will do.
    outputs: dict[str, Path] = field(default_factory=dict)
    status: str = "FINISHED"
    start_ms: int | None = None
    duration_s: float | None = None
    note: str = ""
    data: Data | None = None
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
        if not pd.isna(value)
    }


def numbers(values: Mapping[Any, Any]) -> dict[str, float]:
    """For metrics. A missing reading is left out, never logged as zero."""
    return {
        key: float(value)
        for key, value in values.items()
        if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    }
