"""What a kernel library refuses or gets wrong in a layer, and how users are told."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from opjoule.common.notices import Notice
from opjoule.graph.model import Operator

Effect = Literal["refused", "crash", "wrong_outputs", "unchecked"]
Library = Literal["tflm", "cmsis-nn", "esp-nn"]

_LIBRARIES = {"tflm": "TFLite Micro", "cmsis-nn": "CMSIS-NN", "esp-nn": "ESP-NN"}
_EFFECTS = {
    "refused": "does not run in",
    "crash": "can crash",
    "wrong_outputs": "can give wrong outputs in",
    "unchecked": "cannot be checked for",
}
_MOST_NAMED_LAYERS = 8


class Fault(NamedTuple):
    effect: Effect
    cause: str  # a clause about the layer
    remedy: str  # a sentence, without its full stop


Rule = Callable[[Operator], Iterator[Fault]]


class Rules:
    """A library's rules, each a function that yields the faults of one operator."""

    def __init__(self) -> None:
        self._by_operator: dict[str, list[Rule]] = defaultdict(list)

    def on(self, names: str | Iterable[str]) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            for name in names.split() if isinstance(names, str) else names:
                self._by_operator[name].append(rule)
            return rule

        return register

    def first_fault(self, operator: Operator) -> Fault | None:
        """Rules apply in the order written, so each may assume that the earlier ones hold."""
        rules = () if operator.custom else self._by_operator.get(operator.name, ())
        return next((fault for rule in rules for fault in rule(operator)), None)


class FaultyLayer(NamedTuple):
    step: int | None  # as in the profile; None for a layer that this invocation does not run
    operator: Operator
    library: Library
    fault: Fault


def notices(layers: Iterable[FaultyLayer]) -> list[Notice]:
    """One fault tends to repeat in every block, so each remedy is given once."""
    alike: dict[tuple[str, str, str], list[FaultyLayer]] = defaultdict(list)
    for layer in layers:
        alike[layer.library, layer.fault.effect, layer.fault.remedy].append(layer)
    return [_notice(*group) for group in alike.values()]


def _notice(first: FaultyLayer, *others: FaultyLayer) -> Notice:
    name, (effect, cause, remedy) = first.operator.name, first.fault
    layer = f"The file's {name}" if first.step is None else f"Layer {first.step} ({name})"
    sentence = f"{layer} {_EFFECTS[effect]} {_LIBRARIES[first.library]}: {cause}. {remedy}."
    if later := [str(other.step) for other in others if other.step is not None]:
        more = f" and {len(later) - _MOST_NAMED_LAYERS} more" * (len(later) > _MOST_NAMED_LAYERS)
        sentence += f" The same goes for layer {', '.join(later[:_MOST_NAMED_LAYERS])}{more}."
    steps = [each.step for each in (first, *others) if each.step is not None]
    return Notice(effect, sentence, library=first.library, operator=name, steps=steps)
