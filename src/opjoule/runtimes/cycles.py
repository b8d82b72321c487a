"""How a layer is priced on a microcontroller:

    cycles = Σ trips of a loop × price of a trip  +  misses × cycles of a miss

The runtime's dispatch (`RUNTIMES`) says which kernel runs the layer, and counts the trips of that
kernel's loops. The prices (prices.py) are fitted on emulated runs of the real kernels. A model adds
the interpreter's time, for the call and for each operator.

Weights that outgrow a cache are fetched again. Let f(x) be the share of x bytes that a cache loses
between two passes over them. A layer that reads its W bytes of weights n times then has

    misses = f(all the model's weights) × W / line × (1 + (n − 1) × f(W))

A flash accelerator is too small for that rule, and also misses code. Its misses have fitted prices.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Literal, NamedTuple

from opjoule.runtimes.cmsis_nn import paths as cmsis_nn
from opjoule.runtimes.esp_nn import paths as esp_nn
from opjoule.runtimes.layers import Layer
from opjoule.runtimes.prices import Prices, fitted_prices, price_list
from opjoule.runtimes.tflm import kernels as reference
from opjoule.runtimes.work import Work

Core = Literal["cortex-m0plus", "cortex-m4", "cortex-m33", "cortex-m7", "esp32s3"]
Kernels = Literal["cmsis-nn", "esp-nn", "esp-nn-ansi", "reference"]

# (the core that was emulated, kernels) -> the dispatch
RUNTIMES: dict[tuple[str, str], Callable[[Layer], Work | None]] = {
    ("cortex-m4", "cmsis-nn"): partial(cmsis_nn.work, dsp=True),
    ("cortex-m0plus", "cmsis-nn"): partial(cmsis_nn.work, dsp=False),
    ("esp32s3", "esp-nn"): esp_nn.work,
    ("esp32s3", "esp-nn-ansi"): esp_nn.ansi_work,
    ("cortex-m4", "reference"): reference.work,
    ("cortex-m0plus", "reference"): reference.work,
    ("esp32s3", "reference"): reference.work,
}
_COUNTED_AS = {"cortex-m33": "cortex-m4", "cortex-m7": "cortex-m4"}  # the same instructions
_WAYS = 8  # of a cache
_ACCELERATOR_BYTES, _FLASH_WORD_BYTES = 256, 8
INTERPRETER, FLASH_WORD = "interpreter", "flash_word"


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
    def extrapolated_share(self) -> float:
        """Of the cycles."""
        return sum(layer.cycles or 0 for layer in self.layers if layer.extrapolated) / self.cycles

    @property
    def cycles(self) -> float:
        """Of the interpreter and the layers that have a price: a lower bound if any has none."""
        return self.interpreter_cycles + sum(layer.cycles or 0 for layer in self.layers)


def count_cycles(
    layers: Sequence[Layer], processor: Processor, prices: Prices | None = None
) -> ModelCycles:
    """Price one invocation. `prices` replaces the shipped ones, to score them on other layers."""
    weight_bytes = total_weight_bytes(layers)
    steps = [
        _summed([price_layer(layer, processor, weight_bytes, prices) for layer in runs])
        for _, runs in groupby(layers, attrgetter("step"))
    ]
    return ModelCycles(steps, interpreter_cycles(sum(run.repeats for run in layers), processor))


def total_weight_bytes(layers: Iterable[Layer]) -> int:
    """A step's layers in a loop share their weights."""
    return sum({x.step: size for x in layers if (size := x.constant_bytes)}.values())


def interpreter_cycles(operators: int, processor: Processor) -> float:
    """Nobody emulated it on the ESP32-S3, which takes the Cortex-M4's."""
    prices = fitted_prices()
    own = prices[_emulated(processor)].get(INTERPRETER) or prices["cortex-m4"][INTERPRETER]
    wait = processor.flash_wait_cycles
    call, each = (own[name] for name in ("call", "operator"))
    return sum(
        trips * (price.cycles + wait * (price.code_misses + price.flash_misses))
        for trips, price in ((1, call), (operators, each))
    )


def price_layer(
    layer: Layer, processor: Processor, model_weight_bytes: int, prices: Prices | None = None
) -> LayerCycles:
    step, operator, repeats = layer.step, layer.operator, layer.repeats
    written = repeats * sum([output.elements for output in layer.outputs])
    work = work_of(layer, processor)
    listed = work and price_list(prices or fitted_prices(), _emulated(processor), work.kernel)
    if not work or not listed:
        return LayerCycles(step, operator, "", 0, 0, 0, written, custom=layer.custom)
    cycles, code_misses, flash_misses = listed.prices["call"]
    doubt = work.caveat or listed.borrowed
    for name, trips in work.amounts.items():
        if trips <= 0:
            continue
        if price := listed.prices.get(name):
            cycles += trips * price.cycles
            code_misses += trips * price.code_misses
            flash_misses += trips * price.flash_misses
        else:
            doubt = doubt or f"no emulated layer ran its loop {name}, which is left out"
    misses = stall_cycles = 0.0
    if processor.flash_wait_cycles:
        misses = code_misses
        if processor.weights_in == "flash":
            word = listed.prices.get(FLASH_WORD)
            misses += flash_misses + (word.flash_misses * flash_words(layer, work) if word else 0)
        stall_cycles = misses * processor.flash_wait_cycles
    if (cache := processor.cache) and (share := uncached_share(model_weight_bytes, processor)):
        lines = share * _fetched_bytes(layer, work, cache.size_bytes) / cache.line_bytes
        misses, stall_cycles = misses + lines, stall_cycles + lines * cache.miss_cycles
        if work.passes > 2 and layer.constant_bytes > cache.size_bytes:
            doubt = doubt or "no board confirms that its weights are fetched again on every pass"
    counts = repeats * cycles * listed.factor, repeats * misses, repeats * stall_cycles
    return LayerCycles(step, operator, work.kernel, *counts, written, doubt)


def uncached_share(model_weight_bytes: int, processor: Processor) -> float:
    """Of the weights, which the cache loses between one inference and the next."""
    if not processor.cache or processor.weights_in == "ram":
        return 0
    return _lost(model_weight_bytes, processor.cache.size_bytes)


def work_of(layer: Layer, processor: Processor) -> Work | None:
    """None where no kernel would run the layer, or its loops are not counted."""
    dispatch = RUNTIMES[_emulated(processor), processor.kernels]
    if layer.custom:
        return None
    try:
        return dispatch(layer if processor.file_aligned else layer._replace(aligned=False))
    except (IndexError, ValueError, ZeroDivisionError):  # an operand is missing, empty or misshapen
        return None


def flash_words(layer: Layer, work: Work) -> float:
    """The words of weights that pass through a flash accelerator, if it were a cache."""
    return _fetched_bytes(layer, work, _ACCELERATOR_BYTES) / _FLASH_WORD_BYTES


def _fetched_bytes(layer: Layer, work: Work, cache_bytes: int) -> float:
    weight_bytes = layer.constant_bytes
    return weight_bytes * (1 + (work.passes - 1) * _lost(weight_bytes, cache_bytes))


def _lost(size_bytes: int, cache_bytes: int) -> float:
    """Under LRU, a set with one line too many loses them all, and so the loss rises steeply."""
    return min(max((_WAYS + 1) * (1 - cache_bytes / size_bytes), 0), 1) if size_bytes else 0


def _emulated(processor: Processor) -> str:
    return _COUNTED_AS.get(processor.core, processor.core)


def _summed(runs: list[LayerCycles]) -> LayerCycles:
    """A step in a loop may run at several shapes. It is named after the dearest."""
    if len(runs) == 1:
        return runs[0]
    dearest = max(runs, key=lambda run: (not run.priced, run.core_cycles))
    return dearest._replace(
        core_cycles=sum(run.core_cycles for run in runs),
        misses=sum(run.misses for run in runs),
        stall_cycles=sum(run.stall_cycles for run in runs),
        values_written=sum(run.values_written for run in runs),
    )
