"""The RAM and flash that TFLite Micro takes on a 32-bit processor.

The arena's head holds tensors and the kernels' scratch buffers, placed here as the runtime's greedy
planner places them. Its tail holds what stays for good: a record for each tensor and operator, each
output channel's scale, and the model's state. The sizes of records, stack frames and code are those
of an emulated Cortex-M4 for the common operators, and a typical size for the others.
"""

import csv
from collections.abc import Callable, Collection, Sequence
from functools import cache
from math import inf
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opjoule.graph.model import BITS, Graph, Operator, Subgraph, Tensor
from opjoule.graph.steps import resource_bytes
from opjoule.runtimes.work import round_up

_ALIGNMENT = 16
_ALLOCATOR_BYTES, _SUBGRAPH_BYTES, _TENSOR_BYTES, _OPERATOR_BYTES = 148, 8, 12, 32
_PORT_BYTES, _PORT_SCALE_BYTES, _VARIABLE_BYTES = 32, 20, 20
_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
# Operators -> the bytes of their options with what they work out on loading, and of their stack
_KERNEL_BYTES = {
    "ADD": (80, 760),
    "AVERAGE_POOL_2D MAX_POOL_2D": (80, 320),
    "BATCH_MATMUL": (96, 900),
    "CONCATENATION": (48, 540),
    "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV": (96, 640),
    "ELU": (268, 150),
    "EXPAND_DIMS PACK SHAPE SPLIT UNPACK": (4, 120),
    "FULLY_CONNECTED": (56, 320),
    "HARD_SWISH LOGISTIC RELU6 TANH": (24, 200),
    "LEAKY_RELU DEQUANTIZE QUANTIZE RELU SQUEEZE": (40, 180),
    "MUL PRELU": (48, 880),
    "PAD PADV2 SUB": (64, 880),
    "RESHAPE": (36, 90),
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SLICE TRANSPOSE": (0, 620),
    "SOFTMAX": (80, 300),
    "STRIDED_SLICE": (116, 450),
    _LSTM: (1040, 600),
}
_BY_OPERATOR = {name: sizes for names, sizes in _KERNEL_BYTES.items() for name in names.split()}
_TYPICAL_KERNEL_BYTES = 64, 360
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
_REDUCING = ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL")
_INT16_TABLES_BYTES = 2 * 1040  # a softmax's two look-up tables

_Numbers = NDArray[np.int64]


class Needs(NamedTuple):
    """What one operator's kernel takes, beside its tensors."""

    scratch: Sequence[int]  # the bytes of each buffer that it has while it runs
    kept_bytes: int
    stack_bytes: int


class Ram(NamedTuple):
    head_bytes: int
    tail_bytes: int
    stack_bytes: int
    # By an operator's first output: the bytes from its last scratch to the next live buffer.
    scratch_room: dict[Tensor, float]

    @property
    def arena_bytes(self) -> int:
        return self.head_bytes + self.tail_bytes


def reference_needs(operator: Operator) -> Needs:
    name = "" if operator.custom else operator.name
    kept, stack = _BY_OPERATOR.get(name, _TYPICAL_KERNEL_BYTES)
    if name == "BATCH_MATMUL":  # it keeps a transposed copy of what is stored the other way
        kept += _aligned(_bytes(operator.operand(0))) * operator.option("AdjX", False)
        kept += _aligned(_bytes(operator.operand(1))) * (not operator.option("AdjY", False))
    elif name == "SOFTMAX" and operator.operand(0).dtype == "int16":
        kept += _INT16_TABLES_BYTES
    return Needs(_reference_scratch(operator), kept + channel_scale_bytes(operator), stack)


def channel_scale_bytes(operator: Operator) -> int:
    """A multiplier and a shift for each output channel. Convolutions have them even in FP32."""
    if operator.custom or operator.name not in _WEIGHTED:
        return 0
    weights = operator.operand(1, 2, 4)
    if operator.name == "FULLY_CONNECTED" and len(weights.scales) <= 1:
        return 0
    return 2 * _aligned(4 * weights.shape[-1 if operator.name == "DEPTHWISE_CONV_2D" else 0])


def _reference_scratch(operator: Operator) -> list[int]:
    if operator.name == "TFLite_Detection_PostProcess" and len(operator.outputs) > 1:
        _, boxes, classes = operator.operand(1, 3).shape
        most = operator.outputs[1].elements
        per_box = 1, 16, 4 * classes, 4, 4, 4, *[4 * most] * 3, 4 * max(classes, most)
        return [boxes * size for size in (*per_box, 4 * min(boxes, most))]
    if operator.custom or not operator.outputs:
        return []
    name, output = operator.name, operator.outputs[0]
    if name == "TRANSPOSE_CONV":
        return [output.elements * {"int8": 4, "int16": 8}.get(output.dtype, 0)]
    if name in _WEIGHTED and operator.operand(1).dtype == "int4":
        return [operator.operand(1).elements]
    if name in _REDUCING:
        sums = name in ("MEAN", "SUM") and output.dtype in ("int8", "int16")
        axes = len(operator.operand(0).shape), operator.operand(1).elements
        return [4 * count for count in (output.elements * sums, *axes)]
    if name == _LSTM:
        return [_bytes(operator.operand(19))] * 4  # each as large as the cell's state
    if name == "SVDF":
        filters = operator.operand(0, 2).shape[0] * operator.operand(1, 2).shape[0]
        return [4 * filters, 4 * output.elements * (output.dtype == "int8")]
    if name == "MIRROR_PAD":
        return [4 * len(output.shape)] * 2
    return [4 * len(operator.inputs)] if name == "ADD_N" else []


def plan_ram(
    graph: Graph, unreached: Sequence[Subgraph], needs_of: Callable[[Operator], Needs]
) -> Ram:
    """`unreached` are the file's other subgraphs, which are loaded although they never run."""
    subgraphs = [*graph.subgraphs.values(), *unreached]
    operators = [operator for subgraph in subgraphs for operator in subgraph.operators]
    needs = {id(operator): needs_of(operator) for operator in operators}
    lifetimes = _Lifetimes(graph, needs)
    lifetimes.mark(graph.main)
    head_bytes, scratch_room = lifetimes.placed(subgraphs)
    ports = [*graph.main.inputs, *graph.main.outputs]
    tail_bytes = (
        _ALLOCATOR_BYTES
        + sum(_PORT_BYTES + _PORT_SCALE_BYTES * bool(port.scale) for port in ports)
        + sum(map(_subgraph_bytes, subgraphs))
        + sum(each.kept_bytes for each in needs.values())
        + sum(_VARIABLE_BYTES + _aligned(size) for size in resource_bytes(operators))
    )
    stack_bytes = max((each.stack_bytes for each in needs.values()), default=0)
    return Ram(head_bytes, tail_bytes, stack_bytes, scratch_room)


class _Lifetimes:
    """When each buffer is first and last needed. No operator works in place."""

    def __init__(self, graph: Graph, needs: dict[int, Needs]) -> None:
        self._graph, self._needs, self._now = graph, needs, 0
        self._first: dict[Tensor, int] = {}
        self._last: dict[Tensor, int] = {}
        self._scratch: list[tuple[int, int, int]] = []  # bytes, first and last
        self._last_scratch: dict[Tensor, int] = {}
        self._marked: set[int] = set()

    def mark(self, subgraph: Subgraph) -> None:
        self._touch(subgraph.inputs)
        for operator in subgraph.operators:
            self._now += 1
            start = self._now
            self._touch(operator.outputs)
            for index in operator.calls:
                self._now += 1
                callee = self._graph.subgraphs[index]
                if index in self._marked:  # its tensors then live on from its first call
                    self._touch([tensor for tensor in callee.tensors if tensor in self._last])
                else:
                    self._marked.add(index)
                    self.mark(callee)
            self._touch([*operator.operands, *operator.outputs])
            for size in filter(None, self._needs[id(operator)].scratch):
                self._last_scratch[operator.outputs[0]] = len(self._scratch)
                self._scratch.append((size, start, self._now))
        self._touch(subgraph.outputs)

    def _touch(self, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            self._first.setdefault(tensor, self._now)
            self._last[tensor] = self._now

    def placed(self, subgraphs: Sequence[Subgraph]) -> tuple[int, dict[Tensor, float]]:
        """The head's size, and `Ram.scratch_room`. Tensors that nothing uses all live at once."""
        buffers = [
            (_bytes(tensor), self._first.get(tensor, -1), self._last.get(tensor, -1))
            for subgraph in subgraphs
            for tensor in subgraph.tensors
            if tensor.buffer is None and not tensor.variable and _bytes(tensor)
        ]
        sizes, firsts, lasts = np.array(buffers + self._scratch, np.int64).reshape(-1, 3).T
        sizes = -(-sizes // _ALIGNMENT) * _ALIGNMENT
        offsets, room = _offsets(sizes, firsts, lasts), {}
        for output, index in self._last_scratch.items():
            at = len(buffers) + index
            above = (offsets > offsets[at]) & (firsts <= lasts[at]) & (lasts >= lasts[at])
            room[output] = float(offsets[above].min() - offsets[at]) if above.any() else inf
        return int((offsets + sizes).max(initial=0)), room


def _offsets(sizes: _Numbers, firsts: _Numbers, lasts: _Numbers) -> _Numbers:
    """Each buffer's offset: largest first, in the lowest gap that stays free while it lives."""
    offsets = np.full(len(sizes), -1, np.int64)
    for at in np.argsort(sizes, kind="stable")[::-1]:
        rivals = np.flatnonzero((offsets >= 0) & (firsts <= lasts[at]) & (lasts >= firsts[at]))
        offset, size = 0, int(sizes[at])
        for start, length in sorted(
            zip(offsets[rivals].tolist(), sizes[rivals].tolist(), strict=True)
        ):
            if offset + size <= start:
                break
            offset = max(offset, start + length)
        offsets[at] = offset
    return offsets


def _subgraph_bytes(subgraph: Subgraph) -> int:
    state = sum(_aligned(_bytes(tensor)) for tensor in subgraph.tensors if tensor.variable)
    records = _TENSOR_BYTES * len(subgraph.tensors) + _OPERATOR_BYTES * len(subgraph.operators)
    return _SUBGRAPH_BYTES + records + state


def _bytes(tensor: Tensor) -> int:
    """At its own type: TFLite Micro unpacks constants at every inference, into the arena."""
    return (tensor.elements * BITS[tensor.dtype] + 7) // 8


def _aligned(size: int) -> int:
    return round_up(size, _ALIGNMENT)


def code_bytes(operators: Collection[str], build: str) -> int:
    """The flash of the interpreter and these operators' kernels, in a build of code_bytes.csv."""
    parts = _code_parts()[build]
    needed = sum(size for size, users in parts if not users or not users.isdisjoint(operators))
    unlisted = set(operators).difference(*(users for _, users in parts))
    return needed + len(unlisted) * median_high(size for size, users in parts if len(users) == 1)


@cache
def _code_parts() -> dict[str, list[tuple[int, frozenset[str]]]]:
    """For each build, the size of each piece of code, and the operators that link it in."""
    builds: dict[str, list[tuple[int, frozenset[str]]]] = {}
    with Path(__file__).with_name("code_bytes.csv").open(newline="") as table:
        for row in csv.DictReader(table):
            part = int(row["bytes"]), frozenset(row["needed_by"].split())
            builds.setdefault(row["build"], []).append(part)
    return builds
