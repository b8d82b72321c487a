"""How long a model runs and which of its examples count, through the real runtime."""

import platform

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from opjoule import __version__, predict
from opjoule.api.measuring import measure
from opjoule.campaign.own_files import own_workloads
from opjoule.campaign.trial import next_group
from opjoule.common.errors import OpjouleError
from opjoule.graph.tflite.builder import Network
from opjoule.graph.tflite.writer import GraphWriter
from opjoule.records.campaign import open_campaign
from tests.bench.rigs import run_files
from tests.graph.tiny import tiny_model

pytestmark = pytest.mark.slow


def test_a_campaign_names_its_method_and_keeps_the_mean_and_the_load(tmp_path):
    model = tiny_model(tmp_path / "m.tflite")
    steady = run_files([model], tmp_path / "out", repetitions=1, threads=2)
    (trial,) = steady.trials.itertuples()
    assert steady.manifest.latency_method == "steady" and trial.threads == 2
    assert trial.latency_s < trial.mean_latency_s and trial.bursts > 0 and trial.load >= 0
    mean = run_files([model], tmp_path / "out", repetitions=1, threads=2, timing="mean")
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
    campaign = run_files([model] * 3, tmp_path / "out", inputs, repetitions=1)
    refused = campaign.suitability.query("not deployed").set_index("model").reason.to_dict()
    trap = {"divide (2)": "crash"} if platform.machine() == "x86_64" else {}
    assert refused == (trap if divisor else {"divide (2)": "runtime"})
    assert {"divide", "divide (3)"} <= set(campaign.trials.query("status == 'ok'").model)


def test_a_group_is_limited_in_number_time_and_memory(tmp_path):
    net = Network("fp32")
    wide = net.write(tmp_path / "wide.tflite", net.unary("RELU", net.input(1, 2**20)))
    (small, large), _ = own_workloads([tiny_model(tmp_path / "m.tflite"), wide], [], 1)
    assert len(next_group([small] * 210, 0.1)) == 105
    assert len(next_group([small] * 12, 10)) == 6
    assert 1 < len(next_group([large] * 30, 0.1)) < 13


def counting_loop(path, with_macs=False):
    """A WHILE that counts up to its input, so that an input of 0 is nearly free."""
    graph = GraphWriter()

    def scalars(count, dtype="int32"):
        return [graph.tensor((), dtype) for _ in range(count)]

    (end,), results = scalars(1), scalars(2)
    zero = graph.constant(np.array(0, np.int32))
    graph.operator("WHILE", [zero, end], results, schema.WhileOptionsT(1, 2))
    if with_macs:  # a model without any enters no cost model
        row, weights = (graph.constant(np.ones((size, 4), np.float32)) for size in (1, 2))
        results.insert(0, graph.tensor((1, 2), "float32"))
        graph.operator(
            "FULLY_CONNECTED", [row, weights], results[:1], schema.FullyConnectedOptionsT()
        )
    graph.ports([end], results[:-1])
    graph.begin_subgraph()
    given, going = scalars(2), scalars(1, "bool")
    graph.operator("LESS", given, going)
    graph.ports(given, going)
    graph.begin_subgraph()
    (count, end), stepped = scalars(2), scalars(1)
    one = graph.constant(np.array(1, np.int32))
    graph.operator("ADD", [count, one], stepped, schema.AddOptionsT())
    graph.ports([count, end], [*stepped, end])
    return graph.write(path)


@pytest.mark.parametrize("timing", ["steady", "mean"])
def test_a_loop_costs_the_mean_of_its_examples_and_not_the_easiest(tmp_path, timing):
    """The first example is thousands of times cheaper than the mean, so wide bounds do."""
    model = counting_loop(tmp_path / "loop.tflite")
    np.save(tmp_path / "mixed.npy", np.array([0, 0, 0, 4000], np.int32))
    np.save(tmp_path / "even.npy", np.array([1000] * 4, np.int32))
    inputs = [tmp_path / "mixed.npy", tmp_path / "even.npy"]
    campaign = run_files([model] * 2, tmp_path / "c", inputs, timing=timing, window_s=0.02)
    trials = campaign.trials.groupby("model")
    mixed_s, even_s = trials.latency_s.min()
    assert 0.25 < mixed_s / even_s < 4 and set(campaign.trials.examples) == {4}
    if timing == "mean":
        mixed, even = trials.inferences.max()
        assert mixed < 10 * even


def test_a_loop_that_an_older_release_timed_is_not_given_again(tmp_path):
    models = [counting_loop(tmp_path / "loop.tflite", True), tiny_model(tmp_path / "plain.tflite")]
    settings = {"window_s": 1e-4, "repetitions": 1}
    path = measure(models, out="c", settings=settings).campaign.folder / "campaign.json"
    assert predict(models[0], source="c").basis == "measured"
    path.write_text(path.read_text().replace(f'"opjoule": "{__version__}"', '"opjoule": "0.2.0"'))
    with pytest.raises(OpjouleError, match="easiest example: loop"):
        measure(models, out="c", settings=settings)
    trials = open_campaign("c").trials.set_index("model")
    assert (trials.reason["loop"], trials.status["plain"]) == ("easiest_example", "ok")
    assert predict(models[1], source="c").basis == "measured"
    with pytest.raises(OpjouleError):
        predict(models[0], source="c")
    topped_up = measure(models, out="d", top_up=True, bridge=0, settings=settings)
    assert [(each.model, each.trials) for each in topped_up.results] == [("loop", 1)]
