"""Whether a model fits a device: its stock runtime computes it rightly, within the RAM and flash.

RAM is TFLite Micro's arena and the deepest kernel's stack. Flash is the file and the runtime's code
for its operators. Both are estimates, so within `MARGIN` of a limit the answer is unknown.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial, wraps
from math import inf
from typing import Literal, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from opjoule.common.notices import Notice
from opjoule.graph.model import GraphError, Operator, Subgraph
from opjoule.graph.profile import LoadedModel
from opjoule.graph.tflite.reader import errors_naming, unreached_subgraphs
from opjoule.runtimes.cmsis_nn import faults as cmsis_nn_faults
from opjoule.runtimes.cmsis_nn import memory as cmsis_nn_memory
from opjoule.runtimes.esp_nn import faults as esp_nn_faults
from opjoule.runtimes.esp_nn import memory as esp_nn_memory
from opjoule.runtimes.faults import Fault, FaultyLayer, Library, notices
from opjoule.runtimes.layers import layer_of
from opjoule.runtimes.tflm import faults as tflm_faults
from opjoule.runtimes.tflm.memory import Needs, Ram, code_bytes, plan_ram, reference_needs

Runtime = Literal["litert", "tflm", "cmsis-nn", "esp-nn", "esp-nn-ansi", "vendor"]
MARGIN = 0.05

_Result = TypeVar("_Result")
_LITERT_CUSTOM = {"AudioSpectrogram", "Mfcc", "TFLite_Detection_PostProcess"}
# The plain layers of convolutional and dense networks, which every vendor's compiler takes
_PLAIN_LAYERS = frozenset(
    """ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEQUANTIZE EXPAND_DIMS
    FULLY_CONNECTED LOGISTIC MAX_POOL_2D MEAN MUL PACK PAD QUANTIZE RELU RESHAPE SHAPE SOFTMAX
    SQUEEZE STRIDED_SLICE SUB TANH TRANSPOSE""".split()  # noqa: SIM905
)
_PSRAM = (
    " It would fit in a module's PSRAM. That is slower, by how much only `opjoule measure --set "
    "arena_in=psram` can tell."
)
_DECISIVE = ("refused", "crash", "wrong_outputs", "over_ram", "over_flash")


@dataclass(frozen=True)
class Device:
    """What decides whether a model fits. A size is None where it is not known."""

    runtime: Runtime = "litert"  # `tflm` is TFLite Micro with its reference kernels
    core: str | None = None  # such as cortex-m4
    ram_bytes: int | None = None
    largest_block_bytes: int | None = None  # where the RAM is not all in one piece
    psram_bytes: int = 0  # of the largest module that the chip comes in
    flash_bytes: int | None = None
    weights_in: Literal["flash", "ram", "psram"] = "flash"


class Fit(NamedTuple):
    ram_bytes: int
    ram_kind: str  # what `ram_bytes` counts
    flash_bytes: int
    fits: bool | None  # None is unknown
    reasons: list[Notice]  # why not, or why it is unknown
    arena_bytes: int | None = None  # the part of `ram_bytes` that is TFLite Micro's arena


class _Need(NamedTuple):
    """An estimate of some memory, and the bounds of its doubt."""

    bytes: int
    least_bytes: float
    most_bytes: float
    doubt: str = "Only a build can tell whether that is enough."

    @classmethod
    def about(cls, size: int) -> "_Need":
        return cls(size, size * (1 - MARGIN), size * (1 + MARGIN))

    def plus(self, size: int) -> "_Need":
        return _Need(self.bytes + size, self.least_bytes + size, self.most_bytes + size, self.doubt)


class _Footprint(NamedTuple):
    ram: _Need  # without a copy of the file
    ram_kind: str
    flash: _Need
    reasons: list[Notice]  # those that are not about memory
    arena_bytes: int | None = None


def check_fit(
    model: LoadedModel,
    device: Device,
    *,
    ram_budget_bytes: int | None = None,
    flash_budget_bytes: int | None = None,
    measured_arena_bytes: int | None = None,
) -> Fit:
    """The budgets are what the user's application leaves. A measured arena replaces the plan."""
    working, kind, flash, reasons, arena = (
        _in_litert(model)
        if device.runtime == "litert"
        else _on_a_microcontroller(model, device, measured_arena_bytes)
    )
    ram, file_bytes = working, len(model.graph.content)
    if device.weights_in == "ram" and device.runtime != "litert":
        ram, kind = ram.plus(file_bytes), f"{kind}, and a copy of the file"
    psram = _PSRAM * (ram.bytes < device.psram_bytes)
    reasons += _shortage(
        "RAM",
        _Limit(ram, ram_budget_bytes, "the budget is {:,}."),
        _Limit(working, device.largest_block_bytes, "the largest block has {:,}." + psram),
        _Limit(ram, device.ram_bytes, "there are {:,}." + psram),
    )
    reasons += _shortage(
        "flash",
        _Limit(flash, flash_budget_bytes, "the budget is {:,}."),
        _Limit(flash, device.flash_bytes, "there are {:,}."),
    )
    unknown = ["--ram-bytes"] * (device.ram_bytes is ram_budget_bytes is None)
    if device.runtime != "litert" and device.flash_bytes is flash_budget_bytes is None:
        unknown.append("--flash-bytes")
    if unknown:
        sentence = f"The board's memory is not known. Give {' and '.join(unknown)}."
        reasons.append(Notice("unknown_memory", sentence))
    if decisive := [reason for reason in reasons if reason.code in _DECISIVE]:
        return Fit(ram.bytes, kind, flash.bytes, False, decisive, arena)
    return Fit(ram.bytes, kind, flash.bytes, None if reasons else True, reasons, arena)


def faults(
    model: LoadedModel, runtime: Runtime, *, patched: bool = False, stack_bytes: int | None = None
) -> list[Notice]:
    """What TFLite Micro with these kernels is known to refuse or get wrong.

    `patched` and `stack_bytes` describe a firmware with ESP-NN, such as opjoule's own.
    """
    found = _fault_notices(model, runtime, patched, stack_bytes)
    return [notice for notice in found if notice.code in _DECISIVE]


def arena_bytes(model: LoadedModel, runtime: Runtime, core: str | None = None) -> int:
    """TFLite Micro's arena on a 32-bit processor, with these kernels' scratch buffers."""
    return _ram(model, _kernels(runtime, core)).arena_bytes


class _Limit(NamedTuple):
    need: _Need
    bytes: int | None
    words: str  # with a place for the bytes


def _shortage(memory: str, *limits: _Limit) -> list[Notice]:
    """The first limit that is exceeded or, failing that, the first that may be."""
    known = [(need, size, words) for need, size, words in limits if size is not None]
    over = [("over", *limit) for limit in known if limit[0].least_bytes > limit[1]]
    near = [("near", *limit) for limit in known if limit[0].most_bytes > limit[1]]
    return [
        Notice(
            f"{how}_{memory.lower()}",
            f"It needs about {need.bytes:,} bytes of {memory}, and {words.format(size)}"
            + f" {need.doubt}" * (how == "near"),
            needed_bytes=need.bytes,
            limit_bytes=size,
        )
        for how, need, size, words in (over + near)[:1]
    ]


def _in_litert(model: LoadedModel) -> _Footprint:
    totals, file_bytes = model.profile.totals, len(model.graph.content)
    least = int(totals["peak_live_bytes"] + totals["parameter_bytes"])
    doubt = "That is the least, as LiteRT may hold the file beside a packed copy of the weights."
    ram = _Need(least, least, (least + file_bytes) * (1 + MARGIN), doubt)
    kind = "the weights and the peak of live tensors, a lower bound for LiteRT"
    reasons = []
    if custom := {step.name for step in model.operators if step.custom} - _LITERT_CUSTOM:
        sentence = f"It needs a kernel for {', '.join(sorted(custom))}, which stock LiteRT lacks."
        reasons.append(Notice("unchecked", sentence, library="litert"))
    return _Footprint(ram, kind, _Need(file_bytes, file_bytes, file_bytes), reasons)


def _on_a_microcontroller(
    model: LoadedModel, device: Device, measured_arena_bytes: int | None
) -> _Footprint:
    kernels, profile = _kernels(device.runtime, device.core), model.profile
    plan, reasons = _ram(model, kernels), list(_fault_notices(model, device.runtime, False, None))
    arena, kind = plan.arena_bytes, f"an estimate of TFLite Micro's arena and stack{kernels.words}"
    ram = _Need.about(arena + plan.stack_bytes)
    if measured_arena_bytes:
        arena, kind = measured_arena_bytes, "the arena that the rig reported, and the stack"
        ram = _Need(arena + plan.stack_bytes, arena, arena)
    names = {operator.name for operator in _all_operators(model)}
    flash = _Need.about(len(model.graph.content) + code_bytes(names, kernels.build))
    if profile.resized:
        sentence = (
            "A microcontroller runs only the shapes that a file stores. These figures are for an "
            "export at the shape given: check that file."
        )
        reasons.append(Notice("unchecked", sentence, library="tflm"))
    footprint = _Footprint(ram, kind, flash, reasons, arena)
    return _for_a_vendor(footprint, model, device) if device.runtime == "vendor" else footprint


def _for_a_vendor(micro: _Footprint, model: LoadedModel, device: Device) -> _Footprint:
    """A vendor's compiler has its own operators, may work in place, and keeps only the weights."""
    profile, doubt = (
        model.profile,
        "That is in TFLite Micro, and the vendor's compiler may need less.",
    )
    written = (tensor for step in model.operators for tensor in step.outputs)
    largest = max((tensor.bytes for tensor in (*model.graph.main.inputs, *written)), default=0)
    own_rules = "The vendor's runtime has rules of its own, so this may not apply:"
    sentences = [f"{own_rules} {reason}" for reason in micro.reasons]
    unusual = sorted(profile.operator_names - _PLAIN_LAYERS)
    unusual += [profile.precision] * (profile.precision not in ("fp32", "int8"))
    if device.ram_bytes is None:  # an accelerator, of which nothing is known
        sentences = ["What this chip's own tools can run is not known."]
    elif unusual and not sentences:
        sentences = [
            f"TFLite Micro runs its {', '.join(unusual)}, but the vendor's runtime may not."
        ]
    return micro._replace(
        ram=micro.ram._replace(least_bytes=largest, doubt=doubt),
        flash=micro.flash._replace(least_bytes=profile.totals["parameter_bytes"], doubt=doubt),
        reasons=[Notice("unchecked", sentence, library="vendor") for sentence in sentences],
    )


class _Kernels(NamedTuple):
    needs: Callable[[Operator], Needs]
    build: str  # of tflm/code_bytes.csv. The ESP32-S3 borrows a Cortex-M4's
    words: str = ""


_CMSIS_NN = ", with CMSIS-NN's scratch"
_WITHOUT_DSP = _Kernels(partial(cmsis_nn_memory.needs, dsp=False), "m0plus_cmsis_O2", _CMSIS_NN)
_KERNELS = {
    "tflm": _Kernels(reference_needs, "m4_reference_O2"),
    "cmsis-nn": _Kernels(partial(cmsis_nn_memory.needs, dsp=True), "m4_cmsis_O2", _CMSIS_NN),
    "esp-nn": _Kernels(esp_nn_memory.needs, "m4_cmsis_O2", ", with ESP-NN's scratch"),
    "esp-nn-ansi": _Kernels(esp_nn_memory.plain_needs, "m4_reference_O2"),
    "vendor": _Kernels(reference_needs, "m4_cmsis_O2", "; the vendor's compiler plans its own"),
}


def _kernels(runtime: Runtime, core: str | None) -> _Kernels:
    return _WITHOUT_DSP if (runtime, core) == ("cmsis-nn", "cortex-m0plus") else _KERNELS[runtime]


def _once(work: Callable[..., _Result]) -> Callable[..., _Result]:
    """Keep a result for as long as its model lives, since many boards share a runtime.

    Layers that make no sense, as in a damaged file, give an error that names the file.
    """
    results: WeakKeyDictionary[LoadedModel, dict[Hashable, _Result]] = WeakKeyDictionary()

    @wraps(work)
    def kept(model: LoadedModel, *arguments: Hashable) -> _Result:
        if arguments not in (known := results.setdefault(model, {})):
            with errors_naming(model.profile.path):
                try:
                    known[arguments] = work(model, *arguments)
                except (LookupError, ArithmeticError) as error:
                    raise GraphError("is corrupt: a layer has impossible sizes") from error
        return known[arguments]

    return kept


@_once
def _unreached(model: LoadedModel) -> list[Subgraph]:
    """The other signatures of a file are loaded with its first. A later one is taken alone."""
    return [] if model.graph.entry else unreached_subgraphs(model.graph)


def _all_operators(model: LoadedModel) -> list[Operator]:
    subgraphs = (*model.graph.subgraphs.values(), *_unreached(model))
    return [operator for subgraph in subgraphs for operator in subgraph.operators]


@_once
def _ram(model: LoadedModel, kernels: _Kernels) -> Ram:
    def needs(operator: Operator) -> Needs:
        return kernels.needs(operator) if _has_shapes(operator) else Needs((), 0, 0)

    return plan_ram(model.graph, _unreached(model), needs)


def _has_shapes(operator: Operator) -> bool:
    """The file may give none behind a custom operator, whose own fault then stands for them."""
    return all(tensor.shape or tensor.certain for tensor in (*operator.operands, *operator.outputs))


@_once
def _fault_notices(
    model: LoadedModel, runtime: Runtime, patched: bool, stack_bytes: int | None
) -> list[Notice]:
    layers = list(_reference_faults(model))
    refused = {id(layer.operator.table) for layer in layers if layer.fault.effect in _DECISIVE}
    for operator in _all_operators(model):
        if id(operator.table) not in refused and not operator.custom and _has_shapes(operator):
            library: Library = "cmsis-nn" if runtime == "cmsis-nn" else "esp-nn"
            found = _kernel_faults(model, operator, runtime, patched, stack_bytes)
            step = _steps(model).get(id(operator.table))
            layers += [FaultyLayer(step, operator, library, fault) for fault in found]
    if model.graph.entry:
        sentence = (
            f"TFLite Micro invokes only a file's first subgraph, and {model.profile.signature} is "
            "not that. Export it as a file of its own, which these figures are for."
        )
        return [Notice("refused", sentence, library="tflm"), *notices(layers)]
    return notices(layers)


@_once
def _steps(model: LoadedModel) -> dict[int, int]:
    """Each operator's first step in the profile, by the id of its table."""
    return {id(step.table): index for index, step in reversed(list(enumerate(model.operators)))}


@_once
def _reference_faults(model: LoadedModel) -> list[FaultyLayer]:
    """Only the first shape that is stored wrongly is named, as the later ones follow from it."""
    layers = [
        FaultyLayer(_steps(model).get(id(operator.table)), operator, "tflm", fault)
        for operator in _all_operators(model)
        if (operator.custom or _has_shapes(operator)) and (fault := tflm_faults.fault(operator))
    ]
    for index, step in enumerate(() if model.profile.resized else model.operators):
        if fault := tflm_faults.shape_fault(step):
            return [FaultyLayer(index, step, "tflm", fault), *layers]
    return layers


def _kernel_faults(
    model: LoadedModel, operator: Operator, runtime: Runtime, patched: bool, stack_bytes: int | None
) -> Iterator[Fault]:
    if runtime == "cmsis-nn" and (fault := cmsis_nn_faults.fault(operator)):
        yield fault
    if runtime in ("esp-nn", "esp-nn-ansi"):
        yield from esp_nn_faults.plain_faults(operator)
    if runtime == "esp-nn" and operator.outputs:
        room = _ram(model, _KERNELS[runtime]).scratch_room.get(operator.outputs[0], inf)
        yield from esp_nn_faults.vector_faults(layer_of(operator), room, patched)
        if stack_bytes:
            yield from esp_nn_faults.stack_faults(operator, stack_bytes)
