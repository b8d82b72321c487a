"""Writes .tflite files tensor by tensor with LiteRT's schema. It checks nothing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from opjoule.common.files import write_bytes


class Node(NamedTuple):
    """A tensor of the subgraph that is being written."""

    position: int
    shape: tuple[int, ...]


class _AlignedBuffer(schema.BufferT):
    """Vector kernels want weights on 16 bytes, which the generated code does not see to."""

    def Pack(self, builder: flatbuffers.Builder) -> Any:
        builder.Prep(16, len(self.data))
        return super().Pack(builder)


class GraphWriter:
    """Adds to `model`, the schema's object tree, which callers may also change directly."""

    def __init__(self) -> None:
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()]
        )
        self._codes: dict[str, int] = {}
        self.begin_subgraph()

    def begin_subgraph(self) -> None:
        self.subgraph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.subgraph)

    def tensor(
        self,
        shape: Sequence[int],
        dtype: str = "float32",
        scales: Sequence[float] = (),
        zero_point: int = 0,
        axis: int = 0,
        **fields: Any,
    ) -> Node:
        """An axis of -1 is dynamic. `fields` are those of the schema's TensorT."""
        position = len(self.subgraph.tensors)
        stored = tuple(1 if size == -1 else size for size in shape)
        code = getattr(schema.TensorType, dtype.upper())
        tensor = schema.TensorT(shape=list(stored), type=code, name=f"t{position}", **fields)
        if -1 in shape:
            tensor.shapeSignature = list(shape)
        if len(scales):
            tensor.quantization = schema.QuantizationParametersT(
                scale=np.asarray(scales, np.float32),
                zeroPoint=np.full(len(scales), zero_point, np.int64),
                quantizedDimension=axis,
            )
        self.subgraph.tensors.append(tensor)
        return Node(position, stored)

    def buffer(self, values: NDArray[Any]) -> int:
        self.model.buffers.append(_AlignedBuffer(data=np.frombuffer(values.tobytes(), np.uint8)))
        return len(self.model.buffers) - 1

    def constant(self, values: NDArray[Any], scales: Sequence[float] = (), axis: int = 0) -> Node:
        return self.tensor(
            values.shape, values.dtype.name, scales, 0, axis, buffer=self.buffer(values)
        )

    def operator(
        self, name: str, inputs: Sequence[Node | None], outputs: Sequence[Node], options: Any = None
    ) -> Any:
        """A name that is no builtin's makes a custom operator. Returns the schema's OperatorT."""
        operator = schema.OperatorT(
            opcodeIndex=self._code(name),
            inputs=[-1 if node is None else node.position for node in inputs],
            outputs=[node.position for node in outputs],
        )
        kind = type(options).__name__.removesuffix("T")
        if hasattr(schema.BuiltinOptions, kind):
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
            operator.builtinOptions = options
        elif options is not None:
            operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, kind)
            operator.builtinOptions2 = options
        self.subgraph.operators.append(operator)
        return operator

    def ports(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        self.subgraph.inputs = [node.position for node in inputs]
        self.subgraph.outputs = [node.position for node in outputs]

    def content(self) -> bytes:
        builder = flatbuffers.Builder(1024)
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def write(self, path: Path) -> Path:
        write_bytes(path, self.content())
        return path

    def _code(self, name: str) -> int:
        if name not in self._codes:
            builtins = schema.BuiltinOperator
            code = getattr(builtins, name, builtins.CUSTOM)
            self._codes[name] = len(self.model.operatorCodes)
            self.model.operatorCodes.append(
                schema.OperatorCodeT(
                    deprecatedBuiltinCode=min(code, builtins.PLACEHOLDER_FOR_GREATER_OP_CODES),
                    builtinCode=code,
                    customCode=name if code == builtins.CUSTOM else None,
                )
            )
        return self._codes[name]
