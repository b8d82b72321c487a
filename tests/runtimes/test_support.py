"""The rules and the planner, held to the real TFLite Micro."""

import random

import numpy as np
import pytest

from opjoule.common.errors import OpjouleError
from opjoule.graph.tflite.builder import Network
from opjoule.runtimes.assess import assess
from opjoule.runtimes.tflm.arena import plan_arena
from tests.graph.graphs import loaded
from tests.runtimes.operators import (
    DTYPES,
    RECIPES,
    WEIGHTED,
    one_operator,
    one_weighted,
    wheel_runs,
)


def wheel_head_bytes(path, capfd):
    from tflite_micro import runtime

    interpreter = runtime.Interpreter.from_file(str(path), arena_size=2**22)
    capfd.readouterr()
    interpreter.print_allocations()
    return int(capfd.readouterr().err.splitlines()[1].split()[-2])


def test_every_operator_is_refused_in_just_the_types_that_the_wheel_refuses(tflm_binding, tmp_path):
    paths = [
        one_operator(tmp_path / f"{name}.{dtype}", name, dtype)
        for name in RECIPES
        for dtype in DTYPES
        if not name.startswith("LOGICAL") or dtype == "bool"
    ]
    paths += [
        one_weighted(tmp_path / f"{name}.{dtype}.{weights}", name, dtype, weights)
        for name in WEIGHTED
        for dtype in ("float32", "int8", "uint8", "int16")
        for weights in ("float32", "float16", "int8", "uint8", "int16")
    ]
    runs = wheel_runs(paths)
    assert 200 < sum(runs) < len(paths) - 200
    assert [
        p.name for p, ran in zip(paths, runs, strict=True) if ran == bool(assess(p).refusals)
    ] == []


def test_third_party_models_are_refused_and_planned_as_by_the_wheel(
    tflm_binding, reference_data, capfd
):
    paths = sorted((reference_data / "tflite").glob("*.tflite"))
    for path, ran in zip(paths, wheel_runs(paths), strict=True):
        assert ran != bool(assess(path).refusals), path.name
        if ran and len((model := loaded(path).graph).signatures) < 2 and len(model.subgraphs) == 1:
            assert plan_arena(model).head_bytes == wheel_head_bytes(path, capfd), path.name


@pytest.mark.parametrize("seed", range(8))
def test_a_branching_graph_is_planned_as_by_the_wheel(tflm_binding, tmp_path, capfd, seed):
    draw, net = random.Random(seed), Network()
    tensors = [net.input(1, 6, 6, 3)]
    for _ in range(12):
        x, y = draw.choice(tensors[-4:]), draw.choice(tensors)
        joined = draw.random() < 0.3
        tensors.append(net.concatenate(x, y) if joined else net.conv(x, draw.randint(1, 9)))
    path = net.write(tmp_path / "m.tflite", net.mean(tensors[-1]), tensors[5])
    assert plan_arena(loaded(path).graph).head_bytes == wheel_head_bytes(path, capfd)


def test_sizes_that_are_only_known_as_it_runs(tflm_binding, tmp_path):
    net = Network("fp32")
    x, order = net.input(2, 3), net.writer.tensor([2], "int32")
    y = net.writer.tensor([3, 2])
    net.writer.operator("TRANSPOSE", [x, order], [y])
    net.writer.ports([x, order], [y])
    paths = [net.writer.write(tmp_path / "computed.tflite")]
    net = Network("fp32")
    x, y = net.input(-1, 10, 4), net.writer.tensor([-1, 4])
    net.writer.operator("RESHAPE", [x, net.writer.constant(np.array([-1, 4], np.int32))], [y])
    paths.append(net.write(tmp_path / "folded.tflite", y))
    assert wheel_runs(paths) == [False, False]
    assert all("fixed input shape" in assess(path).refusals[0] for path in paths)


def test_the_firmware_has_fewer_operators_than_tflite_micro(tmp_path):
    content = one_operator(tmp_path / "m.tflite", "SIN", "float32").read_bytes()
    assert assess(content).refusals == []
    assert assess(content, "esp-nn").refusals[0].startswith("The firmware lacks SIN")


def test_a_damaged_file_is_assessed_or_refused_in_words(tmp_path):
    net = Network()
    x = net.pool(net.depthwise(net.conv(net.input(1, 9, 8, 3), 12, stride=2)))
    content = net.write(
        tmp_path / "m", net.unary("SOFTMAX", net.dense(net.mean(x), 4))
    ).read_bytes()
    draw, refused = random.Random(1), 0
    for _ in range(400):
        damaged = bytearray(content)
        damaged[draw.randrange(len(content) // 4) * 4] = draw.choice([0, 1, 2, 5, 255])
        try:
            assert assess(bytes(damaged), "esp-nn").arena_bytes > 0
        except OpjouleError:
            refused += 1
    assert 0 < refused < 400
