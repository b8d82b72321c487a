"""Steady timing, on a scripted clock where the truth is known, and through the real runtime."""

import random
from itertools import cycle, islice
from types import SimpleNamespace

import numpy as np
import pytest

from opjoule.bench.targets import bursts


class SharedComputer:
    """Work takes 1.5 times as long in a busy spell, and is now and then put aside for 3 ms."""

    def __init__(self, monkeypatch, busy):
        self.now_s = self.own_s = 0.0
        self.busy, self.random = busy, random.Random(0)
        clocks = SimpleNamespace(perf_counter=self.wall, thread_time=self.own)
        monkeypatch.setattr(bursts, "time", clocks)
        monkeypatch.setattr(bursts, "sum", self.probe, raising=False)

    def wall(self):
        return self.now_s

    def own(self):
        self.own_s += 1e-12
        return self.own_s

    def probe(self, values):
        return self.work(14e-6) if isinstance(values, range) else sum(values)

    def work(self, seconds):
        seconds *= 1.5 if self.busy(self.now_s) else 1
        self.own_s += seconds
        self.now_s += seconds + 3e-3 * (self.random.random() < seconds / 3e-3)

    def timings(self, latencies_s, quiet, window_s=0.02):
        models = [
            bursts.Bursts(lambda count, s=s: self.work(count * s), 12, 5 * s) for s in latencies_s
        ]
        turns = bursts.Interleaving(models, window_s, 10, 1, quiet)
        while turns.advance(1) < 1:
            pass
        return [model.timing(quiet) for model in models]


def test_the_estimate_is_the_undisturbed_latency_where_the_mean_is_not(monkeypatch):
    computer = SharedComputer(monkeypatch, busy=lambda now_s: now_s % 0.4 < 0.3)
    latencies_s = np.geomspace(2e-6, 5e-3, 30)
    timings = computer.timings(latencies_s, bursts.QuietDetector())
    for timing, latency_s in zip(timings, latencies_s, strict=True):
        assert timing.latency_s == pytest.approx(latency_s, rel=1e-3)
        assert timing.mean_latency_s > 1.1 * latency_s and timing.active_s >= 0.02
        assert timing.inferences >= 10 and timing.inferences % timing.examples == 0


def test_a_spell_that_outlasts_the_turns_is_waited_out_but_not_for_ever(monkeypatch):
    computer, quiet = SharedComputer(monkeypatch, busy=lambda _: False), bursts.QuietDetector()
    computer.timings([1e-4], quiet)
    for spell_s, factor in [(0.5, 1), (1e9, 1.5)]:
        began_s = computer.now_s
        computer.busy = lambda now_s, end_s=began_s + spell_s: now_s < end_s
        (timing,) = computer.timings([1e-4], quiet)
        assert timing.latency_s == pytest.approx(factor * 1e-4, rel=1e-3)
        assert computer.now_s - began_s < 1.5 and bool(timing.quiet_bursts) == (factor == 1)


def test_the_turns_leave_a_core_that_stays_busy(monkeypatch):
    core = [0]

    def pin(_, cores):
        core[:] = cores if len(cores) == 1 else core

    system = SimpleNamespace(sched_getaffinity=lambda _: {0, 1}, sched_setaffinity=pin)
    monkeypatch.setattr(bursts, "os", system)
    monkeypatch.setattr(bursts, "random", random.Random(0))
    computer = SharedComputer(monkeypatch, busy=lambda now_s: core == [0] and now_s > 0.001)
    quiet = bursts.QuietDetector()
    quiet.probe_s()
    computer.work(0.001)
    (timing,) = computer.timings([1e-4], quiet)
    assert core == [1] and timing.latency_s == pytest.approx(1e-4, rel=1e-3)


@pytest.mark.parametrize(
    "costs_s", [[2e-6, 3e-3] * 8, [1e-6] * 119 + [2e-3], [1e-6, 5e-6, 3e-6], [0.05, 1e-6, 0.02]]
)
def test_work_that_varies_gives_the_mean_of_its_examples_within_the_clock(monkeypatch, costs_s):
    computer, quiet = SharedComputer(monkeypatch, busy=lambda _: False), bursts.QuietDetector()
    quiet.known, bank = True, cycle(costs_s)
    model = bursts.Bursts(
        lambda count: computer.work(sum(islice(bank, count))),
        len(costs_s),
        np.mean(costs_s),
        work_varies=True,
    )
    turns = bursts.Interleaving([model], 0.02, 1, 1, quiet)
    while turns.advance(1) < 1:
        pass
    timing = model.timing(quiet)
    assert timing.latency_s == pytest.approx(np.mean(costs_s), rel=1e-3)
    assert timing.inferences % len(costs_s) == 0
    assert 0.02 <= model.worked_s <= 4 * 0.02 + 3 * sum(costs_s)
