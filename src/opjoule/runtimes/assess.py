"""Whether a model will run in TFLite Micro, in how much memory, and what to change."""

from collections.abc import Iterable
from math import inf
from pathlib import Path
from typing import Literal, NamedTuple

from opjoule.graph.file import ModelFile
from opjoule.graph.profile import load_model
from opjoule.graph.tflite.reader import errors_naming
from opjoule.runtimes import esp32s3
from opjoule.runtimes.esp_nn import paths as esp_nn
from opjoule.runtimes.esp_nn.faults import kernel_faults
from opjoule.runtimes.esp_nn.hints import kernel_hint
from opjoule.runtimes.tflm.arena import plan_arena
from opjoule.runtimes.tflm.support import refusal_reasons

Kernels = Literal["reference", "esp-nn", "esp-nn-ansi"]


class FaultyLayer(NamedTuple):
    step: int  # as in the profile
    operator: str
    input_shape: str
    effect: Literal["wrong_outputs", "crash"]
    cause: str
    remedy: str

    def __str__(self) -> str:
        effect = "can crash the board" if self.effect == "crash" else "can give wrong outputs"
        layer = f"Layer {self.step} ({self.operator} on {self.input_shape})"
        return f"{layer} {effect}: {self.cause}. {self.remedy}."


def fault_sentences(layers: Iterable[FaultyLayer]) -> list[str]:
    """One fault tends to repeat in every block, so each way out is given once."""
    alike: dict[tuple[str, str, str], list[FaultyLayer]] = {}
    for layer in layers:
        alike.setdefault((layer.operator, layer.effect, layer.remedy), []).append(layer)
    sentences = []
    for first, *others in alike.values():
        steps = ", ".join(str(layer.step) for layer in others)
        sentences.append(f"{first} Do the same for layer {steps}." if others else str(first))
    return sentences


class Hint(NamedTuple):
    step: int
    operator: str
    cause: str
    change: str
    saving: str

    def __str__(self) -> str:
        return f"Layer {self.step} ({self.operator}): {self.cause}. {self.change}. {self.saving}."


class Assessment(NamedTuple):
    arena_bytes: int  # an estimate, for a 32-bit processor
    file_bytes: int
    refusals: list[str]  # sentences; with any, the model does not load
    faults: list[FaultyLayer]
    hints: list[Hint]


def assess(
    source: Path | bytes, kernels: Kernels = "reference", stack_bytes: int = esp32s3.STACK_BYTES
) -> Assessment:
    """With "reference", for any microcontroller. The others are opjoule's ESP32-S3 firmware, with
    ESP-NN's vector kernels or its plain ones.
    """
    vector = kernels == "esp-nn"
    built_in = None if kernels == "reference" else esp32s3.OPERATORS.split()
    loaded = load_model(ModelFile.of(source))
    with errors_naming(loaded.profile.path):
        model = loaded.graph
        reasons = refusal_reasons(model, built_in)
        steps = loaded.operators
        arena = plan_arena(model, esp_nn.scratch_bytes) if vector else plan_arena(model)
        faults, hints = [], []
        for step, operator in enumerate(steps if built_in else ()):
            room = min((arena.scratch_room.get(out, inf) for out in operator.outputs), default=inf)
            for fault in kernel_faults(operator, stack_bytes, room):
                if vector or fault.in_plain_kernels:
                    shape = "×".join(map(str, operator.operand(0).shape))
                    words = fault.effect, fault.cause, fault.remedy
                    faults.append(FaultyLayer(step, operator.name, shape, *words))
            if vector and not reasons and (hint := kernel_hint(operator)):
                hints.append(Hint(step, operator.name, *hint))
    return Assessment(
        arena.head_bytes + arena.tail_bytes, len(model.content), reasons, faults, hints
    )
