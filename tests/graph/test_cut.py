import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from opjoule.graph.cut import cut_layers
from opjoule.graph.profile import profile_file
from opjoule.graph.tflite.builder import Network
from opjoule.graph.tflite.writer import GraphWriter
from tests.graph.generated import OpenGraph, outputs_of, recurrent_network, run_in_litert
from tests.graph.graphs import dense, loaded, one_operator


def result_of(layer):
    examples = [bank[0, ...] for bank in layer.inputs]
    return outputs_of(run_in_litert(layer.path.read_bytes(), examples))[0]


def result_in_micro(layer):
    micro = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    interpreter = micro.Interpreter.from_file(str(layer.path), arena_size=100_000)
    for index, bank in enumerate(layer.inputs):
        interpreter.set_input(bank[0, ...], index)
    interpreter.invoke()
    return interpreter.get_output(0)


@pytest.mark.parametrize("precision", ["int8", "fp32"])
@pytest.mark.slow
def test_the_layers_in_turn_give_the_models_output(tmp_path, precision):
    net = Network(precision)
    x = net.conv(net.input(1, 8, 8, 3), 4, stride=2)
    x = net.reshape(net.binary("ADD", x, net.depthwise(x)), 1, 16, 4)
    path = net.write(tmp_path / "m.tflite", net.dense(net.lstm(x, 5), 3))
    example = np.random.default_rng(0).integers(-9, 9, (1, 8, 8, 3))
    example = example.astype("int8" if net.quantized else "float32")
    layers = cut_layers(loaded(path), tmp_path / "layers", example=[example])
    (whole,) = outputs_of(run_in_litert(path.read_bytes(), [example]))
    assert whole.std() > 0
    np.testing.assert_array_equal(result_of(layers[-1]), whole)
    for layer, step in zip(layers, profile_file(path).steps, strict=True):
        (alone,) = profile_file(layer.path).steps
        assert alone._replace(step=layer.step, live_bytes=step.live_bytes) == step
        np.testing.assert_allclose(
            result_in_micro(layer), result_of(layer), atol=2 if net.quantized else 1e-4
        )


def test_half_size_weights_are_widened_so_that_both_runtimes_take_them(tmp_path):
    writer = GraphWriter()
    x, weights = writer.tensor((1, 4)), writer.tensor((3, 4))
    writer.operator("DEQUANTIZE", [writer.constant(np.full((3, 4), 0.5, np.float16))], [weights])
    writer.ports([x], [dense(writer, x, 3, weights)])
    (layer,) = cut_layers(loaded(writer.content()), tmp_path, example=[np.ones(4)])
    assert result_of(layer).tolist() == result_in_micro(layer).tolist() == [[2, 2, 2]]


def test_a_loops_body_is_cut_with_an_index_that_is_in_range(tmp_path):
    content = recurrent_network(-1).content()
    layers = cut_layers(loaded(content, [(1, 9, 3)]), tmp_path)
    assert [(each.operator, each.reason) for each in layers if not each.path] == [
        ("WHILE", "it only runs other operators")
    ]
    cut = [layer for layer in layers if layer.path]
    assert sum(profile_file(each.path).totals["macs"] * each.repeats for each in cut) == 9 * 28 + 8
    assert all(result_of(layer).size for layer in cut)


def test_shapes_that_the_graph_computes_become_constants(tmp_path):
    graph = OpenGraph()
    x = graph.writer.tensor((-1, 5, 4))
    sizes = [graph.size(x, 1), graph.ints(-1)]
    wanted = graph.add("PACK", sizes, 1, schema.PackOptionsT(2, 0), "int32")
    graph.writer.ports([x], [graph.add("RESHAPE", [x, wanted], 2)])
    reshape = cut_layers(loaded(graph.writer.content()), tmp_path)[-1]
    assert (len(reshape.inputs), result_in_micro(reshape).shape) == (1, (5, 4))


def test_a_layer_that_litert_lacks_is_still_written_and_the_rest_follow(tmp_path):
    writer = one_operator("MyKernel", [(1, 4)], (1, 4))
    handle, state = writer.tensor((), "resource"), writer.tensor((1, 4))
    writer.operator("VAR_HANDLE", [], [handle], schema.VarHandleOptionsT("", "memory"))
    writer.operator("READ_VARIABLE", [handle], [state])
    writer.subgraph.outputs = [dense(writer, state, 2).position]
    custom, *shared, last = cut_layers(loaded(writer.content()), tmp_path)
    assert profile_file(custom.path).uncounted_ops == ["MyKernel"]
    assert all(layer.path is None and "state" in layer.reason for layer in shared)
    assert result_of(last).shape == (1, 2)
