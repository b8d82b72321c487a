"""A board, or a rig of the user's own: its hardware, its runtime, and who measured it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, get_args

from opjoule.common.errors import OpjouleError
from opjoule.costs.prediction import NotNegative, Positive
from opjoule.published.credit import MLCOMMONS_NOTICE, UNVERIFIED
from opjoule.runtimes.cycles import Cache, Core, Kernels, Processor
from opjoule.runtimes.fits import Device

# Whose cycles are counted for each runtime. A vendor's compiler has loops much like CMSIS-NN's.
_KERNELS: dict[str, Kernels] = {
    "tflm": "reference",
    "cmsis-nn": "cmsis-nn",
    "vendor": "cmsis-nn",
    "esp-nn": "esp-nn",
    "esp-nn-ansi": "esp-nn-ansi",
}
_CLOCKS_MHZ = (0.01, 2000)
_MOST_OVERCLOCK = 4
_MOST_POWER_W = 10  # more than any microcontroller's board draws
_RESCALED = "Your own results then set the scale."


@dataclass(frozen=True)
class Power:
    """What a board draws while it infers, which on a microcontroller hardly varies by model."""

    watts: Positive
    spread: NotNegative = 0.05  # the standard deviation of its logarithm, over models and units
    clock_hz: float | None = None  # at which it was measured, if not at the board's own


@dataclass(frozen=True)
class Board:
    name: str
    hardware: str | None = None
    runtime: str | None = None  # in words, with the build that the figures assume
    device: Device = field(default_factory=Device)  # the kind of runtime, the core and the memory
    core_name: str | None = None  # where the core is not the one whose cycles are counted
    clock_hz: Positive | None = None  # a bare core has none until the user gives it
    cache: Cache | None = None  # between the core and the weights in flash
    psram_cache: Cache | None = None  # the same for weights in PSRAM, where the chip takes any
    own_memory_clock: bool = False  # whether a miss takes as long at any clock of the core
    flash_wait_cycles: NotNegative = 0  # for each miss of a flash accelerator like the STM32L4's
    file_aligned: bool = True  # whether the model's file starts at a multiple of 16 bytes
    power: Power | None = None
    variant: bool = False  # another runtime or lab, on hardware that has a plainer name
    rescaled: bool = False  # to the user's own results
    simulated: bool = False
    campaign: str | None = None  # the campaigns or the published rig that its costs rest on
    boundary: str | None = None  # what the energy includes
    measured_by: str | None = None  # where it was not opjoule
    credit: str | None = None  # which stands beside every figure
    mlperf: bool = False  # whether the credit needs the wording that MLCommons asks for
    cautions: tuple[str, ...] = ()  # whole sentences, which hold for every prediction

    def __post_init__(self) -> None:
        if any(min(cache) <= 0 for cache in (self.cache, self.psram_cache) if cache):
            raise ValueError("a cache's size, line and cycles are above zero")

    @cached_property
    def processor(self) -> Processor:
        """What decides a microcontroller's cycles."""
        device = self.device
        core = next((each for each in get_args(Core) if each == device.core), None)
        kernels = _KERNELS.get(device.runtime)
        on_esp32s3 = kernels in ("esp-nn", "esp-nn-ansi")
        if not (core and kernels) or (kernels != "reference" and on_esp32s3 != (core == "esp32s3")):
            raise OpjouleError(f"opjoule has no model of the kernels that {self.name} runs.")
        cache = {"flash": self.cache, "psram": self.psram_cache, "ram": None}[device.weights_in]
        waits = self.flash_wait_cycles
        return Processor(core, kernels, device.weights_in, cache, waits, self.file_aligned)

    def require_clock(self) -> float:
        if self.clock_hz is None:
            raise OpjouleError(f"{self.name} is a bare core. Give its clock with --clock-mhz.")
        return self.clock_hz

    def at_clock(self, clock_mhz: float) -> Self:
        """Power changes with the clock, so it stays known only where it was measured."""
        if not _CLOCKS_MHZ[0] <= clock_mhz <= _CLOCKS_MHZ[1]:
            raise OpjouleError(f"--clock-mhz is {clock_mhz:g}. Give it in MHz, as in 120.")
        clock_hz = clock_mhz * 1e6
        if self.clock_hz and clock_hz > _MOST_OVERCLOCK * self.clock_hz:
            raise OpjouleError(
                f"--clock-mhz is {clock_mhz:g}, far above the {self.clock_hz / 1e6:g} MHz of "
                f"{self.name}. For another chip, name its bare core."
            )
        holds = self.power and clock_hz in (self.clock_hz, self.power.clock_hz)
        faster = clock_hz / self.clock_hz if self.clock_hz and self.own_memory_clock else 1
        cache, psram_cache = (
            each and each._replace(miss_cycles=each.miss_cycles * faster)
            for each in (self.cache, self.psram_cache)
        )
        power = self.power if holds else None
        return replace(self, clock_hz=clock_hz, power=power, cache=cache, psram_cache=psram_cache)

    def with_weights_in(self, memory: str) -> Self:
        places = ["flash", "ram", *["psram"] * bool(self.psram_cache)]
        if memory not in places:
            raise OpjouleError(
                f"--weights-in is {memory!r}, but on {self.name} the weights lie in "
                f"{' or '.join(places)}."
            )
        return replace(self, device=replace(self.device, weights_in=memory))  # type: ignore[arg-type]

    def with_power(self, power_w: float) -> Self:
        if not 0 < power_w < _MOST_POWER_W:
            raise OpjouleError(f"--power-w is {power_w:g}. Give it in watts, as in 0.05.")
        return replace(
            self, power=Power(power_w), boundary="the power that you gave, times latency"
        )

    def provenance(self) -> list[str]:
        """All that can be said of where its figures come from, a paragraph to each entry."""
        rig = ", in ".join(filter(None, (self.hardware, self.runtime)))
        paragraphs = [
            "SIMULATED: these costs come from a simulated rig." if self.simulated else None,
            f"{'Rig' if self.hardware else 'Runtime'}: {rig}." if rig else None,
            *self.cautions,
            self.full_credit,
            _RESCALED if self.rescaled else None,
            f"Boundary: {self.boundary}." if self.boundary else None,
        ]
        return list(filter(None, paragraphs))

    @property
    def full_credit(self) -> str | None:
        return f"{self.credit} {MLCOMMONS_NOTICE}" if self.mlperf else self.credit

    @property
    def short_credit(self) -> str:
        parts = (self.credit, UNVERIFIED * self.mlperf, _RESCALED * self.rescaled)
        return " ".join(filter(None, parts))
