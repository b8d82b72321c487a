"""What one invocation runs: the operators in order, with calls unfolded and shapes settled.

A loop is really stepped through: its counters are small values that the shapes' rules carry along.
An operator is settled again only when one of its tensors has changed, so a pass costs little.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opjoule.graph.arithmetic import has_macs, lacks_shapes, products
from opjoule.graph.model import Graph, GraphError, Operator, Shape, Subgraph, Tensor, TensorState
from opjoule.graph.shapes import REDUCTIONS, settle
from opjoule.graph.tflite.reader import MAX_REFERENCES, MAX_TABLES, read_graph
from opjoule.graph.windows import window_of

MAX_NESTING = 32
MAX_STEPS = MAX_TABLES // 2  # as many as a graph with no calls can hold, each with its output
_MAX_EFFORT = 1_000_000  # for all loops together, in visits to an operator
_SETTLING_EFFORT = 10

BRANCHES = {"IF", "STABLEHLO_CASE"}
LOOPS = {"WHILE", "STABLEHLO_WHILE"}
_UNPACKING = {"DEQUANTIZE", "DENSIFY"}
_UNKNOWN_WORK = BRANCHES | LOOPS | {"DELEGATE", "STABLEHLO_CUSTOM_CALL"}


def is_uncounted(operator: Operator) -> bool:
    unknown_work = operator.name in _UNKNOWN_WORK and not operator.followed
    return operator.custom or unknown_work or operator.hides_sizes or lacks_shapes(operator)


def invocation(graph: Graph, batch: int = 1) -> list[Operator]:
    """The least that an invocation runs. A loop's operators follow it once, with their `repeats`.

    Where the data decides, that is a branch's cheapest arm and no pass of a loop. Unpacking of
    constants is left out, as the runtime does it once. The unpacked tensor then stands for the
    constant.
    """
    for subgraph in graph.subgraphs.values():
        _check_order(subgraph)
        for operator in filter(unpacks_constant, subgraph.operators):
            packed, unpacked = operator.operand(0).stored_as, operator.outputs[0]
            unpacked.packed, unpacked.shape = packed, packed.shape
    _check_calls(graph, (graph.entry,), {})
    for tensor in graph.main.inputs:
        if tensor.observed is None and 0 in tensor.dynamic_axes:
            tensor.shape = (batch, *tensor.shape[1:])
    follower = _Follower(graph)
    block = follower.block(graph.main, {})
    with np.errstate(all="raise"):  # so that a division by zero gives no size
        follower.run(block)
    steps = _listed(block)
    if all(run.certain for step in steps if has_macs(step) for run, _ in step.runs):
        return steps
    return [step._replace(hides_sizes=_loses_sizes(step)) for step in steps]


def _loses_sizes(step: Operator) -> bool:
    return any(
        not run.certain and all(tensor.certain for tensor in run.operands) for run, _ in step.runs
    )


def _check_order(subgraph: Subgraph) -> None:
    unwritten = {tensor for operator in subgraph.operators for tensor in operator.outputs}
    unwritten.difference_update(subgraph.inputs)
    for step, operator in enumerate(subgraph.operators):
        if any(tensor in unwritten and not tensor.variable for tensor in operator.operands):
            raise GraphError(
                f"has a cyclic reference: operator {step} ({operator.name}) reads a tensor "
                "before it is written"
            )
        unwritten.difference_update(operator.outputs)


def _check_calls(graph: Graph, callers: tuple[int, ...], depths: dict[int, int]) -> None:
    """Refuse recursion, and record in `depths` how deep the calls under each subgraph go."""
    operators = graph.subgraphs[callers[-1]].operators
    callees = {call for operator in operators for call in operator.calls}
    for callee in callees:
        if callee in callers:
            raise GraphError(f"has a cyclic reference: subgraph {callee} ends up calling itself")
        if len(callers) + depths.get(callee, 0) > MAX_NESTING:
            raise GraphError(f"nests subgraphs beyond the limit of {MAX_NESTING} levels")
        if callee not in depths:
            _check_calls(graph, (*callers, callee), depths)
    depths[callers[-1]] = max((depths[callee] + 1 for callee in callees), default=0)


_Sizes = tuple[tuple[Shape, bool], ...]  # each tensor's shape, and whether that is certain


def unpacks_constant(operator: Operator) -> bool:
    unpacks = operator.name in _UNPACKING and not operator.custom and len(operator.outputs) == 1
    return unpacks and operator.operand(0).constant


class _Site:
    """An operator at one place of the unfolded graph, and the sizes that it has run with."""

    def __init__(self, operator: Operator, blocks: Sequence["_Block"]) -> None:
        self.operator, self.blocks = operator, blocks
        self.tensors = [*operator.operands, *operator.outputs]
        self.followed = True  # until a branch or a loop depends on the data
        self.version = -1
        self.sizes: _Sizes = ()
        self.runs: dict[_Sizes, int] = {}

    def current_version(self) -> int:
        return sum([tensor.version for tensor in self.tensors])

    def current_sizes(self) -> _Sizes:
        return tuple([(tensor.shape, tensor.certain) for tensor in self.tensors])


class _Block(NamedTuple):
    """A subgraph at one place where it is called."""

    sites: Sequence[_Site]
    results: Sequence[Tensor]


class _Follower:
    """Steps through calls, branches and loops, with shapes in place of data."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._operators = self._references = self._effort = 0

    def block(self, subgraph: Subgraph, renamed: dict[Tensor, Tensor]) -> _Block:
        sites = []
        for operator in subgraph.operators:
            self._admit(len(operator.inputs) + len(operator.outputs))
            if unpacks_constant(operator):
                continue
            if renamed:
                operator = operator.on(renamed)
            sites.append(_Site(operator, self._callees(operator) if operator.calls else ()))
        return _Block(sites, [renamed.get(tensor, tensor) for tensor in subgraph.outputs])

    def _callees(self, operator: Operator) -> list[_Block]:
        inputs, outputs = operator.inputs, operator.outputs
        if operator.name == "CALL_ONCE":  # which runs on loading
            return []
        if operator.name in BRANCHES:  # the first input picks the arm
            inputs = inputs[1:]
        elif operator.name in LOOPS:
            # What a pass changes lives in the loop's outputs, and the rest stays where it is.
            body = self._graph.subgraphs[operator.calls[1]]
            lists = (inputs, outputs, body.inputs, body.outputs)
            if len(set(map(len, lists))) > 1 or None in inputs:
                return []
            inputs = [
                given if before is after else carried
                for given, carried, before, after in zip(*lists, strict=True)
            ]
            outputs = []
        return [self._call(index, inputs, outputs) for index in operator.calls]

    def _call(
        self, index: int, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor]
    ) -> _Block:
        callee = self._graph.subgraphs[index]
        self._admit(len(callee.tensors) + len(callee.inputs) + len(callee.outputs))
        # Each call has tensors of its own, or two calls would seem to keep them alive in between.
        renamed = {tensor: tensor.twin() for tensor in callee.tensors if not tensor.constant}
        results = zip(callee.outputs, outputs, strict=False)
        renamed.update((ours, theirs) for ours, theirs in results if not ours.constant)
        renamed.update(
            (ours, theirs) for ours, theirs in zip(callee.inputs, inputs, strict=False) if theirs
        )
        return self.block(callee, renamed)

    def _admit(self, references: int) -> None:
        self._operators += 1
        self._references += references
        if self._operators > MAX_STEPS or self._references > MAX_REFERENCES:
            raise GraphError(
                f"is too large: an invocation unfolds past {MAX_STEPS:,} operators or "
                f"{MAX_REFERENCES:,} links. Export it in parts"
            )

    def run(self, block: _Block) -> list[TensorState]:
        for site in block.sites:
            self._effort += 1 + len(site.tensors) // _SETTLING_EFFORT
            if site.operator.calls or site.version != site.current_version():
                self._effort += _SETTLING_EFFORT + len(site.tensors) // 4
                self._settle(site)
                site.version, site.sizes = site.current_version(), site.current_sizes()
            site.runs[site.sizes] = site.runs.get(site.sizes, 0) + 1
        return [tensor.state for tensor in block.results]

    def _settle(self, site: _Site) -> None:
        operator = site.operator
        if not site.blocks:
            site.followed, results = False, None
        elif operator.name in LOOPS:
            results = self._loop(site)
        elif operator.name in BRANCHES:
            results = self._branch(site)
        else:
            results = self.run(site.blocks[0])
        if results is None:
            settle(operator)
        else:
            _assign(operator.outputs, results)

    def _loop(self, site: _Site) -> list[TensorState] | None:
        condition, body = site.blocks
        carried = [tensor.state for tensor in site.operator.inputs if tensor]
        while site.followed and self._effort < _MAX_EFFORT:
            self._effort += 1 + len(carried) // 2
            _assign(site.operator.outputs, carried)
            goes_on = _number(self.run(condition))
            if goes_on is None:
                break
            if not goes_on:
                return carried
            carried = self.run(body)
        site.followed = False
        return None

    def _branch(self, site: _Site) -> list[TensorState] | None:
        arms, choice = site.blocks, _number([site.operator.operand(0).state])
        if choice is not None:
            index = (not choice) if site.operator.name == "IF" else choice
            return self.run(arms[int(index) if 0 <= index < len(arms) else -1])
        site.followed = False
        return list(map(_common, zip(*map(self.run, arms), strict=False)))


def _common(states: Sequence[TensorState]) -> TensorState:
    """What is known of a tensor that may be in any of these states."""
    shape = states[0].shape
    return TensorState(shape, certain=all(each.certain and each.shape == shape for each in states))


def _assign(tensors: Sequence[Tensor], states: Sequence[TensorState]) -> None:
    for tensor, state in zip(tensors, states, strict=False):
        tensor.become(state)


def _number(states: Sequence[TensorState]) -> float | None:
    values = states[0].values if states else None
    return None if values is None or values.size != 1 else float(values.item())


def _listed(block: _Block) -> list[Operator]:
    """Each operator that ran, once, with a call replaced by what it ran."""
    steps = []
    for site in block.sites:
        if not site.runs:
            continue
        step, inner = _with_runs(site), [_listed(each) for each in site.blocks]
        if step.name in LOOPS and site.followed:
            *earlier, last = step, *inner[0], *inner[1]
            carried = [*last.carried, *zip(step.outputs, site.blocks[1].results, strict=True)]
            steps += [*earlier, last._replace(carried=carried)]
        elif step.name in BRANCHES and inner:
            taken = inner if site.followed else [min(inner, key=_macs)]
            choice = step._replace(outputs=(), variants=())
            steps += [choice, *(each for arm in taken for each in arm)]
        else:
            steps += inner[0] if inner and step.name not in LOOPS else [step]
    return steps


def _with_runs(site: _Site) -> Operator:
    operator, variants = site.operator, []
    if list(site.runs) != [site.current_sizes()]:
        for sizes, count in site.runs.items():
            then = {
                tensor: tensor.resized(*size)
                for tensor, size in zip(site.tensors, sizes, strict=True)
            }
            variants.append((operator.on(then), count))
    repeats, followed = sum(site.runs.values()), site.followed and bool(site.blocks)
    if repeats == 1 and not variants and not followed:
        return operator
    return operator._replace(repeats=repeats, variants=variants, followed=followed)


def _macs(steps: Sequence[Operator]) -> int:
    runs = (run for step in steps for run in step.runs)
    return sum(product.macs * count for operator, count in runs for product in products(operator))


_TRIAL_SIZE = 1024  # longer than a stride or a frame that might hide the change


def _may_hide_a_length(steps: Sequence[Operator]) -> bool:
    """False for most graphs, whose open axis stays first. That spares them the trial."""
    return any(
        step.calls
        or "SEQUENCE" in step.name
        or any(any(tensor.dynamic_axes) for tensor in step.operands)
        or (_is_reduction(step) and not step.outputs[0].dynamic_axes)
        for step in steps
    )


def first_axis_is_a_length(steps: Sequence[Operator], graph: Graph) -> bool:
    """Whether an open first axis is a length, and not a batch that may fairly be counted as 1.

    A file does not say so, but the examples of a batch never meet. If a longer first axis gives a
    window more to slide over, a sum more terms or a loop more passes, then it is a length.
    `steps` have a first axis of 1, and `graph` is theirs.
    """
    if not _may_hide_a_length(steps):
        return False
    try:
        longer = invocation(read_graph(graph.content, graph.signature), batch=_TRIAL_SIZE)
    except GraphError:  # its tensors would be too large, as a waveform's would not
        return False
    return len(steps) != len(longer) or any(
        long.certain and _per_example(short) != _per_example(long)
        for short, long in zip(steps, longer, strict=True)
    )


def _per_example(step: Operator) -> tuple[object, ...]:
    span: Sequence[int] = ()
    if window_of(step).kernel and step.outputs:
        span = step.outputs[0].shape[1:]
    elif "_SEQUENCE_" in step.name and not step.custom:
        time_axis = 0 if step.option("TimeMajor", False) else 1
        span = step.operand(0).shape[time_axis : time_axis + 1]
    elif _is_reduction(step):
        span = [step.operand(0).elements // (step.outputs[0].elements or 1)]
    return step.repeats, span, [product.depth for product in products(step)]


def _is_reduction(step: Operator) -> bool:
    return step.name in REDUCTIONS and not step.custom and bool(step.operands and step.outputs)
