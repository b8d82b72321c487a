from collections import defaultdict

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from opjoule.graph.calibration import write_calibration_graphs
from opjoule.graph.profile import profile_file
from tests.graph.tiny import tiny_model


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    return write_calibration_graphs(tmp_path_factory.mktemp("calibration"))


def run(path):
    """The output in real units for a seeded input."""
    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    (port,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    levels = np.random.default_rng(0).integers(-60, 60, port["shape"])
    quantized = port["dtype"] == np.int8
    interpreter.set_tensor(
        port["index"], (levels if quantized else levels / 32).astype(port["dtype"])
    )
    interpreter.invoke()
    output = interpreter.get_tensor(result["index"]).astype(float)
    scale, zero_point = result["quantization"] if quantized else (1, 0)
    return (output - zero_point) * scale


def test_both_precisions_are_the_same_network(tmp_path):
    fp32, int8 = (run(tiny_model(tmp_path / f"{p}.tflite", precision=p)) for p in ("fp32", "int8"))
    assert np.ptp(fp32) > 0.1
    np.testing.assert_allclose(int8, fp32, atol=0.03)


def test_weights_are_aligned_for_vector_kernels(tmp_path):
    model = schema.Model.GetRootAs(tiny_model(tmp_path / "m.tflite", width=3).read_bytes())
    tables = [model.Buffers(index)._tab for index in range(1, model.BuffersLength())]
    assert {table.Vector(table.Offset(4)) % 16 for table in tables} == {0}


@pytest.mark.slow
def test_every_calibration_graph_runs_at_its_stated_precision_and_shape(graphs):
    for graph in graphs:
        profile, output = profile_file(graph.path), run(graph.path)
        assert (profile.precision, profile.uncounted_ops) == (graph.precision, []), graph.model
        assert output.shape == profile.outputs[0].shape, graph.model
        assert np.isfinite(output).all(), graph.model


@pytest.mark.slow
def test_calibration_graphs_are_the_same_every_time(graphs, tmp_path):
    again = write_calibration_graphs(tmp_path)
    assert [graph.path.read_bytes() for graph in again] == [g.path.read_bytes() for g in graphs]
    assert len({graph.path for graph in graphs}) == len(graphs)


@pytest.mark.slow
def test_every_operator_with_macs_is_in_two_calibration_families(graphs):
    families = defaultdict(set)
    for graph in graphs:
        for step in profile_file(graph.path).steps:
            if step.macs and step.operator != "BATCH_MATMUL":  # shares its cost with dense layers
                families[step.operator].add(graph.family)
    assert len(families) == 5
    assert min(map(len, families.values())) >= 2
