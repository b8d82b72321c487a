"""Follows one invocation through calls, branches and loops, with shapes in place of data.

A loop is really stepped through: its counters are small values that the shapes' rules carry along.
An operator is settled again only when one of its tensors has changed, so a pass costs little.
"""

from collections.abc import Sequence
from typing import NamedTuple

from opjoule.graph.arithmetic import products
from opjoule.graph.model import GraphError, Model, Operator, Shape, State, Subgraph, Tensor
from opjoule.graph.shapes import settle
from opjoule.graph.tflite.reader import MAX_REFERENCES, MAX_TABLES

MAX_STEPS = MAX_TABLES // 2  # as many as a graph with no calls can hold, each with its output
_MAX_EFFORT = 1_000_000  # for all loops together, in visits to an operator
_SETTLING_EFFORT = 10

BRANCHES = {"IF", "STABLEHLO_CASE"}
LOOPS = {"WHILE", "STABLEHLO_WHILE"}
_UNPACKING = {"DEQUANTIZE", "DENSIFY"}

_Sizes = tuple[tuple[Shape, bool], ...]  # each tensor's shape, and whether that is certain


def unpacks_constant(operator: Operator) -> bool:
    unpacks = operator.name in _UNPACKING and not operator.custom and len(operator.outputs) == 1
    return unpacks and operator.operand(0).constant


def unfolded(model: Model) -> list[Operator]:
    follower = _Follower(model)
    block = follower.block(model.subgraphs[model.entry], {})
    follower.run(block)
    return _listed(block)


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
    sites: Sequence[_Site]
    results: Sequence[Tensor]


class _Follower:
    def __init__(self, model: Model) -> None:
        self._model = model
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
            body = self._model.subgraphs[operator.calls[1]]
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
        callee = self._model.subgraphs[index]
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

    def run(self, block: _Block) -> list[State]:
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

    def _loop(self, site: _Site) -> list[State] | None:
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

    def _branch(self, site: _Site) -> list[State] | None:
        arms, choice = site.blocks, _number([site.operator.operand(0).state])
        if choice is not None:
            index = (not choice) if site.operator.name == "IF" else choice
            return self.run(arms[int(index) if 0 <= index < len(arms) else -1])
        site.followed = False
        return list(map(_common, zip(*map(self.run, arms), strict=False)))


def _common(states: Sequence[State]) -> State:
    """What is known of a tensor that may be in any of these states."""
    shape = states[0].shape
    return State(shape, certain=all(each.certain and each.shape == shape for each in states))


def _assign(tensors: Sequence[Tensor], states: Sequence[State]) -> None:
    for tensor, state in zip(tensors, states, strict=False):
        tensor.become(state)


def _number(states: Sequence[State]) -> float | None:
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
