"""Changes to a model that would save cycles on a microcontroller, each priced as a whole model."""

from collections.abc import Sequence
from typing import NamedTuple

from opjoule.runtimes.cycles import Processor
from opjoule.runtimes.layers import Layer


class Hint(NamedTuple):
    code: str  # the kind of change
    steps: tuple[int, ...]  # the layers to change
    change: str  # a sentence or two, without the saving
    saved_cycles: float  # in the whole model
    saved_share: float  # of the whole model's cycles

    def __str__(self) -> str:
        return f"{self.change} That saves {self.saved_share:.0%} of the model's cycles."


def cycle_hints(layers: Sequence[Layer], processor: Processor) -> list[Hint]:
    """The changes worth making, the largest saving first."""
    return []
