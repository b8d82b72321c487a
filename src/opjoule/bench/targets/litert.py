"""LiteRT on this computer, with XNNPACK, as a worker process runs it."""

import os
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from opjoule.bench.faults import NotDeployed
from opjoule.bench.inputs import Array
from opjoule.bench.interfaces import Deployment, Window
from opjoule.bench.targets.isolated import stderr_sent_to, timed

if TYPE_CHECKING:  # reading a rig's settings must not load the runtime
    from ai_edge_litert.interpreter import Interpreter

_REASON_CHARACTERS = 240  # LiteRT repeats a complaint for every tensor


def load_interpreter(path: Path) -> "Interpreter":
    """An allocated interpreter, set up as it is measured, without LiteRT's log lines."""
    with Path(os.devnull).open("wb") as hidden, stderr_sent_to(hidden):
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


@contextmanager
def _reporting_refusals() -> Iterator[None]:
    try:
        yield
    except (ValueError, RuntimeError, MemoryError) as error:
        words = textwrap.shorten(str(error), _REASON_CHARACTERS) or "LiteRT gave no reason"
        raise NotDeployed("operator" if "custom op" in words else "runtime", words) from None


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


class LiteRtRunner:
    def __init__(self, threads: int = 1, reference_kernels: bool = False) -> None:
        self._threads, self._reference_kernels = threads, reference_kernels

    @_reporting_refusals()
    def load(self, path: Path, inputs: Sequence[Array]) -> Deployment:
        interpreter = _allocate(path, inputs, self._threads, self._reference_kernels)
        self._interpreter = interpreter
        self._tensors = [tensor["index"] for tensor in interpreter.get_input_details()]
        count = len(inputs[0]) if inputs else 1
        # Indexing with an ellipsis keeps a scalar input an array.
        self._examples = [[bank[row, ...] for bank in inputs] for row in range(count)]
        self._copy_all()  # the first pass pays for page faults
        return Deployment(
            examples=count,
            copy_s=timed(self._copy_all).duration_s / count,
            controls={
                "runtime": "litert",
                "delegate": "xnnpack",
                "delegated_share": _delegated_share(interpreter, path),
                "threads": self._threads,
            },
        )

    @_reporting_refusals()
    def outputs(self, examples: int) -> Array:
        output = self._interpreter.get_output_details()[0]["index"]
        results = []
        for example in self._examples[:examples]:
            self._copy(example)
            self._interpreter.invoke()
            results.append(self._interpreter.get_tensor(output))
        return np.stack(results)

    @_reporting_refusals()
    def infer(self, inferences: int, examples: int) -> Window:
        return timed(partial(self.loop(examples), inferences))

    def loop(self, examples: int) -> Callable[[int], None]:
        set_tensor, invoke = self._interpreter.set_tensor, self._interpreter.invoke
        bank = cycle(self._examples[:examples])
        feeds = cycle(
            [[*zip(self._tensors, row, strict=True)] for row in self._examples[:examples]]
        )

        def one_input(inferences: int) -> None:
            (tensor,) = self._tensors
            for (example,) in islice(bank, inferences):
                set_tensor(tensor, example)
                invoke()

        def any_inputs(inferences: int) -> None:
            for feed in islice(feeds, inferences):
                for tensor, value in feed:
                    set_tensor(tensor, value)
                invoke()

        return one_input if len(self._tensors) == 1 else any_inputs

    def _copy(self, example: Sequence[Array]) -> None:
        for tensor, value in zip(self._tensors, example, strict=True):
            self._interpreter.set_tensor(tensor, value)

    def _copy_all(self) -> None:
        for example in self._examples:
            self._copy(example)
