"""A graph as opjoule sees it: tensors, the operators that join them, and subgraphs."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

# Strings, resources and variants have no size that the file states.
BITS = {
    **dict.fromkeys(("string", "resource", "variant"), 0),
    "int2": 2,
    **dict.fromkeys(("int4", "uint4"), 4),
    **dict.fromkeys(("bool", "int8", "uint8", "float8_e4m3fn", "float8_e5m2"), 8),
    **dict.fromkeys(("int16", "uint16", "float16", "bfloat16"), 16),
    **dict.fromkeys(("int32", "uint32", "float32"), 32),
    **dict.fromkeys(("int64", "uint64", "float64", "complex64"), 64),
    "complex128": 128,
}

# Values are followed only in tensors that could be shapes, counters or conditions.
VALUE_TYPES = ("int32", "int64", "bool", "float32")
MAX_VALUES = 64

Shape = tuple[int, ...]
Values = np.ndarray[Any, Any]


class GraphError(Exception):
    """What is wrong with a graph, worded to follow its file's name."""


class TensorState(NamedTuple):
    """What is known of a tensor at one moment."""

    shape: Shape
    values: Values | None = None
    certain: bool = True  # or else the shape is a guess


@dataclass(eq=False, slots=True)
class Tensor:
    """Compared by identity, as two tensors may well look alike."""

    table: Any  # the schema's view, for fields that are seldom needed
    stated: Shape  # as the file has it
    shape: Shape  # as it runs
    dtype: str
    dynamic_axes: tuple[int, ...]
    variable: bool
    values: Values | None = None
    certain: bool = True
    buffer: Hashable | None = None  # where a constant's data lies; equal for tensors that share it
    file_offset: int = -1  # of that data
    packed: "Tensor | None" = None  # for weights that are unpacked on loading
    observed: Shape | None = None  # in a run of LiteRT
    version: int = 0  # rises with every change of state

    def __post_init__(self) -> None:
        if self.stated == (0,) and not self.dynamic_axes:  # a scalar's shape, which has no buffer
            self.values = np.empty(0, "int32")

    def twin(self) -> "Tensor":
        """Another tensor like this one, which is no constant. `copy` is ten times as slow."""
        return Tensor(
            self.table, self.stated, self.stated, self.dtype, self.dynamic_axes, self.variable
        )

    def resized(self, shape: Shape, certain: bool) -> "Tensor":
        other = self.twin()
        other.buffer, other.file_offset, other.packed = self.buffer, self.file_offset, self.packed
        other.shape, other.certain = shape, certain
        return other

    @property
    def state(self) -> TensorState:
        return TensorState(self.shape, self.values, self.certain)

    def become(self, state: TensorState) -> None:
        shape, values, certain = state
        if shape != self.shape or values is not self.values or certain != self.certain:
            self.shape, self.values, self.certain = state
            self.version += 1

    @property
    def fixed(self) -> bool:
        """Whether the file states its whole shape. An empty one may also mean "unknown"."""
        return not self.dynamic_axes and bool(self.stated or self.table.HasRank() or not self.bits)

    @property
    def as_stated(self) -> bool:
        """Whether it has the sizes that the file states, so that those of later tensors hold."""
        if not self.fixed and not self.stated:
            return True
        if len(self.shape) != len(self.stated) or not (self.certain or self.dynamic_axes):
            return False
        sizes = enumerate(zip(self.shape, self.stated, strict=True))
        return all(now == stated or axis in self.dynamic_axes for axis, (now, stated) in sizes)

    @property
    def stored_as(self) -> "Tensor":
        return self.packed or self

    @property
    def constant(self) -> bool:
        return self.stored_as.buffer is not None

    @property
    def scales(self) -> Values:
        """One for the tensor or for each of its channels, or none if it is not quantised."""
        stored = self.table.Quantization()
        return stored.ScaleAsNumpy() if stored and stored.ScaleLength() else np.empty(0)

    @property
    def scale(self) -> float:
        """The first of `scales`, or 0."""
        stored = self.table.Quantization()
        return float(stored.Scale(0)) if stored and stored.ScaleLength() else 0.0

    @property
    def zero_point(self) -> int:
        stored = self.table.Quantization()
        return int(stored.ZeroPoint(0)) if stored and stored.ZeroPointLength() else 0

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def bits(self) -> int:
        return BITS[self.stored_as.dtype]

    @property
    def bytes(self) -> int:
        return (self.elements * self.bits + 7) // 8


class Operator(NamedTuple):
    name: str  # a builtin's name, or a custom operator's code
    inputs: Sequence[Tensor | None]  # None where an optional input is left out
    outputs: Sequence[Tensor]
    options: Any = None  # the schema's view or None, and a custom operator's bytes
    calls: Sequence[int] = ()  # the subgraphs that it runs
    custom: bool = False
    table: Any = None  # the schema's view of the operator
    intermediates: Sequence[Tensor] = ()  # which hold the scales inside an integer LSTM
    # The rest is filled in by following an invocation.
    repeats: int = 1
    variants: Sequence[tuple["Operator", int]] = ()  # see `runs`
    followed: bool = False  # for a loop or a branch: whether it is known what that ran
    hides_sizes: bool = False  # whether later arithmetic is guessed because of it
    # Where it ends a loop's pass: each output of the loop, and the result that it takes next.
    carried: Sequence[tuple[Tensor, Tensor]] = ()

    @property
    def runs(self) -> Sequence[tuple["Operator", int]]:
        """Itself with each set of shapes that it runs with, and how often."""
        return self.variants or [(self, self.repeats)]

    @property
    def certain(self) -> bool:
        return all(tensor.certain for tensor in (*self.inputs, *self.outputs) if tensor)

    def on(self, renamed: Mapping[Tensor, Tensor]) -> "Operator":
        """The same operator on other tensors."""
        return self._replace(
            inputs=[tensor and renamed.get(tensor, tensor) for tensor in self.inputs],
            outputs=[renamed.get(tensor, tensor) for tensor in self.outputs],
        )

    @property
    def operands(self) -> list[Tensor]:
        """The inputs that are present, each once."""
        return [tensor for tensor in dict.fromkeys(self.inputs) if tensor is not None]

    def option(self, accessor: str, default: Any) -> Any:
        """What the schema's `accessor` gives, if the operator's options have it."""
        read = getattr(self.options, accessor, None)
        return default if read is None else read()

    def listed_option(self, name: str) -> list[int]:
        if not 0 < self.option(f"{name}Length", 0) <= MAX_VALUES:
            return []
        return list(map(int, self.option(f"{name}AsNumpy", ())))

    def values(self, index: int) -> Values:
        if (values := self.operand(index).values) is None:
            raise ValueError("only a run would give these values")
        return values

    def integers(self, index: int) -> list[int]:
        return list(map(int, self.values(index).ravel().tolist()))

    def operand(self, index: int, *ranks: int) -> Tensor:
        """An input that the operator cannot do without, of one of `ranks` if any are given."""
        tensor = self.inputs[index] if index < len(self.inputs) else None
        if tensor is None:
            raise GraphError(f"is corrupt: a {self.name} lacks its input {index}")
        if ranks and len(tensor.shape) not in ranks:
            raise GraphError(f"is corrupt: input {index} of a {self.name} has shape {tensor.shape}")
        return tensor


class Subgraph(NamedTuple):
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    operators: Sequence[Operator]
    tensors: Sequence[Tensor]


class Graph(NamedTuple):
    subgraphs: dict[int, Subgraph]  # the entry, and those that it can reach
    entry: int
    signatures: dict[str, int]  # name -> subgraph
    content: Any  # the open file, which the tables are views of

    @property
    def main(self) -> Subgraph:
        return self.subgraphs[self.entry]

    @property
    def signature(self) -> str | None:
        return next((name for name, index in self.signatures.items() if index == self.entry), None)
