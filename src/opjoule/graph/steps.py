"""The row that describes one operator of an invocation, and the bytes alive while it runs."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

from opjoule.graph.arithmetic import products
from opjoule.graph.invocation import is_uncounted
from opjoule.graph.model import Graph, Operator, Subgraph, Tensor
from opjoule.graph.tflite.reader import text
from opjoule.graph.windows import window_of

# Operators that read only the rows that they return -> which input is the table
_LOOK_UPS = {"GATHER": 0, "GATHER_ND": 0, "STABLEHLO_GATHER": 0, "EMBEDDING_LOOKUP": 1}
# The fields that can differ between the passes of a loop
_AMOUNTS = (
    *("input_bytes", "output_bytes", "input_elements", "output_elements"),
    *("positions", "channels", "depth", "unread_parameter_bytes", "unread_input_bytes"),
)


class Step(NamedTuple):
    """One operator of an invocation.

    With MACs, the fields from `positions` on describe its largest product. Without, `positions`
    and `channels` are the output's rows and last axis, and `taps` is a pooling window's size.

    An operator in a loop has one row. Its `macs` and `bops` cover all its `repeats`, so that they
    add up to the graph's. Every other number is that of one run, or the mean if runs differ.
    """

    step: int
    operator: str
    counted: bool
    dtype: str
    output_shape: str
    macs: int
    bops: int
    parameter_bytes: int
    input_bytes: int
    output_bytes: int
    live_bytes: int
    input_elements: int
    output_elements: int
    positions: int
    channels: int
    depth: int
    taps: int
    groups: int
    name: str = ""  # of the layer, as far as the file tells
    input_shape: str = ""  # of the first input that is no constant
    kernel: str = ""  # such as 3x3, height first; empty where no window slides
    stride: str = ""
    dilation: str = ""
    padding: str = ""  # same or valid
    repeats: int = 1  # how often one invocation runs it
    unread_parameter_bytes: int = 0  # the part of a table that a look-up skips
    unread_input_bytes: int = 0  # the same, where the table is no constant
    shapes_known: bool = True  # if not, the sizes that the file leaves open are guesses


def total_bytes(tensors: Sequence[Tensor]) -> int:
    return sum(tensor.bytes for tensor in set(tensors))


def describe(index: int, operator: Operator, alive: int) -> Step:
    if operator.repeats == 1 and not operator.variants:
        return _one_run(index, operator, alive)
    runs = [(_one_run(index, run, alive), count) for run, count in operator.runs]
    usual, _ = max(runs, key=lambda run: run[1])
    totals = {
        name: sum(getattr(step, name) * count for step, count in runs)
        for name in ("macs", "bops", *_AMOUNTS)
    }
    means: dict[str, Any] = {name: round(totals[name] / operator.repeats) for name in _AMOUNTS}
    return usual._replace(
        counted=not is_uncounted(operator),
        macs=totals["macs"],
        bops=totals["bops"],
        repeats=operator.repeats,
        shapes_known=all(step.shapes_known for step, _ in runs),
        **means,
    )


def _one_run(index: int, operator: Operator, alive: int) -> Step:
    operands, work = operator.operands, products(operator)
    data = [tensor for tensor in operands if not tensor.constant]
    shape = operator.outputs[0].shape if operator.outputs else ()
    output_elements = sum(tensor.elements for tensor in operator.outputs)
    groups, window = 1, window_of(operator)
    table, unread_bytes = _looked_up(operator)
    if work:
        positions, channels, depth, taps, _, typed = max(work, key=lambda product: product.macs)
        dtype = typed.dtype
        if operator.name in ("CONV_2D", "DEPTHWISE_CONV_2D") and depth:
            groups = max(typed.shape[-1] // depth, 1)
    else:
        channels, depth, taps = (shape[-1] if shape else 1), 1, 1
        positions = output_elements // (channels or 1)
        dtype = next((tensor.dtype for tensor in (*operator.outputs, *operands)), "")
        if operator.name.endswith("POOL_2D"):
            taps = prod(max(size, 1) for size in window.kernel)
    return Step(
        step=index,
        operator=operator.name,
        counted=not is_uncounted(operator),
        dtype=dtype,
        output_shape=_joined(shape),
        macs=sum(product.macs for product in work),
        bops=sum(product.bops for product in work),
        parameter_bytes=total_bytes([tensor for tensor in operands if tensor.constant]),
        input_bytes=total_bytes(data),
        output_bytes=total_bytes(operator.outputs),
        live_bytes=alive,
        input_elements=sum(tensor.elements for tensor in data),
        output_elements=output_elements,
        positions=positions,
        channels=channels,
        depth=depth,
        taps=taps,
        groups=groups,
        name=layer_name(operator),
        input_shape=_joined(_input_shape(operator, data)),
        kernel=_joined(window.kernel),
        stride=_joined(window.stride),
        dilation=_joined(window.dilation),
        padding=window.padding,
        unread_parameter_bytes=0 if table in data else unread_bytes,
        unread_input_bytes=unread_bytes if table in data else 0,
        shapes_known=operator.certain,
    )


def _joined(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


def layer_name(operator: Operator) -> str:
    """A converter names an output after all that it fused, the last layer first."""
    return text(operator.outputs[0].table.Name()).partition(";")[0] if operator.outputs else ""


def _input_shape(operator: Operator, data: Sequence[Tensor]) -> tuple[int, ...]:
    if not data:
        return ()
    # A transposed convolution is first given the shape to make, which the graph may compute.
    return data[-1 if operator.name in ("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE") else 0].shape


def unread_table_bytes(operators: Sequence[Operator]) -> int:
    """Of the constant tables that operators only look rows up in, as in an embedding."""
    unread: dict[Hashable, int] = {}
    for operator in operators:
        table, skipped = _looked_up(operator)
        if table and table.constant:
            key, read = table.stored_as.buffer, (table.bytes - skipped) * operator.repeats
            unread[key] = max(unread.get(key, table.bytes) - read, 0)
    if not unread:
        return 0
    for operator in operators:
        table, _ = _looked_up(operator)
        for tensor in operator.operands:
            if tensor is not table and not operator.calls:
                unread.pop(tensor.stored_as.buffer, None)  # as where the last layer shares it
    return sum(unread.values())


def _looked_up(operator: Operator) -> tuple[Tensor | None, int]:
    """The table that the operator takes rows from, and how many of its bytes it leaves unread."""
    if operator.custom or operator.name not in _LOOK_UPS:
        return None, 0
    table = operator.operand(_LOOK_UPS[operator.name])
    read_bits = sum(tensor.elements for tensor in operator.outputs) * table.bits
    return table, max(table.bytes - (read_bits + 7) // 8, 0)


def constants(graph: Graph) -> list[Tensor]:
    """One tensor for each buffer that an operator reads, in loops and branches too."""
    by_buffer: dict[Hashable, Tensor] = {}
    for subgraph in graph.subgraphs.values():
        for operator in subgraph.operators:
            for tensor in operator.operands:
                if tensor.buffer is None:
                    continue
                if tensor.bytes >= by_buffer.get(tensor.buffer, tensor).bytes:
                    by_buffer[tensor.buffer] = tensor
    return list(by_buffer.values())


def live_bytes(subgraph: Subgraph, steps: Sequence[Operator]) -> list[int]:
    """The bytes alive during each step, if no operator works in place.

    A tensor lives from the step that writes it to the last that reads it. Inputs are there from
    the start and outputs stay to the end. State, which no step writes, is always there.
    """
    if not steps:
        return []
    born = dict.fromkeys(subgraph.inputs, 0)
    dies = dict(born)
    state = set()
    for index, step in enumerate(steps):
        for tensor in step.operands:
            if tensor.variable or tensor not in born:
                state.add(tensor)
            dies[tensor] = index
        for tensor in step.outputs:
            born.setdefault(tensor, index)
            dies[tensor] = index
        for kept, result in step.carried:  # the next pass needs them
            dies[kept] = dies[result] = index
    dies.update(dict.fromkeys(subgraph.outputs, len(steps) - 1))

    changes = [0] * (len(steps) + 1)
    changes[0] = sum(resource_bytes(steps)) + sum(t.bytes for t in state if not t.constant)
    for tensor, birth in born.items():
        if tensor not in state:
            changes[birth] += tensor.bytes
            changes[dies[tensor] + 1] -= tensor.bytes
    return list(accumulate(changes[:-1]))


def resource_bytes(operators: Iterable[Operator]) -> list[int]:
    """The size of each resource variable: that of the value read from it or assigned to it."""
    names: dict[Tensor, Hashable] = {}
    sizes: dict[Hashable, int] = {}
    for operator in (each for each in operators if not each.custom):
        if operator.name == "VAR_HANDLE":
            names.update(dict.fromkeys(operator.outputs, operator.options.SharedName()))
        elif operator.name in ("READ_VARIABLE", "ASSIGN_VARIABLE"):
            handle = operator.operand(0)
            value = operator.outputs[0] if operator.outputs else operator.operand(1)
            sizes[names.get(handle, handle)] = value.bytes
    return list(sizes.values())
