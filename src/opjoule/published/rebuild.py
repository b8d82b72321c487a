"""Counts the measured graphs, which gives the tables of models and of operators."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from opjoule.graph.file import ModelFile
from opjoule.graph.profile import Profile, load_model, profile_file
from opjoule.graph.tflite.builder import Network
from opjoule.published.architectures import Architecture
from opjoule.runtimes.layers import layers_of

# What the cost model reads. The rest would only make the shipped table larger.
_OPERATOR_COLUMNS = (
    *("step", "operator", "dtype", "macs", "parameter_bytes", "input_bytes", "output_bytes"),
    *("input_elements", "output_elements", "positions", "channels", "depth", "taps", "groups"),
)


def write_graph(architecture: Architecture, precision: str, path: Path) -> Path:
    """A runnable file with the measured one's shapes, and random weights."""
    net = Network(precision)
    return net.write(path, architecture.build(net))


def count_graphs(architectures: Iterable[Architecture]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The static predictors of each architecture and precision, and its operators."""
    models, operators = [], []
    with tempfile.TemporaryDirectory() as folder:
        for architecture in architectures:
            for precision in architecture.precisions:
                profile = profile_file(write_graph(architecture, precision, Path(folder, "graph")))
                key = {"model": architecture.model, "precision": precision}
                models.append({**key, "family": architecture.family, **_totals(profile)})
                operators += [key | row for row in _operator_rows(profile)]
    return pd.DataFrame(models), pd.DataFrame(operators)


def count_files(listed: pd.DataFrame, folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The same for the microcontrollers' models, whose `file` in `folder` does not ship.

    Their operators also have the columns that the kernel model reads.
    """
    models, operators = [], []
    for row in listed[["model", "precision", "family", "file"]].to_dict("records"):
        loaded = load_model(ModelFile(folder / row["file"]))
        key = {"model": row["model"], "precision": row["precision"]}
        models.append(row | {"sha256": loaded.profile.file.sha256()} | _totals(loaded.profile))
        rows = zip(_operator_rows(loaded.profile), layers_of(loaded), strict=True)
        operators += [key | counts | layer.row() for counts, layer in rows]
    return pd.DataFrame(models), pd.DataFrame(operators)


def _totals(profile: Profile) -> dict[str, float]:
    totals = {**profile.totals, "operators": len(profile.steps)}
    del totals["file_bytes"]  # that of a rebuilt file says nothing of the real one
    return totals


def _operator_rows(profile: Profile) -> list[dict[str, Any]]:
    return [{name: row[name] for name in _OPERATOR_COLUMNS} for row in profile.operator_rows()]
