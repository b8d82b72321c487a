"""Builds the measured graphs and counts them, which gives models.csv and operators.csv."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from opjoule.graph.profile import profile_file
from opjoule.graph.tflite.builder import Network
from opjoule.published.architectures import Architecture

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
                totals = {**profile.totals, "operators": len(profile.steps)}
                del totals["file_bytes"]  # that of the rebuilt file says nothing of the real one
                models.append({**key, "family": architecture.family, **totals})
                operators += [
                    key | {column: row[column] for column in _OPERATOR_COLUMNS}
                    for row in profile.operator_rows()
                ]
    return pd.DataFrame(models), pd.DataFrame(operators)
