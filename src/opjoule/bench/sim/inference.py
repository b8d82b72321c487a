"""What TFLite Micro would do on a simulated board: the outputs it gives and the arena it needs."""

import math
import tempfile
from pathlib import Path

import numpy as np

from opjoule.bench.faults import NotDeployed
from opjoule.bench.link.messages import Status
from opjoule.bench.sim.line import Refuse
from opjoule.bench.targets.base import Target
from opjoule.campaign.conditions import Condition
from opjoule.graph.profile import Port, Profile
from opjoule.runtimes.assess import assess


class SimulatedInference:
    """The real runtime runs the bytes that arrived.

    Where it is not installed, the freeze's reference outputs stand in, or else zeros.
    """

    def __init__(self, runtime: Target | None) -> None:
        self._runtime = runtime
        self._known: dict[tuple[int, int], bytes] = {}

    def output(self, condition: Condition, model: bytes, example: bytes, index: int) -> bytes:
        profile, key = condition.profile, (hash(model), hash(example))
        if not self._runtime:
            reference = condition.references.get("tflm")
            zeros = bytes(_bytes(profile.outputs[0]))
            return zeros if reference is None else bytes(reference[index].tobytes())
        if key not in self._known:
            inputs = []
            for port in profile.inputs:
                inputs.append(np.frombuffer(example, port.dtype, math.prod(port.shape))[None])
                example = example[_bytes(port) :]
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, "model.tflite")).write_bytes(model)
                try:
                    self._runtime.load(path, inputs)
                    self._known[key] = self._runtime.outputs(1).tobytes()
                except NotDeployed as refusal:
                    raise Refuse(Status.UNSUPPORTED_MODEL, refusal.detail) from None
        return self._known[key]

    def close(self) -> None:
        if self._runtime:
            self._runtime.close()


def estimated_arena_bytes(profile: Profile) -> int:
    """On an ESP32-S3, with ESP-NN's scratch."""
    return assess(profile.path, "esp-nn").arena_bytes


def _bytes(port: Port) -> int:
    return math.prod(port.shape) * np.dtype(port.dtype).itemsize
