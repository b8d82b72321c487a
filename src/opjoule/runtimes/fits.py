"""Whether a model fits a device: its runtime computes it rightly, within the RAM and flash."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from opjoule.common.notices import Notice
from opjoule.graph.profile import LoadedModel
from opjoule.runtimes.assess import Kernels, assess

Runtime = Literal["litert", "tflm", "cmsis-nn", "esp-nn", "esp-nn-ansi", "vendor"]
_KERNELS: dict[str, Kernels] = {"esp-nn": "esp-nn", "esp-nn-ansi": "esp-nn-ansi"}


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


def check_fit(
    model: LoadedModel,
    device: Device,
    *,
    ram_budget_bytes: int | None = None,
    flash_budget_bytes: int | None = None,
    measured_arena_bytes: int | None = None,
) -> Fit:
    totals, reasons = model.profile.totals, []
    if device.runtime == "litert":
        ram_bytes = int(totals["peak_live_bytes"] + totals["parameter_bytes"])
        kind = "the weights and the peak of live tensors, a lower bound for LiteRT"
    else:
        ram_bytes = measured_arena_bytes or arena_bytes(model, device.runtime)
        kind, reasons = "an estimate of TFLite Micro's arena", faults(model, device.runtime)
    flash_bytes = int(totals["file_bytes"])
    for memory, needed, limits in (
        ("RAM", ram_bytes, (device.ram_bytes, device.largest_block_bytes, ram_budget_bytes)),
        ("flash", flash_bytes, (device.flash_bytes, flash_budget_bytes)),
    ):
        if needed > (limit := min((each for each in limits if each is not None), default=needed)):
            sentence = f"It needs {needed:,} bytes of {memory}, and there are {limit:,}."
            reasons.append(Notice(f"over_{memory.lower()}", sentence, limit_bytes=limit))
    known = device.ram_bytes is not None or ram_budget_bytes is not None
    return Fit(ram_bytes, kind, flash_bytes, False if reasons else known or None, reasons)


def faults(
    model: LoadedModel, runtime: Runtime, *, patched: bool = False, stack_bytes: int | None = None
) -> list[Notice]:
    """What TFLite Micro with these kernels refuses or gets wrong."""
    found = assess(
        model.profile.file.source, _KERNELS.get(runtime, "reference"), stack_bytes or 2**30
    )
    return [Notice("refused", reason, library="tflm") for reason in found.refusals] + [
        Notice(layer.effect, str(layer), library="esp-nn") for layer in found.faults
    ]


def arena_bytes(model: LoadedModel, runtime: Runtime) -> int:
    """TFLite Micro's arena on a 32-bit processor, with these kernels' scratch buffers."""
    return assess(model.profile.file.source, _KERNELS.get(runtime, "reference")).arena_bytes
