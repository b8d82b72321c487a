"""Whether a model fits: the limits by hand, and the rules held to the real TFLite Micro."""

import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from ai_edge_litert import schema_py_generated as schema

from opjoule.common.errors import OpjouleError
from opjoule.common.files import sha256_file
from opjoule.graph.calibration import write_calibration_graphs
from opjoule.graph.tflite.builder import Network
from opjoule.runtimes.fits import Device, arena_bytes, check_fit, faults
from opjoule.runtimes.tflm.memory import plan_ram, reference_needs
from tests.graph.graphs import loaded, two_signatures
from tests.runtimes.oracle import verdicts
from tests.runtimes.seeded import NAMES, seeded_graph

M4 = Device("cmsis-nn", "cortex-m4", ram_bytes=2**20, flash_bytes=2**21)
REFERENCE, VENDOR = (replace(M4, runtime=runtime) for runtime in ("tflm", "vendor"))
BUDGETS = {"ram_budget_bytes": 200_000, "flash_budget_bytes": 200_000}


def content_of(make, precision="int8"):
    net = Network(precision)
    return net.content(make(net))


def built(make, precision="int8", shapes=()):
    return loaded(content_of(make, precision), shapes)


def convolution(side):
    """Its input and output are alive together, and take 11 bytes a pixel."""
    return lambda net: net.conv(net.input(1, side, side, 3), 8)


def verdict(model, device=M4, **budgets):
    fit = check_fit(model, device, **budgets)
    return fit.fits, [reason.code for reason in fit.reasons]


def joined(count):
    return lambda net: net.concatenate(*[net.input(1, 4)] * count)


def softmax_at(scale):
    def make(net):
        x = net.input(1, 4)
        net.writer.subgraph.tensors[x.position].quantization.scale = [scale]
        return net.unary("SOFTMAX", x)

    return make


def sliced(rank):
    def make(net):
        x = net.input(*[2] * rank)
        y = net.writer.tensor([1] * rank, "int8", [2**-5])
        bounds = [net.writer.constant(np.full(rank, each, np.int32)) for each in (0, 1, 1)]
        net.writer.operator("STRIDED_SLICE", [x, *bounds], [y], schema.StridedSliceOptionsT())
        return y

    return make


def arg_max(dtype):
    def make(net):
        inputs, y = (
            [net.input(1, 4), net.writer.constant(np.int32([1]))],
            net.writer.tensor([1], dtype),
        )
        kind = getattr(schema.TensorType, dtype.upper())
        net.writer.operator("ARG_MAX", inputs, [y], schema.ArgMaxOptionsT(kind))
        return y

    return make


def stacked_on_the_batch(batch):
    """Two inputs share a layer, as in a siamese network."""

    def make(net):
        x = net.input(batch, 4)
        y = net.concatenate(x, x)
        net.writer.subgraph.operators[0].builtinOptions.axis = 0
        stored = net.writer.subgraph.tensors[y.position]
        stored.shape, stored.shapeSignature = ([2, 4], None) if batch == 1 else ([1, 4], [-1, 4])
        return y

    return make


KINDS = [
    (stacked_on_the_batch(-1), stacked_on_the_batch(1), "wrong_outputs"),
    (joined(11), joined(10), "refused"),
    (softmax_at(1.4e-8), softmax_at(1.6e-8), "crash"),
    (sliced(5), sliced(4), "refused"),
    (arg_max("int64"), arg_max("int32"), "refused"),
]


@pytest.mark.parametrize(("faulty", "sound", "code"), KINDS)
def test_a_fault_rules_a_model_out_and_is_only_a_doubt_for_a_vendor(faulty, sound, code):
    assert verdict(built(faulty)) == (False, [code])
    assert verdict(built(faulty), VENDOR) == (None, ["unchecked"])
    assert [notice.fields["library"] for notice in faults(built(faulty), "esp-nn")] == ["tflm"]
    assert verdict(built(sound)) == (True, [])


def test_a_streaming_model_fits():
    model = loaded(seeded_graph(0, "VAR_HANDLE", "float32").content)
    assert "CALL_ONCE" in model.profile.operator_names
    assert verdict(model, replace(M4, runtime="esp-nn")) == (True, [])
    assert verdict(model, VENDOR) == (None, ["unchecked"])


def test_a_custom_operator_is_refused_or_in_doubt():
    def custom(name):
        def make(net):
            net.writer.operator(name, [net.input(1, 4)], [y := net.writer.tensor([1, 4])])
            return y

        return built(make)

    assert verdict(custom("ethos-u")) == (False, ["refused"])
    assert verdict(custom("SignalWindow")) == (None, ["unchecked"])
    assert verdict(custom("ethos-u"), Device(ram_bytes=2**30)) == (None, ["unchecked"])
    assert faults(custom("SignalWindow"), "tflm") == []  # so it may be measured


def test_layers_without_shapes_behind_a_custom_operator_are_not_taken_for_damage():
    def make(net):
        y = net.pool(net.depthwise(x := net.unary("RELU", net.input(1, 4, 4, 4))), kind="AVERAGE")
        net.writer.subgraph.operators.pop(0)
        net.writer.subgraph.operators.insert(0, net.writer.operator("Mine", [], [x]))
        net.writer.subgraph.operators.pop()
        for tensor in net.writer.subgraph.tensors[x.position :]:
            tensor.shape = tensor.shape if tensor.buffer else []
        return y

    for runtime in ("cmsis-nn", "esp-nn"):
        assert verdict(built(make), replace(M4, runtime=runtime)) == (False, ["refused"])


@pytest.mark.parametrize("limit", ["ram_bytes", "largest_block_bytes", "flash_bytes"])
def test_near_a_limit_the_answer_is_unknown(limit):
    model, memory = built(convolution(100)), "flash" if "flash" in limit else "ram"
    needed = getattr(check_fit(model, M4), f"{memory}_bytes")
    for share, expected in {
        0.9: (False, [f"over_{memory}"]),
        0.99: (None, [f"near_{memory}"]),
        1.01: (None, [f"near_{memory}"]),
        1.1: (True, []),
    }.items():
        size = int(share * needed)
        assert verdict(model, replace(M4, **{limit: size})) == expected
        assert verdict(model, **{f"{memory}_budget_bytes": size}) == expected


def test_ram_has_the_scratch_and_the_stack_and_flash_has_the_code():
    model = built(convolution(100))
    fit, plain = check_fit(model, M4), check_fit(model, REFERENCE)
    assert 110_000 < plain.arena_bytes < 111_000
    assert fit.arena_bytes - plain.arena_bytes == 2 * 28 * 2  # two windows of 27, in 16 bits
    assert 1000 < fit.ram_bytes - fit.arena_bytes < 1500
    file_bytes = model.profile.totals["file_bytes"]
    assert 21_940 + 21_492 < fit.flash_bytes - file_bytes < 60_000  # its own code, and shared
    assert check_fit(built(joined(2)), M4).flash_bytes < 30_000
    assert check_fit(model, replace(M4, weights_in="ram")).ram_bytes == fit.ram_bytes + file_bytes


def test_a_core_without_dsp_needs_no_scratch_for_a_depthwise_layer():
    model = built(lambda net: net.depthwise(net.input(1, 8, 8, 16), 5))
    on_m4, on_m0 = (arena_bytes(model, "cmsis-nn", core) for core in ("cortex-m4", "cortex-m0plus"))
    assert on_m4 - on_m0 == 2 * 25 * 16


def test_a_vendor_may_work_in_place_but_must_hold_the_largest_tensor():
    model = built(convolution(100))
    assert verdict(model, replace(VENDOR, ram_bytes=90_000)) == (None, ["near_ram"])
    assert verdict(model, replace(VENDOR, ram_bytes=70_000)) == (False, ["over_ram"])


def test_a_vendor_gets_a_yes_only_for_plain_layers_on_a_known_chip():
    assert verdict(built(convolution(8)), VENDOR) == (True, [])
    assert verdict(built(lstm(3, 10.0)), VENDOR) == (None, ["unchecked"])
    assert verdict(built(convolution(8)), Device("vendor"), **BUDGETS) == (None, ["unchecked"])


def test_litert_may_hold_the_weights_twice():
    model, linux = built(lambda net: net.dense(net.input(1, 100), 100)), Device(ram_bytes=2**30)
    found = [verdict(model, linux, ram_budget_bytes=size)[0] for size in (10_000, 15_000, 30_000)]
    assert found == [False, None, True]


def test_unknown_ram_takes_a_budget_and_a_measured_arena_is_not_doubted():
    model = built(convolution(100))
    assert verdict(model, Device("tflm")) == (None, ["unknown_memory"])
    assert verdict(model, Device("tflm"), ram_budget_bytes=200_000) == (None, ["unknown_memory"])
    assert verdict(model, Device("tflm"), **BUDGETS) == (True, [])
    assert verdict(model, measured_arena_bytes=2**20 - 16) == (True, [])


@pytest.mark.slow
def test_another_shape_gets_its_own_ram_and_never_a_yes():
    larger = built(convolution(8), shapes=[(1, 100, 100, 3)])
    assert check_fit(larger, M4).ram_bytes == check_fit(built(convolution(100)), M4).ram_bytes
    assert verdict(larger) == (None, ["unchecked"])
    assert verdict(larger, ram_budget_bytes=50_000) == (False, ["over_ram"])
    assert verdict(built(convolution(8), shapes=[(1, 8, 8, 3)])) == (True, [])


def test_a_later_signature_gets_its_own_ram_and_cannot_be_invoked():
    content = two_signatures(4, 100_000)
    later = loaded(content, signature="second")
    assert 800_000 < check_fit(later, M4).ram_bytes < 802_000
    assert verdict(later) == (False, ["refused"])
    assert verdict(later, replace(VENDOR, ram_bytes=300_000)) == (False, ["over_ram"])


def test_the_first_signature_is_loaded_with_the_others():
    assert check_fit(loaded(two_signatures(4, 100_000)), M4).ram_bytes > 800_000
    (reason,) = check_fit(loaded(two_signatures(4, 4, "GELU")), M4).reasons
    assert (reason.code, reason.fields["operator"]) == ("refused", "GELU")


def transposed(channels, kernel):
    return lambda net: net.transpose_conv(net.input(1, 4, 4, channels), 4, kernel, 2)


def activated_transposed(zero_point):
    def make(net):
        y = transposed(8, 2)(net)
        net.writer.subgraph.operators[0].builtinOptions.fusedActivationFunction = 1  # ReLU
        net.writer.subgraph.tensors[y.position].quantization.zeroPoint = [zero_point]
        return y

    return make


def maximum(*shape):
    def make(net):
        inputs, y = (
            [net.input(1, 3, 3, 2), net.input(*shape)],
            net.writer.tensor([1, 3, 3, 2], "int8"),
        )
        net.writer.operator("MAXIMUM", inputs, [y])
        return y

    return make


def lstm(steps, clip):
    def make(net):
        y = net.lstm(net.input(1, steps, 4), 4)
        net.writer.subgraph.operators[0].builtinOptions.cellClip = clip
        return y

    return make


def transposition(*shape):
    return lambda net: net.transpose(net.input(*shape), *reversed(range(len(shape))))


@pytest.mark.parametrize(
    ("faulty", "sound"),
    [
        (transposed(8, 4), transposed(8, 2)),
        (transposed(16, 4), transposed(17, 4)),
        (activated_transposed(-100), activated_transposed(-128)),
        (maximum(3, 1, 1), maximum(1, 3, 1)),
        (lstm(1, 10.0), lstm(2, 10.0)),
        (lstm(3, 0.0), lstm(3, 10.0)),
        (transposition(2, 2, 2, 2, 2), transposition(2, 2, 2, 2)),
    ],
)
def test_cmsis_nn_has_faults_of_its_own(faulty, sound):
    assert [each.fields["library"] for each in check_fit(built(faulty), M4).reasons] == ["cmsis-nn"]
    assert check_fit(built(faulty), REFERENCE).fits and check_fit(built(sound), M4).fits


@pytest.mark.slow
def test_a_damaged_file_is_judged_or_refused_in_words():
    def make(net):
        x = net.pool(net.depthwise(net.conv(net.input(1, 9, 8, 3), 12, stride=2)), kind="AVERAGE")
        return net.unary("SOFTMAX", net.dense(net.mean(x), 4))

    content, draw, refused = content_of(make), random.Random(1), 0
    for _ in range(150):
        damaged = bytearray(content)
        damaged[draw.randrange(len(content) // 4) * 4] = draw.choice([0, 1, 2, 5, 255])
        try:
            assert check_fit(loaded(damaged), Device(draw.choice(["esp-nn", "cmsis-nn"]))).ram_bytes
        except OpjouleError:
            refused += 1
    assert 0 < refused < 150


@pytest.mark.slow
def test_the_calibration_graphs_run_on_the_reference_kernels(tmp_path):
    write_calibration_graphs(tmp_path)
    found = {path.name: faults(loaded(path), "tflm") for path in tmp_path.rglob("*.tflite")}
    assert found and not any(found.values())


@pytest.mark.slow
def test_seeded_graphs_fit_only_if_the_wheel_computes_them_as_litert_does(tflm_binding):
    graphs = [seeded_graph(seed) for seed in range(2 * len(NAMES))]
    wheel = np.array(verdicts([(graph.content, graph.examples) for graph in graphs]))
    fits = np.array([bool(check_fit(loaded(graph.content), REFERENCE).fits) for graph in graphs])
    assert {"right", "wrong", "refused"} <= set(wheel)
    assert np.flatnonzero(fits & np.isin(wheel, ["refused", "wrong"])).tolist() == []
    assert fits[wheel == "right"].mean() >= 0.98


def wheel_head_bytes(content, capfd):
    from tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(content, arena_size=2**22)
    capfd.readouterr()
    interpreter.print_allocations()
    return int(capfd.readouterr().err.splitlines()[1].split()[-2])


def branching(seed):
    def make(net):
        draw, tensors = random.Random(seed), [net.input(1, 6, 6, 3)]
        for _ in range(12):
            x, y = draw.choice(tensors[-4:]), draw.choice(tensors)
            joins = draw.random() < 0.3
            tensors.append(net.concatenate(x, y) if joins else net.conv(x, draw.randint(1, 9)))
        return net.mean(tensors[-1])

    return content_of(make)


def test_branches_loops_and_state_are_planned_as_by_the_wheel(tflm_binding, capfd):
    controls = [seeded_graph(1, name, "int8").content for name in ("WHILE", "IF", "VAR_HANDLE")]
    for content in (*map(branching, range(6)), *controls):
        plan = plan_ram(loaded(content).graph, (), reference_needs)
        assert plan.head_bytes == wheel_head_bytes(content, capfd)


@pytest.mark.slow
def test_third_party_models_need_the_ram_that_an_emulated_cortex_m4_used(reference_data):
    paths = {sha256_file(path): path for path in (reference_data / "tflite").glob("*.tflite")}
    runs = pd.read_csv(reference_data / "mcu/emulated/cortex_m_models.csv")
    runs = runs.query("build == 'm4_cmsis_O2' and status == 'ok' and sha256 in @paths")
    planned = [check_fit(loaded(paths[digest]), M4).arena_bytes for digest in runs.sha256]
    errors = (planned / runs.arena_bytes - 1).abs()
    assert len(errors) > 20 and errors.median() < 0.03 and errors.max() < 0.10
