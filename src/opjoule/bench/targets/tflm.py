"""TFLite Micro on this machine, through its Python binding: a runtime, and the boards' oracle."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from opjoule.bench.faults import NotDeployed
from opjoule.bench.inputs import Array
from opjoule.bench.interfaces import Deployment, Window
from opjoule.bench.targets.isolated import stderr_sent_to, timed

# Too small an arena can crash TFLite Micro instead of failing, and untouched pages cost nothing.
_ARENA_BYTES = 256 * 2**20


def tflm_outputs(path: Path, converted_inputs: Array) -> Array:
    """The first output for each example of a model with one input, stacked."""
    runner = TflmRunner()
    return runner.outputs(runner.load(path, [converted_inputs]).examples)


class TflmRunner:
    def load(self, path: Path, inputs: Sequence[Array]) -> Deployment:
        from tflite_micro import runtime

        model = path.read_bytes()
        with _explained() as printed:
            interpreter = runtime.Interpreter.from_bytes(model, arena_size=_ARENA_BYTES)
            interpreter.print_allocations()
        self._interpreter = interpreter
        banks = [
            np.ascontiguousarray(bank).reshape(
                len(bank), *interpreter.get_input_details(i)["shape"]
            )
            for i, bank in enumerate(inputs)
        ]
        count = len(banks[0]) if banks else 1
        self._examples = [[bank[row, ...] for bank in banks] for row in range(count)]
        with _explained():
            self._copy_all()  # the first pass pays for page faults
        return Deployment(
            examples=count,
            copy_s=timed(self._copy_all).duration_s / count,
            # The binding gives this only as text: "... Arena allocation total 56176 bytes".
            arena_bytes=int(printed[0].split()[-2]),
            controls={"runtime": "tflm", "delegate": "none", "threads": 1},
        )

    def outputs(self, examples: int) -> Array:
        """Each from a fresh state, as the firmware gives them."""
        results = []
        with _explained():
            for example in self._examples[:examples]:
                self._interpreter.reset()
                self._copy(example)
                self._interpreter.invoke()
                results.append(self._interpreter.get_output(0).copy())
        return np.stack(results)

    def infer(self, inferences: int, examples: int) -> Window:
        with _explained():
            return timed(partial(self.loop(examples), inferences))

    def loop(self, examples: int) -> Callable[[int], None]:
        set_input, invoke = self._interpreter.set_input, self._interpreter.invoke
        bank = cycle([list(enumerate(example)) for example in self._examples[:examples]])

        def run(inferences: int) -> None:
            for example in islice(bank, inferences):
                for index, value in example:
                    set_input(value, index)
                invoke()

        return run

    def _copy(self, example: Sequence[Array]) -> None:
        for index, value in enumerate(example):
            self._interpreter.set_input(value, index)

    def _copy_all(self) -> None:
        for example in self._examples:
            self._copy(example)


@contextmanager
def _explained() -> Iterator[list[str]]:
    """Catch the lines that TFLite Micro prints, since its exceptions do not give the cause."""
    lines: list[str] = []
    failure = None
    with tempfile.TemporaryFile() as printed:
        try:
            with stderr_sent_to(printed):
                yield lines
        except (RuntimeError, ValueError) as error:
            failure = error
        printed.seek(0)
        lines += printed.read().decode(errors="replace").splitlines()
    if failure:
        words = " ".join(" ".join(lines[:3]).split()) or str(failure)
        reason = "operator" if "registration from op code" in words else "runtime"
        raise NotDeployed(reason, f"TFLite Micro: {words}")
