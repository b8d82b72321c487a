"""Shapes are those that LiteRT runs, or are called unknown."""

import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from opjoule.graph.profile import profile_file
from opjoule.graph.tflite.writer import GraphWriter
from tests.graph.generated import OpenGraph, RandomGraph, outputs_of, run_in_litert
from tests.graph.graphs import loaded, one_operator, ones
from tests.graph.tiny import tiny_model


def assert_shapes_are_literts(content):
    ran = {
        each["index"]: tuple(each["shape"]) for each in run_in_litert(content).get_tensor_details()
    }
    tensors = loaded(content).graph.main.tensors
    assert [tensor.shape for tensor in tensors] == [ran[index] for index in range(len(tensors))]
    assert all(tensor.certain for tensor in tensors)


@pytest.mark.slow
def test_generated_graphs_that_join_split_slice_pad_and_fold_an_open_axis():
    for seed in range(150):
        graph = RandomGraph(seed)
        content = graph.writer.content()
        assert_shapes_are_literts(content)
        assert profile_file(content).totals["macs"] == graph.macs, seed


def ints(*values):
    return np.array(values, np.int32)


IMAGE, VALID = (-1, 6, 4, 8), schema.Padding.VALID
# Operator, inputs, options, and the output's type if that is not float32
OTHER_RULES = [
    (
        "DEPTHWISE_CONV_2D",
        [IMAGE, ones(1, 3, 3, 16), ones(16)],
        schema.DepthwiseConv2DOptionsT(0, 2, 3, 2),
    ),
    ("MAX_POOL_2D", [IMAGE], schema.Pool2DOptionsT(VALID, 1, 2, 2, 3)),
    ("CONV_3D", [(-1, 5, 4, 3, 2), ones(3, 2, 1, 2, 7)], schema.Conv3DOptionsT(VALID, 2, 1, 3)),
    (
        "TRANSPOSE_CONV",
        [ints(1, 12, 8, 2), ones(2, 2, 2, 8), IMAGE],
        schema.TransposeConvOptionsT(0, 2, 2),
    ),
    ("FULLY_CONNECTED", [IMAGE, ones(5, 8)], schema.FullyConnectedOptionsT(keepNumDims=True)),
    ("BATCH_MATMUL", [IMAGE, (3, 1, 5, 4)], schema.BatchMatMulOptionsT(True, True)),
    ("SPACE_TO_DEPTH", [IMAGE], schema.SpaceToDepthOptionsT(2)),
    ("DEPTH_TO_SPACE", [IMAGE], schema.DepthToSpaceOptionsT(2)),
    ("SPACE_TO_BATCH_ND", [IMAGE, ints(2, 3), ints((0, 2), (1, 1))], None),
    ("BATCH_TO_SPACE_ND", [(12, 3, 2, 1), ints(2, 3), ints((0, 2), (1, 0))], None),
    ("RESIZE_BILINEAR", [IMAGE, ints(9, 5)], schema.ResizeBilinearOptionsT()),
    ("MIRROR_PAD", [(3, 4), ints((1, 2), (0, 1))], schema.MirrorPadOptionsT()),
    ("SQUEEZE", [(-1, 3, 1, 2)], schema.SqueezeOptionsT([-2])),
    ("SQUEEZE", [(-1, 3, 1, 2)], schema.SqueezeOptionsT()),
    ("RESHAPE", [IMAGE], schema.ReshapeOptionsT([-1, 16])),
    ("BROADCAST_TO", [(-1, 4), ints(2, 3, 4)], None),
    ("REVERSE_V2", [IMAGE, ints(1)], None),
    (
        "STRIDED_SLICE",
        [IMAGE, ints(0, 0, 1), ints(0, 0, 7), ints(1, 1, 2)],
        schema.StridedSliceOptionsT(ellipsisMask=1, newAxisMask=2),
    ),
    (
        "STRIDED_SLICE",
        [(-1, 9), ints(0, 2), ints(1, 5), ints(1, 1)],
        schema.StridedSliceOptionsT(offset=True),
    ),
    ("GATHER", [(2, 6, 4), ints((0, 1, 1), (2, 2, 0))], schema.GatherOptionsT(1, 1)),
    ("GATHER_ND", [IMAGE, ints((0, 1), (0, 2), (0, 0))], None),
    ("SCATTER_ND", [ints((1,), (3,)), (2, 4), ints(5, 4)], None),
    ("EMBEDDING_LOOKUP", [ints(0, 2), (5, 4)], None),
    ("ONE_HOT", [ints(0, 2), ints(5), ones(1), ones(1)], schema.OneHotOptionsT(-1)),
    ("MATRIX_DIAG", [(-1, 3)], None),
    ("FILL", [ints(2, 3), np.array(1, np.float32)], None),
    ("RANGE", [np.array(value, np.float32) for value in (1, 8, 1.5)], None),
    ("PRELU", [IMAGE, ones(1, 1, 8)], None),
    ("SELECT", [np.array([True, False]), (2, 3), (2, 3)], None),
    ("ARG_MAX", [IMAGE, ints(1)], schema.ArgMaxOptionsT(schema.TensorType.INT32), "int32"),
    ("RFFT2D", [(-1, 3, 7), ints(4, 8)], None, "complex64"),
]


@pytest.mark.parametrize("case", OTHER_RULES, ids=lambda case: case[0])
def test_an_output_with_no_stored_shape_gets_literts(case):
    name, inputs, options, *dtype = case
    writer = one_operator(name, inputs, (), options)
    writer.subgraph.tensors[-1].type = getattr(schema.TensorType, [*dtype, "float32"][0].upper())
    writer.model.operatorCodes[0].version = 2 if name == "BROADCAST_TO" else 1
    assert_shapes_are_literts(writer.content())


@pytest.mark.slow
def test_third_party_shapes_are_literts(reference_data):
    names = ("mlperf_kws_ref_model", "mlperf_str_ww_ref_model", "litert_feed_forward_bmm")
    for name in (*names, "mediapipe_face_detection_front"):
        assert_shapes_are_literts((reference_data / "tflite" / f"{name}.tflite").read_bytes())


def selecting_network():
    """Weighs only those rows of its input that are not zero."""
    graph = OpenGraph()
    x = graph.writer.tensor((6,))
    chosen = graph.add("WHERE", [x], 2, dtype="int64")
    rows = graph.add("GATHER_ND", [graph.ones(6, 4), chosen], 2)
    graph.writer.ports([x], [graph.add("FULLY_CONNECTED", [rows, graph.ones(3, 4)], 2)])
    return graph.writer.content()


@pytest.mark.parametrize("shapes", [(), [(6,)]])
def test_a_size_that_the_data_decides_is_unknown_even_after_a_run(shapes):
    profile = profile_file(selecting_network(), shapes=shapes)
    assert (profile.shapes_certain, profile.uncounted_ops) == (False, ["WHERE"])
    assert not any(step.shapes_known for step in profile.steps)
    assert "from WHERE on are unknown" in profile.caveats()[1]
    assert outputs_of(run_in_litert(selecting_network()))[0].size * 4 > profile.totals["macs"]


def test_an_operator_with_no_rule_is_unknown_until_litert_has_run_it():
    writer = one_operator("BITCAST", [(-1, 4)], (-1, 4))
    assert "With --shape 1,4, LiteRT finds them" in profile_file(writer.content()).caveats()[0]
    given = profile_file(writer.content(), shapes=[(5, 4)])
    assert (given.outputs[0].shape, given.caveats()) == ((5, 4), [])


@pytest.mark.parametrize(("stored", "certain"), [((1, 4), True), ((-1, 4), False), ((), False)])
def test_a_custom_operators_output_is_known_only_if_the_file_states_it(stored, certain):
    content = one_operator("MyKernel", [(-1, 4)], stored).content()
    assert profile_file(content).shapes_certain == certain


def test_a_stale_stored_shape_gives_way_to_the_runtimes():
    options = schema.Conv2DOptionsT(schema.Padding.SAME, 1, 1)
    inputs = [(1, 8, 8, 3), ones(2, 1, 1, 3), ones(2)]
    assert_shapes_are_literts(one_operator("CONV_2D", inputs, (1, 4, 4, 2), options).content())


def test_detections_are_sized_by_the_post_process_options():
    writer = GraphWriter()
    inputs = [writer.tensor((1, 20, 4)), writer.tensor((1, 20, 3))]
    outputs = [writer.tensor(()) for _ in range(4)]
    anchors = writer.constant(np.ones((20, 4), np.float32))
    operator = writer.operator("TFLite_Detection_PostProcess", [*inputs, anchors], outputs)
    settings = {"max_detections": 7, "max_classes_per_detection": 2, "num_classes": 2}
    settings |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.5}
    settings |= {f"{side}_scale": 10.0 for side in "xyhw"}
    operator.customOptions = list(flexbuffers.Dumps(settings))
    writer.ports(inputs, outputs)
    assert_shapes_are_literts(writer.content())
    assert profile_file(writer.content()).totals["output_bytes"] == 4 * (14 * 6 + 1)
    operator.customOptions = operator.customOptions[:-9]
    assert not profile_file(writer.content()).shapes_certain


@pytest.mark.parametrize(
    ("stored", "folded", "is_a_length"),
    [
        ((-1,), (1, 1, -1, 1), True),
        ((-1, 1), (1, 1, -1, 1), True),
        ((-1, 1), (-1, 1, 1, 1), False),
    ],
)
def test_a_waveform_is_not_taken_for_a_batch(stored, folded, is_a_length):
    graph = OpenGraph()
    x = graph.writer.tensor(stored)
    image = graph.add("RESHAPE", [x, graph.ints(folded)], 4)
    options = schema.Conv2DOptionsT(schema.Padding.SAME, 1, 1)
    y = graph.add("CONV_2D", [image, graph.ones(8, 1, 9, 1), graph.ones(8)], 4, options)
    graph.writer.ports([x], [y])
    content = graph.writer.content()
    assert ["--shape" in note for note in profile_file(content).caveats()] == [True] * is_a_length
    if is_a_length:
        given = profile_file(content, shapes=[(400, *stored[1:])])
        assert (given.totals["macs"], given.caveats()) == (400 * 72, [])


@pytest.mark.parametrize(("axis", "is_a_length"), [(0, True), (1, False)])
def test_frames_that_are_averaged_are_not_taken_for_a_batch(axis, is_a_length):
    graph = OpenGraph()
    x = graph.writer.tensor((-1, 8))
    mean = graph.writer.tensor((8,) if axis == 0 else (-1,))
    graph.writer.operator("MEAN", [x, graph.ints([axis])], [mean], schema.ReducerOptionsT())
    graph.writer.ports([x], [mean])
    notes = profile_file(graph.writer.content()).caveats()
    assert ["--shape" in note for note in notes] == [True] * is_a_length


def test_a_size_is_followed_through_a_scalar():
    """As in tf.signal's framing, which reshapes a length to an empty shape with no buffer."""
    graph = OpenGraph()
    x, no_axes = graph.writer.tensor((-1,)), graph.writer.tensor((0,), "int32")
    sizes, length, places = (graph.writer.tensor(shape, "int32") for shape in [(1,), (), (-1,)])
    graph.writer.operator("SHAPE", [x], [sizes], schema.ShapeOptionsT(schema.TensorType.INT32))
    graph.writer.operator("RESHAPE", [sizes, no_axes], [length])
    graph.writer.operator("RANGE", [graph.ints(0), length, graph.ints(1)], [places])
    graph.writer.ports([x], [places])
    profile = profile_file(graph.writer.content())
    assert (profile.shapes_certain, profile.outputs[0].shape) == (True, (1,))


def test_an_embedding_table_counts_whole_and_its_unread_rows_are_named():
    graph = OpenGraph()
    words, table = graph.writer.tensor((1, 5), "int32"), graph.ones(1000, 8)
    vectors = graph.add("GATHER", [table, words], 3, schema.GatherOptionsT())
    graph.writer.ports([words], [vectors])
    profile = profile_file(graph.writer.content())
    assert profile.totals["byte_access_proxy"] == 20 + 160 + 32_000
    assert profile.steps[0].parameter_bytes - profile.steps[0].unread_parameter_bytes == 160
    assert "31,840 of its bytes unread" in profile.caveats()[0]
    graph.writer.ports([words], [graph.add("FULLY_CONNECTED", [vectors, table], 2)])
    assert profile_file(graph.writer.content()).caveats() == []  # the last layer reads it all


@pytest.mark.slow
def test_a_plain_script_can_give_shapes(tmp_path):
    tiny_model(tmp_path / "m.tflite", width=4)
    (tmp_path / "script.py").write_text(
        "from opjoule.graph.profile import profile_file\n"
        "print(profile_file('m.tflite', shapes=[(2, 8, 8, 3)]).totals['macs'])\n"
    )
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert printed == f"{2 * 11_552}\n"


def test_bytes_count_as_their_file_does(tmp_path):
    path = tiny_model(tmp_path / "m.tflite")
    for content in (path.read_bytes(), bytearray(path.read_bytes())):
        assert profile_file(content)[1:] == profile_file(str(path))[1:]
