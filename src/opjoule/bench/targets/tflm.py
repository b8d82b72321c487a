"""TFLite Micro on this machine, through its Python binding: a runtime, and the boards' oracle."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from opjoule.bench.faults import NotDeployed
from opjoule.bench.inputs import Array
from opjoule.bench.interfaces import Deployment
from opjoule.bench.targets.isolated import Feed, Runner, example_rows
from opjoule.common.stderr import stderr_sent_to

# Too small an arena can crash TFLite Micro instead of failing, and untouched pages cost nothing.
_ARENA_BYTES = 256 * 2**20


def tflm_outputs(path: Path, converted_inputs: Array) -> Array:
    """The first output for each example of a model with one input, stacked."""
    runner = TflmRunner()
    return runner.outputs(runner.load(path, [converted_inputs]).examples)


class TflmRunner(Runner):
    def load(self, path: Path, inputs: Sequence[Array]) -> Deployment:
        from tflite_micro import runtime

        model = path.read_bytes()
        with self._explained() as printed:
            interpreter = runtime.Interpreter.from_bytes(model, arena_size=_ARENA_BYTES)
            interpreter.print_allocations()
            self._interpreter, self._invoke = interpreter, interpreter.invoke
            shapes = [interpreter.get_input_details(at)["shape"] for at in range(len(inputs))]
            banks = [
                np.ascontiguousarray(bank).reshape(len(bank), *shape)
                for bank, shape in zip(inputs, shapes, strict=True)
            ]
            feeds = [[(value, at) for at, value in enumerate(row)] for row in example_rows(banks)]
            copy_s = self._hold(interpreter.set_input, feeds)
        # The binding gives this only as text: "... Arena allocation total 56176 bytes".
        arena_bytes = int(printed[0].split()[-2])
        return Deployment(
            len(feeds), copy_s, arena_bytes, {"runtime": "tflm", "delegate": "none", "threads": 1}
        )

    def _output_for(self, feed: Feed) -> Array:
        self._interpreter.reset()  # each from a fresh state, as the firmware gives them
        self._feed(feed)
        self._invoke()
        return np.array(self._interpreter.get_output(0))

    @contextmanager
    def _explained(self) -> Iterator[list[str]]:
        """Catches what TFLite Micro prints, since its exceptions do not give the cause."""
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
