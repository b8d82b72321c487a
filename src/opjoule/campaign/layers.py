"""Workloads that measure each layer of a model alone.

A layer alone pays for a call and for the copy of its input, which its model pays only once. So
graphs that do next to nothing are measured too: with a small input, a large one, and two. They show
that overhead on any rig, in time and in energy.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opjoule.campaign.workloads import Workload, file_workload
from opjoule.common.errors import OpjouleError
from opjoule.common.files import sha256_json
from opjoule.common.text import printable
from opjoule.graph.cut import cut_layers
from opjoule.graph.profile import load_model, profile_file
from opjoule.graph.tflite.builder import Network
from opjoule.records.campaign import LAYER

logger = logging.getLogger(__name__)

_CHANNELS = 16


def layer_workloads(models: Sequence[Workload], folder: Path, seed: int) -> list[Workload]:
    """The layers of all the models, and the empty calls, with their files in `folder`."""
    layers = []
    for index, model in enumerate(models):
        try:
            layers += _layers(model, folder / str(index))
        except OpjouleError as error:
            logger.warning("%s cannot be cut into layers: %s", model.model, error)
    if not layers:
        return []
    largest_bytes = max(each.profile.totals["input_bytes"] for each in layers)
    side = max(math.isqrt(int(largest_bytes) // _CHANNELS), 2)
    calls = {"small": _one_input(1, folder), "large": _one_input(side, folder)}
    if any(len(each.profile.inputs) > 1 for each in layers):
        calls["two inputs"] = _two_inputs(folder)
    return layers + [_empty_call(kind, path, seed) for kind, path in calls.items()]


def _layers(model: Workload, folder: Path) -> list[Workload]:
    example = [bank[0] for bank in model.inputs()]
    workloads = []
    for layer in cut_layers(load_model(model.profile.file), folder, example=example):
        if layer.path is None:
            logger.info(
                "Step %d of %s (%s) is not measured alone: %s.",
                *(layer.step, model.model, layer.operator, layer.reason),
            )
            continue
        name = f"{model.model} step {layer.step}"
        bank = sha256_json([model.sha256, model.bank_sha256, layer.step]), layer.inputs
        alone = file_workload(name, model.family, LAYER, profile_file(layer.path), 0, bank)
        workloads.append(
            replace(
                alone,
                precision=model.precision,
                layer_of=model.model,
                layer_step=layer.step,
                layer_inputs=len(layer.inputs),
                layer_name=printable(layer.name),
            )
        )
    return workloads


def _one_input(side: int, folder: Path) -> Path:
    """A convolution that reads one position of its input, and that every runtime has."""
    net = Network("int8")
    output = net.conv(net.input(1, side, side, _CHANNELS), 1, kernel=1, stride=side)
    return net.write(folder / f"side_{side}.tflite", output)


def _two_inputs(folder: Path) -> Path:
    net = Network("int8")
    output = net.binary("ADD", net.input(1, _CHANNELS // 2), net.input(1, _CHANNELS // 2))
    return net.write(folder / "two_inputs.tflite", output)


def _empty_call(kind: str, path: Path, seed: int) -> Workload:
    empty = file_workload(f"empty call, {kind}", "empty call", LAYER, profile_file(path), seed)
    example = [bank[:1] for bank in empty.inputs()]  # which stays in the cache, as a layer's does
    return replace(empty, inputs=lambda: example, layer_inputs=len(example))
