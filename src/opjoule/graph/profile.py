"""The static predictors of a .tflite file, per invocation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.graph.arithmetic import products
from opjoule.graph.file import ModelFile, ModelKey, Shapes
from opjoule.graph.invocation import first_axis_is_a_length, invocation
from opjoule.graph.model import Graph, GraphError, Operator, Tensor
from opjoule.graph.steps import (
    Step,
    constants,
    describe,
    live_bytes,
    total_bytes,
    unread_table_bytes,
)
from opjoule.graph.tflite.content import open_content
from opjoule.graph.tflite.reader import errors_naming, read_graph, text

_NOTABLE_SHARE = 0.01  # of byte_access_proxy

# (weights, activations) -> the usual word for that arithmetic
_PRECISIONS = {
    ("float32", "float32"): "fp32",
    ("float16", "float32"): "fp16",
    ("float16", "float16"): "fp16",
    ("int8", "float32"): "hybrid",
    ("uint8", "float32"): "hybrid",
    ("int4", "float32"): "hybrid",
    ("int8", "int16"): "int16",
}


class Port(NamedTuple):
    """An input or output of the graph. One that is not quantised has a scale of 0."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    scale: float
    zero_point: int
    dynamic_axes: tuple[int, ...]


class Profile(NamedTuple):
    file: ModelFile
    precision: str  # of most of its arithmetic: fp32, int8, fp16, hybrid, uint8, int16, int4...
    inputs: list[Port]
    outputs: list[Port]
    steps: list[Step]
    totals: dict[str, int | float]
    uncounted_ops: list[str]  # whose arithmetic the file does not show
    operator_names: set[str]  # all that a runtime needs, in loops and branches too
    tensor_types: set[str]  # of the tensors that are not constants
    signature: str | None  # the one that was counted, if it has a name
    signatures: list[str]
    shapes_certain: bool  # false where the graph works out some sizes as it runs
    first_subgraph: bool  # whether that is what was counted
    stored_shapes: Shapes  # of the inputs
    batched: bool = True  # false where an open first axis turned out to be a length
    unread_table_bytes: int = 0  # the rows of embedding tables that an invocation skips

    @property
    def path(self) -> Path:
        return self.file.path

    @property
    def resized(self) -> bool:
        """Whether it was counted at other shapes than the file stores."""
        return self.file.shapes not in ((), self.stored_shapes)

    def key(self) -> ModelKey:
        """The same however the first signature or the stored shapes were asked for."""
        signature = None if self.first_subgraph else self.signature
        return ModelKey(self.file.sha256(), signature, self.file.shapes if self.resized else ())

    @property
    def open_inputs(self) -> list[Port]:
        """The inputs with an open size other than the batch, which is counted as 1."""
        return [port for port in self.inputs if self._open_axes(port)]

    def _open_axes(self, port: Port) -> list[int]:
        has_batch = self.batched and len(port.shape) > 1
        return [axis for axis in port.dynamic_axes if axis or not has_batch]

    def require_shapes(self) -> None:
        """Stop if an input's open height, width or length would be priced as 1."""
        if not self.open_inputs:
            return
        flags = []
        for port in self.inputs:
            sizes = (
                "N" if axis in self._open_axes(port) else size
                for axis, size in enumerate(port.shape)
            )
            flags.append(f"--shape {','.join(map(str, sizes))}")
        raise OpjouleError(
            f"{self.path} leaves an input's size open, and its cost depends on that. "
            f"Give it with {' '.join(flags)} and a number for each N."
        )

    def caveats(self) -> list[Notice]:
        """What a reader of the counts must be told."""
        notes = []
        if self.uncounted_ops:
            names = ", ".join(self.uncounted_ops)
            sentence = f"the file does not show the work of {names}, so macs is a lower bound"
            notes.append(Notice("uncounted_ops", sentence, operators=self.uncounted_ops))
        if not self.shapes_certain and not self.open_inputs:
            notes.append(Notice("unknown_sizes", self._unknown_sizes()))
        if self.unread_table_bytes > _NOTABLE_SHARE * self.totals["byte_access_proxy"]:
            sentence = (
                "byte_access_proxy counts an embedding table whole, as its definition asks, but "
                f"one invocation leaves {self.unread_table_bytes:,} of its bytes unread"
            )
            notes.append(Notice("unread_table", sentence, unread_bytes=self.unread_table_bytes))
        for port in self.open_inputs:
            sentence = (
                f"input {port.name} leaves more than its batch open, and is counted at the stored "
                f"shape {','.join(map(str, port.shape))}. Give the real one with --shape"
            )
            notes.append(Notice("open_shape", sentence, input=port.name))
        return notes

    def _unknown_sizes(self) -> str:
        first = next(step.operator for step in self.steps if not step.shapes_known)
        note = f"some sizes from {first} on are unknown until the graph runs, so they are estimated"
        if self.file.shapes:
            return f"{note} from one run on zeros. Other inputs may give other sizes"
        if not all(port.shape for port in self.inputs):  # --shape cannot give a scalar's
            return note
        flags = " ".join(f"--shape {','.join(map(str, port.shape))}" for port in self.inputs)
        return f"{note}. With {flags}, LiteRT finds them for one input, if it can run the file"

    def predictors(self) -> dict[str, Any]:
        """A row for a table, so `uncounted_ops` is text here: the names, joined by spaces."""
        return {**self.totals, "uncounted_ops": " ".join(self.uncounted_ops)}

    def operator_rows(self) -> list[dict[str, Any]]:
        return [step._asdict() for step in self.steps]


@dataclass(frozen=True, eq=False)
class LoadedModel:
    """A file read once, for all that price or check it. It keeps the file open: hold it briefly."""

    graph: Graph
    operators: list[Operator]  # of one invocation, in the order of `profile.steps`
    profile: Profile


def load_model(file: ModelFile) -> LoadedModel:
    with errors_naming(file.path):
        content = open_content(file.source)
        graph = read_graph(content, file.signature)
        if file.shapes:
            from opjoule.graph.litert_run import resize  # whose worker is slow to import

            invocation(read_graph(content, file.signature))  # a corrupt file must not reach LiteRT
            resize(graph, file)
        operators = invocation(graph)
        return LoadedModel(graph, operators, _profile(file, graph, operators))


def profile_file(
    path: Path | str | bytes, signature: str | None = None, shapes: Sequence[Sequence[int]] = ()
) -> Profile:
    """Count one invocation of a file, or of its content."""
    return load_model(ModelFile.of(path, signature, shapes)).profile


def _profile(file: ModelFile, graph: Graph, operators: list[Operator]) -> Profile:
    main, subgraphs = graph.main, graph.subgraphs.values()
    inputs, outputs = list(map(_port, main.inputs)), list(map(_port, main.outputs))
    precision = _precision(operators, main.inputs)  # early, as it finds weights that do not fit
    alive = live_bytes(main, operators)
    steps = [describe(index, operator, alive[index]) for index, operator in enumerate(operators)]
    open_first_axis = any(port.dynamic_axes == (0,) for port in inputs)
    return Profile(
        file=file,
        precision=precision,
        inputs=inputs,
        outputs=outputs,
        steps=steps,
        totals=_totals(graph, operators, steps),
        uncounted_ops=list(dict.fromkeys(step.operator for step in steps if not step.counted)),
        operator_names={operator.name for each in subgraphs for operator in each.operators},
        tensor_types={
            tensor.dtype
            for each in subgraphs
            for operator in each.operators
            for tensor in (*operator.operands, *operator.outputs)
            if tensor.buffer is None
        },
        signature=graph.signature,
        signatures=list(graph.signatures),
        shapes_certain=all(run.certain for step in operators for run, _ in step.runs),
        batched=not (open_first_axis and first_axis_is_a_length(operators, graph)),
        unread_table_bytes=unread_table_bytes(operators),
        first_subgraph=graph.entry == 0,
        stored_shapes=tuple(tensor.stated for tensor in main.inputs),
    )


def _totals(
    graph: Graph, operators: Sequence[Operator], steps: Sequence[Step]
) -> dict[str, int | float]:
    main, parameters = graph.main, constants(graph)
    written = {tensor for operator in operators for tensor in operator.outputs}
    macs = sum(step.macs for step in steps)
    parameter_bytes = total_bytes(parameters)
    input_bytes, output_bytes = total_bytes(main.inputs), total_bytes(main.outputs)
    activation_bytes = sum(
        total_bytes(run.outputs) * count for step in operators for run, count in step.runs
    )
    intermediate_bytes = activation_bytes - total_bytes([t for t in main.outputs if t in written])
    proxy = input_bytes + output_bytes + 2 * intermediate_bytes + parameter_bytes
    return {
        "macs": macs,
        "flops": 2 * macs,
        "bops": sum(step.bops for step in steps),
        "parameters": sum(tensor.elements for tensor in parameters),
        "parameter_bytes": parameter_bytes,
        "input_bytes": input_bytes,
        "output_bytes": output_bytes,
        "file_bytes": len(graph.content),
        "activation_bytes": activation_bytes,
        "intermediate_bytes": intermediate_bytes,
        "byte_access_proxy": proxy,
        "arithmetic_intensity": macs / proxy if proxy else 0.0,
        "peak_live_bytes": max((step.live_bytes for step in steps), default=input_bytes),
    }


def _precision(operators: Sequence[Operator], inputs: Sequence[Tensor]) -> str:
    """Named after the types that carry the most MACs or, with no MACs, the most values."""
    shares: Counter[tuple[str, str]] = Counter()
    for run, count in (run for operator in operators for run in operator.runs):
        for product in products(run):
            shares[product.weights.stored_as.dtype, product.data.dtype] += product.macs * count
    if not shares:
        for tensor in (*inputs, *(t for operator in operators for t in operator.outputs)):
            if tensor.values is None:  # no shape or counter
                shares[tensor.dtype, tensor.dtype] += tensor.elements
    types = max(shares, key=shares.__getitem__, default=("float32", "float32"))
    return _PRECISIONS.get(types, types[0])


def _port(tensor: Tensor) -> Port:
    if not isfinite(scale := tensor.scale):
        raise GraphError(f"is corrupt: an input or output has the scale {scale}")
    name = text(tensor.table.Name())
    open_axes = tensor.dynamic_axes if tensor.observed is None else ()
    return Port(name, tensor.shape, tensor.dtype, scale, tensor.zero_point, open_axes)
