"""The real core under ASan and UBSan, driven through a pty by the real target."""

from pathlib import Path

import numpy as np
import pytest

from opjoule.bench.faults import NotDeployed
from opjoule.bench.link.messages import Kind
from opjoule.bench.targets.esp32s3 import OPERATORS
from opjoule.bench.targets.microcontroller import SerialTarget
from opjoule.bench.targets.tflm import TflmRunner, tflm_outputs
from opjoule.campaign.workloads import frozen_workloads
from opjoule.common.errors import OpjouleError
from opjoule.graph.profile import profile_file
from opjoule.graph.tflite.builder import Network
from opjoule.records.freeze import open_freeze
from tests.firmware.devices import serial_target, start_core
from tests.firmware.oracles import direct_outputs, with_first_dense_scales
from tests.graph.graphs import loaded
from tests.graph.tiny import tiny_model
from tests.runtimes.seeded import seeded_graph

pytestmark = pytest.mark.slow
FREEZE = Path(__file__).parents[1] / "fixtures/v1/freeze"


def random_bank(examples, *shape):
    return np.random.default_rng(0).integers(-128, 128, (examples, *shape), np.int8)


class Watched:
    """A port that keeps the kind of every request."""

    def __init__(self):
        self.kinds = []

    def __call__(self, port):
        write = port.write
        port.write = lambda data: (self.kinds.append(data[1]), write(data))
        return port


def test_the_studys_artifacts_give_tflite_micros_outputs(core, build, tflm_binding, tmp_path):
    direct = build("host", "direct")
    workloads = frozen_workloads(open_freeze(FREEZE), ["int8"])
    assert workloads
    with serial_target(core) as target:
        for workload in workloads:
            (bank,), path = workload.inputs(), workload.path
            target.load(path, [bank])
            found = target.outputs(4)
            assert np.array_equal(found.ravel(), direct_outputs(direct, path, bank[:4]))
            as_the_fork_reads_it = with_first_dense_scales(path, tmp_path / "m.tflite") or path
            assert np.array_equal(found, tflm_outputs(as_the_fork_reads_it, bank[:4]))


@pytest.mark.parametrize(
    ("name", "arena_bytes"),
    [("ad01_int8", 3_600), ("kws_ref_model", 24_384), ("vww_96_int8", 104_224)],
)
def test_mlperf_tiny_matches_the_binding(core, reference_data, tflm_binding, name, arena_bytes):
    path = reference_data / f"tflite/mlperf_{name}.tflite"
    bank = random_bank(2, *profile_file(path).inputs[0].shape)
    with serial_target(core) as target:
        assert target.load(path, [bank]).arena_bytes == arena_bytes
        assert np.array_equal(target.outputs(2), tflm_outputs(path, bank))


def test_a_streaming_model_keeps_its_state_in_a_window_and_loses_it_between_outputs(core, tmp_path):
    graph, bank = seeded_graph(0, "VAR_HANDLE", "int8"), random_bank(4, 1, 1, 4)
    (path := tmp_path / "ring.tflite").write_bytes(graph.content)
    with serial_target(core) as target:
        target.load(path, [bank])
        alone = target.outputs(4)[:, 0]
        target.infer(4, 4)
        ring = np.frombuffer(target._link.request(Kind.OUTPUT, bytes(4)), np.int8)
    assert np.array_equal(alone[:, -1], bank[:, 0, 0]) and np.ptp(alone[:, :-1]) == 0
    assert np.array_equal(ring, bank.ravel())


def test_two_inputs_and_an_output_of_several_frames(core, tflm_binding, tmp_path):
    net = Network()
    total = net.binary("ADD", net.input(1, 32, 32, 10), net.input(1, 1, 1, 10))
    path = net.write(tmp_path / "add.tflite", total)
    banks = [random_bank(3, 1, 32, 32, 10), random_bank(3, 1, 1, 1, 10)]
    oracle = TflmRunner()
    oracle.load(path, banks)
    with serial_target(core) as target:
        target.load(path, banks)
        assert np.array_equal(target.outputs(3), oracle.outputs(3))


@pytest.mark.parametrize(
    "places", [("sram", "sram", "sram"), ("psram", "psram", "psram"), ("sram", "flash", "flash")]
)
def test_each_placement_is_reported_and_gives_the_same_outputs(core, tmp_path, places):
    path, bank = tiny_model(tmp_path / "m.tflite", 24), random_bank(50, 1, 8, 8, 3)
    with serial_target(core) as target:
        target.load(path, [bank])
        expected = target.outputs(50)
    settings = dict(zip(("arena_in", "weights_in", "inputs_in"), places, strict=True))
    with serial_target(core, **settings) as target:
        placement = target.load(path, [bank]).controls["placement"]
        assert placement == "arena={} weights={} inputs={}".format(*places)
        assert np.array_equal(target.outputs(50), expected)
    assert len(np.unique(expected, axis=0)) > 1


def test_a_bank_that_does_not_fit_is_cut_to_its_first_examples(runner, tmp_path):
    path, bank = tiny_model(tmp_path / "m.tflite"), random_bank(120, 1, 8, 8, 3)
    with start_core(runner, flash=8192) as core, serial_target(core, inputs_in="flash") as target:
        assert target.load(path, [bank]).examples == 8192 // 192
        held = target.outputs(42)
        target.load(path, [bank[40:42]])
        assert np.array_equal(target.outputs(2), held[40:])


def test_a_bank_that_the_board_already_holds_is_not_sent_again(core, tmp_path):
    bank, watched = random_bank(120, 1, 8, 8, 3), Watched()
    second = tiny_model(tmp_path / "b.tflite", 4)
    with serial_target(core, watched) as target:
        target.load(tiny_model(tmp_path / "a.tflite", 8), [bank])
        first_writes = watched.kinds.count(Kind.WRITE)
        watched.kinds.clear()
        target.load(second, [bank])
    assert watched.kinds.count(Kind.WRITE) < first_writes


def test_the_window_is_marked_silent_and_cycles_over_the_examples(core, tmp_path):
    path, watched = tiny_model(tmp_path / "m.tflite"), Watched()
    with serial_target(core, watched) as target:
        target.load(path, [random_bank(5, 1, 8, 8, 3)])
        outputs = target.outputs(5)
        assert "marker 1" not in core.log()
        watched.kinds.clear()
        window = target.infer(41, 3)
        assert watched.kinds == [Kind.RUN]
        assert target._link.request(Kind.OUTPUT, bytes(4)) == outputs[40 % 3].tobytes()
        assert target.idle(0.05).own_s >= 0.05
    edges = [line.split()[1:] for line in core.log().splitlines()]
    rise = [level for level, _ in edges].index("1")
    assert edges[rise + 1][0] == "0"
    marked_s = (int(edges[rise + 1][1]) - int(edges[rise][1])) / 1e6
    assert 0 < window.own_s <= marked_s
    assert window.own_s <= window.end_s - window.start_s + 1e-5
    assert (window.marked, window.frequency_hz) == (True, 240e6)


def test_the_simulated_board_has_the_firmwares_operators(core):
    with serial_target(core) as target:
        in_firmware = set(target.facts["operators"].split())
    assert in_firmware | {"BATCH_MATMUL"} == set(OPERATORS.split())  # the host's library lacks it


def refusal_then_recovery(target, path, tmp_path):
    bank = random_bank(2, 1, 8, 8, 3)
    with pytest.raises(NotDeployed) as refusal:
        target.load(path, [bank])
    assert target.load(tiny_model(tmp_path / "good.tflite", 4), [bank]).examples == 2
    return refusal.value


@pytest.fixture
def unprofiled(monkeypatch, tmp_path):
    """The host would refuse a bad file itself. This lets one through to the firmware's checks."""
    sound = loaded(tiny_model(tmp_path / "sound.tflite"))
    monkeypatch.setattr(SerialTarget, "_checked", lambda *_: sound)


def one_conv(tmp_path, spoil):
    net = Network()
    output = net.conv(net.input(1, 8, 8, 3), 4)
    spoil(net.writer, output)
    return net.write(tmp_path / "spoilt.tflite", output)


@pytest.mark.parametrize("keep", [0, 3, 100, -40])
def test_a_cut_off_file_is_refused(core, tmp_path, unprofiled, keep):
    path = tiny_model(tmp_path / "m.tflite")
    path.write_bytes(path.read_bytes()[:keep])
    with serial_target(core) as target:
        assert refusal_then_recovery(target, path, tmp_path).reason == "corrupt"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda writer, _: setattr(writer.model, "version", 4),
        lambda writer, _: setattr(writer.subgraph.operators[0], "opcodeIndex", 9),
        lambda writer, _: setattr(writer.subgraph.operators[0], "inputs", [0, 99, 2]),
        lambda writer, _: setattr(writer.subgraph.tensors[1], "buffer", 99),
    ],
)
def test_a_file_with_wild_indices_is_refused(core, tmp_path, unprofiled, spoil):
    with serial_target(core) as target:
        refusal = refusal_then_recovery(target, one_conv(tmp_path, spoil), tmp_path)
    assert refusal.reason == "corrupt"


def with_cumsum(writer, output):
    writer.operator(
        "CUMSUM", [output, writer.constant(np.int32([0]))], [writer.tensor(output.shape)]
    )


def test_an_unknown_operator_is_named_before_any_upload(core, tmp_path):
    watched = Watched()
    with serial_target(core, watched) as target, pytest.raises(NotDeployed, match="lacks CUMSUM"):
        target.load(one_conv(tmp_path, with_cumsum), [random_bank(2, 1, 8, 8, 3)])
    assert set(watched.kinds) == {Kind.HELLO}


def test_the_firmware_refuses_an_unknown_operator_too(core, tmp_path, unprofiled):
    with serial_target(core) as target:
        refusal = refusal_then_recovery(target, one_conv(tmp_path, with_cumsum), tmp_path)
    assert refusal.reason == "operator"


def test_a_kernels_own_complaint_reaches_the_user(core, tmp_path):
    def float_weights(writer, _):
        writer.subgraph.operators[0].inputs[1] = writer.constant(
            np.ones((4, 3, 3, 3), np.float32)
        ).position

    with serial_target(core) as target:
        refusal = refusal_then_recovery(target, one_conv(tmp_path, float_weights), tmp_path)
    assert refusal.reason == "runtime"
    assert "Hybrid models are not supported" in refusal.detail


def test_an_oversized_file_is_refused(runner, tmp_path):
    with start_core(runner, psram=16_384) as core, serial_target(core) as target:
        refusal = refusal_then_recovery(target, tiny_model(tmp_path / "m.tflite", 48), tmp_path)
    assert refusal.reason == "memory"
    assert "16,384 of PSRAM" in refusal.detail


def test_too_small_an_arena_is_refused_with_the_size_that_it_needs(core, tmp_path):
    path, bank = tiny_model(tmp_path / "m.tflite", 64), random_bank(1, 1, 8, 8, 3)
    with serial_target(core) as target:
        needed = target.load(path, [bank]).arena_bytes
    for arena_bytes in (1024, needed // 2, needed - 16):
        with (
            serial_target(core, arena_bytes=arena_bytes) as target,
            pytest.raises(NotDeployed, match=f"needs {needed:,} bytes") as refusal,
        ):
            target.load(path, [bank])
        assert (refusal.value.reason, refusal.value.arena_bytes) == ("memory", needed)


def test_too_small_an_arena_is_refused_with_no_memory_to_spare(runner, tmp_path):
    net = Network()
    path = net.write(tmp_path / "wide.tflite", net.conv(net.input(1, 8, 8, 3), 512, 1))
    with start_core(runner, sram=32_768, psram=32_768) as core, serial_target(core) as target:
        refusal = refusal_then_recovery(target, path, tmp_path)
    assert refusal.reason == "memory"


def test_a_board_without_the_rigs_memory_is_refused(runner):
    with start_core(runner, psram=0) as core, pytest.raises(OpjouleError, match="no PSRAM"):
        serial_target(core)
