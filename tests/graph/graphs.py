"""Graphs written tensor by tensor, for cases that a layer builder would not allow."""

from itertools import pairwise

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from opjoule.graph.file import ModelFile
from opjoule.graph.profile import load_model, profile_file
from opjoule.graph.tflite.writer import GraphWriter


class Ones(tuple):
    """The shape of a float32 constant that is all ones."""


def ones(*shape):
    return Ones(shape)


def one_operator(name, inputs, output, options=None):
    """An input is `ones(...)`, an array (a constant), None, or the shape of a graph input."""
    writer = GraphWriter()
    nodes, ports = [], []
    for given in inputs:
        if isinstance(given, Ones):
            nodes.append(writer.constant(np.ones(given, np.float32)))
        elif isinstance(given, tuple):
            ports.append(writer.tensor(given))
            nodes.append(ports[-1])
        else:
            nodes.append(None if given is None else writer.constant(given))
    result = writer.tensor(output)
    writer.operator(name, nodes, [result], options)
    writer.ports(ports, [result])
    return writer


def dense(writer, x, units, weights=None):
    """Append a dense layer with no bias, and return its output."""
    weights = weights or writer.constant(np.ones((units, x.shape[-1]), np.float32))
    y = writer.tensor((*x.shape[:-1], units))
    writer.operator("FULLY_CONNECTED", [x, weights], [y])
    return y


def dense_subgraph(writer, features, units):
    writer.begin_subgraph()
    x = writer.tensor((1, features))
    writer.ports([x], [dense(writer, x, units)])


def calling(callees, calls_each=1):
    """Subgraph i calls `callees[i]`, and one more subgraph holds a dense layer."""
    writer = GraphWriter()
    for position, callee in enumerate(callees):
        if position:
            writer.begin_subgraph()
        nodes = [writer.tensor((1, 4)) for _ in range(calls_each + 1)]
        for x, y in pairwise(nodes):
            writer.operator("CALL", [x], [y], schema.CallOptionsT(callee))
        writer.ports(nodes[:1], nodes[-1:])
    dense_subgraph(writer, 4, 4)
    return writer


def profiled(writer, folder, **options):
    return profile_file(writer.write(folder / "model.tflite"), **options)


def loaded(model, shapes=(), signature=None):
    return load_model(ModelFile.of(model, signature, shapes))


def two_signatures(first_size, second_size, second_operator="RELU"):
    """Each applies one operator to a row of so many floats."""
    writer, definitions = GraphWriter(), []
    parts = ("first", first_size, "RELU"), ("second", second_size, second_operator)
    for index, (key, size, name) in enumerate(parts):
        if index:
            writer.begin_subgraph()
        x, y = writer.tensor([1, size]), writer.tensor([1, size])
        writer.operator(name, [x], [y])
        writer.ports([x], [y])
        ports = ([schema.TensorMapT(port, node.position)] for port, node in (("x", x), ("y", y)))
        definitions.append(schema.SignatureDefT(*ports, key, index))
    writer.model.signatureDefs = definitions
    return writer.content()
