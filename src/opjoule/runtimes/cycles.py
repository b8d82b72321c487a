"""How a layer is priced on a microcontroller."""

from collections.abc import Sequence
from math import prod
from typing import Literal, NamedTuple

from opjoule.runtimes.layers import Layer

Core = Literal["cortex-m0plus", "cortex-m4", "cortex-m33", "cortex-m7", "esp32s3"]
Kernels = Literal["cmsis-nn", "cmsis-nn-os", "esp-nn", "esp-nn-ansi", "reference"]


class Cache(NamedTuple):
    """A data cache between the core and the memory that holds the weights."""

    size_bytes: int
    line_bytes: int
    miss_cycles: float


class Processor(NamedTuple):
    """What decides a model's cycles, as a board's file gives it."""

    core: Core
    kernels: Kernels
    weights_in: Literal["flash", "ram", "psram"] = "flash"
    cache: Cache | None = None
    flash_wait_cycles: float = 0  # for each miss of a flash accelerator like the STM32L4's
    file_aligned: bool = True  # whether the model's file starts at a multiple of 16 bytes


class LayerCycles(NamedTuple):
    """One step of the profile, with all its repeats."""

    step: int
    operator: str
    kernel_path: str  # empty where the layer has no price
    core_cycles: float  # with no wait for memory
    misses: float
    stall_cycles: float  # waiting for those misses
    values_written: int
    extrapolated: str = ""  # why no emulated layer backs this price, if none does
    custom: bool = False

    @property
    def priced(self) -> bool:
        return bool(self.kernel_path)

    @property
    def cycles(self) -> float | None:
        return self.core_cycles + self.stall_cycles if self.priced else None


class ModelCycles(NamedTuple):
    layers: list[LayerCycles]
    interpreter_cycles: float

    @property
    def unpriced(self) -> list[LayerCycles]:
        return [layer for layer in self.layers if not layer.priced]

    @property
    def cycles(self) -> float:
        """Of the interpreter and the layers that have a price: a lower bound if any has none."""
        return self.interpreter_cycles + sum(layer.cycles or 0 for layer in self.layers)


def count_cycles(layers: Sequence[Layer], processor: Processor) -> ModelCycles:
    counted = []
    for layer in layers:
        written = sum(output.elements for output in layer.outputs) * layer.repeats
        depth = 0
        if layer.operator in ("CONV_2D", "FULLY_CONNECTED"):
            depth = prod(layer.operand(1).shape[1:])
        elif layer.operator == "DEPTHWISE_CONV_2D":
            depth = 3 * prod(layer.window)
        path = "" if layer.custom else layer.operator.lower()
        cycles = 0 if layer.custom else 500 + written * (40 + 2 * depth)
        counted.append(
            LayerCycles(layer.step, layer.operator, path, cycles, 0, 0, written, "", layer.custom)
        )
    return ModelCycles(counted, 135 + 85 * len(layers))
