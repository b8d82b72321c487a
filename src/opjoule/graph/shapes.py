"""Settles the shapes of an operator's outputs from those of its inputs, or calls them unknown.

A file's stored shapes cannot be taken as they are. A converter stores 1 for every open axis, even
where ten time steps are folded into it, and nothing for some outputs. So shapes are worked out as
the runtime does it, and the stored ones serve only where no rule applies.
"""

import struct
from collections.abc import Sequence
from math import prod

from opjoule.graph.model import MAX_VALUES, VALUE_TYPES, GraphError, Operator, State, Tensor
from opjoule.graph.shape_rules import CUSTOM_RULES, RULES
from opjoule.graph.tflite.reader import MAX_ELEMENTS, MAX_RANK
from opjoule.graph.values import computed_values
from opjoule.graph.views import VIEWS, stand_in

# Neither the file nor one run tells how much these give for another input.
_SIZED_BY_VALUES = {"WHERE", "UNIQUE", "SEGMENT_SUM", "SKIP_GRAM", "EMBEDDING_LOOKUP_SPARSE"}
# What a rule raises for a value that is unknown, or for inputs or options that make no sense.
_NO_ANSWER = (ValueError, LookupError, TypeError, ArithmeticError, struct.error, GraphError)


def settle(operator: Operator) -> None:
    operands = operator.operands
    given = all(tensor.certain for tensor in operands)
    by_values = operator.name in _SIZED_BY_VALUES
    results = _by_rule(operator)
    for index, output in enumerate(operator.outputs):
        if results and given:
            state = results[index]
        elif output.fixed and not by_values and all(tensor.as_stated for tensor in operands):
            state = State(output.stated)
        else:
            state = State(results[index].shape if results else output.stated, certain=False)
        if output.observed is not None and (state.shape != output.observed or not state.certain):
            # A rule that gave no answer lacked values, so another input may give another shape.
            lacked_values = not results and (_has_rule(operator) or bool(operator.calls))
            steady = given and not by_values and not lacked_values
            state = State(output.observed, certain=steady)
        output.become(state)


def settle_shapes(inputs: Sequence[Tensor], steps: Sequence[Operator]) -> bool:
    """True if no size of the steps, which `invocation` has settled, is a guess."""
    return all(run.certain for step in steps for run, _ in step.runs)


def _has_rule(operator: Operator) -> bool:
    if operator.custom:
        return operator.name in CUSTOM_RULES
    return operator.name in RULES or operator.name in VIEWS


def _by_rule(operator: Operator) -> list[State]:
    """A state for each output, or none."""
    if not _has_rule(operator) or not operator.outputs:
        return []
    try:
        results = _applied(operator)
    except _NO_ANSWER:
        return []
    shapes = [result.shape for result in results]
    if len(results) != len(operator.outputs) or any(min(each, default=0) < 0 for each in shapes):
        return []
    for shape in shapes:
        if len(shape) > MAX_RANK or prod(size or 1 for size in shape) > MAX_ELEMENTS:
            raise GraphError(f"makes a tensor of the absurd shape {shape}")
    return results


def _applied(operator: Operator) -> list[State]:
    if operator.custom:
        return [State(tuple(shape)) for shape in CUSTOM_RULES[operator.name](operator)]
    if operator.name in VIEWS:
        index, rule = VIEWS[operator.name]
        data = operator.operand(index)
        return [
            State(part.shape, part if data.values is not None and part.size <= MAX_VALUES else None)
            for part in rule(operator, stand_in(data))
        ]
    shape, values = tuple(RULES[operator.name](operator)), None
    if prod(shape) <= MAX_VALUES and operator.outputs[0].dtype in VALUE_TYPES:
        values = computed_values(operator, shape)
    return [State(shape, values)] * len(operator.outputs)
