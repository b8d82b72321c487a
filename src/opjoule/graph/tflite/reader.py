"""Reads a .tflite file's structure with LiteRT's schema, trusting none of it.

The file is mapped and only its smallest constants are read, so its size costs no time or memory.
"""

import struct
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from opjoule.common.errors import OpjouleError
from opjoule.common.text import printable
from opjoule.graph.model import (
    BITS,
    MAX_VALUES,
    VALUE_TYPES,
    Graph,
    GraphError,
    Operator,
    Subgraph,
    Tensor,
)
from opjoule.graph.tflite.content import Content

MAX_TABLES = 40_000  # tensors and operators together
MAX_REFERENCES = 5 * MAX_TABLES  # from operators and subgraphs to tensors
MAX_ELEMENTS = 2**36  # in one tensor
MAX_RANK = 16
_MAX_OPTION_BYTES = 4096

_OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_DTYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}

_OPTION_KINDS, _NEWER_OPTION_KINDS = (
    {code: name for name, code in vars(union).items() if name.endswith("Options")}
    for union in (schema.BuiltinOptions, schema.BuiltinOptions2)
)

# Operator -> the options that it cannot do without, and those of their fields that name subgraphs.
_OPTIONS: dict[str, tuple[str, ...]] = {
    "AVERAGE_POOL_2D": ("Pool2DOptions",),
    "L2_POOL_2D": ("Pool2DOptions",),
    "MAX_POOL_2D": ("Pool2DOptions",),
    "VAR_HANDLE": ("VarHandleOptions",),
    "CALL": ("CallOptions", "Subgraph"),
    "CALL_ONCE": ("CallOnceOptions", "InitSubgraphIndex"),
    "IF": ("IfOptions", "ThenSubgraphIndex", "ElseSubgraphIndex"),
    "WHILE": ("WhileOptions", "CondSubgraphIndex", "BodySubgraphIndex"),
    "STABLEHLO_CASE": ("StablehloCaseOptions",),
    "STABLEHLO_COMPOSITE": ("StableHLOCompositeOptions", "DecompositionSubgraphIndex"),
    "STABLEHLO_CONVOLUTION": ("StablehloConvolutionOptions",),
    "STABLEHLO_DOT_GENERAL": ("StablehloDotGeneralOptions",),
    "STABLEHLO_WHILE": ("StablehloWhileOptions", "CondSubgraphIndex", "BodySubgraphIndex"),
}

# What the schema's accessors raise when an offset or a length leads outside the file.
OUT_OF_BOUNDS = (struct.error, TypeError, ValueError)


def read_graph(content: Content, signature: str | None = None) -> Graph:
    """Read the subgraph of `signature`, or else the first, and all that it can reach."""
    reader = _Reader(content)
    signatures = reader.signatures()
    if signature is not None and signature not in signatures:
        known = ", ".join(signatures) or "none"
        raise GraphError(f"has no signature named {signature!r}. It has: {known}")
    entry = 0 if signature is None else signatures[signature]
    subgraphs: dict[int, Subgraph] = {}
    wanted = [entry]
    while wanted:
        if (index := wanted.pop()) not in subgraphs:
            subgraphs[index] = reader.subgraph(index)
            wanted += [call for operator in subgraphs[index].operators for call in operator.calls]
    return Graph(subgraphs, entry, signatures, content)


def unreached_subgraphs(graph: Graph) -> list[Subgraph]:
    """The rest of the file, such as its other signatures."""
    reader = _Reader(graph.content)
    indices = range(reader.subgraph_count)
    return [reader.subgraph(index) for index in indices if index not in graph.subgraphs]


@contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """Turn what a bad file raises into an error that names it."""
    try:
        yield
    except GraphError as error:
        advice = "" if ". " in str(error) else ". Export or download it again"
        raise OpjouleError(f"{path} {error}{advice}.") from error
    except OUT_OF_BOUNDS as error:
        raise OpjouleError(
            f"{path} is cut off or corrupt: its tables point outside the file. "
            "Export or download it again."
        ) from error
    except OSError as error:
        raise OpjouleError(f"{path} cannot be read: {error.strerror}.") from error


def text(raw: bytes | None) -> str:
    """A name from the file, made safe to print."""
    return printable((raw or b"").decode(errors="replace"))


class _Reader:
    def __init__(self, content: Content) -> None:
        self._content = np.frombuffer(content, np.uint8)
        self._model = schema.Model.GetRootAs(content)
        self._buffer_count = self._model.BuffersLength()
        self.subgraph_count = self._model.SubgraphsLength()
        self._codes: dict[int, tuple[str, bool]] = {}
        self._tables = self._references = 0

    def signatures(self) -> dict[str, int]:
        count = self._model.SignatureDefsLength()
        self._admit(tables=count)
        tables = map(self._model.SignatureDefs, range(count))
        return {text(table.SignatureKey()): table.SubgraphIndex() for table in tables}

    def subgraph(self, index: int) -> Subgraph:
        _check_index("subgraph", index, self.subgraph_count)
        table = self._model.Subgraphs(index)
        tensor_count, operator_count = table.TensorsLength(), table.OperatorsLength()
        ports = table.InputsLength() + table.OutputsLength()
        self._admit(tables=1 + tensor_count + operator_count + ports)
        tensors = [self._tensor(table.Tensors(i)) for i in range(tensor_count)]
        operators = (table.Operators(i) for i in range(operator_count))
        return Subgraph(
            inputs=self._present(table.InputsAsNumpy(), tensors),
            outputs=self._present(table.OutputsAsNumpy(), tensors),
            operators=[self._operator(operator, tensors) for operator in operators],
            tensors=tensors,
        )

    def _admit(self, tables: int = 0, references: int = 0) -> None:
        """Count what is about to be read, so that an absurd length is refused unread."""
        self._tables += tables
        self._references += references
        if self._tables > MAX_TABLES or self._references > MAX_REFERENCES:
            raise GraphError(
                f"is corrupt or too large: the limit is {MAX_TABLES:,} tensors and operators, "
                f"with {MAX_REFERENCES:,} links between them"
            )

    def _tensor(self, table: Any) -> Tensor:
        stated = _dimensions(table.ShapeAsNumpy())
        shape = tuple(1 if size == -1 else size for size in stated)
        if min(shape, default=0) < 0 or prod(size or 1 for size in shape) > MAX_ELEMENTS:
            raise GraphError(
                f"has a tensor of the absurd shape {stated}; the limit is {MAX_ELEMENTS:,} elements"
            )
        dtype = _DTYPES.get(table.Type(), "")
        if dtype not in BITS:
            raise GraphError(f"is corrupt or too new: tensor type {table.Type()} is unknown")
        signature = _dimensions(table.ShapeSignatureAsNumpy())
        sizes = signature if len(signature) == len(stated) else stated
        dynamic_axes = tuple(axis for axis, size in enumerate(sizes) if size == -1)
        tensor = Tensor(table, shape, shape, dtype, dynamic_axes, table.IsVariable())
        if not tensor.variable:
            tensor.buffer = self._buffer(tensor)
        return tensor

    def _buffer(self, tensor: Tensor) -> Hashable | None:
        if index := tensor.table.Buffer():
            _check_index("buffer", index, self._buffer_count)
            buffer = self._model.Buffers(index)
            data = buffer.DataAsNumpy()
            stored_bytes = _length(data)
            place: Hashable = index
            if not stored_bytes and (offset := buffer.Offset()) > 1:
                # Models past 2 GB keep their weights behind the flatbuffer.
                stored_bytes, place = buffer.Size(), ("appended", offset)
                if offset + stored_bytes > len(self._content):
                    raise GraphError("is cut off: its weights end past the end of the file")
                data = self._content[offset : offset + stored_bytes]
            if 0 < stored_bytes < tensor.bytes and tensor.table.Sparsity() is None:
                raise GraphError(
                    f"is corrupt: a {tensor.dtype} constant of shape {tensor.shape} holds only "
                    f"{stored_bytes:,} bytes"
                )
            if stored_bytes:
                tensor.file_offset = data.ctypes.data - self._content.ctypes.data
                small = tensor.dtype in VALUE_TYPES and tensor.elements <= MAX_VALUES
                if small and stored_bytes == tensor.bytes:
                    tensor.values = data.view(tensor.dtype).reshape(tensor.shape).copy()
                return place
        external = tensor.table.ExternalBuffer()
        return ("external", external) if external else None

    def _operator(self, table: Any, tensors: list[Tensor]) -> Operator:
        name, custom = self._code(table.OpcodeIndex())
        inputs = self._optional(table.InputsAsNumpy(), tensors)
        outputs = self._present(table.OutputsAsNumpy(), tensors)
        if custom:
            options = table.CustomOptionsAsNumpy()
            options = options[:_MAX_OPTION_BYTES] if _length(options) else np.empty(0, np.uint8)
            return Operator(name, inputs, outputs, options, custom=True, table=table)
        options = _options(table)
        calls: list[int] = []
        if name in _OPTIONS:
            options_name, *call_fields = _OPTIONS[name]
            if type(options).__name__ != options_name:
                raise GraphError(f"is corrupt: a {name} lacks its options")
            calls = [getattr(options, field)() for field in call_fields]
        if name == "STABLEHLO_CASE":
            calls = self._indices(options.BranchSubgraphIndicesAsNumpy())
        inside = self._present(table.IntermediatesAsNumpy(), tensors) if "LSTM" in name else ()
        return Operator(name, inputs, outputs, options, calls, False, table, inside)

    def _code(self, index: int) -> tuple[str, bool]:
        if index not in self._codes:
            _check_index("operator code", index, self._model.OperatorCodesLength())
            table = self._model.OperatorCodes(index)
            # Older files fill only the 8-bit field; newer ones cap it at 127.
            code = max(table.BuiltinCode(), table.DeprecatedBuiltinCode())
            if code == schema.BuiltinOperator.CUSTOM:
                self._codes[index] = text(table.CustomCode()) or "CUSTOM", True
            else:
                self._codes[index] = _OPERATORS.get(code, f"BUILTIN_{code}"), code not in _OPERATORS
        return self._codes[index]

    def _indices(self, vector: Any) -> list[int]:
        self._admit(references=_length(vector))
        return vector.tolist() if _length(vector) else []

    def _optional(self, vector: Any, tensors: list[Tensor]) -> list[Tensor | None]:
        indices = self._indices(vector)
        for index in indices:
            if index != -1:
                _check_index("tensor", index, len(tensors))
        return [None if index == -1 else tensors[index] for index in indices]

    def _present(self, vector: Any, tensors: list[Tensor]) -> list[Tensor]:
        return [tensor for tensor in self._optional(vector, tensors) if tensor is not None]


def _options(table: Any) -> Any:
    if kind := _OPTION_KINDS.get(table.BuiltinOptionsType()):
        union = table.BuiltinOptions()
    elif kind := _NEWER_OPTION_KINDS.get(table.BuiltinOptions2Type()):
        union = table.BuiltinOptions2()
    if kind is None or union is None:
        return None
    options = getattr(schema, kind)()
    options.Init(union.Bytes, union.Pos)
    return options


def _length(vector: Any) -> int:
    """The schema gives 0 in place of an absent vector."""
    return 0 if isinstance(vector, int) else len(vector)


def _dimensions(vector: Any) -> tuple[int, ...]:
    rank = _length(vector)
    if rank > MAX_RANK:
        raise GraphError(f"has a tensor of the absurd rank {rank:,}; the limit is {MAX_RANK}")
    return tuple(vector.tolist()) if rank else ()


def _check_index(kind: str, index: int, count: int) -> None:
    if not 0 <= index < count:
        raise GraphError(f"is corrupt: it refers to {kind} {index:,} and has only {count:,}")
