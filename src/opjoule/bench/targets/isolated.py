"""A target on this computer, whose runtime lives in a worker process."""

import gc
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import numpy as np

from opjoule.bench.faults import NotDeployed
from opjoule.bench.inputs import Array
from opjoule.bench.interfaces import Deployment, Window
from opjoule.bench.targets.bursts import Bursts, Interleaving, QuietDetector, Timing
from opjoule.common.worker import Worker, WorkerDied

_ADVANCE_S = 1.0  # the worker answers this often, which shows that it has not hung
_Reply = TypeVar("_Reply")
Feed = Sequence[tuple[Any, Any]]  # one example: for each input, the arguments that copy it in


class Runner(ABC):
    """The part of `Target` that runs in the worker, with the one timed loop of every runtime."""

    _invoke: Callable[[], object]

    @abstractmethod
    def load(self, path: Path, inputs: Sequence[Array]) -> Deployment:
        """Set `_invoke`, and hand the examples to `_hold`."""

    @abstractmethod
    def _explained(self) -> AbstractContextManager[object]:
        """Turns the runtime's errors into `NotDeployed`."""

    @abstractmethod
    def _output_for(self, feed: Feed) -> Array: ...

    def outputs(self, examples: int) -> Array:
        with self._explained():
            return np.stack([self._output_for(feed) for feed in self._feeds[:examples]])

    def infer(self, inferences: int, examples: int) -> Window:
        with self._explained():
            return timed(partial(self.loop(examples), inferences))

    def loop(self, examples: int) -> Callable[[int], None]:
        """A function that copies and invokes so many times, going on from its last example."""
        copy, invoke, feeds = self._copy, self._invoke, cycle(self._feeds[:examples])

        def run(inferences: int) -> None:
            for feed in islice(feeds, inferences):
                for first, second in feed:
                    copy(first, second)
                invoke()

        return run

    def _hold(self, copy: Callable[[Any, Any], object], feeds: Sequence[Feed]) -> float:
        """Keep the examples, and return the time that the copy of one takes."""
        self._copy, self._feeds = copy, feeds
        self._feed(*feeds)  # the first pass pays for page faults
        return timed(partial(self._feed, *feeds)).duration_s / len(feeds)

    def _feed(self, *feeds: Feed) -> None:
        for feed in feeds:
            for first, second in feed:
                self._copy(first, second)


def example_rows(banks: Sequence[Array]) -> list[list[Array]]:
    """For each example, its value for every input. A model with no input has one example."""
    # Indexing with an ellipsis keeps a scalar input an array.
    return [[bank[row, ...] for bank in banks] for row in range(len(banks[0]) if banks else 1)]


def timed(loop: Callable[[], object]) -> Window:
    """Time a runner's loop, with Python's garbage collector kept out of it."""
    gc.disable()
    try:
        start_s, fine_start_s = time.monotonic(), time.perf_counter()
        loop()
        own_s = time.perf_counter() - fine_start_s  # on Windows, the other clock is coarse
        return Window(start_s, time.monotonic(), own_s)
    finally:
        gc.enable()


class _LoadedModels:
    """What the worker serves: the model that was loaded last, and those held for steady timing."""

    def __init__(self, runner: Callable[[], Runner]) -> None:
        self._new_runner, self._quiet = runner, QuietDetector()
        self._held: dict[str, tuple[Runner, Bursts]] = {}
        self._banks: dict[str, Sequence[Array]] = {}

    def load(self, path: Path, inputs: Sequence[Array]) -> Deployment:
        self._runner = self._new_runner()
        return self._runner.load(path, inputs)

    def outputs(self, examples: int) -> Array:
        return self._runner.outputs(examples)

    def infer(self, inferences: int, examples: int) -> Window:
        return self._runner.infer(inferences, examples)

    def hold(
        self, name: str, path: Path, bank: str, inputs: Sequence[Array] | None, work_varies: bool
    ) -> Deployment:
        if inputs is not None:
            self._banks[bank] = inputs
        deployment = self.load(path, self._banks[bank])
        examples = deployment.examples
        count = examples if work_varies else 1  # some models load, and fail only when invoked
        first_s = self.infer(count, count).duration_s / count
        bursts = Bursts(self._runner.loop(examples), examples, first_s, work_varies)
        self._held[name] = self._runner, bursts
        return deployment

    def start(self, names: Sequence[str], window_s: float, least: int, threads: int) -> None:
        self._held = {name: self._held[name] for name in names}
        models = [bursts for _, bursts in self._held.values()]
        self._interleaving = Interleaving(models, window_s, least, threads, self._quiet)

    def advance(self) -> list[Timing] | None:
        """Go on for a moment. The timings come once the turns are over."""
        try:
            if self._interleaving.advance(_ADVANCE_S) < 1:
                return None
        except (RuntimeError, ValueError, MemoryError):
            for runner, bursts in self._held.values():
                runner.infer(bursts.examples, bursts.examples)  # fails again, in the user's words
            raise
        return [bursts.timing(self._quiet) for _, bursts in self._held.values()]

    def release(self) -> None:
        self._held, self._banks = {}, {}
        self.start([], 0, 0, 1)  # or the last turns would keep their models alive


class IsolatedTarget:
    """A `Target` whose worker starts when it is first used, and again after a crash."""

    machine: str | None = None

    def __init__(
        self,
        runner: Callable[[], Runner],
        runtime: Literal["litert", "tflm"],
        software: Mapping[str, str],
        cores: set[int] | None,
        timeout_s: float,
    ) -> None:
        self.runtime, self.software = runtime, software
        self._worker = Worker(partial(_LoadedModels, runner), cores, timeout_s)
        # What the worker has.
        self._banks: set[str] = set()
        self._held: set[str] = set()

    def load(self, path: Path, inputs: Sequence[Array]) -> Deployment:
        return self._call(_LoadedModels.load, path, inputs)

    def outputs(self, examples: int) -> Array:
        return self._call(_LoadedModels.outputs, examples)

    def idle(self, seconds: float) -> Window:
        """The worker is blocked on its pipe meanwhile, just as this process is during `infer`."""
        return timed(lambda: time.sleep(seconds))

    def infer(self, inferences: int, examples: int) -> Window:
        return self._call(_LoadedModels.infer, inferences, examples)

    def hold(
        self,
        name: str,
        path: Path,
        bank: str,
        inputs: Callable[[], Sequence[Array]],
        work_varies: bool,
    ) -> Deployment:
        """Load a model and keep it until `release` or a crash. Models share a `bank` by its key."""
        unsent = None if bank in self._banks else inputs()
        self._banks.add(bank)
        deployment = self._call(_LoadedModels.hold, name, path, bank, unsent, work_varies)
        self._held.add(name)
        return deployment

    def holds(self, names: Sequence[str]) -> bool:
        return self._held.issuperset(names)

    def interleave(
        self, names: Sequence[str], window_s: float, least: int, threads: int
    ) -> list[Timing]:
        """Time held models in turns, each for at least `window_s` and `least` inferences."""
        self._call(_LoadedModels.start, names, window_s, least, threads)
        while (timings := self._call(_LoadedModels.advance)) is None:
            pass
        return timings

    def release(self) -> None:
        self._call(_LoadedModels.release)
        self._banks, self._held = set(), set()

    def close(self) -> None:
        self._worker.close()

    def _call(self, method: Callable[..., _Reply], *args: object) -> _Reply:
        try:
            return cast(_Reply, self._worker.call(method.__name__, *args))
        except WorkerDied as death:
            self._banks, self._held = set(), set()
            raise NotDeployed("crash", f"The runtime {death}") from None
