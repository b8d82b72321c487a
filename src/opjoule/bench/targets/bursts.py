"""Steady timing: many models take short turns, and each is judged by its fastest moments.

A shared computer is slowed in spells that last from milliseconds to seconds, by other processes
and by whatever shares its core. One long window falls in such a spell or outside it by chance.
Here each model's time is cut into bursts of a few batches, spread evenly over the time that all
the models take. The first batch of a burst refills the caches. The estimate is the 1st percentile
of the batches: the latency with nothing in the way, which lies below the mean.

Where a model's work depends on its input, that percentile would pick the easiest example. So such a
model runs whole passes over its examples, in the same batches each time. Every batch gets its own
percentile, and the estimate is their mean.

If a spell outlasts the turns, no batch was undisturbed. So a fixed piece of work is timed between
bursts. While that runs slowly, the turns move to another core, which has spells of its own, and a
model that has not yet run in a quiet moment gets more time, up to a limit.
"""

import gc
import heapq
import math
import os
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

PERCENTILE = 1
_BATCH_S = 1e-4  # long beside reading the clock, and short beside a disturbance
_BATCHES = 3  # to a burst
_BURST_LIMIT_S = 2e-3  # after this long the caches are full, and the burst ends
_POOL_BATCH_S = 5e-3  # the threads of the model before keep spinning for a while
_LEAST_BURSTS = 30  # for a slow model too, if they fit in `_LONGEST_WINDOWS`
_LONGEST_WINDOWS = 4
_QUIET_BURSTS = 3
_QUIET_SLOWDOWN = 1.25  # of the fixed work; a busy neighbour on the same core gives about 2
_STAY_S = 0.05  # on a core that is not quiet
_WATCH_WINDOWS = 10  # how long the first turns last at least, to learn what quiet looks like
_PATIENCE_WINDOWS, _PATIENCE_S = 50, 2.0  # the longest wait for quiet is the lesser of the two


class Timing(NamedTuple):
    """One model's trial, under the register's names."""

    inferences: int
    examples: int
    bursts: int
    quiet_bursts: int
    active_s: float
    latency_s: float
    mean_latency_s: float


class QuietDetector:
    """Tells quiet moments by how fast a fixed piece of work runs, against its best so far."""

    def __init__(self) -> None:
        self.best_s = math.inf
        self.known = False  # whether it has watched for long enough to have seen a quiet moment
        self._last_quiet_s = 0.0

    def probe_s(self) -> float:
        times_s = []
        for _ in range(2):  # the first run finds the caches cold
            start_s = time.perf_counter()
            sum(range(1500))
            times_s.append(time.perf_counter() - start_s)
        self.best_s = min(self.best_s, *times_s)
        return min(times_s)

    def count(self, probes_s: Sequence[float]) -> int:
        return sum(probe_s <= _QUIET_SLOWDOWN * self.best_s for probe_s in probes_s)

    def seek(self, probe_s: float) -> None:
        """Leave a core that stays slow, for any other that this process may use."""
        now_s = time.perf_counter()
        if self.known and self.count([probe_s]):
            self._last_quiet_s = now_s
        elif now_s - self._last_quiet_s > _STAY_S and hasattr(os, "sched_setaffinity"):
            self._last_quiet_s = now_s
            with suppress(OSError):
                cores = os.sched_getaffinity(0)
                os.sched_setaffinity(0, {random.choice(list(cores))})
                os.sched_setaffinity(0, cores)


@dataclass
class Bursts:
    """One model's bursts. `run` copies and invokes that many times, going on through the bank."""

    run: Callable[[int], None]
    examples: int
    fastest_s: float  # of one inference; if its work varies, the mean of its first pass
    work_varies: bool = False
    inferences: int = 0
    active_s: float = 0.0
    worked_s: float = 0.0  # the active time, less any for which the thread was suspended
    extended_to_s: float = 0.0  # the work that it was granted while waiting for quiet
    # Times per inference. If the work varies, they are kept by the batch's examples.
    batches_s: dict[range, list[float]] = field(default_factory=dict)
    probes_s: list[float] = field(default_factory=list)  # the slower of each burst's two sides

    @property
    def left_in_pass(self) -> int:
        """Fixed work may stop within its first pass. Every other pass is finished."""
        whole = self.work_varies or self.inferences > self.examples
        return -self.inferences % self.examples if whole else 0

    def batch_size(self, batch_s: float) -> int:
        count = math.ceil(batch_s / self.fastest_s)
        if not self.work_varies:
            return count
        if count >= self.examples:
            return count - count % self.examples
        return min(count, self.left_in_pass or self.examples)

    def add(self, count: int, active_s: float, worked_s: float) -> None:
        first = self.inferences % self.examples
        examples = range(first, first + count) if self.work_varies else range(1)
        self.batches_s.setdefault(examples, []).append(worked_s / count)
        self.inferences += count
        self.active_s += active_s
        self.worked_s += worked_s
        if not self.work_varies:
            self.fastest_s = max(min(self.fastest_s, worked_s / count), 1e-8)

    def timing(self, quiet: QuietDetector) -> Timing:
        undisturbed_s = [np.percentile(times_s, PERCENTILE) for times_s in self.batches_s.values()]
        return Timing(
            self.inferences,
            min(self.inferences, self.examples),
            len(self.probes_s),
            quiet.count(self.probes_s),
            self.active_s,
            float(np.average(undisturbed_s, weights=[len(each) for each in self.batches_s])),
            self.active_s / self.inferences,
        )


class Interleaving:
    """Runs the models in turns. The one that has done the least of its share always runs next."""

    def __init__(
        self,
        models: Sequence[Bursts],
        window_s: float,
        least: int,
        threads: int,
        quiet: QuietDetector,
    ) -> None:
        self._models, self._window_s, self._least, self._quiet = models, window_s, least, quiet
        self._batch_s = _BATCH_S if threads == 1 else _POOL_BATCH_S
        self._burst_limit_s = _BURST_LIMIT_S * self._batch_s / _BATCH_S
        self._one_thread = threads == 1
        self._own_clock = self._one_thread and _thread_clock_is_fine()
        self._queue = [(0.0, index) for index in range(len(models))]
        self._deadline_s: float | None = None

    def advance(self, seconds: float) -> float:
        """Run for about that long, and return the share that is done: 1 only at the very end."""
        until_s = time.perf_counter() + seconds
        gc.disable()
        try:
            before_s = self._quiet.probe_s()
            while self._queue and time.perf_counter() < until_s:
                _, index = heapq.heappop(self._queue)
                model = self._models[index]
                self._burst(model)
                after_s = self._quiet.probe_s()
                model.probes_s.append(max(before_s, after_s))
                before_s = after_s
                if self._one_thread:
                    self._quiet.seek(after_s)
                self._enqueue(index)
                if not self._queue:
                    self._wait_for_quiet()
        finally:
            gc.enable()
        return self._queue[0][0] if self._queue else 1.0

    def _share(self, model: Bursts) -> float:
        """How much of its time, and of its least inferences, the model has had."""
        burst_s = min(_BATCHES * model.fastest_s, self._burst_limit_s + model.fastest_s)
        spread_s = min(_LEAST_BURSTS * burst_s, _LONGEST_WINDOWS * self._window_s)
        duration_s = max(self._window_s, spread_s, model.extended_to_s)
        return min(model.worked_s / duration_s, model.inferences / self._least)

    def _enqueue(self, index: int) -> None:
        model = self._models[index]
        if (share := self._share(model)) < 1 or model.left_in_pass:
            heapq.heappush(self._queue, (min(share, math.nextafter(1, 0)), index))

    def _burst(self, model: Bursts) -> None:
        """A long inference is always interrupted on a busy computer, but its CPU time is not."""
        began_s = model.active_s
        for _ in range(_BATCHES):
            count = model.batch_size(self._batch_s)
            if self._share(model) >= 1:
                count = min(count, model.left_in_pass)
            if count < 1 or model.active_s - began_s > self._burst_limit_s:
                return
            own_start_s, start_s = time.thread_time(), time.perf_counter()
            model.run(count)
            batch_s, own_s = time.perf_counter() - start_s, time.thread_time() - own_start_s
            model.add(count, batch_s, own_s if self._own_clock and 0 < own_s < batch_s else batch_s)

    def _wait_for_quiet(self) -> None:
        now_s, quiet = time.perf_counter(), self._quiet
        patience_s = min(_PATIENCE_WINDOWS * self._window_s, _PATIENCE_S)
        self._deadline_s = self._deadline_s or now_s + patience_s
        watched_s = sum(model.active_s for model in self._models)
        quiet.known |= watched_s > min(_WATCH_WINDOWS * self._window_s, patience_s)
        waiting = [
            index
            for index, model in enumerate(self._models)
            if not quiet.known or quiet.count(model.probes_s) < _QUIET_BURSTS
        ]
        for index in waiting:
            model = self._models[index]
            least_s = model.fastest_s * (model.examples if model.work_varies else 1)
            if now_s + least_s < self._deadline_s:
                model.extended_to_s = model.worked_s + patience_s / _PATIENCE_WINDOWS / len(waiting)
                self._enqueue(index)
        quiet.known |= not self._queue


def _thread_clock_is_fine() -> bool:
    """On Windows and in some sandboxes it moves only every 10 ms or so."""
    return len({time.thread_time() for _ in range(100)}) > 10
