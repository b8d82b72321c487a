"""How much memory a model needs in a rig's runtime, and whether the rig has it."""

from pathlib import Path
from typing import NamedTuple

from opjoule.costs.model import Memory
from opjoule.graph.profile import Profile
from opjoule.runtimes import esp32s3
from opjoule.runtimes.assess import Kernels, assess, fault_sentences

_KERNELS: dict[str, Kernels] = {"esp-nn": "esp-nn", "esp-nn-ansi": "esp-nn-ansi"}
_RAM_KINDS = {
    "litert": "the weights and the peak of live tensors, a lower bound for LiteRT",
    "esp-nn": "an estimate of TFLite Micro's arena, with ESP-NN's scratch buffers",
    "esp-nn-ansi": "an estimate of TFLite Micro's arena",
    "tflite-micro": "an estimate of TFLite Micro's arena, without CMSIS-NN's scratch buffers",
    "vendor": "an estimate of TFLite Micro's arena; the vendor's compiler plans its own",
}


class Room(NamedTuple):
    ram_bytes: int
    ram_kind: str  # what kind of figure that is
    flash_bytes: int  # the file, without the runtime's own code
    fits: bool | None  # None where the rig's limits or its runtime's rules are not known
    obstacles: list[str]


def room_for(
    source: Path | bytes, profile: Profile, memory: Memory, arena_bytes: int | None = None
) -> Room:
    """`arena_bytes` is what the rig itself reported, if it has run this file."""
    kind, flash_bytes = _RAM_KINDS[memory.planner], int(profile.totals["file_bytes"])
    obstacles, unsure = [], memory.ram_bytes is None
    if memory.planner == "litert":
        ram_bytes = int(profile.totals["peak_live_bytes"] + profile.totals["parameter_bytes"])
    else:
        found = assess(source, _KERNELS.get(memory.planner, "reference"))
        ram_bytes = found.arena_bytes
        if memory.planner == "vendor":
            # Its operators and types are not TFLite Micro's, and it has none of the custom ones.
            unsure |= bool(found.refusals or profile.uncounted_ops)
        else:
            obstacles += [*found.refusals, *fault_sentences(found.faults)]
        if profile.resized:  # a microcontroller runs only the shapes that the file stores
            ram_bytes, unsure = int(profile.totals["peak_live_bytes"]), True
            kind = "the peak of live tensors at the shape given, a lower bound for the arena"
    if arena_bytes:
        ram_bytes, kind = arena_bytes, "the arena that the rig reported"
    if memory.ram_bytes is not None and ram_bytes > memory.ram_bytes:
        psram = memory.planner in _KERNELS and ram_bytes <= esp32s3.PSRAM_BYTES
        obstacles.append(
            f"It needs {ram_bytes:,} bytes of RAM, and there are {memory.ram_bytes:,}."
            + " It would fit in a module's PSRAM, which is slower." * psram
        )
    if memory.flash_bytes is not None and flash_bytes > memory.flash_bytes:
        obstacles.append(
            f"It needs {flash_bytes:,} bytes of flash, and there are {memory.flash_bytes:,}."
        )
    fits = False if obstacles else None if unsure else True
    return Room(ram_bytes, kind, flash_bytes, fits, obstacles)
