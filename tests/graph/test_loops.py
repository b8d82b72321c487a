import random

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from opjoule.graph.profile import profile_file
from tests.graph.generated import OpenGraph, outputs_of, recurrent_network, run_in_litert
from tests.graph.graphs import dense_subgraph, one_operator


@pytest.mark.parametrize("growing", [False, True])
def test_a_loop_makes_as_many_passes_as_in_litert(growing):
    pick = random.Random(0)
    for _ in range(15):
        content = recurrent_network(pick.randint(1, 40), pick.randint(1, 5), growing).content()
        result, passes = outputs_of(run_in_litert(content))
        remembered = passes * (passes + 1) // 2 if growing else passes
        profile = profile_file(content)
        assert profile.totals["macs"] == passes * 12 + remembered * 16 + result.size * 4
        assert sum(step.macs for step in profile.steps) == profile.totals["macs"]
        assert (profile.outputs[0].shape, profile.caveats()) == (result.shape, [])


def test_a_loops_operators_have_one_row_each():
    profile = profile_file(recurrent_network(50).content())
    rows = [(step.operator, step.repeats, step.macs) for step in profile.steps[2:7]]
    assert rows == [
        ("WHILE", 1, 0),
        ("LESS", 51, 0),
        ("GATHER", 50, 0),
        ("FULLY_CONNECTED", 50, 50 * 12),
        ("FULLY_CONNECTED", 50, 50 * 16),
    ]
    gather, last = profile.steps[4], profile.steps[-2]
    assert gather.input_bytes - gather.unread_input_bytes == 12 + 4  # a row and its index
    assert last.live_bytes > 50 * 12  # the next pass still needs the sequence
    written = sum(step.output_bytes * step.repeats for step in profile.steps)
    assert profile.totals["activation_bytes"] == written


def test_a_given_shape_sets_the_passes():
    content = recurrent_network(-1).content()
    assert "--shape" in profile_file(content).caveats()[0]
    given = profile_file(content, shapes=[(1, 100, 3)])
    assert (given.totals["macs"], given.caveats()) == (100 * 28 + 8, [])


@pytest.mark.slow
def test_a_loop_without_end_is_listed():
    profile = profile_file(recurrent_network(5, stride=0).content())
    assert (profile.uncounted_ops, profile.totals["macs"]) == (["WHILE"], 8)


def test_loops_within_loops_multiply():
    graph = OpenGraph()
    writer = graph.writer

    def variables():
        return [graph.open(0, "int32"), graph.open(2)]

    def loop(x, condition):
        results = variables()
        options = schema.WhileOptionsT(condition, condition + 1)
        writer.operator("WHILE", [graph.ints(0), x], results, options)
        return results[1]

    x = writer.tensor((1, 2))
    writer.ports([x], [loop(x, 1)])
    for passes in (3, 5):
        writer.begin_subgraph()
        given = variables()
        writer.ports(given, [graph.add("LESS", [given[0], graph.ints(passes)], 0, dtype="bool")])
        writer.begin_subgraph()
        count, x = given = variables()
        y = loop(x, 3) if passes == 3 else graph.add("FULLY_CONNECTED", [x, graph.ones(2, 2)], 2)
        count = graph.add("ADD", [count, graph.ints(1)], 0, schema.AddOptionsT(), "int32")
        writer.ports(given, [count, y])
    (doubled,) = outputs_of(run_in_litert(writer.content()))
    assert profile_file(writer.content()).totals["macs"] == 4 * np.log2(doubled[0, 0]) == 60


@pytest.mark.parametrize(("choice", "macs"), [(True, 4 * 3), (False, 4 * 5)])
def test_a_branch_that_no_data_decides_is_counted(choice, macs):
    writer = one_operator("IF", [np.array(choice), (1, 4)], (1, -1), schema.IfOptionsT(1, 2))
    dense_subgraph(writer, 4, 3)
    dense_subgraph(writer, 4, 5)
    profile = profile_file(writer.content())
    assert (profile.totals["macs"], profile.caveats()) == (macs, [])
