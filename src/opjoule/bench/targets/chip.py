"""What is known of one kind of microcontroller. By itself, what holds for any of them."""

from collections.abc import Iterable, Mapping, Sequence

from opjoule.bench.parts import Finding
from opjoule.runtimes.assess import FaultyLayer


class Chip:
    """Each method takes the facts of the board's handshake."""

    silence_advice = ""
    clock_advice = "Build the firmware for that clock, or correct frequency_hz."
    memory_advice = "If it has some, build the firmware to use it."
    crash_advice = ""

    def hardware(self, facts: Mapping[str, str]) -> dict[str, str]:
        return {}

    def checks(self, facts: Mapping[str, str]) -> Iterable[Finding]:
        return ()

    def faulty_layers(self, facts: Mapping[str, str], model: bytes) -> Sequence[FaultyLayer]:
        """Those that the board's kernels are known to get wrong."""
        return ()
