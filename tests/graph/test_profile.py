import csv

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from opjoule.common.errors import OpjouleError
from opjoule.graph.profile import profile_file
from opjoule.graph.tflite.builder import Network
from opjoule.graph.tflite.writer import GraphWriter
from tests.graph.graphs import dense, dense_subgraph, one_operator, ones, profiled
from tests.graph.tiny import tiny_model


def test_every_predictor_of_a_small_network(tmp_path):
    path = tiny_model(tmp_path / "tiny.tflite", width=8)
    profile = profile_file(path)
    macs = 64 * 8 * 27 + 16 * 16 * 72 + 16 * 4
    weights, biases, mean_axes = 8 * 27 + 16 * 72 + 16 * 4, 8 + 16 + 4, 2
    parameter_bytes = weights + 4 * (biases + mean_axes)
    intermediate = 512 + 128 + 256 + 16 + 4
    proxy = 192 + 4 + 2 * intermediate + parameter_bytes
    assert profile.predictors() == {
        "macs": macs,
        "flops": 2 * macs,
        "bops": 64 * macs,
        "parameters": weights + biases + mean_axes,
        "parameter_bytes": parameter_bytes,
        "input_bytes": 192,
        "output_bytes": 4,
        "file_bytes": path.stat().st_size,
        "activation_bytes": intermediate + 4,
        "intermediate_bytes": intermediate,
        "byte_access_proxy": proxy,
        "arithmetic_intensity": macs / proxy,
        "peak_live_bytes": 192 + 512,
        "uncounted_ops": "",
    }
    assert (profile.precision, profile.tensor_types) == ("int8", {"int8"})
    assert profile.inputs[0][1:5] == ((1, 8, 8, 3), "int8", 1 / 32, 0)
    assert profile.outputs[0][1:5] == ((1, 4), "int8", 1 / 256, -128)


def test_a_skip_connection_stays_alive(tmp_path):
    net = Network()
    x = net.input(1, 100)
    y = net.dense(net.dense(net.dense(x, 10), 30), 100)
    steps = profile_file(net.write(tmp_path / "m.tflite", net.binary("ADD", x, y))).steps
    assert [step.live_bytes for step in steps] == [110, 140, 230, 300]


def test_an_early_output_stays_alive(tmp_path):
    net = Network()
    early = net.dense(net.input(1, 2), 50)
    path = net.write(tmp_path / "m.tflite", early, net.dense(net.dense(early, 5), 70))
    assert profile_file(path).totals["peak_live_bytes"] == 50 + 5 + 70
    assert profile_file(path).totals["intermediate_bytes"] == 5


def test_recurrent_state_is_always_alive_and_is_no_parameter(tmp_path):
    net = Network("fp32")
    y = net.dense(net.lstm(net.input(1, 2, 3), 5), 100)
    totals = profile_file(net.write(tmp_path / "m.tflite", y)).totals
    assert totals["peak_live_bytes"] == 4 * (10 + 200 + 5 + 5)
    assert totals["parameters"] == 4 * 5 * (3 + 5 + 1) + 100 * 6


def test_a_resource_variable_is_always_alive(tmp_path):
    writer = GraphWriter()
    x, state = writer.tensor((1, 10)), writer.tensor((1, 10))
    handle = writer.tensor((), "resource")
    writer.operator("VAR_HANDLE", [], [handle], schema.VarHandleOptionsT("", "memory"))
    writer.operator("READ_VARIABLE", [handle], [state])
    writer.operator("ASSIGN_VARIABLE", [handle, x], [])
    writer.ports([x], [dense(writer, state, 100)])
    assert profiled(writer, tmp_path).totals["peak_live_bytes"] == 4 * (10 + 10 + 100)


def test_a_shared_buffer_counts_once_and_an_unread_one_not_at_all(tmp_path):
    writer = GraphWriter()
    writer.constant(np.ones(99, np.float32))
    buffer, x = writer.buffer(np.ones((4, 4), np.float32)), writer.tensor((1, 4))
    hidden = dense(writer, x, 4, writer.tensor((4, 4), buffer=buffer))
    writer.ports([x], [dense(writer, hidden, 4, writer.tensor((4, 4), buffer=buffer))])
    totals = profiled(writer, tmp_path).totals
    assert (totals["macs"], totals["parameters"], totals["parameter_bytes"]) == (32, 16, 64)


def test_weights_behind_the_flatbuffer_or_in_another_file(tmp_path):
    writer = GraphWriter()
    writer.model.buffers.append(schema.BufferT(offset=2**32, size=4 * 20))
    x = writer.tensor((1, 4))
    hidden = dense(writer, x, 5, writer.tensor((5, 4), buffer=1))
    writer.ports([x], [dense(writer, hidden, 6, writer.tensor((6, 5), externalBuffer=7))])
    path = writer.write(tmp_path / "m.tflite")
    with pytest.raises(OpjouleError, match="cut off"):
        profile_file(path)
    with path.open("r+b") as file:
        file.truncate(2**32 + 80)  # a hole, which takes no disk
    totals = profile_file(path).totals
    assert (totals["parameters"], totals["peak_live_bytes"]) == (50, 4 * (5 + 6))
    path.unlink()


@pytest.mark.parametrize(
    ("weights", "stored_bytes", "activations", "precision", "bit_product"),
    [
        ("int8", 15, "float32", "hybrid", 8 * 32),
        ("int8", 15, "int16", "int16", 8 * 16),
        ("int4", 8, "int8", "int4", 4 * 8),
        ("uint8", 15, "uint8", "uint8", 8 * 8),
        ("float16", 30, "float16", "fp16", 16 * 16),
    ],
)
def test_weight_types(tmp_path, weights, stored_bytes, activations, precision, bit_product):
    writer = GraphWriter()
    x, y = writer.tensor((1, 5), activations), writer.tensor((1, 3), activations)
    packed = writer.tensor((3, 5), weights, buffer=writer.buffer(np.ones(stored_bytes, np.uint8)))
    writer.operator("FULLY_CONNECTED", [x, packed], [y])
    writer.ports([x], [y])
    profile = profiled(writer, tmp_path)
    assert (profile.precision, profile.totals["bops"]) == (precision, 15 * bit_product)
    assert (profile.totals["parameters"], profile.totals["parameter_bytes"]) == (15, stored_bytes)


@pytest.mark.parametrize("sparse", [False, True])
def test_weights_that_are_unpacked_on_loading_are_not_activations(tmp_path, sparse):
    writer = GraphWriter()
    x, weights = writer.tensor((1, 50)), writer.tensor((3, 50))
    if sparse:
        few = writer.buffer(np.ones(2, np.float16))
        packed = writer.tensor(
            (3, 50), "float16", buffer=few, sparsity=schema.SparsityParametersT()
        )
        halves = writer.tensor((3, 50), "float16")
        writer.operator("DENSIFY", [packed], [halves])
    else:
        halves = writer.constant(np.ones((3, 50), np.float16))
    writer.operator("DEQUANTIZE", [halves], [weights])
    writer.ports([x], [dense(writer, x, 3, weights)])
    profile = profiled(writer, tmp_path)
    assert (profile.precision, profile.totals["bops"]) == ("fp16", 150 * 16 * 32)
    assert (profile.totals["parameter_bytes"], profile.totals["activation_bytes"]) == (300, 12)
    assert profile.totals["peak_live_bytes"] == 4 * 53


def test_time_steps_folded_into_a_dynamic_batch_still_count(tmp_path):
    writer = GraphWriter()
    x, rows = writer.tensor((-1, 10, 4)), writer.tensor((-1, 4))
    hidden, clamped, y = (writer.tensor((-1, units)) for units in (3, 3, 2))
    writer.operator("RESHAPE", [x, writer.constant(np.array([-1, 4], np.int32))], [rows])
    writer.operator("FULLY_CONNECTED", [rows, writer.constant(np.ones((3, 4), "f"))], [hidden])
    writer.operator("TANH", [hidden], [clamped])
    writer.operator("FULLY_CONNECTED", [clamped, writer.constant(np.ones((2, 3), "f"))], [y])
    writer.ports([x], [y])
    profile = profiled(writer, tmp_path)
    assert profile.totals["macs"] == 10 * (12 + 6)
    assert (profile.outputs[0].shape, profile.caveats()) == ((10, 2), [])
    assert profile.totals == profile_file(profile.path, shapes=[(1, 10, 4)]).totals


@pytest.mark.parametrize("name", ["UNPACK", "MEAN"])
def test_a_folded_batch_that_changes_its_axis_is_never_silently_lost(tmp_path, name):
    writer = GraphWriter()
    x, time_major = writer.tensor((-1, 10, 4)), writer.tensor((2, -1, 4))
    steps = [writer.tensor((-1, 4)) for _ in range(2 if name == "UNPACK" else 1)]
    writer.operator("RESHAPE", [x, writer.constant(np.array([2, -1, 4], np.int32))], [time_major])
    if name == "UNPACK":
        writer.operator(name, [time_major], steps, schema.UnpackOptionsT(2, 0))
    else:
        axis = writer.constant(np.array([0], np.int32))
        writer.operator(name, [time_major, axis], steps, schema.ReducerOptionsT())
    y = writer.tensor((-1, 3))
    writer.operator("FULLY_CONNECTED", [steps[0], writer.constant(np.ones((3, 4), "f"))], [y])
    writer.ports([x], [y])
    profile = profiled(writer, tmp_path)
    assert profile_file(profile.path, shapes=[(1, 10, 4)]).totals["macs"] == 5 * 12
    assert (profile.totals["macs"], profile.caveats()) == (5 * 12, [])


def test_a_dilated_convolution_stored_as_blocks_of_a_dynamic_batch(tmp_path):
    writer = GraphWriter()
    x, blocks, filtered, y = (
        writer.tensor((-1, *shape)) for shape in ((6, 6, 1), (3, 3, 1), (1, 1, 5), (2, 2, 5))
    )
    sizes = [writer.constant(np.array(v, np.int32)) for v in ((2, 2), ((0, 0), (0, 0)))]
    weights = [writer.constant(np.ones(shape, "f")) for shape in ((5, 3, 3, 1), 5)]
    options = schema.Conv2DOptionsT(schema.Padding.VALID, 1, 1)
    writer.operator("SPACE_TO_BATCH_ND", [x, *sizes], [blocks])
    writer.operator("CONV_2D", [blocks, *weights], [filtered], options)
    writer.operator("BATCH_TO_SPACE_ND", [filtered, *sizes], [y])
    writer.ports([x], [y])
    profile = profiled(writer, tmp_path)
    assert (profile.totals["macs"], profile.caveats()) == (2 * 2 * 5 * 9, [])
    assert profile.totals == profile_file(profile.path, shapes=[(1, 6, 6, 1)]).totals


def test_an_open_image_size_is_pointed_out_and_can_be_given(tmp_path):
    inputs = [(-1, -1, -1, 3), ones(8, 3, 3, 3), ones(8)]
    options = schema.Conv2DOptionsT(schema.Padding.SAME, 2, 2)
    stored = profiled(one_operator("CONV_2D", inputs, (-1, -1, -1, 8), options), tmp_path)
    assert "--shape" in stored.caveats()[0]
    given = profile_file(stored.path, shapes=[(1, 20, 10, 3)])
    assert (given.totals["macs"], given.caveats()) == (10 * 5 * 8 * 27, [])
    for shapes in ([(1, 20, 10)], [(1, 20, 10, 6)], [(1, 2, 2, 3)] * 2):
        with pytest.raises(OpjouleError, match="takes inputs like 1,1,1,3"):
            profile_file(stored.path, shapes=shapes)


def test_an_operator_with_no_stored_shape_is_worked_out(tmp_path):
    options = schema.Conv2DOptionsT(schema.Padding.SAME, 1, 1)
    writer = one_operator("CONV_2D", [(1, 4, 4, 3), ones(8, 1, 1, 3), ones(8)], (), options)
    profile = profiled(writer, tmp_path)
    assert (profile.totals["macs"], profile.caveats()) == (16 * 8 * 3, [])
    assert profiled(writer, tmp_path, shapes=[(1, 4, 4, 3)]).totals["macs"] == 16 * 8 * 3


def test_a_shape_that_the_graph_cannot_take_is_refused(tmp_path):
    net = Network("fp32")
    path = net.write(tmp_path / "m.tflite", net.reshape(net.input(1, 4, 3), 1, 12))
    with pytest.raises(OpjouleError, match="does not run in LiteRT at that shape"):
        profile_file(path, shapes=[(1, 5, 3)])


def test_each_signature_is_counted_by_itself(tmp_path):
    writer = one_operator("FULLY_CONNECTED", [(1, 4), ones(3, 4)], (1, 3))
    dense_subgraph(writer, 5, 6)
    writer.model.signatureDefs = [
        schema.SignatureDefT(signatureKey=key, subgraphIndex=index)
        for key, index in (("decode", 1), ("encode", 0))
    ]
    first, second = profiled(writer, tmp_path), profiled(writer, tmp_path, signature="decode")
    assert (first.signature, first.totals["macs"], first.totals["parameters"]) == ("encode", 12, 12)
    assert (second.signature, second.totals["macs"]) == ("decode", 30)
    with pytest.raises(OpjouleError, match="decode, encode"):
        profiled(writer, tmp_path, signature="train")


def test_a_composite_counts_as_its_decomposition_each_time(tmp_path):
    writer = GraphWriter()
    x, between, y = (writer.tensor((1, 4)) for _ in range(3))
    options = schema.StableHLOCompositeOptionsT("block", decompositionSubgraphIndex=1)
    writer.operator("STABLEHLO_COMPOSITE", [x], [between], options)
    writer.operator("STABLEHLO_COMPOSITE", [between], [y], options)
    writer.ports([x], [y])
    writer.begin_subgraph()
    inner = writer.tensor((1, 4))
    writer.ports([inner], [dense(writer, dense(writer, inner, 10), 4)])
    profile = profiled(writer, tmp_path)
    assert (profile.totals["macs"], profile.totals["parameters"]) == (160, 80)
    assert [step.live_bytes for step in profile.steps] == [4 * 14] * 4
    assert (profile.totals["intermediate_bytes"], profile.uncounted_ops) == (4 * 24, [])


def test_a_branch_counts_its_cheaper_arm_as_a_lower_bound(tmp_path):
    writer = one_operator("IF", [(1,), (1, 4)], (1, 3), schema.IfOptionsT(1, 2))
    writer.begin_subgraph()
    x = writer.tensor((1, 4))
    writer.ports([x], [dense(writer, dense(writer, x, 50), 3)])
    dense_subgraph(writer, 4, 3)
    profile = profiled(writer, tmp_path)
    assert (profile.totals["macs"], profile.uncounted_ops) == (12, ["IF"])
    assert profile.totals["parameters"] == 200 + 150 + 12


def test_a_loop_that_the_data_ends_is_listed_and_its_weights_count(tmp_path):
    writer = one_operator("WHILE", [(1, 4)], (1, 4), schema.WhileOptionsT(1, 2))
    dense_subgraph(writer, 4, 1)
    dense_subgraph(writer, 4, 4)
    profile = profiled(writer, tmp_path)
    assert (profile.totals["macs"], profile.totals["parameters"]) == (0, 20)
    assert profile.operator_names == {"WHILE", "FULLY_CONNECTED"}
    assert profile.caveats() == [
        "the file does not show the work of WHILE, so macs is a lower bound"
    ]


@pytest.mark.parametrize(
    ("code", "custom", "listed"),
    [
        (32, "FlexErf", "FlexErf"),
        (32, "CONV_2D", "CONV_2D"),
        (32, "\x1b[2J", "\\x1b[2J"),
        (999, None, "BUILTIN_999"),
    ],
)
def test_custom_and_future_operators_are_listed(tmp_path, code, custom, listed):
    writer = one_operator("ADD", [(1, 4)], (1, 4))
    writer.model.operatorCodes = [schema.OperatorCodeT(min(code, 127), custom, builtinCode=code)]
    assert profiled(writer, tmp_path).uncounted_ops == [listed]


# Worked out from the layers, where the manifest of the third-party files leaves the count blank.
WORKED_OUT = {
    "tflm_mnist_lstm": 28 * 4 * 20 * (28 + 20) + 560 * 10,
    "tflm_mnist_lstm_int8": 28 * 4 * 20 * (28 + 20) + 560 * 10,
    "tflm_dtln_noise_suppression": 4 * 128 * (257 + 128) + 4 * 128 * 256 + 128 * 257,
    "tflm_seanet_transpose_conv0": 5 * 12 * 64 * 64,
    "tflm_seanet_transpose_conv3": 40 * 16 * 32 * 16,
    # SVDF layers of 64 filters that remember 8 steps, and of 32 that remember 32; dense layers
    "tflm_keyword_scrambled": (
        64 * (96 + 3 * 16 + 4 * 8) + 32 * (16 + 2 * 32 + 3 * 32) + 4 * 64 * 16 + 32 * 2
    ),
    "mediapipe_selfie_segmentation_f16": 58_167_168,  # its builtin convolutions, summed separately
    "litert_l2_norm_composite": 0,
    "litert_multi_subgraphs_while": 0,
    "tflm_audio_preprocessor_int8": 0,
    "tflm_person_detect_vela": 0,
}
PEAKS = {
    "mlperf_ad01_int8": 768,
    "mlperf_kws_ref_model": 16_000,
    "mlperf_pretrainedResnet_quant": 49_152,
    "mlperf_vww_96_int8": 55_296,
}


def test_third_party_models(reference_data):
    folder = reference_data / "tflite"
    rows = list(csv.DictReader((folder / "manifest.csv").read_text().splitlines()))
    assert len(rows) == 30
    for row in rows:
        profile = profile_file(folder / row["file"])
        name, totals = profile.path.stem, profile.totals
        assert totals["macs"] == int(row["macs"] or WORKED_OUT[name]), name
        assert totals["peak_live_bytes"] == PEAKS.get(name, totals["peak_live_bytes"]), name
        unknowable = "custom_op" in row["features"]
        assert bool(profile.uncounted_ops) == unknowable, name
