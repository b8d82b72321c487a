"""What opjoule knows of a kind of microcontroller. Each kind's own file subclasses it."""

from collections.abc import Iterable, Mapping

from opjoule.bench.faults import Finding
from opjoule.common.notices import Notice
from opjoule.graph.profile import LoadedModel


class Chip:
    """What holds for any microcontroller. Each method takes the facts of its handshake."""

    silence_advice = ""
    clock_advice = "Build the firmware for that clock, or correct frequency_hz."
    memory_advice = "If it has some, build the firmware to use it."
    crash_advice = ""

    def hardware(self, facts: Mapping[str, str]) -> dict[str, str]:
        return {}

    def checks(self, facts: Mapping[str, str]) -> Iterable[Finding]:
        return ()

    def kernel_faults(self, facts: Mapping[str, str], model: LoadedModel) -> list[Notice]:
        """The layers that the chip's own kernels are known to get wrong."""
        return []
