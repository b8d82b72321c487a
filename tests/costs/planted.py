"""Real graphs with planted costs, so that the right prediction is known."""

import numpy as np
import pandas as pd

from opjoule.api.sources import cost_model
from opjoule.costs.prediction import ratio
from opjoule.graph.file import ModelFile
from opjoule.graph.profile import load_model, profile_file
from opjoule.graph.tflite.builder import Network
from tests.analysis.campaigns import write_campaign
from tests.conftest import ROOT

SMALL, STANDARD, DEPTHWISE = (
    ROOT / f"examples/keywords/{name}.tflite" for name in ("small", "standard", "depthwise")
)
INVOCATION_S, POWER_W = 5e-6, 0.5
MAC_S = {"CONV_2D": 1e-9, "DEPTHWISE_CONV_2D": 8e-9, "FULLY_CONNECTED": 3e-9}


def network(path, design, width, precision="int8"):
    """Designs differ in size, depth and their share of depthwise and dense work."""
    net = Network(precision)
    x = net.conv(net.input(1, 8 + 4 * (design % 3), 8, 3), width)
    for _ in range(design % 2):
        x = net.conv(x, width + design)
    for _ in range(design % 4):
        x = net.depthwise(x)
    flat = net.reshape(x, 1, int(np.prod(x.shape)))
    return net.write(path, net.dense(flat, 2 + 7 * (design % 5)))


def true_latency_s(operators, tile=1):
    """By model. With `tile`, the rig rounds a convolution's channels up to a multiple of it."""
    rounding = np.ceil(operators["channels"] / tile) * tile / operators["channels"]
    seconds = operators["macs"] * rounding * operators["operator"].map(MAC_S).fillna(0)
    return seconds.groupby(operators["model"]).sum() + INVOCATION_S


def operators_of(path):
    return pd.DataFrame(profile_file(path).operator_rows()).assign(model=path.stem)


def corpus(folder, families=7, precision="int8"):
    """The tables of models and of operators, with four widths to a family."""
    paths = {
        network(folder / f"design{design}_{width}.tflite", design, width, precision): design
        for design in range(families)
        for width in (5, 12, 17, 30)
    }
    models = pd.DataFrame(
        {"model": path.stem, "family": f"design{design}", **profile_file(path).predictors()}
        for path, design in paths.items()
    ).assign(architecture="own", task="user", role="user", precision=precision)
    return models, pd.concat(map(operators_of, paths), ignore_index=True).assign(
        precision=precision
    )


def campaign(folder, tables, metered=False, **options):
    models, operators = tables
    folder.mkdir(parents=True)
    return write_campaign(
        folder,
        models,
        operators=operators,
        latency=lambda rows: rows["model"].map(true_latency_s(operators)),
        power=(lambda rows: POWER_W) if metered else None,
        **options,
    )


def codes(result):
    return [warning.code for warning in result.warnings]


def ratio_of(one, other, outcome="latency_s", **whose):
    costs = cost_model(**whose)
    return ratio(*(costs.predict(load_model(ModelFile(each))) for each in (one, other)), outcome)
