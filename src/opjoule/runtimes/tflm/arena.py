"""The arena that TFLite Micro uses on a 32-bit processor.

Its head holds tensors and the kernels' scratch buffers, placed here as the runtime's greedy planner
places them. Its tail holds what stays for good: a record for each tensor and operator, each output
channel's scale, and the model's state. The records' sizes are those of esp-tflite-micro 1.4.0 for
the common operators, and a typical size for the others.
"""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opjoule.graph.model import BITS, Graph, Operator, Subgraph, Tensor

_ALIGNMENT = 16
_ALLOCATOR_BYTES, _TENSOR_BYTES, _OPERATOR_BYTES, _PORT_BYTES = 132, 12, 32, 64
_KERNEL_BYTES = {  # its options, and what it works out on loading
    "ADD": 80,
    "AVERAGE_POOL_2D": 80,
    "CONV_2D": 96,
    "DEPTHWISE_CONV_2D": 96,
    "FULLY_CONNECTED": 64,
    "MAX_POOL_2D": 80,
    "MUL": 48,
    "RESHAPE": 36,
    "SOFTMAX": 80,
}
_TYPICAL_KERNEL_BYTES = 64
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
_REDUCING = ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL")
_INT16_TABLES_BYTES = 2 * 513 * 2  # a softmax's two look-up tables

_Numbers = NDArray[np.int64]
Scratch = Callable[[Operator], int]  # what an optimised kernel asks for, beyond the reference one


class Arena(NamedTuple):
    head_bytes: int
    tail_bytes: int
    # By an operator's first output: the bytes from its optimised scratch to the next live buffer.
    scratch_room: dict[Tensor, float]


class _Buffer(NamedTuple):
    size: int
    first: int
    last: int


def plan_arena(model: Graph, scratch: Scratch = lambda operator: 0) -> Arena:
    """The model's calls must be known to hold no cycle."""
    heads: dict[int, int] = {}
    room: dict[Tensor, float] = {}

    def head(index: int) -> int:
        if index not in heads:
            graph = model.subgraphs[index]
            buffers, scratches = _tensor_buffers(graph), {}
            for step, operator in enumerate(graph.operators, 1):
                sizes = [*_reference_scratch(operator), sum(map(head, operator.calls))]
                buffers += [_Buffer(_aligned(size), step, step) for size in sizes if size]
                if size := scratch(operator):
                    scratches[operator.outputs[0]] = len(buffers)
                    buffers.append(_Buffer(_aligned(size), step, step))
            lengths, firsts, lasts = np.array(buffers, np.int64).reshape(-1, 3).T
            offsets = _place(lengths, firsts, lasts)
            heads[index] = int((offsets + lengths).max(initial=0))
            for output, at in scratches.items():
                above = (offsets > offsets[at]) & (firsts <= lasts[at]) & (lasts >= lasts[at])
                room[output] = float(np.append(offsets[above], inf).min() - offsets[at])
        return heads[index]

    entry = model.subgraphs[model.entry]
    ports = _PORT_BYTES * (len(entry.inputs) + len(entry.outputs))
    tail = _ALLOCATOR_BYTES + ports + sum(map(_kept_bytes, model.subgraphs.values()))
    return Arena(head(model.entry), tail, room)


def scale_count(tensor: Tensor) -> int:
    quantization = tensor.table.Quantization()
    return int(quantization.ScaleLength()) if quantization else 0


def _tensor_buffers(graph: Subgraph) -> list[_Buffer]:
    """Step 0 comes before the first operator. No operator works in place."""
    first = dict.fromkeys(graph.inputs, 0)
    last = dict(first)
    for step, operator in enumerate(graph.operators, 1):
        for tensor in (*operator.operands, *operator.outputs):
            first.setdefault(tensor, step)
            last[tensor] = step
    last.update(dict.fromkeys(graph.outputs, len(graph.operators)))
    return [
        _Buffer(_aligned(_bytes(tensor)), first[tensor], last[tensor])
        for tensor in graph.tensors
        if tensor in first and tensor.buffer is None and not tensor.variable
    ]


def _place(sizes: _Numbers, firsts: _Numbers, lasts: _Numbers) -> _Numbers:
    """Each buffer's offset: largest first, in the lowest gap that stays free while it lives."""
    offsets = np.full(len(sizes), -1, np.int64)
    for at in np.argsort(sizes, kind="stable")[::-1]:
        rivals = np.flatnonzero((offsets >= 0) & (firsts <= lasts[at]) & (lasts >= firsts[at]))
        rivals = rivals[np.argsort(offsets[rivals])]
        floors = np.maximum.accumulate(np.append(0, offsets[rivals] + sizes[rivals]))
        offsets[at] = floors[np.argmax(floors + sizes[at] <= np.append(offsets[rivals], inf))]
    return offsets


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
    if name == "UNIDIRECTIONAL_SEQUENCE_LSTM":
        return [_bytes(operator.operand(19))] * 4  # each as large as the cell's state
    if name == "SVDF":
        filters = operator.operand(0, 2).shape[0] * operator.operand(1, 2).shape[0]
        return [4 * filters, 4 * output.elements * (output.dtype == "int8")]
    return []


def _kept_bytes(graph: Subgraph) -> int:
    state = sum(_aligned(_bytes(tensor)) for tensor in graph.tensors if tensor.variable)
    return _TENSOR_BYTES * len(graph.tensors) + state + sum(map(_operator_bytes, graph.operators))


def _operator_bytes(operator: Operator) -> int:
    name = "" if operator.custom or not operator.outputs else operator.name
    size = _OPERATOR_BYTES + _KERNEL_BYTES.get(name, _TYPICAL_KERNEL_BYTES)
    if name in _WEIGHTED and (name != "FULLY_CONNECTED" or scale_count(operator.operand(1)) > 1):
        channels = operator.operand(1, 2, 4).shape[-1 if name == "DEPTHWISE_CONV_2D" else 0]
        size += 2 * _aligned(4 * channels)  # a multiplier and a shift
    elif name == "BATCH_MATMUL":  # it keeps a transposed copy of what is stored the other way
        size += _bytes(operator.operand(0)) * operator.option("AdjX", False)
        size += _bytes(operator.operand(1)) * (not operator.option("AdjY", False))
    elif name == "SOFTMAX" and operator.operand(0).dtype == "int16":
        size += _INT16_TABLES_BYTES
    elif operator.name == "ASSIGN_VARIABLE" and operator.operand(1).buffer is None:
        size += _bytes(operator.operand(1))
    return int(size)


def _bytes(tensor: Tensor) -> int:
    """At its own type: TFLite Micro unpacks constants at every inference, into the arena."""
    return (tensor.elements * BITS[tensor.dtype] + 7) // 8


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
