"""Steady timing, on a scripted clock where the truth is known, and through the real runtime."""

import platform
import random
from types import SimpleNamespace

import numpy as np
import pytest

from opjoule.bench.targets import bursts
from opjoule.bench.targets.litert import LiteRtRunner
from opjoule.campaign.own_files import own_conditions
from opjoule.campaign.steady import next_group
from opjoule.graph.tflite.builder import Network
from opjoule.graph.tflite.writer import GraphWriter
from tests.bench.test_own_files import measure
from tests.graph.tiny import tiny_model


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
            bursts.Turns(lambda count, s=s: self.work(count * s), 12, 5 * s) for s in latencies_s
        ]
        turns = bursts.Interleaving(models, window_s, 10, 1, quiet)
        while turns.advance(1) < 1:
            pass
        return [model.timing(quiet) for model in models]


def test_the_estimate_is_the_undisturbed_latency_where_the_mean_is_not(monkeypatch):
    computer = SharedComputer(monkeypatch, busy=lambda now_s: now_s % 0.4 < 0.3)
    latencies_s = np.geomspace(2e-6, 5e-3, 30)
    timings = computer.timings(latencies_s, bursts.Quiet())
    for timing, latency_s in zip(timings, latencies_s, strict=True):
        assert timing.latency_s == pytest.approx(latency_s, rel=1e-3)
        assert timing.mean_latency_s > 1.1 * latency_s and timing.active_s >= 0.02
        assert timing.inferences >= 10 and timing.inferences % timing.examples == 0


def test_a_spell_that_outlasts_the_turns_is_waited_out_but_not_for_ever(monkeypatch):
    computer, quiet = SharedComputer(monkeypatch, busy=lambda _: False), bursts.Quiet()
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
    quiet = bursts.Quiet()
    quiet.probe_s()
    computer.work(0.001)
    (timing,) = computer.timings([1e-4], quiet)
    assert core == [1] and timing.latency_s == pytest.approx(1e-4, rel=1e-3)


def test_a_campaign_names_its_method_and_keeps_the_mean_and_the_load(tmp_path):
    model = tiny_model(tmp_path / "m.tflite")
    steady = measure([model], tmp_path / "out", repetitions=1, threads=2)
    (trial,) = steady.trials.itertuples()
    assert steady.manifest.latency_method == "steady" and trial.threads == 2
    assert trial.latency_s < trial.mean_latency_s and trial.bursts > 0 and trial.load >= 0
    mean = measure([model], tmp_path / "out", repetitions=1, threads=2, timing="mean")
    assert mean.manifest.latency_method == "mean"
    assert mean.manifest.identity != steady.manifest.identity
    assert list(mean.trials.latency_s) == list(mean.trials.mean_latency_s)


@pytest.mark.parametrize("divisor", [0, -1])
def test_a_model_that_fails_only_on_a_later_example_spares_its_group(tmp_path, divisor):
    """LiteRT refuses to divide by zero, and the least integer over -1 traps on x86."""
    graph = GraphWriter()
    given, output = graph.tensor([1], "int32"), graph.tensor([1], "int32")
    graph.operator("DIV", [graph.constant(np.array([-(2**31)], np.int32)), given], [output])
    graph.ports([given], [output])
    model = graph.write(tmp_path / "divide.tflite")
    np.save(tmp_path / "bad.npy", np.array([1, 2, divisor], np.int32))
    np.save(tmp_path / "good.npy", np.array([1, 2, 3], np.int32))
    inputs = [tmp_path / f"{name}.npy" for name in ("good", "bad", "good")]
    campaign = measure([model] * 3, tmp_path / "out", inputs, repetitions=1)
    refused = campaign.suitability.query("not deployed").set_index("model").reason.to_dict()
    trap = {"divide (2)": "crash"} if platform.machine() == "x86_64" else {}
    assert refused == (trap if divisor else {"divide (2)": "runtime"})
    assert {"divide", "divide (3)"} <= set(campaign.trials.query("status == 'ok'").model)


def test_a_group_is_limited_in_number_time_and_memory(tmp_path):
    net = Network("fp32")
    wide = net.write(tmp_path / "wide.tflite", net.unary("RELU", net.input(1, 2**20)))
    (small, large), _ = own_conditions([tiny_model(tmp_path / "m.tflite"), wide], [], 1)
    assert len(next_group([small] * 210, 0.1)) == 105
    assert len(next_group([small] * 12, 10)) == 6
    assert 1 < len(next_group([large] * 30, 0.1)) < 13


def test_the_share_of_nodes_that_xnnpack_took_is_counted(tmp_path):
    net = Network("fp32")
    x = net.dense(net.dense(net.input(1, 8), 8), 8)
    output = net.dense(net.unary("ZEROS_LIKE", x), 4)  # which XNNPACK lacks
    path = net.write(tmp_path / "split.tflite", output)
    controls = LiteRtRunner().load(path, [np.zeros((1, 1, 8), np.float32)]).controls
    assert (controls["delegate"], controls["delegated_share"]) == ("xnnpack", 3 / 4)
