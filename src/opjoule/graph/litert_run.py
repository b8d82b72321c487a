"""Runs a graph once in LiteRT, for what only a run can tell: shapes at another size, or values.

LiteRT has a process of its own, as it may crash on a file or a shape.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import wraps
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from opjoule.common.worker import Worker, WorkerDied
from opjoule.graph.file import ModelFile
from opjoule.graph.model import Graph, GraphError, Shape, Tensor, Values

MAX_INPUT_ELEMENTS = 2**24
_TIMEOUT_S = 300.0


def resize(graph: Graph, file: ModelFile) -> None:
    """Give the graph's tensors the shapes that follow from those of `file`."""
    inputs, tensors, shapes = graph.main.inputs, graph.main.tensors, file.shapes
    if len(shapes) != len(inputs) or not all(map(_suits, shapes, inputs)):
        stored = " and ".join(",".join(map(str, tensor.shape)) for tensor in inputs)
        raise GraphError(
            f"takes inputs like {stored}. Give one shape for each, with as many axes and channels"
        )
    if sum(map(prod, shapes)) > MAX_INPUT_ELEMENTS:
        raise GraphError(f"cannot be resized past {MAX_INPUT_ELEMENTS:,} input values. Give less")
    by_index = dict(zip(map(tensors.index, inputs), shapes, strict=True))
    signature = graph.signature if graph.entry else None
    with closing(litert_worker()) as worker:
        try:
            found = worker.call("shapes", file.source, signature, graph.entry, by_index)
        except WorkerDied as death:
            found = f"it {death}"
    if isinstance(found, str):
        raise GraphError(
            f"does not run in LiteRT at that shape ({found}). Try another, or the stored one"
        )
    for index, tensor in enumerate(tensors):
        if not tensor.constant and index in found:
            tensor.shape = tensor.observed = found[index]


def _suits(shape: Shape, tensor: Tensor) -> bool:
    """With more channels, LiteRT would quietly take a convolution for a grouped one."""
    channels_open = len(shape) - 1 in tensor.dynamic_axes
    return len(shape) == len(tensor.shape) and (channels_open or shape[-1:] == tensor.shape[-1:])


def litert_worker() -> Worker:
    """Serves the methods of `_LiteRT`, which answer in words where the model does not run."""
    return Worker(_LiteRT, None, _TIMEOUT_S)


def _or_the_reason(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def answer(*args: Any) -> Any:
        try:
            return method(*args)
        except (RuntimeError, ValueError, MemoryError) as error:
            return " ".join(str(error).split())

    return answer


class _LiteRT:
    @_or_the_reason
    def shapes(
        self, model: Path | bytes, signature: str | None, subgraph: int, inputs: dict[int, Shape]
    ) -> dict[int, Shape]:
        """The shape of each tensor after a run on zeros, as a graph computes some of them."""
        interpreter = _interpreter(model)
        if signature is None:
            for index, shape in inputs.items():
                interpreter.resize_tensor_input(index, list(shape))
            interpreter.allocate_tensors()
            for index in inputs:
                interpreter.tensor(index)().fill(0)
            interpreter.invoke()
        else:
            runner = interpreter.get_signature_runner(signature)
            ports = runner.get_input_details().items()
            runner(**{name: np.zeros(inputs[port["index"]], port["dtype"]) for name, port in ports})
        details = interpreter.get_tensor_details(subgraph)
        return {tensor["index"]: tuple(tensor["shape"].tolist()) for tensor in details}

    @_or_the_reason
    def outputs(self, model: bytes, inputs: Sequence[Values]) -> list[Values]:
        interpreter = _interpreter(model)
        interpreter.allocate_tensors()
        for port, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(port["index"], value)
        interpreter.invoke()
        return [_result(interpreter, port) for port in interpreter.get_output_details()]


def _interpreter(model: Path | bytes) -> Any:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType  # only the worker needs it

    source = {"model_content": model} if isinstance(model, bytes) else {"model_path": bytes(model)}
    # A delegate would hide the tensors inside it.
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return Interpreter(**source, experimental_op_resolver_type=resolver)


def _result(interpreter: Any, port: dict[str, Any]) -> Any:
    """LiteRT refuses to copy an empty tensor."""
    if 0 in port["shape"]:
        return np.empty(port["shape"], port["dtype"])
    return np.asarray(interpreter.get_tensor(port["index"]))
