"""Cuts a model into a runnable file for each operator, with its weights, scales and options.

The layers are run one after another in LiteRT, so each comes with the input that it really gets:
an index that is in range, and activations as sparse as they are inside the model. A loop's body
gets those of its first pass.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from opjoule.common.files import write_bytes
from opjoule.common.worker import WorkerDied
from opjoule.graph.invocation import unpacks_constant
from opjoule.graph.litert_run import litert_worker
from opjoule.graph.model import Graph, Operator, Shape, Tensor, Values
from opjoule.graph.profile import LoadedModel
from opjoule.graph.steps import layer_name
from opjoule.graph.tflite.reader import errors_naming
from opjoule.graph.tflite.writer import GraphWriter

# Where an operator's data is, if not in its first input. None: it makes its output from nothing.
_DATA_INPUT = {
    **{"SPLIT": 1, "TRANSPOSE_CONV": 2, "CONV_3D_TRANSPOSE": 2},
    **dict.fromkeys(("FILL", "RANGE", "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL")),
}
# Which input gives the output's shape. No value could be made up for that one.
_SHAPE_INPUT = {"TRANSPOSE_CONV": 0, "CONV_3D_TRANSPOSE": 0, "RESHAPE": 1, "BROADCAST_TO": 1}


class Layer(NamedTuple):
    step: int  # as in `Profile.steps`
    name: str
    operator: str
    path: Path | None
    reason: str | None  # why it has no file
    repeats: int = 1  # how often an invocation of the model runs it
    inputs: Sequence[Values] = ()  # for each input, one example along a first axis


def cut_layers(
    loaded: LoadedModel,
    folder: Path | str,
    example: Sequence[Values] = (),
    seed: int = 0,
) -> list[Layer]:
    """Write the layers into `folder`, and return one `Layer` for each of the profile's steps.

    `example` holds a value for each input of the model, in its own type. The default is random.
    """
    with errors_naming(loaded.profile.path), closing(litert_worker()) as litert:
        flow = _Flow(_Original(loaded.graph), seed)
        for tensor, value in zip(loaded.graph.main.inputs, example, strict=False):
            flow.values[tensor] = np.asarray(value, tensor.dtype).reshape(tensor.shape)
        layers = []
        for step, operator in enumerate(loaded.operators):
            layer = Layer(step, layer_name(operator), operator.name, None, _obstacle(operator))
            if layer.reason is None:
                content, inputs = flow.through(operator, litert)
                if any(not flow.value(tensor).size for tensor in operator.outputs[:1]):
                    layer = layer._replace(reason="its output is empty for this input")
                else:
                    write_bytes(file := Path(folder, f"layer_{step:04}.tflite"), content)
                    layer = layer._replace(path=file, inputs=[value[None] for value in inputs])
            flow.carry(operator)
            layers.append(layer._replace(repeats=operator.repeats))
    return layers


def _obstacle(operator: Operator) -> str | None:
    tensors = [*operator.operands, *operator.outputs]
    if operator.calls:
        return "it only runs other operators"
    if not operator.outputs or any(not tensor.bits for tensor in tensors):
        return "it works on text, or on state that other operators share"
    if any(tensor.stored_as.table.ExternalBuffer() for tensor in tensors):
        return "its weights are in another file"
    if not (fed := _fed(operator)):
        return "its output follows from shapes and constants alone"
    if not all(tensor.dtype in np.sctypeDict for tensor in (*fed, *operator.outputs)):
        return "numpy lacks its type of values"
    return None


def _fed(operator: Operator) -> list[Tensor]:
    """The operands that become inputs. Those that hold a shape become constants instead, since
    TFLite Micro plans its memory before it runs."""
    index = _DATA_INPUT.get(operator.name, 0)
    data = () if index is None else operator.inputs[index : index + 1]
    return [
        tensor
        for tensor in operator.operands
        if not (tensor.constant or tensor.variable)
        and (tensor in data or tensor.values is None or not tensor.dtype.startswith("int"))
    ]


class _Original:
    """The parts of the whole file that a layer takes along."""

    def __init__(self, graph: Graph) -> None:
        content = graph.content
        self._content, self._root = content, schema.Model.GetRootAs(content)
        operators = (each for subgraph in graph.subgraphs.values() for each in subgraph.operators)
        self.unpackers = {each.outputs[0]: each for each in operators if unpacks_constant(each)}

    def code(self, operator: Operator) -> Any:
        table = self._root.OperatorCodes(operator.table.OpcodeIndex())
        return schema.OperatorCodeT.InitFromObj(table)

    def data(self, constant: Tensor) -> Values:
        buffer = self._root.Buffers(constant.table.Buffer())
        if buffer.DataLength():
            return np.asarray(buffer.DataAsNumpy())
        return np.frombuffer(self._content, np.uint8, buffer.Size(), buffer.Offset())


class _Flow:
    """The values that pass from layer to layer."""

    def __init__(self, original: _Original, seed: int) -> None:
        self.values: dict[Tensor, Values] = {}
        self._original, self._random = original, np.random.default_rng(seed)

    def value(self, tensor: Tensor) -> Values:
        """Made up for the model's inputs, and behind an operator that LiteRT cannot run."""
        if tensor not in self.values:
            self.values[tensor] = np.asarray(self._made_up(tensor), tensor.dtype)
        return self.values[tensor]

    def _made_up(self, tensor: Tensor) -> Any:
        if tensor.values is not None:
            return tensor.values
        if tensor.dtype in ("int8", "uint8", "int16"):
            limits = np.iinfo(tensor.dtype)
            return self._random.integers(limits.min, limits.max, tensor.shape, endpoint=True)
        if tensor.dtype.startswith(("float", "complex")):
            return self._random.random(tensor.shape)
        return self._random.integers(0, 2, tensor.shape)  # safe as an index

    def through(self, operator: Operator, litert: Any) -> tuple[bytes, list[Values]]:
        """Run the operator by itself. Returns its file, and the inputs that it took."""
        index = _SHAPE_INPUT.get(operator.name, len(operator.inputs))
        for tensor in operator.inputs[index : index + 1]:
            if tensor and tensor.values is None:
                self.values.setdefault(tensor, np.array(operator.outputs[0].shape, tensor.dtype))
        inputs = [self.value(tensor) for tensor in _fed(operator) if self.value(tensor).size]
        shapes = {tensor: tensor.shape for tensor in operator.outputs}
        content = _LayerWriter(self._original, self, shapes).alone(operator)
        outputs: list[Values] | str = "it crashed"
        with suppress(WorkerDied):
            outputs = litert.call("outputs", content, inputs)
        if not isinstance(outputs, str):  # if LiteRT cannot run it, another runtime still may
            self.values.update(zip(operator.outputs, outputs, strict=True))
            real = {tensor: self.values[tensor].shape for tensor in shapes}
            if real != shapes:
                content = _LayerWriter(self._original, self, real).alone(operator)
        return content, inputs

    def carry(self, operator: Operator) -> None:
        """Into a loop's first pass, and out of it as if it were the last."""
        if operator.followed and operator.calls and operator.outputs:
            for kept, first in zip(operator.outputs, operator.inputs, strict=True):
                self._copy(kept, first)
        for kept, result in operator.carried:
            self._copy(kept, result)
            if kept in self.values and (
                kept.values is not None or self.values[kept].shape != kept.shape
            ):
                del self.values[kept]  # a counter, or something that grows with each pass

    def _copy(self, target: Tensor, source: Tensor | None) -> None:
        if source is None or source.dtype not in np.sctypeDict or source.packed:
            return
        if source.constant:
            data = self._original.data(source)[: source.bytes]
            self.values[target] = data.view(source.dtype).reshape(source.shape)
        else:
            self.values[target] = self.value(source)


class _LayerWriter:
    def __init__(self, original: _Original, flow: _Flow, outputs: Mapping[Tensor, Shape]) -> None:
        self._original, self._flow, self._outputs = original, flow, outputs
        self._writer = GraphWriter()
        self._positions: dict[Tensor, int] = {}
        self._inputs: list[Tensor] = []

    def alone(self, operator: Operator) -> bytes:
        self._inputs = _fed(operator)
        self._add(operator)
        graph, value = self._writer.subgraph, self._flow.value
        graph.inputs = [self._positions[tensor] for tensor in self._inputs if value(tensor).size]
        graph.outputs = [self._positions[tensor] for tensor in operator.outputs]
        return self._writer.content()

    def _add(self, operator: Operator) -> None:
        copy = schema.OperatorT.InitFromObj(operator.table)
        copy.inputs = [-1 if each is None else self._position(each) for each in operator.inputs]
        copy.outputs = list(map(self._position, operator.outputs))
        copy.intermediates = list(map(self._position, operator.intermediates)) or None
        codes = self._writer.model.operatorCodes
        copy.opcodeIndex, copy.debugMetadataIndex = len(codes), -1
        codes.append(self._original.code(operator))
        self._writer.subgraph.operators.append(copy)

    def _position(self, tensor: Tensor) -> int:
        if tensor in self._positions:
            return self._positions[tensor]
        copy = schema.TensorT.InitFromObj(tensor.table)
        self._positions[tensor] = position = len(self._writer.subgraph.tensors)
        self._writer.subgraph.tensors.append(copy)
        shape, data = self._outputs.get(tensor, tensor.shape), None
        stored = tensor.stored_as
        if tensor.buffer is not None:
            data = self._original.data(tensor)
        elif stored.dtype == "float16" and tensor.packed and stored.table.Sparsity() is None:
            # LiteRT widens these once, on loading, and TFLite Micro cannot.
            data = self._original.data(stored).view(np.float16).astype(tensor.dtype)
        elif tensor.packed:
            self._add(self._original.unpackers[tensor])
        elif tensor in self._inputs:
            shape = self._flow.value(tensor).shape
        elif tensor.values is not None and tensor not in self._outputs:
            data = self._flow.value(tensor)
            shape = data.shape
        copy.shape, copy.shapeSignature, copy.hasRank = list(shape), None, True
        copy.buffer = 0 if data is None else self._writer.buffer(data)
        return position
