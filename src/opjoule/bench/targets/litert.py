"""LiteRT on this computer, with XNNPACK, as a worker process runs it."""

import os
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from opjoule.bench.faults import NotDeployed
from opjoule.bench.inputs import Array
from opjoule.bench.interfaces import Deployment
from opjoule.bench.targets.isolated import Feed, Runner, example_rows
from opjoule.common.stderr import stderr_hidden

if TYPE_CHECKING:  # reading a rig's settings must not load the runtime
    from ai_edge_litert.interpreter import Interpreter

_REASON_CHARACTERS = 240  # LiteRT repeats a complaint for every tensor


def load_interpreter(path: Path) -> "Interpreter":
    """An allocated interpreter, set up as it is measured, without LiteRT's log lines."""
    with stderr_hidden():
        return _allocate(path)


def _allocate(
    path: Path, inputs: Sequence[Array] = (), threads: int = 1, reference_kernels: bool = False
) -> "Interpreter":
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.BUILTIN_REF if reference_kernels else OpResolverType.AUTO
    interpreter = Interpreter(
        os.fsencode(path), num_threads=threads, experimental_op_resolver_type=kernels
    )
    for tensor, bank in zip(interpreter.get_input_details(), inputs, strict=False):
        if tuple(tensor["shape"]) != bank.shape[1:]:
            interpreter.resize_tensor_input(tensor["index"], bank.shape[1:])
    interpreter.allocate_tensors()
    return interpreter


def _delegated_share(interpreter: "Interpreter", path: Path) -> float | None:
    """The share of the first subgraph's nodes that XNNPACK took, or None if nothing shows it.

    LiteRT gives no buffer to a tensor between two such nodes. So a node that XNNPACK took without
    a neighbour goes unseen, and a graph whose sizes are found as it runs has no buffers yet.
    """
    from ai_edge_litert.schema_py_generated import Model

    def lacks_buffer(tensor: int) -> bool:
        try:
            interpreter.tensor(tensor)()
        except ValueError:
            return True
        return False

    graph = Model.GetRootAs(path.read_bytes()).Subgraphs(0)
    nodes = [graph.Operators(index) for index in range(graph.OperatorsLength())]
    outputs = [output["index"] for output in interpreter.get_output_details()]
    if len(nodes) < 2 or any(map(lacks_buffer, outputs)):
        return None
    written = [{*map(node.Outputs, range(node.OutputsLength()))} for node in nodes]
    read = [{*map(node.Inputs, range(node.InputsLength()))} for node in nodes]
    inner = set(filter(lacks_buffer, set().union(*written)))
    return sum(bool(inner & (a | b)) for a, b in zip(read, written, strict=True)) / len(nodes)


class LiteRtRunner(Runner):
    def __init__(self, threads: int = 1, reference_kernels: bool = False) -> None:
        self._threads, self._reference_kernels = threads, reference_kernels

    def load(self, path: Path, inputs: Sequence[Array]) -> Deployment:
        with self._explained():
            interpreter = _allocate(path, inputs, self._threads, self._reference_kernels)
            self._interpreter, self._invoke = interpreter, interpreter.invoke
            tensors = [tensor["index"] for tensor in interpreter.get_input_details()]
            feeds = [[*zip(tensors, row, strict=True)] for row in example_rows(inputs)]
            copy_s = self._hold(interpreter.set_tensor, feeds)
        controls: dict[str, Any] = {"runtime": "litert", "delegate": "xnnpack"}
        controls |= {
            "threads": self._threads,
            "delegated_share": _delegated_share(interpreter, path),
        }
        return Deployment(len(feeds), copy_s, controls=controls)

    def _output_for(self, feed: Feed) -> Array:
        self._feed(feed)
        self._invoke()
        first = self._interpreter.get_output_details()[0]["index"]
        return np.asarray(self._interpreter.get_tensor(first))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, RuntimeError, MemoryError) as error:
            words = textwrap.shorten(str(error), _REASON_CHARACTERS) or "LiteRT gave no reason"
            raise NotDeployed("operator" if "custom op" in words else "runtime", words) from None
